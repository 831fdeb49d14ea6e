"""Shared memory, inner gradients and hand-made updates, on programs that real Paddle built."""

import numpy as np
import pytest

from tests import oracle

BOTH = ["buffer", "without_the_bias", "gradient_of_its_own"]
NAMES = {"2.6.2": BOTH, "3.3.1": [*BOTH, "views", "untrained_penalty", "logged_norm"]}


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    built = {
        version: oracle.call(version, "odd_training.build", folder=tmp_path_factory.mktemp("odd"), names=names)
        for version, names in NAMES.items()
    }
    assert [each["error"] for own in built.values() for each in own.values() if each["error"]] == []
    return built


@pytest.mark.parametrize(
    ("version", "name", "sums"),
    [
        ("2.6.2", "buffer", [28 * 13, 28 * 3, 28 * 21, 28 * 70]),
        ("3.3.1", "buffer", [28 * 13, 28 * 3, 28 * 21, 28 * 70]),
        ("3.3.1", "views", [28 * 6, 6 * 6]),
    ],
)
def test_a_slice_keeps_the_writes_through_shared_memory(repo, programs, tmp_path, version, name, sums):
    built = programs[version][name]
    slices = [repo.program(built["path"]).prune(to=value) for value in built["values"]]
    jobs = [
        built | {"path": part.save(tmp_path / str(number)).files[0], "steps": 1, "out": tmp_path / f"{number}.npz"}
        for number, part in enumerate(slices)
    ]
    assert [answer["error"] for answer in oracle.call(version, "rewritten_training.steps", jobs=jobs)] == [None] * len(
        jobs
    )
    assert [np.load(job["out"])["output 0"].item() for job in jobs] == sums
    if name == "buffer":  # one part's write is nothing to another
        assert len(slices[1].ops) < len(slices[0].ops)


def test_a_loss_on_gradients_is_the_loss_and_a_logged_norm_is_not(repo, programs):
    for name, reasons in (("untrained_penalty", {"backward fails"}), ("logged_norm", set())):
        built = programs["3.3.1"][name]
        gradients = repo.program(built["path"]).gradients()
        assert [target.name for target in gradients.targets] == built["values"]
        assert set(gradients.parameters["reason"].dropna()) == reasons


@pytest.mark.parametrize("version", oracle.VERSIONS)
def test_what_the_saved_backward_pass_left_out_gets_no_gradient(repo, programs, version):
    program = repo.program(programs[version]["without_the_bias"]["path"])
    reasons = program.gradients().parameters.set_index("parameter")["reason"]
    assert reasons.dropna().to_dict() == {"linear_0.b_0": "not in the backward pass"}
    assert program.gradient_map().gradients("linear_0.b_0") == []
    assert list(repo.audit(program, select="parameter-*")["rule"]) == ["parameter-not-optimized"]


@pytest.mark.parametrize("version", oracle.VERSIONS)
def test_an_applied_gradient_without_a_link_is_listed_as_unknown(repo, programs, version):
    program = repo.program(programs[version]["gradient_of_its_own"]["path"])
    rows = program.gradients().parameters.query("gets_gradient and detail.notna()")
    (spare,) = rows["parameter"]
    assert rows["detail"].item().startswith("The saved backward pass computes its gradient")
    assert f"it applies a gradient to {spare}, and no link leads there" in set(program.gradient_map().unknown["reason"])
