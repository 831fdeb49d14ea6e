"""Runs an ONNX model in onnxruntime."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import onnxruntime
from onnx import ModelProto, NodeProto, TensorProto, helper

from analyzer._formats.onnx import external_data, provenance, syntax, without_weights
from analyzer._formats.runtime import Runner
from analyzer._model.errors import OpgraphError

_DRAWING = {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Bernoulli", "Multinomial"}
_CPU = "CPUExecutionProvider"


def load(path: Path) -> Runner:
    """Loads a model, and returns a function that runs it with a seed for the random nodes that have none."""
    model, folder = linked_model(path)
    if not (unseeded := unseeded_nodes(model)):
        session = new_session(model.SerializeToString(), options_as_written(folder))
        return lambda feeds, _: list(session.run(None, dict(feeds)))

    def run(feeds: Mapping[str, Any], seed: int) -> list[Any]:
        """Runs the model in a new session. Left alone, a node's draws depend on its place, and on the runs before."""
        for node in unseeded:
            set_seed(node, seed)
        return list(new_session(model.SerializeToString(), options_as_written(folder)).run(None, dict(feeds)))

    return run


def unseeded_nodes(model: ModelProto) -> list[NodeProto]:
    """The nodes that may draw random numbers, and have no seed of their own."""

    def draws(node: NodeProto) -> bool:
        op_type = syntax.node_type(node)
        return op_type in _DRAWING or (op_type == "Dropout" and len(node.input) > 2)  # the third says if it trains

    nodes = (node for block in syntax.blocks(model) for node in block.node if draws(node))
    return [node for node in nodes if not any(attribute.name == "seed" for attribute in node.attribute)]


def set_seed(node: NodeProto, seed: int) -> None:
    attribute = next((each for each in node.attribute if each.name == "seed"), None) or node.attribute.add()
    attribute.CopyFrom(helper.make_attribute("seed", float(seed) if node.op_type in _DRAWING else seed))


def linked_model(path: Path) -> tuple[ModelProto, Path]:
    """Reads a model without its large tensors, and returns it with the folder that its external data is relative to.

    Those tensors become external data in the model's own file, which onnxruntime maps and need not copy.
    """
    with path.open("rb") as file:
        model = syntax.parse(without_weights.skim(file, path.stat().st_size))
    places: list[tuple[TensorProto, Path, tuple[int, int]]] = []
    for tensor in (tensor for block in syntax.blocks(model) for tensor in syntax.tensors(block)):
        if (location := provenance.location(tensor)) is not None:
            holder = Path(str(external_data.inside_folder(path, path.parent, location)))
            places.append((tensor, holder, external_data.extent(tensor, holder, holder.stat().st_size)))
        elif extent := without_weights.extent(tensor):
            places.append((tensor, path.resolve(), (extent.offset, extent.length)))
    folder = Path(os.path.commonpath({holder.parent for _, holder, _ in places} or [path.parent]))
    for tensor, holder, (offset, length) in places:
        tensor.data_location = TensorProto.EXTERNAL
        del tensor.external_data[:]
        for key, fact in (("location", holder.relative_to(folder)), ("offset", offset), ("length", length)):
            tensor.external_data.add(key=key, value=str(fact))
    return model, folder


def default_options(folder: Path) -> Any:
    """The runtime's own settings, for a model whose external data is relative to `folder`."""
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(folder))
    return options


def options_as_written(folder: Path) -> Any:
    """Settings without fusions. Those differ between a model and its parts, and leave tensors out."""
    options = default_options(folder)
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return options


def new_session(model: bytes, options: Any, provider: str | None = None) -> Any:
    """Loads a model for a provider. Raises if that is not there, where onnxruntime would quietly take the CPU."""
    provider, available = provider or _CPU, onnxruntime.get_available_providers()
    if provider not in available:
        raise OpgraphError(f"it has no provider {provider!r}, only {', '.join(available)}.")
    session = onnxruntime.InferenceSession(model, options, [*dict.fromkeys([provider, _CPU])], enable_fallback=0)
    if provider not in session.get_providers():
        raise OpgraphError(f"its provider {provider} does not start on this machine.")
    return session
