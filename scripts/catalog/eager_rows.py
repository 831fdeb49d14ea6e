"""Where eager mode departs from PIR: what only eager mode has, and ops that behave otherwise when run eagerly."""

from __future__ import annotations

from typing import Any

from scripts.catalog.unregistered_ops import parse_slots

Row = dict[str, Any]

BOTH_VERSIONS = ["2.6.2", "3.3.1"]


def operand(name: str, takes_gradient: bool | None, **fields: bool) -> Row:
    return {"name": name, "takes_gradient": takes_gradient, **fields}


def describe(op_type: str, inputs: list[Row], attributes: str = "", out: Row | None = None, **fields: Any) -> Row:
    has_gradient = any(slot["takes_gradient"] for slot in inputs)
    return {
        "op_type": op_type,
        "kind": op_type.removesuffix("_"),
        "has_gradient": has_gradient,
        "forward_only": not has_gradient,
        "versions": BOTH_VERSIONS,
        "inputs": inputs,
        "outputs": [{"name": "out", **(out or {})}],
        "attributes": parse_slots(attributes),
    } | fields


def eager_only_ops() -> list[Row]:
    passes, stops = operand("x", True), operand("x", False)
    may_stop = operand("x", False, optional=True)
    return [
        describe("detach", [stops], out={"views": 0}),
        describe("copy_", [may_stop, operand("output", False)], out={"writes": 1}),
        describe("copy_to", [stops]),
        describe("to_tensor", [may_stop]),
        # Python may do anything with a number, so what computes it is never dead.
        describe("numpy", [stops], effect="io"),
        describe("item", [stops], effect="io"),
        describe("div_scale", [passes], "scale", versions=["3.3.1"]),
        describe("tensor_unfold", [operand("input", True)], "axis size step", {"views": 0}),
        describe(
            "pylayer",
            [
                operand("inputs", True, is_list=True),
                operand("captured", None, is_list=True, optional=True),
                operand("results", False, is_list=True),
            ],
            "name",
            {"is_list": True},
        ),
    ]


def recorded_rows() -> list[Row]:
    """The ops that the recorder makes for any live framework: changes of flags, and the events of a training step."""
    passes, stops = operand("x", True), operand("x", False)
    event: Row = {"category": "event", "effect": "io"}
    losses = operand("losses", False, is_list=True)
    seeds = operand("seeds", True, is_list=True, optional=True)
    # `kept` are the forward values that the gradients are computed from.
    differentiated = [losses, operand("sources", False, is_list=True), seeds, operand("kept", True, is_list=True)]
    return [
        describe("detach_", [stops], out={"shares": 0}),
        describe("set_stop_gradient", [passes], "value", {"shares": 0}),
        describe("backward", [losses], "retain_graph", outputs=[], **event),
        describe("grad", differentiated, "retain_graph create_graph", {"is_list": True}, **event),
        describe("optimizer_step", [], "optimizer", outputs=[], **event),
        describe("clear_grad", [], outputs=[], **event),
    ]


def departing_ops(pir: dict[str, Row]) -> list[Row]:
    def changed(op_type: str, **fields: Any) -> Row:
        row = pir[f"pd_op.{op_type}"]
        gradient_op = row["gradient_op"] and row["gradient_op"].removeprefix("pd_op.")
        return row | {"op_type": op_type, "gradient_op": gradient_op} | fields

    return [
        # What the target held before gets no gradient, not even a zero one.
        changed("assign_out_", inputs=[operand("x", True), operand("output", False)]),
        # It updates the running statistics where they are, as `pd_op.batch_norm_` does.
        changed("batch_norm", outputs=pir["pd_op.batch_norm_"]["outputs"]),
    ]


def build_eager_rows(pir_rows: list[Row]) -> list[Row]:
    return eager_only_ops() + departing_ops({row["op_type"]: row for row in pir_rows})
