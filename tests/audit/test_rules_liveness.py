"""dead-code, unused-input and undefined-value."""

import random

import pytest

from tests import auditing
from tests.auditing import onnx_model
from tests.fabricate import Desc, Pir

pytestmark = pytest.mark.quick

found = auditing.found

NO_OUTPUTS = "not-checked: The program declares no outputs, so any value may be wanted."


def passing_through():
    p = Pir()
    x = p.data("x")
    p.fetch(p.op("relu", x))
    return p, x


def test_dead_code_is_one_finding_for_each_region(found):
    p, x = passing_through()
    fork = p.op("matmul", x, p.parameter("w"))
    p.op("tanh", fork)
    p.op("exp", fork)
    p.op("sin", x)
    assert found("dead-code", p) == [
        "warning: 3 ops that end in pd_op.exp reach no output, and keep 1 parameter (16 B) in the file.",
        "warning: pd_op.sin reaches no output.",
    ]


def test_unread_parameters_are_one_finding(found):
    d = Desc()
    d.fetch(d.feed("x"))
    for name in "abcd":
        d.parameter(name, shape=[1000])
    assert found("dead-code", d) == ["warning: Nothing reads 4 parameters (16.0 kB): a, b, c and 1 more."]


def test_unread_constants_are_a_note(found):
    p, _ = passing_through()
    p.op("exp", p.full(1))
    p.full(2)
    assert found("dead-code", p) == ["note: 3 ops make constants that no output needs."]


def test_a_dead_loop_is_one_region(found):
    p, x = passing_through()
    go = p.data("go", "bool")
    p.op("exp", p.loop(go, [p.op("sin", x)], lambda y: [go, p.op("tanh", y)]))
    assert found("dead-code", p) == ["warning: 5 ops that end in pd_op.exp reach no output."]


def test_dead_code_in_onnx(found):
    model = onnx_model("g (float[2] x) => (float[2] y) { y = Relu(x) z = Tanh(x) }")
    assert found("dead-code", model) == ["warning: Tanh reaches no output."]


@pytest.mark.parametrize("seed", range(6))
def test_regions_are_those_of_a_plain_walk(found, seed):
    chance = random.Random(seed)
    p, x = passing_through()
    region_of = {}
    for _ in range(80):
        operands = [chance.choice(list(region_of)) if region_of and chance.random() < 0.4 else x for _ in "ab"]
        made = p.op("add", *operands)
        region = {made}.union(*(region_of.get(operand, ()) for operand in operands))
        region_of |= dict.fromkeys(region, region)
    sizes = [len(region) for region in set(map(frozenset, region_of.values()))]
    counts = [finding.split()[1] for finding in found("dead-code", p)]
    assert sorted(1 if count == "pd_op.add" else int(count) for count in counts) == sorted(sizes)


def test_dead_code_spares_effects_auxiliary_results_and_metrics(found):
    p = Pir()
    x = p.data("x")
    y = p.op("layer_norm", x, 0, 0, results=3)[0]
    p.op("relu_", y)
    p.op("print", p.op("exp", x))
    p.op("all_reduce", p.op("sin", x))
    p.op("sgd_", p.parameter("w"), p.full(0.1), p.op("cos", x))
    p.op("accuracy", p.op("topk", x, p.full(1), results=2)[0], results=3)
    p.fetch(p.loop(p.op("isfinite", x), [y], lambda z: [p.op("isnan", z), p.op("tanh", z)]))
    assert found("dead-code", p) == []


def test_a_program_without_outputs_is_not_checked(found):
    p = Pir()
    p.op("relu", p.data("x"))
    assert found("dead-code", p) == found("unused-input", p) == [NO_OUTPUTS]


def test_unused_inputs(found):
    p, _ = passing_through()
    p.data("mask")
    p.op("exp", p.data("extra"))
    assert found("unused-input", p) == [
        "warning: Nothing reads the input mask, yet callers must feed it.",
        "warning: The input extra is read only by ops that reach no output.",
    ]


def test_an_unused_input_is_not_dead_code_too(found):
    d = Desc()
    d.fetch(d.feed("x"))
    d.feed("mask")
    assert (len(found("unused-input", d)), found("dead-code", d)) == (1, [])


