"""New sizes, names and fixes of ONNX models, which onnxruntime then runs."""

import random
from itertools import product

import numpy as np
import onnx
import pytest

from analyzer import OpgraphError
from tests import oracle
from tests.edit.chaining import assert_close
from tests.onnx_models import random_model, run, save
from tests.tools import FULL, sampled

TWELVE = ", ".join(map(str, range(12)))
# Each is written for the batch B, and takes x of [B, 3, 4].
AT_ONE_BATCH = {
    "flatten": ("int64[2] s = {B, -1}", "y = Reshape(x, s)"),
    "one head": (
        "int64[4] heads = {B, 3, 1, 4}, int64[3] merged = {B, 3, 4}",
        "h = Reshape(x, heads)  t = Transpose <perm = [0, 2, 1, 3]> (h)  y = Reshape(t, merged)",
    ),
    "batch after length": (
        f"int64[2] rows = {{-1, 4}}, int64[3] back = {{3, B, 3}}, float[4, 3] w = {{{TWELVE}}}",
        "t = Transpose <perm = [1, 0, 2]> (x)  r = Reshape(t, rows)  m = MatMul(r, w)  b = Reshape(m, back)"
        "  y = Transpose <perm = [1, 0, 2]> (b)",
    ),
    "class token": (
        "float[1, 1, 4] token = {1, 2, 3, 4}, int64[3] s = {B, 1, 4}",
        "tokens = Expand(token, s)  y = Concat <axis = 1> (tokens, x)",
    ),
    "last token": (
        "int64[2] rows = {-1, 4}, int64[B] starts = {STARTS}, int64[1] across = {2}",
        "flat = Reshape(x, rows)  m = ReduceSum <keepdims = 0> (x, across)  last = ArgMax <axis = 1, keepdims = 0> (m)"
        "  places = Add(last, starts)  y = Gather(flat, places)",
    ),
    "tiled token": (
        "float[1, 1, 4] token = {1, 2, 3, 4}, int64[3] s = {B, 1, 1}",
        "tokens = Tile(token, s)  y = Concat <axis = 1> (tokens, x)",
    ),
    "the same places in each sample": (
        "int64[1, 1, 4] places = {0, 2, 1, 0}, int64[3] s = {B, 1, 4}, float[1, 1, 4] ones = {1, 1, 1, 1}",
        "p = Expand(places, s)  u = Expand(ones, s)  w = ScatterElements <axis = 1> (x, p, u)"
        "  g = GatherElements <axis = 1> (x, p)  y = Add(w, g)",
    ),
    "constant state": ("int64[3] s = {B, 2, 4}", "zeros = ConstantOfShape(s)  y = Concat <axis = 1> (zeros, x)"),
}  # fmt: skip


def batched(name, batch):
    constants, nodes = AT_ONE_BATCH[name]
    constants = constants.replace("STARTS", ", ".join(str(3 * k) for k in range(batch)))
    return f"g (float[B, 3, 4] x) => (y) <{constants}> {{ {nodes} }}".replace("B", str(batch))


def edited(repo, path, prefix, **how):
    return repo.program(path).edit(**how).save(prefix).files[0]


@pytest.mark.parametrize(("name", "batch", "new"), sampled(product(AT_ONE_BATCH, [1, 2], ["n", 5]), every=3))
def test_each_sample_keeps_its_numbers_at_another_batch(repo, tmp_path, name, batch, new):
    path, x = save(tmp_path / "m.onnx", batched(name, batch)), np.random.default_rng(0).random((5, 3, 4), "float32")
    made = run(edited(repo, path, tmp_path / "new", inputs={"x": [new, 3, 4]}), {"x": x})["y"]
    assert_close(made, [run(path, {"x": np.stack([sample] * batch)})["y"][0] for sample in x])


