"""What a rule is given: one op's operands and arguments under their common names, and a way to state its demands."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, NoReturn, TypeVar

import numpy as np
from numpy.typing import NDArray

from analyzer._analyses.shapes.algebra import Dim, Expr, lowest, maximum, product, without_common_terms

MAX_FOLLOWED_ELEMENTS = 64
Shape = tuple[Dim, ...]


class Tensor(NamedTuple):
    """What is known of a value."""

    shape: Shape | None = None
    data: tuple[Any, ...] | None = None  # of a small one, row by row; None for an element that is not known
    dtype: str | None = None
    top: Dim | None = None  # its greatest element, for a range of positions
    items: tuple["Tensor", ...] | None = None  # of a list of tensors

    @property
    def dims(self) -> Shape:
        if self.shape is None:
            raise Unknown
        return self.shape

    @property
    def array(self) -> NDArray[Any] | None:
        """Its elements as an array of objects, with None for each unknown one.

        There is no array unless the shape is fixed and small.
        """
        sizes = [dim for dim in self.shape or () if isinstance(dim, int)]
        if self.shape is None or len(sizes) < len(self.shape) or not 0 <= math.prod(sizes) <= MAX_FOLLOWED_ELEMENTS:
            return None
        flat = np.empty(math.prod(sizes), object)
        if self.data is not None and len(self.data) == len(flat):
            for place, element in enumerate(self.data):
                flat[place] = element
        return flat.reshape(sizes)


def computed_from(shape: Iterable[Dim], change: Callable[..., Any], *sources: Tensor) -> Tensor:
    """Makes a result of `shape`, whose elements are what `change` computes from the sources' arrays.

    Elements are followed only if all these tensors are small and a source has data. Otherwise the result has none.
    """
    result = Tensor(tuple(shape), top=sources[0].top if len(sources) == 1 else None)
    if any(source.data for source in sources) and (room := result.array) is not None:
        arrays = [source.array for source in sources]
        if all(array is not None for array in arrays):
            changed = change(*arrays)
            data = tuple(changed.ravel()) if isinstance(changed, np.ndarray) else (changed,)
            return result._replace(data=data) if len(data) == room.size else result
    return result


class Unknown(Exception):
    """Raised when a rule lacks a fact that it needs, so that it infers nothing for the op."""


class Mismatch(Exception):
    """Raised when an op cannot run on its operands. The text is the rest of a sentence that starts with the op."""


class Demand(NamedTuple):
    """A relation between two dimensions that must hold for an op to run."""

    relation: Literal["equals", "broadcasts with", "is at most"]
    a: Dim
    b: Dim


class AxisArgument(NamedTuple):
    """A number that an op applies along one axis of its operand, such as where a slice ends."""

    role: Literal["position", "end", "step", "count", "number of parts", "padding", "window", "filter"]
    number: Any  # an int, unless it is computed from sizes or only a run can tell it
    axis_size: Dim
    stride: int = 1  # of a window
    padding: Dim = 0  # of a window, on both sides together


class Node:
    """One op as its shape rule sees it, with operands by role and attributes by name.

    The rule returns the results, and records on the node what the op demands, what it costs and how it uses each axis.
    """

    def __init__(
        self,
        op_type: str,
        kind: str,
        version: int,
        is_strict: bool,
        operands: Mapping[str, Sequence[Tensor]],
        attributes: Mapping[str, Any],
        result_count: int,
        fresh: Callable[[], Dim],
    ) -> None:
        self.domain, _, self.op_type = op_type.rpartition(".")
        self.kind, self.operands, self.attributes = kind, operands, attributes
        self.version = version  # of the dialect's set of ops. Only the dialect's own translation reads it
        self._is_strict = is_strict  # whether an operand of the wrong rank surely makes the op fail
        self.result_count = result_count
        self.fresh = fresh  # a name for a size that depends on data
        self.demands: list[Demand] = []
        self.macs: Dim | None = None
        self.target: list[Dim] | None = None  # of a reshape
        # What an edit of sizes must know. These lists hold the sizes of axes, and not their numbers.
        self.along: list[Dim] = []  # the axes on which an element of the result depends on others, or on its place
        self.indexed: list[Dim] = []  # those in which its index operand names places
        self.paired: list[tuple[Dim, Dim]] = []  # sizes that go together, though no demand is made of them
        self.axis_arguments: list[AxisArgument] = []

    @property
    def x(self) -> Tensor:
        """The main operand: the one in the role `x` or `input`, or else the first."""
        if not self.operands:
            raise Unknown
        return self.get("x", "input") or next(iter(self.operands.values()))[0]

    def __getitem__(self, role: str) -> Tensor:
        return self.operands[role][0]

    def get(self, *roles: str) -> Tensor | None:
        return next((self.operands[role][0] for role in roles if self.operands.get(role)), None)

    def attribute(self, *names: str, default: Any = None) -> Any:
        return next((self.attributes[name] for name in names if self.attributes.get(name) is not None), default)

    def elements(self, *names: str) -> list[Any] | None:
        """The elements of an argument, from operands or else from an attribute. None if it is not given."""
        for name in names:
            if tensors := self.operands.get(name):
                arrays = [tensor.array for tensor in tensors]
                if any(array is None for array in arrays):
                    raise Unknown
                return [element for array in arrays if array is not None for element in array.ravel()]
        stated = self.attribute(*names)
        return stated if stated is None or isinstance(stated, list) else [stated]

    def unknown_count(self, *names: str) -> int:
        """The length of an argument if only a run can tell some of its elements, and else 0."""
        given = self.elements(*names) or []
        return len(given) if None in given else 0

    def sizes(self, *names: str) -> list[Dim] | None:
        """The elements of an argument as dimensions, with a fresh name for each one that is not known."""
        given = self.elements(*names)
        return given and [
            int(e) if isinstance(e, int | float) else e if isinstance(e, Expr) else self.fresh() for e in given
        ]

    def integers(self, *names: str) -> list[int] | None:
        """The elements of an argument as ints. Raises Unknown if one is not a known number."""
        given = self.elements(*names)
        if not all(isinstance(element, int | float) for element in given or ()):
            raise Unknown
        return given and list(map(int, given))

    def axis(self, rank: int, *names: str, default: int = 0) -> int:
        """Reads an axis argument, named `axis` unless `names` are given, and counts it from 0."""
        return self.normalized_axis((self.integers(*names or ["axis"]) or [default])[0], rank)

    def normalized_axis(self, axis: int, rank: int) -> int:
        """Checks an axis against the rank, and counts it from 0. A scalar may have an axis, as in Paddle."""
        if not -max(rank, 1) <= axis < max(rank, 1):
            self.refuse_rank(f"has no axis {axis} among {rank}")
        return axis % max(rank, 1)

    def refuse_rank(self, complaint: str) -> NoReturn:
        """Raises Mismatch over an operand of the wrong rank, or Unknown if the dialect's runtime may tolerate it."""
        raise Mismatch(complaint) if self._is_strict else Unknown

    def same(self, a: Dim, b: Dim) -> Dim:
        """Demands that two dimensions be equal, and returns the simpler. Raises Mismatch if they never can be."""
        if a != b:
            if never_equal(a, b):
                raise Mismatch(f"needs {a} to equal {b}")
            self.demands.append(Demand("equals", a, b))
        return min(a, b, key=_complexity)

    def all_same(self, dims: Sequence[Dim]) -> Dim:
        """Demands that all the dimensions be equal, and returns the simplest.

        Each is compared with the least fixed one, so that each fixed one makes a demand of its own.
        """
        ordered = sorted(dims, key=_complexity)
        if len({dim for dim in dims if isinstance(dim, int)}) > 1:
            self.same(ordered[0], next(dim for dim in ordered if dim != ordered[0]))
        return min((self.same(dim, ordered[-1]) for dim in ordered), key=_complexity)

    def at_most(self, a: Dim, b: Dim) -> None:
        """Demands that `a` be at most `b`. Raises Mismatch if it never can be."""
        if lowest(b - a) < 0:
            if lowest(a - b) > 0:
                raise Mismatch(f"needs {a} to be at most {b}")
            self.demands.append(Demand("is at most", *(without_common_terms(a, b) if isinstance(b, Expr) else (a, b))))

    def expect(self, role: str, *layouts: Sequence[Dim | None]) -> None:
        """Demands that an operand have one of these shapes, if it is given and its own is known. None is any size."""
        if (tensor := self.get(role)) is None or (shape := tensor.shape) is None:
            return
        pairings = [list(zip(shape, layout, strict=True)) for layout in layouts if len(layout) == len(shape)]
        possible = [pairs for pairs in pairings if not any(b is not None and never_equal(a, b) for a, b in pairs)]
        if not possible:
            texts = (f"[{', '.join('?' if dim is None else str(dim) for dim in layout)}]" for layout in layouts)
            raise Mismatch(f"needs its {role} to be {' or '.join(dict.fromkeys(texts))}")
        for a, b in possible[0] if len(possible) == 1 else ():
            self.same(a, a if b is None else b)

    def expect_elements(self, role: str, *counts: Dim) -> None:
        """Demands that an operand have one of these numbers of elements, in any shape."""
        if (tensor := self.get(role)) and tensor.shape is not None:
            count = product(tensor.shape)
            if not (possible := {wanted for wanted in counts if not never_equal(count, wanted)}):
                raise Mismatch(f"needs its {role} to have {' or '.join(dict.fromkeys(map(str, counts)))} elements")
            if len(possible) == 1:
                self.same(count, *possible)

    def expect_broadcast(self, role: str, shape: Sequence[Dim]) -> None:
        """Demands that an operand can be broadcast to this shape, without making it larger."""
        given = (self.get(role) or Tensor()).shape or ()
        pairs = [(a, b) for a, b in zip(given[::-1], shape[::-1], strict=False) if a != 1]
        if len(given) > len(shape) or any(never_equal(a, b) and never_equal(a, 1) for a, b in pairs):
            raise Mismatch(f"cannot broadcast its {role} to {list(shape)}")
        for a, b in pairs:
            (self.same if never_equal(a, 1) else self._broadcast)(a, b)

    def pair_with(self, shape: Sequence[Dim | None], *roles: str, broadcasts: bool = True) -> None:
        """Notes that the last axes of these operands go with those of `shape`, except where that has None."""
        for tensor in (tensor for role in roles for tensor in self.operands.get(role, ())):
            aligned = zip((tensor.shape or ())[::-1], shape[::-1], strict=False)
            self.paired += [(a, b) for a, b in aligned if b is not None and a != b and not (broadcasts and a == 1)]

    def broadcast(self, *shapes: Shape) -> Shape:
        """Broadcasts shapes as NumPy does, with a demand for each pair of dimensions that may not fit."""
        rank = max(map(len, shapes))
        result: list[Dim] = [1] * rank
        for shape in shapes:
            for axis, dim in enumerate(shape, rank - len(shape)):
                result[axis] = self._broadcast(result[axis], dim)
        return tuple(result)

    def _broadcast(self, a: Dim, b: Dim) -> Dim:
        if a == b or b == 1:
            return a
        if a == 1:
            return b
        a_stays, b_stays = (isinstance(dim, int) or lowest(dim) > 1 for dim in (a, b))
        if a_stays and b_stays:
            return self.same(a, b)
        self.demands.append(Demand("broadcasts with", a, b))
        return a if a_stays else b if b_stays else maximum(a, b)


