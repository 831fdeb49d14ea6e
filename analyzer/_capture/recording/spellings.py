"""The names by which a caller of `Tracer.trace_op` gives an op's slots, and checks of a call against them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from analyzer._capture.recording.calls import Call, Slots
from analyzer._model import catalog
from analyzer._model.catalog import OpInfo, Slot
from analyzer._model.errors import NotFound, OpgraphError


class Spelling(NamedTuple):
    """One set of names for an op, legacy or current. Its dicts map them to today's, or to None if there is none."""

    given: OpInfo
    today: OpInfo
    dialect: str
    inputs: dict[str, str | None]
    outputs: dict[str, str | None]
    attributes: dict[str, str | None]

    @property
    def is_legacy(self) -> bool:
        return self.given is not self.today


def own_spelling(info: OpInfo, dialect: str) -> Spelling:
    """The spelling that maps each of an op's names to itself."""

    def names(*slots: Slot) -> dict[str, str | None]:
        return {slot.name: slot.name for slot in slots}

    # Axes, shapes and factors are operands in the catalog, and callers mostly give them as constants.
    return Spelling(
        info, info, dialect, names(*info.inputs), names(*info.outputs), names(*info.attributes, *info.inputs)
    )


def best_fitting(
    spellings: Sequence[Spelling],
    dialect: str,
    op_type: str,
    inputs: Iterable[str],
    outputs: Iterable[str],
    attributes: Iterable[str],
) -> Spelling:
    """The spelling that has all the names that a call uses. Raises if none has.

    An op without any spelling is unknown to the `dialect`, and may have any names.
    """
    used = {"input": list(inputs), "output": list(outputs), "attribute": list(attributes)}
    if not spellings:
        info = catalog.lookup(dialect, op_type)
        tables: list[dict[str, str | None]] = [{name: name for name in names} for names in used.values()]
        return Spelling(info, info, dialect, *tables)

    def misfits(spelling: Spelling) -> list[tuple[str, str]]:
        return [(side, name) for side, names in used.items() for name in names if name not in _side(spelling, side)]

    best = min(spellings, key=lambda spelling: len(misfits(spelling)))
    for side, name in misfits(best):
        known = ", ".join(slot.name for slot in getattr(best.given, f"{side}s")) or "none"
        raise NotFound(f"{op_type} has no {side} named {name!r}. Its {side}s: {known}.")
    return best


def check_operands(op_type: str, spelling: Spelling, inputs: Slots, call: Call) -> None:
    """Raise if a required input is missing, or if an input that takes one value is given several."""
    slots = {slot.name: slot for slot in (*spelling.today.inputs, *spelling.given.inputs)}
    for name, tensors in inputs.items():
        if name in slots and len(tensors) > 1 and not slots[name].is_list:
            raise OpgraphError(f"the input {name!r} of {op_type} takes one value, not {len(tensors)}.")
    for slot in spelling.given.inputs:
        today = spelling.inputs[slot.name] or slot.name
        if not (slot.optional or slot.default is not None or today in call.inputs or today in call.attributes):
            raise OpgraphError(f"{op_type} needs a value for its input {slot.name!r}.")


def in_place_variant(call: Call, pairs: set[tuple[str, str]]) -> OpInfo | None:
    """The form of the call's op that writes each of these (input, output) pairs in place, or None."""
    for info in (call.info, catalog.load(call.dialect).get(f"{call.info.op_type}_")):
        if info and pairs <= {(info.inputs[s.writes].name, s.name) for s in info.outputs if s.writes is not None}:
            return info
    return None


def _side(spelling: Spelling, side: str) -> dict[str, str | None]:
    return {"input": spelling.inputs, "output": spelling.outputs, "attribute": spelling.attributes}[side]
