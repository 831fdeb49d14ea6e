"""Cuts and stages of ONNX models, which onnxruntime then chains."""

import itertools
import random

import numpy as np
import onnx
import pytest

from analyzer import OpgraphError
from analyzer._analyses.pruning import balanced_stages
from tests import oracle
from tests.edit.chaining import assert_close, manifest_of, through_onnxruntime
from tests.onnx_models import random_model, run, save
from tests.tools import FULL

X = {"x": np.arange(4, dtype="float32").reshape(2, 2) / 4}
WEIGHTS = "float[2, 2] w = {1, 2, 3, 4}, float[2, 4] wide = {1, 2, 3, 4, 5, 6, 7, 8}"
SKIP = f"""g (float[n, 2] x) => (float[n, 4] y) <{WEIGHTS}> {{
    a = MatMul(x, w)
    b = Relu(a)
    turned = Transpose(w)
    c = MatMul(b, turned)
    d = Add(c, a)
    y = MatMul(d, wide)
}}"""
DETECTOR = """g (float[1, 6, 4] x) => (int64[?, 3] found, float[1, 6, 4] boxes) <int64[1] most = {3}> {
    boxes = Sigmoid(x)
    scores = Transpose <perm = [0, 2, 1]> (x)
    found_first = NonMaxSuppression(boxes, scores, most)
    other_scores = Neg(scores)
    found_second = NonMaxSuppression(boxes, other_scores, most)
    found = Concat <axis = 0> (found_first, found_second)
}"""


@pytest.fixture
def skip(repo, tmp_path):
    return repo.program(save(tmp_path / "skip.onnx", SKIP))


def test_cuts_are_narrowest_first_with_the_cost_of_each_side(skip):
    cuts = skip.cuts(dims={"n": 2})
    columns = ["tensors", "bytes", "macs_before", "weight_bytes_before", "macs_after", "weight_bytes_after"]
    assert cuts[columns].values.tolist() == [
        [["a"], 16, 8, 16, 24, 48],
        [["d"], 16, 16, 16, 16, 32],
        [["a", "b"], 32, 8, 16, 24, 48],
        [["a", "c"], 32, 16, 16, 16, 32],
    ]
    assert skip.cuts()["bytes"].isna().all()


def test_a_cost_that_cannot_be_counted_is_missing_and_not_zero(repo, skip, tmp_path):
    custom = save(tmp_path / "custom.onnx", SKIP.replace("Relu", "own.Op"), opsets='"": 18, "own": 1')
    for program, sizes, cause in (
        (repo.program(custom), {"dims": "n=2"}, "Not counted"),
        (skip, {"inputs": "x=2,3"}, "fails at these sizes"),
    ):
        cuts, split = program.cuts(**sizes), program.split(at=["a"], **sizes)
        assert len(cuts) and cuts["macs_after"].isna().all() and cause in cuts.attrs["notes"][0]
        assert split.stages["macs"].isna()[1] and cause in split.notes[0]


def test_a_file_that_is_out_of_order_has_the_same_cuts(repo, skip, tmp_path):
    model = onnx.load(skip.path)
    model.graph.node.sort(key=lambda node: node.output[0], reverse=True)
    onnx.save(model, tmp_path / "shuffled.onnx")
    assert {*map(frozenset, repo.program(tmp_path / "shuffled.onnx").cuts()["tensors"])} == {
        *map(frozenset, skip.cuts()["tensors"])
    }


@pytest.mark.parametrize(
    ("how", "inputs", "weight_bytes"),
    [
        ({"at": ["a"]}, [["x"], ["a"]], [16, 48]),
        ({"at": ["d", "b"]}, [["x"], ["a", "b"], ["d"]], [16, 16, 32]),
        ({"parts": 2}, [["x"], ["d"]], [16, 32]),
        ({"parts": 2, "balance": "weights"}, [["x"], ["d"]], [16, 32]),
        ({"max_bytes": "32B"}, [["x"], ["d"]], [16, 32]),
        ({"max_bytes": "1 kB"}, [["x"]], [48]),
    ],
)
def test_each_way_gives_stages_with_only_their_own_weights(repo, skip, tmp_path, how, inputs, weight_bytes):
    rows = skip.split(**how, dims={"n": 2}).save(tmp_path / "out")
    assert (list(rows["inputs"]), list(rows["weight_bytes"]), rows["macs"].sum()) == (inputs, weight_bytes, 32)
    assert [
        sum(4 * np.prod(t.dims) for t in onnx.load(path).graph.initializer) for path in rows["path"]
    ] == weight_bytes
    assert_close(through_onnxruntime(tmp_path / "out", X), run(skip.path, X).values())
    origins = repo.sql("SELECT origin_sha256 FROM programs JOIN files USING (program_id) WHERE path LIKE '%/out/%'")
    assert list(origins["origin_sha256"]) == [skip.sha256] * len(rows) or len(rows) == 1


