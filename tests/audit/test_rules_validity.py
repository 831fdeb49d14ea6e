"""invalid-onnx, cycle, unsorted-nodes, no-kernel, and rules that look into functions."""

import onnx
import pytest

from tests import auditing
from tests.auditing import onnx_model
from tests.oracle.onnx_runtime import refusals

found = auditing.found
RULES = ["invalid-onnx", "cycle", "unsorted-nodes", "undefined-value", "no-kernel", "format-not-readable"]
BRANCH = "y = If(c) <then_branch = t () => (float[2] a) {{ {} }}, else_branch = e () => (float[2] b) {{ b = Neg(x) }}>"


def model_of(body, opset=17, functions="", **fields):
    model = onnx_model(f"g (float[2] x, bool c, double[1, 1, 2] d) => (float[2] y) {{ {body} }}\n{functions}")
    model.opset_import[0].version = opset
    model.MergeFrom(onnx.ModelProto(**fields))
    return model


def function(body, head="f (a) => (b)"):
    return f'<domain: "local", opset_import: ["": 17, "local": 1]> {head} {{ {body} }}\n'


CASES = [
    (model_of("a = Add(x, y) y = Relu(a)"), "error: The graph has a cycle: Add reads y"),
    (model_of("y = Relu(a) a = Neg(x)"), "warning: Relu reads a before it is made"),
    (model_of(BRANCH.format("a = Relu(z) z = Abs(x)")), "error: Relu reads z before it is made"),
    (model_of("y = Relu(x) y = Neg(x)"), "error: Neg defines y a second time"),
    (model_of("y = ConcatFromSequence<axis=0>(lost)"), "error: Nothing defines lost"),
    (model_of("y = Add(x)"), "error: Add at opset 17 lacks its required input B"),
    (model_of("y = Concat(x)"), "error: Concat at opset 17 lacks its required attribute axis"),
    (model_of("y = Add(x, d)"), "error: Add needs operands of one type, but x is float32 and d is float64"),
    (model_of("a = Sqrt(c) y = Add(a, a)"), "error: Sqrt cannot take c, of bool, as its X"),
    (model_of("y = Not(c)"), "error: y is declared as float32, but Not gives bool"),
    (model_of("y = Concat<axis=0>(x, x)"), "warning: y is declared as float32[2], but Concat gives float32[4]"),
    (model_of("y = Transpose<perm=[1, 0]>(x)"), "error: Transpose of float32[2] is impossible"),
    (model_of("y = Gelu(x)"), "error: Gelu does not exist at opset 17. Export with opset 20 or later"),
    (model_of("y = LayerNormalization(x, x)", 14), "warning: LayerNormalization does not exist at opset 14"),
    (model_of("y = Softmax<axes=[0]>(x)"), "error: Softmax at opset 17 has no attribute axes"),
    (model_of("y = local.f(x)", 17, function("b = Not(a)")), "error: Not cannot take a, of float32"),
    (
        model_of("a = Conv(d, d) y = Relu(x)"),
        "has no kernel for Conv of float64 at opset 17 (1 op). It has one for float32",
    ),
    (model_of("a = local.f(d) y = Relu(x)", 17, function("b = Conv(a, a)")), "has no kernel for Conv of float64"),
    (model_of("h = Cast<to=10>(x) e = Erf(h) y = Cast<to=1>(e)"), None),
    (model_of("y = HardSwish(x)"), None),
]


def test_each_fault_is_named_once_and_is_an_error_if_onnxruntime_refuses_it(found):
    paths = [found.save(model) for model, _ in CASES]
    for (_, words), path, refusal in zip(CASES, paths, refusals(paths).values(), strict=True):
        findings = found(RULES, path, target="onnxruntime")
        assert [words in finding for finding in findings] == [True] * bool(words), (words, findings)
        assert any(finding.startswith("error") for finding in findings) == bool(refusal), (words, refusal)


@pytest.mark.parametrize("version", [40, 300])
def test_a_version_from_the_future_is_called_that(found, version):
    model = model_of("y = Relu(x)", ir_version=version)
    (finding,) = found("invalid-onnx", model)
    assert finding.startswith(f"not-checked: Its IR version {version} is newer than")


def test_the_older_runtime(found):
    model = model_of("y = Relu(x)", 23, ir_version=11)
    assert found("format-not-readable", model, target="onnxruntime") == []
    assert sorted(found("format-not-readable", model, target="onnxruntime-1.20.1")) == [
        "error: onnxruntime-1.20.1 does not read onnx of version 11, only up to 10.",
        "error: onnxruntime-1.20.1 takes ai.onnx up to opset 21, not 23.",
    ]


@pytest.mark.parametrize("is_on", [0, 1])
def test_a_function_gets_its_mode_from_its_caller(found, is_on):
    inner = function("p = Constant<value_float=0.5>() b = Dropout(a, p, t)", "f (a, t) => (b)")
    outer = function("i = Constant<value_int: int=@on>() t = Cast<to=9>(i) b = local.f(a, t)", "outer <on> (a) => (b)")
    by_operand = model_of(f"t = Constant<value=bool {{{is_on}}}>() y = local.f(x, t)", 17, inner)
    by_attribute = model_of(f"y = local.outer<on={is_on}>(x)", 17, inner + outer)
    assert [len(found("training-mode-op", model)) for model in (by_operand, by_attribute)] == [is_on, is_on]


@pytest.mark.parametrize(
    ("opset", "body", "count"),
    [
        (9, "y, m, v, a, b = BatchNormalization(x, x, x, x, x)", 1),
        (9, "y = BatchNormalization(x, x, x, x, x)", 0),
        (6, "y = Dropout(x)", 1),
        (6, "y = Dropout<is_test=1>(x)", 0),
        (7, "y = Dropout(x)", 0),
    ],
)
def test_old_forms_of_training_mode(found, opset, body, count):
    assert len(found("training-mode-op", model_of(body, opset))) == count


def test_a_file_is_checked_again_by_another_version_of_onnx(repo, tmp_path):
    model = onnx_model("g (float[2] x) => (float[2] y) { y = Relu <alpha = 1.0> (x) }")
    (path := tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    expected = list(repo.audit(path, select="invalid-onnx")["message"])
    repo._database.execute("DELETE FROM defects; DELETE FROM _internal._rule_results")
    repo._database.execute("UPDATE _internal._defect_checks SET checker = 'onnx 1.0'")
    assert expected and list(repo.audit(path, select="invalid-onnx")["message"]) == expected
