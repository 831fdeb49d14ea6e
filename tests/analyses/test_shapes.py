"""Shapes, the sizes that a program accepts, and costs, on programs whose answers can be worked out by hand."""

import json
import operator
import random

import onnx
import pytest

from analyzer import OpgraphError
from analyzer._analyses.shapes import algebra, shape_rows
from tests import onnx_models
from tests.conftest import EXAMPLES
from tests.fabricate import Desc

POOLED = """g (float[batch, 1, h, w] x) => (float[?, ?, ?, ?] y) <float[4] twice = {1, 1, 4, 4}> {
    low = MaxPool <kernel_shape = [4, 4], strides = [4, 4]> (x)
    high = Resize(low, , twice)
    y = Concat <axis = 1> (x, high)
}"""
DENSE = """g (float[batch, 2] x) => (float[batch, 3] y) <float[2, 3] w = {1, 2, 3, 4, 5, 6}> {
    unread = MatMul(x, w)
    product = MatMul(x, w)
    y = Relu(product)
}"""


@pytest.fixture
def stored(repo, tmp_path):
    return lambda text, **options: repo.program(onnx_models.save(tmp_path / "m.onnx", text, **options))


def dims_of(program, **sizes):
    rows = program.shapes(**sizes)
    return dict(zip(rows["name"], rows["dims"], strict=True))


@pytest.mark.quick
def test_expressions_compute_what_numbers_do():
    steps = [operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod]
    steps += [algebra.minimum, algebra.maximum]
    for seed in range(300):
        rng = random.Random(seed)
        sizes = {name: rng.randint(1, 40) for name in "ab"}
        made = [(algebra.name(name), size) for name, size in sizes.items()] + [(n, n) for n in (1, 2, 3, 8)]
        for _ in range(6):
            step, (a, left), (b, right) = rng.choice(steps), rng.choice(made), rng.choice(made)
            if right > 0 or step not in (operator.floordiv, operator.mod):
                made.append((dim := step(a, b), size := step(left, right)))
                assert algebra.evaluate(dim, sizes) == eval(str(dim), dict(sizes)) == size >= algebra.lowest(dim)


@pytest.mark.quick
def test_dimensions_are_expressions_of_the_inputs(stored):
    program = stored(POOLED)
    assert dims_of(program)["low"] == ["batch", "1", "h//4", "w//4"]
    assert dims_of(program, dims={"h": 8})["y"] == ["batch", "2", "8", "w"]
    assert dims_of(program, inputs={"x": [3, 1, "side", "side"]})["y"] == ["3", "2", "side", "side"]
    assert program.accepted_sizes() == ["h and w are multiples of 4"]
    assert "Concat" in program.shapes(dims={"h": 6}).attrs["notes"][0]


def test_a_table_of_positions_limits_the_length(stored):
    program = stored("""g (float[length] x) => (float[length] y) <float[3] table = {1, 2, 3}, int64[1] zero = {0}> {
        size = Shape(x)
        positions = Slice(table, zero, size)
        y = Add(x, positions)
    }""")
    assert program.accepted_sizes() == ["length is at most 3"]


def test_what_only_a_run_can_tell_gets_a_name_and_an_unknown_op_none(stored):
    dims = dims_of(
        stored(
            "g (float[4] x) => (float[?] y) { found = NonZero(x)  odd = com.vendor.Odd(found)  y = Relu(odd) }",
            opsets='"": 18, "com.vendor": 1',
        )
    )
    assert (dims["found"], dims["odd"], dims["y"]) == (["1", "nonzero__1"], None, [None])


def test_a_cost_that_lacks_a_layer_is_unknown(repo, tmp_path):
    text = "g (float[1, 2] x) => (y) <float[2, 1] w = {1, 2}> { h = MatMul(x, w)  u = own.Op(x)  y = LAST }"
    for last, macs in (("Add(h, u)", [2]), ("MatMul(u, w)", [])):
        path = onnx_models.save(tmp_path / "m.onnx", text.replace("LAST", last), opsets='"": 18, "own": 1')
        for by in ("program", "layer"):
            assert repo.cost(path, by=by)["macs"].dropna().tolist() == macs


def test_a_fixed_product_of_strided_dimensions_is_frozen(repo, tmp_path):
    text = """g (float[1, 1, h, w] x) => (y) <int64[2] s = {1, 16}> {
        p = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (x)  y = Reshape(p, s)
    }"""
    (message,) = repo.audit(onnx_models.save(tmp_path / "m.onnx", text), select="frozen-dynamic-dim")["message"]
    assert message.endswith("(h//2)*(w//2) can only be 16.")


def test_a_small_weight_that_is_dequantized_is_a_parameter(repo, tmp_path):
    text = """g (float[1, 2] x) => (y) <int8[2, 3] q = {1, 2, 3, 4, 5, 6}, float scale = {0.5}> {
        w = DequantizeLinear(q, scale)  y = MatMul(x, w)
    }"""
    assert repo.cost(onnx_models.save(tmp_path / "m.onnx", text))["parameters"].tolist() == [6]


def test_bodies_and_functions_are_entered(stored):
    dims = dims_of(
        stored(
            """g (float[n] x, bool c) => (float[?] y, float[?, ?] z) <int64 rounds = {3}, bool yes = {1}> {
                both = local.twice(x)
                y = If(c) <
                    then_branch = a () => (float[?] p) { p = Relu(both) },
                    else_branch = b () => (float[?] q) { q = Neg(both) }
                >
                z = Loop(rounds, yes) <body = l (int64 i, bool go) => (bool on, float[?] row) {
                    on = Identity(go)
                    row = Relu(x)
                }>
            }
            <domain: "local", opset_import: ["": 18]> twice (v) => (w) { w = Concat <axis = 0> (v, v) }""",
            opsets='"": 18, "local": 1',
        )
    )
    assert (dims["y"], dims["z"]) == (["2*n"], ["3", "n"])


