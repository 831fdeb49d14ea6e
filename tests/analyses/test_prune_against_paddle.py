"""Real Paddle loads and runs what we cut, and must give the whole program's numbers."""

import random
import shutil
from pathlib import Path

import numpy as np
import pytest

from analyzer import OpgraphError
from tests import oracle
from tests.conftest import EXAMPLES
from tests.tools import FULL

SEEDS = range(200 if FULL else 6)

versions = pytest.mark.parametrize("version", oracle.VERSIONS)


def run(version, jobs):
    """Each job's outputs, in order."""
    results = oracle.call(version, "run.run", jobs=jobs, timeout=3000)
    assert [
        (job["prefix"], result["error"]) for job, result in zip(jobs, results, strict=True) if result["error"]
    ] == []
    return [list(np.load(job["out"]).values()) for job in jobs]


def job_for(saved, feeds, via="static"):
    prefix = str(saved.files[0].with_suffix(""))
    np.savez(prefix + ".feeds.npz", **dict(zip(saved.inputs, feeds, strict=True)))
    return {"prefix": prefix, "feeds": prefix + ".feeds.npz", "out": f"{prefix}.{via}.npz", "via": via}


def known_numbers(repo, program, made):
    """What Paddle saw in the whole program, for each write that we can name."""
    written = repo.rows(
        "SELECT name, ops.position, max(version) FROM ssa_values JOIN ops USING (program_id, op_id, block_id) "
        "WHERE block_id = ? GROUP BY ALL",
        [program.blocks[0].block_id],
    )
    version_at = {(name, position): version for name, position, version in written.rows}
    numbers = {}
    for probe in made["probes"]:
        numbers[program.value(probe["name"])] = probe["final"]
        if (version := version_at.get((probe["name"], probe["position"]))) is not None:
            numbers[program.value(f"{probe['name']}#{version}")] = probe["after"]
    numbers |= dict(zip(program.outputs, made["outputs"].values(), strict=True))
    numbers |= dict(zip(program.inputs, np.load(made["feeds"]).values(), strict=True))
    return {value: np.array(cells, "float32") for value, cells in numbers.items()}


