"""Slices and shards of training programs that Paddle has rewritten, against real runs and fleet's own shards."""

import random
import subprocess
from pathlib import Path

import numpy as np
import pytest

from analyzer import OpgraphError, Repository
from analyzer._formats.program_desc.reader import read
from tests import oracle
from tests.tools import FULL, sampled
from tests.training_recipes import built, drawn_jobs, plain

STEPS = 3  # LookAhead and gradient merge act on every second one
LAST_WRITES = """
    SELECT name FROM (FROM ssa_values WHERE program_id = ? QUALIFY version = max(version) OVER (PARTITION BY name))
    SEMI JOIN uses USING (value_id)
    SEMI JOIN (FROM blocks WHERE position = 0) USING (block_id)
    SEMI JOIN (FROM ops WHERE category NOT IN ('input', 'parameter', 'branch')) USING (op_id)
    WHERE kind = 'tensor' AND dtype = 'float32' AND persistable IS NOT TRUE AND coalesce(slot, '') NOT IN (
        'XShape', 'ReserveSpace', 'reserve_space'
    )
    ORDER BY name
"""


def runnable(version):
    jobs = [(job, job.ranks[0]) for job in drawn_jobs() if job.version == version and "state" in job.ranks[0]]
    return jobs if FULL else jobs[:3]


def run_all(version, runs, folder):
    """Each run is (rank, path, steps, names to fetch). Gives the arrays of each."""
    jobs = [
        {"path": path, "state": rank["state"], "feeds": rank["feeds"], "steps": steps, "fetch": fetch}
        | {"out": folder / f"run_{number}.npz"}
        for number, (rank, path, steps, fetch) in enumerate(runs)
    ]
    answers = oracle.call(version, "rewritten_training.steps", jobs=jobs)
    assert [(job["path"], answer["error"]) for job, answer in zip(jobs, answers, strict=True) if answer["error"]] == []
    return [dict(np.load(job["out"])) for job in jobs]


