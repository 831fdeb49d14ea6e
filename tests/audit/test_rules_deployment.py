"""The rules that need a target or an earlier export."""

import pytest

from analyzer import OpgraphError
from tests import auditing
from tests.auditing import onnx_model
from tests.fabricate import Desc, Pir

found = auditing.found

LITE, CONVERTER = {"target": "paddle-lite"}, {"target": "paddle2onnx"}


def chain(*op_types, shape=(2, 2), **attributes):
    d = Desc()
    last = d.feed("x", shape=shape)
    for op_type in op_types:
        d.op(op_type, {"X": last}, {"Out": (last := f"{last}+")}, **attributes)
    d.fetch(last)
    return d


def pir_chain(*op_types, version=4, **attributes):
    p = Pir(version)
    last = p.data("x")
    for op_type in op_types:
        last = p.op(op_type, last, **attributes)
    p.fetch(last)
    return p


def test_one_finding_for_each_missing_op_type_in_any_block(found):
    d = chain("lgamma", "lgamma", "relu")
    with d.body("conditional_block", "x"):
        d.op("erfinv", {"X": "x"}, {"Out": "unread"})
    assert found("unsupported-op", d, **CONVERTER) == [
        "error: paddle2onnx-2.1.0 lacks lgamma (2 ops, live).",
        "error: paddle2onnx-2.1.0 lacks erfinv (1 op, dead).",
    ]


@pytest.mark.parametrize("target", ["paddle2onnx", "paddle-lite", "paddle-inference-2.6.2"])
def test_names_and_structure_are_no_missing_ops(found, target):
    p = Pir()
    x = p.op("batch_norm_", p.op("add", p.op("matmul", p.data("x"), p.parameter("w")), p.full(1)))
    x = p.op("concat", p.op("0.combine", x, p.op("reshape", x, p.int_array([4]))))
    p.fetch(p.loop(x, [x], lambda y: [y, p.branch(y, lambda: [y], lambda: [x])]))
    assert found("unsupported-op", p, target=target) == []


def test_lite_back_ends(found):
    assert found("unsupported-op", chain("assign_value", "conv2d"), target="paddle-lite:opencl") == []
    assert found("unsupported-op", chain("decode_bboxes"), **LITE) == []
    assert len(found("unsupported-op", chain("decode_bboxes"), target="paddle-lite:x86")) == 1
    assert found("unsupported-op", chain("bmm"), **LITE) == ["error: paddle-lite-2.12 lacks bmm (1 op, live)."]


def test_ops_that_the_lists_cannot_speak_of_are_not_checked(found):
    model = onnx_model("g (float[2] x) => (float[2] y) { y = Relu(x) }")
    assert found("unsupported-op", model, **LITE) == []  # it reads no ONNX, which is the finding
    assert found("unsupported-op", model, target="openvino")[0].startswith("not-checked: The lists of openvino")
    assert found("format-not-readable", model, target="openvino") == []
    assert found("unsupported-op", pir_chain("shape64", "lgamma"), **LITE) == [
        "error: paddle-lite-2.12 lacks pd_op.lgamma (1 op, live)."
    ]


def test_a_list_adds_plugins_to_a_built_in_target(found, tmp_path):
    (tmp_path / "plugins.txt").write_text("my_op\n")
    assert found(
        "unsupported-op", chain("my_op", "relu", "lgamma"), target=["paddle2onnx", tmp_path / "plugins.txt"]
    ) == ["error: paddle2onnx-2.1.0 with plugins.txt lacks lgamma (1 op, live)."]


