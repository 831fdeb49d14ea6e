"""Real Paddle runs the stages, the edits and the shards of its own programs."""

import os
import random
import subprocess

import numpy as np
import pytest

from analyzer import OpgraphError
from tests import oracle
from tests.conftest import EXAMPLES
from tests.edit.chaining import assert_close, through_paddle
from tests.fabricate import Desc
from tests.oracle import deployment_models
from tests.tools import FULL, sampled

MODELS = ["lenet", "transformer", "lstm", *["resnet18", "shufflenet_v2_x0_25"] * FULL]
SHARING_SEEDS = (163, 175, 295)  # a branch's result shares memory with a tensor that is later written in place
versions = pytest.mark.parametrize("version", oracle.VERSIONS)


def outputs(version, tmp_path, runs):
    """Of each (program file, feeds)."""
    jobs = []
    for number, (path, feeds) in enumerate(runs):
        np.savez(fed := tmp_path / f"feeds_{number}.npz", **feeds)
        jobs.append({"prefix": os.path.splitext(path)[0], "feeds": fed, "out": tmp_path / f"out_{number}.npz"})  # noqa: PTH122
    answers = oracle.call(version, "run.run", jobs=jobs, timeout=3000)
    assert [(job["prefix"], own["error"]) for job, own in zip(jobs, answers, strict=True) if own["error"]] == []
    return [list(np.load(job["out"]).values()) for job in jobs]


@versions
def test_real_models_in_each_way(version, repo, tmp_path):
    (tmp_path / "ops.txt").write_text("conv2d\nmatmul_v2\nelementwise_add\nrelu\npool2d\nreshape2\ntranspose2\nscale\n")
    jobs, expected = [], []
    for path in oracle.exported(version, *sampled(MODELS, 2, oracle.VERSIONS.index(version))):
        program = repo.program(path)
        total = int(repo.cost(program)["weight_bytes"][0])
        ways = [
            {"at": [program.cuts()["tensors"].iloc[0]]},
            {"parts": 3},
            {"max_bytes": total - 1},
            {"target": tmp_path / "ops.txt"},
        ]
        for how in ways:
            folder = tmp_path / str(len(jobs))
            assert len(program.split(**how).save(folder)) > 1
            jobs.append((folder, path.with_name("feeds.npz")))
            expected.append(np.load(path.with_name("outputs.npz")).values())
    for job, *pair in zip(jobs, through_paddle(version, jobs), expected, strict=True):
        assert_close(*pair, job)


@versions
def test_every_cut_and_random_edits_of_random_programs(version, repo, tmp_path):
    seeds = list(range(300)) if FULL else [0, *SHARING_SEEDS]
    generated = oracle.call(version, "random_programs.generate", folder=tmp_path, seeds=seeds, timeout=3000)
    repo.ingest(tmp_path)
    jobs, runs, expected = [], [], []
    for made in generated:
        program, rng = repo.program(made["path"]), random.Random(made["seed"])
        cuts = list(program.cuts()["tensors"])
        for chosen in (cuts, rng.sample(cuts, 1)) if cuts else ():
            program.split(at=chosen).save(folder := tmp_path / f"split_{made['seed']}_{len(jobs)}")
            jobs.append((folder, made["feeds"]))
            expected.append(made["outputs"].values())
    for made in generated[:: 10 if FULL else 4]:
        names = {"x0": "first", random.Random(made["seed"]).choice(list(made["outputs"])): "answer"}
        path = repo.program(made["path"]).edit(rename=names, fix="all").save(made["prefix"] + "_edited").files[0]
        assert repo.program(path).edit(fix="all").changes.empty
        runs.append((path, {names.get(name, name): array for name, array in np.load(made["feeds"]).items()}))
        expected.append(made["outputs"].values())
    for job, *pair in zip(
        jobs + runs, through_paddle(version, jobs) + outputs(version, tmp_path, runs), expected, strict=True
    ):
        assert_close(*pair, job[0])


@versions
def test_exports_at_one_batch_are_opened(version, repo, tmp_path):
    oracle.call(
        version,
        "zoo.export_fixed",
        folder=tmp_path,
        names=MODELS,
        batches=sampled([1, 2], 2, oracle.VERSIONS.index(version)),
    )
    oracle.call(version, "edits.literal_models", folder=tmp_path)
    runs, rng = [], np.random.default_rng(0)
    for path in sorted(tmp_path.glob(f"*/model{oracle.SUFFIX[version]}")):
        program, batch = repo.program(path), int(path.parent.name[-1])
        shapes = dict(
            repo.rows(
                "SELECT name, shape FROM interfaces WHERE side = 'input' AND program_id = ?", [program.program_id]
            ).rows
        )
        feeds = {name: rng.standard_normal([5, *shape[1:]], "float32") for name, shape in shapes.items()}
        for new in ("batch", 5):
            edit = program.edit(inputs={name: [new, *shape[1:]] for name, shape in shapes.items()})
            runs.append((edit.save(path.with_name(f"at_{new}")).files[0], feeds))
        runs.append((path, {name: array[-batch:] for name, array in feeds.items()}))
    made = outputs(version, tmp_path, runs)
    for run, (opened,), (fixed,), (last,) in zip(runs[::3], made[::3], made[1::3], made[2::3], strict=True):
        assert len(opened) == 5
        assert_close([opened[-len(last) :], fixed], [last, opened], run[0])


