"""`Program.prune`."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal

from analyzer._handles import Value

if TYPE_CHECKING:
    from analyzer._program import Program
    from analyzer._prune.slice import Slice

Values = str | Value | Iterable[str | Value]
Effects = Literal["state", "all", "none"]


def prune(program: "Program", to: Values = (), from_: Values = (), *, effects: Effects = "state") -> "Slice":
    """The part of the program that computes the values `to` (by default its outputs) from the values `from_`.

    With `from_`, those values are the only inputs. `effects` chooses the side effects that stay although no
    target needs them: `state` (updates of the weights that the slice reads, except in a training program),
    `all` or `none`.
    """
    from analyzer._prune.slice import Slice

    return Slice(program, _listed(to), _listed(from_), effects)


def _listed(values: Values) -> list[str | Value]:
    return [values] if isinstance(values, str | Value) else list(values)
