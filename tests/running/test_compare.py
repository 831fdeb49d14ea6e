"""`compare` on small ONNX models, each made to show one thing."""

import json
import os
import signal
import stat
import subprocess
import sys
import time

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from analyzer import OpgraphError, Repository, assert_matches
from tests.onnx_models import run, save
from tests.running import conversions

NET = """g (float[n, 8, 12, 12] x) => (float[n, 5] y) {
    c1 = Conv <pads = [1, 1, 1, 1], strides = [1, 1]> (x, w1)
    b1 = BatchNormalization <epsilon = 1e-5> (c1, gain, shift, shift, gain)
    r1 = Relu(b1)
    c2 = Conv <pads = [1, 1, 1, 1]> (r1, w2)
    sum = Add(c2, r1)
    r2 = Relu(sum)
    pooled = GlobalAveragePool(r2)
    flat = Flatten(pooled)
    y = MatMul(flat, w3)
}"""
WEIGHTS = {"w1": (16, 8, 3, 3), "gain": (16,), "shift": (16,), "w2": (16, 16, 3, 3), "w3": (16, 5), "w": (16, 16)}
FEED = {"x": np.random.default_rng(1).standard_normal((2, 8, 12, 12), "float32")}
ROWS = {"x": np.random.default_rng(2).standard_normal((4, 16), "float32")}


@pytest.fixture
def model(tmp_path):
    """Saves a graph with seeded weights, after some replacements in its text or changes of its weights."""

    def saved(name, text=NET, *replacements, **changes):
        for old, new in replacements:
            assert old in text
            text = text.replace(old, new)
        made, numbers = onnx.load(save(tmp_path / f"{name}.onnx", text)), np.random.default_rng(0)
        for weight, shape in WEIGHTS.items():
            array = numbers.uniform(0.5, 2, shape) if weight == "gain" else numbers.standard_normal(shape) / 4
            if f" {weight}" in text:
                made.graph.initializer.append(
                    numpy_helper.from_array(np.float32(changes.get(weight, np.copy)(array)), weight)
                )
        onnx.save(made, tmp_path / f"{name}.onnx")
        return tmp_path / f"{name}.onnx"

    return saved


def origins(frame):
    return {origin["old"]: origin["differences"] for origin in frame.attrs["origins"]}


@pytest.mark.parametrize(
    ("replacement", "expected"),
    [
        (("epsilon = 1e-5", "epsilon = 1e-2"), {"b1": ["epsilon is 0.01 in place of 1e-05"]}),
        (("r1 = Relu", "r1 = Sigmoid"), {"r1": ["Relu became Sigmoid"]}),
        (("[1, 1, 1, 1]> (r1", "[2, 2, 0, 0]> (r1"), {"c2": ["paddings is [2,0,2,0] in place of [1,1]"]}),
        (
            ("strides = [1, 1]", "strides = [2, 2]"),
            {"c1": ["strides is [2,2] in place of [1,1]", "the result is [2, 16, 6, 6] in place of [2, 16, 12, 12]"]},
        ),
    ],
)
def test_a_fault_is_named_once_with_what_differs(repo, model, tmp_path, replacement, expected):
    new = conversions.scrambled(model("new", NET, replacement), tmp_path / "scrambled.onnx")
    pairs = repo.compare(model("old"), new, FEED)
    assert origins(pairs) == expected and pairs.attrs["agree"] is False
    assert list(pairs.query("is_origin")["old"]) == list(expected)
    assert list(pairs.columns[:7]) == ["old", "new", "op_type", "layer", "error", "own_error", "is_origin"]


def test_independent_origins_come_in_order_and_consequences_have_no_error_of_their_own(repo, model):
    pairs = repo.compare(model("old"), model("new", w1=lambda w: 3 * w, w3=np.flipud), FEED).set_index("old")
    assert origins(pairs) == {"c1": ["the weight w1 is 3 times w1"], "y": ["the weight w3 is off by 1.3 from w3"]}
    assert pairs.loc["r2", "error"] > 1 and pairs.loc["r2", "own_error"] == 0


