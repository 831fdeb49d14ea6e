"""Drafts and the sweep against Paddle's real ProgramDeps, in both versions."""

import random
import shutil
from collections import Counter

import pytest

from analyzer import NotFound, Repository
from tests import oracle
from tests.conftest import CORPUS, EXAMPLES
from tests.fabricate import Desc
from tests.tools import FULL

ALL_REDUCE = {"3.3.1": "all_reduce", "2.6.2": "c_allreduce_sum"}
CORPUS_TRAINING = ["PaddleFleetX/resnet50_trainer1_main_program.desc", "PaddleRec/join_main_program"]


def tangle(path, seed, all_reduce):
    """A program that rewrites names, repeats operands, communicates and nests. Gives its top-level names."""
    chance, d = random.Random(seed), Desc()
    rewrites = chance.choice([0, 0.1, 0.4])

    def fill(names, depth):
        for _ in range(chance.randint(2, 6) if depth else chance.randint(10, 30)):
            roll = chance.random()
            recent = names[-5:] if chance.random() < 0.6 else names
            if roll < 0.15 and depth < 2 and seed % 2:
                with d.body("while" if roll < 0.03 else "conditional_block", chance.choice(names)):
                    inner = list(names)
                    fill(inner, depth + 1)
                    d.op("assign", {"X": inner[-1]}, {"Out": chance.choice(names)})
            elif roll < 0.22:
                name = chance.choice(recent)
                kind = chance.choice([all_reduce, "c_sync_comm_stream", "c_calc_comm_stream", "c_sync_calc_stream"])
                d.op(kind, {"X": name}, {"Out": name}, use_model_parallel=False, reduce_type=0)
            elif roll < 0.25:
                d.op("send_v2", {"X": chance.choice(recent)})
            else:
                inputs = chance.choices(recent, k=chance.choice([0, 1, 1, 1, 2, 2, 3]))
                fresh = (f"v{len(d.declared)}_{k}" for k in range(chance.choice([1, 1, 1, 2])))
                outputs = sorted({chance.choice(inputs or names) if chance.random() < rewrites else n for n in fresh})
                d.op("recv_v2" if roll > 0.98 else "sum", {"X": inputs}, {"Out": outputs})
                names += [name for name in outputs if name not in names]

    names = [d.parameter(f"w{index}") for index in range(4)]
    fill(names, 0)
    return d.save(path)