@pytest.mark.parametrize(
    ("how", "nearest"),
    [
        ({"max_bytes": 20}, "--max-bytes 32"),
        ({"parts": 9}, "--parts 5"),
        ({"parts": 0}, "--parts 1"),
        ({"at": ["turned"]}, "--at a"),
        ({"parts": 2, "at": ["a"]}, "one of --at"),
        ({"max_bytes": "much"}, "500MB"),
    ],
)
def test_a_request_that_cannot_be_met_names_the_nearest(skip, how, nearest):
    with pytest.raises(OpgraphError, match=nearest):
        skip.split(**how)


def test_a_shape_is_worked_out_again_or_passed_but_never_counted(repo, tmp_path):
    text = """g (float[n, 2] x) => (float[?, ?] y) {{
        a = Relu(x)
        size = Shape(a)
        b = {}
        y = Expand(b, size)
    }}"""
    for middle, inputs in (("Neg(a)", ["b"]), ("ReduceMax(a)", ["size", "b"])):
        program = repo.program(save(tmp_path / "m.onnx", text.format(middle)))
        assert sorted(program.cuts()["tensors"]) == [["a"], ["b"]]
        assert program.split(at=["b"]).save(tmp_path / "out")["inputs"][1] == inputs
        assert_close(through_onnxruntime(tmp_path / "out", X), run(program.path, X).values())


@pytest.mark.parametrize(
    "text",
    [
        """g (float[n, 2] x, float[n, 1] z) => (y) {
            p = Relu(x)  m = ReduceMean(p)  r = Add(z, m)  q = Neg(r)
            s = Shape(p)  c = Cast <to = 1> (s)  count = ReduceProd(c)  y = Div(q, count)
        }""",
        "g (float[n, 2] x, float[m, 1] z) => (float[n, 2] y, float[1, 2] r) { r = Relu(x)  y = Neg(r) }",
    ],
    ids=["one name for two sizes", "a stale output"],
)
def test_what_a_runtime_forgives_in_the_declarations_does_not_break_the_stages(repo, tmp_path, text):
    path, feeds = save(tmp_path / "m.onnx", text), {"x": np.ones((3, 2), "float32"), "z": np.ones((5, 1), "float32")}
    repo.program(path).split(at=["r"]).save(tmp_path / "out")
    assert_close(through_onnxruntime(tmp_path / "out", feeds), run(path, feeds).values())


def test_a_target_gets_the_fewest_runs(repo, tmp_path):
    program, x = (
        repo.program(save(tmp_path / "m.onnx", DETECTOR)),
        {"x": np.linspace(-2, 2, 24, dtype="float32").reshape(1, 6, 4)},
    )
    (tmp_path / "ops.txt").write_text("Sigmoid\nTranspose\nNeg\nConcat\n")
    rows = program.split(target=tmp_path / "ops.txt").save(tmp_path / "out")
    assert list(rows["is_supported"]) == [True, False, True]
    assert {node.op_type for node in onnx.load(rows["path"][1]).graph.node} == {"NonMaxSuppression"}
    assert_close(through_onnxruntime(tmp_path / "out", x), run(program.path, x).values())


def test_a_split_replaces_the_last_one_and_nothing_else(skip, tmp_path):
    skip.split(parts=3).save(folder := tmp_path / "out")
    (folder / "stage_7.onnx").write_text("mine")
    skip.split(parts=2).save(folder)
    assert sorted(path.name for path in folder.iterdir()) == [
        "manifest.json",
        "stage_0.onnx",
        "stage_1.onnx",
        "stage_7.onnx",
    ]
    assert all(f"stage {k}" in skip.draw(folder).dot for k in (0, 1))
    (folder / "manifest.json").write_text("{}")
    with pytest.raises(OpgraphError, match="not the manifest of a split"):
        skip.split(parts=2).save(folder)


@pytest.mark.parametrize("seed", range(300 if FULL else 3))
def test_every_cut_of_a_random_model_runs(seed, repo, tmp_path):
    model, feeds = random_model(seed)
    onnx.save(model, path := tmp_path / "m.onnx")
    program, expected = repo.program(path), run(path, feeds).values()
    cuts = list(program.cuts()["tensors"])
    for chosen in (cuts, cuts[:1]) if cuts else ():
        program.split(at=chosen).save(tmp_path / "out")
        assert len(manifest_of(tmp_path / "out")["stages"]) == len({*map(frozenset, chosen)}) + 1
        assert_close(through_onnxruntime(tmp_path / "out", feeds), expected, chosen)


@pytest.mark.parametrize("seed", range(100 if FULL else 4))
def test_a_search_finds_no_other_cut_at_one_tensor(seed, repo, tmp_path):
    rng, reads = random.Random(seed), {}
    for k in range(1, 12):
        reads[k] = [k - 1, rng.randrange(max(0, k - 3), k)] if rng.random() < 0.8 else [max(0, k - 2)] * 2
    nodes = "\n".join(f"v{k} = Add(v{a}, v{b})" for k, (a, b) in reads.items())
    program = repo.program(save(tmp_path / "m.onnx", f"g (float[2] v0) => (float[2] v11) {{ {nodes} }}"))

    def reaches_the_input(k, without):
        return k != without and (k == 0 or any(reaches_the_input(source, without) for source in reads[k]))

    found = {tensors[0] for tensors in program.cuts()["tensors"] if len(tensors) == 1}
    assert found == {f"v{k}" for k in range(1, 11) if not reaches_the_input(11, k)}