@pytest.mark.parametrize("level", ["EXTENDED", "ALL"])
def test_it_sees_through_folding_fusion_and_blocked_channels(repo, model, tmp_path, level):
    old = model("old")
    sound = repo.compare(old, conversions.optimized(old, tmp_path / "sound.onnx", level), FEED)
    assert sound.attrs["agree"] and not origins(sound) and {"r1", "r2"} <= set(sound["old"])
    spoiled = conversions.optimized(model("new", w1=np.flipud), tmp_path / "spoiled.onnx", level)
    ((name, differences),) = origins(repo.compare(old, spoiled, FEED)).items()
    assert name == "r1" and (level == "ALL" or any("from w1" in each for each in differences))


def test_it_sees_through_a_transposition(repo, model):
    old = model(
        "old", "g (float[4, 16] x) => (float[4, 16] y) { a = MatMul(x, w)  b = Tanh(a)  c = Exp(b)  y = Neg(c) }"
    )
    text = """g (float[4, 16] x) => (float[4, 16] y) {
        p = Gemm <transA = 1, transB = 1> ( w, x)  q = Softsign(p)  r = Exp(q)  s = Transpose(r)  y = Neg(s)
    }"""
    pairs = repo.compare(old, model("new", text), ROWS)
    assert {("a", "p"), ("b", "q"), ("c", "r")} <= set(zip(pairs["old"], pairs["new"], strict=True))
    assert origins(pairs) == {"b": ["Tanh became Softsign"]}


def test_factors_that_cancel_are_no_origin(repo, model):
    text = """g (float[4, 16] x) => (float[4, 4] y) <float one = {1.0}, float other = {0.81}> {
        a = MatMul(x, w)  b = Mul(a, one)  t = Transpose(b)  c = Mul(x, other)  d = MatMul(c, t)  e = Neg(d)  y = Sin(e)
    }"""
    new = model("new", text, ("{1.0}", "{0.9}"), ("{0.81}", "{0.9}"), ("Sin", "Cos"))
    assert origins(repo.compare(model("old", text), new, ROWS)) == {"y": ["Sin became Cos"]}


def test_a_mask_hides_no_fault_and_is_no_fault(repo, model, tmp_path):
    text = """g (float[4, 16] x, float[4, 16] mask) => (float[4, 16] y) <float low = {-3e38}> {
        a = MatMul(x, w)  m = Mul(mask, low)  scores = Add(a, m)  y = Softmax(scores)
    }"""
    old, feed = model("old", text), ROWS | {"mask": np.float32(ROWS["x"] > 1)}
    assert repo.compare(old, conversions.in_float16(old, tmp_path / "half.onnx"), feed).attrs["agree"]
    assert list(origins(repo.compare(old, model("new", text, ("Add(a, m)", "Sub(m, a)")), feed))) == ["scores"]


def test_an_overflow_that_the_processor_hides_is_an_origin(repo, model, tmp_path):
    old = model("old", "g (float[4, 16] x) => (float[4, 16] y) { a = Mul(x, x)  b = Neg(a)  y = Div(b, x) }")
    pairs = repo.compare(old, conversions.in_float16(old, tmp_path / "half.onnx"), {"x": ROWS["x"] * 300})
    assert not pairs.attrs["agree"] and list(origins(pairs)) == ["a"] and "not finite" in origins(pairs)["a"][0]


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_a_quantized_model_has_its_layers_ranked_and_timed(repo, model, tmp_path, form):
    old = model("old")
    sound = conversions.in_int8(old, tmp_path / "int8.onnx", [FEED], form)
    pairs = repo.compare(old, sound, FEED)
    assert pairs.attrs["agree"] and pairs.attrs["precisions"] == {"old": "float32", "new": "int8"}
    spoiled = onnx.load(sound)
    (scale,) = (tensor for tensor in spoiled.graph.initializer if tensor.name == "w2_scale")
    scale.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(scale) / 2, scale.name))
    onnx.save(spoiled, tmp_path / "spoiled.onnx")
    layers = repo.compare(old, tmp_path / "spoiled.onnx", FEED, by="layer")
    assert origins(layers) == {"c2": ["the scale w2_scale makes w2_quantized 0.5 times w2"]}
    assert layers["layer"][0] == "c2" and layers["old_seconds"].sum() > 0 and layers["new_seconds"].sum() > 0
    assert not layers.attrs["agree"]
    assert not repo.compare(old, sound, FEED, min_cosine=1).attrs["agree"]


