"""Finds where a changed size passes an op without a shape rule. Past it, a literal may carry the old size unseen."""

from collections.abc import Callable, Mapping, Sequence

from analyzer._analyses.shapes import signatures
from analyzer._analyses.shapes.algebra import names_in
from analyzer._analyses.shapes.engine import Engine
from analyzer._analyses.shapes.node import Shape, Tensor
from analyzer._edit.new_sizes.batch_independence import Doubt, SizeChange
from analyzer._model.rows import Op

_JUDGED_ELSEWHERE = {"squeeze", "select_input"}
_STATES = {"initial_h", "initial_c", "pre_state"}


class UnknownOpCheck:
    """Tracks the values whose new shape is unknown, and doubts the ops that cannot be judged at the new sizes."""

    def __init__(self, engine: Engine, tensor_of: Callable[[int], Tensor], changes: Mapping[str, SizeChange]) -> None:
        self._engine, self._tensor_of, self._changes = engine, tensor_of, changes
        self.values: set[int] = set()  # that follow from a changed size, in a shape that is unknown
        self.first_reader: Op | None = None

    def visit(self, op: Op, outcome: signatures.Outcome, read: Sequence[int], made: Mapping[int, Shape | None]) -> None:
        """Takes note of one op, and then raises Doubt if it cannot be judged. Call it on each op in order."""
        reads_unknown = not self.values.isdisjoint(read)
        reads_change = any(_names(self._tensor_of(id_).shape) & self._changes.keys() for id_ in read)
        if reads_unknown or reads_change:
            self.values.update(value_id for value_id, shape in made.items() if _is_unknown(shape))
        if reads_unknown:
            self.first_reader = self.first_reader or op
            if self._has_a_literal_size(op, outcome, read):
                raise Doubt(op, "reads a tensor whose new shape is unknown, so it may or may not carry the old size")
        elif reads_change and not outcome.results and op.kind not in _JUDGED_ELSEWHERE and op.category != "output":
            raise Doubt(op, "would get the new size, and what it demands of its operands is unknown")

    def _has_a_literal_size(self, op: Op, outcome: signatures.Outcome, read: Sequence[int]) -> bool:
        """Whether a reshape's target, a recurrent state or a joined operand has a fixed size, perhaps the old one."""
        if op.kind == "reshape" and outcome.reshaped:
            target = outcome.reshaped[1]
            keeps_batch = target[:1] in ([0], [-1]) and all(change.is_leading for change in self._changes.values())
            return not (keeps_batch or _names(tuple(target)))
        if op.family == "recurrent":
            roles = signatures.signature(op.dialect, op.op_type, op.kind, op.family).roles
            read = [use.value_id for use in self._engine.uses[op.op_id] if roles.get(use.slot) in _STATES]
        elif op.kind not in ("concat", "stack"):
            return False
        tensors = (self._tensor_of(value_id) for value_id in read)
        shapes = (item.shape or () for tensor in tensors for item in tensor.items or [tensor])
        return any(len(shape) > 1 and not _names(shape) for shape in shapes)


def _names(shape: Shape | None) -> set[str]:
    return {name.text for dim in shape or () for name in names_in(dim)}


def _is_unknown(shape: Shape | None) -> bool:
    return shape is None or any(name.operator == "unknown" for dim in shape for name in names_in(dim))
