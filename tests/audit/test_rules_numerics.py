"""float64-source, frozen-dynamic-dim, training-mode-op and missed-fusion."""

import pytest

from tests import auditing
from tests.auditing import onnx_model
from tests.fabricate import Desc, Pir

found = auditing.found

DOUBLE = {"dtype": "float64"}
STARTS = "warning: float64 starts at {}, in a program that is narrower elsewhere."


def narrow_chain(p):
    x = p.data("x")
    for _ in range(6):
        x = p.op("relu", x)
    return x


def test_only_the_source_of_float64_is_reported(found):
    p = Pir()
    p.fetch(p.op("add", p.op("exp", p.op("cast", narrow_chain(p), **DOUBLE), **DOUBLE), p.full(2, "float64"), **DOUBLE))
    assert found("float64-source", p) == [STARTS.format("pd_op.cast")]
    assert found("float64-source", p, target="paddle-lite")[0].startswith("error: float64 starts at pd_op.cast")


def test_a_constant_is_blamed_for_the_cast_that_promotion_adds(found):
    p = Pir()
    p.fetch(p.op("divide", p.op("cast", narrow_chain(p), **DOUBLE), p.full(2, "float64"), **DOUBLE))
    assert found("float64-source", p) == [STARTS.format("pd_op.full")]


def test_float64_inputs_and_parameters(found):
    p = Pir()
    entering = [p.op("cast", value) for value in (p.data("offset", "float64"), p.parameter("table", "float64"))]
    p.fetch(p.op("add", narrow_chain(p), p.op("add", *entering)))
    assert found("float64-source", p) == [STARTS.format("the input offset"), STARTS.format("the parameter table")]


def test_a_constant_that_is_cast_down_at_once_is_a_note(found):
    p = Pir()
    p.fetch(p.op("add", narrow_chain(p), p.op("cast", p.full(2, "float64"))))
    assert found("float64-source", p) == ["note: pd_op.full makes a float64 constant that is cast down at once."]
    assert found("float64-source", p, target="paddle-lite")[0].startswith("error")


def test_float64_in_onnx(found):
    model = onnx_model("g (float[2] x) => (double[2] y) { y = Cast <to = 11> (x) }")
    assert found("float64-source", model) == [STARTS.format("Cast")]


def test_a_program_that_is_float64_throughout_is_fine(found):
    p = Pir()
    summed = p.op("add", p.data("x", "float64"), p.full(1, "float64"), **DOUBLE)
    p.fetch(p.op("scale", summed, p.full(2), **DOUBLE))
    assert found("float64-source", p) == []


def test_float64_attributes_dead_values_and_int64_are_fine(found):
    p = Pir()
    x = narrow_chain(p)
    p.op("cast", x, **DOUBLE)
    p.parameter("unused", "float64")
    p.fetch(p.op("argmax", p.op("scale", x, p.full(2, "float64")), p.full(0), dtype="int64"))
    assert found("float64-source", p) == []


def reshaping(data_shape, target, input_shape=(-1, 8)):
    p = Pir()
    data = p.op("relu", p.data("x", shape=input_shape), shape=data_shape)
    p.fetch(p.op("reshape", data, p.int_array(target)))
    return p


def test_a_frozen_dimension_in_every_format(found):
    d = Desc()
    d.op("reshape2", {"X": d.feed("x", shape=[-1, 8])}, {"Out": "y"}, shape=[1, 8])
    d.fetch("y")
    model = onnx_model("g (float[N, 8] x) => (float[1, 8] y) <int64[2] to = {1, 8}> { y = Reshape(x, to) }")
    for program in (reshaping([-1, 8], [1, 8]), d, model):
        batch = "N" if program is model else "x_0"
        assert found("frozen-dynamic-dim", program) == [
            f"error: [{batch}, 8] is reshaped to [1, 8], so {batch} can only be 1."
        ]


def test_a_literal_batch_with_an_inferred_rest_is_a_note(found):
    assert found("frozen-dynamic-dim", reshaping([-1, 8], [1, -1])) == [
        "note: [x_0, 8] is reshaped to [1, -1], which mixes the samples of a batch."
    ]


@pytest.mark.parametrize(
    "arguments",
    [([-1, 8], [-1, 2, 4]), ([-1, 8], [0, 2, 4]), ([-1, 8], [2, 8], (2, 8))],
    ids=["inferred", "copied", "static input"],
)
def test_reshapes_that_freeze_nothing(found, arguments):
    assert found("frozen-dynamic-dim", reshaping(*arguments)) == []


def test_computed_shapes_and_weights_freeze_nothing(found):
    d = Desc()
    d.feed("x", shape=[-1, 8])
    d.op("shape", {"Input": "x"}, {"Out": d.var("size", "int32", [2])})
    d.op("reshape2", {"X": "x", "Shape": "size"}, {"Out": "y"}, shape=[1, 8])
    d.op("relu", {"X": d.parameter("w")}, {"Out": d.var("poorly_inferred", shape=[-1, 2])})
    d.op("reshape2", {"X": "poorly_inferred"}, {"Out": "z"}, shape=[4])
    d.fetch("y")
    assert found("frozen-dynamic-dim", d) == []


def with_op(op_type, /, fetch="y", **attributes):
    d = Desc()
    d.op(op_type, {"X": d.feed("x")}, {"Y" if "norm" in op_type else "Out": "y"}, **attributes)
    d.fetch(fetch)
    return d


