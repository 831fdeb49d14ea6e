"""No output destroys a file that is not its own, and each is whole or absent."""

import os
import random
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pandas as pd
import pytest

from analyzer import DatabaseError, OpgraphError, Repository
from analyzer._model.output import STAGING_SUFFIX
from tests import onnx_models, oracle
from tests.conftest import EXAMPLES
from tests.fabricate import weight_record, weighted
from tests.store.test_faults import COMMAND, disk_with_room_for, start
from tests.tools import FULL, sampled

ROUNDS = 10 if FULL else 1
PIR = EXAMPLES / "classifier_pir/model.json"
SCALED = "g (float[2] x) => (float[2] y) <float[2] w = {1, 2}> { h = Relu(x)  y = Mul(h, w) }"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def with_external_data(path, location):
    model = onnx.load(onnx_models.save(path, SCALED))
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.float32([1, 2]), "w"))
    onnx.save(model, path, save_as_external_data=True, location=location, size_threshold=0)
    return path


@pytest.fixture
def home(tmp_path):
    (folder := tmp_path / "home").mkdir()
    return folder


def refused(home, match, action):
    before = contents(home)
    with pytest.raises(OpgraphError, match=match):
        action()
    assert contents(home) == before


def test_a_report_or_a_picture_replaces_no_input(repo, home):
    model = with_external_data(home / "model.onnx", "weights.dot")
    (targets := home / "ops.txt").write_text("Relu")
    (home / "link.html").hardlink_to(model)
    report = repo.report(repo.audit(model, target=targets))
    for path in (model, targets, home / "weights.dot", home / "link.html", repo._database.path):
        refused(home, "is an input or the database", lambda path=path: report.save(path))
    refused(home, "is an input", lambda: repo.program(model).draw().save(home / "weights.dot"))
    (home / "old.html").write_text("old")
    assert report.save(home / "old.html").read_text() == report.html


def test_what_is_no_regular_file_is_left_alone(repo, home):
    os.mkfifo(pipe := home / "pipe")
    with pytest.raises(DatabaseError, match="no regular file"):
        Repository(pipe)
    with pytest.raises(OpgraphError, match="no regular file"):
        repo.report(repo.audit(PIR)).save(pipe)
    assert pipe.is_fifo()


def test_a_slice_leaves_the_weights_of_another_model(repo, home):
    weighted(home / "model.pdmodel")
    refused(home, r"belongs to .*model\.pdmodel", lambda: repo.program(PIR).prune().save(home / "model"))
    (home / "cut.pdiparams").write_text("the only copy")
    without_weights = repo.program(home / "model.pdmodel").prune(["h"])
    refused(home, "not part of a model", lambda: without_weights.save(home / "cut"))


@pytest.mark.parametrize("end", ["h", "y"])
def test_a_slice_leaves_the_external_data_of_another_model(repo, home, end):
    source = with_external_data(home / "source.onnx", "source.data")
    with_external_data(home / "other.onnx", "cut.onnx.data")
    refused(home, r"belongs to .*other\.onnx", lambda: repo.program(source).prune([end]).save(home / "cut"))


def test_a_slice_replaces_an_earlier_one_with_its_weights(repo, home):
    program = repo.program(weighted(home / "model.pdmodel"))
    program.prune().save(home / "out/cut")
    program.prune(["h"]).save(home / "out/cut")
    assert [path.name for path in (home / "out").iterdir()] == ["cut.pdmodel"]


def test_only_a_file_named_in_full_replaces_something_unrelated(repo, home):
    (home / "config.json").write_text('{"epochs": 3}')
    refused(home, "no model", lambda: repo.program(PIR).prune().save(home / "config"))
    assert repo.program(PIR).prune().save(home / "config.json").files[0] == home / "config.json"


def test_an_export_replaces_only_an_earlier_export(repo, home):
    repo.export(home)
    repo.ingest(PIR)
    repo.export(home)
    assert len(pd.read_parquet(home / "programs.parquet")) == 1
    pd.DataFrame({"name": ["mine"]}).to_parquet(home / "uses.parquet")
    refused(home, r"uses\.parquet", lambda: repo.export(home))


def test_two_saves_at_once_never_mix(home):
    def save(size):
        with Repository(":memory:") as repo:
            part = repo.program(weighted(home / f"{size}.pdmodel", size, (size, 999))).prune()
            whole = [path.read_bytes() for path in part.save(home / f"whole{size}").files]
            for _ in range(20):
                files = part.save(home / "out/cut").files
        return whole, files

    with ThreadPoolExecutor(2) as pool:
        (first, files), (second, _) = pool.map(save, [300, 400])
    assert [path.read_bytes() for path in files] in (first, second)


def test_weights_must_have_the_declared_shape(repo, home):
    path = weighted(home / "model.pdmodel", shape=(2, 8))
    path.with_suffix(".pdiparams").write_bytes(weight_record(1, (8, 2)))
    refused(home, r"\[8, 2\]", lambda: repo.program(path).prune().save(home / "cut"))


def test_a_neighbours_params_are_not_taken(repo, home):
    weighted(home / "__model__").with_suffix(".pdiparams").rename(home / "__params__")
    weighted(home / "other.pdmodel").with_suffix(".pdiparams").unlink()
    saved = repo.program(home / "other.pdmodel").prune().save(home / "out/cut")
    assert len(saved.files) == 1 and "No weights" in saved.notes[0]
    assert len(repo.program(home / "__model__").prune().save(home / "out/own").files) == 2


