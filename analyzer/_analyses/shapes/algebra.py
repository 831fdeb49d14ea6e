"""Whole-number expressions for dimensions: polynomials over names, floor divisions, minima and maxima.

Equal expressions have equal text, which is also valid Python wherever the names are.
"""

import math
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from fractions import Fraction
from functools import cached_property, lru_cache, reduce
from typing import Any, Literal, NamedTuple, Union

import numpy as np

Dim = Union[int, "Expr"]
Source = Literal["input", "data", "unknown"]


class Atom(NamedTuple):
    """A factor that a polynomial does not break down: a name, or a floor division, `min` or `max` of dimensions."""

    text: str
    operator: str  # `//`, `min`, `max`, or the Source of a name
    arguments: tuple[Dim, ...] = ()


Terms = Mapping[tuple[Atom, ...], Any]  # the factor of each product of atoms


class Expr:
    """A symbolic dimension: a sum of products of atoms, each with a whole coefficient, in a canonical order.

    It is never a constant, since a constant dimension is a plain int.
    """

    def __init__(self, terms: Terms) -> None:
        self.terms = dict(sorted(terms.items(), key=lambda term: (-len(term[0]), [a.text for a in term[0]])))
        self.text = "".join(_term_text(*term, len(terms) == 1) for term in self.terms.items()).removeprefix("+")
        self._hash = hash(self.text)

    def __repr__(self) -> str:
        return self.text

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expr) and self.text == other.text

    def __add__(self, other: Dim) -> Dim:
        return _sum(self, other, 1)

    def __sub__(self, other: Dim) -> Dim:
        return _sum(self, other, -1)

    def __rsub__(self, other: Dim) -> Dim:
        return _sum(other, self, -1)

    def __neg__(self) -> Dim:
        return _sum(0, self, -1)

    def __mul__(self, other: Dim) -> Dim:
        return _product(self, other)

    def __floordiv__(self, other: Dim) -> Dim:
        return _quotient(self, other)

    def __rfloordiv__(self, other: Dim) -> Dim:
        return _quotient(other, self)

    def __mod__(self, other: Dim) -> Dim:
        return self - self // other * other

    def __rmod__(self, other: Dim) -> Dim:
        return other - other // self * self

    __radd__, __rmul__ = __add__, __mul__

    @cached_property
    def names(self) -> frozenset[Atom]:
        atoms = {atom for atoms in self.terms for atom in atoms}
        inner = (names_in(argument) for atom in atoms for argument in atom.arguments)
        return frozenset(atom for atom in atoms if not atom.arguments).union(*inner)

    @property
    def is_polynomial(self) -> bool:
        return not any(atom.arguments for atoms in self.terms for atom in atoms)


def name(text: str, source: Source = "input") -> Expr:
    """Makes the expression for one named dimension.

    An input's dimension is at least 1, and any other at least 0.
    """
    return Expr({(Atom(text, source),): 1})


def names_in(dim: Dim) -> frozenset[Atom]:
    return frozenset() if isinstance(dim, int) else dim.names


def is_name(dim: Dim) -> bool:
    """Whether the dimension is one name and nothing else."""
    return [str(dim)] == [atom.text for atom in names_in(dim)]


def is_sum(dim: Dim) -> bool:
    """Whether the dimension adds up several terms with names in them, as `past+length` does."""
    return sum(map(bool, _terms(dim))) > 1


def product(dims: Iterable[Dim]) -> Dim:
    total: Dim = 1
    for dim in dims:
        total = total * dim
    return total


def ceiling(dim: Dim, divisor: Dim) -> Dim:
    """Divides and rounds up."""
    return (dim + divisor - 1) // divisor


def minimum(a: Dim, b: Dim) -> Dim:
    return a if lowest(b - a) >= 0 else b if lowest(a - b) >= 0 else _extreme("min", a, b)


def maximum(a: Dim, b: Dim) -> Dim:
    return a if lowest(a - b) >= 0 else b if lowest(b - a) >= 0 else _extreme("max", a, b)


def lowest(dim: Dim) -> float:
    """A lower bound of the dimension over all values of its names, or minus infinity if none is found."""
    return dim if isinstance(dim, int) else _lowest_of(dim)


def evaluate(dim: Dim, sizes: Mapping[str, Any]) -> Any:
    """Computes a dimension from a size for each of its names. The sizes may be NumPy arrays."""
    if isinstance(dim, int):
        return dim
    return sum(math.prod((_evaluate(atom, sizes) for atom in atoms), start=k) for atoms, k in dim.terms.items())


