"""`--verify` says "the same" only of numbers that it has compared, and nothing else gets its name."""

import random

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from analyzer import NotFound, OpgraphError
from tests.onnx_models import run, save
from tests.tools import FULL

# It is 1 at the old batch of 2, so only a run at another shows the fault.
HALF_THE_BATCH = "size = Shape <end = 1> (x)  count = Cast <to = 1> (size)  k = Div(count, two)"


def model(tmp_path, nodes, constants="", shape="2, 4"):
    declared = ", ".join(filter(None, ["float two = {2}, int64[1] along = {1}", constants]))
    return save(tmp_path / "m.onnx", f"g (float[{shape}] x) => (y) <{declared}> {{ {nodes} }}")


def verdict(repo, path, feed=None, **how):
    (row,) = repo.program(path).edit(**how or {"rename": {"y": "z"}}).verify(feed=feed).to_dict("records")
    return row


def spoiled(repo, tmp_path, source, result, **options):
    """The verdict on a slice of one model whose file is then replaced by another."""
    (part := repo.program(model(tmp_path, source)).prune()).save(tmp_path / "cut")
    save(tmp_path / "cut.onnx", f"g (float[2, 4] x) => (y) <float two = {{2}}, int64[1] along = {{1}}> {{ {result} }}")
    return part.verify(**options).to_dict("records")[0]


@pytest.mark.parametrize(
    ("nodes", "constants"),
    [
        (f"r = Sqrt(x)  m = ReduceMean(r, along)  {HALF_THE_BATCH}  y = Mul(m, k)", ""),
        (f"{HALF_THE_BATCH}  z = Mul(x, k)  y = Add(z, mask)", "float mask = {0}"),
        (f"{HALF_THE_BATCH}  z = Mul(x, k)  y = Mul(z, tiny)", "float tiny = {1e-12}"),
    ],
)
def test_a_difference_is_found_behind_nans_and_in_tiny_numbers(opgraph, tmp_path, nodes, constants):
    path = model(tmp_path, nodes, constants, "2, 64")
    done = opgraph("edit", path, "--input", "x=4,64", "--verify", "-o", tmp_path / "new", status=1)
    assert "y: DIFFERENT at x=[4, 64] (sample by sample)" in done.stderr and not list(tmp_path.glob("new*"))


def test_a_mask_does_not_widen_the_tolerance(repo, tmp_path):
    path = model(
        tmp_path, f"{HALF_THE_BATCH}  z = Mul(x, k)  y = Add(z, mask)", "float[4] mask = {0, -1e9, -1e9, -1e9}"
    )
    assert verdict(repo, path, inputs="x=4,4")["is_same"] is False


@pytest.mark.parametrize(
    ("nodes", "reason"),
    [("n = Abs(x)  m = Neg(n)  y = Sqrt(m)", "not finite"), ("y = Sub(x, x)", "the same on all inputs")],
)
def test_numbers_that_prove_nothing_are_not_the_same(opgraph, tmp_path, nodes, reason):
    done = opgraph("prune", model(tmp_path, nodes), "--verify", "-o", tmp_path / "cut", status=2)
    assert "y: NOT COMPARED" in done.stderr and reason in done.stderr and not list(tmp_path.glob("cut*"))


def test_other_inputs_are_tried_until_the_numbers_are_finite(repo, tmp_path):
    assert verdict(repo, model(tmp_path, "l = Log(x)  y = ReduceSum(l)", shape="2, 64"))["is_same"] is True


def test_outputs_that_are_no_plain_numbers_of_the_inputs(repo, tmp_path):
    text = """g (float[2, 4] x) => (y, s, seq(float) pieces, string[2, 4] t) {
        y = Relu(x)  s = Shape(x)  pieces = SplitToSequence(x)  t = Cast <to = 8> (x) }"""
    assert repo.program(save(tmp_path / "m.onnx", text)).prune().verify()["is_same"].tolist() == [True] * 4


@pytest.mark.parametrize(
    ("result", "reason"),
    [
        ("y = Unsqueeze(x, along)", "its shape is [2, 1, 4] in place of [2, 4]"),
        ("y = Cast <to = 11> (x)", "its type is float64"),
        ("r = Sqrt(x)  y = Mul(r, r)", "elements differ"),
        ("y = Reshape(x, along)", "cut.onnx fails"),
    ],
)
def test_shapes_types_nans_and_failures_are_differences(repo, tmp_path, result, reason):
    row = spoiled(repo, tmp_path, "y = Identity(x)", result)
    assert row["is_same"] is False and reason in row["reason"]


