"""Methods of Program."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from analyzer._errors import OpgraphError
from analyzer._gradients.prediction import Gradients
from analyzer._handles import Value, find_values

if TYPE_CHECKING:
    from analyzer._program import Program

Values = str | Value | Iterable[str | Value]


def gradients(
    program: "Program", loss: Values | None = None, *, sources: Values | None = None, no_gradient: Values = ()
) -> Gradients:
    """Predict the backward pass from `loss`, one value or several; by default, the program's own loss or its outputs.

    `sources` are the values whose gradients are wanted, by default all that need one. `no_gradient` are treated as
    if they had `stop_gradient`. In these two, a parameter's name means the parameter as loaded, before any update.
    """
    targets = None if loss is None else [program.value(name) for name in _listed(loss)]
    if targets == []:
        raise OpgraphError("`loss` is an empty list. Name a value, or leave it out to use the program's own loss.")
    wanted = None if sources is None else [_as_loaded(program, name) for name in _listed(sources)]
    return Gradients(program, targets, wanted, [_as_loaded(program, name) for name in _listed(no_gradient)])


def _listed(values: Values) -> list[str | Value]:
    return [values] if isinstance(values, str | Value) else list(values)


def _as_loaded(program: "Program", name: str | Value) -> Value:
    if isinstance(name, str):
        named = "SELECT value_id FROM main.parameters WHERE program_id = $program AND $name IN (name, structured_name)"
        for value in find_values(program._database, program.program_id, f"value_id IN ({named})", name=name):
            return value
    return program.value(name)
