"""Run inside a Paddle environment: write what its ProgramDesc registry says of each op, as JSON."""

from __future__ import annotations

import contextlib
import json
import sys
from pathlib import Path
from typing import Any

import paddle
from paddle.base import core
from paddle.base.framework import get_all_op_protos
from paddle.base.proto import framework_pb2

Facts = dict[str, Any]

DENSE_TENSOR = core.VarDesc.VarType(7)  # By number, since the versions name it differently.
PADDLE_ERRORS = (ValueError, RuntimeError, IndexError, OSError)

FRAMEWORK_ATTRIBUTES = {
    "op_role", "op_role_var", "op_callstack", "op_namescope", "op_device", "with_quant_attr",
}  # fmt: skip

# A gradient maker reads attributes that have no default, so a stub needs some value of the right type.
PLACEHOLDERS: dict[str, tuple[str, Any]] = {
    "INT": ("_set_int32_attr", 1),
    "LONG": ("_set_int64_attr", 1),
    "FLOAT": ("_set_float32_attr", 1.0),
    "FLOAT64": ("_set_float64_attr", 1.0),
    "STRING": ("_set_str_attr", ""),
    "BOOLEAN": ("_set_bool_attr", False),
    "INTS": ("_set_int32s_attr", [1]),
    "LONGS": ("_set_int64s_attr", [1]),
    "FLOATS": ("_set_float32s_attr", [1.0]),
    "FLOAT64S": ("_set_float64s_attr", [1.0]),
    "STRINGS": ("_set_strs_attr", ["elementwise_add", "relu"]),  # Fused ops index a list of two functors.
}


def describe_slot(slot: Any) -> Facts:
    return {
        "name": slot.name,
        "is_list": slot.duplicable,
        "optional": slot.dispensable,
        "auxiliary": slot.intermediate or slot.extra,
    }


def attribute_defaults(op_type: str) -> Facts:
    defaults = core.get_op_extra_attrs(op_type) | core.get_op_attrs_default_value(op_type.encode())
    return {
        name: value.value() if isinstance(value, core.Scalar) else value
        for name, value in defaults.items()
        if name not in FRAMEWORK_ATTRIBUTES
    }


def connect_slots(op: Any, block: Any, inputs: list[str], outputs: list[str]) -> None:
    """Name each variable `in:<slot>` or `out:<slot>`, so that the op's gradient ops cite its slots."""
    for side, slots, connect in (("in", inputs, op.set_input), ("out", outputs, op.set_output)):
        for slot in slots:
            name = f"{side}:{slot.replace('@', '.')}"
            variable = block.var(name.encode())
            variable.set_type(DENSE_TENSOR)
            variable.set_dtype(core.VarDesc.VarType.FP32)
            variable.set_shape([1])
            connect(slot, [name])


def build_stub(program: Any, proto: Any) -> Any:
    block = program.block(0)
    op = block.append_op()
    op.set_type(proto.type)
    connect_slots(op, block, [slot.name for slot in proto.inputs], [slot.name for slot in proto.outputs])
    defaults = core.get_op_attrs_default_value(proto.type.encode())
    for attribute in proto.attrs:
        stored_type = framework_pb2.AttrType.Name(attribute.type)
        if attribute.name not in defaults and stored_type in PLACEHOLDERS:
            setter, value = PLACEHOLDERS[stored_type]
            getattr(op, setter)(attribute.name, value)
        elif stored_type == "BLOCK":
            op.set_block_attr(attribute.name, program.block(1))
        elif stored_type == "BLOCKS":
            op.set_blocks_attr(attribute.name, [program.block(1), program.block(1)])
    # The check fills in every default before it can object to a placeholder.
    with contextlib.suppress(*PADDLE_ERRORS):
        op.check_attrs()
    return op


def probe_gradients(op: Any, program: Any, ops: dict[str, Facts]) -> None:
    """Record the gradient ops of `op`, then theirs, for as many orders as Paddle defines."""
    facts = ops[op.type()]
    if not facts["has_gradient"] or "gradient_ops" in facts:
        return
    gradient_ops = core.get_grad_op_desc(op, set(), [program.block(1)])[0]
    facts["gradient_ops"] = [
        {
            "op_type": each.type(),
            "inputs": each.inputs(),
            "outputs": each.outputs(),
            "no_need_buffer": no_need_buffer_slots(each) if each.type() in ops else [],
        }
        for each in gradient_ops
    ]
    for each in gradient_ops:
        if each.type() in ops and "inputs" not in ops[each.type()]:
            stub = program.block(0).append_op()
            stub.copy_from(each)
            connect_slots(stub, program.block(0), each.input_names(), each.output_names())
            probe_gradients(stub, program, ops)


def no_need_buffer_slots(op: Any) -> list[str]:
    try:
        return sorted(core.infer_no_need_buffer_slots(op.type(), op.inputs(), op.outputs(), {}))
    except PADDLE_ERRORS:  # The answer depends on an attribute, so count every slot as read.
        return []


def probe_ops() -> dict[str, Facts]:
    ops: dict[str, Facts] = {
        op_type: {
            "has_gradient": core.has_non_empty_grad_op_maker(op_type),
            "forward_only": core.has_empty_grad_op_maker(op_type),
            "has_decomposed_gradient": core.has_comp_grad_op_maker(op_type),
        }
        for op_type in core.get_all_op_names()
    }
    protos = sorted(get_all_op_protos(), key=lambda proto: proto.type)
    for proto in protos:
        ops[proto.type] |= {
            "inputs": [describe_slot(slot) for slot in proto.inputs],
            "outputs": [describe_slot(slot) for slot in proto.outputs],
            "attributes": [each.name for each in proto.attrs if each.name not in FRAMEWORK_ATTRIBUTES],
            "extra_attributes": sorted(core.get_op_extra_attrs(proto.type)),
            "defaults": attribute_defaults(proto.type),
        }
    for proto in protos:
        program = core.ProgramDesc()
        program.append_block(program.block(0))
        if ops[proto.type]["has_gradient"]:
            probe_gradients(build_stub(program, proto), program, ops)
    return ops


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(json.dumps({"version": paddle.__version__, "ops": probe_ops()}))