def substituted(dim: Dim, sizes: Mapping[str, Dim]) -> Dim:
    """Replaces the names in a dimension with their `sizes`, and simplifies. Names that `sizes` lacks stay."""
    if isinstance(dim, int):
        return dim
    return sum(factor * product(_substituted(atom, sizes) for atom in atoms) for atoms, factor in dim.terms.items())


def _substituted(atom: Atom, sizes: Mapping[str, Dim]) -> Dim:
    if not atom.arguments:
        return sizes.get(atom.text, Expr({(atom,): 1}))
    operators: dict[str, Callable[[Dim, Dim], Dim]] = {"//": operator.floordiv, "min": minimum, "max": maximum}
    return reduce(operators[atom.operator], (substituted(argument, sizes) for argument in atom.arguments))


def without_common_factors(a: Dim, b: Dim) -> tuple[Dim, Dim]:
    """Divides both dimensions by the number and the atoms that all their terms share."""
    terms = [*_terms(a).items(), *_terms(b).items()]
    if a == 0 or b == 0:
        return a, b
    shared = reduce(Counter.__and__, (Counter(atoms) for atoms, _ in terms))
    factor = _of({tuple(sorted(shared.elements(), key=_text)): math.gcd(*(k for _, k in terms))})
    return a // factor, b // factor


def without_common_terms(a: Dim, b: Dim) -> tuple[Dim, Dim]:
    """Takes from both dimensions the terms that they share, and moves those that the first subtracts to the second."""
    shared = _of({atoms: factor for atoms, factor in _terms(a).items() if _terms(b).get(atoms) == factor})
    subtracted = _of({atoms: factor for atoms, factor in _terms(a - shared).items() if atoms and factor < 0})
    return a - shared - subtracted, b - shared - subtracted


def _evaluate(atom: Atom, sizes: Mapping[str, Any]) -> Any:
    arguments = [evaluate(argument, sizes) for argument in atom.arguments]
    match atom.operator:
        case "//":
            return arguments[0] // np.maximum(arguments[1], 1)
        case "min" | "max":
            return reduce(np.minimum if atom.operator == "min" else np.maximum, arguments)
    return sizes[atom.text]


def _text(atom: Atom) -> str:
    return atom.text


def _term_text(atoms: tuple[Atom, ...], factor: int, is_alone: bool) -> str:
    """Writes one term of a sum with its sign, in brackets only where they are needed."""

    def is_plain(atom: Atom) -> bool:
        if atom.operator == "//":
            return len(atoms) == 1 and factor == 1
        return (
            bool(atom.arguments)
            or atom.text.replace(".", "_").isidentifier()
            or (is_alone and (len(atoms), factor) == (1, 1))
        )

    parts = [str(abs(factor))] * (abs(factor) != 1 or not atoms)
    return "+-"[factor < 0] + "*".join(parts + [atom.text if is_plain(atom) else f"({atom.text})" for atom in atoms])


def _terms(dim: Dim) -> Terms:
    return dim.terms if isinstance(dim, Expr) else {(): dim} if dim else {}


def _of(terms: Terms) -> Dim:
    """Makes a dimension of terms: an int if only the constant term is left, and else an Expr."""
    terms = {atoms: factor for atoms, factor in terms.items() if factor}
    return Expr(terms) if terms.keys() - {()} else terms.get((), 0)


def _added(terms: Terms, others: Terms, scale: Any) -> dict[tuple[Atom, ...], Any]:
    return {**terms, **{atoms: terms.get(atoms, 0) + scale * factor for atoms, factor in others.items()}}


@lru_cache(1 << 14)
def _sum(a: Dim, b: Dim, sign: int) -> Dim:
    return _of(_added(_terms(a), _terms(b), sign))


@lru_cache(1 << 14)
def _product(a: Dim, b: Dim) -> Dim:
    terms: Counter[tuple[Atom, ...]] = Counter()
    for left, first in _terms(a).items():
        for right, second in _terms(b).items():
            terms[tuple(sorted(left + right, key=_text))] += first * second
    return _of(terms)


