"""Runs an ONNX model in onnxruntime."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import onnxruntime
from onnx import NodeProto, helper

from analyzer._formats.format import Runner
from analyzer._formats.onnx import syntax

_DRAWING = {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Bernoulli", "Multinomial"}


def load(path: Path) -> Runner:
    """Loads a model, and returns a function that runs it with a seed for the random nodes that have none."""
    session = _session(path, path.parent)
    model = syntax.parse(path.read_bytes())
    unseeded = [node for block in syntax.blocks(model) for node in block.node if _is_unseeded(node)]
    if not unseeded:
        return lambda feeds, _: list(session.run(None, dict(feeds)))
    for node in unseeded:
        node.attribute.add()

    def run(feeds: Mapping[str, Any], seed: int) -> list[Any]:
        """Runs the model in a new session, with the seed set on each unseeded node.

        Left alone, a node's draws depend on its place in the file, and on the runs before.
        """
        for node in unseeded:
            node.attribute[-1].CopyFrom(
                helper.make_attribute("seed", float(seed) if node.op_type in _DRAWING else seed)
            )
        return list(_session(model.SerializeToString(), path.parent).run(None, dict(feeds)))

    return run


def _is_unseeded(node: NodeProto) -> bool:
    """Whether the node may draw random numbers, and has no seed of its own."""
    op_type = syntax.node_type(node)
    draws = op_type in _DRAWING or (op_type == "Dropout" and len(node.input) > 2)  # the third says whether it trains
    return draws and not any(attribute.name == "seed" for attribute in node.attribute)


def _session(model: Path | bytes, folder: Path) -> Any:
    options = onnxruntime.SessionOptions()
    # Fusions differ between a model and its parts, and would hide what the edit did among their rounding.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    if isinstance(model, bytes):
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(folder))
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
