"""A baseline excuses what it was made from, and nothing else."""

import lzma
import shutil
from pathlib import Path

import onnx
import pytest

from tests import onnx_models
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


@pytest.mark.parametrize("format", ["json", "csv", "sarif"])
def test_a_released_baseline_excuses_what_it_was_made_from(repo, tmp_path, monkeypatch, format):
    """Each is that release's `audit examples --target paddle2onnx`, in a checkout at another path."""
    shutil.copytree(RELEASES.parents[1] / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    Path("known").write_bytes(lzma.decompress((RELEASES / f"0004.baseline.{format}.xz").read_bytes()))
    findings = repo.audit("examples", target="paddle2onnx", baseline="known")
    assert findings.empty and findings.attrs["in_baseline"] >= 8
