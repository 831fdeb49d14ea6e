"""Today's names for the slots and attributes of ProgramDesc ops."""

from __future__ import annotations

import re
from typing import Any

Row = dict[str, Any]

TENSOR_SLOT_SUFFIX = re.compile(r"Tensor(List)?$")
FIRST_INTERPOLATION_NAMES = {"Scale": "scale_tensor", "data_layout": "data_format", "Out": "output"}

# By op type: the names that neither Paddle's translation table nor their spelling gives.
IRREGULAR_NAMES = {
    "bicubic_interp": FIRST_INTERPOLATION_NAMES,
    "cast": {"out_dtype": "dtype"},
    "conditional_block": {"Cond": "cond"},
    "expand": dict.fromkeys(("expand_times", "ExpandTimes", "expand_times_tensor"), "repeat_times"),
    "fill": {"value": "values"},
    "increment": {"step": "value"},
    "linear_interp": FIRST_INTERPOLATION_NAMES,
    "lookup_table": {"is_sparse": "sparse"},
    "matmul": {"transpose_X": "transpose_x", "transpose_Y": "transpose_y"},
    "one_hot_v2": {"depth": "num_classes", "depth_tensor": "num_classes"},
    "read_from_array": {"X": "array"},
    "shadow_output": {"name": "output_name"},
    "transfer_dtype": {"out_dtype": "dtype"},
    "transpose": {"axis": "perm"},
    "trilinear_interp": FIRST_INTERPOLATION_NAMES,
    "while": {"Condition": "cond"},
}


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


def declared_names(op_type: str, probe: Row) -> list[tuple[str, str]]:
    """The (legacy, today) pairs that Paddle's own translator uses for this op."""
    renamed = probe["legacy_arguments"].get(op_type, {})
    tensor_slots = probe["legacy_tensor_slots"].get(op_type, {})
    pairs = [(legacy, today) for today, legacy in renamed.items()]
    return sorted(pairs + [(slot, today) for today, slots in tensor_slots.items() for slot in slots])


def match_names(op_type: str, legacy_names: list[str], todays_names: list[str], probe: Row) -> dict[str, str | None]:
    """Pair names by declaration first, then by spelling among those left. None means no counterpart."""
    matched: dict[str, str | None] = {
        legacy: today
        for legacy, today in [*declared_names(op_type, probe), *IRREGULAR_NAMES.get(op_type, {}).items()]
        if legacy in legacy_names and today in todays_names
    }
    # An attribute shares its name with the tensor slots that override it, and with nothing else.
    overriding = {slot for slots in probe["legacy_tensor_slots"].get(op_type, {}).values() for slot in slots}
    free = set(todays_names) - {today for legacy, today in matched.items() if legacy not in overriding}
    for legacy in legacy_names:
        spellings = (legacy, snake_case(legacy), snake_case(TENSOR_SLOT_SUFFIX.sub("", legacy)))
        matched.setdefault(legacy, next((each for each in spellings if each in free), None))
    return matched


def add_canonical_names(row: Row, counterpart: Row | None, probe: Row) -> None:
    """Give each slot and attribute of a legacy row the name that it has in the PIR op of its kind."""
    for sides in (("inputs", "attributes"), ("outputs",)):
        slots = [slot for side in sides for slot in row[side]]
        todays_names = [slot["name"] for side in sides for slot in counterpart[side]] if counterpart else []
        matched = match_names(row["op_type"], [slot["name"] for slot in slots], todays_names, probe)
        for slot in slots:
            slot["canonical"] = matched[slot["name"]]
