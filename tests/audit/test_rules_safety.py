"""process-bound-op, file-access, unsafe-pickle-sidecar and source-path-leak."""

import collections
import pickle

import numpy as np
import pytest

from tests import auditing
from tests.auditing import onnx_model
from tests.fabricate import Desc, Pir

found = auditing.found


def with_ops(*op_types, version=2006002, fetches=True, **attributes):
    d = Desc(version)
    d.feed("x")
    for op_type in op_types:
        d.op(op_type, {"X": "x"}, {"Out": "y"}, **attributes)
    if fetches:
        d.fetch("x")
    return d


def test_a_callback_in_a_body(found):
    d = with_ops()
    with d.body("conditional_block", "x"):
        d.op("py_func", {"X": "x"}, {"Out": "y"})
    assert found("process-bound-op", d) == [
        "error: py_func calls a Python function that only the exporting process had."
    ]


def test_an_unknown_op_is_a_warning_until_it_is_declared(found, tmp_path):
    (tmp_path / "plugins.txt").write_text("my_op\npy_func\n")
    d = with_ops("my_op", "my_op", "relu")
    assert found("process-bound-op", d)[0].startswith("warning: my_op (2 ops) is unknown to the op catalog.")
    assert found("process-bound-op", d, target=tmp_path / "plugins.txt") == []
    assert len(found("process-bound-op", with_ops("py_func"), target=tmp_path / "plugins.txt")) == 1


def test_an_unknown_op_in_a_newer_file_is_not_checked(found):
    p = Pir(version=5)
    p.fetch(p.op("of_tomorrow", p.data("x")))
    for program in (p, with_ops("of_tomorrow", version=3010000)):
        assert [finding.split(":")[0] for finding in found("process-bound-op", program)] == ["not-checked"]


def test_local_functions_and_allowed_domains_in_onnx(found, tmp_path):
    model = onnx_model(
        """g (float[2] x) => (float[2] z) { y = local.Twice(x) z = com.vendor.Fast(y) }
        <domain: "local", opset_import: ["": 17]> Twice (a) => (b) { b = Add(a, a) }"""
    )
    (tmp_path / "domains.txt").write_text("com.vendor.*\nAdd\n")
    assert [finding.split()[1] for finding in found("process-bound-op", model)] == ["com.vendor.Fast"]
    assert found("process-bound-op,unsupported-op", model, target=tmp_path / "domains.txt") == []


def test_file_and_network_ops_in_inference(found):
    assert found("file-access", with_ops("load", "send_v2", "send_v2")) == [
        "error: load reads or writes a file when the program runs.",
        "error: send_v2 (2 ops) uses the network when the program runs.",
    ]


def test_checkpoint_training_and_distributed_programs_may_reach_out(found):
    for program in (with_ops("save", fetches=False), with_ops("save", "sgd"), with_ops("send_v2", "c_allreduce_sum")):
        assert found("file-access", program) == []


@pytest.mark.parametrize(
    ("location", "escapes"),
    [
        ("/srv/w.bin", True),
        ("../w.bin", True),
        ("a/../../w.bin", True),
        ("..\\w.bin", True),
        ("C:\\w.bin", True),
        ("w.bin", False),
        ("./data/w..bin", False),
        ("a/../w.bin", False),
    ],
)
def test_external_data(found, location, escapes):
    model = onnx_model("g (float[2] x) => (float[2] y) <float[2] w = {1, 2}> { y = Add(x, w) }")
    weight = model.graph.initializer[0]
    weight.ClearField("float_data")
    weight.data_location = weight.EXTERNAL
    weight.external_data.add(key="location", value=location)
    expected = [f"error: Weights are loaded from outside the model's folder: {location}."]
    assert found("file-access", model) == expected * escapes


def with_sidecar(found, suffix, content):
    path = with_ops("relu").save(found.save(with_ops()).with_name("net.pdmodel"))
    path.with_suffix(suffix).write_bytes(content)
    return path


def test_a_pickle_that_imports_code(found):
    path = with_sidecar(found, ".pdiparams.info", pickle.dumps({"w": print}))
    assert found("unsafe-pickle-sidecar", path) == ["error: Loading net.pdiparams.info would import builtins.print."]


def test_a_pickle_belongs_to_its_file_and_not_to_the_program(found):
    risky, plain = (with_sidecar(found, ".pdparams", pickle.dumps(content)) for content in (print, {}))
    findings = found.repository.audit(risky, plain, select="unsafe-pickle-sidecar")
    assert len(findings.attrs["program_ids"]) == 1
    assert list(findings["path"]) == [str(risky)]


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_plain_containers_and_arrays_are_allowed(found, protocol):
    weights = collections.OrderedDict(w=np.ones(3), step=np.int64(1), names={"a"})
    assert found("unsafe-pickle-sidecar", with_sidecar(found, ".pdparams", pickle.dumps(weights, protocol))) == []


def test_weights_are_no_pickle_and_a_broken_one_is_not_checked(found):
    assert found("unsafe-pickle-sidecar", with_sidecar(found, ".pdiparams", pickle.dumps(print))) == []
    (finding,) = found("unsafe-pickle-sidecar", with_sidecar(found, ".pdopt", pickle.dumps({"a": 1})[:-3]))
    assert finding.startswith("not-checked: net.pdopt could not be scanned")


def test_local_paths_are_one_note_that_repeats_none(found):
    stack = ['  File "/home/someone/project/net.py", line 3, in forward']
    (finding,) = found("source-path-leak", with_ops("relu", "tanh", op_callstack=stack))
    assert finding.startswith("note: Call stacks or doc strings with local paths take")
    assert "% of the file" in finding
    assert "someone" not in finding


def test_layer_paths_and_relative_files_leak_nothing(found):
    d = with_ops("relu", op_namescope="/Conv2D/", op_callstack=['  File "net.py", line 3, in forward'])
    model = onnx_model("g (float[2] x) => (float[2] y) { y = Relu(x) }")
    model.graph.node[0].name = "/home/encoder/Relu"
    assert found("source-path-leak", d) == found("source-path-leak", model) == []


def test_onnxruntimes_own_ops_need_no_other_code(found):
    model = onnx_model("g (float[2] x) => (float[2] y) { y = com.microsoft.Gelu(x) }")
    model.opset_import.add(domain="com.microsoft", version=1)
    assert found("process-bound-op", model) == []
