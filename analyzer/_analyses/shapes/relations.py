"""Relations between a program's open dimensions, such as `total = past + length`, and what follows from them."""

from collections.abc import Mapping

from analyzer._analyses.shapes.algebra import Dim, Expr, is_name, is_sum, names_in, substituted
from analyzer._analyses.shapes.engine import Inferred


def relations(found: Inferred) -> list[Expr]:
    """Expressions of the inputs' dimensions that are 0 when the program is used as it is meant to be.

    Those are what ops demand to be equal. A name that is broadcast with a sum, or bounds one, stands for that sum too:
    that is how a mask goes with the cache and the new tokens.
    """
    differences = (
        a - b
        for _, _, (relation, a, b) in found.demands + found.requirements
        if relation == "equals" or (is_name(a) and is_sum(b)) or (is_sum(a) and is_name(b))
    )
    return [
        difference
        for difference in dict.fromkeys(differences)
        if isinstance(difference, Expr)
        and difference.is_polynomial
        and all(name.operator == "input" for name in difference.names)
    ]


def totals_in(zero: Expr) -> list[str]:
    """The names that are the sum of the others in a relation. Such a name is alone with its sign."""
    sides = [[atoms for atoms, factor in zero.terms.items() if atoms and factor * sign > 0] for sign in (1, -1)]
    return [side[0][0].text for side, other in (sides, sides[::-1]) if len(side) == 1 < len(other)]


def implied_sizes(zeros: list[Expr], given: Mapping[str, int]) -> dict[str, int]:
    """The sizes of the dimensions that follow from the given ones, by the `relations` in `zeros`."""
    known = dict(given)
    while solution := next(filter(None, (_solved(substituted(zero, known)) for zero in zeros)), None):
        known |= solution
    return {name: size for name, size in known.items() if name not in given}


def _solved(zero: Dim) -> dict[str, int]:
    """The size at which an expression is 0, if it is linear in one name and there is such a size."""
    if isinstance(zero, int) or len(names_in(zero)) > 1 or any(len(atoms) > 1 for atoms in zero.terms):
        return {}
    (name,) = zero.names
    size, rest = divmod(-zero.terms.get((), 0), zero.terms[name,])
    return {name.text: size} if size >= 0 and not rest else {}