def test_an_output_that_no_input_reaches(found):
    p, _ = passing_through()
    p.fetch(p.op("matmul", p.full(1), p.parameter("w")), "traced")
    assert found("unused-input", p) == ["warning: No input reaches the output traced, so it is the same on every run."]


def test_inputs_that_serve_as_shape_condition_or_capture_are_used(found):
    p = Pir()
    like, condition, captured = p.data("like"), p.data("condition", "bool"), p.data("captured")
    shaped = p.op("reshape", p.parameter("w"), p.op("shape", like))
    p.fetch(p.branch(condition, lambda: [p.op("exp", captured)], lambda: [shaped]))
    assert found("unused-input", p) == []


def test_random_and_metadata_outputs_need_no_input(found):
    p, _ = passing_through()
    p.fetch(p.op("matmul", p.op("gaussian", p.int_array([2, 2])), p.parameter("w")))
    p.fetch(p.op("scale", p.parameter("anchors"), p.full(1)))
    p.fetch(p.full(3))
    assert found("unused-input", p) == []


def test_an_initializer_that_is_listed_as_an_input_is_no_input(found):
    model = onnx_model("g (float[2] x, float[2] w) => (float[2] y) <float[2] w = {1, 2}> { y = Relu(x) }")
    assert found("unused-input", model) == []


def test_an_undefined_value_is_reported_once(found):
    d = Desc()
    d.feed("x")
    d.op("elementwise_add", {"X": "x", "Y": d.var("lost")}, {"Out": "y"})
    d.op("elementwise_mul", {"X": "y", "Y": "lost"}, {"Out": "z"})
    d.fetch("z")
    d.fetch("never")
    assert found("undefined-value", d) == [
        "error: Nothing defines lost, which elementwise_add reads.",
        "error: Nothing defines never, which is an output.",
    ]


def test_dangling_ids_in_pir(found):
    p, x = passing_through()
    p.fetch(p.op("exp", 77))
    p.fetch(p.branch(x, lambda: [88], lambda: [x]))
    assert found("undefined-value", p) == [
        "error: Nothing defines %77, which pd_op.exp reads.",
        "error: Nothing defines %88, which cf.yield reads.",
    ]


def test_an_undefined_value_in_onnx(found):
    model = onnx_model("g (float[2] x) => (float[2] y) { y = Add(x, lost) }")
    assert found("undefined-value", model) == ["error: Nothing defines lost, which Add reads."]


def test_values_that_only_look_undefined(found):
    d = Desc()
    d.feed("x")
    d.feed("go", "bool")
    for name in ("in_branch", "carried"):
        d.var(name)
    d.var("array", kind="tensor_array")
    with d.body("conditional_block", "go"):
        d.op("assign", {"X": "x"}, {"Out": "in_branch"})
    with d.body("while", "go"):
        d.op("sum", {"X": ["x", "carried", "@EMPTY@"]}, {"Out": "carried"})
        d.op("write_to_array", {"X": "carried", "I": "x"}, {"Out": "array"})
    d.op("lod_array_length", {"X": d.var("empty", kind="tensor_array")}, {"Out": "length"})
    d.op("sum", {"X": ["in_branch", "carried", d.parameter("w")]}, {"Out": "y"})
    d.op("relu_grad", {"Out": "y", "Out@GRAD": d.var("y@GRAD")}, {"X@GRAD": "x@GRAD"})
    d.fetch("y")
    assert found("undefined-value", d) == []


def test_a_loader_supplies_its_own_queue(found):
    d = Desc()
    queue, reader = d.var("lod_tensor_blocking_queue_0", kind="raw"), d.var("reader", kind="reader")
    d.op("create_py_reader", {"blocking_queue": queue}, {"Out": reader})
    d.op("read", {"Reader": reader}, {"Out": "x"})
    d.fetch("x")
    assert found("undefined-value", d) == []


def test_a_persistable_that_a_live_op_writes_is_no_unread_parameter(found):
    d = Desc()
    d.op("rnn", {"Input": d.feed("x")}, {"Out": "y", "DropoutState": d.var("state", "uint8", persistable=True)})
    d.fetch("y")
    assert found("dead-code", d) == []