RANDOM = "error: {} is in training mode at rate {}, so answers are random."
BY_BATCH = "error: {} is in training mode, so an answer depends on the rest of its batch."


def test_active_dropout(found):
    p = Pir()
    p.fetch(p.op("dropout", p.data("x"), 0, p.full(0.25), results=2, is_test=False)[0])
    assert found("training-mode-op", p) == [RANDOM.format("pd_op.dropout", 0.25)]
    assert found("training-mode-op", with_op("dropout", dropout_prob=0.25)) == [RANDOM.format("dropout", 0.25)]
    stacked = with_op("rnn", is_test=False, dropout_prob=0.25, num_layers=2)
    assert found("training-mode-op", stacked) == [RANDOM.format("rnn", 0.25)]


@pytest.mark.parametrize("flags", [{"is_test": False}, {"is_test": True, "trainable_statistics": True}])
def test_batch_statistics(found, flags):
    assert found("training-mode-op", with_op("batch_norm", **flags)) == [BY_BATCH.format("batch_norm")]


@pytest.mark.parametrize("flag", [0, 1])
def test_training_mode_in_onnx(found, flag):
    model = onnx_model(
        f"""g (float[2, 1] x) => (float[2, 1] z) <float[1] w = {{1}}, bool on = {{{flag}}}> {{
            y = BatchNormalization <training_mode = {flag}> (x, w, w, w, w)
            z = Dropout(y, , on)
        }}"""
    )
    expected = [BY_BATCH.format("BatchNormalization"), RANDOM.format("Dropout", 0.5)]
    assert found("training-mode-op", model) == expected * flag


def test_a_computed_rate_is_not_checked(found):
    p = Pir()
    p.fetch(p.op("dropout", p.data("x"), 0, p.data("rate"), results=2, is_test=False)[0])
    assert found("training-mode-op", p)[0].startswith("not-checked")


@pytest.mark.parametrize(
    ("op_type", "options"),
    [
        ("dropout", {"is_test": True}),
        ("dropout", {"is_test": False, "dropout_prob": 0.0}),
        ("dropout", {"is_test": False, "fetch": "x"}),
        ("rnn", {"is_test": False, "dropout_prob": 0.5, "num_layers": 1}),
        ("batch_norm", {"is_test": True, "use_global_stats": False}),
        ("batch_norm", {"is_test": 1}),
        ("batch_norm", {"is_test": False, "use_global_stats": True}),
        ("conv2d", {"is_test": False}),
    ],
)
def test_ops_that_are_not_in_training_mode(found, op_type, options):
    assert found("training-mode-op", with_op(op_type, **options)) == []


def test_training_and_monte_carlo_dropout_are_fine(found):
    training, sampling = with_op("dropout", is_test=False), with_op("dropout", is_test=False)
    training.op("sgd", {"Param": training.parameter("w"), "Grad": "y"}, {"ParamOut": "w"})
    sampling.op("dropout", {"X": "x"}, {"Out": "again"}, is_test=False)
    sampling.fetch("again")
    assert found("training-mode-op", training) == found("training-mode-op", sampling) == []


def conv_then_norm(p, x, weight=None, is_test=True):
    convolved = p.op("conv2d", x, weight or p.parameter(f"w{p.last_id}"))
    p.fetch(p.op("batch_norm", convolved, is_test=is_test))
    return convolved


def test_fusions_are_counted_with_their_near_misses(found):
    p = Pir()
    x = p.data("x")
    conv_then_norm(p, x)
    conv_then_norm(p, x)
    p.fetch(conv_then_norm(p, x))
    for name in "qkv":
        p.fetch(p.op("add", p.parameter(f"{name}_bias"), p.op("matmul", x, p.parameter(name))))
    assert found("missed-fusion", p) == [
        "note: 2 pairs of convolution and batch norm could be fused. "
        "1 pair of convolution and batch norm could be, but for another reader in between.",
        "note: 1 group of matmuls with one input could share a joined weight.",
        "note: 3 pairs of matmul and bias could be fused.",
    ]


def test_a_fusion_that_only_training_mode_prevents(found):
    p = Pir()
    conv_then_norm(p, p.data("x"), is_test=False)
    assert found("missed-fusion", p) == ["note: 1 pair of convolution and batch norm could be, but for training mode."]


def test_a_fusion_in_onnx(found):
    model = onnx_model(
        "g (float[2] x) => (float[2] z) <float[2, 2] w = {1, 2, 3, 4}, float[2] b = {1, 2}> "
        "{ y = MatMul(x, w) z = Add(y, b) }"
    )
    assert found("missed-fusion", model) == ["note: 1 pair of matmul and bias could be fused."]


def test_what_cannot_be_fused(found):
    p = Pir()
    x, shared = p.data("x"), p.parameter("shared")
    p.fetch(conv_then_norm(p, x))
    conv_then_norm(p, x, p.op("exp", p.parameter("computed")))
    conv_then_norm(p, x, shared)
    conv_then_norm(p, x, shared)
    outside = p.op("conv2d", x, p.parameter("outer"))
    p.fetch(p.branch(x, lambda: [p.op("batch_norm", outside, is_test=True)], lambda: [x]))
    p.fetch(p.op("add", p.op("matmul", x, p.parameter("residual")), x))
    assert found("missed-fusion", p) == []
