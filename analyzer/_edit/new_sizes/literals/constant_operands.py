"""Finds fixed-shape operands that may have been made for an old size, where the op does not insist on that size."""

from collections.abc import Iterator

from analyzer._analyses.shapes.algebra import Dim
from analyzer._edit.new_sizes.batch_independence import Doubt
from analyzer._edit.new_sizes.literals.facts import Facts
from analyzer._edit.new_sizes.op_records import Operand, Step

# The families whose rules say nothing of some operands.
_PARTLY_JUDGED = {"other", "loss", "attention", "embedding", "quantize", "fake_quantize"}
_COPYING = ("expand", "tile", "full")
_LENGTHS = {"sequence_lens", "sequence_length", "total_sequence_length", "seqlens_k", "nonpad_kv_seqlen", "lengths"}


def doubts(facts: Facts) -> Iterator[Doubt]:
    """Yields a Doubt wherever an op reads a changed size beside an operand that may have been made for the old one."""
    for step in facts.steps:
        changed = [dim for operand in step.operands for dim in operand.tensor.shape or () if facts.changed(dim)]
        for operand in step.operands if changed else ():
            if (shape := operand.tensor.shape) is None or facts.changed(*shape):
                continue
            is_fixed = operand.value_id in facts.fixed
            if is_fixed and operand.role in _LENGTHS and facts.changed(*step.outcome.along):
                yield Doubt(step.op, "has the lengths of its sequences as constants")
            elif operand.is_repaired:
                if _is_only_row(facts, step, operand):
                    yield Doubt(step.op, f"has a constant of {list(shape)}, which was made for a length of 1")
            elif is_fixed and _was_cut_to_one(facts, step, operand):
                yield Doubt(step.op, f"has a constant of {list(shape)}, which may have been made for a length of 1")
            elif is_fixed and (length := _joined_length(facts, step, operand)):
                yield Doubt(step.op, f"joins a constant of length {length} to an axis whose size changes")
            elif size := _unjudged_size(facts, step, operand, changed):
                yield Doubt(step.op, f"has an operand of {list(shape)}, which may have to follow the size of {size}")


def _was_cut_to_one(facts: Facts, step: Step, operand: Operand) -> bool:
    """Whether a constant is broadcast along a changed length that was 1, and so may have been cut to that length.

    At a length of 1, a table of positions or a causal mask has one row, and so is broadcast to any length.
    """
    shape = operand.tensor.dims
    if step.op.family != "elementwise" and operand.role not in ("attn_mask", "attention_bias"):
        return False
    broadcast = [dim for size, dim in zip(shape[::-1], step.shape[::-1], strict=False) if size == 1]
    names = {name for dim in broadcast if facts.old(dim) == [1] for name in facts.changed(dim) & facts.lengths}
    if len(shape) == len(step.shape) > 1 and shape[0] != 1:
        # A table along the first axis shows that the model has its length there, and its batch second.
        names -= facts.repaired.independence.batches
    # A list of one is how Paddle holds any number, but `arange(1)` is `[0]`.
    return bool(names) and (len(shape) > 1 or operand.tensor.data in ((0,), None))


def _is_only_row(facts: Facts, step: Step, operand: Operand) -> bool:
    """Whether a constant that the repair repeats along a length was the same all along it only for having one row."""
    maker = facts.makers.get(operand.value_id)
    is_copied = maker is not None and maker.op.op_type != "Constant" and maker.op.kind.startswith(_COPYING)
    names = facts.changed(*(dim for each in step.operands for dim in each.tensor.shape or ())) & facts.lengths
    return any(facts.old_sizes[name] == 1 for name in names) and not is_copied and step.op.family != "recurrent"


def _joined_length(facts: Facts, step: Step, operand: Operand) -> int | None:
    """The length of a constant padding that is concatenated along a changed axis, or None.

    Learnt tokens differ along that axis, and are fine.
    """
    for axis, (length, dim) in enumerate(zip(operand.tensor.dims, step.shape, strict=False)):
        is_joined = step.op.kind == "concat" and facts.changed(dim) and isinstance(length, int) and length > 1
        if is_joined and (length in facts.old(dim - length) or facts.constants.is_uniform(operand.value_id, axis)):
            assert isinstance(length, int)
            return length
    return None


def _unjudged_size(facts: Facts, step: Step, operand: Operand, changed: list[Dim]) -> int | None:
    """An old size in an operand of which the op's rule demands nothing."""
    shape, op = operand.tensor.dims, step.op
    if op.kind == "grid_sample" and operand.role == "grid":  # it was perhaps made for the size of the image
        return next((size for size in facts.old(*changed) if size in shape[1:-1] and size > 1), None)
    is_judged = op.family not in _PARTLY_JUDGED or op.kind == "embedding" or operand.role in ("weights", "bias")
    is_argument = op.family == "other" and len(shape) == 1 and operand.tensor.data is not None
    if is_judged or is_argument or not step.outcome.results:
        return None
    paired = {dim for pair in step.outcome.paired for dim in pair}
    sizes = facts.old(*(dim for dim in changed if dim not in paired))
    return next((size for size in sizes if size in shape and size > 1), None)