TWO_INPUTS = "g (float[4, 16] a, float[4, 16] b) => (float[4, 16] y) { c = MatMul(a, w)  y = Sub(c, b) }"


def test_swapped_inputs_are_named_unless_only_their_order_paired_them(repo, model):
    old = model("old", TWO_INPUTS)
    swapped = repo.compare(old, model("new", TWO_INPUTS, ("(a, w)", "(b, w)"), ("(c, b)", "(c, a)")))
    assert origins(swapped) == {"a": ["the inputs are swapped"]} and not swapped.attrs["agree"]
    assert set(swapped.query("is_origin")["new"]) == {"a", "b"}
    renamed = repo.compare(
        old, model("renamed", TWO_INPUTS, ("] a, ", "] p, "), ("] b)", "] q)"), ("(a,", "(q,"), (" b)", " p)"))
    )
    assert renamed.attrs["agree"]
    assert renamed.attrs["inputs"] == [
        {"old": "b", "new": "p", "paired_by": "shape and type"},
        {"old": "a", "new": "q", "paired_by": "shape and type"},
    ]


@pytest.mark.parametrize(
    "arrange", [lambda x: {"x": x}, lambda x: {"x": x[:, None]}, lambda x: [{"x": r[None]} for r in x]]
)
def test_every_sample_is_used(repo, model, arrange):
    text = "g (float[1, 16] x) => (float[1, 16] y) <float top = {50}> { a = Min(x, top)  y = MatMul(a, w) }"
    rows = ROWS["x"].copy()
    rows[2, 3] = 40
    pairs = repo.compare(model("old", text), model("new", text, ("{50}", "{6}")), arrange(rows))
    assert pairs.attrs["samples"] == 4 and list(origins(pairs)) == ["a"] and not pairs.attrs["agree"]


def test_a_fault_inside_a_loop_is_found_and_reproduced(repo, model, tmp_path):
    text = """g (float[4, 16] x) => (float[4, 16] y) <int64 count = {3}, bool go = {1}> {
        y = Loop(count, go, x) <body = b (int64 i, bool c, float[4, 16] h) => (bool on, float[4, 16] next) {
            on = Identity(c)  a = MatMul(h, w)  next = Tanh(a)
        }>
    }"""
    pairs = repo.compare(model("old", text), model("new", text, ("Tanh", "Softsign")), ROWS, output=tmp_path / "out")
    assert origins(pairs) == {"next": ["Tanh became Softsign"]}
    assert conversions.reproduced_error(tmp_path / "out") > 0.1


def test_a_stage_agrees_with_its_source_both_ways(repo, model, tmp_path):
    old = model("old")
    repo.program(old).split(at=["r1", "r2"]).save(tmp_path / "stages")
    stage = tmp_path / "stages" / "stage_1.onnx"
    for pair in ((old, stage), (stage, old)):
        pairs = repo.compare(*pair, FEED)
        assert pairs.attrs["agree"] and [row["old"] for row in pairs.attrs["outputs"]] == ["r2"]
    assert list(origins(repo.compare(model("new", w2=np.flipud), stage))) == ["c2"]


