"""Eager capture and Paddle's executor, on real Paddle."""

import shutil

import pytest

from analyzer import Repository
from tests import oracle
from tests.conftest import EXAMPLES
from tests.docs import code_blocks


class Scenes:
    def __init__(self, facts, repo):
        self.facts, self.repo = facts, repo

    def rows(self, name, columns, relation="ops", rest="ORDER BY op_id"):
        query = f"SELECT {columns} FROM (FROM {relation} WHERE program_id = ?) {rest}"
        return self.repo.rows(query, [self.repo.program(name).program_id]).rows

    def ops(self, name):
        return [op_type for (op_type,) in self.rows(name, "op_type")]

    def predicted(self, name, answer):
        rows = self.rows(name, "parameter, gets_gradient", "parameter_gradients", "ORDER BY parameter")
        return [parameter for parameter, gets_gradient in rows if gets_gradient is answer]


@pytest.fixture(scope="module", params=oracle.VERSIONS)
def scenes(request, tmp_path_factory, empty_database):
    path = shutil.copy(empty_database, tmp_path_factory.mktemp("scenes"))
    facts = oracle.call(request.param, "eager_capture.run", db=path)
    with Repository(path, read_only=True) as repo:
        yield Scenes(facts, repo)


def test_ops_have_their_layer_and_line(scenes):
    assert scenes.rows("plain", "op_type, layer, effect") == [
        ("matmul", "/stem/0/", None),
        ("add", "/stem/0/", None),
        ("batch_norm", "/stem/1/", "state"),
        ("add", None, None),
        ("relu", "/ReLU/", None),
        ("matmul", "/head/", None),
        ("add", "/head/", None),
        ("mean", None, None),
    ]
    assert set(scenes.rows("plain", "source")[:-1]) == {(scenes.facts["plain"]["line"],)}


def test_values_have_their_names_and_types(scenes):
    first = scenes.rows("plain", "name, dtype, shape", "edges", "ORDER BY user_id, position LIMIT 2")
    assert first == [("x", "float32", [3, 4]), ("stem.0.weight", "float32", [4, 4])]
    assert scenes.rows("plain", "name", "inputs", "") == [("x",)]
    weights = {name: flags for name, *flags in scenes.rows("plain", "name, is_parameter, trainable", "parameters", "")}
    assert [weights[name] for name in ("head.bias", "stem.1._mean", "offset")] == [
        [True, True], [True, False], [False, False]
    ]  # fmt: skip
    assert scenes.rows("plain", "op_id", "dead_ops") == []


def test_the_ops_are_those_that_paddles_profiler_saw(scenes):
    helpers = {"full", "unsqueeze", "nonzero", "expand", "logical_not"}
    traced = scenes.rows("real_ops", "source, op_type")
    for line, ran in enumerate(scenes.facts["real_ops"], 1):
        expected = [name for name in ran[:-1] if name not in helpers] + ran[-1:]
        assert [op_type for source, op_type in traced if source == f"expressions:{line}"] == expected


@pytest.mark.parametrize("name", ["evaluating", "training_step", "straight_through", "late_layer"])
def test_gradients_are_the_real_ones(scenes, name):
    assert scenes.facts[name]
    assert scenes.predicted(name, True) == scenes.facts[name]


@pytest.mark.parametrize("name", ["recomputed", "static_part", "sot_part", "loaded_part"])
def test_what_is_hidden_is_unknown_and_never_wrong(scenes, name):
    real, sure = set(scenes.facts[name]), set(scenes.predicted(name, True))
    assert sure
    assert sure <= real <= sure | set(scenes.predicted(name, None))


def test_evaluation_leaves_the_statistics_alone(scenes):
    assert ("batch_norm", None) in scenes.rows("evaluating", "op_type, effect")


def test_a_training_step_has_the_update_and_no_backward_pass(scenes):
    assert scenes.rows("training_step", "name", "outputs", "") == [("loss",)]
    assert scenes.rows("training_step", "op_type, effect").count(("adam_", "state")) == 6
    assert "cos" not in scenes.ops("training_step")


def test_a_slice_keeps_a_write_that_shows_through_a_view(scenes):
    kept = scenes.repo.program("writes").prune(to=["doubled"]).ops
    assert list(kept["op_type"]) == ["reshape", "set_value_with_tensor_", "scale"]


def test_what_was_not_seen_is_marked(scenes):
    assert scenes.rows("unseen", "op_type, category")[0] == ("unseen", "unknown")
    assert scenes.predicted("unseen", None) == ["stem.0.bias", "stem.0.weight", "stem.1.bias", "stem.1.weight"]
    assert scenes.ops("other_thread") == ["exp", "unseen", "tanh"]


def test_an_exception_restores_paddle_and_keeps_the_trace(scenes):
    facts = scenes.facts["failing"]
    assert facts["wrapped"] > 1000
    assert facts["left"] == []
    assert facts["late_import_is_restored"]
    assert facts["program"] == "failing"
    assert "matmul" in scenes.ops("failing")


def test_no_tensor_is_kept_alive(scenes):
    assert scenes.facts["memory"] == {"is_freed_early": True, "alive": [False] * 5}


def test_misuse_is_refused(scenes):
    expected = {
        "nested": "another trace is running",
        "not a tensor": "must be one paddle.Tensor, not tuple",
        "ended": "is not running",
        "again": "has ended",
        "not a layer": "must be a paddle.nn.Layer",
        "static": "paddle.disable_static()",
    }
    for case, message in expected.items():
        assert message in scenes.facts["misuse"][case]
    assert scenes.ops("misuse")[-1] == "exp"


@pytest.mark.parametrize("version", oracle.VERSIONS)
def test_the_executor(version, db):
    facts = oracle.call(version, "legacy_ops.run", db=db)
    seven = {"abs", "diagonal", "digamma", "graph_send_recv", "matmul_v2", "roi_align", "trunc"}
    assert seven == set(facts["paddles_own"]) <= facts["todays"].keys()
    assert [name for name, is_same in facts["todays"].items() if not is_same] == []
    assert len(facts["legacy"]) > 130
    assert [name for name, is_same in facts["legacy"].items() if not is_same] == []

    modes = facts["modes"]
    assert modes["gets_gradient"] == {"train": True, "eval": False, "stopped": False, "in_place": True}
    assert modes["x"] == [[0, 2], [1, 2]]
    for refusal, message in zip(modes["refusals"], ["'alpha'", "Close matches: matmul", "needs a value"], strict=True):
        assert message in refusal
    with Repository(db, read_only=True) as repo:
        frame = repo.program("modes").gradients().parameters
        assert dict(zip(frame["parameter"], frame["gets_gradient"], strict=True)) == modes["gets_gradient"]


@pytest.mark.parametrize("version", oracle.VERSIONS)
def test_the_manual_and_the_example(version, tmp_path):
    script = EXAMPLES / "find_detach.py"
    blocks = code_blocks("docs/guides/live-models.md", "python", "With Paddle")
    blocks += code_blocks("docs/reference/traces.md", "python")
    printed = oracle.call(version, "live_manual.run", blocks=blocks, script=script, folder=tmp_path)
    line = next(number for number, text in enumerate(script.read_text().splitlines(), 1) if "planted bug" in text)
    assert "manual:12" in printed
    assert sorted(printed.splitlines()[-2:]) == [
        f"encoder.{name} gets no gradient: detach at {script}:{line}" for name in ("bias", "weight")
    ]
