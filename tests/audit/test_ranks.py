"""`audit --ranks` on jobs that fleet built, as they are and with one mismatch planted in one rank."""

import random
from pathlib import Path

import pytest

from analyzer import OpgraphError
from analyzer._formats.paddle import messages
from tests.tools import FULL, sampled
from tests.training_recipes import drawn_jobs

COLLECTIVES = (b"c_allreduce_sum", b"c_allreduce_max", b"c_reduce_sum", b"c_broadcast", b"mp_allreduce_sum")
TRANSFERS = (b"send_v2", b"recv_v2")
OPTIMIZERS = (b"momentum", b"adam", b"adamw")


def parallel_jobs():
    return [job for job in drawn_jobs() if "parallelism" in job.recipe]


def findings_of(repo, paths):
    return repo.audit(*paths, ranks=True, select="ranks-*")


def test_sound_jobs_get_no_finding(repo):
    for job in (jobs := sampled(parallel_jobs(), every=3)):
        assert list(findings_of(repo, [rank["path"] for rank in job.ranks])["message"]) == [], str(job)
    print(len(jobs), "sound jobs")


class Rank:
    """A rank's program, open to changes. Each `plant_` method gives False if it finds nothing to change."""

    def __init__(self, path, rng):
        self.program, self.rng = messages.Program.FromString(Path(path).read_bytes()), rng
        root = self.program.blocks[0]
        branches = [attribute(op, b"sub_block").block_idx for op in root.ops if op.type == b"conditional_block"]
        self.blocks = [root, *(self.program.blocks[index] for index in branches)]

    def places(self, types):
        return [(block, place) for block in self.blocks for place, op in enumerate(block.ops) if op.type in types]

    def change(self, types, how):
        if places := self.places(types):
            how(*self.rng.choice(places))
        return bool(places)

    def drop(self, types):
        return self.change(types, lambda block, place: block.ops.pop(place))

    def add_one(self, types, *names):
        def add(block, place):
            op = block.ops[place]
            old = attribute(op, *names)
            op.attrs.remove(next(raw for raw in op.attrs if messages.Attr.FromString(raw).name == old.name))
            op.attrs.append(messages.Attr(name=old.name, type=old.type, i=old.i + 1).SerializeToString())

        return self.change(types, add)

    def retype(self, how):
        def retype(block, place):
            name = next(slot for slot in block.ops[place].inputs if slot.name == b"X").variables[0]
            for op in self.blocks[0].ops:  # a buffer has the size of its parts
                slots = {slot.name: slot.variables for slot in op.outputs}
                name = slots[b"Output"][0] if name in slots.get(b"FusedOutput", ()) and how is grow else name
            for var in (var for own in self.blocks for var in own.vars if var.name == name):
                type_ = messages.VarType.FromString(var.type)
                how(type_.dense.tensor)
                var.type = type_.SerializeToString()

        return self.change((*COLLECTIVES, b"send_v2"), retype)

    def plant_missing_collective(self):
        return self.drop(COLLECTIVES)

    def plant_missing_transfer(self):
        return self.drop(TRANSFERS)

    def plant_missing_update(self):
        return self.drop(OPTIMIZERS)

    def plant_ring(self):
        return self.add_one(COLLECTIVES + TRANSFERS, b"ring_id")

    def plant_root(self):
        return self.add_one((b"c_reduce_sum", b"c_broadcast"), b"root", b"root_id")

    def plant_size(self):
        return self.retype(grow)

    def plant_dtype(self):
        return self.retype(lambda tensor: setattr(tensor, "data_type", 6))

    def plant_reduction(self):
        return self.change((b"c_allreduce_sum",), lambda block, at: setattr(block.ops[at], "type", b"c_allreduce_max"))

    def plant_order(self):
        gradients = [
            block.ops[place]
            for block, place in self.places((b"c_allreduce_sum", b"c_reduce_sum"))
            if b".w_" in block.ops[place].outputs[0].variables[0]
        ]
        if len(gradients) > 1:
            first, second = self.rng.sample(gradients, 2)
            copy = messages.Op.FromString(first.SerializeToString())
            first.CopyFrom(second)
            second.CopyFrom(copy)
        return len(gradients) > 1

    def plant_second_owner(self, built):
        """Gives back one of the optimizer ops that sharding took from the rank."""
        if "before" not in built:
            return False
        whole, root = messages.Program.FromString(Path(built["before"]).read_bytes()).blocks[0], self.blocks[0]
        taken = [
            op
            for op in whole.ops
            if op.type in OPTIMIZERS
            and next(slot for slot in op.inputs if slot.name == b"Param").variables[0].decode() in built["unowned"]
        ]
        declared = {var.name for var in root.vars}
        root.vars.extend(var for var in whole.vars if var.name not in declared)
        root.ops.append(self.rng.choice(taken))
        return True


