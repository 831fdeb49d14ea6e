"""Slots of the ops that no probe describes. In a slot list, `*` marks a list of tensors."""

from __future__ import annotations

from typing import Any, NamedTuple


class Slots(NamedTuple):
    inputs: str = ""
    outputs: str = ""
    attributes: str = ""


# PIR's structural ops declare no signature. Where the count of operands or results varies, the last slot
# has `...` and stands for all the rest.
STRUCTURAL_PIR_OPS = {
    "builtin.combine": Slots("inputs...", "out*"),
    "builtin.constant": Slots("", "out", "value"),
    "builtin.group": Slots("", "outputs..."),
    "builtin.module": Slots(),
    "builtin.parameter": Slots("", "out", "parameter_name"),
    "builtin.set_parameter": Slots("x", "", "parameter_name"),
    "builtin.shadow_output": Slots("x", "", "output_name"),
    "builtin.slice": Slots("x*", "out", "index"),
    "builtin.split": Slots("x*", "outputs..."),
    "cf.has_elements": Slots("stack", "out"),
    "cf.stack_create": Slots("", "stack inlet outlet"),
    "cf.tuple_pop": Slots("outlet", "outputs..."),
    "cf.tuple_push": Slots("inlet inputs..."),
    "cf.yield": Slots("inputs..."),
    "pd_op.cuda_graph": Slots("", "outputs..."),
    "pd_op.if": Slots("cond", "outputs..."),
    "pd_op.pylayer": Slots("inputs...", "outputs...", "backward_function_id"),
    "pd_op.select_input": Slots("mask inputs...", "out"),
    "pd_op.select_output": Slots("mask x", "outputs..."),
    "pd_op.share_var": Slots("inputs..."),
    "pd_op.while": Slots("cond loop_vars...", "outputs..."),
}

# Ops of Paddle 1.x that saved programs use and that neither probed wheel registers.
RETIRED_LEGACY_OPS = {
    "gen_nccl_id": Slots(
        "",
        "NCCLID",
        "trainers trainer_id nccl_comm_num use_hierarchical_allreduce hierarchical_allreduce_inter_nranks",
    ),
}


def parse_slots(slots: str) -> list[dict[str, Any]]:
    return [
        {"name": slot.rstrip("*."), "is_list": slot.endswith("*"), "variadic": slot.endswith("...")}
        for slot in slots.split()
    ]