@pytest.mark.quick
def test_the_tolerances_can_be_given(repo, tmp_path):
    halved = "y = Identity(x)", "y = Div(x, two)"
    assert spoiled(repo, tmp_path, *halved, rtol=0.6)["is_same"] is True
    assert spoiled(repo, tmp_path, *halved, rtol=0, atol=0.1)["is_same"] is False
    with pytest.raises(OpgraphError, match="--rtol takes a finite number"):
        spoiled(repo, tmp_path, *halved, rtol=float("nan"))


def test_it_says_where_it_compared_and_where_it_only_ran(opgraph, tmp_path):
    path, new = model(tmp_path, "y = Softmax(x)"), tmp_path / "new"
    fixed = opgraph("edit", path, "--input", "x=2,6", "--verify", "-o", new, status=2).stderr
    assert "NOT COMPARED" in fixed and "only run at x=[2, 6]" in fixed and not list(tmp_path.glob("new*"))
    opened = opgraph("edit", path, "--input", "x=b,n", "--verify", "-o", new).stderr
    assert "the same at x=[2, 4] and at x=[5, 4] (sample by sample)" in opened and "only run at x=[2, 8]" in opened


def test_samples_are_found_in_an_axis_that_has_the_batch_twice(repo, tmp_path):
    path = model(tmp_path, "n = Neg(x)  y = Concat <axis = 0> (x, n)")
    assert verdict(repo, path, inputs="x=40,4")["is_same"] is True


def test_sizes_that_the_original_refuses_are_named_and_a_feed_serves(opgraph, tmp_path):
    text = """g (float[1, past] p, float[1, length] x, float[1, total] mask) => (y) {
        both = Concat <axis = 1> (p, x)  keep = Squeeze(both)  all = Equal(keep, keep)
        joined = Compress <axis = 1> (both, all)  same = Concat <axis = 0> (joined, mask)  y = Relu(same) }"""
    command = "edit", save(tmp_path / "m.onnx", text), "--rename", "x=ids", "--verify", "-o", tmp_path / "new"
    assert "--feed" in opgraph(*command, status=2).stderr
    np.savez(feed := tmp_path / "feed.npz", p=np.ones((1, 2)), ids=[[1.0, 2, 3]], mask=np.ones((1, 5)))
    assert "the same at p=[1, 2], x=[1, 3], mask=[1, 5]" in opgraph(*command, "--feed", feed).stderr


def test_a_feed_that_does_not_fit_is_refused_with_the_cause(repo, tmp_path):
    path, x = model(tmp_path, "y = Relu(x)"), np.ones((2, 4))
    np.save(tmp_path / "one.npy", x)
    np.savez(tmp_path / "pickled.npz", x=np.array([{}]))
    for feed, cause in (
        ({}, "no array for x"),
        ({"x": x[0]}, r"is \[2, 4\], and the feed has \[4\]"),
        ({"x": x.astype(str)}, "do not fit"),
        (tmp_path / "one.npy", "no .npz file"),
        (tmp_path / "pickled.npz", "no .npz file of plain arrays"),
        (tmp_path / "gone.npz", "cannot read the feed"),
    ):
        with pytest.raises(OpgraphError, match=cause):
            verdict(repo, path, feed)
    with pytest.raises(NotFound, match="no such input"):
        verdict(repo, path, {"x": x, "arr_0": x})


def test_a_wrong_row_far_down_a_table_is_found(repo, tmp_path):
    source = onnx.load(path := save(tmp_path / "m.onnx", "g (int64[999] ids) => (y) { y = Gather(table, ids) }"))
    source.graph.initializer.append(numpy_helper.from_array(table := np.arange(200, dtype="float32")[:, None], "table"))
    onnx.save(source, path)
    (part := repo.program(path).prune()).save(tmp_path / "cut")
    source.graph.initializer[0].CopyFrom(numpy_helper.from_array(np.minimum(table, 190), "table"))
    onnx.save(source, tmp_path / "cut.onnx")
    assert part.verify()["is_same"].tolist() == [False]


