"""parameter-without-gradient, gradient-cut, no-gradient-op and dynamic-shape-gradient."""

import pytest

from analyzer import NotFound
from tests import auditing
from tests.conftest import EXAMPLES
from tests.fabricate import Desc, Pir

found = auditing.found

RULES = [
    "parameter-without-gradient",
    "gradient-cut",
    "no-gradient-op",
    "dynamic-shape-gradient",
    "parameter-not-optimized",
]
LOSS, SEED, BACKWARD = 256, 257, 1


def trained_on(p, *terms):
    total = p.op("sin", p.parameter("head"))
    for term in terms:
        total = p.op("add", total, term)
    p.fetch(total, "loss")
    return p


def detach(p, value):
    return p.op("share_data_", value, stop_gradient=True)


def training_step(weights, updated, **flags):
    """Each weight has a loss of its own."""
    d = Desc()
    for name in weights:
        d.var(name, persistable=True, **flags)
        loss = d.var(f"{name}_loss", shape=[], **({"stop_gradient": False} if flags else {}))
        d.op("mean", {"X": name}, {"Out": loss}, op_role=LOSS)
        d.op("fill_constant", {}, {"Out": f"{loss}@GRAD"}, op_role=SEED)
        d.op("mean_grad", {"X": name, "Out@GRAD": f"{loss}@GRAD"}, {"X@GRAD": f"{name}@GRAD"}, op_role=BACKWARD)
    d.var("rate", persistable=True)
    for name in updated:
        d.op("sgd", {"Param": name, "Grad": f"{name}@GRAD", "LearningRate": "rate"}, {"ParamOut": name})
    return d


def test_lost_gradients_are_reported_once_for_each_cause(found):
    p = Pir()
    p.parameter("spare")
    p.op("exp", p.parameter("aside"))
    hidden = detach(p, p.op("add", p.parameter("w"), p.parameter("b")))
    trained_on(p, p.op("cos", hidden, stop_gradient=True))
    assert sorted(found("parameter-without-gradient", p)) == [
        "error: No gradient for 1 parameter (aside): off the loss path. "
        "What is computed from it ends at pd_op.exp and does not reach the loss.",
        "error: No gradient for 1 parameter (spare): unused.",
        "error: No gradient for 2 parameters (b, w): cut by stop_gradient. pd_op.share_data_ detaches %6.",
    ]
    assert found("gradient-cut", p) == [
        "warning: The gradient is cut off from 2 parameters (b, w). pd_op.share_data_ detaches %6."
    ]


def test_a_branch_makes_a_note_and_zeros_an_error(found):
    p = Pir()
    x, sometimes, never = p.data("x"), p.parameter("sometimes"), p.parameter("never")
    go = p.op("greater_than", x, x, dtype="bool", stop_gradient=True)
    used, _ = p.branch(go, lambda: [p.op("sin", sometimes), p.op("sin", never)], lambda: [x, x], results=2)
    error, note = found("parameter-without-gradient", trained_on(p, used))
    assert error.startswith("error: No true gradient for 1 parameter (never). A branch or loop gives it")
    assert note == "note: Only some branches give a gradient to 1 parameter (sometimes)."


def test_a_gradient_that_no_optimizer_applies(found):
    flags = {"is_parameter": True, "stop_gradient": False}
    (finding,) = found(RULES, training_step("ab", "a", **flags))
    assert finding.startswith("warning") and "1 parameter (b)" in finding
    assert found(RULES, training_step("ab", "ab", **flags)) == []
    assert found(RULES, training_step("ab", "", **flags)) == []


def test_an_average_that_the_program_updates_is_silent(found):
    d = training_step("a", "a", is_parameter=True, stop_gradient=False)
    d.op("elementwise_add", {"X": d.parameter("average"), "Y": "a"}, {"Out": "average"})
    assert found(RULES, d) == []


def test_ordinary_cuts_are_silent(found):
    p = Pir()
    x, label, tied = p.data("x"), p.data("label"), p.parameter("tied")
    h = p.op("matmul", x, p.parameter("w"))
    straight_through = p.op("add", h, detach(p, p.op("subtract", p.op("round", h), h)))
    mask = p.op("cast", p.op("greater_than", h, label, stop_gradient=True), stop_gradient=True)
    backbone = p.op("matmul", x, p.parameter("backbone", trainable=False), stop_gradient=True)
    p.parameter("lstm_0.w_0")
    statistics = [p.parameter(name, trainable=False) for name in ("mean", "variance")]
    trained_on(
        p,
        straight_through,
        mask,
        detach(p, backbone),
        p.op("reshape", x, p.op("shape", h, dtype="int32", stop_gradient=True), stop_gradient=True),
        p.op("batch_norm", h, *statistics, p.parameter("scale"), p.parameter("shift"), results=6)[0],
        p.op("multiply", tied, detach(p, tied)),
        detach(p, p.op("matmul", x, p.parameter("teacher.w"))),
    )
    assert found(RULES, p) == []