@pytest.mark.quick
def test_an_open_dimension_is_fixed_and_the_declared_shapes_follow(repo, tmp_path):
    path = save(tmp_path / "m.onnx", "g (float[n, 2] x) => (float[n, 2] y) { y = Relu(x) }")
    (output,) = onnx.load(edited(repo, path, tmp_path / "new", dims={"n": 3})).graph.output
    assert [dim.dim_value for dim in output.type.tensor_type.shape.dim] == [3, 2]


@pytest.mark.parametrize(
    ("nodes", "sizes", "blamed"),
    [
        ("y = Add(x, table)", [2, 5], "Add, op 0, needs a size of 3, and would get 5"),
        ("y = Add(x, table)", ["n", 3], "Add, op 0, needs a size of 2"),
        ("y = Gather(x, first)", [5, 3], "Gather, op 0, picks or mixes samples"),
        ("y = Slice(x, start, end)", ["n", 3], "Slice, op 0, ends at the old size of 2"),
    ],
)
def test_a_size_that_cannot_work_is_refused_at_its_op(repo, tmp_path, nodes, sizes, blamed):
    constants = "float[2, 3] table = {1, 2, 3, 4, 5, 6}, int64 first = {0}, int64[1] start = {0}, int64[1] end = {2}"
    path = save(tmp_path / "m.onnx", f"g (float[2, 3] x) => (y) <{constants}> {{ {nodes} }}")
    with pytest.raises(OpgraphError, match=blamed):
        repo.program(path).edit(inputs={"x": sizes})


@pytest.mark.parametrize(
    ("nodes", "sizes", "cause"),
    [
        ("y = Squeeze(x)", "n,1,3", "drops the axis"),
        ("y = Conv(x, filter)", "1,2,3", "needs a size of 1, and would get 2"),
    ],
)
def test_a_size_of_one_is_not_always_a_batch(repo, tmp_path, nodes, sizes, cause):
    path = save(tmp_path / "m.onnx", f"g (float[1, 1, 3] x) => (y) <float[1, 1, 1] filter = {{2}}> {{ {nodes} }}")
    with pytest.raises(OpgraphError, match=cause):
        repo.program(path).edit(inputs=f"x={sizes}")


@pytest.mark.parametrize(
    "nodes",
    [
        "r = Reshape(x, column)  y = Softmax <axis = 0> (r)",
        "r = Reshape(x, column)  y = LpNormalization <axis = 0> (r)",
        "r = Reshape(x, column)  y = CumSum(r, first)",
        "r = Reshape(x, column)  y, places = TopK <axis = 0> (r, one)  z = Add(y, r)",
        "y = Softmax <axis = 0> (x)",
        "m = ReduceMax(x)  n = Neg(m)  y = Div(x, n)",
        "t = Transpose(x)  g = MatMul(t, x)  y = MatMul(x, g)",
    ],
)
def test_a_batch_of_one_is_not_opened_if_its_samples_would_mix(repo, tmp_path, nodes):
    constants = "int64[2] column = {4, 1}, int64 first = {0}, int64[1] one = {1}"
    path = save(tmp_path / "m.onnx", f"g (float[1, 4] x) => (y) <{constants}> {{ {nodes} }}")
    with pytest.raises(OpgraphError, match="mix"):
        repo.program(path).edit(inputs="x=n,4")


def test_a_literal_past_an_op_without_a_rule_is_not_taken_on_trust(repo, tmp_path):
    text = "g (float[1, 4] x) => (y) <int64[2] s = {TARGET}> { h = own.Op(x)  y = Reshape(h, s) }"
    fixed, free = (
        repo.program(save(tmp_path / f"{k}.onnx", text.replace("TARGET", target), opsets='"": 18, "own": 1'))
        for k, target in enumerate(("1, -1", "0, -1"))
    )
    with pytest.raises(OpgraphError, match="Reshape, op 1, reads a tensor whose new shape is unknown"):
        fixed.edit(inputs="x=n,4", keep="own.Op")
    with pytest.raises(OpgraphError, match=r"own\.Op, op 0, .* what it demands of its operands is unknown.*--keep 0"):
        free.edit(inputs="x=n,4")
    assert "some shapes are unknown" in free.edit(inputs="x=n,4", keep=0).notes[0]


