"""Lists the tensors that an ONNX model holds, in itself and in external data."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial

from onnx import GraphProto, TensorProto, helper, numpy_helper

from analyzer._formats import sniff
from analyzer._formats.format import head_of
from analyzer._formats.onnx import external_data, provenance, syntax, without_weights
from analyzer._formats.onnx.attributes import MAX_SETTING_ELEMENTS
from analyzer._model.files import File
from analyzer._model.weights import Needs, Tensor, WeightsFault, read_extent


def tensors(needs: Needs) -> list[Tensor]:
    """Lists a model's weights. Raises WeightsFault if any tensor's data is missing or has the wrong size."""
    with needs.path.open("rb") as file:
        model = syntax.parse(without_weights.skim(file, needs.path.stat().st_size))
    holder = cache(partial(_holder, needs))
    found = []
    for block in syntax.blocks(model):
        for tensor in syntax.tensors(block):  # those that are no weights must be there too
            if (location := provenance.location(tensor)) is not None:
                external_data.extent(tensor, *holder(location))
        for name, tensor in _named(block, needs.with_settings):
            if (dtype := syntax.DTYPES.get(tensor.data_type, "string")) != "string":
                chunks = _reader(needs.path, syntax.text(name), tensor, holder)
                found.append(Tensor(syntax.text(name), dtype, tuple(tensor.dims), chunks))
    return found


def _named(block: syntax.Block, with_settings: bool) -> Iterator[tuple[str, TensorProto]]:
    """A block's tensors with their names: its initializers, and the constants that are more than a list of sizes."""
    if isinstance(block, GraphProto):
        yield from ((tensor.name, tensor) for tensor in block.initializer)
        for sparse in block.sparse_initializer:
            yield from (
                (sparse.values.name, sparse.values),
                (f"{syntax.text(sparse.values.name)} (indices)", sparse.indices),
            )
    for node in block.node:
        if node.op_type == "Constant" and node.output and not syntax.domain(node.domain):
            for attribute in node.attribute:
                if attribute.HasField("t"):
                    if (
                        with_settings
                        or syntax.is_float(attribute.t)
                        or math.prod(attribute.t.dims) > MAX_SETTING_ELEMENTS
                    ):
                        yield node.output[0], attribute.t
                elif syntax.text(attribute.name).startswith("value_float") and not attribute.ref_attr_name:
                    dims, numbers = (
                        ([len(attribute.floats)], attribute.floats) if attribute.floats else ([], [attribute.f])
                    )
                    yield node.output[0], helper.make_tensor("", TensorProto.FLOAT, dims, numbers)


def _holder(needs: Needs, location: str) -> tuple[File, int]:
    """The file of external data at a location, and its size. Raises WeightsFault if it cannot be used."""
    path = external_data.inside_folder(needs.path, needs.folder, location)
    if not path.is_file():
        raise WeightsFault("missing", needs.path, f"keeps weights in {location}, which is not there.")
    if (head := head_of(path)).startswith(b"version https://git-lfs"):
        raise WeightsFault("damaged", needs.folder / location, sniff.describe_weights(head))
    return path, path.stat().st_size


def _reader(
    model: File, name: str, tensor: TensorProto, holder: Callable[[str], tuple[File, int]]
) -> Callable[[], Iterable[bytes]]:
    """A function that yields a tensor's bytes, from external data, from the model's file or from memory."""
    if (location := provenance.location(tensor)) is not None:
        path, size = holder(location)
        return partial(read_extent, path, *external_data.extent(tensor, path, size))
    wanted = syntax.data_bytes(tensor)
    if (extent := without_weights.extent(tensor)) and extent.length == wanted:
        return partial(read_extent, model, extent.offset, extent.length)
    try:
        is_raw = tensor.HasField("raw_data")
        raw = tensor.raw_data if is_raw else numpy_helper.from_array(numpy_helper.to_array(tensor)).raw_data
    except (ValueError, TypeError, KeyError):
        raw = None
    if raw is None or len(raw) != wanted:
        problem = f"does not hold the {math.prod(tensor.dims):,} numbers that it states for {name}."
        raise WeightsFault("damaged", model, problem, name)
    return lambda: [raw]
