"""Finds the indices that number the samples.

An exporter folds `x[arange(batch), ...]` into constants, which then reach only the old samples. Only those that write
ONNX do, whose gathers take indices of any rank.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from analyzer._analyses.shapes import algebra
from analyzer._analyses.shapes.constants import Constants
from analyzer._analyses.shapes.engine import Engine
from analyzer._analyses.shapes.mixing import READ_ONLY_SHAPES, Mixing, Stuck
from analyzer._analyses.shapes.node import Shape
from analyzer._model.rows import Op, Use


class Indices(NamedTuple):
    path: list[Use]  # from the read of the constant to the gather
    shape: Shape  # that the constant must have now
    step: Shape  # what each next sample adds to the first one's indices


class Numbering:
    def __init__(self, engine: Engine, shape_of: Callable[[int], Shape], mixing: Mixing, constants: Constants) -> None:
        self._engine, self._shape_of, self._mixing, self._constants = engine, shape_of, mixing, constants
        self._numbered: set[int] = set()  # the values that follow from the samples' numbers

    def see(self, op: Op, result_id: int) -> Indices | None:
        """Show it the ops in their order."""
        uses = self._engine.uses[op.op_id]
        operands = [use.value_id for use in uses]
        if op.kind in ("gather", "gather_nd") and op.dialect == "onnx":
            if self._has_batch(operands[0]) and not self._has_batch(result_id):
                return self._indices(op, uses[1], self._shape_of(operands[0]))
            if operands[1] in self._numbered and not self._has_batch(operands[0]):
                raise Stuck(op, "looks up each sample in a tensor that has only the old ones")
        elif op.kind not in READ_ONLY_SHAPES and (
            self._numbered.intersection(operands) or (op.kind == "arange" and self._has_batch(result_id))
        ):
            self._numbered.add(result_id)
        return None

    def _has_batch(self, value_id: int) -> bool:
        return bool(self._mixing.batches_in(*self._shape_of(value_id)))

    def _indices(self, op: Op, use: Use, data: Shape) -> Indices | None:
        shape = self._shape_of(use.value_id)
        if len(shape) < 2 or len(names := self._mixing.batches_in(data[0])) != 1:
            return None
        (name,), depth = names, shape[-1]
        batch, old = algebra.name(name), self._mixing.changes[name].old
        if sums := self._operand_uses(use, "add"):
            # The numbers are still apart: they are multiplied by the length of a sample and added to the positions.
            paths = [[last, inner, use] for inner in sums for last in self._operand_uses(inner, "multiply")]
            step: Shape = (1,)
        else:
            others = depth - 1 if op.kind == "gather_nd" and isinstance(depth, int) else 0
            paths, step = [[use]], (data[0] // batch, *[0] * others)
        for path in () if any(map(algebra.names_in, step)) else paths:
            numbers = self._constants.numbers(path[0].value_id)
            if numbers is not None and numbers.ndim == len(shape) and len(numbers) == old:
                counted = np.arange(old).reshape(-1, *[1] * (len(shape) - 1)) * np.array(step)
                if (numbers == numbers[:1] + counted).all() and not (sums and numbers[0].any()):
                    return Indices(path, (batch, *numbers.shape[1:]), step)
        return None

    def _operand_uses(self, use: Use, kind: str) -> list[Use]:
        """Those of the op that makes the value, if it is of that kind."""
        maker = self._engine.maker(use.value_id)
        return self._engine.uses[maker.op_id] if maker and maker.kind == kind else []
