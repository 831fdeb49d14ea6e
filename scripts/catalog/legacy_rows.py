"""Turn the ProgramDesc probes' facts into catalog rows."""

from __future__ import annotations

import ctypes
import math
from typing import Any

from scripts.catalog.legacy_names import add_canonical_names
from scripts.catalog.op_kinds import legacy_kind
from scripts.catalog.op_roles import category_of, effect_of
from scripts.catalog.unregistered_ops import RETIRED_LEGACY_OPS, parse_slots

Row = dict[str, Any]

GRADIENT = "@GRAD"
SHARING_OPS = {"share_buffer", "share_data"}

# Whether a gradient reaches these slots depends on a body or a callback, which the probe's stub lacks.
BODY_GRADIENT_INPUTS = {"py_func": {"X"}, "while": {"X"}}


def stub_variable(side: str, slot: str) -> str:
    """The name that the probe gave to the variable in this slot."""
    return f"{side}:{slot.replace('@', '.')}"


def merge_versions(probes: list[Row]) -> dict[str, Row]:
    """Each op as the first probe that has it describes it, with the slots that later versions added."""
    merged: dict[str, Row] = {}
    for probe in probes:
        for op_type, facts in probe["ops"].items():
            op = merged.setdefault(op_type, facts | {"versions": []})
            op["versions"].append(probe["version"])
            if "inputs" not in op or "inputs" not in facts:
                continue
            for side in ("inputs", "outputs"):
                known = {slot["name"] for slot in op[side]}
                op[side] = op[side] + [slot for slot in facts[side] if slot["name"] not in known]
            for names in ("attributes", "extra_attributes"):
                op[names] = list(dict.fromkeys(op[names] + facts[names]))
            op["defaults"] = facts["defaults"] | op["defaults"]
    return merged


def find_gradient_makers(probes: list[Row]) -> dict[str, dict[str, Row]]:
    """For each op that a gradient maker builds: the forward op types that build it, and how."""
    makers: dict[str, dict[str, Row]] = {}
    for probe in probes:
        for op_type, facts in sorted(probe["ops"].items()):
            for gradient_op in facts.get("gradient_ops", ()):
                makers.setdefault(gradient_op["op_type"], {}).setdefault(op_type, gradient_op)
    return makers


def tidy_default(value: Any) -> Any:
    """Undo the widening of float32 defaults (0.10000000149 is 0.1), and drop what JSON cannot hold."""
    if isinstance(value, list):
        return [tidy_default(each) for each in value]
    if isinstance(value, float):
        return shortest_float32(value) if math.isfinite(value) else None
    return value


def shortest_float32(value: float) -> float:
    """The shortest decimal that is `value` as a float32; `value` itself if it is no float32."""
    roundings = (float(f"{value:.{digits}g}") for digits in range(1, 10))
    return next((each for each in roundings if ctypes.c_float(each).value == value), value)


def describe_declared_slots(facts: Row) -> Row:
    extras = [name for name in facts["extra_attributes"] if name not in facts["attributes"]]
    return {
        "inputs": [slot | {"auxiliary": False} for slot in facts["inputs"]],
        "outputs": [slot | {"optional": False} for slot in facts["outputs"]],
        "attributes": [
            {"name": name, "default": tidy_default(facts["defaults"].get(name)), "extra": name in extras}
            for name in facts["attributes"] + extras
        ],
    }


def describe_gradient_slots(built: Row, forward: Row, counterpart: Row | None) -> Row:
    """A gradient op declares no slots. Each holds a slot of its forward op, or that slot's gradient."""
    forward_slots = {
        stub_variable(prefix, slot["name"]): slot
        for prefix, side in (("in", "inputs"), ("out", "outputs"))
        for slot in forward[side]
    }
    described: Row = {"inputs": [], "outputs": [], "attributes": []}
    for side in ("inputs", "outputs"):
        todays_names = [slot["name"] for slot in counterpart[side]] if counterpart else []
        for name, variables in sorted(built[side].items()):
            variable = variables[0] if variables else ""
            source = forward_slots.get(variable.removesuffix(GRADIENT), {})
            today = f"{source.get('canonical')}{'_grad' if variable.endswith(GRADIENT) else ''}"
            described[side].append(
                {
                    "name": name,
                    "canonical": today if today in todays_names else None,
                    "is_list": source.get("is_list"),
                    "optional": side == "inputs" and source.get("optional"),
                }
            )
    return described