@pytest.mark.parametrize(("extent", "new"), [(4, 8), (5, 5)])
def test_a_resize_to_the_extent_of_an_earlier_tensor_follows_that(repo, tmp_path, extent, new):
    text = f"""g (float[1, 1, 4, 4] x) => (y) <int64[4] s = {{1, 1, {extent}, {extent}}}> {{
        h = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (x)
        y = Resize(h, "", "", s)
    }}"""
    path = edited(repo, save(tmp_path / "m.onnx", text), tmp_path / "new", inputs="x=2,1,8,8")
    assert run(path, {"x": np.zeros((2, 1, 8, 8), "float32")})["y"].shape == (2, 1, new, new)


def test_a_result_for_the_whole_batch_is_named(repo, tmp_path):
    path = save(tmp_path / "m.onnx", "g (float[1, 4] x) => (y) { y = ReduceMean(x) }")
    assert repo.program(path).edit(inputs="x=n,4").notes == ["ReduceMean, op 0, gives one result for all of n."]


def test_the_axis_that_a_reshape_leaves_free_takes_the_new_size(repo, tmp_path):
    path = save(tmp_path / "m.onnx", "g (float[1, 16, 2] x) => (y) <int64[4] s = {1, -1, 4, 2}> { y = Reshape(x, s) }")
    new = edited(repo, path, tmp_path / "new", inputs="x=3,32,2")
    assert run(new, {"x": np.zeros((3, 32, 2), "float32")})["y"].shape == (3, 8, 4, 2)


@pytest.mark.parametrize("length", [1, 3])
@pytest.mark.parametrize(
    "nodes",
    [
        "t = Transpose <perm = [1, 0, 2]> (x)  u = Transpose <perm = [1, 2, 0]> (x)"
        "  s = MatMul(t, u)  y = MatMul(s, t)",
        "y = RNN <hidden_size = 1> (x, w, r)",
    ],
)
def test_a_first_axis_that_the_model_works_along_is_not_verified_as_a_batch(repo, tmp_path, nodes, length):
    constants = "float[1, 1, 2] w = {1, 2}, float[1, 1, 1] r = {3}"
    path = save(tmp_path / "m.onnx", f"g (float[{length}, 1, 2] x) => (y) <{constants}> {{ {nodes} }}")
    edit = repo.program(path).edit(inputs="x=steps,1,2")
    edit.save(tmp_path / "new")
    assert edit.verify()["is_same"].tolist() == [True]


def test_indices_that_number_the_samples_follow_the_batch(repo, tmp_path):
    text = "g (float[2, 3] x) => (y) <int64[2, 1, 2] places = {0, 2, 1, 2}> { y = GatherND(x, places) }"
    x = np.arange(12, dtype="float32").reshape(4, 3)
    new = edited(repo, save(tmp_path / "m.onnx", text), tmp_path / "new", inputs="x=n,3")
    assert run(new, {"x": x})["y"].tolist() == x[:, 2:].tolist()


def test_names_change_inside_bodies_too(repo, tmp_path):
    model, feeds = random_model(1)
    onnx.save(model, path := tmp_path / "m.onnx")
    last = model.graph.output[-1].name
    new = edited(repo, path, tmp_path / "new", rename={"x": "y", "y": "x", last: "answer"})
    assert_close([run(new, {"x": feeds["y"], "y": feeds["x"]})["answer"]], [run(path, feeds)[last]])
    for names, cause in (({"x": "y"}, "already has"), ({"z": "a"}, "no input, output or dimension")):
        with pytest.raises(OpgraphError, match=cause):
            edited(repo, path, tmp_path / "bad", rename=names)
    assert not list(tmp_path.glob("bad*"))


