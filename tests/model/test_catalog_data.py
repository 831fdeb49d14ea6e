"""Facts that must hold in the generated op catalog, whichever wheels it came from."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import pytest

from analyzer._model import catalog

pytestmark = pytest.mark.quick

Row = dict[str, Any]

CATALOG = Path(__file__).parents[2] / "analyzer/_model/catalog"


def read_rows(name: str) -> list[Row]:
    return [json.loads(line) for line in (CATALOG / f"{name}.jsonl").read_text().splitlines()]


FILES = {name: read_rows(name) for name in ("pir", "program_desc")}
OPS = {row["op_type"]: row for rows in FILES.values() for row in rows}

each_file = pytest.mark.parametrize("rows", FILES.values(), ids=FILES.keys())


def slots(op_type: str, *sides: str) -> list[Row]:
    return [slot for side in sides for slot in OPS[op_type].get(side, [])]


def flagged(op_type: str, flag: str) -> set[str]:
    return {slot["name"] for slot in slots(op_type, "inputs", "outputs") if slot.get(flag)}


def todays_names(op_type: str) -> dict[str, str | None]:
    every_slot = slots(op_type, "inputs", "outputs", "attributes")
    return {slot["name"]: slot.get("canonical", slot["name"]) for slot in every_slot}


@each_file
def test_op_types_are_sorted_and_unique(rows: list[Row]) -> None:
    op_types = [row["op_type"] for row in rows]
    assert op_types == sorted(set(op_types))


@each_file
def test_gradient_links_stay_in_the_format(rows: list[Row]) -> None:
    linked = {row[field] for row in rows for field in ("gradient_op", "forward_op") if field in row}
    assert linked <= {row["op_type"] for row in rows}


@each_file
def test_gradient_fields_agree(rows: list[Row]) -> None:
    for row in rows:
        assert "gradient_op" not in row or row["has_gradient"], row["op_type"]
        assert "forward_op" not in row or row["category"] == "gradient", row["op_type"]


@each_file
def test_aliases_point_at_inputs(rows: list[Row]) -> None:
    for row in rows:
        for output in row.get("outputs", []):
            assert not {"writes", "shares"} <= output.keys(), row["op_type"]
            for field in output.keys() & {"writes", "shares", "views"}:
                assert output[field] < len(row["inputs"]), row["op_type"]


def test_every_in_place_op_writes_or_shares() -> None:
    for row in FILES["pir"]:
        # Despite its name, `add_n_` leaves its operands as they were.
        if row["op_type"].endswith("_") and row["op_type"] != "pd_op.add_n_":
            assert any(output.keys() & {"writes", "shares"} for output in row["outputs"]), row["op_type"]


def test_ops_of_one_kind_have_one_role() -> None:
    roles: dict[str, tuple[str | None, str | None]] = {}
    for row in OPS.values():
        role = row.get("category"), row.get("effect")
        assert roles.setdefault(row["kind"], role) == role, row["op_type"]


def test_canonical_names_exist_in_a_pir_op_of_the_same_kind() -> None:
    names_by_kind: dict[str, set[str]] = {}
    for row in FILES["pir"]:
        names_by_kind.setdefault(row["kind"], set()).update(todays_names(row["op_type"]))
    for row in FILES["program_desc"]:
        mapped = set(todays_names(row["op_type"]).values()) - {None}
        assert mapped <= names_by_kind.get(row["kind"], set()), row["op_type"]


@pytest.mark.parametrize(
    ("kind", "op_types"),
    [
        ("matmul", "pd_op.matmul pd_op.legacy_matmul matmul_v2 matmul mul"),
        ("add", "pd_op.add pd_op.add_ elementwise_add"),
        ("add_n", "pd_op.add_n sum"),
        ("sum", "pd_op.sum reduce_sum"),
        ("mean_all", "pd_op.mean_all mean"),
        ("tile", "pd_op.tile tile expand"),
        ("expand", "pd_op.expand expand_v2"),
        ("batch_norm", "pd_op.batch_norm_ batch_norm"),
        ("embedding", "pd_op.embedding lookup_table lookup_table_v2"),
        ("feed", "pd_op.data pd_op.feed feed"),
        ("if", "pd_op.if conditional_block"),
        ("array_write", "pd_op.array_write_ write_to_array"),
        ("split", "pd_op.split split"),
        ("unpack", "builtin.split"),
        ("unpack_one", "builtin.slice"),
        ("reshape_grad", "pd_op.reshape_grad reshape2_grad"),
        ("tanh_double_grad", "pd_op.tanh_double_grad tanh_grad_grad"),
    ],
)
def test_kind(kind: str, op_types: str) -> None:
    assert {OPS[op_type]["kind"] for op_type in op_types.split()} == {kind}


@pytest.mark.parametrize(
    ("category", "effect", "op_types"),
    [
        ("collective", "io", "pd_op.all_reduce_ c_allreduce_sum c_sync_comm_stream gen_nccl_id"),
        ("network", "io", "pd_op.recv_v2 send listen_and_serv"),
        ("file", "io", "pd_op.save_combine load"),
        ("debug", "io", "pd_op.print pd_op.assert print"),
        ("callback", "io", "py_func"),
        ("optimizer", "state", "pd_op.adam_ pd_op.adagrad_ pd_op.sgd_dense_param_sparse_grad_ sgd"),
        (None, "state", "builtin.set_parameter"),
        (None, "random", "pd_op.dropout pd_op.gaussian uniform_random"),
        (None, None, "pd_op.assign_out_ pd_op.relu_ pd_op.broadcast_tensors conv2d"),
        ("terminator", None, "cf.yield"),
        ("stack", None, "cf.tuple_push cf.tuple_pop"),
        ("output", None, "pd_op.fetch builtin.shadow_output fetch"),
        ("gradient", None, "pd_op.dropout_grad while_grad cross_entropy_grad2"),
    ],
)
def test_role(category: str | None, effect: str | None, op_types: str) -> None:
    for op_type in op_types.split():
        assert (OPS[op_type].get("category"), OPS[op_type].get("effect")) == (category, effect), op_type


@pytest.mark.parametrize(
    ("op_type", "gradient_op", "takes_gradient", "saved"),
    [
        ("pd_op.matmul", "pd_op.matmul_grad", {"x", "y"}, {"x", "y"}),
        ("pd_op.add", "pd_op.add_grad", {"x", "y"}, set()),
        ("pd_op.relu_", "pd_op.relu_grad", {"x"}, {"out"}),
        ("pd_op.scale", "pd_op.scale", {"x"}, {"scale"}),
        ("pd_op.split", "pd_op.concat", {"x"}, {"axis"}),
        ("pd_op.tanh_grad", "pd_op.tanh_double_grad", {"out", "out_grad"}, {"out", "out_grad"}),
        ("pd_op.argmax", None, set(), set()),
        ("lookup_table_v2", "lookup_table_v2_grad", {"W"}, {"Ids"}),
        ("dropout", "dropout_grad", {"X"}, {"Mask"}),
        ("sum", "scale", {"X"}, set()),
    ],
)
def test_gradient(op_type: str, gradient_op: str | None, takes_gradient: set[str], saved: set[str]) -> None:
    assert OPS[op_type].get("gradient_op") == gradient_op
    assert flagged(op_type, "takes_gradient") == takes_gradient
    assert flagged(op_type, "saved") == saved


@pytest.mark.parametrize(
    ("op_type", "field", "input_by_output"),
    [
        ("pd_op.assign_out_", "writes", {0: 1}),
        ("pd_op.batch_norm_", "writes", {1: 1, 2: 2}),
        ("pd_op.array_pop", "writes", {0: 0}),
        ("pd_op.share_data_", "writes", {}),
        ("pd_op.share_data_", "shares", {0: 0}),
        ("pd_op.reshape", "shares", {}),
        ("pd_op.reshape", "views", {0: 0}),
        ("transpose2", "views", {0: 0}),
    ],
)
def test_aliases(op_type: str, field: str, input_by_output: dict[int, int]) -> None:
    outputs = enumerate(slots(op_type, "outputs"))
    assert {index: output[field] for index, output in outputs if field in output} == input_by_output


@pytest.mark.parametrize(
    "op_type", ["abs", "diagonal", "digamma", "graph_send_recv", "matmul_v2", "roi_align", "trunc"]
)
def test_ops_in_paddles_tracer_mapping_supply_every_eager_argument(op_type: str) -> None:
    today = OPS[f"pd_op.{OPS[op_type]['kind']}"]
    expected = {*today["arguments"], *(output["name"] for output in today["outputs"])}
    assert set(todays_names(op_type).values()) == expected


@pytest.mark.parametrize(
    ("op_type", "legacy", "today"),
    [
        ("matmul_v2", "trans_x", "transpose_x"),
        ("matmul", "transpose_X", "transpose_x"),
        ("matmul", "alpha", None),
        ("dropout", "dropout_prob", "p"),
        ("pool2d", "ksize", "kernel_size"),
        ("reshape2", "ShapeTensor", "shape"),
        ("reshape2", "XShape", None),
        ("matmul_v2_grad", "Out@GRAD", "out_grad"),
    ],
)
def test_todays_name(op_type: str, legacy: str, today: str | None) -> None:
    assert todays_names(op_type)[legacy] == today


def test_eager_arguments_are_those_of_the_dense_op() -> None:
    assert OPS["pd_op.matmul"]["arguments"] == ["x", "y", "transpose_x", "transpose_y"]
    assert OPS["pd_op.cast"]["arguments"] == ["x", "dtype"]


def test_the_eager_dialect_is_pir_with_its_own_rows_on_top() -> None:
    eager = catalog.load("eager")
    assert eager["matmul"].inputs == catalog.load("pir")["pd_op.matmul"].inputs
    assert eager["detach"].forward_only
    assert [slot.takes_gradient for slot in eager["assign_out_"].inputs] == [True, False]
    assert [slot.writes for slot in eager["batch_norm"].outputs[:3]] == [None, 1, 2]
    assert all(info.has_gradient or info.forward_only for info in eager.values())
