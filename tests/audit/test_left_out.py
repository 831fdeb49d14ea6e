"""An audit says what it did not read, and holds each file to the rules and targets that are meant for it."""

import json
import re
import shutil
import struct
import zipfile

import numpy as np
import onnx
import pytest

from analyzer import OpgraphError, UnreadableWarning
from tests import onnx_models
from tests.conftest import EXAMPLES, ROOT

RELU = "g (float[2] x) => (float[2] y) { y = Relu(x) }"
UNUSED = "g (float[2] x, float[2] mask) => (float[2] y) { y = Relu(x) }"


def torch_zip(member, data=b""):
    return b"PK\x03\x04" + bytes(26) + b"model/" + member + b"FB\x04\x00ZZZZ" + data


HEADS = {
    "TFLite": b"\x1c\0\0\0TFL3\x14\0",
    "ORT": b"\x14\0\0\0ORTM\0\0",
    "ExecuTorch": b"\x20\0\0\0ET12eh00",
    "GGUF": b"GGUF\x03\0\0\0",
    "safetensors": struct.pack("<Q", 0x120108) + b'{"w":{"dtype":"F32"',  # which starts as ONNX does
    "TorchScript": torch_zip(b"data.pkl", b"\x80\x02c__torch__.torch.nn"),
    "torch checkpoint": torch_zip(b"data.pkl", b"\x80\x02ccollections\n"),
    "torch.export": torch_zip(b"data/weights/weight_0"),
    "OpenVINO": b'<?xml version="1.0"?>\n<net name="m" version="11">',
    "Core ML": b"\x08\x04\x12\x85\x01\x0a\x20\x0a\x05image",
    "TensorFlow.js": b'{"format": "layers-model", "modelTopology": {',
}


@pytest.fixture
def models(tmp_path):
    (tmp_path / "models").mkdir()
    return onnx_models.save(tmp_path / "models" / "m.onnx", RELU).parent


def test_other_formats_are_told_by_content_and_counted(repo, models):
    for number, head in enumerate(HEADS.values()):
        (models / f"{number}.bin").write_bytes(head)
    (models / "cut.pt2").write_bytes(b"PK\x03")
    (models / "model.json").write_bytes(HEADS["TensorFlow.js"])
    (models / "script.zip").write_bytes(HEADS["TorchScript"])
    with zipfile.ZipFile(models / "both.zip", "w") as archive:
        archive.writestr("a.tflite", HEADS["TFLite"])
    assert repo.ingest(models)["status"].value_counts().to_dict() == {"other format": len(HEADS) + 4, "stored": 1}
    for covered in (repo.audit(models).attrs, repo.audit().attrs):
        assert len(covered["other_formats"]) == len(HEADS) + 4 and not covered["unreadable"]
        for number, title in enumerate(HEADS):
            assert f"is in the {title} format" in covered["other_formats"][str(models / f"{number}.bin")]
    (models / "0.bin").unlink()
    assert len(repo.audit(models).attrs["other_formats"]) == len(HEADS) + 3


def test_one_that_is_named_or_has_a_programs_name_is_unreadable(repo, models):
    (models / "a.tflite").write_bytes(HEADS["TFLite"])
    with pytest.warns(UnreadableWarning, match="a.tflite is in the TFLite format"):
        repo.audit(models / "a.tflite")
    assert repo.ingest(models / "a.tflite")["status"].tolist() == ["unreadable"]
    (models / "m.onnx").write_bytes(HEADS["Core ML"])
    with pytest.warns(UnreadableWarning, match="m.onnx is in the Core ML format"):
        repo.audit(models)


def test_every_output_counts_them(opgraph, models, tmp_path):
    (models / "a.tflite").write_bytes(HEADS["TFLite"])
    table = opgraph("audit", models, "--fail-on", "error", "--html", tmp_path / "page.html").stdout
    assert "no findings; 1 model in another format not audited" in table and "TFLite" in table
    assert '"other-format"' in (tmp_path / "page.html").read_text()
    (row,) = opgraph("audit", models, "--format", "json").rows
    assert (row["rule"], row["severity"]) == ("other-format", "not-checked")
    for format in ("markdown", "sarif"):
        assert "1 model in another format not audited" in opgraph("audit", models, "--format", format).stdout
    (models / "m.onnx").unlink()
    assert "no program to audit" in opgraph("audit", models, status=2).stderr