def random_case(repo, path, seed):
    chance, program = random.Random(seed), repo.program(path)
    sql = "SELECT name FROM ssa_values JOIN blocks USING (block_id) WHERE blocks.position = 0 AND blocks.program_id = ?"
    sql += " AND kind = 'tensor' GROUP BY name ORDER BY min(value_id)"
    names = [name for (name,) in repo.rows(sql, [program.program_id]).rows]
    return {
        "path": path,
        "seed": seed,
        "start": chance.sample(names[:8], min(3, len(names))),
        "unowned": [name for name in names[len(names) // 3 :] if chance.random() < 0.6],
        "reserved": chance.sample(names, chance.choice([0, 0, 2])),
    }


def training_cases(repo, path, parameters=None):
    program = repo.program(path)
    start = sorted(program.draft().start)
    parameters = parameters or [name.removesuffix("@GRAD") for name in start]
    assert parameters
    shared = {"path": path, "start": start, "parameters": parameters}
    return [
        {**shared, "seed": 1, "unowned": parameters[::2], "reserved": []},
        {**shared, "seed": 2, "unowned": parameters[1:], "reserved": parameters},
    ]


@pytest.fixture(scope="module")
def repo(tmp_path_factory, empty_database):
    with Repository(shutil.copy(empty_database, tmp_path_factory.mktemp("sharding"))) as repository:
        yield repository


@pytest.fixture(scope="module")
def real_cases(repo, tmp_path_factory):
    """On programs that Paddle 2 built, and that other people saved."""
    folder = tmp_path_factory.mktemp("real")
    generated = oracle.call("2.6.2", "random_programs.generate", folder=folder, seeds=list(range(20 if FULL else 2)))
    cases = [random_case(repo, made["path"], made["seed"]) for made in generated]
    for name, made in oracle.call("2.6.2", "sharding.training_programs", folder=folder).items():
        if FULL or name in ("adamw", "merged_adam"):
            cases += training_cases(repo, made["path"], made["parameters"])[: 1 + FULL]
    cases += training_cases(repo, EXAMPLES / "detached_parameter" / "model.pdmodel")[:1]
    for name in CORPUS_TRAINING if CORPUS.is_dir() else ():
        path = CORPUS / "pdmodel" / name
        cases += training_cases(repo, path)[: 1 + FULL]
        # From the loss's gradient on, the whole backward pass is tracked.
        seeds = "SELECT name FROM ssa_values JOIN ops USING (op_id) WHERE role = 'seed' AND ops.program_id = ?"
        start = [name for (name,) in repo.rows(seeds, [repo.program(path).program_id]).rows]
        last = cases[-1]
        unowned = last["parameters"] + last["start"]
        cases.append({**last, "start": start, "unowned": unowned, "reserved": []})
    return cases


@pytest.fixture(scope="module", params=oracle.VERSIONS)
def answered(request, repo, real_cases, tmp_path_factory):
    version = request.param
    folder = tmp_path_factory.mktemp(version)
    first = 1000 * oracle.VERSIONS.index(version)
    seeds = range(first, first + (80 if FULL else 7))
    paths = [tangle(folder / f"{seed}.pdmodel", seed, ALL_REDUCE[version]) for seed in seeds]
    repo.ingest(paths, workers=1)
    cases = [random_case(repo, path, seed) for path, seed in zip(paths, seeds, strict=True)] + real_cases
    cases = [{**case, "pruned": folder / f"pruned_{number}.pdmodel"} for number, case in enumerate(cases)]
    answers = oracle.call(version, "sharding.answer", cases=cases)
    return [(repo.program(case["path"]), case, answer) for case, answer in zip(cases, answers, strict=True)]


def positions(ops):
    return None if ops is None else [op.position for op in ops]


def assert_state(draft, state, label):
    names = state["uses"].keys() - {"@EMPTY@"}
    assert draft._uses.keys() == names, label
    assert {name: positions(draft.using_ops(name)) for name in names} == {n: state["uses"][n] for n in names}, label
    assert all(positions(draft.generating_ops(name)) == state["generators"][name] for name in names), label
    assert draft.removable == set(state["removable"]) - {"@EMPTY@"}, label
    assert draft._children.keys() == set(map(int, state["children"])), label
    for index, child in state["children"].items():
        assert draft.child(int(index)).parent is draft
        assert_state(draft.child(int(index)), child, label)


def drafts_by_index(draft, state, index=0):
    yield index, draft
    for inner, child in state["children"].items():
        yield from drafts_by_index(draft.child(int(inner)), child, int(inner))


def take(draft, action, op, argument):
    if action == "mark":
        return draft.mark_removable(argument)
    return draft.should_remove(op) if action == "should_remove" else getattr(draft, action)(op, argument)


def test_each_step_agrees(repo, answered):
    seen = Counter()
    for program, case, answer in answered:
        root = program.draft(case["start"])
        assert_state(root, answer["built"], case)
        drafts = dict(drafts_by_index(root, answer["built"]))
        for step in answer["steps"]:
            draft, action, outcome = drafts[step["block"]], step["action"], step["outcome"]
            deleted = draft.deleted
            if not isinstance(outcome, str):
                assert take(draft, action, step["op"], step["argument"]) == outcome, (case, step)
            elif action != "remove" and outcome != "IndexError":
                with pytest.raises(NotFound, match="is not among the"):
                    take(draft, action, step["op"], step["argument"])
            removable = draft.removable
            after = {
                name: [positions(draft.using_ops(name)), positions(draft.generating_ops(name)), name in removable]
                for name in step["after"]
            }
            assert after == step["after"], (case, step)
            assert draft.deleted - deleted == set(step["deleted"]), (case, step)
            seen[action, outcome, bool(step["block"])] += 1
        assert_state(root, answer["walked"], case)
        if FULL or case["seed"] % 5 == 0:
            root.save()
    assert repo.check().empty
    print(f"{len(answered)} cases, {seen.total()} steps: {seen}")
    assert {("remove", None, True), ("should_remove", True, False), ("crop_input", "ValueError", False)} <= set(seen)


def wiring(repo, program):
    """Each op's operands, with the op whose write each sees, and its results."""
    return repo.rows(
        """
        WITH own AS (SELECT *, row_number() OVER (ORDER BY op_id) AS number FROM ops WHERE program_id = $program),
        v AS (
            SELECT v.*, own.number AS writer FROM ssa_values AS v LEFT JOIN own USING (op_id)
            WHERE v.program_id = $program
        )
        SELECT number, own.position, op_type, 'reads', uses.position, uses.slot, uses.slot_index, v.name, v.writer
        FROM own LEFT JOIN uses USING (op_id) LEFT JOIN v USING (value_id)
        UNION ALL
        SELECT number, own.position, op_type, 'writes', v.position, v.slot, v.slot_index, v.name, NULL
        FROM own JOIN v USING (op_id) WHERE v.position IS NOT NULL
        ORDER BY ALL
        """,
        {"program": program.program_id},
    ).rows


def test_the_sweep_agrees_and_saves_what_paddle_leaves(repo, answered):
    repo.ingest([case["pruned"] for _, case, _ in answered], workers=1)
    seen = Counter()
    for number, (program, case, answer) in enumerate(answered):
        drops = program.shard_drops(case["unowned"], start=case["start"], reserved=case["reserved"])
        assert sorted(drops[["block", "position"]].to_numpy().tolist()) == answer["dropped"], case
        seen.update(["body" if block else "top" for block in drops["block"]])
        if FULL or number % 3 == 1 or "parameters" in case:
            draft = program.draft(case["start"])
            draft.sweep(case["unowned"], case["reserved"])
            assert_state(draft, answer["swept"], case)
            assert wiring(repo, draft.save()) == wiring(repo, repo.program(case["pruned"])), case
    print(f"{len(answered)} cases, dropped: {seen}")
    assert min(seen["top"], seen["body"]) > 0


def test_paddles_own_driver_agrees_but_fails_at_a_tracked_branch(answered):
    """`dropped` is what the test above holds us to."""
    seen = Counter()
    for _, case, answer in answered:
        if isinstance(answer["driver"], list):
            assert not answer["built"]["children"]
            assert answer["driver"] == answer["dropped"], case
            seen["agrees"] += 1
        else:
            seen["_is_amp_subblock" if "_is_amp_subblock" in answer["driver"] else answer["driver"].split(":")[0]] += 1
        if "merged_adam" in str(case["path"]) and not case["reserved"]:
            assert "_is_amp_subblock" in answer["driver"]
            assert answer["mended_driver"] == answer["dropped"] != []
    print(seen)
    assert seen["agrees"] and seen["_is_amp_subblock"]
