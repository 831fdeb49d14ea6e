import codecs
import json
import os
import pickle
import shutil
from pathlib import Path

import pytest

from analyzer import OpgraphError, Repository, StaleWarning, UnreadableFile
from analyzer._formats.registry import FORMATS
from analyzer._ingest import run
from analyzer._model import builder
from tests.conftest import EXAMPLES
from tests.fabricate import Desc, Pir, weight_record

pytestmark = pytest.mark.quick

PIR = EXAMPLES / "refinement_loop" / "model.json"
DESC = EXAMPLES / "frozen_batch" / "model.pdmodel"


def statuses(frame):
    return {Path(path).name: status for path, status in zip(frame["path"], frame["status"], strict=True)}


def test_unchanged_files_are_skipped_changed_ones_replaced_and_twins_stored_once(repo, tmp_path):
    folder = tmp_path / "models"
    folder.mkdir()
    for name, source in (("a", PIR), ("b", PIR), ("c", DESC)):
        shutil.copy(source, folder / name)
    assert statuses(repo.ingest(folder)) == {"a": "stored", "b": "duplicate", "c": "stored"}
    Pir().save(folder / "c")
    assert statuses(repo.ingest(folder)) == {"a": "unchanged", "b": "unchanged", "c": "stored"}
    assert list(repo.programs()["ops"]) == [28, 0]
    (folder / "c").write_text("no program any more")
    assert statuses(repo.ingest(folder))["c"] == "unreadable"
    assert list(repo.remove("a", folder / "c")["path"]) == [
        str(folder / name) for name in "abccc"
    ]  # with the two earlier versions of c
    assert repo.rows("SELECT count(*) FROM ops").rows == [(0,)] and repo.check().empty


def test_a_program_from_an_older_reader_is_read_again(repo):
    old = repo.program(PIR)
    repo._database.execute("UPDATE programs SET reader_version = 0")
    assert repo.program(PIR).program_id != old.program_id
    assert len(repo.programs()) == 1 and repo.check().empty


def test_a_name_is_read_again_too_or_a_reader_that_cannot_says_so(db):
    with Repository(db) as repo:
        old = repo.program(PIR).program_id
        repo._database.execute("UPDATE programs SET reader_version = 0")
    with Repository(db, read_only=True) as repo:
        for given in ("refinement_loop", PIR):
            with pytest.warns(StaleWarning, match="an older opgraph"):
                assert repo.program(given).program_id == old
    with Repository(db, read_only=True, cache=True) as repo:
        assert repo.program("refinement_loop").program_id != old


@pytest.mark.filterwarnings("error")
def test_a_file_that_was_only_touched_is_not_stale(repo, tmp_path):
    path = Path(shutil.copy(PIR, tmp_path))
    sha256 = repo.program(path).sha256
    path.chmod(0o444)
    assert repo.program(sha256).sha256 == sha256


def test_an_empty_path_is_not_the_working_folder(repo):
    with pytest.raises(OpgraphError, match="cannot be empty"):
        repo.ingest("")


def _without_types():
    d = Desc()
    d.block.vars.add(name=b"x")
    return d.program.SerializeToString()


LOOK_ALIKES = {
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n",
    "is empty": b"",
    "Python pickle": pickle.dumps({"w": 1}),
    "holds weights": weight_record(1),
    "Paddle-Lite": b"\x02\x00v2.12\x00\x00\x00",
    "text format": b"blocks {\n  idx: 0\n}",
    "Paddle.js": b'{"chunkNum": 2, "ops": [], "vars": []}',
    "TensorFlow.js format": b'{"modelTopology": {}}',
    "re-encoding": DESC.read_bytes().decode(errors="replace").encode(),
    "early 2018": _without_types(),
    "cut short": DESC.read_bytes()[:-9],
    "damaged or cut short": PIR.read_bytes()[:-9],
    "UTF-16": PIR.read_text().encode("utf-16"),
}


