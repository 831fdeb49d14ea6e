"""For every rule that can give an error, a fixture on which it does, and on which the real tool fails or is wrong."""

import os
import pickle

import numpy as np
import onnx
import pytest

from analyzer import Repository
from analyzer._audit import rules
from scripts.targets import Tool
from tests import auditing, onnx_models, oracle
from tests.auditing import onnx_model
from tests.fabricate import Desc
from tests.oracle import deployment_models
from tests.oracle.step_programs import MISTAKES, scene

X = {"x": np.ones((2, 4), "float32")}
LITE_PYTHON = os.environ.get("OPGRAPH_LITE_PYTHON")
PROVEN = set()
found = auditing.found


def proves(*rule_ids):
    PROVEN.update(rule_ids)
    return lambda test: test


# The tests of these, in test_rules_validity.py and test_rules_weights.py, put each fixture to the real runtime.
PROVEN |= {"invalid-onnx", "cycle", "unsorted-nodes", "no-kernel"}
PROVEN |= {"weights-mismatch", "weights-damaged", "weights-missing", "weights-not-finite"}
# No collective op can run on a CPU build. test_ranks.py plants these in jobs that fleet built, and checks sound ones.
PROVEN |= {"ranks-disagree", "ranks-update-wrongly"}


def is_error(found, rule, program, **options):
    return any(finding.startswith("error") for finding in found(rule, program, **options))


def through(op_type=None, inputs=None, outputs=None, **attributes):
    d = Desc()
    d.op("relu", {"X": d.feed("x", shape=[2, 4])}, {"Out": d.var("y", shape=[2, 4])})
    if op_type:
        d.op(op_type, inputs or {"X": "y"}, outputs or {}, **attributes)
    d.fetch("y")
    return d


def paddle_errors(tmp_path, *paths):
    np.savez(tmp_path / "feeds.npz", **X)
    jobs = [{"prefix": p.with_suffix(""), "feeds": tmp_path / "feeds.npz", "out": tmp_path / "o.npz"} for p in paths]
    return [answer["error"] for answer in oracle.call("2.6.2", "run.run", jobs=jobs)]


@proves("undefined-value")
def test_an_undefined_value(found):
    model = onnx_model("g (float[2, 4] x) => (float[2, 4] y) { y = Add(x, lost) }")
    assert is_error(found, "undefined-value", model)
    with pytest.raises(Exception, match="'lost' is not a graph input"):
        onnx_models.run(model, X)


@proves("frozen-dynamic-dim")
def test_a_frozen_batch(found):
    model = onnx_model("g (float[N, 4] x) => (float[1, 4] y) <int64[2] s = {1, 4}> { y = Reshape(x, s) }")
    assert is_error(found, "frozen-dynamic-dim", model)
    assert onnx_models.run(model, {"x": X["x"][:1]})["y"].shape == (1, 4)
    with pytest.raises(Exception, match="cannot be reshaped"):
        onnx_models.run(model, X)


@proves("shape-mismatch")
def test_sizes_at_which_it_fails(found):
    model = onnx_model("g (float[N, C] x) => (float[N, 4, ?] y) <int64[3] s = {0, 4, -1}> { y = Reshape(x, s) }")
    assert not found("shape-mismatch", model, dims={"C": 4}) and onnx_models.run(model, X)
    assert is_error(found, "shape-mismatch", model, dims={"C": 3})
    with pytest.raises(Exception, match="cannot be reshaped"):
        onnx_models.run(model, {"x": X["x"][:, :3]})


@proves("training-mode-op")
def test_dropout_that_is_on(found):
    model = onnx_model("g (float[2, 4] x) => (float[2, 4] y) <float p = {0.5}, bool t = {1}> { y = Dropout(x, p, t) }")
    assert is_error(found, "training-mode-op", model)
    assert set(onnx_models.run(model, X)["y"].flat) <= {0, 2}


@proves("export-drift")
def test_a_renamed_input(found):
    old, new = (onnx_model(f"g (float[2, 4] {x}) => (float[2, 4] y) {{ y = Relu({x}) }}") for x in ("x", "image"))
    assert is_error(found, "export-drift", new, against=found.repository.program(found.save(old)))
    with pytest.raises(ValueError, match="image"):
        onnx_models.onnxruntime.InferenceSession(new.SerializeToString()).run(None, X)


@proves("process-bound-op", "file-access")
def test_ops_that_reach_outside_the_file(found, tmp_path):
    programs = {
        "healthy": through(),
        "callback": through("py_func", outputs={"Out": "y"}, forward_callable_id=0, backward_callable_id=-1),
        "writer": through("save", file_path=str(tmp_path / "written")),
    }
    healthy, callback, writer = (d.save(tmp_path / f"{name}.pdmodel") for name, d in programs.items())
    assert is_error(found, "process-bound-op", callback) and is_error(found, "file-access", writer)
    errors = paddle_errors(tmp_path, healthy, callback, writer)
    assert errors[0] is None and "callable" in errors[1] and (tmp_path / "written").exists()


