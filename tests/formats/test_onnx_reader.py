"""Reading ONNX models."""

import csv
import os
import random
import signal
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from analyzer import UnreadableFile
from analyzer._formats.onnx import examination, inference_process, reader
from analyzer._model import catalog
from tests.conftest import ROOT
from tests.onnx_models import random_model, save
from tests.tools import FULL, sampled


@pytest.fixture
def ask(repo, tmp_path):
    """Stores a model that is given as text, and gives a function from a query to its rows."""

    def store(text, **header):
        repo.program(save(tmp_path / "model.onnx", text, **header))
        return lambda sql: repo.rows(sql).rows

    return store


DEAD = "SELECT name FROM dead_ops JOIN ssa_values USING (op_id) ORDER BY name"


def test_counts_equal_the_manifest(corpus, repo):
    with (corpus / "manifest.tsv").open() as file:
        listed = [row for row in csv.DictReader(file, delimiter="\t") if row["format"] == "onnx"]
    repo.ingest(corpus / "onnx")
    stored = repo.rows("SELECT path, blocks, ops FROM files LEFT JOIN program_summary USING (program_id)").rows
    assert sorted(stored) == sorted((str(corpus / row["file"]), int(row["blocks"]), int(row["ops"])) for row in listed)
    assert len(stored) == 9
    # One of them lists the outer values that its branches read as their inputs.
    assert repo.rows("FROM unused_inputs").rows == []
    assert repo.rows("FROM ssa_values WHERE origin = 'undefined'").rows == []


def count_nodes(graph):
    bodies = [attribute.g for node in graph.node for attribute in node.attribute if attribute.HasField("g")]
    return len(graph.node) + sum(map(count_nodes, bodies))


def test_the_models_of_onnxs_backend_tests_all_ingest(repo, tmp_path):
    from onnx.backend.test.loader import DATA_DIR, load_model_tests

    with warnings.catch_warnings(action="ignore"):
        for case in load_model_tests(kind="node"):
            if case.model:  # older releases ship them as files instead
                onnx.save(case.model, tmp_path / f"{case.name}.onnx")
    paths = [*sampled(sorted(tmp_path.glob("*.onnx")), every=4), *Path(DATA_DIR).rglob("*.onnx")]
    assert repo.ingest(paths, workers=1)["error"].isna().all() and len(paths) > (1000 if FULL else 250)
    stored = dict(repo.rows("SELECT path, ops FROM files JOIN program_summary USING (program_id)").rows)
    models = {str(path): onnx.load(path) for path in paths}
    assert stored == {path: sum(map(count_nodes, [m.graph, *m.functions])) for path, m in models.items()}
    assert repo.rows("FROM ssa_values WHERE origin = 'undefined'").rows == []
    assert repo.rows("FROM program_properties WHERE name = 'shape_inference'").rows == []


def test_slots_omitted_operands_and_inferred_types(ask):
    rows = ask("""g (float[N, 3] x, float high) => (float[] z) {
        y = Clip(x, , high)
        d, "" = Dropout(y)
        z = Concat <axis = 1> (d, y, x)
    }""")
    assert rows("SELECT slot, slot_index, position FROM uses") == [
        ("input", 0, 0), ("max", 0, 2), ("data", 0, 0), ("inputs", 0, 0), ("inputs", 1, 1), ("inputs", 2, 2),
    ]  # fmt: skip
    assert rows("SELECT name, dtype, shape FROM ssa_values WHERE op_id IS NOT NULL") == [
        ("y", "float32", [-1, 3]), ("d", "float32", [-1, 3]), ("z", "float32", [-1, 9]),
    ]  # fmt: skip


def test_slots_of_older_opsets(ask):
    rows = ask("g (float[1, 1, 2, 2] x, float[4] s) => (float[] y) { y = Resize(x, s) }", opsets='"": 10')
    assert rows("SELECT slot FROM uses") == [("X",), ("scales",)]


def test_a_branch_captures_and_needs_only_what_a_used_result_does(ask):
    rows = ask("""g (bool c, float[2] x, float[2] w) => (float[2] a) {
        t = Relu(x)
        u = Relu(w)
        a, b = If (c) <
            else_branch = e () => (float[2] p, float[2] q) { p = Cos(x) q = Cos(u) },
            then_branch = t () => (float[2] r, float[2] s) { r = Sin(t) s = Sin(u) }>
    }""")
    assert rows("SELECT name FROM captures JOIN ssa_values USING (value_id) ORDER BY captures.position") == [
        ("t",), ("u",), ("x",),
    ]  # fmt: skip
    assert rows("SELECT DISTINCT kind FROM ops JOIN blocks USING (block_id) WHERE body_index = 0") == [("sin",)]
    assert rows(DEAD) == [("q",), ("s",), ("u",)]
    assert rows("SELECT name FROM unused_inputs") == [("w",)]