FAULTS = {
    "dead-code": "g (float[2, 2] x) => (float[2, 2] y) <float[1] w = {1}> { d = Add(x, w)  y = Relu(x) }",
    "unused-input": "g (float[2, 2] x, float[1] u) => (float[2, 2] y) { d = Neg(u)  y = Relu(x) }",
    "frozen-dynamic-dim": "g (float[n, 2] x) => (float[?, ?] y) <int64[2] s = {1, 2}>"
    "{ r = Reshape(x, s)  y = Relu(r) }",
    "unsorted-nodes": "g (float[2, 2] x) => (float[2, 2] y) { y = Relu(a)  a = Identity(x) }",
    "training-mode-op": "g (float[2, 2] x) => (float[2, 2] y) <float p = {0.5}, bool t = {1}>"
    "{ d = Dropout(x, p, t)  y = Relu(d) }",
}  # fmt: skip


@pytest.mark.parametrize("rule", FAULTS)
def test_a_fix_ends_its_finding_and_a_second_run_changes_nothing(repo, tmp_path, rule):
    path, x = save(tmp_path / "m.onnx", FAULTS[rule]), np.float32([[1, -2], [3, 4]])
    is_in_all = len(repo.program(path).edit(fix="all").changes.query("cause == @rule")) > 0
    assert is_in_all == (rule not in ("unused-input", "training-mode-op"))
    new = edited(repo, path, tmp_path / "new", fix=rule)
    assert run(new, {"x": x})["y"].tolist() == [[1, 0], [3, 4]]
    assert repo.audit(new).empty and repo.program(new).edit(fix=[rule, "all"]).changes.empty
    assert repo.rows("SELECT origin_sha256 FROM programs WHERE name = 'new'").rows == [(repo.program(path).sha256,)]


def test_twins_share_one_tensor_and_local_paths_go(repo, tmp_path):
    model = onnx.load(
        path := save(tmp_path / "m.onnx", "g (float[512] x) => (float[512] y) { h = MatMul(x, a)  y = MatMul(h, b) }")
    )
    numbers = np.random.default_rng(0).random((512, 512), "float32")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(numbers, name) for name in "ab")
    model.graph.node[0].doc_string = 'File "/home/someone/net.py", line 3'
    onnx.save(model, path)
    new = edited(repo, path, tmp_path / "new", fix="all")
    assert b"someone" not in new.read_bytes() and [tensor.name for tensor in onnx.load(new).graph.initializer] == ["a"]
    assert_close(run(new, {"x": numbers[0]}).values(), run(path, {"x": numbers[0]}).values())


@pytest.mark.parametrize(
    "ends",
    ["(float[512] x, float[512, 512] b) => (float[512] y)", "(float[512] x) => (float[512] y, float[512, 512] b)"],
)
def test_a_twin_that_callers_may_replace_or_fetch_stays(repo, tmp_path, ends):
    model = onnx.load(path := save(tmp_path / "m.onnx", f"g {ends} {{ h = MatMul(x, a)  y = MatMul(h, b) }}"))
    numbers = np.random.default_rng(0).random((512, 512), "float32")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(numbers, name) for name in "ab")
    onnx.save(model, path)
    edit = repo.program(path).edit(fix="all")
    assert edit.changes.empty and "no safe fix" in edit.notes[0]


def test_a_dimension_does_not_take_the_name_of_another(repo, tmp_path):
    program = repo.program(save(tmp_path / "m.onnx", "g (float[a, b] x) => (float[a, b] y) { y = Relu(x) }"))
    assert len(program.edit(rename={"a": "b", "b": "a"}).changes) == 2
    with pytest.raises(OpgraphError, match="already has"):
        program.edit(rename={"a": "b"})


def test_missing_weights_are_not_taken_from_the_folder_of_the_result(repo, tmp_path):
    model = onnx.load(path := save(tmp_path / "m.onnx", "g (float[512] x) => (float[512] y) { y = Add(x, w) }"))
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(512, "float32"), "w"))
    onnx.save(model, path, save_as_external_data=True, location="weights")
    (tmp_path / "other").mkdir()
    (tmp_path / "weights").rename(tmp_path / "other" / "weights")
    with pytest.raises(OpgraphError, match="would load the unrelated one"):
        edited(repo, path, tmp_path / "other" / "new", rename={"x": "z"})


