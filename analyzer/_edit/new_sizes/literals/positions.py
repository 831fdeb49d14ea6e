"""Finds suspect literals that an op applies along a changed axis: positions, bounds, counts, paddings and windows."""

from collections.abc import Iterator

import numpy as np

from analyzer._analyses.shapes import algebra
from analyzer._analyses.shapes.algebra import Dim, Expr
from analyzer._analyses.shapes.node import AxisArgument
from analyzer._edit.new_sizes.batch_independence import READ_ONLY_SHAPES, Doubt
from analyzer._edit.new_sizes.literals import derived_numbers
from analyzer._edit.new_sizes.literals.facts import Facts, Reduction
from analyzer._edit.new_sizes.op_records import Operand, Step


def doubts(facts: Facts) -> Iterator[Doubt]:
    """Yields a Doubt wherever an axis argument, a constant index or a loop's count may follow from an old size."""
    for step in facts.steps:
        for check in (_arguments, _indices, _rounds):
            yield from (Doubt(step.op, problem) for problem in check(facts, step))


def _arguments(facts: Facts, step: Step) -> Iterator[str]:
    """Describes each literal axis argument of the op that is in doubt."""
    for argument in step.outcome.axis_arguments:
        for size in facts.old(argument.axis_size) if isinstance(argument.number, int) else ():
            if _is_in_doubt(facts, step, argument, size):
                yield _describe(argument, size)


def _is_in_doubt(facts: Facts, step: Step, argument: AxisArgument, size: int) -> bool:
    """Whether an axis argument may follow from the old `size`, given what the ops around it show."""
    role, number, axis_size, stride, _ = argument
    (new_size,) = facts.repaired.at_new_sizes((axis_size,))
    if role == "end" and isinstance(new_size, int) and new_size <= size <= number:
        return False  # it takes everything, whether it follows the size or not
    if (role, number > 0) in (("position", True), ("end", False)) and _is_multiple(facts, axis_size - abs(number)):
        return False  # it cuts off what a padding or some tokens have added
    if role == "number of parts":
        return bool(axis_size // number * number != axis_size)
    if role == "padding" and _is_margin_of_a_window(facts, step, number):
        return False
    if role == "filter" and number == size > 1:  # `ones(length) / length` is the same all along, unlike a learnt one
        return any(facts.constants.is_uniform(each.value_id, -1) for each in step.operands if each.role == "filter")
    if role == "window" and number == stride and _was_adaptive(facts, step):
        return True
    return derived_numbers.may_follow(argument, size)


def _is_multiple(facts: Facts, dim: Dim) -> bool:
    """Whether the dimension is a whole multiple of a changed one."""
    return any(
        isinstance(dim // name, int) and dim // name * name == dim for name in map(algebra.name, facts.old_sizes)
    )


def _is_margin_of_a_window(facts: Facts, step: Step, padding: int) -> bool:
    """Whether a padding is no wider than the windows of the ops that read its result can use."""
    readers = (reader for value_id in step.results for reader in facts.readers[value_id])
    reaches = [_reach(reader) for reader in readers if reader.op.kind not in READ_ONLY_SHAPES]
    return 0 < padding <= min(reaches, default=0)


def _reach(step: Step) -> int:
    """How much padding the op's window can use. It is 0 for an op that has no window."""
    windows = [each.number for each in step.outcome.axis_arguments if each.role in ("window", "filter")]
    dilation: int = max(step.attribute("dilations") or [1])
    return max((window - 1 for window in windows if isinstance(window, int)), default=0) * dilation


def _was_adaptive(facts: Facts, step: Step) -> bool:
    """Whether a pooling may have been an adaptive one in torch.

    torch exports that as a plain pooling with its window worked out, and then states no padding.
    """
    properties = facts.repaired.graph.program_properties
    is_from_torch = any(fact.name == "producer" and fact.value.startswith("pytorch") for fact in properties)
    return is_from_torch and step.attribute("pads") is None


def _indices(facts: Facts, step: Step) -> Iterator[str]:
    """Describes each constant index into a changed length that is in doubt.

    Indices into a batch are the business of the repair, which extends them to the new samples.
    """
    indexed = step.outcome.indexed
    for index in (operand for operand in step.operands if operand.role in ("index", "indices")):
        for column, dim in enumerate(indexed):
            if dim in facts.reductions.get(index.value_id, Reduction()).sizes and not facts.changed(dim):
                yield f"has an axis of the old size {dim}, and gets positions along the one that changes"
            for size in () if facts.repaired.independence.batches_in(dim) else facts.old(dim):
                literals = _literals_in(facts, index, column, len(indexed))
                if literals is None:
                    yield f"has constant positions along an axis whose size was {size}"
                arguments = (AxisArgument("position", number, dim) for number in sorted(literals or (), reverse=True))
                yield from (_describe(each, size) for each in arguments if derived_numbers.may_follow(each, size))


def _literals_in(facts: Facts, index: Operand, column: int, columns: int) -> set[int] | None:
    """The literals among the elements of an index, in one of its columns. None if they cannot be read."""
    found: set[int] = set()
    waiting, seen = [(index, column, columns)], set()
    while waiting:
        operand, column, columns = waiting.pop()
        if operand.value_id in seen:
            continue
        seen.add(operand.value_id)
        is_fixed, maker = operand.value_id in facts.fixed, facts.makers.get(operand.value_id)
        numbers = operand.tensor.array if operand.tensor.data and None not in operand.tensor.data else None
        if numbers is None and is_fixed:
            numbers = facts.constants.numbers(operand.value_id)
        if numbers is not None:
            elements = numbers[..., column] if numbers.shape[-1:] == (columns,) else numbers
            found.update(int(number) for number in np.ravel(elements) if not isinstance(number, Expr))
        elif maker and maker.keeps_elements:
            sources = maker.data_operands
            joins_columns = maker.op.kind in ("concat", "stack") and len(sources) == columns > 1
            waiting += [(sources[column], 0, 1)] if joins_columns else [(each, column, columns) for each in sources]
        elif is_fixed:
            return None
    return found


def _rounds(facts: Facts, step: Step) -> Iterator[str]:
    """Describes a loop's literal count of rounds, if that may follow from an old size."""
    counts = (each.tensor.data for each in step.operands if step.op.category == "loop" and each.role == "m")
    for count in (data[0] for data in counts if data and isinstance(data[0], int)):
        # A loop over an axis counts its elements, or the steps between them.
        for size in (size for size in facts.old_sizes.values() if count in (size, size - 1, size // 2)):
            yield f"runs {count} times, and the old size was {size}"


def _describe(argument: AxisArgument, size: int) -> str:
    role, number = argument.role, argument.number
    if role == "end" and number == size:
        return f"ends at the old size of {size}, and would drop the rest"
    if role in ("window", "filter") and argument.stride > number:
        return f"has the stride {argument.stride} along an axis whose size was {size}"
    return f"has the {role} {number} along an axis whose size was {size}"