@proves("file-access")
def test_weights_outside_the_folder(found, tmp_path):
    model = onnx_model("g (float[2, 4] x) => (float[2, 4] y) <float[1] w = {1}> { y = Add(x, w) }")
    weight = model.graph.initializer[0]
    weight.ClearField("float_data")
    weight.data_location = weight.EXTERNAL
    weight.external_data.add(key="location", value="../secret")
    (tmp_path / "secret").write_bytes(bytes(4))
    (path := tmp_path / "m" / "model.onnx").parent.mkdir()
    path.write_bytes(model.SerializeToString())
    assert is_error(found, "file-access", path)
    with pytest.raises(onnx.checker.ValidationError, match="outside"):
        onnx.load(path)


@proves("unsafe-pickle-sidecar")
def test_a_pickle_that_runs_code(found, tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    path = through().save(tmp_path / "net.pdmodel")
    path.with_suffix(".pdparams").write_bytes(pickle.dumps({"w": Payload()}))
    assert is_error(found, "unsafe-pickle-sidecar", path) and not (tmp_path / "ran").exists()
    oracle.call("2.6.2", "faults.load_weights", path=path.with_suffix(".pdparams"))
    assert (tmp_path / "ran").exists()


@proves("parameter-without-gradient", "no-gradient-op")
def test_lost_gradients(found, tmp_path):
    answers = oracle.call("3.3.1", "faults.lost_gradients", folder=tmp_path)
    assert answers["healthy"]["gradient"] == 1
    assert found("parameter-without-gradient,no-gradient-op", tmp_path / "healthy.json") == []
    for name, rule in {"detached": "parameter-without-gradient", "ruleless": "no-gradient-op"}.items():
        assert is_error(found, rule, tmp_path / f"{name}.json")
        assert not answers[name].get("gradient")


@proves("backward-fails")
def test_a_write_that_spoils_the_backward_pass(db):
    source = scene("dense", *MISTAKES["write"][1:3]).source
    assert oracle.call("3.3.1", "training_steps.scenes", db=db, sources={"step": source}).keys() == {
        "step"
    }  # it raised
    with Repository(db) as repo:
        assert list(repo.audit(select="backward-fails")["severity"]) == ["error"]


@proves("value-not-finite")
def test_a_nan_that_reaches_an_output(found, tmp_path):
    path, feeds = onnx_models.save(tmp_path / "m.onnx", "g (float[2, 4] x) => (y) { y = Sqrt(x) }"), {"x": -X["x"]}
    found.repository.run(path, feeds)
    assert is_error(found, "value-not-finite", path) and np.isnan(onnx_models.run(path, feeds)["y"]).all()


@proves("unsupported-op", "unsupported-op-form", "training-program-deployed")
def test_what_the_converter_refuses(found, tmp_path):
    exported = deployment_models.exported("3.3.1")
    trainer = through()
    rate, w = trainer.feed("rate", shape=[1]), trainer.feed("w", shape=[2, 4])
    trainer.op("sgd", {"Param": w, "Grad": "y", "LearningRate": rate}, {"ParamOut": w})
    trainer.fetch(w)
    paths = {
        "unsupported-op": exported["lgamma"],
        "unsupported-op-form": exported["adaptive-dynamic+pool2d"],
        "training-program-deployed": trainer.save(tmp_path / "trainer.pdmodel"),
    }
    verdicts = oracle.call("3.3.1", "deployment.verdicts", tool="paddle2onnx", paths=[*paths.values()])
    for rule, path in paths.items():
        assert is_error(found, rule, path, target="paddle2onnx") and not verdicts[str(path)]["accepted"]
    assert "sgd" in verdicts[str(paths["training-program-deployed"])]["log"]


@proves("format-not-readable")
def test_pir_in_paddle_2(found):
    paths = [deployment_models.exported(version)["plain"] for version in ("3.3.1", "2.6.2")]
    verdicts = oracle.call("2.6.2", "deployment.verdicts", tool="paddle-inference", paths=paths)
    assert [verdicts[str(path)]["accepted"] for path in paths] == [False, True]
    assert [is_error(found, "format-not-readable", p, target="paddle-inference-2.6.2") for p in paths] == [True, False]


@proves("float64-source")
@pytest.mark.skipif(not LITE_PYTHON, reason="Paddle-Lite needs Python 3.7: name one that has it in OPGRAPH_LITE_PYTHON")
def test_float64_in_paddle_lite(found):
    paths = [deployment_models.exported("2.6.2")[name] for name in ("plain", "float64")]
    assert [is_error(found, "float64-source", path, target="paddle-lite") for path in paths] == [False, True]
    assert [Tool("paddle-lite", LITE_PYTHON).ask("lite_runs", path=path) for path in paths] == [True, False]


def test_no_rule_that_can_give_an_error_is_left_out():
    assert {rule.id for rule in rules.load() if rule.can_give_errors} == PROVEN
