"""The views that say the same in every format, against the live model."""

import re
from collections import Counter

import numpy as np
import pytest

from analyzer import DatabaseError, OpgraphError
from tests import oracle
from tests.conftest import EXAMPLES, ROOT
from tests.fabricate import Desc, Pir
from tests.onnx_models import save
from tests.oracle.zoo import MODELS
from tests.tools import FULL

VISION = list(MODELS)[:10] if FULL else ["resnet18", "lenet"]


def test_the_cookbook_gives_the_live_models_answers_in_every_format(repo, tmp_path):
    live, _ = (oracle.call(version, "every_layer.export", folder=tmp_path / version) for version in oracle.VERSIONS)
    paths = [tmp_path / version / f"net{oracle.SUFFIX[version]}" for version in oracle.VERSIONS]
    paths += oracle.call("3.3.1", "every_layer.to_onnx", paths=paths[:1], folder=tmp_path)
    batch_norm, layer_norm = map(float, np.float32(live["epsilons"]))
    expected = [
        [(live["parameters"],)],
        [("statistic", live["statistics"]), ("weight", live["parameters"] - live["statistics"])],
        [("input", "float32", [2, 3, 16, 16]), ("output", "float32", live["output"])],
        [(len(live["groups"]),)],
        list(Counter(live["groups"]).items()),
        [("conv2d", live["strides"][0]), ("conv2d_transpose", live["strides"][2])],
        [(shape,) for shape in live["filters"] if shape[2:] == [3, 3]],
        [(sum(count for _, count in live["linear"]) + 2,)],  # attention has two products without weights
        list(map(tuple, live["linear"])),
        [("conv2d_transpose",), ("relu",)],
        [("batch_norm", 1)],
        [("batch_norm", batch_norm), ("layer_norm", layer_norm)],
        [([live["window"]] * 2,)],
        [(1,)],
    ]
    section = (ROOT / "docs/guides/cookbook.md").read_text().split("\n## ")[1]
    for path in paths:
        program = repo.program(path)
        for query, answer in zip(re.findall(r"(?s)```sql\n(.*?)```", section), expected, strict=True):
            rows = [row[1:] for row in repo.rows(query).rows if row[0] == program.program_id]
            assert sorted(rows) == sorted(answer), (program.format, query)


@pytest.mark.parametrize("version", oracle.VERSIONS)
def test_parameter_counts_are_the_live_models(repo, tmp_path, version):
    def sizes(paths):
        query = "SELECT parameter_elements FROM program_summary WHERE program_id = ?"
        return [repo.rows(query, [repo.program(path).program_id]).rows[0][0] for path in paths]

    live, exports = oracle.call(version, "every_layer.sizes", names=VISION), oracle.exported(version, *VISION)
    assert sizes(exports) == live
    training = oracle.call(version, "every_layer.training_programs", folder=tmp_path, names=VISION)
    assert sizes(training[::2]) == sizes(training[1::2]) == live
    if version == "3.3.1":
        assert sizes(oracle.call(version, "every_layer.to_onnx", paths=exports, folder=tmp_path)) == live


def test_nearly_every_real_operand_has_a_role(corpus_repo):
    assert corpus_repo.rows("SELECT count(role) / count(*) FROM operands").rows[0][0] >= 0.99


def arguments(repo, path):
    query = "SELECT name, value, is_default FROM constant_arguments WHERE program_id = ?"
    return {name: rest for name, *rest in repo.rows(query, [repo.program(path).program_id]).rows}


def test_arguments_have_one_form_and_their_own_opsets_defaults(repo, tmp_path):
    graph = "g (float[1,2,8] x, float[2,2,3] w, float[4,4] m) => (float y) {{ y = {} }}"
    found = arguments(repo, save(tmp_path / "a.onnx", graph.format("Conv<pads = [1, 2]>(x, w)")))
    assert [found[name] for name in ("groups", "strides", "paddings")] == [["1", True], ["[1]", True], ["[1,2]", False]]
    assert repo.rows("SELECT kind, family FROM ops").rows == [("conv1d", "convolution")]
    found = arguments(repo, save(tmp_path / "b.onnx", graph.format("Gemm<transB = 1>(m, m)")))
    assert (found["transpose_x"], found["transpose_y"]) == (["false", True], ["true", False])
    for opset, axis in ((11, "[1,2]"), (13, "[2]")):
        path = save(tmp_path / f"{opset}.onnx", graph.format("Softmax(x)"), opsets=f'"": {opset}')
        assert arguments(repo, path) == {"axis": [axis, True]}
    p = Pir()
    p.op("concat", p.op("0.combine", p.data("x")), p.full(1, "int32"))
    assert arguments(repo, p.save(tmp_path / "c.json"))["axis"] == ["[1]", False]