@pytest.mark.parametrize(
    ("sizes", "cause"),
    [
        ({"dims": {"bach": 1}}, "Close matches: batch"),
        ({"inputs": {"image": [1]}}, "no input named 'image'"),
        ({"inputs": "x=1,2"}, "gives 2 dimensions"),
        ({"inputs": "x"}, "NAME=DIMS"),
        ({"dims": "h=1.5"}, "neither"),
        ({"dims": ["h=1", "h=2"]}, "given twice"),
        ({"inputs": "x=1,3,8,8", "dims": "batch=2"}, "both give a size for batch"),
    ],
)
def test_bad_sizes_name_their_cause(stored, sizes, cause):
    with pytest.raises(OpgraphError, match=cause):
        stored(POOLED).shapes(**sizes)


def test_cost_counts_live_ops_and_shows_a_formula_while_a_size_is_open(repo, stored):
    program = stored(DENSE)
    open_ = repo.cost(program)
    assert open_["macs"].isna().all() and list(open_["formula"]) == ["6*batch"]
    assert "--dim batch=N" in open_.attrs["notes"][0]
    assert list(repo.cost(program, dims="batch=-1")["formula"]) == ["6*batch"]
    (row,) = repo.cost(program, dims={"batch": 5}).itertuples()
    assert (row.macs, row.parameters, row.weight_bytes, row.peak_bytes) == (30, 6, 24, 120)
    assert list(repo.cost(program, dims={"batch": 5}, by="op")["macs"]) == [30, 0]


def test_sql_tells_shapes_that_are_not_inferred_yet_from_unknown_ones(repo, stored):
    program = stored(DENSE)
    assert repo.sql("FROM inferences").empty
    program.shapes(dims={"batch": 2})
    assert repo.sql("FROM inferences").empty
    program.shapes()
    assert repo.rows("SELECT macs_formula FROM inferences").rows == [("6*batch",)]


def test_worker_processes_infer_what_one_process_does(repo, monkeypatch):
    repo.ingest(EXAMPLES)
    alone = repo.cost(dims={"image_0": 2}, by="op")
    monkeypatch.setattr(shape_rows, "_BATCH_OPS", 1)
    monkeypatch.setattr(shape_rows, "inferred", None)  # in this process alone
    monkeypatch.setattr(shape_rows.processes, "cores", lambda: 2)
    assert len(alone) > 5 and repo.cost(dims={"image_0": 2}, by="op").equals(alone)


def test_diff_sees_two_names_that_were_swapped(repo, tmp_path):
    old, new = (
        onnx_models.save(tmp_path / f"{a}.onnx", f"g (float[{a}, {b}] x) => (float[?, ?] y) {{ y = Relu(x) }}")
        for a, b in (("batch", "length"), ("length", "batch"))
    )
    assert repo.diff(old, new)[["subject", "name", "property"]].values.tolist() == [["input", "x", "dims"]]


def test_layers_and_lines_of_the_dynamo_exporter(repo, tmp_path):
    model = onnx.load(path := onnx_models.save(tmp_path / "m.onnx", "g (float[2] x) => (float[2] y) { y = Relu(x) }"))
    stack = (
        'File "/a/net.py", line 7, in forward\n  x\nFile "/a/site-packages/torch/nn/act.py", line 9, in forward\n  y'
    )
    for key, value in (("name_scopes", "['', 'body', 'body.act', 'relu']"), ("stack_trace", stack)):
        model.graph.node[0].metadata_props.add(key=f"pkg.torch.onnx.{key}", value=value)
    onnx.save(model, path)
    (op,) = repo.program(path).ops
    assert (op.layer, op.source) == ("/body/act/", "/a/net.py:7")


def test_the_commands(opgraph, tmp_path):
    path = onnx_models.save(tmp_path / "m.onnx", DENSE)
    rows = json.loads(opgraph("shapes", path, "--input", "x=n,2", "--format", "json").stdout)
    assert [row["dims"] for row in rows if row["name"] == "y"] == [["n", "3"]]
    assert [row["macs"] for row in json.loads(opgraph("cost", path, "--format", "json").stdout)] == [None]
    assert "30" in opgraph("cost", path, "--dim", "batch=5").stdout


def test_a_program_that_fails_at_the_sizes_has_no_cost(repo, stored):
    assert repo.cost(stored(POOLED), dims={"batch": 1, "h": 6, "w": 8})["macs"].isna().all()


def test_a_weight_of_open_size_is_unknown_there(repo, tmp_path):
    d = Desc()
    d.op("relu", {"X": [d.parameter("w", shape=(-1, 2))]}, {"Out": [d.var("y")]})
    d.fetch("y")
    assert dims_of(repo.program(d.save(tmp_path / "m.pdmodel")))["y"] == [None, "2"]


def test_an_op_without_its_operand_has_an_unknown_shape(repo, tmp_path):
    d = Desc()
    d.op("flatten_contiguous_range", {}, {"Out": [d.var("y", shape=(-1, 2))]})
    d.fetch("y")
    assert dims_of(repo.program(d.save(tmp_path / "m.pdmodel")))["y"] == [None, "2"]