@versions
def test_random_cuts_of_random_programs_give_the_whole_programs_numbers(version, repo, tmp_path):
    generated = oracle.call(version, "random_programs.generate", folder=tmp_path, seeds=list(SEEDS), timeout=3000)
    repo.ingest(tmp_path)
    jobs, expected, refused, fed_inside = [], [], 0, 0
    for made in generated:
        program = repo.program(made["path"])
        numbers = known_numbers(repo, program, made)
        values = sorted(numbers, key=lambda value: value.value_id)
        choose = random.Random(made["seed"]).sample
        cuts = [
            (program.outputs, []),
            (choose(values, min(3, len(values))), []),
            (program.outputs + choose(values, 1), program.inputs + choose(values, len(values) // 3)),
        ]
        for index, (to, from_) in enumerate(cuts):
            part = program.prune(to, from_)
            try:
                saved = part.save(f"{made['prefix']}_cut{index}")
            except OpgraphError as error:
                assert "may share memory" in str(error)
                refused += 1
                continue
            # A fed alias is listed as the write that it stands for.
            aliased = dict(repo.rows("FROM _unaliased(?, 'all')", [[value.value_id for value in from_]]).rows)
            by_id = {aliased.get(value.value_id, value.value_id): numbers[value] for value in from_ or program.inputs}
            jobs.append(job_for(saved, [by_id[value.value_id] for value in part.inputs]))
            expected.append([numbers[value] for value in part.outputs])
            fed_inside += bool(set(part.inputs) - set(program.inputs))
    for job, got, wanted in zip(jobs, run(version, jobs), expected, strict=True):
        for ours, whole in zip(got, wanted, strict=True):
            np.testing.assert_array_equal(ours, whole, err_msg=job["prefix"])
    print(f"{len(jobs)} cuts ran, {fed_inside} of them from inner values; {refused} were refused")
    assert refused <= len(SEEDS) // 5
    assert fed_inside >= len(SEEDS) // 2


def middle_cut(repo, program):
    """The values that cross the middle of the program, less those that no input reaches."""
    rows = repo.rows(
        """
        WITH fed AS (FROM inputs WHERE program_id = $id),
        varying AS (FROM downstream('fed', [$id]) JOIN ssa_values USING (value_id, op_id) WHERE block_id = $root),
        middle AS (
            SELECT quantile_disc(op_id, 0.4) AS op_id FROM varying JOIN ops USING (op_id) WHERE category = 'compute'
        )
        SELECT DISTINCT name || '#' || version FROM varying, middle
        WHERE varying.op_id <= middle.op_id AND kind = 'tensor'
            AND value_id IN (SELECT value_id FROM uses WHERE op_id > middle.op_id)
        ORDER BY ALL
        """,
        {"id": program.program_id, "root": program.blocks[0].block_id},
    )
    return [name for (name,) in rows.rows]


@versions
def test_the_two_halves_of_a_model_chained_give_its_output_in_every_loader(version, repo, tmp_path):
    cases = []
    for path in oracle.exported(version, "resnet18", "transformer", "loop"):
        program = repo.program(path)
        middle = middle_cut(repo, program)
        halves = program.prune(to=middle), program.prune(from_=middle)
        assert all(len(half.ops) < len(program.ops) for half in halves)
        first, second = (half.save(tmp_path / f"{path.parent.name}{k}") for k, half in enumerate(halves))
        cases.append((path, first, second))
    for via in ("static", "jit", "predictor"):
        feeds = [[np.load(path.with_name("feeds.npz"))[name] for name in first.inputs] for path, first, _ in cases]
        between = run(version, [job_for(first, fed, via) for (_, first, _), fed in zip(cases, feeds, strict=True)])
        jobs = []
        for (_, first, second), arrays in zip(cases, between, strict=True):
            named = dict(zip(first.outputs, arrays, strict=True))
            jobs.append(job_for(second, [named[name] for name in second.inputs], via))
        for (path, _, _), got in zip(cases, run(version, jobs), strict=True):
            for ours, whole in zip(got, np.load(path.with_name("outputs.npz")).values(), strict=True):
                np.testing.assert_allclose(ours, whole, rtol=1e-3, atol=1e-4, err_msg=f"{path} via {via}")


@versions
def test_cuts_of_the_corpus_parse_in_paddle_and_are_fixed_points(version, corpus, repo, tmp_path):
    stored = repo.ingest(corpus / ("pir" if version == "3.3.1" else "pdmodel")).dropna(subset="program_id")
    programs = [program for program in map(repo.program, stored["path"]) if program.outputs]
    written = []
    for program in programs if FULL else programs[:: len(programs) // 5]:
        inner = repo.rows(
            "SELECT name || '#' || version FROM ssa_values JOIN ops USING (op_id, block_id) WHERE block_id = ? "
            "AND ssa_values.kind = 'tensor' AND category NOT IN ('input', 'output', 'parameter') ORDER BY value_id",
            [program.blocks[0].block_id],
        ).rows
        chosen = random.Random(program.sha256).sample(inner, min(3 if FULL else 2, len(inner)))
        for index, to in enumerate([(), *chosen]):
            path = program.prune(to).save(tmp_path / f"{program.program_id}_{index}").files[0]
            again = repo.program(path).prune().save(tmp_path / "again" / "model").files[0]
            assert again.read_bytes() == path.read_bytes(), (program.path, to)
            written.append(path)
    assert len(written) >= 15
    parsed = oracle.call(version, "run.parse", paths=written, timeout=3000)
    assert [(path, result["error"]) for path, result in zip(written, parsed, strict=True) if result["error"]] == []


def test_a_training_program_cut_to_its_prediction_runs_as_an_inference_model(repo, tmp_path):
    folder = Path(shutil.copytree(EXAMPLES / "detached_parameter", tmp_path / "training"))
    program = repo.program(folder / "model.pdmodel")
    prediction = program.find_values(op_type="elementwise_add")["value"].iloc[-1]
    part = program.prune(to=prediction)
    saved = part.save(tmp_path / "inference")
    assert not any(op_type.endswith("_grad") or op_type in ("sgd", "adam") for op_type in part.ops["op_type"])
    feeds = [np.ones([2, *value.shape[1:]], value.dtype) for value in part.inputs]
    ((got,),) = run("2.6.2", [job_for(saved, feeds, "predictor")])
    assert got.shape == (2, *part.outputs[0].shape[1:])