@pytest.mark.parametrize(
    ("opset", "node", "axes"),
    [
        (11, "ReduceMean<axes = [-1, 0]>(x)", "[0,2]"),
        (18, "ReduceMean(x, last_first)", "[0,2]"),
        (18, "ReduceL2(x, last_first)", "[0,2]"),
        (11, "ReduceMean(x)", "[0,1,2]"),
        (18, "ReduceSum(x, none)", "[0,1,2]"),
        (18, "ReduceSum<noop_with_empty_axes = 1>(x)", "[]"),
        (18, "ReduceSum(x, fed)", None),
        (18, "ArgMax<axis = -2>(x)", "[1]"),
        (18, "Concat<axis = -1>(x, x)", "[2]"),
        (18, "Squeeze(x)", "[1]"),
        (18, "Unsqueeze(x, last_first)", "[0,4]"),
        (11, "Unsqueeze<axes = [-2, -1]>(x)", "[3,4]"),
        (18, "Softmax(unranked)", "[-1]"),
    ],
)
def test_an_axis_is_a_list_that_counts_from_zero(repo, tmp_path, opset, node, axes):
    text = f"""g (float[2,1,4] x, int64[1] fed, float[] unranked) => (float[] y)
        <int64[2] last_first = {{-1, 0}}, int64[0] none = {{}}> {{ y = {node} }}"""
    assert arguments(repo, save(tmp_path / "a.onnx", text, opsets=f'"": {opset}')).get("axis", [None])[0] == axes


def test_paddles_axes_have_that_form_too(repo, tmp_path):
    p = Pir()
    x = p.data("x", shape=[2, 3])
    p.op("sum", x, p.int_array([]))
    p.op("sum", x, p.int_array([-1]))
    p.op("unsqueeze", x, p.int_array([-2, -1]), shape=[2, 1, 3, 1])
    p.op("unsqueeze", x, p.int_array([0, 0]), shape=[1, 1, 2, 3])
    p.op("stack", p.op("0.combine", x, x), axis=-1, shape=[2, 3, 2])
    repo.ingest(p.save(tmp_path / "a.json"))
    found = repo.rows("SELECT value::INTEGER[] FROM constant_arguments WHERE name = 'axis' ORDER BY op_id").rows
    assert [axes for (axes,) in found] == [[0, 1], [1], [1, 3], [0, 1], [2]]


def test_every_sort_of_matrix_product_has_x_and_y(repo, tmp_path):
    text = """g (float[2,2] a, float[2,2] b, int8[2,2] i, int8[2,2] j) => (float y) {
        p = Gemm(a, b, a)  q = MatMulInteger(i, j)  y = com.microsoft.FusedMatMul(a, b) }"""
    d = Desc()
    d.op("fc", {"Input": d.feed("a"), "W": d.parameter("b"), "Bias": "a"}, {"Out": "y"})
    repo.ingest(save(tmp_path / "a.onnx", text, opsets='"": 18, "com.microsoft": 1'), d.save(tmp_path / "b"))
    query = """SELECT string_agg(operands.role, ' ' ORDER BY operands.role) FROM operands JOIN ops USING (op_id)
        WHERE family = 'matmul' GROUP BY op_id ORDER BY op_id"""
    assert [roles for (roles,) in repo.rows(query).rows] == ["bias x y", "x y", "x y", "bias x y"]


def test_a_total_that_lacks_a_part_is_null(repo, tmp_path):
    d = Desc()
    d.op("elementwise_add", {"X": d.parameter("known"), "Y": d.parameter("open", shape=(-1, 2))}, {"Out": "y"})
    repo.ingest(d.save(tmp_path / "yolo_v1.5"))
    query = "SELECT name, parameters, parameter_elements, unsized_parameters FROM program_summary"
    assert repo.rows(query).rows == [("yolo_v1.5", 2, None, 1)]


def test_macros_refuse_what_their_commands_do(repo, tmp_path):
    p = Pir()
    p.fetch(p.op("add", p.op("relu", x := p.data("x")), x))
    skip, loop = repo.program(p.save(tmp_path / "skip.json")), repo.program(EXAMPLES / "refinement_loop/model.json")
    for program, to, from_, cause in ((skip, "%3", ["%2"], "do not suffice"), (loop, "%21", [], "inside the body")):
        with pytest.raises(OpgraphError, match=cause):
            program.prune(to, from_)
        ids = [[program.value(to).value_id], [program.value(name).value_id for name in from_]]
        with pytest.raises(DatabaseError, match=f"in {program.name} .*{cause}"):
            repo.rows("SELECT count(*) FROM sliced_ops(?, ?)", ids)
    targets = [skip.value("%3").value_id, loop.value("%21").value_id]
    ((program_id, error),) = repo.rows(
        "SELECT program_id, error FROM sliced_ops(?) WHERE op_id IS NULL", [targets]
    ).rows
    assert program_id == loop.program_id and "the value %21 is inside" in error
    with pytest.raises(DatabaseError, match="%21"):
        repo.rows("FROM sliced_ops(?, strict := true)", [targets])
    for call, cause in (("differences(1, [9])", "no program 9"), ("shard_drops_of([1], ['w'])", "no variable")):
        with pytest.raises(DatabaseError, match=cause):
            repo.rows(f"FROM {call}")
