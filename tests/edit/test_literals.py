"""A new size is written only where the file shows what the model then computes. onnxruntime runs the results."""

from itertools import product

import numpy as np
import onnx
import pytest

from analyzer import NotFound, OpgraphError
from tests.onnx_models import run, save
from tests.tools import sampled

SCALARS = "int64 zero = {0}, int64 three = {3}, int64 back = {-1}, float n = {4}, float quarter = {0.25}"
LISTS = (
    "int64[1] first = {0}, int64[1] along = {1}, int64[1] two = {2}, int64[1] four = {4}, int64[1] end = {9999999999}"
)


def model(tmp_path, nodes, constants="", shape="1, 4, 5", **options):
    declared = ", ".join(filter(None, [SCALARS, LISTS, constants]))
    return save(tmp_path / "m.onnx", f"g (float[{shape}] x) => (y) <{declared}> {{ {nodes} }}", **options)


def answer(repo, path, shape, **how):
    """The input and the output of the model at that size."""
    new = repo.program(path).edit(inputs={"x": shape}, **how).save(path.with_name("new")).files[0]
    x = np.random.default_rng(0).standard_normal(shape, "float32")
    return x, run(new, {"x": x})["y"]


def numbers(count):
    return "{" + ", ".join(str(number + 1.5) for number in range(count)) + "}"