def test_a_loop_needs_its_condition_and_what_feeds_the_next_round(ask):
    rows = ask("""g (int64 n, bool go, float[2] x, float[2] y, float[2] z) => (float[2] a) {
        a, b, c = Loop (n, go, x, y, z) <body = b (int64 i, bool on, float[2] p, float[2] q, float[2] r)
            => (bool more, float[2] p2, float[2] q2, float[2] r2) {
            more = Less(i, n) p2 = Add(p, q) q2 = Sin(q) r2 = Cos(r)
        }>
    }""")
    assert rows(DEAD) == [("r2",)]
    assert rows("SELECT name FROM unused_inputs") == [("z",)]


def test_a_loops_result_has_a_rank_only_if_the_body_keeps_it(ask):
    rows = ask("""g (int64 n, float[2] x) => (float[] a, float[] b) <int64[1] first = {0}> {
        a, b = Loop (n, , x, x) <body = b (int64 i, bool on, float[] p, float[] q)
            => (bool on, float[] p2, float[] q2) {
            p2 = Concat <axis = 0> (p, p) q2 = Unsqueeze(q, first)
        }>
    }""")
    assert rows("SELECT name, shape FROM ssa_values WHERE origin = 'merge'") == [("a", [-1]), ("b", None)]


FUNCTIONS = """g (float[2] x, bool c) => (float[2] z) {
    y = local.Outer <gain = 2.0> (x)
    z = If (c) <then_branch = t () => (float[2] p) { p = local.Outer <gain = 3.0> (y) },
                else_branch = e () => (float[2] q) { q = Neg(y) }>
    unread = local.Noise(x)
}
<domain: "local", opset_import: ["": 18, "local": 1]>
Outer <gain> (a) => (b) { k = Constant <value_float: float = @gain> () s = local.Inner(a) b = Mul(s, k) }
<domain: "local", opset_import: ["": 18]>
Inner (a) => (b) { b = Sin(a) }
<domain: "local", opset_import: ["": 18]>
Noise (a) => (noise) { noise = RandomUniformLike(a) }
"""


def test_a_local_function_is_stored_once_and_lives_through_its_calls(ask):
    rows = ask(FUNCTIONS, opsets='"": 18, "local": 1')
    assert rows("SELECT op_type, effect, count(*) FROM ops WHERE category = 'call' GROUP BY ALL ORDER BY ALL") == [
        ("local.Inner", None, 1), ("local.Noise", "random", 1), ("local.Outer", None, 2),
    ]  # fmt: skip
    assert rows("SELECT layer FROM ops WHERE kind = 'sin'") == [("/local.Inner/",)]
    assert rows(DEAD) == [("noise",), ("unread",)]
    assert rows("SELECT name FROM captures JOIN ssa_values USING (value_id)") == [("y",)]


def test_an_op_of_another_domain_is_unknown_and_keeps_its_body(ask):
    rows = ask(
        """g (float[2] x) => (float[2] y) {
            t = Sin(x)
            y = com.example.Relu <body = b (float[2] a) => (float[2] r) { r = Add(a, t) }> (x)
        }""",
        opsets='"": 18, "com.example": 1',
    )
    assert rows("SELECT op_type FROM ops WHERE category = 'unknown'") == [("com.example.Relu",)]
    assert rows(DEAD) == []


def test_unsorted_nodes_and_undefined_names(ask):
    rows = ask("g (float[2] x) => (float[2] z) { z = Add(y, nowhere) y = Sin(x) }")
    assert rows(DEAD) == []
    assert rows("SELECT name FROM ssa_values WHERE origin = 'undefined'") == [("nowhere",)]


