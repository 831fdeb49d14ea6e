"""Turns a quantized weight into the numbers that it stands for: `(code - zero point) * scale`."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from analyzer._analyses.weights.summary import numbers
from analyzer._model.weights import Tensor

_NARROW = re.compile(r"(u?)int([24])")
_NUMBERS_AT_ONCE = 1 << 20


class Quantization(NamedTuple):
    """How an op reads a quantized weight: a row of the statement `comparing.quantized_weights`."""

    name: str
    scale: str
    zero_point: str | None
    kind: str
    role: str
    attributes: Mapping[str, str] | None

    def attribute(self, name: str, default: Any = None) -> Any:
        return json.loads((self.attributes or {}).get(name) or json.dumps(default))


class Dequantized(NamedTuple):
    """A quantized weight in memory. The scales and the zero points have its rank, and one entry for each block."""

    codes: NDArray[Any]
    scales: NDArray[Any]
    zero_points: NDArray[Any]
    blocks: tuple[int, ...]  # how many codes along each axis share an entry

    def transposed(self) -> "Dequantized":
        """The same with its last two axes swapped."""
        codes, scales, zero_points = (array.swapaxes(-1, -2) for array in self[:3])
        return Dequantized(codes, scales, zero_points, (*self.blocks[:-2], *self.blocks[:-3:-1]))

    def as_tensor(self, name: str) -> Tensor:
        return Tensor(name, "float32", self.codes.shape, self._chunks)

    def _chunks(self) -> Iterator[bytes]:
        codes, scales, zero_points = map(np.atleast_1d, self[:3])
        rows = max(_NUMBERS_AT_ONCE // max(math.prod(codes.shape[1:]), 1), 1)
        for start in range(0, len(codes), rows):
            part = codes[start : start + rows]
            places = [np.arange(start, start + len(part)), *map(np.arange, part.shape[1:])]
            entries = np.ix_(*(place // block for place, block in zip(places, self.blocks or (1,), strict=True)))
            yield ((part - zero_points[entries]) * scales[entries]).astype(np.float32).tobytes()


def dequantized(how: Quantization, tensors: Mapping[str, Tensor]) -> Dequantized | None:
    """Loads a quantized weight. None if a part of it is not stored, or does not fit the others."""
    try:
        codes, scales = as_array(tensors[how.name]), as_array(tensors[how.scale]).astype(np.float32)
        zero_points = None if how.zero_point is None else as_array(tensors[how.zero_point])
        if how.kind in ("mat_mul_nbits", "gather_block_quantized") and tensors[how.name].dtype == "uint8":
            return _from_bytes(how, codes, scales, zero_points)
        if bits := how.attribute("bit_length"):  # Paddle's scale is the largest number, and not that of one step
            scales = scales / how.attribute("qmax", 2 ** (bits - 1) - 1)
        return _in_blocks(codes, scales, zero_points, *_axis_and_block(how, codes.ndim))
    except (KeyError, ValueError, TypeError, IndexError, ZeroDivisionError):
        return None


def _axis_and_block(how: Quantization, rank: int) -> tuple[int, int]:
    """The axis along which the scales differ, and the size of a block on it. That is 0 if each place has one scale."""
    if how.kind == "gather_block_quantized":
        return how.attribute("quantize_axis", 1), how.attribute("block_size", 128)
    if how.kind == "dequantize_linear":
        return how.attribute("axis", how.attribute("quant_axis", 1)), how.attribute("block_size", 0)
    return 0 if how.role == "filter" or how.attribute("transB") else rank - 1, 0


def _in_blocks(
    codes: NDArray[Any], scales: NDArray[Any], zero_points: NDArray[Any] | None, axis: int, block: int
) -> Dequantized:
    """Gives the scales and the zero points the rank of the codes. Raises ValueError if they do not fit."""
    if block:
        blocks = [block if place == axis % codes.ndim else 1 for place in range(codes.ndim)]
    elif codes.ndim == 3 and scales.shape in ((len(codes),), codes.shape[::2]) and axis == 2:
        # A recurrent layer has scales for each direction.
        blocks = [1, codes.shape[1], 1 if scales.ndim == 2 else codes.shape[2]]
    else:
        is_single = scales.size == 1
        blocks = [size if is_single or place != axis % codes.ndim else 1 for place, size in enumerate(codes.shape)]
    counts = [-(-size // each) for size, each in zip(codes.shape, blocks, strict=True)]
    zeros = np.asarray(0 if zero_points is None else zero_points, np.float64)
    zeros = np.broadcast_to(zeros.item(), counts) if zeros.size == 1 else zeros.reshape(counts)
    return Dequantized(codes, scales.reshape(counts), zeros, tuple(blocks))


def _from_bytes(
    how: Quantization, packed: NDArray[Any], scales: NDArray[Any], zero_points: NDArray[Any] | None
) -> Dequantized:
    """A weight of onnxruntime's whose rows are packed into bytes. Without zero points, the middle code is 0."""
    bits, block = how.attribute("bits", 4), how.attribute("block_size", 128)
    is_product = how.kind == "mat_mul_nbits"
    codes = _unpacked(packed.reshape(len(packed), -1) if is_product else packed, bits)[..., : how.attribute("K")]
    if zero_points is None:
        zero_points = np.array(1 << (bits - 1))
    elif zero_points.dtype == np.uint8:
        zero_points = _unpacked(zero_points.reshape(*codes.shape[:-1], -1), bits)[..., : -(-codes.shape[-1] // block)]
    weight = _in_blocks(codes, scales, zero_points, -1, block)
    return weight.transposed() if is_product else weight


def _unpacked(packed: NDArray[Any], bits: int) -> NDArray[Any]:
    """Splits each byte along the last axis into codes, the lowest bits first."""
    codes: NDArray[Any] = (packed[..., None] >> np.arange(0, 8, bits, dtype=np.uint8)) & ((1 << bits) - 1)
    return codes.reshape(*packed.shape[:-1], -1)


def as_array(tensor: Tensor) -> NDArray[Any]:
    """Loads a stored tensor whole. Codes of under 8 bits get a byte each."""
    raw = b"".join(tensor.chunks())
    if not (narrow := _NARROW.fullmatch(tensor.dtype)):
        return numbers(raw, tensor.dtype).reshape(tensor.shape)
    bits = int(narrow[2])
    codes = _unpacked(np.frombuffer(raw, np.uint8), bits)[: math.prod(tensor.shape)].reshape(tensor.shape)
    return codes if narrow[1] else (codes << (8 - bits)).view(np.int8) >> (8 - bits)
