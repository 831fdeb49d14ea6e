"""A statement, which is one Python-level call, and the checks made when one is created."""

import re
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from analyzer._capture.statements.arguments import (
    Symbol,
    TensorMeta,
    from_json,
    meta_of,
    require_name,
    symbols_in,
    to_json,
)
from analyzer._model.errors import OpgraphError
from analyzer._model.text import printable, storable

_FRAME = re.compile(r'File "(.+)", line (\d+)|^(\S.*):(\d+)$')
# Paddle's norm layers keep their running statistics among their parameters.
_STATISTICS = {"_mean", "_variance", "weight_u", "weight_v"}


class Weight(NamedTuple):
    """A parameter or a buffer of a layer that a statement calls."""

    meta: TensorMeta
    is_updated: bool  # by a call of the layer, in the mode that it is in


class LayerFacts(NamedTuple):
    """What is kept of a layer, which itself may go away."""

    name: str | None = None
    training: bool | None = None
    weights: tuple[Weight, ...] = ()


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Statement:
    """One call, `outputs = name(*args, **kwargs)`. The `call_` methods of `StatementIR` make one.

    `type` says what is called: an `api` function, a `method` of the first argument, a `layer`, another statement
    program (`call`), or a function that Paddle 3 converted whole (`ast`).
    """

    type: str
    name: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    outputs: Any
    stack: tuple[str, ...]  # outermost frame first
    contexts: tuple[str, ...] = ()  # such as `no_grad`
    _facts: LayerFacts = field(default_factory=LayerFacts)
    _layer: Callable[[], Any] | None = None

    @property
    def layer(self) -> Any:
        """The live layer; None once nothing else holds it, and in a program read from the database."""
        return self._layer() if self._layer else None

    @property
    def reads(self) -> list[Symbol]:
        return list(symbols_in((self.args, self.kwargs)))

    @property
    def writes(self) -> list[Symbol]:
        return list(symbols_in(self.outputs))

    @property
    def source(self) -> str | None:
        """`file:line` of the innermost frame."""
        for frame in reversed(self.stack):
            if found := _FRAME.search(frame):
                return ":".join(filter(None, found.groups()))
        return None

    def __repr__(self) -> str:
        arguments = [*map(repr, self.args), *(f"{key}={value!r}" for key, value in self.kwargs.items())]
        callee = f"{arguments.pop(0)}.{self.name}" if self.type == "method" else self.name
        assigned = ", ".join(map(repr, self.writes))
        return printable(f"{self.type:<6} {assigned and assigned + ' = '}{callee}({', '.join(arguments)})")


def make_statement(
    type_: str,
    name: str,
    args: Sequence[Any],
    kwargs: Mapping[str, Any] | None,
    outputs: Any,
    stack: Iterable[str],
    contexts: Iterable[str] = (),
    layer: Any = None,
) -> Statement:
    """Make a statement, after checking all that could later keep it from being stored.

    The arguments are copied, so the statement holds no tensor.
    """
    require_name(name, f"the callee of this {type_} statement")
    if not isinstance(args, list | tuple):
        raise OpgraphError(f"the arguments of {name} must be a list or a tuple, not {args!r}. Put it in a list.")
    if kwargs is not None and not isinstance(kwargs, Mapping):
        raise OpgraphError(f"the keyword arguments of {name} must be a dict, not {kwargs!r}.")
    for key in kwargs or ():
        require_name(key, f"a keyword argument of {name}")
    if type_ == "method" and not (args and isinstance(args[0], Symbol)):
        raise OpgraphError(f"the first argument of the method {name} must be the Symbol that it is called on.")
    frames = (stack,) if isinstance(stack, str) else stack
    args, kwargs, outputs = from_json(to_json([tuple(args), dict(kwargs or {}), outputs]))
    return Statement(
        type_, name, tuple(args), dict(kwargs or {}), _named(outputs), tuple(map(storable, frames)), tuple(contexts),
        _facts_of(layer), None if layer is None else _weakly(layer),
    )  # fmt: skip


def _named(outputs: Any) -> Any:
    """Turn each string among a statement's outputs into the symbol of that name."""
    if isinstance(outputs, list | tuple):
        return type(outputs)(map(_named, outputs))
    if isinstance(outputs, dict):
        return {key: _named(value) for key, value in outputs.items()}
    return Symbol(outputs) if isinstance(outputs, str) else outputs


def _weakly(layer: Any) -> Callable[[], Any]:
    try:
        return weakref.ref(layer)
    except TypeError:
        raise OpgraphError(f"a {type(layer).__name__} cannot be held weakly. Pass a layer, or its name.") from None


def _facts_of(layer: Any) -> LayerFacts:
    """Read a live layer's name, mode and weights. Anything that is no layer gives empty facts."""
    if not hasattr(layer, "named_buffers") or not hasattr(layer, "full_name"):
        return LayerFacts()
    tensors = [(tensor, key.rpartition(".")[2] in _STATISTICS) for key, tensor in layer.named_parameters()]
    tensors += [(tensor, True) for _, tensor in layer.named_buffers()]
    weights = [Weight(meta_of(tensor), is_state and bool(layer.training)) for tensor, is_state in tensors]
    return LayerFacts(storable(layer.full_name()), bool(layer.training), tuple(w for w in weights if w.meta.parameter))
