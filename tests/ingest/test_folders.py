"""Folders as people have them: archives, a hub's cache, environments, and what macOS adds."""

import shutil
import tarfile
import zipfile
from pathlib import Path

import pytest

from analyzer import OpgraphError, UnreadableWarning
from analyzer._model import archives
from tests import onnx_models
from tests.conftest import EXAMPLES

RELU = "g (float[2] x) => (float[2] y) { y = Relu(x) }"


def packed(folder, kind, example="frozen_batch"):
    return shutil.make_archive(folder / example, kind, EXAMPLES, example)


def summary(findings):
    return findings[["program", "rule", "message", "fingerprint"]].to_numpy().tolist()


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "xztar"])
def test_an_archive_gives_the_findings_of_its_folder_and_stays_packed(repo, tmp_path, kind):
    archive = packed(tmp_path / "zoo", kind)
    findings = repo.audit(tmp_path / "zoo")
    repo.remove(tmp_path / "zoo")  # or they would be two models of one name, which share no fingerprint
    assert summary(findings) == summary(repo.audit(EXAMPLES / "frozen_batch")) != []
    assert set(findings["path"]) == {f"{archive}/frozen_batch/model.pdmodel"}
    assert len(list((tmp_path / "zoo").iterdir())) == 1


def test_weights_are_read_from_an_archive(repo, tmp_path):
    example = "dead_auxiliary_head"
    for name, source in {"a": packed(tmp_path, "gztar", example), "b": EXAMPLES / example}.items():
        program = repo.program(source)
        program.prune().save(tmp_path / name / "cut")
    assert (tmp_path / "a/cut.pdiparams").read_bytes() == (tmp_path / "b/cut.pdiparams").read_bytes()


def test_a_member_that_left_its_archive_is_forgotten(repo, tmp_path):
    for example in ("frozen_batch", "unused_input"):
        shutil.make_archive(tmp_path / "zoo" / "latest", "tar", EXAMPLES, example)
        assert set(repo.audit(tmp_path / "zoo")["program"]) == {example}
    assert set(repo.audit()["program"]) == {"unused_input"}


def test_an_archive_of_which_only_a_part_is_stored_is_audited_whole(repo, tmp_path):
    with tarfile.open(archive := tmp_path / "zoo.tgz", "w:gz") as packing:
        for example in ("classifier_pir", "frozen_batch"):
            packing.add(EXAMPLES / example, example)
    repo.program(archive / "classifier_pir")
    assert len(repo.audit().attrs["paths"]) == 1
    assert len(repo.audit(tmp_path).attrs["paths"]) == 2
    repo.remove(archive / "frozen_batch" / "model.pdmodel")
    assert len(repo.audit(archive).attrs["paths"]) == 2


def test_an_archive_that_was_repaired_or_emptied_leaves_no_rows(repo, tmp_path):
    archive = Path(packed(tmp_path / "zoo", "gztar"))
    whole = archive.read_bytes()
    archive.write_bytes(whole[:700])
    assert list(repo.ingest(tmp_path / "zoo")["status"]) == ["unreadable"]
    archive.write_bytes(whole)
    assert len(repo.ingest(tmp_path / "zoo")) == 1 and not repo.audit().attrs["unreadable"]
    with tarfile.open(archive, "w:gz") as packing:
        packing.add(EXAMPLES / "README.md", "README.md")
    repo.ingest(tmp_path / "zoo")
    assert repo.programs().empty


def test_a_link_whose_target_went_is_unreadable(repo, tmp_path):
    (tmp_path / "m.onnx").symlink_to(blob := onnx_models.save(tmp_path / "blob.onnx", RELU))
    repo.ingest(tmp_path / "m.onnx")
    blob.unlink()
    with pytest.warns(UnreadableWarning, match="m.onnx cannot be read"):
        repo.audit()


def test_archives_that_are_cut_short_or_past_the_limit_are_named(repo, tmp_path, monkeypatch):
    short = tmp_path / "short.tar.gz"
    with open(packed(tmp_path / "whole", "gztar"), "rb") as whole:  # noqa: PTH123
        short.write_bytes(whole.read(700))
    with pytest.warns(UnreadableWarning, match="short.tar.gz.*cut short"):
        repo.audit(short)
    monkeypatch.setattr(archives, "MAX_BYTES", 10)
    with pytest.warns(UnreadableWarning, match="which is the limit"):
        repo.audit(packed(tmp_path / "large", "zip"))


def test_what_macos_adds_to_a_zip_is_passed_over(repo, tmp_path):
    with zipfile.ZipFile(tmp_path / "b.zip", "w") as archive:
        archive.writestr("__MACOSX/._model.pdmodel", b"\0\5\26\7")
    findings = repo.audit(tmp_path / "b.zip")
    assert not findings.attrs["paths"] and not findings.attrs["unreadable"]


def test_a_hub_cache_is_audited_once_under_the_repositorys_name(repo, tmp_path):
    root = tmp_path / "hub" / "models--acme--tiny"
    for folder in ("blobs", "refs", "snapshots/aaa/onnx", "snapshots/bbb/onnx"):
        (root / folder).mkdir(parents=True)
    onnx_models.save(tmp_path / "m.onnx", RELU).rename(root / "blobs" / "0f3c")
    (root / "refs" / "main").write_text("bbb")
    for revision in ("aaa", "bbb"):
        (root / "snapshots" / revision / "onnx" / "model.onnx").symlink_to("../../../blobs/0f3c")
    assert repo.audit(tmp_path / "hub").attrs["paths"] == [str(root / "snapshots/bbb/onnx/model.onnx")]
    assert list(repo.programs()["name"]) == ["acme/tiny"]


def test_environments_and_macos_files_are_passed_over(repo, tmp_path):
    (environment := tmp_path / "work" / "env").mkdir(parents=True)
    (environment / "pyvenv.cfg").touch()
    onnx_models.save(environment / "bundled.onnx", RELU)
    mine = onnx_models.save(tmp_path / "work" / "mine.onnx", RELU)
    mine.with_name("._mine.onnx").write_bytes(b"\0\5\26\7Mac OS X")
    covered = repo.audit(mine.parent).attrs
    assert (covered["paths"], covered["unreadable"]) == ([str(mine)], {})
    assert len(repo.audit(environment).attrs["paths"]) == 1


def test_a_folder_is_a_program_if_it_holds_one(repo):
    assert repo.program(EXAMPLES / "frozen_batch").name == "frozen_batch"
    with pytest.raises(OpgraphError, match="11 programs"):
        repo.program(EXAMPLES)