def test_initializers_are_parameters_and_small_ones_are_known(ask):
    rows = ask("""g (float[N, 4] x, float[4] w, int64[2] default) => (float[] z)
        <float[4] w = {1, 2, 3, 4}, int64[2] shape = {2, 2}, int64[2] default = {4, 1}> {
        m = Mul(x, w) y = Reshape(m, shape) z = Reshape(y, default)
    }""")
    assert rows("SELECT name FROM inputs") == [("x",)]
    assert rows("SELECT name, is_parameter, trainable FROM parameters") == [
        ("w", None, None), ("shape", False, False), ("default", False, False),
    ]  # fmt: skip
    assert rows("SELECT name, value FROM constant_arguments WHERE NOT is_default") == [("shape", "[2,2]")]


def test_weights_are_never_stored_and_external_data_is_never_opened(repo, tmp_path):
    weights = np.full(3, 123456.0, np.float32)
    outside = numpy_helper.from_array(weights, "outside")
    onnx.external_data_helper.set_external_data(outside, "pipe")
    outside.ClearField("raw_data")
    os.mkfifo(tmp_path / "pipe")  # opening it would block
    nodes = [
        helper.make_node("Constant", [], ["constant"], value=numpy_helper.from_array(weights)),
        helper.make_node("Sum", ["inside", "outside", "constant"], ["y"]),
    ]
    graph = helper.make_graph(
        nodes, "g", [], [onnx.ValueInfoProto(name="y")], [numpy_helper.from_array(weights, "inside"), outside]
    )
    (tmp_path / "m.onnx").write_bytes(helper.make_model(graph).SerializeToString())
    assert list(repo.program(tmp_path / "m.onnx").parameters) == ["inside", "outside", "constant"]
    assert "123456" not in repr(reader.read((tmp_path / "m.onnx").read_bytes()))
    assert repo.rows("SELECT value FROM program_properties WHERE name = 'external_data'").rows == [("pipe",)]


@pytest.mark.parametrize(
    "trace",
    [
        'File "/home/a/net.py", line 7, in forward\n  x\nFile "/v/site-packages/torch/m.py", line 9, in forward',
        "/v/site-packages/torch/m.py(9): forward\n/home/a/net.py(7): forward\n/home/a/export.py(1): <module>",
    ],
)
def test_layers_and_stack_traces(trace):
    node = helper.make_node("Relu", ["x"], ["y"], name="/encoder/layer.0/Relu", doc_string=trace)
    graph = reader.read(helper.make_model(helper.make_graph([node], "g", [], [])).SerializeToString())
    assert (graph.ops[0].layer, graph.ops[0].source) == ("/encoder/layer.0/", "/home/a/net.py:7")
    assert {row.name: row.value for row in graph.program_properties}["local_path_bytes"] == str(len(trace))


def crash(model):
    os.kill(os.getpid(), signal.SIGSEGV)


def test_a_crash_of_shape_inference_costs_only_the_inferred_types(monkeypatch):
    data = random_model(0)[0].SerializeToString()
    whole = reader.read(data)
    with monkeypatch.context() as patch:
        inference_process.start().process.send_signal(signal.SIGSEGV)  # on its first try, of both at once
        patch.setattr(examination, "infer", crash)
        untyped = reader.read(data)
    assert untyped.uses == whole.uses and untyped.program_properties[-1].name == "shape_inference"
    assert untyped.defects == whole.defects
    assert reader.read(data) == whole


def mutants(count):
    generator = random.Random(8)
    header = '<ir_version: 9, opset_import: ["": 18, "local": 1]>'
    originals = [*(random_model(seed)[0] for seed in range(4)), onnx.parser.parse_model(header + FUNCTIONS)]
    for _ in range(count):
        data = bytearray(generator.choice(originals).SerializeToString())
        for _ in range(generator.choice([1, 1, 2, 6])):
            place = generator.randrange(len(data))
            data[place] = generator.choice([generator.randrange(256), data[place] ^ 1, 0, 0xFF])
        yield bytes(data[: generator.randrange(len(data))] if generator.random() < 0.05 else data)


def test_a_mutated_file_gives_rows_or_our_error(repo, tmp_path):
    for number, data in enumerate(mutants(2000 if FULL else 200)):
        (tmp_path / f"{number}.onnx").write_bytes(data)
    counts = repo.ingest(tmp_path.glob("*.onnx"), workers=1)["status"].value_counts()
    assert counts["stored"] > 50 and counts["unreadable"] > 50
    assert len(repo.audit())


def test_a_file_without_a_graph_is_refused():
    with pytest.raises(UnreadableFile, match="has no graph"):
        reader.read(onnx.ModelProto(ir_version=9, producer_name="x").SerializeToString())