@pytest.mark.parametrize(
    "text",
    [
        "matmul_v2\nrelu\n",
        "\ufeff MatMul_V2 \r\n\r\n\tRELU",
        "pd_op.matmul\rpd_op.relu_\r",
        "# ours\nmatmul  # fast\nrelu\n# tanh",
        "matmul, relu",
        '["matmul_v2", "relu"]',
        'sep=;\nop\n"matmul";\n"relu";\n',
        "- matmul\n- relu\u00a0\n",
        "mat*\nrelu",
    ],
)
def test_op_lists_as_people_save_them(found, tmp_path, text):
    (tmp_path / "ops.txt").write_bytes(text.encode())
    for program in (chain("matmul_v2", "relu", "tanh"), pir_chain("matmul", "relu_", "tanh")):
        (finding,) = found("unsupported-op", program, target=tmp_path / "ops.txt")
        assert finding.endswith("tanh (1 op, live).")


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"\n# none\n", "lists no op"),
        ("relu".encode("utf-16"), "is not UTF-8"),
        (b"relu,yes\ntanh,no\n", "line 1: 'yes' is no known op"),
        (b"relu\ntanh,no\n", "line 2: 'no' is no known op"),
        (b"| no | tanh |\n", "line 1: 'no' is no known op"),
        (b"relu\n<html>\n", "line 2: '<html>' is no op name"),
    ],
)
def test_bad_op_lists(found, tmp_path, content, complaint):
    (tmp_path / "ops.txt").write_bytes(content)
    with pytest.raises(OpgraphError, match=complaint):
        found("unsupported-op", chain(), target=tmp_path / "ops.txt")


@pytest.mark.parametrize(
    ("target", "complaint"),
    [
        ("paddle-light", "Close matches: paddle-lite"),
        ("paddle-lite:gpu", "it takes .*arm"),
        ("paddle2onnx:3", "an opset from 7"),
        (None, "cannot run without --target"),
    ],
)
def test_bad_targets(found, target, complaint):
    with pytest.raises(OpgraphError, match=complaint):
        found("unsupported-op", chain(), target=target)


def training(*op_types):
    d = chain("relu")
    d.op("matmul_v2_grad", {"X": "x", "Y": d.parameter("w")}, {"X@GRAD": "x@GRAD", "Y@GRAD": "w@GRAD"})
    for op_type in op_types:
        d.op(op_type, {"Param": "w", "Grad": "w@GRAD"}, {"ParamOut": "w"})
    return d


def test_a_training_program_is_one_finding(found):
    assert found("training-program-deployed,unsupported-op", training("sgd"), **CONVERTER) == [
        "error: This is a training program, with 1 gradient op, 1 optimizer op."
    ]
    assert "training-program-deployed" not in found.repository.audit(found.save(training("sgd"))).attrs["rules"]


@pytest.mark.parametrize(("gradient", "count"), [("w@GRAD", 1), ("x@GRAD", 0)])
def test_gradients_are_training_only_if_they_are_of_weights(found, gradient, count):
    d = training()
    d.fetch(gradient)
    assert len(found("training-program-deployed", d, **CONVERTER)) == count


def test_a_loss_or_a_name_with_grad_is_no_training(found):
    assert found("training-program-deployed", chain("grad_add", "softmax_with_cross_entropy"), **CONVERTER) == []


def pooling(shape, ksize, **attributes):
    usual = {"adaptive": True, "ceil_mode": False, "exclusive": True, "global_pooling": False, "pooling_type": "avg"}
    usual |= {"data_format": "NCHW", "padding_algorithm": "EXPLICIT", "paddings": [0, 0], "strides": [1, 1]}
    return chain("pool2d", shape=shape, ksize=ksize, **usual | attributes)


def test_refused_forms(found):
    assert found("unsupported-op-form", pooling([1, 3, -1, -1], [2, 2]), **CONVERTER) == [
        "error: paddle2onnx-2.1.0 cannot take pool2d adaptively on an input of [1, 3, ?, ?] (1 op)."
    ]
    assert "softplus with beta 2" in found("unsupported-op-form", chain("softplus", beta=2.0), target="openvino")[0]
    assert "layout NHWC" in str(found("unsupported-op-form", chain("conv2d", data_format="NHWC"), **CONVERTER))
    assert (
        "below opset 11"
        in found("unsupported-op-form", chain("cumsum", axis=0, flatten=False), target="paddle2onnx:10")[0]
    )


def test_forms_that_are_accepted(found):
    for program, target in [
        (pooling([1, 3, -1, -1], [1, 1]), "paddle2onnx"),
        (pooling([1, 3, -1, -1], [2, 2], global_pooling=True), "paddle2onnx"),
        (pooling([1, 3, -1, -1], [2, 2], adaptive=False), "paddle2onnx"),
        (pooling([-1, 3, 8, 8], [2, 2]), "paddle2onnx"),
        (pooling([1, 3, -1, -1], [2, 2]), "paddle-lite"),
        (chain("softplus", beta=1.0), "openvino"),
        (chain("cumsum", axis=0, flatten=False), "paddle2onnx:11"),
        (chain("cumsum", axis=0, flatten=False), "paddle2onnx"),
    ]:
        assert found("unsupported-op-form", program, target=target) == []


