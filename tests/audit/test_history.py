"""Whatever happened to a folder, a database that has watched it all along says what a new one does."""

import os
import random
import shutil
import tarfile

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from analyzer import Repository
from tests.auditing import onnx_model
from tests.conftest import EXAMPLES
from tests.tools import FULL

SOURCES = ["classifier_pir", "classifier_program_desc", "frozen_batch", "unused_input"]
pytestmark = pytest.mark.filterwarnings("ignore")


def export(place, rng):
    """Over whatever is there, so a folder may come to hold twins and the weights of another program."""
    if rng.random() < 0.6:
        shutil.copytree(EXAMPLES / rng.choice(SOURCES), place, dirs_exist_ok=True)
        return
    model = onnx_model("g (float[1, 40] x) => (float[1, 40] y) { y = MatMul(x, w) }")
    model.graph.initializer.append(numpy_helper.from_array(np.full((40, 40), rng.choice([1, np.nan]), "float32"), "w"))
    place.mkdir(exist_ok=True)
    (place / "w").unlink(missing_ok=True)
    onnx.save(model, place / "model.onnx", save_as_external_data=rng.random() < 0.5, location="w")


def change(zoo, repo, rng):
    places = sorted(path for path in zoo.iterdir() if path.is_dir() and not path.is_symlink())
    files = sorted(path for path in (*zoo.glob("?/*"), *zoo.glob("*.tgz")) if path.is_file())
    stored = sorted(repo.sql("SELECT path FROM files")["path"])
    action = rng.choice(["export", "delete", "truncate", "swap", "rename", "link", "pack", "pack", "forget", "peek"])
    if action == "export" or len(places) < 2 or not files:
        export(zoo / rng.choice("abcd"), rng)
    elif action == "delete":
        rng.choice(files).unlink()
    elif action == "truncate":
        os.truncate(file := rng.choice(files), file.stat().st_size // 2)
    elif action == "swap":
        first, second = rng.sample(places, 2)
        aside = first.rename(zoo / "aside")
        second.rename(first)
        aside.rename(second)
    elif action == "rename" and not (new := zoo / rng.choice("abcdef")).exists():
        rng.choice(places).rename(new)
    elif action == "link":
        export(outside := zoo.with_name(rng.choice(["v1", "v2"])), rng)
        (zoo / "latest").unlink(missing_ok=True)
        (zoo / "latest").symlink_to(outside)
    elif action == "pack":
        with tarfile.open(zoo / "packed.tgz", "w:gz") as archive:
            for place in rng.sample(places, rng.randint(0, 2)):
                archive.add(place, place.name)
    elif action == "forget" and stored:
        repo.remove(rng.choice(stored))
    elif action == "peek":
        repo.ingest(rng.choice(files))
    return action


def verdict(repository, zoo, target):
    findings = repository.audit(zoo, target=target)
    rows = findings[["path", "rule", "severity", "message"]].to_numpy().tolist()
    return sorted(rows), sorted(findings.attrs["paths"]), findings.attrs["unreadable"]


@pytest.mark.parametrize("seed", range(20 if FULL else 1))
def test_an_old_database_and_a_new_one_agree(seed, repo, tmp_path, empty_database):
    rng, zoo, history = random.Random(seed), tmp_path / "zoo", []
    zoo.mkdir()
    for step in range(8):
        history += [change(zoo, repo, rng) for _ in range(rng.randint(1, 4))]
        target = rng.choice([None, "paddle-lite"])
        with Repository(shutil.copy(empty_database, tmp_path / f"{step}.duckdb")) as new:
            assert verdict(repo, zoo, target) == verdict(new, zoo, target), history