def attribute(op, *names):
    return next(found for found in map(messages.Attr.FromString, op.attrs) if found.name in names)


def grow(tensor):
    tensor.dims.append(2)


MISMATCHES = {
    "missing_collective": "ranks-disagree",
    "missing_transfer": "ranks-disagree",
    "ring": "ranks-disagree",
    "root": "ranks-disagree",
    "size": "ranks-disagree",
    "dtype": "ranks-disagree",
    "reduction": "ranks-disagree",
    "order": "ranks-disagree",
    "missing_update": "ranks-update-wrongly",
    "second_owner": "ranks-update-wrongly",
}


@pytest.mark.parametrize("mismatch", MISMATCHES)
def test_a_planted_mismatch_is_found(repo, tmp_path, mismatch):
    rng, planted = random.Random(mismatch), 0
    # With one rank to a stage, a missing update is no matter between ranks.
    jobs = [job for job in parallel_jobs() if (mismatch, job.recipe["parallelism"]) != ("missing_update", "pipeline")]
    while planted < (12 if FULL else 1):
        job = rng.choice(jobs)
        number, paths = rng.randrange(len(job.ranks)), [rank["path"] for rank in job.ranks]
        rank = Rank(paths[number], rng)
        if getattr(rank, f"plant_{mismatch}")(*[job.ranks[number]] * (mismatch == "second_owner")):
            paths[number] = tmp_path / f"{planted}.pdmodel"
            paths[number].write_bytes(rank.program.SerializeToString())
            findings = findings_of(repo, paths)
            print(mismatch, job.recipe["parallelism"], number, list(findings["message"]))
            assert set(findings["rule"]) == {MISMATCHES[mismatch]}, f"rank {number} of {job}"
            assert set(findings["severity"]) == {"error"} and len(findings) <= 2
            planted += 1


@pytest.fixture
def shards():
    job = next(job for job in parallel_jobs() if job.recipe["parallelism"] == "sharding")
    return [rank["path"] for rank in job.ranks]


def test_the_order_of_the_paths_is_that_of_the_ranks(opgraph, shards):
    options = ("--select", "ranks-*", "--fail-on", "error", "--format", "json")
    assert opgraph("audit", "--ranks", *shards, *options).rows == []
    swapped = opgraph("audit", "--ranks", shards[1], shards[0], *shards[2:], *options, status=1).rows
    assert sorted(row["message"][:14] for row in swapped) == ["Rank 0 updates", "Rank 1 updates"]


def test_one_program_may_stand_for_several_ranks(repo, shards):
    messages_ = sorted(findings_of(repo, [shards[0]] * len(shards))["message"])
    assert [message.split()[0] for message in messages_] == ["More", "No"]


def test_shards_that_opgraph_wrote_are_checked_too(repo, tmp_path):
    job = next(job for job in parallel_jobs() if job.recipe["parallelism"] == "data")
    program, weights = repo.program(job.ranks[0]["path"]), sorted(job.ranks[0]["gradients"])

    def findings_with(*unowned_by_rank):
        paths = []
        for number, unowned in enumerate(unowned_by_rank):
            (draft := program.draft()).sweep(unowned)
            paths.append(program.with_draft(draft).save(tmp_path / f"rank_{number}").files[0])
        return list(findings_of(repo, paths)["message"])

    assert findings_with(weights[:3], weights[3:]) == []
    assert findings_with(weights[:3], weights[2:]) == [f"No rank updates 1 parameter ({weights[2]})."]
    assert findings_with(weights[:3], weights[4:]) == [
        f"More than one rank of a sharding group updates 1 parameter ({weights[3]}): 0, 1."
    ]


def test_each_rank_must_be_one_readable_program(repo, shards, tmp_path):
    (empty := tmp_path / "empty.pdmodel").touch()
    for paths, cause in (
        (shards[:1], "at least two ranks"),
        ([shards[0], Path(shards[1]).parent], "rank 1 must be one program"),
        ([shards[0], empty], "rank 1 cannot be compared"),
    ):
        with pytest.raises(OpgraphError, match=cause):
            findings_of(repo, paths)
    with pytest.raises(OpgraphError, match="cannot run without --ranks"):
        repo.audit(*shards, select="ranks-disagree")
