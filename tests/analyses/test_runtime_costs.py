"""The costs of onnxruntime's own ops and of classical models, and the reasons for an unknown one."""

import onnx
import pandas as pd
import pytest

from analyzer import OpgraphError
from tests import runtime_ops
from tests.analyses.test_wrong_sizes import model_of
from tests.onnx_models import save

pytestmark = pytest.mark.quick
OWN = '"": 18, "own": 1, "com.microsoft": 1'


def with_weights(path, node, arrays):
    """A model of one node, which holds all its operands but the first."""
    model, _ = model_of(node, arrays, runtime_ops.OPSETS)
    fed = "operand_1" if node.op_type == "GatherBlockQuantized" else "operand_0"
    for info in [info for info in model.graph.input if info.name != fed]:
        model.graph.initializer.append(onnx.numpy_helper.from_array(arrays[info.name], info.name))
        model.graph.input.remove(info)
    onnx.save(model, path)


def test_the_macs_and_parameters_of_each(repo, tmp_path):
    expected = {
        "MatMulNBits": (2 * 3 * 64 * 6, 64 * 6 + 6),
        "MatMulBnb4": (3 * 64 * 6, 64 * 6),
        "GatherBlockQuantized": (0, 5 * 64),
        "QMoE": (6 * 2 * (24 * 8 + 8 * 12), 4 * (24 * 8 + 8 * 12) + 6 * 4),  # and the stored choices of the router
        "LinearClassifier": (5 * 12, 12 + 3),
        "SVMRegressor": (5 * (1200 + 300), 1200 + 300 + 1),
        "TreeEnsembleRegressor": (None, 3 + 2),
    }
    for node, arrays in reversed([*runtime_ops.examples()]):
        if node.op_type in expected:
            with_weights(tmp_path / f"{node.op_type}.onnx", node, arrays)
    costs = repo.cost(tmp_path)
    assert {r.program: (None if pd.isna(r.macs) else r.macs, r.parameters) for r in costs.itertuples()} == expected
    assert costs["uncounted_ops"].sum() == 1 and "TreeEnsembleRegressor" in costs.attrs["notes"][0]
    for sql in ("SELECT name, parameter_elements FROM program_summary", "SELECT model, parameters FROM history"):
        assert dict(repo.rows(sql).rows) == {name: parameters for name, (_, parameters) in expected.items()}
    assert repo.cost(tmp_path, by="op")["parameters"].sum() == costs["parameters"].sum()


def test_a_note_names_the_first_op_that_lost_a_shape(repo, tmp_path):
    text = "g (float[2, 2] x) => (y) { a = Relu(x)  odd = own.Op(a)  b = Relu(odd)  y = MatMul(b, x) }"
    costs = repo.cost(save(tmp_path / "m.onnx", text, opsets=OWN))
    assert costs[["macs", "peak_bytes"]].isna().all(axis=None)
    assert [note.partition(". ")[2] for note in costs.attrs["notes"]] == [
        "The first unknown shape is that of odd, which own.Op gives."
    ] * 2


def test_a_size_that_only_a_run_can_tell_may_be_given(repo, tmp_path):
    text = """g (float[n, 4] x, bool[n] chosen) => (y) <float[4, 2] w = {1, 2, 3, 4, 5, 6, 7, 8}> {
        rows = Compress <axis = 0> (x, chosen)  y = MatMul(rows, w)
    }"""
    path = save(tmp_path / "m.onnx", text)
    assert "--dim compress__1=N" in repo.cost(path, dims="n=9").attrs["notes"][0]
    assert repo.cost(path, dims={"n": 9, "compress__1": 5})["macs"][0] == 40
    repo.cost(path)
    assert repo.rows("SELECT macs FROM costs_at('all', {'n': 9, 'compress__1': 5})").rows == [(40,)]
    with pytest.raises(OpgraphError, match="compress__2"):
        repo.cost(path, dims={"compress__2": 5})


def test_a_scaled_size_is_worked_out_in_float32(repo, tmp_path):
    text = """g (float[n] x) => (y) <float share = {%s}> {
        size = Shape(x)  real = Cast <to = 1> (size)  part = Mul(real, share)  whole = Floor(part)
        count = Cast <to = 7> (whole)  y = ConstantOfShape(count)
    }"""

    def length(share, **sizes):
        return repo.program(save(tmp_path / f"{share}.onnx", text % share)).shapes(dims=sizes)["dims"].iloc[-1]

    assert (length(0.7, n=100), length(0.5)) == (["70"], ["n//2"])
    # In float32, 100 * 0.53 is just under 53, so no formula in whole numbers holds.
    assert (length(0.53, n=100), length(0.53)) == (["52"], ["full_with_tensor__1"])


def test_an_op_of_the_runtime_needs_its_required_attributes(repo, tmp_path):
    text = "g (float[1, 2, 8] q) => (y) { y = com.microsoft.MultiHeadAttention(q, q, q) }"
    (message,) = repo.audit(save(tmp_path / "m.onnx", text, opsets=OWN), select="shape-mismatch")["message"]
    assert message.endswith("lacks its num_heads.")