def test_formats_versions_and_attribute_types_that_a_target_refuses(found):
    assert found("format-not-readable", pir_chain(), **LITE) == ["error: paddle-lite-2.12 reads program_desc, not pir."]
    assert found("format-not-readable", pir_chain(version=0), target="paddle-inference") == [
        "error: paddle-inference-3.3.1 does not read pir of version 0."
    ]
    wide = pir_chain("pool2d", strides=[{"#": "0.a_i64", "D": 2}])
    assert found("format-not-readable", wide, target="paddle-inference-3.0.0") == [
        "error: paddle-inference-3.0.0 reads strides of pd_op.pool2d as int32[], but it is stored as int64[]."
    ]
    assert found("format-not-readable", wide, target="paddle-inference-3.3.1") == []
    assert found("format-not-readable", pir_chain("pool2d", strides=[2]), target="paddle-inference-3.0.0") == []


def test_a_readable_twin_or_a_misleading_extension_is_no_refusal(found, tmp_path):
    assert found("format-not-readable", chain().save(tmp_path / "legacy.json"), **LITE) == []
    twin = chain().save(tmp_path / "net.pdmodel")
    assert found("format-not-readable", pir_chain().save(tmp_path / "net.json"), **LITE) == []
    assert len(found("format-not-readable", pir_chain().save(tmp_path / "other.json"), **LITE)) == 1
    found.repository.ingest(twin)
    twin.write_bytes(twin.read_bytes()[:-3])
    assert len(found("format-not-readable", tmp_path / "net.json", **LITE)) == 1
    twin.unlink()
    assert len(found("format-not-readable", tmp_path / "net.json", **LITE)) == 1


def test_quantization_leftovers(found):
    fake = chain("fake_quantize_dequantize_moving_average_abs_max")
    assert found("quantization-leftover", chain("moving_average_abs_max_scale")) == [
        "warning: moving_average_abs_max_scale (1 op) only gathers statistics for quantization."
    ]
    assert "cannot absorb" in found("quantization-leftover", fake, **CONVERTER)[0]
    assert found("quantization-leftover", fake)[0].startswith("not-checked")
    assert found("quantization-leftover,unsupported-op", fake, **LITE) == []
    assert found("quantization-leftover", chain("quantize_linear", "dequantize_linear"), **CONVERTER) == []
    assert found("quantization-leftover", chain("moving_average_abs_max_scale", "sgd")) == []


def export(inputs=("a", "b"), shape=(-1, 2), dtype="float32", activation="relu", padding=0):
    p = Pir()
    p.last_id = padding
    fed = {name: p.data(name, dtype, shape) for name in inputs}
    for _ in range(padding):
        p.op("matmul", fed["a"], p.parameter(f"dead{p.last_id}"))
    p.fetch(p.op(activation, p.op("add", *(fed[name] for name in sorted(fed)[:2]))))
    return p


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"inputs": ("a", "c")}, "error: The input b is now named c."),
        ({"inputs": ("a", "b", "c")}, "error: The input c is new."),
        ({"inputs": ("b", "a")}, "error: The position of the input a changed from 0 to 1."),
        ({"shape": (1, 2)}, "error: The shape of the input a changed from [-1, 2] to [1, 2]."),
        ({"dtype": "float16"}, "error: The dtype of the input a changed from float32 to float16."),
    ],
)
def test_drift_of_the_interface(found, changes, expected):
    assert expected in found("export-drift", export(**changes), against=found.save(export()))


def test_drift_inside_is_one_note(found):
    (finding,) = found("export-drift", export(activation="tanh"), against=found.save(export()))
    assert finding.startswith("note: 1 op ")
    assert "pd_op.tanh" in finding


def test_renumbering_and_dead_code_are_no_drift(found):
    assert found("export-drift", export(padding=2), against=found.save(export())) == []
    assert found("export-drift", export(), against=found.save(export(padding=2))) == []
    assert found("export-drift", export(), against=found.save(export())) == []