def test_without_the_extra_the_error_says_what_to_install(db, tmp_path):
    path = save(tmp_path / "m.onnx", "g (float x) => (float y) { y = Sin(x) }")
    code = "import sys; sys.modules['onnx'] = None; from analyzer._cli import main; main()"
    result = subprocess.run(
        [sys.executable, "-c", code, "ingest", path, "--db", db], capture_output=True, text=True, cwd=ROOT
    )
    assert result.returncode == 1 and "pip install 'opgraph-analyzer[onnx]'" in result.stderr


def test_the_catalog_shares_kinds_and_slot_names_with_paddle():
    ops, pir = catalog.load("onnx"), catalog.load("pir")
    for ours, theirs in [("MatMul", "matmul"), ("Conv", "conv2d"), ("Reshape", "reshape"), ("Div", "divide")]:
        assert ops[ours].kind == pir[f"pd_op.{theirs}"].kind
        assert [slot.canonical for slot in ops[ours].inputs[:2]] == [
            slot.name for slot in pir[f"pd_op.{theirs}"].inputs
        ]
    assert [slot.takes_gradient for slot in ops["Gather"].inputs] == [True, False]
    assert ops["ArgMax"].forward_only and ops["QuantizeLinear"].has_gradient is None


@pytest.mark.parametrize("op_type", ["MatMul", "Pow"])
def test_a_large_file_gives_the_same_rows_without_its_weights(op_type, tmp_path):
    from analyzer._formats.onnx import reader, without_weights

    graph = f"g (float[128, 128] x) => (float[128, 128] y) {{ y = {op_type}(x, w) }}"
    model = onnx.load(path := save(tmp_path / "m.onnx", graph))
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones((128, 128), "float32"), "w"))
    onnx.save(model, path)
    whole = reader.read(path.read_bytes())
    with path.open("rb") as stream:
        skimmed = without_weights.skim(stream, path.stat().st_size)
    assert len(skimmed) < 1000
    if op_type == "MatMul":
        assert reader.read(skimmed) == whole
    else:  # an exponent is a setting
        with pytest.raises(without_weights.DigestNeeded):
            reader.read(skimmed)
        with path.open("rb") as stream:
            assert reader.read(without_weights.skim(stream, path.stat().st_size, with_digests=True)) == whole


def test_an_edit_copies_large_tensors_as_they_are_wherever_they_lie(repo, tmp_path):
    from analyzer._formats.onnx import reader, without_weights

    numbers = np.random.default_rng(0).normal(size=(5, 1 << 19)).astype("float32")
    raw = [onnx.numpy_helper.from_array(row, f"w{k}") for k, row in enumerate(numbers[:3])]
    listed = helper.make_tensor("w3", onnx.TensorProto.FLOAT, [1 << 19], numbers[3])
    doubles = helper.make_tensor("w4", onnx.TensorProto.DOUBLE, [1 << 19], numbers[4])
    raw[0].doc_string = "stays"
    x, y, inner = (helper.make_tensor_value_info(name, 1, [1 << 19]) for name in ("x", "y", "inner"))
    branch = helper.make_graph([helper.make_node("Neg", ["w2"], ["inner"])], "branch", [], [inner], [raw[2]])
    nodes = [
        helper.make_node("Constant", [], ["w1"], value=raw[1]),
        helper.make_node("Cast", ["w4"], ["narrow"], to=1),
        helper.make_node("If", ["flag"], ["chosen"], then_branch=branch, else_branch=branch),
        helper.make_node("Sum", ["x", "w0", "w1", "chosen", "w3", "narrow"], ["y"]),
    ]
    flag = helper.make_tensor_value_info("flag", onnx.TensorProto.BOOL, [])
    model = helper.make_model(helper.make_graph(nodes, "g", [x, flag], [y], [raw[0], listed, doubles]))
    onnx.save(model, path := tmp_path / "m.onnx")
    with path.open("rb") as stream:
        skimmed = without_weights.skim(stream, path.stat().st_size, with_digests=True)
    assert len(skimmed) < 2000 and reader.read(skimmed) == reader.read(path.read_bytes())

    (written,) = repo.program(path).edit(rename={"x": "image"}).save(tmp_path / "out").files
    model.graph.input[0].name = model.graph.node[-1].input[0] = "image"
    assert onnx.load(written).SerializeToString() == model.SerializeToString()
