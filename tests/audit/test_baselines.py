"""A baseline excuses what it was made from, and nothing else."""

import lzma
import shutil
from pathlib import Path

import onnx
import pytest

from analyzer import UnreadableWarning
from tests import onnx_models
from tests.history import exports
from tests.ingest.test_freshness import export, unused

RELEASES = Path(__file__).parents[1] / "releases"


@pytest.mark.parametrize("format", ["json", "csv", "sarif"])
def test_a_finding_in_one_folder_excuses_none_in_another(repo, opgraph, tmp_path, monkeypatch, format):
    monkeypatch.chdir(tmp_path)
    export(tmp_path / "a/det/model.json", "x", "mask")
    (tmp_path / "known").write_text(opgraph("audit", "a", "--format", format, cwd=tmp_path).stdout)
    export(tmp_path / "b/det/model.json", "y", "mask")
    assert unused(repo, "a", baseline="known") == []
    assert unused(repo, "b", baseline="known") == ["mask"]


def dead_in(path, layers):
    nodes = " ".join(f"{layer} = Relu(x)" for layer in layers)
    model = onnx.load(onnx_models.save(path, f"g (float[2] x) => (float[2] y) {{ {nodes} y = Neg(x) }}"))
    for node, layer in zip(model.graph.node, layers, strict=False):
        node.name = f"/{layer}/Relu"
    onnx.save(model, path)
    return path


def test_a_finding_at_one_place_excuses_none_at_another(repo, tmp_path):
    path = tmp_path / "net.onnx"
    repo.audit(dead_in(path, ["image"]), select="dead-code", save="known")
    for layers in (["text"], ["text", "image"]):
        assert list(repo.audit(dead_in(path, layers), select="dead-code", baseline="known")["layer"]) == ["/text/"]


def test_running_a_red_job_again_leaves_it_red(repo, tmp_path):
    path = export(tmp_path / "net.json", "x", "old")
    assert unused(repo, path) == ["old"]
    export(path, "x", "old", "new")
    assert unused(repo, path, baseline="last") == unused(repo, path, baseline="last") == ["new"]


@pytest.mark.parametrize("packed", sorted(RELEASES.glob("*.baseline.*.xz")), ids=lambda path: path.stem)
def test_a_released_baseline_excuses_what_it_was_made_from(repo, tmp_path, monkeypatch, packed):
    """Each is that release's `audit examples --target paddle2onnx`, in a checkout at another path."""
    newer = shutil.ignore_patterns("wake_word") if packed.name < "0007" else None
    shutil.copytree(RELEASES.parents[1] / "examples", tmp_path / "examples", ignore=newer)
    monkeypatch.chdir(tmp_path)
    Path("known").write_bytes(lzma.decompress(packed.read_bytes()))
    findings = repo.audit("examples", target="paddle2onnx", baseline="known")
    unlisted = {"note"} if "sarif" in packed.name else set()  # SARIF only counts those
    assert set(findings["severity"]) <= unlisted and findings.attrs["in_baseline"] >= 7


def test_an_accepted_pointer_does_not_excuse_a_damaged_model(repo, tmp_path):
    (path := tmp_path / "model.onnx").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n")
    with pytest.warns(UnreadableWarning):
        known = repo.audit(path)
    assert not repo.audit(path, baseline=known).attrs["unreadable"]
    whole = onnx_models.save(tmp_path / "whole.onnx", "g (float[2] x) => (float[2] y) { y = Relu(x) }")
    path.write_bytes(whole.read_bytes()[:30])
    with pytest.warns(UnreadableWarning, match="damaged"):
        assert repo.audit(path, baseline=known).attrs["unreadable"]


def test_nan_that_was_accepted_in_one_version_is_not_in_the_next(repo, tmp_path):
    exports.export(tmp_path / "ranker/1/model.pdmodel", number=float("nan"))
    known = repo.audit(tmp_path / "ranker")
    exports.export(tmp_path / "ranker/2/model.pdmodel", number=float("nan"))
    findings = repo.audit(tmp_path / "ranker", baseline=known)
    assert list(findings["rule"]) == ["weights-not-finite"] and "/2/" in findings["path"].iloc[0]
