"""The layout in which onnxruntime's fully optimized models keep images: their channels in blocks, each block last.

Such a tensor still states the shape [N, C, H, W]. It is shown to a watcher with its elements in that order.
"""

from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnx import NodeProto, parser

from analyzer._formats.onnx.runtime import new_session

_DOMAIN = "com.microsoft.nchwc"


def note_results(node: NodeProto, operands: Iterable[str], blocked: set[str]) -> None:
    """Adds a node's results to the `blocked` names if they are. A standard op hands its operands' layout on."""
    if node.op_type != "ReorderOutput" and (node.domain == _DOMAIN or not blocked.isdisjoint(operands)):
        blocked.update(node.output)


def is_image(content: object) -> bool:
    return isinstance(content, np.ndarray) and content.ndim == 4 and content.shape[1] % _block_size() == 0


def plain(image: NDArray[Any]) -> NDArray[Any]:
    batch, channels, *extent = image.shape
    return np.moveaxis(image.reshape(batch, channels // _block_size(), *extent, _block_size()), -1, 2).reshape(
        image.shape
    )


def in_blocks(image: NDArray[Any]) -> NDArray[Any]:
    batch, channels, *extent = image.shape
    return np.moveaxis(image.reshape(batch, channels // _block_size(), _block_size(), *extent), 2, -1).reshape(
        image.shape
    )


@cache
def _block_size() -> int:
    """The channels in a block, which depends on the processor. The runtime pads an image of four to one block."""
    graph = f"g (float[1, 4, 1, 1] x) => (y) {{ y = {_DOMAIN}.ReorderInput(x) }}"
    model = parser.parse_model(f'<ir_version: 8, opset_import: ["{_DOMAIN}": 1]> {graph}')
    session = new_session(model.SerializeToString(), onnxruntime.SessionOptions())
    return int(session.run(None, {"x": np.zeros((1, 4, 1, 1), np.float32)})[0].shape[1])
