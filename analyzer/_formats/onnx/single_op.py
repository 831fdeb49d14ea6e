"""Runs one node of an ONNX model as a model of its own, in onnxruntime."""

import ctypes
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnx import ModelProto, NodeProto, SparseTensorProto, TensorProto, TypeProto, helper, numpy_helper

from analyzer._formats.onnx import syntax
from analyzer._formats.onnx.runtime import new_session, options_as_written

_NOT_IN_NUMPY = re.compile(r"tensor\((bfloat|float[48]|u?int[24]\))")


class Held(NamedTuple):
    """A value between two ops.

    Its content is what onnxruntime gives: an array, a list, a dict or None. A weight stays a TensorProto, and so does a
    tensor of a type that NumPy lacks.
    """

    content: Any
    type: TypeProto | None = None  # unless the content tells it


class SingleOps:
    """Runs nodes of one model. `folder` is the one that its external data is relative to."""

    def __init__(self, model: ModelProto, folder: Path, provider: str | None) -> None:
        self._model, self._folder, self._provider = model, folder, provider
        self._kept: dict[tuple[str, ...], tuple[bytes, Any]] = {}  # by a node's results, its last model and session

    def run(self, node: NodeProto, opsets: Mapping[str, int], operands: Mapping[str, Held], recurs: bool) -> list[Held]:
        """Runs a node on its operands by name, and returns the results that it names.

        The session of a node that `recurs`, as in a loop, is kept for the next time.
        """
        model, feeds = self._model_of(node, opsets, operands)
        serialized, key = model.SerializeToString(), tuple(node.output)
        kept = self._kept.pop(key, None)
        session = kept[1] if kept and kept[0] == serialized else self._session(serialized)
        if recurs:
            self._kept[key] = serialized, session
        types = [result.type for result in session.get_outputs()]
        if any(map(_NOT_IN_NUMPY.match, types)):
            fed = {name: onnxruntime.OrtValue.ortvalue_from_numpy(array) for name, array in feeds.items()}
            return [Held(_as_proto(result)) for result in session.run_with_ort_values(None, fed)]
        results = zip(session.run(None, feeds), types, strict=True)
        return [Held(result, None if type_.startswith("tensor") else _parsed(type_)) for result, type_ in results]

    def array(self, tensor: Any) -> NDArray[Any]:
        """The numbers of a tensor that is held as an array or as a TensorProto."""
        if not isinstance(tensor, TensorProto):
            return np.asarray(tensor)
        if tensor.data_location != TensorProto.EXTERNAL:
            return numpy_helper.to_array(tensor)
        location, offset, length = (entry.value for entry in tensor.external_data)
        stored = np.memmap(self._folder / location, np.uint8, "r", int(offset), int(length)) if int(length) else b""
        dtype = helper.tensor_dtype_to_np_dtype(tensor.data_type)
        if int(length) == dtype.itemsize * np.prod(tensor.dims):
            return np.frombuffer(stored, dtype).reshape(tensor.dims)
        return numpy_helper.to_array(TensorProto(data_type=tensor.data_type, dims=tensor.dims, raw_data=bytes(stored)))

    def _model_of(
        self, node: NodeProto, opsets: Mapping[str, int], operands: Mapping[str, Held]
    ) -> tuple[ModelProto, dict[str, Any]]:
        """A model of the node alone, and what to feed it. Weights stay constants, which some kernels demand."""
        model, feeds = ModelProto(ir_version=max(self._model.ir_version, 4)), {}
        model.opset_import.extend(helper.make_opsetid(*opset) for opset in opsets.items())
        if syntax.bodies(node):
            model.functions.extend(self._model.functions)
        graph = model.graph
        graph.name = "op"
        graph.node.append(node)
        for name, (content, type_) in operands.items():
            if isinstance(content, TensorProto):
                graph.initializer.append(content)
                graph.initializer[-1].name = name
            elif isinstance(content, SparseTensorProto):
                graph.sparse_initializer.append(content)
                graph.sparse_initializer[-1].values.name = name
            else:
                graph.input.add(name=name, type=type_ or type_of(content))
                feeds[name] = content
        for name in filter(None, node.output):
            graph.output.add(name=name)
        return model, feeds

    def _session(self, model: bytes) -> Any:
        options = options_as_written(self._folder)
        options.enable_cpu_mem_arena = False  # an arena would live as long as any result in it
        options.intra_op_num_threads = 1  # each session would start threads of its own
        options.log_severity_level = 3
        return new_session(model, options, self._provider)


def type_of(array: NDArray[Any]) -> TypeProto:
    """The type of an array, with its sizes. An op that the runtime expands into others may need those."""
    is_text = array.dtype.kind in "OSU"
    element = TensorProto.STRING if is_text else helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_type_proto(element, array.shape)


def _parsed(text: str) -> TypeProto:
    """Parses a type as onnxruntime writes it, such as `seq(map(int64,tensor(float)))`."""
    kind, _, inside = text.removesuffix(")").partition("(")
    match kind:
        case "seq":
            return helper.make_sequence_type_proto(_parsed(inside))
        case "optional":
            return helper.make_optional_type_proto(_parsed(inside))
        case "map":
            key, _, item = inside.partition(",")
            return helper.make_map_type_proto(TensorProto.DataType.Value(key.upper()), _parsed(item))
    return helper.make_tensor_type_proto(TensorProto.DataType.Value(inside.upper()), None)


def _as_proto(result: Any) -> TensorProto:
    raw = ctypes.string_at(result.data_ptr(), result.tensor_size_in_bytes())
    return TensorProto(data_type=result.element_type(), dims=result.shape(), raw_data=raw)