def never_equal(a: Dim, b: Dim) -> bool:
    """Whether two dimensions differ at all sizes of their names."""
    return lowest(a - b) > 0 or lowest(b - a) > 0


def _complexity(dim: Dim) -> tuple[int, int]:
    """A sort key that puts numbers first, and expressions over the inputs' dimensions before other ones."""
    return (0, 0) if isinstance(dim, int) else (1 + sum(name.operator != "input" for name in dim.names), len(dim.text))


# What each result slot holds, in the catalog's order: a shape, a tensor, a list of tensors, or None if not known.
Result = Shape | Tensor | list[Tensor] | None
Rule = Callable[[Node], Shape | Tensor | list[Result]]
Check = Callable[[Node], None]
_Function = TypeVar("_Function", Rule, Check)


class Rules(dict[str, _Function]):
    """Shape rules, or checks, by the kind of op."""

    def of(self, kinds: str) -> Callable[[_Function], _Function]:
        """A decorator that adds a function as the rule of these op kinds, which are separated by spaces."""

        def add(function: _Function) -> _Function:
            self.update(dict.fromkeys(kinds.split(), function))
            return function

        return add


# The rules that read their arguments straight from the node, since the dialects that use them agree on those.
COMMON_RULES = Rules[Rule]()
rule = COMMON_RULES.of
