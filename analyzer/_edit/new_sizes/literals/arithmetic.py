"""Finds numbers in arithmetic that may be an old size, as in `x.sum(1) / 4`."""

import math
from collections.abc import Iterator

from analyzer._edit.new_sizes.batch_independence import Doubt
from analyzer._edit.new_sizes.literals import derived_numbers
from analyzer._edit.new_sizes.literals.facts import Facts, Reduction
from analyzer._edit.new_sizes.op_records import Operand, Step

_ARITHMETIC = {
    "add", "subtract", "multiply", "divide", "floor_divide", "remainder", "scale", "pow", "elementwise_pow", "sqrt",
    "rsqrt", "log", "reciprocal", "clip", "minimum", "maximum", "where", "equal", "not_equal", "less_than",
    "less_equal", "greater_than", "greater_equal",
}  # fmt: skip
_JOINING = {"concat", "stack"}
_NUMBER_ATTRIBUTES = ("scale", "bias", "min", "max", "y", "factor", "alpha")
_USUAL_EXPONENTS = (2, 3, 0.5, -0.5, -1)
_LONGEST_LIST = 8  # a longer constant is a weight or a table, and not a few numbers from the model's code


def doubts(facts: Facts) -> Iterator[Doubt]:
    """Yields a Doubt wherever an op computes with a number, or with positions, that may come from an old size."""
    usual = _usual_numbers(facts)
    for step in facts.steps:
        # A number that is known is judged where it meets the data.
        is_folded = all(tensor.data and None not in tensor.data for tensor in step.results.values())
        if count := _count_of_positions(facts, step):
            yield Doubt(step.op, f"computes with the positions 0 to {count - 1}, and the old size was {count}")
        # Shapes are put together from integers, and those are the repair's business.
        is_shape = step.op.kind in _JOINING and any(tensor.data for tensor in step.results.values())
        is_shape &= all("int" in (tensor.dtype or "int") for tensor in step.results.values())
        if is_folded or is_shape or not (step.op.kind in _ARITHMETIC | _JOINING or step.op.family == "matmul"):
            continue
        reduction = facts.reduction_of(step)
        for number in _numbers_of(facts, step):
            if "pow" in step.op.kind and number in _USUAL_EXPONENTS:
                continue
            if step.op.kind not in _JOINING and (size := _reduced_size_behind(step, number, reduction)):
                yield Doubt(step.op, f"applies the number {number:g} to what was reduced over {size} elements")
            elif size := _size_behind(facts, step, number, reduction, usual):
                yield Doubt(step.op, f"computes with the number {number:g}, and the old size was {size}")


def _count_of_positions(facts: Facts, step: Step) -> int | None:
    """The length of a constant operand that is `arange` of an old length."""
    lengths = {facts.old_sizes[name] for name in facts.lengths} - {1}
    if step.op.kind not in _ARITHMETIC or facts.fixed.issuperset(step.results):
        return None
    for operand in (operand for operand in step.operands if operand.value_id in facts.fixed):
        long_axes = [dim for dim in operand.tensor.shape or () if dim != 1]
        if len(long_axes) == 1 and long_axes[0] in lengths:
            numbers = facts.constants.numbers(operand.value_id)
            if numbers is not None and list(numbers.flat) == list(range(numbers.size)):
                return numbers.size
    return None


def _usual_numbers(facts: Facts) -> set[float]:
    """The floats that this model has another reason for: activations, pixels, and the roots of its widths."""
    usual = {2, 255, math.sqrt(2)}
    for step in facts.steps:
        if step.op.kind in ("clip", "relu6"):
            usual |= {3, 6}
        if step.op.family in ("matmul", "einsum") or step.op.kind in ("embedding", "gather"):
            shapes = (operand.tensor.shape or () for operand in step.operands)
            widths = (shape[-1] for shape in shapes if len(shape) > 1)
            usual.update(width**power for width in widths if isinstance(width, int) for power in (0.5, 0.25))
    return usual


def _is_scaling(step: Step) -> bool:
    return step.op.kind in ("multiply", "divide", "scale") or step.op.family == "matmul"


def _reduced_size_behind(step: Step, number: float, reduction: Reduction) -> int | None:
    """The old size of a reduced axis that a number right after the reduction may come from, or None.

    Any number is in doubt beside a sum, and one like the size beside anything else.
    """
    for size in sorted(reduction.sizes, reverse=True) if reduction.is_direct else ():
        if abs(number) == 1:  # `scale` and Gemm state a factor of 1 where the author wrote none
            is_in_doubt = size <= 2 and step.op.kind in ("multiply", "divide")
        elif derived_numbers.is_trivial(number) and not (_is_scaling(step) and number):
            is_in_doubt = False
        else:
            is_in_doubt = reduction.is_total or derived_numbers.resembles(number, size)
        if is_in_doubt:
            return size
    return None


def _size_behind(facts: Facts, step: Step, number: float, reduction: Reduction, usual: set[float]) -> int | None:
    """The old size that a number anywhere in the model may come from, or None.

    Only a number that is an old size, and that the model has no other reason for, is in doubt.
    """
    lengths = facts.old_lengths(step) | reduction.sizes
    batches = {facts.old_sizes[name] for name in facts.batches if _is_scaling(step)}
    for size in sorted(lengths | batches):
        # The last position bounds an index, and divides a coordinate.
        has_last = size in lengths and step.op.kind not in ("add", "equal", "not_equal")
        others = usual if isinstance(number, float) else {2}
        if any(derived_numbers.is_the_size(number, form, others) for form in (size, size - has_last)):
            return size
    return None


def _numbers_of(facts: Facts, step: Step) -> Iterator[float]:
    """The numbers that the op has as attributes, or as constants that are short or the same throughout."""
    numbers = [step.attribute(name) for name in _NUMBER_ATTRIBUTES]
    for operand in step.data_operands:
        shape, data, *_ = operand.tensor
        # Reading weights is slow, so matrices are not looked into, and for a new batch nor are biases.
        is_worth_reading = operand.is_repaired or (facts.lengths and step.op.family != "matmul")
        if data and (len(data) <= _LONGEST_LIST or len(set(data)) == 1):
            numbers += data
        elif operand.value_id in facts.fixed and shape is not None and (set(shape) <= {1} or is_worth_reading):
            numbers += _stored_numbers(facts, operand)
    return (number for number in numbers if isinstance(number, int | float) and not isinstance(number, bool))


def _stored_numbers(facts: Facts, operand: Operand) -> list[float]:
    """The distinct numbers of a constant that has one throughout, or two in a short list, as `[w, h, w, h]` has."""
    maker = facts.makers.get(operand.value_id)
    while (numbers := facts.constants.numbers(operand.value_id)) is None and maker and maker.keeps_elements:
        operand = maker.data_operands[0]
        maker = facts.makers.get(operand.value_id)
    if numbers is None:
        return _filling(maker) if maker and maker.op.kind.startswith("full") else []
    if (numbers == numbers.flat[0]).all():
        return list(numbers.ravel()[:1].tolist())
    distinct = set(numbers.ravel().tolist()) if numbers.size <= _LONGEST_LIST else set()
    return list(distinct) if len(distinct) == 2 else []


def _filling(step: Step) -> list[float]:
    if (stated := step.attribute("value")) is not None:
        return stated if isinstance(stated, list) else [stated]
    return [operand.tensor.data[0] for operand in step.operands if operand.role == "value" and operand.tensor.data]