def test_naming_only_what_is_excluded_is_no_all_clear(opgraph, models):
    (models.parent / "opgraph.toml").write_text('[audit]\nexclude = ["m.onnx"]')
    result = opgraph("audit", "models/m.onnx", cwd=models.parent)
    assert "nothing was audited; 1 path excluded" in result.stdout and "excludes models/m.onnx" in result.stderr


def test_settings_in_a_subfolder_are_said_to_be_ignored(opgraph, models):
    (models / "opgraph.toml").write_text('[audit]\nfail-on = "note"')
    assert re.search(r"models/opgraph.toml is not read.*override", opgraph("audit", ".", cwd=models.parent).stderr)
    assert not opgraph("audit", ".", cwd=models).stderr


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[[audit.waive]]\nrule = "cycle"\nreason = "r"\npath = ""', "empty `path`"),
        ('[[audit.waive]]\nrule = "cycle"\nreason = "r"\npath = []', "empty `path`"),
        ('[[audit.override]]\npath = " "\nignore = "cycle"', "needs a `path`"),
        ('[[audit.override]]\npath = "a"', "needs a `path`, and"),
        ('[[audit.override]]\npath = "nothing"\nignore = "cycel"', "no rule named 'cycel'"),
        ('[[audit.override]]\npath = "nothing"\ntarget = "onxruntime"', "neither built in"),
        ('[audit.override]\npath = "a"', "double brackets"),
    ],
)
def test_settings_that_would_mislead_are_refused(repo, models, text, cause):
    (models / "opgraph.toml").write_text(text)
    with pytest.raises(OpgraphError, match=re.escape(cause)):
        repo.audit(models, settings=models / "opgraph.toml")


def test_none_is_not_an_empty_audit(repo):
    with pytest.raises(OpgraphError, match="None names nothing"):
        repo.audit(None)


OVERRIDES = """
[audit]
ignore = ["unused-input"]

[[audit.override]]
path = "phone/"
target = "paddle-lite"
ignore = []

[[audit.override]]
path = "phone/old/*.onnx"
select = "format-*"
"""


def test_overrides_set_targets_and_rules_by_path(repo, tmp_path):
    for folder in ("server", "phone", "phone/old"):  # one program in three files
        (tmp_path / folder).mkdir()
        onnx_models.save(tmp_path / folder / "m.onnx", UNUSED)
    (settings := tmp_path / "opgraph.toml").write_text(OVERRIDES)

    def found(**options):
        findings = repo.audit(tmp_path, settings=settings, **options)
        serious = findings[findings["severity"].isin(["error", "warning"])]
        return sorted((path.split("/")[-2], rule) for path, rule in zip(serious["path"], serious["rule"], strict=True))

    unreadable = [("old", "format-not-readable"), ("phone", "format-not-readable")]
    assert found() == found() == [*unreadable, ("phone", "unused-input")]
    assert found(target="onnxruntime") == [("phone", "unused-input")]
    assert found(select="format-not-readable") == found(ignore="unused-input") == unreadable
    earlier = onnx_models.save(tmp_path.parent / "earlier.onnx", UNUSED.replace("(float[2] y) { y", "(float[2] z) { z"))
    assert {folder for folder, rule in found(against=earlier) if rule == "export-drift"} == {"phone", "server"}


def test_a_file_is_held_only_to_the_targets_of_its_own_framework(repo, opgraph, models):
    shutil.copytree(EXAMPLES / "classifier_pir", models / ("very_long_name_" * 9))
    assert "format-not-readable" in set(repo.audit(models, target="onnxruntime")["rule"])
    repo.close()
    result = opgraph("audit", models, "--target", "paddle-inference", "--target", "onnxruntime", "--fail-on", "error")
    header, _, *rows = result.stdout[result.stdout.index("\nprogram ") + 1 :].splitlines()[:4]
    assert sorted(row[header.index("paddle-inference") :].split() for row in rows) == [["-", "ok"], ["ok", "-"]]


