"""What is a setting of an ONNX graph counts in `diff`, whatever its type and however it is stored."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from tests.analyses.test_diff import rows
from tests.fabricate import Desc, Pir
from tests.onnx_models import save

RESIZE = "g (float[1,1,2,2] x) => (float y) <float[4] s = {{1, 1, {0}, {0}}}> {{ y = Resize(x, , s) }}"
LEAKY = """g (float[8] x) => (float[8] y) {{ y = local.Leaky(x) }}
<domain: "local", opset_import: ["": 18]>
Leaky <slope: float = {}> (a) => (b) {{ b = LeakyRelu<alpha: float = @slope>(a) }}"""
BRANCH = """g (bool c) => (float y) {{ y = If(c) <
    then_branch = a () => (float u) {{ u = Constant<value_float = {}>() }},
    else_branch = b () => (float v) {{ v = Constant<value_float = {}>() }}> }}"""


@pytest.fixture
def changes(repo, tmp_path):
    def run(old, new, opsets=(18, 18)):
        paths = [
            save(tmp_path / f"{side}.onnx", text, opsets=f'"": {opset}, "local": 1')
            for side, text, opset in zip("ab", (old, new), opsets, strict=True)
        ]
        return rows(repo, *paths, columns=("name", "property", "old", "new"))

    return run


def test_scales_and_indices(changes):
    assert changes(RESIZE.format(2), RESIZE.format(4)) == [
        ("Resize", "scales", "[1.0,1.0,2.0,2.0]", "[1.0,1.0,4.0,4.0]")
    ]
    gather = "g (float[4] x) => (float[2] y) <int32[2] i = {{{}, 1}}> {{ y = Gather(x, i) }}"
    assert changes(gather.format(0), gather.format(3)) == [("Gather", "indices", "[0,1] int32", "[3,1] int32")]


def test_a_setting_in_external_data(repo, tmp_path):
    def write(folder, scale):
        (tmp_path / folder).mkdir(exist_ok=True)
        model = onnx.load(path := save(tmp_path / folder / "m.onnx", RESIZE.format(2)))
        model.graph.initializer[0].CopyFrom(numpy_helper.from_array(np.float32([1, 1, scale, scale]), "s"))
        onnx.save(model, path, save_as_external_data=True, location="data", size_threshold=0)
        return path

    old, new = write("old", 2), write("new", 2)
    assert repo.diff(old, new).empty
    new.with_name("data").write_bytes(np.float32([1, 1, 4, 4]).tobytes())
    assert list(repo.diff(old, new)["property"]) == ["scales"]


def test_an_opset_counts_where_it_changes_an_op(changes):
    graph = "g (float[2,3,4] x) => (float[2,3,4] y) {{ h = Add(x, x)  y = Softmax{}(h) }}"
    opset = ("Softmax", "opset", "1", "13")
    assert changes(graph.format(""), graph.format(""), (11, 13)) == [("Softmax", "axis", "1", "-1"), opset]
    assert changes(graph.format("<axis = 1>"), graph.format("<axis = 1>"), (11, 13)) == [opset]
    assert changes(graph.format(""), graph.format("<axis = -1>"), (11, 11)) == [("Softmax", "axis", "1", "-1")]
    assert changes(graph.format(""), graph.format("<axis = -1>"), (13, 18)) == []


def test_a_functions_default(changes):
    assert changes(LEAKY.format(0.25), LEAKY.format(0.5)) == [("local.Leaky", "slope", "0.25", "0.5")]


def test_which_branch_gives_which_constant(changes):
    assert changes(BRANCH.format(1.5, 2.5), BRANCH.format(2.5, 1.5))


def test_an_initializer_that_callers_could_override(repo, tmp_path):
    graph = "g (float[2] x{}) => (float[2] y) <float[2] w = {{1, 2}}> {{ y = Mul(x, w) }}"
    listed, fixed = save(tmp_path / "a.onnx", graph.format(", float[2] w")), save(tmp_path / "b.onnx", graph.format(""))
    assert list(repo.audit(fixed, against=listed, select="export-drift")["message"]) == ["The input w is gone."]
    assert repo.audit(listed, against=fixed, select="export-drift").empty


def test_what_was_not_compared_is_named(opgraph, tmp_path):
    graph = "g (float[2] x) => (float[2] y) <float[2] w = {{1, {}}}> {{ y = Mul(x, w) }}"
    result = opgraph("diff", save(tmp_path / "a.onnx", graph.format(2)), save(tmp_path / "b.onnx", graph.format(3)))
    assert result.stderr == "No differences in what was compared. Not compared: the numbers of the weights.\n"


def test_a_float_that_paddle_widened_is_no_drift(repo, tmp_path):
    def write(name, epsilon):
        p = Pir()
        p.fetch(p.op("layer_norm", p.data("x"), epsilon=epsilon))
        return p.save(tmp_path / name)

    narrow = write("a.json", {"#": "0.a_f32", "D": 1e-6})
    assert repo.diff(narrow, write("b.json", {"#": "0.a_f64", "D": float(np.float32(1e-6))})).empty
    assert len(repo.diff(narrow, write("c.json", {"#": "0.a_f64", "D": 1.00001e-6}))) == 1


def test_weights_that_changed_places(repo, tmp_path):
    def write(name, first, second):
        d = Desc()
        d.op("matmul_v2", {"X": d.feed("x"), "Y": d.parameter(first)}, {"Out": "h"})
        d.op("matmul_v2", {"X": "h", "Y": d.parameter(second)}, {"Out": "y"})
        d.fetch("y")
        return d.save(tmp_path / name)

    original = write("a", "linear_0.w_0", "linear_1.w_0")
    assert len(repo.diff(original, write("b", "linear_1.w_0", "linear_0.w_0"))) == 2
    assert repo.diff(original, write("c", "linear_1.w_0", "linear_2.w_0")).empty
