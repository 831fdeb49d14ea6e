"""Reads the numbers of a program's constants, and tells whether a tensor is the same for every sample."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from analyzer._analyses.shapes.engine import Engine
from analyzer._analyses.shapes.node import Shape
from analyzer._model.rows import Op
from analyzer._model.weights import Tensor

_LARGEST = 1 << 26  # in elements; a larger tensor is not read
_DEEPEST = 64
_FILLING = {"full", "full_with_tensor", "full_like", "full_batch_size_like", "zeros", "ones"}


class Constants:
    """Looks up the elements of values, and whether they vary along an axis, at the sizes of the engine's run.

    `weights` gives the stored tensors by value, and is called only if needed.
    """

    def __init__(self, engine: Engine, weights: Callable[[], Mapping[int, Tensor]]) -> None:
        self._engine, self._weights = engine, cache(weights)
        self._uniform: dict[tuple[int, int], bool] = {}

    def numbers(self, value_id: int) -> NDArray[Any] | None:
        """A value's elements, from inference or from the stored weights. None if they are unknown or too many.

        Those of a type that NumPy lacks are given as their bits.
        """
        tensor = self._engine.found.tensors[value_id]
        if tensor.data and None not in tensor.data and tensor.array is not None:
            return tensor.array
        weight = self._weights().get(value_id)
        if weight is None or not 0 < (count := np.prod(weight.shape)) <= _LARGEST:
            return None
        raw = b"".join(weight.chunks())
        dtype = weight.dtype if weight.dtype in np.sctypeDict else f"u{len(raw) // count}"
        return None if len(raw) < count else np.frombuffer(raw, dtype).reshape(weight.shape)

    def is_uniform(self, value_id: int, axis: int, depth: int = _DEEPEST) -> bool:
        """Whether a value is known to be the same all along an axis."""
        if (value_id, axis) not in self._uniform:
            self._uniform[value_id, axis] = depth > 0 and self._is_uniform(value_id, axis, depth - 1)
        return self._uniform[value_id, axis]

    def _is_uniform(self, value_id: int, axis: int, depth: int) -> bool:
        value, shape = self._engine.values[value_id], self._engine.found.tensors[value_id].shape
        if shape is None or value.version:
            return False
        if shape[axis] == 1:
            return True
        if (numbers := self.numbers(value_id)) is not None:
            return bool((numbers == numbers.take([0], axis)).all())
        op = self._engine.maker(value_id)
        if op is None or op.effect or op.op_type == "Constant":
            return False
        axes = self._axes_behind(op, shape, axis)
        return op.kind in _FILLING or (
            axes is not None and all(self.is_uniform(*operand_axis, depth) for operand_axis in axes)
        )

    def _axes_behind(self, op: Op, shape: Shape, axis: int) -> list[tuple[int, int]] | None:
        """The operands' axes along which they must be uniform for the result to be. None if the op does not tell."""
        tensors = self._engine.found.tensors
        operands = [(use.value_id, tensors[use.value_id].shape) for use in self._engine.uses.get(op.op_id, ())]
        shapes = [(value_id, operand_shape) for value_id, operand_shape in operands if operand_shape is not None]
        if not shapes or len(shapes) < len(operands):
            return None
        if op.kind in ("cumsum", "resize") and shapes[0][1][axis] == shape[axis]:
            along = tensors[shapes[-1][0]].data if op.kind == "cumsum" else ()
            return None if along is None or {axis, axis - len(shape)} & set(along) else [(shapes[0][0], axis)]
        if op.kind == "concat":
            return (
                [(id_, axis) for id_, _ in shapes]
                if all(operand_shape[axis] == shape[axis] for _, operand_shape in shapes)
                else None
            )
        if op.family in ("elementwise", "activation") or op.kind in ("expand", "cast", "assign", "where"):
            aligned = [
                (id_, axis - len(shape) + len(operand_shape))
                for id_, operand_shape in shapes[: 1 if op.kind == "expand" else None]
            ]
            return [(id_, operand_axis) for id_, operand_axis in aligned if operand_axis >= 0]
        if op.kind in ("gather", "gather_nd", "embedding") and len(shapes) > 1:
            id_, operand_shape = shapes[op.kind != "embedding"]
            if op.kind == "gather" and axis == 0 and shape[:1] == shapes[0][1][:1] != operand_shape[:1]:
                return [(shapes[0][0], 0)]
            if axis < len(operand_shape) - (op.kind == "gather_nd") and shape[: axis + 1] == operand_shape[: axis + 1]:
                return [(id_, axis), *((shapes[0][0], 0),) * (op.kind == "gather" and shapes[0][1][:1] == shape[:1])]
        if op.kind in ("reshape", "squeeze", "unsqueeze", "transpose", "slice", "strided_slice", "split", "tile"):
            id_, operand_shape = shapes[0]
            if op.kind != "transpose" and operand_shape[: axis + 1] == shape[: axis + 1]:
                return [(id_, axis)]
            if op.kind == "tile":
                return [(id_, axis - len(shape) + len(operand_shape))] * (axis >= len(shape) - len(operand_shape))
            if op.kind == "transpose" and operand_shape.count(shape[axis]) == 1:
                return [(id_, operand_shape.index(shape[axis]))]
            return [(id_, k) for k in range(len(operand_shape))]
        return None
