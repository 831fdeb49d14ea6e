"""Turn the PIR probe's facts into catalog rows."""

from __future__ import annotations

import re
from typing import Any

from scripts.catalog.op_kinds import pir_kind
from scripts.catalog.op_roles import category_of, effect_of
from scripts.catalog.unregistered_ops import STRUCTURAL_PIR_OPS, parse_slots

Row = dict[str, Any]

DIALECTS = ("builtin.", "cf.", "pd_op.")
GRADIENT_OP_TYPE = re.compile(r"(?P<forward>.+?)(?P<order>_double|_triple)?_grad(?P<variant>_sp|_sr)?_?")
FORWARD_SUFFIXES = {None: "", "_double": "_grad", "_triple": "_double_grad"}

# Paddle registers the first two as in place, but their kernels leave the operand's contents alone.
SHARING_OPS = {"pd_op.nop_", "pd_op.share_data_", "pd_op.share_data", "pd_op.share_data_sr"}
SHARING_OPS |= {f"pd_op.{view}" for view in ("as_strided", "tensor_unfold", "view_dtype", "view_shape", "view_slice")}

# Gradient ops whose name does not give their forward op.
IRREGULAR_FORWARD_OPS = {
    "pd_op.embedding_sparse_grad": "pd_op.embedding",
    "pd_op.lookup_table_sparse_grad": "pd_op.lookup_table",
    "pd_op.lookup_table_sparse_grad_sr": "pd_op.lookup_table_sr",
    "pd_op.nce_sr_grad": "pd_op.nce",
    "pd_op.sparse_weight_embedding_sparse_grad": "pd_op.sparse_weight_embedding",
}

# Gradient rules that need a tensor array, a body or a process group, and so are not found by experiment.
IRREGULAR_GRADIENT_OPS = {
    "pd_op.array_read": "pd_op.array_write_",
    "pd_op.array_to_tensor": "pd_op.tensor_to_array",
    "pd_op.array_write_": "pd_op.array_read",
    "pd_op.global_gather": "pd_op.global_scatter",
    "pd_op.global_scatter": "pd_op.global_gather",
    "pd_op.if": "pd_op.if",
    "pd_op.pylayer": "pd_op.pylayer",
    "pd_op.while": "pd_op.while",
    "cf.tuple_push": "cf.tuple_pop",
}

# Ops that the backward builder differentiates itself, with no rule in the registry.
UNDECLARED_GRADIENT_RULES = {"builtin.combine", "builtin.split", "pd_op.pylayer"}

# Operands that pass gradients on although they are declared not to: the backward builder treats them apart.
UNDECLARED_GRADIENT_INPUTS = {"pd_op.array_read": "array", "pd_op.array_write_": "array"}

# Operands of structural ops that steer and carry no data.
CONTROL_INPUTS = {"cond", "mask", "inlet", "outlet", "stack"}

# Attributes of the static op that its eager function does not take.
STATIC_ONLY_ARGUMENTS = {"pd_op.unique": "is_sorted"}


def find_forward_op(op_type: str, ops: dict[str, Row]) -> str | None:
    match = GRADIENT_OP_TYPE.fullmatch(op_type)
    if op_type in IRREGULAR_FORWARD_OPS or match is None:
        return IRREGULAR_FORWARD_OPS.get(op_type)
    forward = match["forward"] + FORWARD_SUFFIXES[match["order"]] + (match["variant"] or "")
    return next((each for each in (forward, forward + "_") if each in ops), None)


def find_gradient(op_type: str, probe: Row) -> tuple[str | None, set[str]]:
    """The op that this op's gradient rule builds, and the slots of this op whose data it reads."""
    plain = re.sub(r"(_sr)?_?$", "", op_type, count=1)
    if op_type in IRREGULAR_GRADIENT_OPS:
        return IRREGULAR_GRADIENT_OPS[op_type], set()
    if observed := probe["ordinary_gradients"].get(plain) or probe["ordinary_gradients"].get(op_type):
        return observed["op_type"], set(observed["reads"])
    stem, variant = (plain.removesuffix("_sp"), "_sp") if plain.endswith("_sp") else (plain, "")
    next_order = re.sub(r"_double_grad$", "_triple_grad", stem)
    if next_order == stem:
        next_order = stem.removesuffix("_grad") + ("_double_grad" if stem.endswith("_grad") else "_grad")
    for candidate in (next_order + variant, op_type + "_grad"):
        if candidate in probe["ops"]:
            inputs = probe["ops"][candidate]["signature"]["inputs"]
            read = {slot["name"] for slot in inputs if not slot["no_need_buffer"]}
            # A second-order op calls the first order's `x_grad` `grad_x`.
            return candidate, read | {re.sub(r"^grad_(.*)", r"\1_grad", name) for name in read}
    return None, set()