@pytest.mark.quick
def test_a_result_with_a_new_error_is_not_written(repo, tmp_path):
    text = """g (float[2, 1] x) => (float[2, 1] y, float[1] z) <float[1] one = {1}> {
        y, mean, variance = BatchNormalization <training_mode = 1> (x, one, one, one, one)
        z = Neg(mean)
    }"""
    with pytest.raises(OpgraphError, match="would have a new error"):
        edited(repo, save(tmp_path / "m.onnx", text), tmp_path / "new", fix="training-mode-op")
    assert not list(tmp_path.glob("new*"))


@pytest.mark.parametrize("seed", range(100 if FULL else 2))
def test_random_edits_of_random_models(seed, repo, tmp_path):
    (model, feeds), rng = random_model(seed), random.Random(seed)
    onnx.save(model, path := tmp_path / "m.onnx")
    names = {old: f"new_{old}" for old in rng.sample(["x", "y", model.graph.output[0].name], 2)}
    fix = rng.choice(["all", "dead-code"])
    if len(repo.audit(path, select="unused-input")):  # all tensors have one shape, so it seems to have been baked in
        fix = "unsorted-nodes"
    new = edited(repo, path, tmp_path / "new", rename=names, fix=fix)
    assert_close(
        run(new, {names.get(name, name): array for name, array in feeds.items()}).values(), run(path, feeds).values()
    )
    assert (fix == "unsorted-nodes" or repo.audit(new, select="dead-code").empty) and repo.program(new).edit(
        fix=fix
    ).changes.empty


def test_the_audit_ends_with_the_command_that_fixes(opgraph, tmp_path):
    save(tmp_path / "m.onnx", FAULTS["frozen-dynamic-dim"])
    command = opgraph("audit", "m.onnx", cwd=tmp_path).stdout.splitlines()[-1].split(": ")[1].split()[1:]
    assert (
        "Nothing was written" in opgraph(*command[:-2], cwd=tmp_path).stderr and not (tmp_path / "fixed.onnx").exists()
    )
    assert "y: the same" in opgraph(*command, "--verify", cwd=tmp_path).stderr


def test_fixing_all_leaves_the_corpus_readable_and_no_worse(corpus, repo, tmp_path):
    paths = repo.ingest(corpus).dropna(subset="program_id")["path"][:: 1 if FULL else 35]
    pairs = {path: str(edited(repo, path, tmp_path / str(k) / "m", fix="all")) for k, path in enumerate(paths)}
    findings = repo.audit([*pairs, *pairs.values()], ignore="weights-*").query("severity in ('error', 'warning')")
    rules = findings.groupby("path")["rule"].agg(set)
    assert {old: more for old, new in pairs.items() if (more := rules.get(new, set()) - rules.get(old, set()))} == {}
    for version, suffix in oracle.SUFFIX.items():
        own = [path for pair in pairs.items() for path in pair if pair[1].endswith(suffix)]
        errors = [answer["error"] for answer in oracle.call(version, "run.parse", paths=own)]
        assert [
            (path, new) for path, old, new in zip(own[::2], errors[::2], errors[1::2], strict=True) if new and not old
        ] == []


def test_real_exports_are_opened(repo, tmp_path):
    paths, refused = sampled(oracle.torch_exports("*.[12].onnx"), every=2), []
    for path in paths:
        program = repo.program(path)
        try:
            edit = program.edit(inputs={end.name: ["batch", *end.shape[1:]] for end in program.inputs})
        except OpgraphError as error:
            refused.append((path.name, str(error)))
        else:
            edit.save(tmp_path / "new")
            assert edit.verify()["is_same"].all(skipna=False), path
    print(len(paths), refused)
    assert len(refused) <= len(paths) / 10