def test_a_search_finds_no_better_balance():
    for seed in range(300):
        rng = random.Random(seed)
        costs = [rng.randint(0, 9) for _ in range(8)]
        pieces = [{thing: costs[thing] for thing in rng.sample(range(8), 2)} for _ in range(7)]
        widths, count = [rng.randint(1, 5) for _ in range(6)], rng.randint(1, 5)

        def score(cuts, pieces=pieces, widths=widths):
            stages = [pieces[a + 1 : b + 1] for a, b in itertools.pairwise([-1, *cuts, 6])]
            heaviest = max(sum({k: v for piece in stage for k, v in piece.items()}.values()) for stage in stages)
            return heaviest, sum(widths[cut] for cut in cuts)

        chosen = balanced_stages.narrowest(pieces, widths, count, balanced_stages.lowest_limit(pieces, count))
        assert len(set(chosen)) == count - 1
        assert score(chosen) == min(map(score, itertools.combinations(range(6), count - 1)))


def test_prune_names_what_completes_a_cut(repo, tmp_path):
    text = "g (float[2] x) => (float[2] y) { h = Relu(x)  q = Sin(h)  k = Cos(h)  v = Neg(h)  y = Sum(q, k, v) }"
    program = repo.program(save(tmp_path / "m.onnx", text))
    with pytest.raises(OpgraphError, match=r"cut it too are h\. .*--complete"):
        program.prune(from_="q")
    assert [value.name for value in program.prune(from_="q", complete=True).inputs] == ["q", "h"]
    assert [value.name for value in program.prune(to="*").outputs] == ["h", "q", "k", "v", "y"]


def test_prune_takes_a_layer(repo):
    program = repo.program("examples/classifier_pir")
    part = program.prune(to="layer:Linear", from_="layer:Linear")
    assert [op for op in part.ops["op_type"] if op.startswith("pd_op")] == ["pd_op.matmul", "pd_op.add"]


def test_prune_takes_a_type_that_cannot_be_inferred_and_new_names(repo, tmp_path):
    text = "g (float[2] x) => (float[?] y) { h = com.vendor.Odd(x)  y = Relu(h) }"
    part = repo.program(save(tmp_path / "m.onnx", text, opsets='"": 18, "com.vendor": 1')).prune(from_="h")
    with pytest.raises(OpgraphError, match="--type"):
        part.save(tmp_path / "cut")
    saved = part.save(tmp_path / "cut", types="h=float32[?]", rename={"h": "features", "y": "out"})
    assert run(saved.files[0], {"features": np.float32([-1, 2, 3])})["out"].tolist() == [0, 2, 3]


def test_the_commands_and_verify(opgraph, tmp_path):
    path = save(tmp_path / "skip.onnx", SKIP)
    assert opgraph("cuts", path, "--dim", "n=2", "--format", "json").rows[0]["tensors"] == ["a"]
    done = opgraph("split", path, "--at", "a,b", "-o", tmp_path / "out", "--verify", "--format", "json")
    assert [row["inputs"] for row in done.rows] == [["x"], ["a", "b"]] and "y: the same" in done.stderr
    assert "y: the same" in opgraph("prune", path, "--from", "d", "-o", tmp_path / "cut", "--verify").stderr
    noisy = "g (float[9] x) => (float[9] y) <float p = {0.5}, bool t = {1}> { y = Dropout(x, p, t) }"
    done = opgraph("edit", save(path, noisy), "--fix", "training-mode-op", "-o", tmp_path / "m", "--verify", status=1)
    assert "DIFFERENT" in done.stderr
    odd = save(
        path,
        "g (float[2] x) => (float[2] y) { a = Relu(x)  y = com.example.Odd(a) }",
        opsets='"": 18, "com.example": 1',
    )
    assert "nothing was verified" in opgraph("prune", odd, "-o", tmp_path / "odd", "--verify", status=2).stderr
    paddle = opgraph("prune", "examples/classifier_pir", "-o", tmp_path / "p", "--verify", status=2)
    assert "needs paddle, which is not installed" in paddle.stderr


def test_real_exports_in_each_way(repo, tmp_path):
    (tmp_path / "ops.txt").write_text("Conv\nMatMul\nGemm\nAdd\nRelu\nConstant\nTranspose\nReshape\nMul\nGather\n")
    for path in oracle.torch_exports("*.open.onnx")[: None if FULL else 1]:
        program = repo.program(path)
        total = int(repo.cost(program)["weight_bytes"][0])
        for how in (
            {"at": [program.cuts()["tensors"].iloc[0]]},
            {"parts": 3},
            {"max_bytes": total * 19 // 20},
            {"target": tmp_path / "ops.txt"},
        ):
            (split := program.split(**how)).save(tmp_path / "out")
            assert len(split.stages) > 1 and split.verify()["is_same"].all(), (path, how)
