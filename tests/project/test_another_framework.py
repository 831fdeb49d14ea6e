"""A framework is added from one folder outside the package, tests/toy_framework/, and everything serves it."""

import re
import zipfile
from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
import pytest

from analyzer import Repository, assert_learns
from analyzer._analyses.shapes import engine, signatures, translations
from analyzer._analyses.shapes.translations.translation import Translation
from analyzer._capture.registry import FRAMEWORKS
from analyzer._formats.registry import FORMATS
from analyzer._model import catalog, extensions
from tests.toy_framework import toynet

RANDOM = np.random.default_rng(0)
WEIGHTS = {"w1": RANDOM.normal(size=(6, 5)), "w2": RANDOM.normal(size=(5, 3))}
FEEDS = {"x": RANDOM.normal(size=(2, 4)).astype("float32")}


@pytest.fixture(scope="module", autouse=True)
def toy_framework():
    """Loads the toy for this file's tests only."""
    with ExitStack() as undo:
        for registry in (FORMATS, FRAMEWORKS, catalog._traits, catalog._folders, translations._by_dialect):
            undo.enter_context(patch.dict(registry))
        extensions.load("tests.toy_framework")
        yield
    extensions.LOADED.clear()


def saved(path, *more_ops, weights=WEIGHTS, activation="ramp", wide_shape=None, pads=(0, 2)):
    ops = [
        {"type": "widen", "reads": ["x"], "gives": "wide", "attributes": {"pads": pads}, "shape": wide_shape},
        {"type": "dense", "reads": ["wide", "w1"], "gives": "hidden"},
        {"type": activation, "reads": ["hidden"], "gives": "active"},
        {"type": "dense", "reads": ["active", "w2"], "gives": "y"},
    ]
    toynet.save(path, {"inputs": {"x": [-1, 4]}, "ops": [*ops, *more_ops], "outputs": ["y"]}, weights)
    return path


def dims_of(shapes):
    return dict(zip(shapes["name"], shapes["dims"], strict=True))


def test_it_is_ingested_from_a_folder_and_from_an_archive(repo, tmp_path):
    (folder := tmp_path / "models").mkdir()
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.write(saved(folder / "net.toy"), "inside/net.toy")
    assert list(repo.ingest(folder)["status"]) == ["stored"]
    assert list(repo.ingest(tmp_path / "all.zip")["program_id"]) == [repo.program(folder / "net.toy").program_id]
    assert list(repo.sql("SELECT kind FROM ops ORDER BY op_id")["kind"]) == ["pad", "matmul", "relu", "matmul"]


def test_it_is_audited_with_the_weights_inside_it(repo, tmp_path):
    assert repo.audit(saved(tmp_path / "sound.toy")).empty
    unread = {"type": "ramp", "reads": ["y"], "gives": "unread"}
    path = saved(tmp_path / "net.toy", unread, weights=WEIGHTS | {"w2": np.full((5, 3), np.nan)})
    assert set(repo.audit(path)["rule"]) == {"dead-code", "weights-not-finite"}
    assert "format-not-readable" in set(repo.audit(path, target="onnxruntime")["rule"])


def test_it_is_compared(repo, tmp_path):
    old, new = saved(tmp_path / "old.toy"), saved(tmp_path / "new.toy", pads=(1, 1))
    assert repo.diff(old, saved(tmp_path / "same.toy")).empty
    (change,) = repo.diff(old, new).to_dict("records")
    assert (change["old"], change["new"]) == ("[0,2]", "[1,1]")
    retrained = saved(tmp_path / "retrained.toy", weights=WEIGHTS | {"w2": WEIGHTS["w2"] * 2})
    assert list(repo.diff(old, retrained, weights=True)["name"]) == ["w2"]


def test_it_is_cut_and_the_parts_run(repo, tmp_path):
    path = saved(tmp_path / "net.toy")
    expected, program = toynet.run_all(path, FEEDS), repo.program(path)
    (front,) = program.prune("active").save(tmp_path / "front").files
    assert list(program.prune("active").verify(feed=FEEDS)["is_same"]) == [True]
    (back,) = program.prune("y", from_="active").save(tmp_path / "back").files
    assert list(toynet.load_weights(front)) == ["w1"]
    active = toynet.run_all(front, FEEDS)["active"]
    assert np.array_equal(toynet.run_all(back, {"active": active})["y"], expected["y"])


def test_its_shapes_are_right_or_unknown(repo, tmp_path):
    path = saved(tmp_path / "net.toy", {"type": "roll_up", "reads": ["y"], "gives": "flat"})
    real = {name: list(map(str, array.shape)) for name, array in toynet.run_all(path, FEEDS).items()}
    assert dims_of(repo.program(path).shapes({"x": [2, 4]})) == real | {"flat": None}


@pytest.fixture
def translated_as():
    original = translations.translation_of("toy")

    def translate(translation):
        translations.register(translation, "toy")
        signatures.signature.cache_clear()
        engine._outcomes.clear()

    yield translate
    translate(original)


def test_a_dialect_without_a_translation_has_unknown_shapes(repo, tmp_path, translated_as):
    translated_as(Translation())
    dims = dims_of(repo.program(saved(tmp_path / "net.toy")).shapes())
    assert [dims[name] for name in ("wide", "hidden", "y")] == [None] * 3


def test_a_rule_that_contradicts_the_file_is_not_silent(repo, tmp_path, translated_as):
    translated_as(Translation(translations.translation_of("pir").rules))  # whose paddings start at the first axis
    shapes = repo.program(saved(tmp_path / "net.toy", wide_shape=[2, 6])).shapes({"x": [2, 4]})
    assert dims_of(shapes)["wide"] == ["2", "6"]
    assert shapes.attrs["notes"] == ["widen gives [4, 4] by opgraph's rule, where the file states [2, 6]."]


def training_step(model):
    hidden = toynet.apply("dense", toynet.Tensor(np.ones((2, 6))), model.weights["w1"])
    hidden = toynet.apply("frozen", hidden)
    toynet.apply("total", toynet.apply("dense", hidden, model.weights["w2"])).backward()


@pytest.mark.quick
def test_it_is_traced(repo):
    model = toynet.Model(**WEIGHTS)
    with repo.trace("step", model) as trace:
        training_step(model)
    predicted = trace.program.gradients().parameters.set_index("parameter")["gets_gradient"].to_dict()
    assert predicted == {name: weight.gradient is not None for name, weight in model.weights.items()}
    (finding,) = repo.audit(trace.program).to_dict("records")
    assert "w1" in finding["message"] and "frozen" in finding["message"]
    assert finding["source"].endswith(f"test_another_framework.py:{training_step.__code__.co_firstlineno + 2}")
    with pytest.raises(AssertionError, match="w1") as raised, assert_learns(model):
        training_step(model)
    assert not re.search("(?i)paddle|stop_gradient|clear_grad", str(raised.value))


def test_a_database_with_its_programs_opens_without_it(db, tmp_path, opgraph):
    with Repository(db) as repository:
        repository.ingest(saved(tmp_path / "net.toy"))
    assert opgraph("sql", "SELECT count(*) AS ops FROM ops", "--format", "json").rows == [{"ops": 4}]
