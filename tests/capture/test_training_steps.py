"""What traces say of training steps, against what Paddle did in them."""

import re
from itertools import product

import pytest

from analyzer import Repository
from tests import oracle
from tests.oracle.step_programs import LOOK_ALIKES, MISTAKES, MODELS, random_step, scene
from tests.tools import FULL, sampled

VISION = (
    "resnet18 mobilenet_v2 alexnet vgg11 densenet121 googlenet inception_v3 shufflenet_v2_x0_5 squeezenet1_1 "
    "mobilenet_v3_small"
)

pytestmark = pytest.mark.parametrize("version", sampled(oracle.VERSIONS, every=2))


def complaints(db):
    with Repository(db) as repo:
        findings = repo.audit()
    return findings[findings["severity"].isin(["error", "warning"])]


def test_healthy_steps_are_not_blamed_and_norms_are_real(version, db):
    names = [*VISION.split()[: None if FULL else 1], "transformer", "lstm", "gan"]
    norms = oracle.call(version, "training_steps.healthy", db=db, names=names, timeout=3000)
    assert complaints(db)[["program", "rule", "message"]].to_numpy().tolist() == []
    with Repository(db) as repo:
        for name in names:
            rows = repo.program(f"{name}_bare").gradients().parameters.dropna(subset="gradient_norm")
            assert dict(zip(rows["parameter"], rows["gradient_norm"], strict=True)) == pytest.approx(
                norms[f"{name}_bare"], rel=1e-9
            )
        assert repo.rows("FROM event_gradients_of('all') WHERE is_predicted <> is_observed").rows == []
        turns = repo.program("gan_turns").program_id
        kinds = [kind for (kind,) in repo.rows(f"SELECT kind FROM step_events_of([{turns}]) ORDER BY event_id").rows]
        assert kinds == 2 * [
            "clear_grad",
            "grad",
            "backward",
            "optimizer_step",
            "clear_grad",
            "backward",
            "optimizer_step",
        ]
        freeing = repo.rows(f"SELECT DISTINCT kind FROM freed_values_of([{turns}]) JOIN step_events USING (event_id)")
        assert freeing.rows == [("backward",)]


def test_each_mistake_is_reported_once_at_its_line(version, db):
    def models_for(scenes):
        """Every scene has the dense model, and by default only some have another."""
        others = sampled(product(scenes, list(MODELS)[1:]), every=5, first=oracle.VERSIONS.index(version))
        return [(name, scenes[name], model) for name, model in [*product(scenes, ["dense"]), *others]]

    planted = {f"{name}_{model}": (scene(model, *parts[1:3]), parts) for name, parts, model in models_for(MISTAKES)}
    sources = {name: step.source for name, (step, _) in planted.items()}
    sources |= {f"{name}_{model}": scene(model, *parts).source for name, parts, model in models_for(LOOK_ALIKES)}
    notes = oracle.call(version, "training_steps.scenes", db=db, sources=sources)
    found = complaints(db)
    assert sorted(zip(found["program"], found["rule"], strict=True)) == sorted(
        (name, parts[0]) for name, (_, parts) in planted.items()
    )
    for finding in found.itertuples():
        step, (rule, *_, words) = planted[finding.program]
        assert words in finding.message
        assert f"{finding.program}.py:{step.planted}" in re.findall(
            r"\w+\.py:\d+", f"{finding.source} {finding.message}"
        )
        if rule == "backward-fails" and "will fail" not in finding.message:
            assert notes.pop(finding.program) == [f"opgraph: {finding.message}"]
    assert notes == {}
    with Repository(db) as repo:
        for name in ("write_dense", "write_ahead_dense", "carried_state_dense", "second_derivative_dense"):
            assert set(repo.program(name).gradients().parameters["reason"]) == {"backward fails", "frozen"}


def test_a_failure_is_foreseen_at_the_planted_line(version, db):
    failed = oracle.call(version, "training_steps.random_steps", db=db, seeds=list(range(520 if FULL else 30)))
    with Repository(db) as repo:
        said = dict(
            repo.rows("SELECT name, explanation FROM backward_failures_of('all') JOIN programs USING (program_id)").rows
        )
    wrong = [name for name, fails in failed.items() if fails != (name in said)]
    print(len(failed), sum(failed.values()), wrong)
    assert len(wrong) <= max(1, len(failed) // 100)
    assert 0.2 < sum(failed.values()) / len(failed) < 0.8
    for name in said.keys() & failed.keys():
        assert re.search(rf"{name}\.py:{random_step(int(name[5:])).planted}\b", said[name])


def test_observations(version, db, opgraph):
    oracle.call(version, "training_steps.observations", db=db)
    rows = opgraph("grad", "odd", "--format", "json").rows
    assert [(row["observed"], row["is_changed"]) for row in rows][:2] == [("nonzero", True), ("zero", False)]
    assert rows[2]["observed"] == "not finite"
    assert rows[3]["gradient_norm"] == pytest.approx(8**0.5)
    assert "ran under no_grad" in opgraph("grad", "by_hand", "--why", "w").stderr
    assert "ran under no_grad" in opgraph("grad", "by_hand", "--source", "w", "--loss", "loss_1").stderr
    with Repository(db) as repo:
        for name, biases in (("penalty_ReLU", []), ("penalty_Tanh", ["0.bias"])):
            rows = repo.program(name).gradients().parameters
            assert sorted(rows["parameter"][rows["gets_gradient"]]) == sorted(["0.weight", "2.weight", *biases])
            assert list(rows["gets_gradient"]) == list(rows["gradient_norm"].notna())


def test_assert_learns(version):
    healthy, cut, ignored = oracle.call(version, "training_steps.assertions")
    assert healthy is ignored is None
    assert re.search(r"0.weight, 0.bias: detach detaches .*training_steps.py:\d+", cut)
