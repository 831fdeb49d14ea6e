"""Finds the indices that number the samples of a batch.

An exporter folds `x[arange(batch), ...]` into constants, which then reach only the old samples. In ONNX, whose gathers
take indices of any rank, they are extended to the new samples. Elsewhere the edit is refused.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from analyzer._analyses.shapes import algebra
from analyzer._analyses.shapes.algebra import Dim
from analyzer._analyses.shapes.engine import Engine
from analyzer._analyses.shapes.node import Shape
from analyzer._analyses.shapes.translations import translation_of
from analyzer._edit.new_sizes.batch_independence import READ_ONLY_SHAPES, BatchIndependenceCheck, Doubt, Stuck
from analyzer._edit.new_sizes.reshape_targets import Parts
from analyzer._edit.new_sizes.sample_constants import Constants
from analyzer._model.rows import Op, Use

_COUNTING = {"arange", "nonzero", "nms"}  # their results number the samples, if they have or read the batch
_REWRITTEN = {"gather", "gather_nd", "scatter_nd"}


class Indices(NamedTuple):
    """An operand that numbers the old samples, and how to extend it to the new batch."""

    path: list[Use]  # from the read of the constant to the gather
    shape: Shape  # that the constant must have now
    step: Shape  # what each next sample adds to the first one's indices


class Offset(NamedTuple):
    """An add whose constant seems to give the start of each sample in a flattened batch, `step` apart."""

    op_id: int
    step: int


class BatchIndexFinder:
    """Finds the operands that index a changed batch by the old samples' numbers.

    Call `visit` on each op in order. `unproven` then has the offsets that no gather has borne out.
    """

    def __init__(
        self,
        engine: Engine,
        shape_of: Callable[[int], Shape],
        independence: BatchIndependenceCheck,
        constants: Constants,
    ) -> None:
        self._engine, self._shape_of, self._independence, self._constants = engine, shape_of, independence, constants
        self._numbered: dict[int, Offset | None] = {}  # the values that follow from the samples' numbers
        self.unproven: set[Offset] = set()

    def visit(self, op: Op, indexed: Sequence[Dim], parts: Parts) -> Indices | None:
        """Returns the indices to extend if the op picks samples by their old numbers, or raises if they cannot be.

        `indexed` has the sizes of the axes that the op indexes, and `parts` says how batches lie in its operands.
        """
        operands = [use.value_id for use in self._engine.uses[op.op_id]]
        is_numbered = bool(indexed) and len(operands) > 1 and operands[1] in self._numbered
        if batches := self._independence.batches_in(*indexed):
            if not is_numbered:
                if not (indices := self._indices(op, indexed, parts)):
                    raise Doubt(op, "picks or mixes samples by their old number")
                return indices
            if (offset := self._numbered.get(operands[1])) and indexed[0] == offset.step * algebra.name(min(batches)):
                self.unproven.discard(offset)
        elif is_numbered and not self._has_batch(operands[0]) and op.kind in ("gather", "gather_nd"):
            raise Stuck(op, "looks up each sample in a tensor that has only the old ones")
        handed_on = [id_ for id_ in operands[: 1 if indexed else None] if id_ in self._numbered]
        for value in () if op.kind in READ_ONLY_SHAPES else self._engine.results[op.op_id]:
            if handed_on or (op.kind in _COUNTING and any(map(self._has_batch, (value.value_id, *operands)))):
                self._numbered.setdefault(value.value_id, self._numbered[handed_on[0]] if handed_on else None)
        return None

    def extend_indices(self, op: Op, batch: Dim) -> Indices | None:
        """Returns the constant to extend if the op adds 0 to the first sample and a fixed step more to each next one.

        The offset stays in `unproven` until a gather bears it out.
        """
        if op.kind != "add" or not translation_of(op.dialect).has_extensible_indices:
            return None
        for use in self._engine.uses[op.op_id]:
            numbers, shape = self._constants.numbers(use.value_id), self._shape_of(use.value_id)
            is_by_sample = str(batch) in self._independence.batches and shape[:1] == (
                self._independence.changes[str(batch)].old,
            )
            if numbers is not None and is_by_sample and numbers.size == len(numbers) > 1:
                step = numbers.flat[1]
                if (
                    isinstance(step, int | np.integer)
                    and step > 0
                    and list(numbers.flat) == [*range(0, step * len(numbers), step)]
                ):
                    self.unproven.add(offset := Offset(op.op_id, int(step)))
                    self._numbered[self._engine.results[op.op_id][0].value_id] = offset
                    return Indices([use], (batch, *shape[1:]), (int(step),))
        return None

    def _has_batch(self, value_id: int) -> bool:
        return bool(self._independence.batches_in(*self._shape_of(value_id)))

    def _indices(self, op: Op, indexed: Sequence[Dim], parts: Parts) -> Indices | None:
        """Recognises the index of a gather or scatter that moves on by one step for each sample. Else None."""
        names, data = self._independence.batches_in(indexed[0]), self._shape_of(self._engine.uses[op.op_id][0].value_id)
        is_extensible = op.kind in _REWRITTEN and translation_of(op.dialect).has_extensible_indices
        if not is_extensible or len(names) != 1 or data[0] != indexed[0]:
            return None
        (name,), use = names, self._engine.uses[op.op_id][1]
        shape, batch, old = self._shape_of(use.value_id), algebra.name(name), self._independence.changes[name].old
        step: Shape = (indexed[0] // batch, *[0] * (len(indexed) - 1))
        is_outermost = all(part.outer == 1 for part in parts.get(indexed[0], ()) if part.new == batch)
        if len(shape) < 1 + (op.kind != "gather") or not is_outermost:
            return None
        # Or the numbers are still apart: they are multiplied by the length of a sample and added to the positions.
        apart = [
            [last, inner, use]
            for inner in self._operand_uses(use, "add")
            for last in self._operand_uses(inner, "multiply")
        ]
        for path, own_step in [*((path, (1,)) for path in apart), ([use], step)]:
            numbers = self._constants.numbers(path[0].value_id)
            if numbers is None or numbers.ndim != len(shape) or len(numbers) != old or algebra.names_in(own_step[0]):
                continue
            counted = np.arange(old).reshape(-1, *[1] * (len(shape) - 1)) * np.array(own_step)
            is_first = not np.any(numbers[0]) if len(path) > 1 else op.kind != "gather" or (numbers >= 0).all()
            if is_first and (numbers == numbers[:1] + counted).all():
                return Indices(path, (batch, *numbers.shape[1:]), own_step)
        # The one old sample came first, so whatever its indices are, each next one's lie a step further.
        is_computed = self._constants.numbers(use.value_id) is None
        return (
            Indices([use], (batch, *shape[1:]), step) if old == 1 and is_computed and shape[0] in (1, batch) else None
        )

    def _operand_uses(self, use: Use, kind: str) -> list[Use]:
        """The operands of the op that makes the used value, if that op is of this kind."""
        maker = self._engine.maker(use.value_id)
        return self._engine.uses[maker.op_id] if maker and maker.kind == kind else []