def test_argmax_is_a_cut_and_floor_a_note(found):
    p = Pir()
    trained_on(p, p.op("argmax", p.parameter("w"), stop_gradient=True), p.op("floor", p.parameter("v")))
    assert found("gradient-cut", p) == [
        "warning: The gradient is cut off from 1 parameter (w). pd_op.argmax passes no gradient to its operand %1.",
        "note: The gradient of 1 parameter (v) may be useless. "
        "Its gradient passes through pd_op.floor, whose derivative is zero.",
    ]


def test_an_op_without_a_rule_is_an_error_even_beside_a_good_path(found):
    p = Pir()
    w = p.parameter("w")
    assert found(RULES, trained_on(p, w, p.op("fc", w), p.op("fc", w))) == [
        "error: pd_op.fc has no gradient rule (2 ops on the way to the loss)."
    ]


def test_ops_that_need_no_rule_are_silent(found):
    p = Pir()
    x, w = p.data("x"), p.parameter("w")
    p.op("fc", w)
    trained_on(p, w, p.op("fc", w, stop_gradient=True), p.op("fc", x), p.op("full_like", w, p.full(1)))
    assert found(RULES, p) == []


def test_the_backward_pass_of_a_training_program_is_not_differentiated(found):
    p = Pir()
    w, index = p.parameter("w"), p.full(0, "int64")
    loss = p.op("mean", w, p.int_array([]), shape=[])
    gradient = p.op("mean_grad", w, p.op("full_like", loss, p.full(1), shape=[]), p.int_array([]))
    p.op("array_read", p.op("tensor_to_array", w, gradient), index)
    assert found(RULES, p) == []


def test_dynamic_shapes_follow_the_rule_of_the_version(found):
    p = Pir()
    h = p.op("multiply", p.data("x", shape=[-1, 2]), p.parameter("w"), shape=[-1, 2])
    p.op("tan", h)
    trained_on(p, p.op("tan", h), p.op("exp", h), p.op("tan", p.parameter("static")), p.op("atan", h))
    assert found(RULES, p) == [
        "note: A dynamic dimension keeps Paddle 3 from decomposing the gradient of 2 ops: pd_op.atan, pd_op.tan."
    ]
    for version, count in ((2006002, 1), (3003001, 0)):
        d = Desc(version)
        d.op("elementwise_mul", {"X": d.feed("x", shape=[-1, 2]), "Y": d.parameter("w")}, {"Out": "loss"})
        d.fetch("loss")
        assert len(found("dynamic-shape-gradient", d)) == count


def test_missing_facts_are_not_checked(found):
    p = Pir()
    assert found(RULES, trained_on(p, p.op("3.mystery", p.parameter("w")))) == [
        "not-checked: The catalog does not say whether custom_op.mystery has a gradient rule "
        "(1 op on the way to the loss).",
        "not-checked: The gradient of 1 parameter (w) is unknown. "
        "The catalog does not say whether custom_op.mystery passes a gradient to %1.",
    ]
    assert [finding.split(":")[0] for finding in found(RULES, training_step("ab", "a"))] == ["not-checked"]


@pytest.mark.parametrize("name", ["classifier_pir/model.json", "dead_auxiliary_head/model.pdmodel"])
def test_an_export_has_no_loss_to_check(found, name):
    assert found(RULES, EXAMPLES / name) == []


def test_the_audit_can_be_given_a_loss(found):
    p = Pir()
    p.fetch(p.op("sin", p.parameter("w")), "scores")
    p.fetch(p.op("cos", detach(p, p.parameter("v"))), "other")
    assert found("parameter-without-gradient", p) == []
    (finding,) = found("parameter-without-gradient", p, loss="scores")
    assert "(v): off the loss path" in finding
    with pytest.raises(NotFound, match="scorez"):
        found("parameter-without-gradient", p, loss="scorez")


@pytest.mark.parametrize(("activation", "count"), [("softmax", 1), ("log_softmax", 0), ("relu", 0)])
def test_a_saved_softmax_before_its_loss(found, activation, count):
    p = Pir()
    logits = p.op(activation, p.op("matmul", p.data("x"), p.parameter("w")), axis=-1)
    _, losses = p.op("cross_entropy_with_softmax", logits, p.data("label", "int64"), results=2, use_softmax=True)
    p.fetch(p.op("mean", losses, shape=()), "loss")
    assert len(found("activation-before-loss", p)) == count


@pytest.mark.parametrize(("labels", "count"), [((-1,), 1), ((-1, 1), 0)])
def test_a_saved_loss_that_broadcasts(found, labels, count):
    p = Pir()
    predicted = p.op("matmul", p.data("x"), p.parameter("w"), shape=(-1, 1))
    p.fetch(p.op("mean", p.op("subtract", predicted, p.data("label", shape=labels)), shape=()), "loss")
    assert len(found("loss-broadcast", p)) == count
