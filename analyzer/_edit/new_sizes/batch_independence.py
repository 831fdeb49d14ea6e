"""Whether the samples of a changed batch stay apart, or the axis is one that the model works along, like a length."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from analyzer._analyses.shapes.algebra import Dim, Expr, names_in
from analyzer._analyses.shapes.node import Shape
from analyzer._model.rows import Op

READ_ONLY_SHAPES = {"shape", "shape64", "numel"}


class SizeChange(NamedTuple):
    """How one input dimension changes: its old size and its new one. It is kept under the name that stands for it."""

    old: int
    new: Dim
    is_batch: bool  # as far as the inputs tell
    is_leading: bool  # it is the first axis of an input that has several


class Stuck(Exception):
    """Raised when the new sizes cannot work at an op. `problem` is the rest of a sentence that starts with that op."""

    def __init__(self, op: Op, problem: str) -> None:
        self.op, self.problem = op, problem


class Doubt(Stuck):
    """Says that an op would run at the new sizes, but perhaps not as its author meant.

    The user may `keep` the op as it is.
    """


class BatchIndependenceCheck:
    """Finds the first op that treats a supposed batch axis as a length, or reduces it.

    Call `visit` on each op in order.
    """

    def __init__(self, changes: Mapping[str, SizeChange]) -> None:
        self.changes = changes
        self.batches = {name for name, change in changes.items() if change.is_batch}
        self.lengths: dict[str, Op] = {}  # what looked like a batch, but the model works along it
        self.summaries: dict[str, Op] = {}  # a batch that is reduced, as for a mean loss
        self._pooled: dict[int, Op] = {}  # the values that follow from such a reduction

    def batches_in(self, *dims: Dim) -> set[str]:
        return {name.text for dim in dims for name in names_in(dim)} & self.batches

    def visit(
        self, op: Op, along: Sequence[Dim], read: Mapping[int, Shape | None], made: Mapping[int, Shape | None]
    ) -> None:
        """Checks what one op does to each batch, and raises Stuck or Doubt if it would or may mix the samples.

        `along` has the sizes of the axes that the op works along. `read` and `made` have the shapes of its operands and
        results, by value.
        """
        if op.kind in READ_ONLY_SHAPES or not made:
            return
        held = [dim for shape in read.values() for dim in shape or () if self.batches_in(dim)]
        first_result_shape = next(iter(made.values()))
        batches_in_results = self.batches_in(*(dim for shape in made.values() for dim in shape or ()))
        is_known = first_result_shape is not None and not any(map(is_lost, first_result_shape))
        for name in self.batches_in(*held):
            is_square = is_known and sum(name in self.batches_in(dim) for dim in first_result_shape or ()) > 1
            if axes := [dim for dim in (held if is_square else along) if name in self.batches_in(dim)]:
                is_sequence = is_square or op.family in ("recurrent", "attention")
                if is_sequence or name in batches_in_results:
                    self._take_for_length(op, name, axes, is_sequence)
                    continue
                if op.family != "indexing":
                    self.summaries.setdefault(name, op)
                    self._pooled |= dict.fromkeys(made, op) if self._was_alone(name) else {}
                    continue
            if is_known and name not in batches_in_results:
                raise Doubt(op, "picks or mixes samples by their old number")
        for reduction in (self._pooled[value_id] for value_id in read if value_id in self._pooled):
            if batches_in_results & self.batches:
                raise Stuck(reduction, "would mix the samples")
            self._pooled |= dict.fromkeys(made, reduction)

    def _take_for_length(self, op: Op, name: str, axes: Sequence[Dim], is_sequence: bool) -> None:
        """Takes a supposed batch for a length, since an op works along that axis and keeps it.

        That is the model's own doing if the op did so before. Otherwise it would mix the samples, and Stuck is raised.
        """
        if any(str(dim) != name for dim in axes) or (self._was_alone(name) and not is_sequence):
            raise Stuck(op, "would mix the samples")
        self.lengths[name] = op
        self.batches.remove(name)

    def _was_alone(self, name: str) -> bool:
        """Whether the dimension comes first in an input and was 1, so that the model saw one sample at a time."""
        return self.changes[name].old == 1 and self.changes[name].is_leading


def is_lost(dim: Dim) -> bool:
    """Whether a dimension depends on data or on something unknown, and so does not follow from the inputs' sizes."""
    return isinstance(dim, Expr) and any(name.operator != "input" for name in dim.names)