TOTAL, MEAN = "t = ReduceSum(x, along)", "m = ReduceMean(x, along)"
IN_DOUBT = {
    "position": ("y = Gather <axis = 1> (x, three)", "", "Gather, op 0, has the position 3"),
    "positions": ("y = Gather <axis = 1> (x, order)", "int64[4] order = {3, 2, 1, 0}", "position 3"),
    "start": ("y = Slice(x, two, end, along)", "", "Slice, op 0, has the position 2"),
    "end": ("y = Slice(x, first, two, along)", "", "has the end 2"),
    "step": ("y = Slice(x, first, end, along, step)", "int64[1] step = {3}", "has the step 3"),
    "written position": (
        "y = ScatterND(x, place, row)", f"int64[1, 2] place = {{0, 3}}, float[1, 5] row = {numbers(5)}", "position 3"
    ),
    "count": ("y, i = TopK <axis = 1> (x, four)", "", "TopK, op 0, has the count 4"),
    "parts": ("y, b, c, d = Split <axis = 1, num_outputs = 4> (x)", "", "number of parts 4"),
    "diagonal": ("y = Trilu(x, three)", "", "Trilu, op 0, has the position 3"),
    "padding": ("y = Pad(x, pads)", "int64[6] pads = {0, 0, 0, 0, 6, 0}", "padding 6"),
    "zeros behind": ("z = ConstantOfShape(s)  y = Concat <axis = 1> (x, z)", "int64[3] s = {1, 6, 5}", "length 6"),
    "divided sum": (f"{TOTAL}  y = Div(t, n)", "", "Div, op 1, applies the number 4"),
    "sum by any number": (f"{TOTAL}  y = Mul(t, k)", "float k = {0.142857}", "number 0.142857"),
    "scaled mean": (f"{MEAN}  y = Mul(m, n)", "", "Mul, op 1, applies the number 4"),
    "unbiased": (f"{MEAN}  y = Mul(m, k)", "float k = {1.3333333}", "number 1.33333"),
    "divided before": ("h = Mul(x, quarter)  y = ReduceSum(h, along)", "", "Mul, op 0, computes with the number 0.25"),
    "factor of a product": (
        "r = Squeeze(x, first)  y = Gemm <transA = 1, alpha = 0.25> (r, r)", "", "Gemm, op 1, applies the number 0.25"
    ),
    "tile": (f"{MEAN}  y = Tile(m, times)", "int64[3] times = {1, 4, 1}", "Tile, op 1, .* the literal 4"),
    "expand": (f"{MEAN}  y = Expand(m, s)", "int64[3] s = {1, 4, 5}", "Expand, op 1, makes an axis"),
    "broadcast back": (f"{MEAN}  y = Add(m, table)", f"float[4, 1] table = {numbers(4)}", "Add, op 1, makes an axis"),
    "constant output": ("y = Range(zero, limit, one)", "int64 limit = {4}, int64 one = {1}", "Range, op 0"),
    "pieces": ("y = Reshape(x, s)", "int64[4] s = {1, 2, 2, 5}", r"\[1, 3, 2, 5\] or \[1, 2, 3, 5\]"),
    "stacked frames": ("y = Reshape(x, s)", "int64[3] s = {1, 2, -1}", "the file does not say which"),
    "lengths of a cell": (
        "t = Transpose <perm = [1, 0, 2]> (x)  y = RNN <hidden_size = 1> (t, w, r, , lengths)",
        f"float[1, 1, 5] w = {numbers(5)}, float[1, 1, 1] r = {{3}}, int32[1] lengths = {{4}}",
        "lengths of its sequences",
    ),
    "scatter into zeros": (
        "i = ArgMax <axis = 1> (x)  u = ReduceMax(x, along)  y = ScatterElements <axis = 1> (zeros, i, u)",
        f"float[1, 4, 5] zeros = {numbers(20)}",
        "has an axis of the old size 4",
    ),
    "labels": (
        "r = Squeeze(x, first)  y = SoftmaxCrossEntropyLoss(r, labels)",
        "int64[4] labels = {0, 1, 2, 3}", "needs a size of 4",
    ),
    "one window": ("y = Reshape(x, s)", "int64[4] s = {1, 1, 4, 5}", "the file does not say which"),
    "rounds": (
        """y = Loop(count, , x) <body = b (int64 i, bool go, float[1, ?, 5] h) => (bool on, float[1, ?, 5] next)
        { on = Identity(go)  next = Tanh(h) }>""",
        "int64 count = {4}",
        "Loop, op 0, runs 4 times",
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", IN_DOUBT)
def test_a_literal_that_may_follow_the_length_is_refused_by_name(repo, tmp_path, name):
    nodes, constants, problem = IN_DOUBT[name]
    with pytest.raises(OpgraphError, match=problem):
        repo.program(model(tmp_path, nodes, constants)).edit(inputs="x=1,6,5")


SOUND = {
    "first": ("y = Gather <axis = 1> (x, zero)", "", lambda x: x[:, 0]),
    "last": ("y = Gather <axis = 1> (x, back)", "", lambda x: x[:, -1]),
    "all but the first": ("y = Slice(x, along, end, along)", "", lambda x: x[:, 1:]),
    "a feature": ("y = Gather <axis = 2> (x, three)", "", lambda x: x[:, :, 3]),
    "epsilon": (f"{TOTAL}  y = Add(t, e)", "float e = {0.00001}", lambda x: x.sum(1, keepdims=True) + 1e-5),
    "sum of features": ("t = ReduceSum(x, two)  y = Div(t, k)", "float k = {5}", lambda x: x.mean(2, keepdims=True)),
    "length from the shape": (
        f"{TOTAL}  s = Shape <start = 1, end = 2> (x)  k = Cast <to = 1> (s)  y = Div(t, k)",
        "",
        lambda x: x.mean(1, keepdims=True),
    ),
    "tiled back": (
        f"{MEAN}  t = Tile(m, times)  y = Sub(x, t)",
        "int64[3] times = {1, 4, 1}",
        lambda x: x - x.mean(1, keepdims=True),
    ),
}


@pytest.mark.parametrize("name", SOUND)
def test_a_literal_that_holds_at_any_length_stays(repo, tmp_path, name):
    nodes, constants, truth = SOUND[name]
    x, y = answer(repo, model(tmp_path, nodes, constants), [1, 6, 5])
    np.testing.assert_allclose(y, truth(x), atol=1e-5)


@pytest.mark.parametrize(
    ("nodes", "problem"),
    [
        ("y = MaxPool <kernel_shape = [8, 8], strides = [8, 8]> (x)", "MaxPool, op 0, has the window 8"),
        ("y = AveragePool <kernel_shape = [4, 4], strides = [4, 4]> (x)", "window 4"),
        ("y = Resize(x, , , doubled)", "makes an axis from the literal 16"),
        ("y = Resize(x, , , same)", r"\[1, 1, 12, 12\] or \[1, 1, 8, 8\]"),
    ],
)
def test_a_window_or_an_extent_that_may_follow_the_image_is_refused(repo, tmp_path, nodes, problem):
    path = model(tmp_path, nodes, "int64[4] doubled = {1, 1, 16, 16}, int64[4] same = {1, 1, 8, 8}", "1, 1, 8, 8")
    with pytest.raises(OpgraphError, match=problem):
        repo.program(path).edit(inputs="x=1,1,12,12")


@pytest.mark.parametrize("name", [0, "0", "op 0", "Gather, op 0", "Gather", "y"])
def test_an_op_is_kept_by_its_number_its_type_or_its_result(repo, tmp_path, name):
    x, y = answer(repo, model(tmp_path, IN_DOUBT["position"][0]), [1, 6, 5], keep=name)
    assert np.array_equal(y, x[:, 3])


def test_keeping_one_op_excuses_no_other(repo, opgraph, tmp_path):
    path = model(tmp_path, f"g = Gather <axis = 1> (x, three)  {TOTAL}  d = Div(t, n)  y = Add(g, d)")
    assert "Div (--keep 2)" in opgraph("edit", path, "--input", "x=1,6,5", status=2).stderr
    assert "Div, op 2" in opgraph("edit", path, "--input", "x=1,6,5", "--keep", 0, status=2).stderr
    opgraph("edit", path, "--input", "x=1,6,5", "--keep", 0, "--keep", 2)
    with pytest.raises(NotFound, match="Close matches: Gather"):
        repo.program(path).edit(inputs="x=1,6,5", keep="Gahter")


@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize("length", [3, "n"])
def test_a_length_of_one_returns_to_its_axis_after_a_flattened_linear(repo, tmp_path, batch, length):
    constants = f"int64[2] flat = {{{batch}, 2}}, int64[3] s = {{{batch}, 1, 2}}, float[2, 2] w = {{1, 0, 0, 1}}"
    nodes = "r = Reshape(x, flat)  h = Gemm(r, w)  b = Reshape(h, s)  y = CumSum(b, back)"
    path = model(tmp_path, nodes, constants, f"{batch}, 1, 2")
    new = repo.program(path).edit(inputs={"x": [batch, length, 2]}).save(tmp_path / "new").files[0]
    x = np.random.default_rng(0).random((batch, 3, 2), "float32")
    np.testing.assert_allclose(run(new, {"x": x})["y"], x.cumsum(2), rtol=1e-6)


@pytest.mark.parametrize(
    ("nodes", "constants"),
    [
        ("y = Reshape(x, s)", "int64[4] s = {1, 1, 1, 2}"),
        ("y = Reshape(x, s)", "int64[2] s = {1, 2}"),
        ("y = Add(x, positions)", "float[1, 1, 2] positions = {1, 2}"),
    ],
)
def test_what_a_length_of_one_hides_is_refused(repo, tmp_path, nodes, constants):
    with pytest.raises(OpgraphError, match="does not show"):
        repo.program(model(tmp_path, nodes, constants, "1, 1, 2")).edit(inputs="x=1,3,2")


@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize("copying", ["both = Concat <axis = 0> (x, x)", "both = Tile(x, times)"])
def test_two_views_of_a_batch_keep_their_samples_apart(repo, tmp_path, batch, copying):
    constants = f"int64[3] s = {{2, {batch}, 2}}, int64[2] times = {{2, 1}}"
    path = model(
        tmp_path, f"{copying}  r = Reshape(both, s)  y = ReduceSum <keepdims = 0> (r, first)", constants, f"{batch}, 2"
    )
    x, y = answer(repo, path, [3, 2], keep="Tile" if batch == 2 and "Tile" in copying else ())
    assert np.array_equal(y, 2 * x)


@pytest.mark.parametrize(
    ("nodes", "constants", "old", "new"),
    [
        ("y = LayerNormalization <axis = 1> (x, c)", f"float[2, 2] c = {numbers(4)}", "1, 2, 2", "1,3,3"),
        ("y = RMSNormalization(x, c)", f"float[2] c = {numbers(2)}", "1, 2, 2", "1,2,3"),
        ("y = PRelu(x, c)", f"float[2, 1] c = {numbers(2)}", "1, 2, 2", "1,3,2"),
        ("y = Gemm(x, w, c)", f"float[2, 1] w = {numbers(2)}, float[2, 1] c = {numbers(2)}", "2, 2", "3,2"),
        ("y = Attention(x, x, x, c)", f"float[2, 2] c = {numbers(4)}", "1, 1, 2, 4", "1,1,3,4"),
        ("y = DequantizeLinear(q, c)  q = Cast <to = 3> (x)", f"float[9] c = {numbers(9)}", "1, 9", "1,3"),
    ],
)
def test_an_operand_of_the_old_size_is_refused(repo, tmp_path, nodes, constants, old, new):
    path = model(tmp_path, nodes, constants, old, ir_version=10, opsets='"": 23')
    with pytest.raises(OpgraphError, match=r"needs a size of 2|needs its x_scale to be \[3\]"):
        repo.program(path).edit(inputs=f"x={new}")


def test_a_mask_that_is_the_same_for_each_sample_is_repeated(repo, tmp_path):
    mask = "float[2, 1, 2, 2] mask = {0, -9, 0, 0, 0, -9, 0, 0}"
    path = model(tmp_path, "y = Attention(x, x, x, mask)", mask, "2, 1, 2, 4", ir_version=10, opsets='"": 23')
    x, y = answer(repo, path, [3, 1, 2, 4])
    np.testing.assert_allclose(y[1:], run(path, {"x": x[1:]})["y"], atol=1e-6)


def test_a_resize_that_lists_its_axes_follows(repo, tmp_path):
    nodes = """h = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (x)
        r = Resize <axes = [2, 3]> (h, , , s)  y = Add(r, x)"""
    x, y = answer(repo, model(tmp_path, nodes, "int64[2] s = {8, 8}", "1, 1, 8, 8"), [1, 1, 12, 12])
    assert np.array_equal(y, x + x.reshape(1, 1, 6, 2, 6, 2).max((3, 5)).repeat(2, 2).repeat(2, 3))


OLD_OPSET_MODELS = {
    "reshape": ("int64[2] s = {2, 12}", "y = Reshape(x, s)"),
    "repeated token": ("float[2, 1, 4] token = {1, 2, 3, 4, 1, 2, 3, 4}", "y = Concat <axis = 1> (token, x)"),
    "numbered samples": ("int64[2] s = {6, 4}, int64[2] rows = {2, 5}", "r = Reshape(x, s)  y = Gather(r, rows)"),
}


@pytest.mark.parametrize(("name", "opset"), sampled(product(OLD_OPSET_MODELS, range(7, 12)), every=2))
def test_inserted_nodes_are_those_of_the_models_opset(repo, tmp_path, name, opset):
    text = "g (float[2, 3, 4] x) => (float[{}] y) <{}> {{ {} }}".format(
        "?, ?, ?" if "token" in name else "?, ?", *OLD_OPSET_MODELS[name]
    )
    path = save(tmp_path / "m.onnx", text, ir_version=4, opsets=f'"": {opset}')
    new = repo.program(path).edit(inputs="x=n,3,4").save(tmp_path / "new").files[0]
    onnx.checker.check_model(new, full_check=True)
    x = np.random.default_rng(0).random((5, 3, 4), "float32")
    assert np.array_equal(run(new, {"x": x})["y"][3:], run(path, {"x": x[3:]})["y"])