def test_a_reproduction_is_small_and_shows_the_difference(repo, model, tmp_path):
    old, new, folder = model("old"), model("new", w2=np.flipud), tmp_path / "report"
    pairs = repo.compare(old, new, FEED, output=folder)
    assert [node.op_type for node in onnx.load(folder / "new.onnx").graph.node] == ["Conv"]
    assert conversions.reproduced_error(folder) == pytest.approx(pairs.attrs["origins"][0]["own_error"], rel=1e-4)
    (made,) = run(folder / "old.onnx", dict(np.load(folder / "old_inputs.npz"))).values()
    np.testing.assert_allclose(made, np.load(folder / "expected.npy"), atol=1e-5)
    assert "derive from the inputs" in (folder / "README.txt").read_text()
    with pytest.raises(OpgraphError, match="is in use"):
        repo.compare(old, new, FEED, output=folder)


def test_the_verdict_rests_on_numbers_that_can_show_a_fault(repo, model):
    text = "g (float[4, 16] x) => (int64[4, 1] y) { a = MatMul(x, w)  y = ArgMax <axis = 1> (a) }"
    same_classes = repo.compare(model("old", text), model("new", text, w=lambda w: 1.2 * w), ROWS)
    assert same_classes.attrs["outputs"][0]["agrees"] and not same_classes.attrs["agree"]
    nothing = model("nan", "g (float[4, 16] x) => (float[4, 16] y) { a = Sub(x, x)  y = Div(a, a) }")
    with pytest.raises(OpgraphError, match="nothing was compared"):
        repo.compare(nothing, nothing, ROWS)


