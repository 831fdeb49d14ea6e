"""Finds axes that an op makes from a literal like an old size, as `x.repeat(1, 4, 1)` or a resize to 16 does.

Where such an axis meets the changed one, the repair replaces it. One that reaches an output as it is stays in doubt.
"""

from collections.abc import Iterator
from typing import NamedTuple

from analyzer._analyses.shapes.algebra import Dim
from analyzer._edit.new_sizes.batch_independence import Doubt
from analyzer._edit.new_sizes.literals import derived_numbers
from analyzer._edit.new_sizes.literals.facts import Facts
from analyzer._edit.new_sizes.op_records import Operand, Step

_COPYING = {"expand", "tile"}
_CREATING = {
    "full", "full_with_tensor", "zeros", "ones", "gaussian", "uniform", "arange", "eye", "linspace", "one_hot",
    "affine_grid", "hann_window", "hamming_window", "blackman_window",
}  # fmt: skip


class _MadeAxis(NamedTuple):
    """An axis that an op has made from a literal."""

    step: Step
    size: int


def doubts(facts: Facts) -> Iterator[Doubt]:
    """Follows each axis that is made from a suspect literal, and doubts its op if the axis reaches an output."""
    reached: dict[int, dict[int, _MadeAxis]] = {}  # by value, and then by the op that made the axis
    for step in facts.steps:
        replacement = facts.repaired.repairs.results.get(step.op.op_id, ()) if step.op.kind == "expand" else ()
        axes = [] if facts.changed(*replacement) else [_MadeAxis(step, size) for size in _literal_sizes(facts, step)]
        for operand in step.data_operands:
            inherited = reached.get(operand.value_id, {}).values()
            axes += [axis for axis in inherited if not _is_settled(facts, axis, step, operand)]
        for value_id in step.results if axes else ():
            reached[value_id] = {axis.step.op.op_id: axis for axis in axes}
    for value_id in sorted(_ends(facts) & reached.keys()):
        for step, size in reached[value_id].values():
            yield Doubt(step.op, f"makes an axis from the literal {size}, which may have followed the old size")
    yield from _constant_outputs(facts)


def _ends(facts: Facts) -> set[int]:
    """The outputs, and the values in and around bodies and functions, past which an axis is not followed."""
    graph = facts.repaired.graph
    ends = {end.value_id for end in graph.outputs} | {flow.source_id for flow in graph.flows}
    ends |= {use.value_id for use in graph.uses if graph.ops[use.op_id].category == "call"}
    return ends | {value.value_id for value in graph.ssa_values if value.block_id != graph.blocks[0].block_id}


def _constant_outputs(facts: Facts) -> Iterator[Doubt]:
    """Doubts each output that no input affects and that has an axis of an old size."""
    for value_id in (end.value_id for end in facts.repaired.graph.outputs if end.value_id in facts.fixed):
        shape, maker = facts.repaired.found.tensors[value_id].shape or (), facts.repaired.maker(value_id)
        if maker and (sizes := [dim for dim in shape if dim != 1 and dim in facts.old_sizes.values()]):
            yield Doubt(maker, f"gives a constant output that has the old size of {sizes[0]}")


def _is_settled(facts: Facts, axis: _MadeAxis, reader: Step, operand: Operand) -> bool:
    """Whether the reader replaces the axis, or shows that it cannot have followed the size."""
    if operand.is_repaired:
        return True
    if axis.size == 1:  # it is broadcast to the new size
        return bool(facts.changed(*reader.shape))
    if reader.op.family == "recurrent":  # the weights fix the width of a state
        return operand.value_id in facts.fixed
    if reader.op.family != "matmul" or len(operand.tensor.shape or ()) != 2:
        return False
    # The weights also fix the extent of a map that is flattened into a linear layer.
    maker = facts.makers.get(operand.value_id)
    while maker and maker is not axis.step and maker.keeps_elements:
        maker = facts.makers.get(maker.data_operands[0].value_id)
    return maker is axis.step and axis.step.op.family in ("pooling", "resize")


def _literal_sizes(facts: Facts, step: Step) -> Iterator[int]:
    """The sizes and counts of copies that the op gives to axes of its result, where they are like an old size."""
    op, sources = step.op, step.data_operands
    reductions = [facts.reductions.get(operand.value_id) for operand in sources]
    reduced = {size for reduction in reductions if reduction and reduction.is_direct for size in reduction.sizes}
    main = next((operand for operand in sources if operand.value_id not in facts.fixed), next(iter(sources), None))
    source = (*[1] * len(step.shape), *((main and main.tensor.shape) or ()))
    sizes = list(zip(source[len(source) - len(step.shape) :], step.shape, strict=True))  # before and after, by axis
    if op.kind != "grid_sample" and (op.family == "resize" or step.attribute("adaptive") or _states_extent(step)):
        yield from _extents_like_a_size(facts, step, sizes, reduced)
    elif op.kind in _COPYING | _CREATING and op.op_type != "Constant" and not _is_an_argument(step):
        yield from _copies_like_a_size(facts, step, sizes, reduced)
    elif op.family == "elementwise":
        yield from (size for size in reduced - {1} if (1, size) in sizes)
    elif op.kind in ("concat", "stack") and all(reductions) and len(sources) in reduced - {1, 2}:
        yield len(sources)


def _states_extent(step: Step) -> bool:
    return step.op.family == "convolution" and bool(step.attribute("output_size") or step.attribute("output_shape"))


def _extents_like_a_size(facts: Facts, step: Step, sizes: list[tuple[Dim, Dim]], reduced: set[int]) -> Iterator[int]:
    """The fixed extents in the op's result, as of a resize or an adaptive pooling, that are ratios of an old size."""
    for before, after in sizes:
        if isinstance(after, int) and after > 1 and (facts.changed(before) or before == 1):
            olds = {*facts.old(before), *reduced, *(facts.old_lengths(step) if step.op.family == "resize" else ())}
            if any(derived_numbers.is_simple_ratio(after, size) for size in olds - {1}):
                yield after


def _copies_like_a_size(facts: Facts, step: Step, sizes: list[tuple[Dim, Dim]], reduced: set[int]) -> Iterator[int]:
    """The counts of copies, or the sizes of a new tensor, that may be an old length, batch or reduced size."""
    is_copying, names = step.op.kind in _COPYING, facts.changed(*step.shape)
    lengths, batches = facts.old_lengths(step), {facts.old_sizes[name] for name in facts.batches}
    for axis, (before, after) in enumerate(sizes):
        copies = after // before if is_copying and before != 0 else after
        if isinstance(copies, int) and copies > 1:
            # Beside the batch, a count that equals it is something else, such as the heads that share a key.
            may_be_batch = facts.changed(before) & facts.batches or (axis == 0 and not names & facts.batches)
            is_like_reduced = any(derived_numbers.resembles(copies, size) for size in reduced)
            if copies in lengths or is_like_reduced or (may_be_batch and copies in batches):
                yield copies
    is_idle = is_copying and all(before == after for before, after in sizes)
    if is_idle and not names and (1 in reduced or (1 in batches and step.shape[:1] == (1,))):
        yield 1


def _is_an_argument(step: Step) -> bool:
    """Whether the result is a short list of integers, such as a shape, whose length is a rank and not a size."""
    tensor = next(iter(step.results.values()))
    return step.op.kind != "arange" and len(step.shape) == 1 and "int" in (tensor.dtype or "") and bool(tensor.data)