AWKWARD = ["a b", "-o", "[x]*", "é\u4e2d", "new\nline", "it's", "$HOME", ".hidden", "a.b.c", "%s{0}"]
TROUBLES = ["twice at once", "killed", "full disk"]
ENDINGS = ["", ".json", ".pdiparams", ".pdmodel", ".onnx", ".onnx.data", ".html", ".dot", ".parquet", ".tmp"]


@pytest.mark.parametrize("trouble", TROUBLES)
@pytest.mark.parametrize("seed", range(ROUNDS))
def test_every_writing_command_among_other_peoples_files(db, home, tmp_path, trouble, seed):
    chance = random.Random(f"{trouble} {seed}")
    sources = [PIR, weighted(home / "in/model.pdmodel", shape=(99, 99)), with_external_data(home / "in/m.onnx", "w")]
    with Repository(db) as repo:
        repo.ingest(sources)
    out = home / "out"
    name = chance.choice(AWKWARD)
    commands = [
        *(["prune", source, "-o", out / name] for source in sources),
        ["audit", "--html", out / f"{name}.html"],
        ["draw", PIR, "-o", out / f"{name}.dot"],
        ["export", out],
        ["split", PIR, "--parts", 2, "-o", out],
        ["edit", PIR, "--rename", "image=x", "-o", out / name],
    ]
    for command in sampled(commands, len(TROUBLES), first=TROUBLES.index(trouble)):
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir()
        for other in set(AWKWARD) - {name}:
            for stem in (other, name + other):
                (out / f"{stem}{chance.choice(ENDINGS)}").write_text(other)
        theirs = contents(home)

        def launch(command=command, **options):
            return start(COMMAND, *command, "--db", db, **options)

        process, began = launch(), time.monotonic()
        assert process.communicate() and process.returncode == 0
        duration = time.monotonic() - began
        whole = {path: data for path, data in contents(home).items() if path not in theirs}
        for path in whole:
            path.unlink()
        if trouble == "killed":
            processes = [launch()]
            time.sleep(duration * chance.uniform(0.3, 0.9))
            processes[0].kill()
        elif trouble == "full disk":
            processes = [launch(**disk_with_room_for(chance.randrange(max(map(len, whole.values())))))]
        else:
            processes = [launch(), launch()]
        assert not any("Traceback" in process.communicate()[1] for process in processes)
        now = contents(home)
        ours = {path: data for path, data in now.items() if path not in theirs}
        assert theirs.items() <= now.items()
        if trouble == "killed":
            # A kill can fall among the last renames. Each file is whole even then, under its own name or a hidden one.
            for path, data in ours.items():
                assert data in (whole.values() if path.name.endswith(STAGING_SUFFIX) else [whole[path]]), command
            if command[0] in ("prune", "edit"):
                (graph,) = (path for path in whole if path.suffix in (".json", ".pdmodel", ".onnx"))
                assert graph not in ours or ours == whole, command
        else:
            assert ours == (whole if trouble == "twice at once" else {}), command


@pytest.mark.parametrize("version", oracle.VERSIONS)
def test_functions_that_share_one_file_of_weights(repo, home, version):
    expected = oracle.call(version, "variants.export_combined", prefix=home / "two")
    np.savez(home / "feeds.npz", x=np.ones((1, 4), "float32"))
    for name in expected:
        repo.program(home / (f"two.{name}".removesuffix(".forward") + oracle.SUFFIX[version])).prune().save(
            home / "out" / name
        )
    jobs = [{"prefix": home / "out" / n, "feeds": home / "feeds.npz", "out": home / f"{n}.npz"} for n in expected]
    assert [result["error"] for result in oracle.call(version, "run.run", jobs=jobs)] == [None, None]
    for name, answer in expected.items():
        np.testing.assert_allclose(*np.load(home / f"{name}.npz").values(), answer, rtol=1e-5)


@pytest.mark.parametrize("name", ["other", "other.onnx", "link/other"])
def test_a_stored_model_is_replaced_only_if_opgraph_wrote_it(repo, home, name):
    source, other = (
        onnx_models.save(home / f"{stem}.onnx", SCALED.replace("Relu", op))
        for stem, op in [("m", "Relu"), ("other", "Neg")]
    )
    (home / "link").symlink_to(home)
    repo.ingest(source, other)
    for result in (repo.program(source).edit(rename="x=z"), repo.program(source).prune("h")):
        with pytest.raises(OpgraphError, match="stored model"):
            result.save(home / name)
        repo.ingest(result.save(home / "ours").files[0])
    assert onnx.load(other).graph.node[0].op_type == "Neg"


def test_a_split_replaces_no_stage_that_is_not_its_own(repo, home):
    onnx_models.save(home / "stage_0.onnx", SCALED)
    split = repo.program(onnx_models.save(home / "m.onnx", SCALED)).split(at="h")
    refused(home, "no stage that a manifest", lambda: split.save(home))


@pytest.mark.parametrize("end", ["h", "y"])
def test_a_result_without_weights_deletes_none(repo, home, end):
    weighted(home / "trained.pdmodel")
    weighted(home / "bare.pdmodel", shape=(2, 3)).with_suffix(".pdiparams").unlink()
    refused(home, "would be lost", lambda: repo.program(home / "bare.pdmodel").prune(end).save(home / "trained"))
