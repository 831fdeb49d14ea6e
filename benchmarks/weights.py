"""Writes 4 GiB of weights, and hashes them as the plain side of the comparison."""

import hashlib
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper

WIDTH, LAYERS = 4096, 64


def build(folder: Path, layers: int = LAYERS) -> Path:
    """A row of matrix products, with 64 MiB of external data for each."""
    folder.mkdir(parents=True, exist_ok=True)
    nodes = [helper.make_node("MatMul", [f"h{k}", f"w{k}"], [f"h{k + 1}"]) for k in range(layers)]
    ends = [[helper.make_tensor_value_info(f"h{k}", TensorProto.FLOAT, [1, WIDTH])] for k in (0, layers)]
    graph = helper.make_graph(nodes, "large", ends[0], ends[1])
    numbers = np.random.default_rng(0).standard_normal((WIDTH, WIDTH), np.float32) / 64
    with (folder / "model.data").open("wb") as file:
        for k in range(layers):
            tensor = graph.initializer.add(name=f"w{k}", data_type=TensorProto.FLOAT, dims=[WIDTH, WIDTH])
            tensor.data_location = TensorProto.EXTERNAL
            for key, value in (("location", "model.data"), ("offset", file.tell()), ("length", numbers.nbytes)):
                tensor.external_data.add(key=key, value=str(value))
            numbers[0, 0] = k / 1000
            numbers.tofile(file)
    onnx.save(
        helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)]), folder / "model.onnx"
    )
    return folder / "model.onnx"


if __name__ == "__main__":
    with Path(sys.argv[1]).open("rb") as stream:
        hashlib.file_digest(stream, "sha256")