def describe_signature(op_type: str, probe: Row, saved: set[str]) -> Row:
    signature = probe["ops"][op_type]["signature"]
    input_names = [slot["name"] for slot in signature["inputs"]]
    # `view` lists results that live in an operand's memory, such as the running statistics of batch norm.
    overwritten = {} if op_type in SHARING_OPS else signature["view"] | signature["inplace"]
    defaults = probe["parameters"].get(op_type, {})
    inputs = [
        {
            "name": slot["name"],
            "takes_gradient": slot["takes_gradient"] or slot["name"] == UNDECLARED_GRADIENT_INPUTS.get(op_type),
            "is_list": slot["type"].startswith("pir::VectorType"),
            "optional": slot["optional"],
            "saved": slot["name"] in saved,
            "default": defaults.get(slot["name"]),
        }
        for slot in signature["inputs"]
    ]
    outputs = [
        {
            "name": slot["name"],
            "is_list": slot["type"].startswith("pir::VectorType"),
            "auxiliary": slot["intermediate"],
            "saved": slot["name"] in saved,
            "writes": input_names.index(overwritten[slot["name"]]) if slot["name"] in overwritten else None,
        }
        for slot in signature["outputs"]
    ]
    if op_type in SHARING_OPS:
        outputs[0]["shares"] = 0
    if op_type.removeprefix("pd_op.") in probe["eager_views"]:
        outputs[0]["views"] = 0
    attributes = [{"name": name, "default": defaults.get(name)} for name in signature["attributes"]]
    return {"inputs": inputs, "outputs": outputs, "attributes": attributes}


def describe_structural_op(op_type: str) -> Row:
    slots = STRUCTURAL_PIR_OPS[op_type]
    return {
        "inputs": [slot | {"takes_gradient": slot["name"] not in CONTROL_INPUTS} for slot in parse_slots(slots.inputs)],
        "outputs": parse_slots(slots.outputs),
        "attributes": parse_slots(slots.attributes),
    }


def find_eager_arguments(row: Row, probe: Row) -> list[str]:
    """From the headers: in `get_core_ops_args_info`, a sparse op's entry replaces its dense namesake's."""
    op_type = row["op_type"]
    if op_type.removeprefix("pd_op.") not in probe["eager_functions"] or row["category"] == "gradient":
        return []
    names = [slot["name"] for slot in row["inputs"] + row["attributes"]]
    declared = list(probe["parameters"].get(op_type, ()))
    ordered = declared if sorted(declared) == sorted(names) else names
    return [name for name in ordered if name != STATIC_ONLY_ARGUMENTS.get(op_type)]


def describe_op(op_type: str, probe: Row) -> Row:
    facts, kind = probe["ops"][op_type], pir_kind(op_type)
    has_gradient = facts["has_vjp"] or op_type in UNDECLARED_GRADIENT_RULES
    gradient_op, saved = find_gradient(op_type, probe) if has_gradient else (None, set())
    category = category_of(kind)
    row = {
        "op_type": op_type,
        "kind": kind,
        "category": category,
        "effect": effect_of(kind),
        "has_gradient": has_gradient,
        # The backward builder passes every builtin op silently.
        "forward_only": facts["forward_only"] or (op_type.startswith("builtin.") and not has_gradient),
        "decomposes": facts["decomposes"],
        "gradient_op": gradient_op,
        "forward_op": find_forward_op(op_type, probe["ops"]) if category == "gradient" else None,
        "dynamic_shape_vjp": op_type in probe["dynamic_shape_vjp"],
        "has_decomposed_gradient": facts["decomposed_vjp"] or probe["ops"].get(gradient_op, {}).get("decomposed_vjp"),
        "versions": [probe["version"]],
    }
    row |= describe_signature(op_type, probe, saved) if facts["signature"] else describe_structural_op(op_type)
    return row | {"arguments": find_eager_arguments(row, probe)}


def build_pir_rows(probe: Row) -> list[Row]:
    return [describe_op(op_type, probe) for op_type in probe["ops"] if op_type.startswith(DIALECTS)]
