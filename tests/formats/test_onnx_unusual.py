"""ONNX that runtimes accept, though few exporters write it."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from analyzer import OpgraphError
from analyzer._formats.onnx import inference_process
from tests.onnx_models import all_values, run, save

pytestmark = pytest.mark.quick

LAYERS = """g (float[2] x) => (float[2] y) <float[2] w = {1, 2}, float[2] v = {3, 4}> {
    h = Mul(x, w)  r = Relu(h)  y = Add(r, v) }"""
FEEDS = {"x": np.float32([0.5, -1])}


@pytest.fixture
def layers(tmp_path):
    return onnx.load(save(tmp_path / "layers.onnx", LAYERS))


@pytest.fixture
def cut(repo, tmp_path):
    """Gives the slice, after checking it and its numbers."""

    def check(model, end, start=()):
        (path := tmp_path / "model.onnx").write_bytes(model.SerializeToString())
        written = repo.program(path).prune([end], list(start)).save(tmp_path / "cut").files[0]
        onnx.checker.check_model(written, full_check=True)
        values = all_values(path, FEEDS) if start else FEEDS
        whole = onnx.load(path, load_external_data=False)
        whole.graph.output.add(name=end)
        path.with_name("probe.onnx").write_bytes(whole.SerializeToString())
        np.testing.assert_array_equal(run(written, values)[end], run(path.with_name("probe.onnx"), FEEDS)[end])
        return onnx.load(written)

    return check


def test_external_data_without_a_length(cut, layers, tmp_path):
    (tmp_path / "data").write_bytes(np.float32([1, 2, 3, 4]).tobytes())
    tensor = layers.graph.initializer[0]
    tensor.ClearField("float_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value="data")
    assert list(numpy_helper.to_array(cut(layers, "r").graph.initializer[0])) == [1, 2]


def test_a_loop_before_opset_11_keeps_a_variable(cut, tmp_path):
    text = """g (float[2] x) => (float[2] last) <int64 n = {3}, bool go = {1}> {
        last, each = Loop(n, go, x) <body = b (int64 i, bool c, float[2] s) => (bool d, float[2] t, float[2] e) {
            d = Identity(c)  t = Tanh(s)  e = Sin(x) }> }"""
    sliced = cut(onnx.load(save(tmp_path / "loop.onnx", text, opsets='"": 10')), "each")
    assert "Tanh" not in onnx.printer.to_text(sliced)


def test_a_new_input_does_not_clash_with_a_name_in_a_body(cut, tmp_path):
    text = """g (float[2] x) => (float[2] y) <bool c = {1}> {
        a = If(c) <then_branch = p () => (float[2] u) { t = Sin(x)  u = Relu(t) },
                   else_branch = q () => (float[2] v) { v = Cos(x) }>
        t = Tanh(a)  y = Add(a, t) }"""
    sliced = cut(onnx.load(save(tmp_path / "if.onnx", text)), "y", ["t", "x"])
    assert [info.name for info in sliced.graph.input] == ["t", "x"]


def test_an_annotations_scale_is_kept_and_is_not_dead(cut, layers, repo, tmp_path):
    layers.graph.initializer.append(numpy_helper.from_array(np.float32([0.5, 0.25]), "scale"))
    layers.graph.quantization_annotation.add(tensor_name="h").quant_parameter_tensor_names.add(key="S", value="scale")
    assert "scale" in [tensor.name for tensor in cut(layers, "r").graph.initializer]
    assert repo.audit(tmp_path / "model.onnx", select=["dead-*", "unused-*"]).empty


def test_an_overridable_initializer_fixes_no_shape(cut, tmp_path):
    text = "g (float[2] x, int64[2] s) => (float[A,B] y) <int64[2] s = {1, 2}> { h = Reshape(x, s)  y = Neg(h) }"
    (output,) = cut(onnx.load(save(tmp_path / "open.onnx", text)), "h").graph.output
    assert [dim.dim_value for dim in output.type.tensor_type.shape.dim] == [0, 0]


def test_types_are_known_after_a_sparse_initializer(repo, layers, tmp_path):
    del layers.graph.initializer[0]
    values, indices = numpy_helper.from_array(np.float32([2]), "w"), numpy_helper.from_array(np.int64([1]))
    layers.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2]))
    onnx.save(layers, path := tmp_path / "sparse.onnx")
    assert tuple(repo.program(path).value("r").shape) == (2,)


def test_the_default_domain_spelled_out(cut, layers):
    layers.opset_import.append(helper.make_opsetid("ai.onnx", 18))
    layers.graph.node[0].domain = "ai.onnx"
    assert len(cut(layers, "y", ["h"]).graph.node) == 2


def test_a_function_has_its_own_opset(repo, tmp_path):
    text = """g (float[1,1,2,2] x, float[4] s) => (float y) { y = local.Grow(x, s) }
        <domain: "local", opset_import: ["": 10]> Grow (a, by) => (b) { b = Resize(a, by) }"""
    repo.ingest(save(tmp_path / "f.onnx", text, opsets='"": 18, "local": 1'))
    query = "SELECT slot FROM uses JOIN ops USING (op_id) WHERE op_type = 'Resize' ORDER BY uses.position"
    assert repo.rows(query).rows == [("X",), ("scales",)]


def test_unsorted_nodes_are_ordered_and_written_in_order(cut, layers, repo, tmp_path):
    layers.graph.node.reverse()
    assert [node.op_type for node in cut(layers, "r").graph.node] == ["Mul", "Relu"]
    query = "SELECT op_type FROM topological_order_of('all') JOIN ops USING (op_id) ORDER BY rank"
    assert repo.rows(query).rows == [("Mul",), ("Relu",), ("Add",)]


def test_a_true_cycle_is_refused(repo, tmp_path):
    path = save(tmp_path / "cycle.onnx", "g (float[2] x) => (float[2] y) { h = Add(x, y)  y = Relu(h) }")
    with pytest.raises(OpgraphError, match="cycle"):
        repo.program(path).prune().save(tmp_path / "cut")
    with pytest.raises(OpgraphError, match="cycle"):
        repo.rows("FROM topological_order_of('all')")


def test_a_killed_inference_process_is_not_held_against_the_model(repo, tmp_path):
    repo.ingest(save(tmp_path / "first.onnx", LAYERS.replace("Relu", "Neg")))
    for child in inference_process._children.values():
        child.process.kill()
    assert tuple(repo.program(save(tmp_path / "second.onnx", LAYERS)).value("r").shape) == (2,)
