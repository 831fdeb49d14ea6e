"""Gradient answers on traces, against the `.grad` that a real backward pass leaves."""

import pytest

from analyzer import Repository
from tests import oracle
from tests.oracle import eager_programs
from tests.tools import FULL

pytestmark = pytest.mark.parametrize("version", oracle.VERSIONS)


def predictions(db):
    """By program and parameter: whether it gets a gradient, and the source line of the cut."""
    query = "SELECT name, parameter, gets_gradient, source FROM parameter_gradients JOIN programs USING (program_id)"
    found = {}
    with Repository(db, read_only=True) as repo:
        for program, parameter, gets_gradient, source in repo.rows(query).rows:
            found.setdefault(program, {})[parameter] = gets_gradient, source
    return found


def check(real, db):
    predicted = predictions(db)
    with Repository(db, read_only=True) as repo:
        agreements = repo.sql("SELECT is_predicted = is_observed AS agrees FROM event_gradients_of('all')")["agrees"]
    assert len(agreements) >= len(real) and agreements.all()
    assert real.keys() == predicted.keys()
    for name, answer in real.items():
        assert answer["is_identical"], name
        assert {key: predicted[name][key][0] for key in answer["gets_gradient"]} == answer["gets_gradient"], name


def test_models(version, db, opgraph):
    names = ["resnet18", "mobilenet_v2", "transformer", "lstm"]
    real = oracle.call(version, "eager_gradients.models", db=db, names=names)
    check(real, db)
    for name in names if FULL else names[:1]:
        answer = real[f"{name}_cut"]
        rows = opgraph("grad", f"{name}_cut", "--format", "json").rows
        lost = {
            row["parameter"]: row["source"] for row in rows if not row["gets_gradient"] and row["reason"] != "frozen"
        }
        assert lost
        assert lost == {key: answer["cut"] for key, gets in answer["gets_gradient"].items() if not gets}


def test_random_programs_with_planted_cuts(version, db):
    seeds = list(range(100 if FULL else 12))
    real = oracle.call(version, "eager_gradients.random_programs", db=db, kind="with_cuts", seeds=seeds)
    predicted = predictions(db)
    assert len(real) == len(seeds)
    check(real, db)
    for seed in seeds:
        name = f"with_cuts_{seed}"
        for parameter, lines in eager_programs.with_cuts(seed).cuts.items():
            gets_gradient, source = predicted[name][parameter]
            assert gets_gradient or source in [f"{name}.py:{line}" for line in lines], (name, parameter)


def test_random_writes_views_and_flags(version, db):
    seeds = list(range(400)) if FULL else [*range(12), 86, 183]  # those two each found a fault
    real = oracle.call(version, "eager_gradients.random_programs", db=db, kind="with_mutations", seeds=seeds)
    assert len(real) > 0.8 * len(seeds)
    check(real, db)


def test_a_parameter_that_is_frozen_after_the_forward_pass(version, db):
    real = oracle.call(version, "eager_gradients.frozen_late", db=db)
    assert real == {"flag": True, "detach": False}
    assert {way: found["bias"][0] for way, found in predictions(db).items()} == real
    with Repository(db) as repo:
        assert repo.rows("FROM event_gradients_of('all') WHERE is_predicted <> is_observed").rows == []
        assert repo.check().empty


def test_paddles_tensor_functions(version, db):
    real = oracle.call(version, "eager_api.sweep", db=db)
    assert len(real) > 400
    assert {name: gets for name, (gets, _) in predictions(db)["api"].items()} == real