def with_weight(path, numbers, **options):
    model = onnx.load(onnx_models.save(path, "g (float[300] x) => (float[300] y) { y = Mul(x, w) }"))
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(numbers), "w"))
    path.with_name("weights").unlink(missing_ok=True)
    onnx.save(model, path, **options)
    return path


@pytest.mark.parametrize("states_count", [True, False])
def test_a_baseline_with_one_nan_does_not_excuse_a_weight_full_of_them(repo, models, states_count):
    baseline = repo.audit(with_weight(models / "m.onnx", [np.nan] + [1] * 299))
    if not states_count:
        baseline["message"] = "There is NaN in 1 weight: w."
    assert repo.audit(with_weight(models / "m.onnx", [2] * 299 + [np.nan]), baseline=baseline).empty
    assert len(repo.audit(with_weight(models / "m.onnx", [np.nan] * 300), baseline=baseline)) == 1


@pytest.mark.parametrize("title", ["Accepted findings\n", "sep=,\nEach fingerprint is known, by path,,,\n,,,\n"])
def test_a_baseline_may_have_a_title_above_its_header(opgraph, models, tmp_path, title):
    onnx_models.save(models / "m.onnx", UNUSED)
    (tmp_path / "known.csv").write_text(title + opgraph("audit", models, "--format", "csv").stdout)
    assert "1 in the baseline" in opgraph("audit", models, "--baseline", tmp_path / "known.csv").stdout


def test_sarif_is_a_successful_run_with_suppressions_on_every_result(opgraph, models):
    onnx_models.save(models / "m.onnx", UNUSED)
    (models / "empty.onnx").touch()
    (models / "opgraph.toml").write_text('[[audit.waive]]\nrule = "unused-input"\nreason = "Meant."')
    (run,) = json.loads(opgraph("audit", ".", "--format", "sarif", cwd=models, status=1).stdout)["runs"]
    assert run["invocations"][0]["executionSuccessful"]
    assert [len(result["suppressions"]) for result in run["results"]] == [0, 1]


def test_the_hook_audits_the_models_that_changed_files_belong_to(opgraph, models):
    assert "--changed\n" in (ROOT / ".pre-commit-hooks.yaml").read_text()
    with_weight(models / "nan.onnx", [np.nan] * 300, save_as_external_data=True, location="weights")
    paddle = shutil.copytree(EXAMPLES / "classifier_pir", models / "paddle")
    for path in list(paddle.iterdir()):
        path.rename(path.with_name(f"net.{path.name.partition('.')[2]}"))
    shutil.make_archive(models / "packed", "gztar", paddle)
    (models / "model.json").write_bytes(HEADS["TensorFlow.js"])
    (models / "config.json").write_text("{}")

    def hook(*names, status=0):
        return opgraph("audit", "--fail-on", "error", "--changed", *names, cwd=models, status=status)

    assert "No model has changed" in hook("model.json", "config.json").stderr
    assert "1 program" in hook("weights", "config.json", status=1).stdout
    for name in ("paddle/net.json", "paddle/net.pdiparams", "packed.tar.gz"):
        assert "1 program" in hook(name).stdout


def test_deleted_weights_and_changed_settings_count_as_changes(opgraph, tmp_path):
    (folder := tmp_path / "models").mkdir()
    model = onnx.load(EXAMPLES / "wake_word/wake_word.onnx")
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, location="model.data", size_threshold=0)
    (folder / "model.data").unlink()
    (tmp_path / "opgraph.toml").touch()
    for changed in ("models/model.data", "opgraph.toml"):
        done = opgraph("audit", "--changed", changed, "--fail-on", "error", cwd=tmp_path, status=1)
        assert "weights-missing" in done.stdout
    assert "No model has changed" in opgraph("audit", "--changed", "gone/model.onnx", "models/x", cwd=tmp_path).stderr