def test_tolerances_decide_at_one_precision(repo, model):
    old, new = model("old"), model("new", w3=lambda w: w * 1.001)
    assert not repo.compare(old, new, FEED).attrs["agree"]
    assert repo.compare(old, new, FEED, rtol=0.01).attrs["agree"]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"feed": {"z": FEED["x"]}}, "no such input"),
        ({"feed": {"x": FEED["x"][:, :2]}}, r"is \[-1, 8, 12, 12\]"),
        ({"feed": []}, "one or more"),
        ({"dims": {"batch": 2}}, "batch"),
        ({"min_cosine": 2}, "from -1 to 1"),
        ({"python": {"old": "/no/python"}}, "no interpreter"),
        ({"by": "op"}, "tensor or layer"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(repo, model, options, complaint):
    with pytest.raises(OpgraphError, match=complaint):
        repo.compare(model("old"), model("new"), **options)
    assert repo.sql("FROM comparisons").empty


def test_models_with_other_inputs_cannot_be_compared(repo, model):
    with pytest.raises(OpgraphError, match="take different inputs"):
        repo.compare(model("old"), model("new", TWO_INPUTS))


def test_errors_are_stored_merged_and_removed_and_no_sketch_is(repo, model, tmp_path):
    old, new = model("old"), model("new", w2=np.flipud)
    pairs = repo.compare(old, new, FEED)
    stored = repo.sql("FROM compared_tensors ORDER BY position")
    assert list(stored["own_error"]) == list(pairs["own_error"]) and stored["message"].count() == 1
    assert repo.rows("SELECT run, new, agree FROM comparisons").rows == [(pairs.attrs["run"], str(new), False)]
    assert repo.sql("FROM duckdb_columns() WHERE column_name = 'by_axes'").empty
    with Repository(tmp_path / "other.duckdb") as other:
        other.merge(repo, repo)
        assert len(other.sql("FROM compared_tensors")) == len(pairs)
        assert list(other.remove_runs("old")["run"]) == [pairs.attrs["run"]]
    repo.remove(new)
    assert repo.sql("FROM compared_tensors").empty


def test_assert_matches_needs_no_database(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert_matches(model("old"), model("same"), FEED)
    with pytest.raises(AssertionError, match="origin: r2: Relu became Tanh"):
        assert_matches(model("old"), model("new", NET, ("r2 = Relu", "r2 = Tanh")), FEED)
    assert not list(tmp_path.glob("*.duckdb"))


def command(tmp_path, *arguments, **options):
    (scratch := tmp_path / "scratch").mkdir(exist_ok=True)
    line = [sys.executable, "-m", "analyzer", "compare", *map(str, arguments), "--db", str(tmp_path / "db.duckdb")]
    environment = os.environ | {"TMPDIR": str(scratch)}
    return subprocess.Popen(line, env=environment, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options)


def test_the_command_gives_rows_and_a_status(model, tmp_path):
    old, new = model("old"), model("new", w2=np.flipud)
    parted = command(tmp_path, old, new, "--dim", "n=3", "--format", "json")
    rows, said = parted.communicate()
    assert parted.returncode == 1 and [row["old"] for row in json.loads(rows) if row["is_origin"]] == ["c2"]
    assert "x=[3, 8, 12, 12]" in said and "Paired: 100%" in said
    failing = command(tmp_path, old, new, "--max-seconds", "0.01")
    assert "took over" in failing.communicate()[1] and failing.returncode == 2
    assert not list((tmp_path / "scratch").glob("opgraph*"))


def long_chain(model, name, length, width):
    steps = "  ".join(f"t{k + 1} = Sin(t{k})" for k in range(length))
    return model(name, f"g (float[{width}] t0) => (float[{width}] t{length}) {{ {steps} }}")


def test_temporary_tensors_are_private_and_go_with_ctrl_c(model, tmp_path):
    chain = long_chain(model, "chain", 3000, 10_000)
    process = command(
        tmp_path, chain, chain, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler)
    )
    while not (tensor := next((tmp_path / "scratch").glob("*/old/*.npy"), None)):
        assert process.poll() is None
        time.sleep(0.01)
    assert stat.S_IMODE(tensor.parents[1].stat().st_mode) == 0o700
    process.send_signal(signal.SIGINT)
    process.communicate()
    assert process.returncode not in (0, 1) and not list((tmp_path / "scratch").glob("opgraph*"))


@pytest.mark.skipif(sys.platform != "linux", reason="memory is limited only on Linux")
def test_activations_need_not_fit_in_memory(model, tmp_path):
    chain = long_chain(model, "chain", 120, 1_000_000)  # 480 MB of tensors
    process = command(tmp_path, chain, chain, "--max-memory", "400MB")
    assert "The models agree" in process.communicate()[1]


CLASSIFIER = """g (float[n, 16] x) => (float[n, 5] y) {
    h = MatMul(x, w)  a = Relu(h)  scores = MatMul(a, w3)  y = LogSoftmax(scores) }"""
MANY_ROWS = {"x": np.random.default_rng(3).standard_normal((64, 16), "float32")}


def with_an_outlier(weight):
    """Its first channel is far below 0 for positive inputs, so that a ReLU removes it."""
    return np.concatenate([np.full((16, 1), -300), weight[:, 1:]], axis=1)


def test_changed_classes_part_the_models_although_the_cosine_is_high(repo, model, tmp_path):
    old, feed = model("old", CLASSIFIER, w=with_an_outlier), {"x": np.abs(MANY_ROWS["x"])}
    about = repo.compare(old, conversions.in_int8(old, tmp_path / "int8.onnx", form="dynamic"), feed).attrs
    (output,) = about["outputs"]
    assert output["cosine"] > 0.85 and output["same_largest"] < 0.7 and not about["agree"]
    notes = " ".join(about["notes"])
    assert "error grows most at" in notes and "scale of w, which leaves 15 of its 16 channels" in notes


@pytest.mark.parametrize("factor", [0.1, 200])
def test_a_bad_calibration_is_named_at_the_first_quantizer(repo, model, tmp_path, factor):
    old = model("old")
    new = conversions.in_int8(old, tmp_path / "int8.onnx", [{"x": FEED["x"] * factor}])
    name, (difference,) = next(iter(origins(repo.compare(old, new, FEED)).items()))
    assert name == "x" and "the scale x_scale was calibrated for a range" in difference


def test_what_is_no_model_or_no_feed_is_refused_by_its_type(repo, model):
    with pytest.raises(OpgraphError, match="a ModelProto names no program"):
        repo.compare(onnx.load(model("old")), model("new"))
    with pytest.raises(OpgraphError, match="and not a generator"):
        repo.compare(model("old"), model("new"), (each for each in [FEED]))