def test_a_split_of_a_model_with_random_ops_is_the_same(opgraph, tmp_path):
    nodes = """a = Relu(x)  n = RandomNormalLike(a)  b = Add(a, n)  c = Tanh(b)  u = RandomUniformLike(c)  d = Mul(c, u)
        y = Dropout(d, rate, trains)"""
    path = model(tmp_path, nodes, "float rate = {0.5}, bool trains = {1}")
    assert "y: the same" in opgraph("split", path, "--at", "b", "--verify", "-o", tmp_path / "out").stderr


def layered_model(chance):
    """A few random layers on [2, 4, 4], whose output may be tiny, large or masked."""
    numbers, nodes, weights = np.random.default_rng(chance.randrange(2**32)), [], {}

    def add(op_type, *constants, **attributes):
        names = [f"w{len(weights) + place}" for place in range(len(constants))]
        weights.update(zip(names, map(np.float32, constants), strict=True))
        source = nodes[-1].output[0] if nodes else "x"
        nodes.append(helper.make_node(op_type, [source, *names], [f"v{len(nodes)}"], **attributes))

    layers = [
        lambda: add("MatMul", numbers.standard_normal((4, 4))),
        lambda: add("Add", numbers.standard_normal(4)),
        lambda: add("LeakyRelu", alpha=0.1),
        lambda: add("Elu", alpha=0.5),
        lambda: add("Softmax", axis=2),
        lambda: add("Transpose", perm=[0, 2, 1]),
        lambda: add("LayerNormalization", numbers.uniform(1, 2, 4), axis=2, epsilon=0.01),
        lambda: add("Sqrt"),
    ]
    for layer in [*layers[:3], *chance.choices(layers, k=3), layers[4]][:: chance.choice([1, -1])]:
        layer()
    chance.choice([lambda: add("Mul", 1e-9), lambda: add("Mul", 1e6), lambda: add("Add", [0, -1e9, -1e9, 0]), list])()
    ends = [
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [2, 4, 4])] for name in ("x", nodes[-1].output[0])
    ]
    graph = helper.make_graph(nodes, "g", *ends, [numpy_helper.from_array(w, name) for name, w in weights.items()])
    return helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 18)])


def spoil(model, chance):
    """Changes one weight, one attribute or one axis."""
    attributes = [attribute for node in model.graph.node for attribute in node.attribute]
    match chance.choice(["weight", "attribute", "axis"]):
        case "weight":
            tensor = chance.choice(model.graph.initializer)
            array = numpy_helper.to_array(tensor).copy()
            array.flat[chance.randrange(array.size)] *= chance.choice([1.02, 0, -1])
            tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))
        case "attribute":
            chance.choice([each for each in attributes if each.type == each.FLOAT]).f *= 1.5
        case "axis":
            axes = (each for node in model.graph.node if node.op_type == "Softmax" for each in node.attribute)
            chance.choice(list(axes)).i = chance.choice([0, 1])


def differ(source, result):
    """By ten times the default tolerance, on most of some inputs that verifying does not use."""
    inputs = np.random.default_rng(7).standard_normal((8, 2, 4, 4), "float32")
    old, new = (np.array([[*run(each, {"x": x}).values()] for x in inputs]) for each in (source, result))
    moving = np.abs(np.diff(old, axis=0))
    atol = 1e-3 * np.median(moving[moving > 0]) if (moving > 0).any() else 0
    return sum(not np.allclose(b, a, 1e-3, atol, equal_nan=True) for a, b in zip(old, new, strict=True)) > 4


def test_results_that_are_spoiled_at_random_are_never_the_same(repo, tmp_path):
    passed, differing = [], 0
    for seed in range(500 if FULL else 9):
        chance = random.Random(seed)
        onnx.save(source := layered_model(chance), path := tmp_path / f"{seed}.onnx")
        (part := repo.program(path).prune()).save(cut := tmp_path / f"cut_{seed}.onnx")
        spoil(result := onnx.load(cut), chance)
        onnx.save(result, cut)
        if differ(source, result):
            differing += 1
            passed += [seed] * bool(part.verify()["is_same"].fillna(False).all())
    print(f"{differing} of the spoiled results differ")
    assert differing > 6 and passed == []
