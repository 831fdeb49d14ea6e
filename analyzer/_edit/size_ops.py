"""Builds new ops for an edit to insert, which compute sizes while the model runs."""

from collections.abc import Iterable, Mapping, Sequence

from analyzer._analyses.shapes.algebra import Dim, Expr
from analyzer._analyses.shapes.node import Shape
from analyzer._model.edit import Inserted
from analyzer._model.rows import ValueType


def constant(numbers: Iterable[float], dtype: str) -> Inserted:
    listed = tuple(numbers)
    return Inserted("constant", ValueType("tensor", dtype, (len(listed),)), (), listed)


def sizes_vector(dims: Sequence[Dim], at_hand: Mapping[int, Shape], dtype: str) -> Inserted | None:
    """Builds the ops that compute `dims` as a vector at run time, from the shapes of the values `at_hand`.

    The earliest value that serves is used. None if an open dimension is no multiple of any of theirs.
    """
    type_ = ValueType("tensor", dtype, (len(dims),))
    taken: dict[int, tuple[list[int], list[int]]] = {}  # by value: for each element an axis, and its factor
    for place, dim in enumerate(dims):
        if isinstance(dim, Expr):
            if not (found := _multiple(dim, at_hand)):
                return None
            axes, factors = taken.setdefault(found[0], ([0] * len(dims), [0] * len(dims)))
            axes[place], factors[place] = found[1:]
    total = constant((dim if isinstance(dim, int) else 0 for dim in dims), dtype)
    for value_id, (axes, factors) in taken.items():
        shape = Inserted("shape", ValueType("tensor", dtype, (len(at_hand[value_id]),)), (value_id,))
        picked = Inserted("gather", type_, (shape, constant(axes, dtype)), (0,))
        total = Inserted("add", type_, (total, Inserted("multiply", type_, (picked, constant(factors, dtype)))))
    return total


def _multiple(dim: Expr, at_hand: Mapping[int, Shape]) -> tuple[int, int, int] | None:
    """Finds an axis at hand of which `dim` is a whole multiple, and returns its value, the axis and the factor."""
    for value_id, shape in at_hand.items():
        for axis, length in enumerate(shape):
            if isinstance(length, Expr) and isinstance(factor := dim // length, int) and length * factor == dim:
                return value_id, axis, factor
    return None


def values_read(operand: int | Inserted | None) -> set[int]:
    """The source's values that a new operand reads, directly or through inserted ops."""
    if isinstance(operand, Inserted):
        return {value_id for inner in operand.operands for value_id in values_read(inner)}
    return set() if operand is None else {operand}
