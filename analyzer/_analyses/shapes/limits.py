"""Turns what the ops demand of the open dimensions into statements about the sizes that a program accepts."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from analyzer._analyses.shapes import algebra
from analyzer._analyses.shapes.algebra import Expr, is_name, is_sum, names_in
from analyzer._analyses.shapes.engine import Engine
from analyzer._analyses.shapes.node import Demand, Tensor
from analyzer._model.rows import Op
from analyzer._model.text import counted

# A demand on one dimension is tried at every size up to this.
LARGEST = 1 << 16
_SIZES = np.arange(1, LARGEST + 1)
_LONGEST_PERIOD = 1024
_MOST_STATEMENTS = 8


class Limit(NamedTuple):
    """One statement about the sizes that a program accepts. The first four fields go into a row of `size_limits`."""

    op_id: int
    verdict: Literal["limit", "frozen", "fails", "contradicts file", "mixes batch", "mixes open batch"]
    statement: str
    subject: str = ""
    size: tuple[str, int] | None = None  # the one dimension that is frozen, and at what
    seeks_literal: bool = False  # whether an earlier op with a literal size may be to blame, which SQL finds


def limits(engine: Engine) -> list[Limit]:
    """All statements about a program's sizes: the ops that fail, what ops demand, and reshapes that mix a batch.

    `shape_rows` then settles, in SQL, those that need a walk of the graph.
    """
    found = engine.found
    failures = [
        Limit(op.op_id, "fails", f"{op.op_type} of {_shapes_text(read)} {failure}.", op.op_type)
        for op, read, failure in found.failures
    ]
    demanded = list(_demanded(engine))
    blamed = {limit.op_id for limit in demanded if limit.verdict == "frozen"}
    mixed = [limit for limit in _mixed_batches(engine) if limit.op_id not in blamed]
    return failures + demanded + mixed + _first_contradiction(engine)


def _first_contradiction(engine: Engine) -> list[Limit]:
    """The first result whose shape the file states otherwise, if there is one. Most others follow from it."""
    if not engine.found.contradictions:
        return []
    (op, value, tensor), *others = engine.found.contradictions
    stated = ", ".join("?" if size < 0 else str(size) for size in value.type.shape or ())
    statement = f"{op.op_type} gives {_shapes_text([tensor])} by opgraph's rule, where the file states [{stated}]"
    more = f", and {counted(len(others), 'other result')} differ{'s' * (len(others) == 1)} too" if others else ""
    return [Limit(op.op_id, "contradicts file", f"{statement}{more}.", op.op_type)]


def fixed_values(engine: Engine) -> list[int]:
    """The lists, and the tensors of two or more axes whose sizes are all fixed. A literal size travels through them."""
    return [
        value_id
        for value_id, (shape, _, _, _, items) in engine.found.tensors.items()
        if items or (shape and len(shape) > 1 and not any(map(names_in, shape)))
    ]


def _demanded(engine: Engine) -> Iterator[Limit]:
    """Turns the ops' demands into limits on the open dimensions. One that is left a single size is `frozen`.

    Not so if only a requirement leaves it that size, as with a cache whose head size is open: no literal is to blame.
    """
    accepted: dict[str, tuple[Op, NDArray[np.bool_]]] = {}
    joint: dict[str, Op] = {}
    frozen: set[str] = set()
    seen: set[Demand] = set()
    for number, (op, read, demand) in enumerate(engine.found.demands + engine.found.requirements):
        if demand in seen:
            continue
        seen.add(demand)
        plain, names = _simplified(demand)
        if not names or names & frozen:
            continue
        only, size = _only_value(plain), None
        if len(names) == 1:
            (name,) = names
            before = accepted[name][1] if name in accepted else np.ones(LARGEST, bool)
            now = before & _holds(plain, name)
            if now.any() and not np.array_equal(before, now):
                accepted[name] = op, now
                # A size of 1 passes wherever it is broadcast.
                size = name, int(_SIZES[now][-1])
                only = f"{name} can only be {size[1]}" if now[1:].sum() <= 1 else None
            elif now.any():
                continue
        if only and number < len(engine.found.demands):
            frozen |= names
            yield _frozen(engine, op, read, demand, only)._replace(size=size)
        elif len(names) > 1:
            joint.setdefault(f"{plain.a} {plain.relation} {plain.b}", op)
    for name, (op, sizes) in accepted.items():
        if name not in frozen:
            yield Limit(op.op_id, "limit", f"{name} is {_in_words(sizes)}", name)
    for statement, op in list(joint.items())[:_MOST_STATEMENTS]:
        yield Limit(op.op_id, "limit", statement)


def only_sizes(engine: Engine) -> dict[str, int]:
    """The first open dimensions that can take only one size, each with that size.

    It is empty if there are none, or if their sizes are not clear.
    """
    frozen = next((limit for limit in _demanded(engine) if limit.verdict == "frozen"), None)
    if frozen is None:
        return {}
    if frozen.size is not None:
        return dict([frozen.size])
    # Only their product is fixed. The target of the reshape may show each.
    reshapes = (zip(r.x.dims, r.target, strict=False) for r in engine.found.reshapes if r.op.op_id == frozen.op_id)
    pairs = ((str(dim), size) for dim, size in next(reshapes, ()) if is_name(dim))
    return {name: size for name, size in pairs if isinstance(size, int) and size > 0}


@lru_cache(1 << 12)
def _simplified(demand: Demand) -> tuple[Demand, frozenset[str]]:
    """Cancels common factors in a demand, and returns it with the names that it uses.

    There are no names if one of them is not an input's.
    """
    if demand.relation != "broadcasts with":
        demand = Demand(demand.relation, *algebra.without_common_factors(demand.a, demand.b))
    if demand.relation != "is at most" and (isinstance(demand.a, int) or (is_sum(demand.a) and is_name(demand.b))):
        demand = Demand(demand.relation, demand.b, demand.a)
    names = names_in(demand.a) | names_in(demand.b)
    return demand, frozenset(name.text for name in names if all(name.operator == "input" for name in names))


def _only_value(demand: Demand) -> str | None:
    """A statement that a side which grows with its dimensions, such as `(h//4)*(w//4)`, must equal a number.

    None for any other demand.
    """
    relation, a, b = demand
    if relation == "is at most" or isinstance(a, int) or isinstance(b, Expr):
        return None
    small, large = (algebra.substituted(a, {name.text: size for name in a.names}) for size in (LARGEST, 2 * LARGEST))
    grows = isinstance(small, int) and isinstance(large, int) and b < small < large
    return f"{a} can only be {b}" if a.is_polynomial or (grows and len(a.names) > 1 and b > 1) else None


@lru_cache(1 << 9)
def _holds(demand: Demand, name: str) -> NDArray[np.bool_]:
    """For each size from 1 to LARGEST, whether the demand holds when its one name has that size."""
    a, b = (np.broadcast_to(algebra.evaluate(side, {name: _SIZES}), LARGEST) for side in demand[1:])
    holds: NDArray[np.bool_] = a <= b if demand.relation == "is at most" else a == b
    return holds | (a == 1) | (b == 1) if demand.relation == "broadcasts with" else holds


def _in_words(accepted: NDArray[np.bool_]) -> str:
    """Describes the accepted sizes, as in "a multiple of 32 and at least 64".

    It starts from the size at which the pattern sets in, since smaller ones may pass by broadcasting.
    """
    if len(sizes := _SIZES[accepted]) == 1:
        return str(sizes[0])
    is_bounded = sizes[-1] < LARGEST - _LONGEST_PERIOD
    span = accepted[: sizes[-1]] if is_bounded else accepted
    tail = span[len(span) // 2 :]
    periods = (p for p in range(1, min(_LONGEST_PERIOD, len(tail) // 2) + 1) if np.array_equal(tail[p:], tail[:-p]))
    period = next(periods, None)
    if sizes[-1] - sizes[0] == len(sizes) - 1:
        period, least = 1, sizes[0]
    elif period is None:
        return f"one of {', '.join(map(str, sizes[:8]))}" + " and others" * (len(sizes) > 8)
    else:
        breaks = np.flatnonzero(span[period:] != span[:-period])
        least = sizes[sizes > (breaks[-1] + 1 if len(breaks) else 0)][0]
    shortfalls = sorted({int(-size % period) for size in sizes[sizes >= least][:period]})
    if period == 1:
        parts = []
    elif shortfalls == list(range(len(shortfalls))):
        parts = [f"a multiple of {period}" + f", or up to {shortfalls[-1]} less" * (len(shortfalls) > 1)]
    else:
        parts = [
            f"{' or '.join(str(-less % period) for less in shortfalls[::-1][:8])} more than a multiple of {period}"
        ]
    parts += [f"at least {least}"] * int(least > period) + [f"at most {sizes[-1]}"] * int(is_bounded)
    return " and ".join(parts)


def _frozen(engine: Engine, op: Op, read: list[Tensor], demand: Demand, only: str) -> Limit:
    """Makes the Limit for a frozen dimension, at the op whose literal is to blame.

    That op may come before the one that would fail.
    """
    for reshape in engine.found.reshapes:
        brought = {dim for dim in reshape.made if isinstance(dim, Expr)} - set(reshape.x.shape or ())
        # Its -1 took up the open dimension that a literal left no room for.
        is_behind = op.kind != "reshape" and -1 in reshape.target and brought & {demand.a, demand.b}
        if reshape.op.op_id == op.op_id or is_behind:
            statement = f"{_shapes_text([reshape.x])} is reshaped to {reshape.target}, so {only}."
            return Limit(reshape.op.op_id, "frozen", statement, str(reshape.target))
    return Limit(op.op_id, "frozen", f"{op.op_type} reads {_shapes_text(read)}, so {only}.", only, seeks_literal=True)


def _mixed_batches(engine: Engine) -> Iterator[Limit]:
    """Finds reshapes to a literal first dimension, in whose -1 the batch ends up among the features."""
    batches = {(engine.found.tensors[end.value_id].shape or (1,))[0] for end in engine.graph.inputs}
    for op, x, target, made in engine.found.reshapes:
        if (
            x.shape
            and len(x.shape) > 1
            and made
            and isinstance(made[0], int)
            and (batch := x.shape[0]) in batches - {1}
        ):
            is_kept = any(algebra.product(made[:end]) == batch for end in range(1, len(made) + 1))
            if -1 in target[1:] and target[0] != 0 and not is_kept:
                statement = f"{_shapes_text([x])} is reshaped to {target}, which mixes the samples of a batch."
                if isinstance(batch, Expr):
                    yield Limit(op.op_id, "mixes open batch", statement, str(target))
                elif target[0] == 1 and len(batches) == 1:
                    yield Limit(op.op_id, "mixes batch", statement, str(target))


def dims_text(tensor: Tensor) -> list[str | None] | None:
    """A tensor's dimensions as texts, with None for an unknown one. None if its rank is unknown too."""
    if tensor.shape is None:
        return None
    return [None if any(name.operator == "unknown" for name in names_in(dim)) else str(dim) for dim in tensor.shape]


def _shapes_text(tensors: list[Tensor]) -> str:
    texts = [f"[{', '.join(dim or '?' for dim in dims)}]" for dims in map(dims_text, tensors[:4]) if dims is not None]
    return ", ".join(texts) or "unknown shapes"