def mark_gradient_slots(row: Row, facts: Row) -> None:
    gradient_ops = facts.get("gradient_ops", [])
    written = {name for op in gradient_ops for names in op["outputs"].values() for name in names}
    read = {
        name
        for op in gradient_ops
        for slot, names in op["inputs"].items()
        if slot not in op["no_need_buffer"]
        for name in names
    }
    is_known = "gradient_ops" in facts or not facts["has_gradient"]
    for slot in row["inputs"]:
        variable = stub_variable("in", slot["name"])
        through_body = slot["name"] in BODY_GRADIENT_INPUTS.get(row["op_type"], ())
        slot["takes_gradient"] = (variable + GRADIENT in written or through_body) if is_known else None
        slot["saved"] = variable in read
    for slot in row["outputs"]:
        slot["saved"] = stub_variable("out", slot["name"]) in read


def mark_aliases(row: Row, counterpart: Row | None) -> None:
    if row["op_type"] in SHARING_OPS:
        row["outputs"][0]["shares"] = 0
    if counterpart and counterpart["outputs"] and counterpart["outputs"][0].get("views") is not None:
        row["outputs"][0]["views"] = 0


def choose_counterparts(pir_rows: list[Row]) -> dict[str, Row]:
    """For each kind, the PIR op whose names are today's: the one named for it, else an in-place form."""

    def preference(row: Row) -> tuple[bool, str]:
        return row["op_type"].partition(".")[2].removesuffix("_") != row["kind"], row["op_type"]

    return {row["kind"]: row for row in sorted(pir_rows, key=preference, reverse=True)}


def describe_identity(op_type: str, renamed_ops: dict[str, str]) -> Row:
    kind = legacy_kind(op_type, renamed_ops)
    return {"op_type": op_type, "kind": kind, "category": category_of(kind), "effect": effect_of(kind)}


def describe_op(op_type: str, ops: dict[str, Row], makers: dict[str, Row], renamed_ops: dict[str, str]) -> Row:
    row, facts = describe_identity(op_type, renamed_ops), ops[op_type]
    gradient_ops = facts.get("gradient_ops")
    return row | {
        "has_gradient": facts["has_gradient"],
        "forward_only": facts["forward_only"],
        "gradient_op": gradient_ops[0]["op_type"] if gradient_ops else None,
        "forward_op": choose_forward_op(op_type, ops, makers) if row["category"] == "gradient" else None,
        "has_decomposed_gradient": facts["has_decomposed_gradient"],
        "versions": facts["versions"],
        "inputs": [],
        "outputs": [],
        "attributes": [],
    }


def choose_forward_op(op_type: str, ops: dict[str, Row], makers: dict[str, Row]) -> str | None:
    """Where several ops build a gradient op, or none does, only its namesake counts."""
    namesake = op_type.removesuffix("_grad")
    if namesake in makers or (not makers and namesake in ops):
        return namesake
    return next(iter(makers)) if len(makers) == 1 else None


def build_legacy_rows(probes: list[Row], pir_probe: Row, pir_rows: list[Row]) -> list[Row]:
    ops, makers = merge_versions(probes), find_gradient_makers(probes)
    counterparts = choose_counterparts(pir_rows)
    renamed_ops = pir_probe["renamed_ops"]
    rows = {name: describe_op(name, ops, makers.get(name, {}), renamed_ops) for name in ops}

    def order(op_type: str) -> int:
        forward_op = rows[op_type]["forward_op"]
        return 0 if "inputs" in ops[op_type] else 1 + (order(forward_op) if forward_op else 0)

    # Forward ops first, since a gradient op's slots are named after its forward op's.
    for op_type in sorted(rows, key=order):
        row, facts = rows[op_type], ops[op_type]
        counterpart = counterparts.get(row["kind"])
        if "inputs" in facts:
            row |= describe_declared_slots(facts)
            add_canonical_names(row, counterpart, pir_probe)
            # Extra attributes tune a back end; keep the few that today's op takes as arguments.
            row["attributes"] = [each for each in row["attributes"] if not each.pop("extra") or each["canonical"]]
            mark_aliases(row, counterpart)
        elif op_type in makers:
            forward_op = row["forward_op"] or min(makers[op_type])
            row |= describe_gradient_slots(makers[op_type][forward_op], rows[forward_op], counterpart)
        mark_gradient_slots(row, facts)

    for op_type, slots in RETIRED_LEGACY_OPS.items():
        row = describe_identity(op_type, renamed_ops) | {"versions": ["1.x"]}
        row |= {side: parse_slots(names) for side, names in slots._asdict().items()}
        add_canonical_names(row, counterparts.get(row["kind"]), pir_probe)
        rows[op_type] = row
    return list(rows.values())