@versions
def test_samples_that_are_picked_by_their_old_number_are_refused(version, repo, tmp_path):
    oracle.call(version, "edits.last_token", prefix=tmp_path / "model")
    with pytest.raises(OpgraphError, match="picks or mixes samples"):
        repo.program(tmp_path / f"model{oracle.SUFFIX[version]}").edit(inputs="x=batch,3,8")


def test_verify_and_the_fixes_that_only_paddle_needs(repo, db, tmp_path):
    for version, name, fix in (("2.6.2", "frozen_batch", "all"), ("3.3.1", "unused_input", "unused-input")):
        command = [oracle.python(version), "-m", "analyzer", "edit", EXAMPLES / name, "--fix", fix, "--verify"]
        done = subprocess.run(
            [*command, "-o", tmp_path / name, "--db", tmp_path / "other.duckdb"], capture_output=True, text=True
        )
        assert done.returncode == 0 and ": the same" in done.stderr, done.stderr
    d = Desc()
    d.op("relu", {"X": d.feed("x", shape=[2, 2])}, {"Out": d.var("a")})
    d.op("moving_average_abs_max_scale", {"X": "a"}, {"Out": d.var("y"), "OutScale": d.var("scale")}, is_test=True)
    d.fetch("y")
    observed = repo.program(d.save(tmp_path / "observed.pdmodel")).edit(fix="all").save(tmp_path / "plain")
    noisy = repo.program(EXAMPLES / "dropout_in_training_mode")
    steady = noisy.edit(fix="training-mode-op").save(tmp_path / "steady")
    assert (
        observed.outputs == ["y"]
        and list(repo.audit(observed.files[0], steady.files[0]).query("severity != 'note'")["rule"]) == []
    )
    feeds = {steady.inputs[0]: np.ones([2, *noisy.inputs[0].shape[1:]], "float32")}
    runs = [(observed.files[0], {"x": np.float32([[1, -1], [0, 2]])}), *[(steady.files[0], feeds)] * 2]
    plain, first, second = outputs("2.6.2", tmp_path, runs)
    assert plain[0].tolist() == [[1, 0], [0, 2]] and np.array_equal(first, second)


def test_an_attribute_that_only_paddle_lite_still_needs_is_stated_and_changes_no_number(repo, tmp_path):
    swish = deployment_models.exported("2.6.2")["swish"]
    fixed = repo.program(swish).edit(fix="all").save(tmp_path / "fixed").files[0]
    findings = repo.audit([swish, fixed], target="paddle-lite", select="unsupported-op-form")
    assert list(findings["path"]) == [str(swish)]
    feeds = {end.name: np.ones([abs(dim) for dim in end.shape], "float32") for end in repo.program(swish).inputs}
    assert_close(*outputs("2.6.2", tmp_path, [(fixed, feeds), (swish, feeds)]))
    assert oracle.call("3.3.1", "deployment.verdicts", tool="paddle2onnx", paths=[fixed])[str(fixed)]["accepted"]


def test_the_converter_takes_a_first_stage_and_a_fixed_upsample(repo, tmp_path):
    oracle.call("3.3.1", "edits.detector", prefix=tmp_path / "detector")
    stages = repo.program(tmp_path / "detector.json").split(target="paddle2onnx").save(tmp_path / "out")
    upsample = deployment_models.exported("2.6.2")["bicubic_interp"]
    fixed = repo.program(upsample).edit(fix="all").save(tmp_path / "fixed").files[0]
    paths = [tmp_path / "detector.json", stages["path"][0], upsample, fixed]
    verdicts = oracle.call("3.3.1", "deployment.verdicts", tool="paddle2onnx", paths=paths)
    assert [verdicts[str(path)]["accepted"] for path in paths] == [False, True, False, True], verdicts
    feeds = {
        end.name: np.random.default_rng(0).random([abs(dim) for dim in end.shape], "float32")
        for end in repo.program(upsample).inputs
    }
    assert_close(*outputs("2.6.2", tmp_path, [(fixed, feeds), (upsample, feeds)]))


@versions
def test_a_shard_steps_as_the_whole_program_does(version, repo, tmp_path):
    jobs = []
    for name, made in oracle.call(version, "edits.training_programs", folder=tmp_path).items():
        program = repo.program(made["path"])
        (draft := program.draft()).sweep(made["parameters"][:2])
        saved = program.with_draft(draft).save(tmp_path / f"{name}_shard")
        assert any("global norm" in note for note in saved.notes) == (name == "adam")
        kinds = [op.kind for op in repo.program(saved.files[0]).ops]
        assert (kinds.count(name), kinds.count("clip_by_norm")) == (2, 0 if name == "adam" else 2)
        start = tmp_path / f"{name}.start{oracle.SUFFIX[version]}"
        jobs += [
            {"start": start, "path": path, "parameters": made["parameters"]} for path in (made["path"], saved.files[0])
        ]
    answers = [list(answer.values()) for answer in oracle.call(version, "edits.steps", jobs=jobs)]
    for whole, shard in zip(answers[::2], answers[1::2], strict=True):
        assert_close(shard[2:], whole[2:])
        assert shard[0] != whole[0]