def test_a_look_alike_is_named_and_the_rest_go_on(repo, tmp_path):
    folder = tmp_path / "models"
    shutil.copytree(PIR.parent, folder)
    for cause, content in LOOK_ALIKES.items():
        (folder / f"{cause}.pdmodel").write_bytes(content)
    for name, content in {"logo.png": b"\x89PNG", "config.json": b"{}", "labels.txt": b"cat", "empty": b""}.items():
        (folder / name).write_bytes(content)
    files = repo.ingest(folder)
    assert statuses(files) == {"model.json": "stored"} | {f"{cause}.pdmodel": "unreadable" for cause in LOOK_ALIKES}
    for path, error in repo.rows("SELECT path, error FROM files WHERE program_id IS NULL").rows:
        assert Path(path).stem in error.removeprefix(path)
    with pytest.raises(UnreadableFile, match="is not a PIR, ProgramDesc or ONNX program"):
        repo.program(folder / "labels.txt")
    with pytest.raises(OpgraphError, match="no file or folder"):
        repo.ingest(folder / "missing")


def test_files_as_people_save_them_read_like_clean_ones(repo, tmp_path):
    indented = json.dumps(json.loads(PIR.read_text()), indent=2)
    variants = {
        "clean.json": PIR.read_bytes(),
        "bom.json": codecs.BOM_UTF8 + PIR.read_bytes(),
        "UPPER CASE.JSON": indented.encode(),
        'it\'s "模型" [1]*%s.json': indented.replace("\n", "\r\n").encode(),
    }
    listings = []
    for name, content in variants.items():
        (tmp_path / name).write_bytes(content)
        program = repo.program(tmp_path / name)
        cut = repo.program(program.prune(to="%14").save(tmp_path / "cut" / str(len(listings))).files[0])
        listings.append([(op.op_type, list(map(str, op.operands)), op.attributes) for op in cut.ops[::5]])
    assert all(listing == listings[0] for listing in listings) and len(listings[0]) == 5


def test_link_loops_and_unreadable_folders_do_not_stop_an_ingest(repo, tmp_path, monkeypatch):
    folder = shutil.copytree(PIR.parent, tmp_path / "models")
    (folder / "up").symlink_to(folder)
    (folder / "self.pdmodel").symlink_to(folder / "self.pdmodel")
    (folder / "locked").mkdir()
    os.mkfifo(folder / "pipe.pdmodel")
    scandir = os.scandir

    def refuse_locked(path):  # modes do not stop root
        if str(path).endswith("locked"):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refuse_locked)
    unreadable = dict.fromkeys(["locked", "self.pdmodel", "pipe.pdmodel"], "unreadable")
    assert statuses(repo.ingest(folder)) == {"model.json": "stored", **unreadable}


def test_workers_store_what_one_process_stores(repo, db, monkeypatch):
    monkeypatch.setattr(run, "_GROUP_BYTES", 1)
    monkeypatch.setattr(run, "_PARALLEL_BYTES", 1)
    done = []
    repo.ingest(EXAMPLES, workers=2, progress=lambda *counts: done.append(counts))
    with type(repo)(db) as alone:
        alone.ingest(EXAMPLES, workers=1)
        assert all(repo.rows(f"FROM {table}") == alone.rows(f"FROM {table}") for table in ("ops", "uses", "programs"))
    assert done == sorted(done) and done[-1][0] == done[-1][1]


def test_a_program_past_a_limit_is_refused_by_name(repo, tmp_path, monkeypatch):
    p = Pir()
    go = p.data("go", "bool")

    def nest(depth):
        return depth and p.branch(go, lambda: nest(depth - 1), list, results=0)

    nest(builder.MAX_NESTING + 1)
    with pytest.raises(UnreadableFile, match="more than 64 deep"):
        repo.program(p.save(tmp_path / "deep.json"))
    monkeypatch.setattr(builder, "MAX_OPS", 20)
    with pytest.raises(UnreadableFile, match="more than 20 ops"):
        repo.program(PIR)
    huge = shutil.copy(PIR, tmp_path / "huge.json")
    os.truncate(huge, FORMATS["pir"].reader.max_bytes + 1)
    with pytest.raises(UnreadableFile, match="the limit is 1,073,741,824"):
        repo.program(huge)