@lru_cache(1 << 14)
def _quotient(a: Dim, b: Dim) -> Dim:
    """Simplifies `a // b`, so that only what does not divide evenly stays in a floor division."""
    if isinstance(b, Expr):
        if (exact := _exact_quotient(a, b)) is not None:
            return exact
        fewer = without_common_factors(a, b)
        return _floor(a, b) if fewer == (a, b) else fewer[0] // fewer[1]
    if b < 0:
        return _quotient(-a, -b)
    whole = _of({atoms: factor // b for atoms, factor in _terms(a).items()})
    if isinstance(rest := a - whole * b, int):
        return whole
    shared = math.gcd(b, *(factor for atoms, factor in rest.terms.items() if atoms))
    if shared > 1:
        return whole + _of({atoms: factor // shared for atoms, factor in rest.terms.items()}) // (b // shared)
    for atoms, factor in rest.terms.items():
        if factor == len(atoms) == 1 and atoms[0].operator == "//" and isinstance(inner := atoms[0].arguments[1], int):
            return whole + (atoms[0].arguments[0] + (rest - _of({atoms: 1})) * inner) // (inner * b)
    return whole + _floor(rest, b)


def _exact_quotient(a: Dim, b: Expr) -> Dim | None:
    """Divides `a` by `b` by long division. None if it does not come out even."""
    leading, leading_factor = next(iter(b.terms.items()))
    quotient: Dim = 0
    for _ in range(64):
        if a == 0:
            return quotient
        atoms, factor = next(iter(_terms(a).items()))
        if factor % leading_factor or Counter(leading) - Counter(atoms):
            break
        step = _of({tuple(sorted((Counter(atoms) - Counter(leading)).elements(), key=_text)): factor // leading_factor})
        a, quotient = a - step * b, quotient + step
    return None


def _floor(a: Dim, b: Dim) -> Dim:
    """Makes the atom `a // b`, without simplifying it."""
    texts = (
        str(part) if str(part).replace(".", "_").isidentifier() or str(part).isdigit() else f"({part})"
        for part in (a, b)
    )
    return Expr({(Atom("//".join(texts), "//", (a, b)),): 1})


def _extreme(operator: str, *dims: Dim) -> Dim:
    """Makes a `min` or `max` atom, with nested ones of the same kind flattened and the arguments sorted."""
    members: set[Dim] = set()
    for dim in dims:
        match list(_terms(dim).items()):
            case [((atom,), 1)] if atom.operator == operator:
                members.update(atom.arguments)
            case _:
                members.add(dim)
    ordered = tuple(sorted(members, key=lambda dim: (isinstance(dim, int), str(dim))))
    return Expr({(Atom(f"{operator}({','.join(map(str, ordered))})", operator, ordered),): 1})


@lru_cache(1 << 14)
def _lowest_of(expr: Expr) -> float:
    bound: float = _bound(expr.terms, 6)
    return bound if bound == -math.inf else math.ceil(bound)


def _bound(terms: Terms, depth: int) -> Any:
    """A lower bound of a sum of terms, looking up to `depth` levels into its operators.

    An operator that stands alone in a term is replaced by its arguments, so that they can cancel with other terms.
    """
    for atoms, factor in terms.items():
        if factor and len(atoms) == 1 and atoms[0].arguments and depth:
            (atom,), others = atoms, {key: coefficient for key, coefficient in terms.items() if key != atoms}
            if atom.operator != "//":
                bounds = (_bound(_added(others, _terms(argument), factor), depth - 1) for argument in atom.arguments)
                return min(bounds) if (atom.operator == "min") == (factor > 0) else max(bounds)
            numerator, divisor = atom.arguments
            if isinstance(divisor, int):
                relaxed = _added(others, _terms(numerator - (divisor - 1) * (factor > 0)), Fraction(factor) / divisor)
                return max(_bound(relaxed, depth - 1), _termwise(terms))
    return _termwise(terms)


def _termwise(terms: Terms) -> Any:
    """A lower bound of a sum from the bound of each term alone."""
    total = terms.get((), 0)
    for atoms, factor in terms.items():
        if atoms and factor:
            lows = [_lowest_atom(atom) for atom in atoms]
            if factor < 0 or (len(lows) > 1 and min(lows) < 0):
                return -math.inf
            total += factor * math.prod(lows)
    return total


def _lowest_atom(atom: Atom) -> float:
    lows: list[float] = list(map(lowest, atom.arguments))
    match atom.operator:
        case "//" if lows[0] < 0:
            return -math.inf
        case "//":
            return lows[0] // divisor if isinstance(divisor := atom.arguments[1], int) else 0
        case "min" | "max":
            return min(lows) if atom.operator == "min" else max(lows)
    return int(atom.operator == "input")