@pytest.mark.parametrize("version", oracle.VERSIONS)
def test_a_slice_gives_the_numbers_of_the_whole_program(repo, tmp_path, version):
    runs = []
    for job, rank in runnable(version):
        program = repo.program(rank["path"])
        names = [name for (name,) in repo.rows(LAST_WRITES, [program.program_id]).rows]
        for number, name in enumerate(random.Random(job.recipe["seed"]).sample(names, 2)):
            saved = program.prune(to=name).save(tmp_path / f"slice_{job.recipe['seed']}_{number}")
            runs += [(rank, rank["path"], 1, [name]), (rank, saved.files[0], 1, [])]
    results = run_all(version, runs, tmp_path)
    for (_, path, _, name), whole, part in zip(runs[::2], results[::2], results[1::2], strict=True):
        np.testing.assert_allclose(part["output 0"], whole["output 0"], rtol=1e-5, err_msg=f"{name} of {path}")
    print(len(runs) // 2, "slices")


@pytest.mark.parametrize("version", oracle.VERSIONS)
def test_in_a_shard_the_owned_weights_move_as_in_the_whole_program_and_no_others(repo, tmp_path, version):
    runs, splits = [], []
    for job, rank in runnable(version):
        weights, rng = sorted(rank["gradients"]), random.Random(job.recipe["seed"])
        unowned = rng.sample(weights, rng.randint(1, len(weights) - 1))
        program = repo.program(rank["path"])
        if "quantization" not in job.recipe["rewrites"]:  # its observers do read what the sweep removes
            assert not program.shard_drops(unowned)["is_still_read"].any(), str(job)
        (draft := program.draft()).sweep(unowned)
        saved = program.with_draft(draft).save(tmp_path / f"shard_{job.recipe['seed']}")
        # After its first update, the whole program computes with other weights than the shard does.
        steps = 2 if "gradient merge" in job.recipe["rewrites"] else 1
        runs += [(rank, rank["path"], steps, []), (rank, saved.files[0], steps, []), (rank, saved.files[0], STEPS, [])]
        splits.append((job, set(weights) - set(unowned), unowned))
    results = run_all(version, runs, tmp_path)
    for number, (job, owned, unowned) in enumerate(splits):
        whole, shard, later = results[3 * number : 3 * number + 3]
        first = np.load(job.ranks[0]["state"])
        for name in owned:
            np.testing.assert_allclose(shard[name], whole[name], rtol=1e-5, atol=1e-7, err_msg=f"{name} of {job}")
        assert any((shard[name] != first[name]).any() for name in owned), str(job)
        assert [name for name in unowned if name in later and (later[name] != first[name]).any()] == [], str(job)
    print(len(splits), "shards")


def listing(path):
    """The ops of the top level, each with the names that it reads and writes, and its ring."""
    graph = read(Path(path).read_bytes())
    rings = {row.attribute_set_id: row.value for row in graph.attribute_sets if row.name == "ring_id"}
    ops = {op.op_id: (op.op_type, rings.get(op.attribute_set_id), [], []) for op in graph.ops if not op.block_id}
    for use in graph.uses:
        if use.op_id in ops:
            ops[use.op_id][2].append(graph.ssa_values[use.value_id].name)
    for value in graph.ssa_values:
        if value.op_id in ops and value.position is not None:
            ops[value.op_id][3].append(value.name)
    return list(ops.values())


def written_shard(repo, path, unowned, prefix):
    program = repo.program(path)
    (draft := program.draft()).sweep(unowned)
    return program.with_draft(draft).save(prefix).files[0]


def test_a_written_shard_has_the_ops_of_fleets_own(repo, tmp_path):
    ranks = sampled((rank for job in drawn_jobs() + sharded_jobs() for rank in job.ranks if "before" in rank), every=7)
    for number, rank in enumerate(ranks):
        unowned = set(rank["unowned"]) & repo.program(rank["before"]).parameters.keys()
        path = written_shard(repo, rank["before"], sorted(unowned), tmp_path / f"shard_{number}")
        assert listing(path) == listing(rank["after"]), rank["before"]
    print(len(ranks), "ranks")


def sharded_jobs():
    both = {"optimizer": "Momentum", "clip": "global norm", "decay": "L2", "rewrites": ["mixed precision"]}
    recipes = [plain(parallelism="sharding", ranks=2, **both), plain(parallelism="sharded pipeline", ranks=4, **both)]
    return built("2.6.2", recipes)


def test_a_rank_that_owns_nothing_adds_zero_to_the_norm(repo, tmp_path):
    path = written_shard(repo, sharded_jobs()[0].ranks[0]["before"], "*", tmp_path / "shard")
    types = [op_type for op_type, *_ in listing(path)]
    assert types[types.index("c_allreduce_sum") - 1] == "fill_constant"
    assert "c_allreduce_max" in types and not {"momentum", "squared_l2_norm"} & set(types)


def test_a_rank_cannot_own_what_is_reduced_to_another(repo, tmp_path):
    rank = sharded_jobs()[0].ranks[0]
    with pytest.raises(OpgraphError, match=r"no rank can own both .* reduced to the ranks"):
        written_shard(repo, rank["before"], rank["unowned"][1:], tmp_path / "shard")
    assert list(tmp_path.glob("shard*")) == []


@pytest.mark.parametrize("version", oracle.VERSIONS)
def test_a_slice_of_a_checkpoint_is_verified(tmp_path, version):
    (job,) = built(version, [plain(optimizer="Adam")])
    path = job.ranks[0]["path"]
    with Repository(":memory:") as repo:
        logits = repo.program(path).find_values(op_type="*add")["value"].iloc[-1]
    command = [oracle.python(version), "-m", "analyzer", "prune", path, "--to", logits, "--verify", "-o", "part"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0 and "the same" in done.stderr, done.stderr
