"""Drafts and the sweep, on programs small enough to read."""

import random

import pytest

from analyzer import NotFound, OpgraphError, ReadOnlyError, Repository
from tests.conftest import EXAMPLES
from tests.docs import run_examples
from tests.fabricate import Desc, Pir

TRAINING = EXAMPLES / "detached_parameter" / "model.pdmodel"


def update(d, name):
    d.op("clip", {"X": f"{name}@GRAD"}, {"Out": f"{name}.clipped"})
    inputs = {"Param": name, "Grad": f"{name}.clipped", "Velocity": f"{name}.speed", "LearningRate": "rate"}
    d.op("momentum", inputs, {"ParamOut": name, "VelocityOut": f"{name}.speed"})


def backward(all_reduce=None, **attributes):
    """Ops 0 and 1 give the gradients of a and b."""
    d = Desc()
    for name in ("rate", "a", "b", "a.speed", "b.speed"):
        d.parameter(name)
    d.op("matmul_v2", {"X": "a", "Y": "b"}, {"Out": "loss"})
    d.op("matmul_v2_grad", {"X": "a", "Y": "b", "Out@GRAD": "loss"}, {"X@GRAD": "a@GRAD", "Y@GRAD": "b@GRAD"})
    if all_reduce:
        d.op(all_reduce, {"X": "a@GRAD"}, {"Out": "a@GRAD"}, **attributes)
    return d


@pytest.fixture
def store(repo, tmp_path):
    return lambda built, name="model": repo.program(built.save(tmp_path / name))


@pytest.fixture
def step(store):
    d = backward()
    update(d, "a")
    update(d, "b")
    return store(d, "step")


def dropped(program, *arguments, **options):
    return list(program.shard_drops(*arguments, **options)[["block", "op_type"]].itertuples(index=False, name=None))


def listing(repo, program):
    return repo.rows("SELECT op_type, operands, results FROM listing(?)", [program.program_id]).rows


def undefined(repo, program):
    sql = "SELECT name FROM ssa_values WHERE origin = 'undefined' AND program_id = ?"
    return [name for (name,) in repo.rows(sql, [program.program_id]).rows]


def test_a_shard_drops_the_update_and_what_served_only_it(step):
    drops = step.shard_drops("b")
    assert drops["position"].tolist() == [4, 5]
    assert [list(names) for names in drops["writes"]] == [["b.clipped"], ["b", "b.speed"]]
    assert not drops["is_still_read"].any()
    assert dropped(step, []) == []
    assert dropped(step, "b", reserved="b.clipped") == dropped(step, "b", start="b.clipped") == [(0, "momentum")]


def test_a_glob_matches_only_what_the_optimizers_update(step):
    draft = step.draft()
    assert len(draft.sweep("*")) == 4
    assert "rate" not in draft.removable


@pytest.mark.parametrize(
    ("all_reduce", "attributes", "start"),
    [
        ("c_allreduce_sum", {"use_model_parallel": False}, {"a@GRAD"}),
        ("all_reduce", {"reduce_type": 0}, {"a@GRAD"}),
        ("c_allreduce_sum", {"use_model_parallel": True}, {"a@GRAD", "b@GRAD"}),
        ("all_reduce", {"reduce_type": 1}, {"a@GRAD", "b@GRAD"}),
        (None, {}, {"a@GRAD", "b@GRAD"}),
    ],
)
def test_the_default_start_is_what_is_summed_across_shards(store, all_reduce, attributes, start):
    d = backward(all_reduce, **attributes)
    update(d, "a")
    draft = store(d).draft()
    assert draft.start == start
    assert [op.op_type for op in draft.using_ops("a@GRAD")] == ["clip"]
    assert draft.generating_ops("a@GRAD") == []


def test_one_statement_sweeps_many_programs(repo, step):
    other = repo.program(TRAINING)
    rows = repo.rows("SELECT program_id, op_type FROM shard_drops_of('all', ['a', 'linear_2.w_0'])").rows
    assert rows == [(step.program_id, "clip"), (step.program_id, "momentum"), (other.program_id, "sgd")]
    sql = "SELECT variable, len(using_ops), len(generating_ops) FROM variable_dependencies_of([?], ['a@GRAD'])"
    assert sorted(repo.rows(sql, [step.program_id]).rows) == [
        ("a", 0, 1), ("a.clipped", 1, 1), ("a.speed", 0, 1), ("a@GRAD", 1, 0),
    ]  # fmt: skip


def test_the_sweep_goes_into_nested_branches_and_out_again(repo, store):
    d = backward()
    d.op("scale", {"X": "a@GRAD"}, {"Out": "unscaled"})
    with d.body("conditional_block", "loss"):
        update(d, "b")
        with d.body("conditional_block", "loss"):
            d.op("sgd", {"Param": "a", "Grad": "unscaled"}, {"ParamOut": "a"})
    program = store(d)
    assert dropped(program, "a") == [(0, "scale"), (2, "sgd")]
    draft = program.draft()
    assert draft.child(1).child(2).parent.parent is draft.child(program.blocks[1]).parent is draft
    assert draft.child(2) is None
    draft.sweep("a")
    saved = draft.save()
    assert listing(repo, saved)[2] == (
        "conditional_block",
        ["loss", "b", "b.speed", "b@GRAD", "loss", "rate"],
        ["b#2", "b.speed#2", "scope_1"],
    )
    assert listing(repo, saved)[-1] == ("conditional_block", ["loss"], ["scope_2"])
    assert undefined(repo, saved) == []


def test_a_loop_has_no_child(store):
    d = backward()
    with d.body("while", "loss"):
        update(d, "a")
    program = store(d)
    assert program.draft().child(1) is None
    assert dropped(program, "a") == [(1, "momentum")]  # the sweep passes it, yet the weight must stay as it is


def test_pir_updates_in_place_and_inside_a_branch(repo, store):
    p = Pir()
    a, b, rate = (p.parameter(name) for name in ("a", "b", "rate"))
    gradient = p.op("add", a, b)
    clipped = p.op("sin", gradient)

    def then():
        p.op("sgd_", a, rate, clipped, 0)
        p.op("sgd_", b, rate, gradient, 0)

    p.branch(p.data("go"), then, lambda: None, results=0)
    p.fetch(p.op("add", a, b))
    program = store(p)
    drops = program.shard_drops("a", start=f"%{gradient}")
    assert drops[["op_type", "is_still_read"]].to_numpy().tolist() == [["pd_op.sin", False], ["pd_op.sgd_", True]]
    draft = program.draft(f"%{gradient}")
    draft.sweep("a")
    saved = draft.save()
    assert listing(repo, saved)[-2][1] == [f"%{a}", f"%{b}#1"]
    assert undefined(repo, saved) == []


def test_removing_a_loop_removes_its_body(repo, store):
    p = Pir()
    x = p.data("x")
    result = p.loop(x, [p.op("sin", x)], lambda carried: [x, p.op("cos", carried)])
    program = store(p)
    assert dropped(program, f"%{result}", start="x") == [
        (0, "pd_op.sin"), (0, "pd_op.while"), (1, "pd_op.cos"), (1, "cf.yield"),
    ]  # fmt: skip
    draft = program.draft("x")
    draft.sweep(f"%{result}")
    saved = draft.save()
    assert (len(saved.blocks), listing(repo, saved)) == (1, [("pd_op.data", [], ["%1"])])


def test_a_write_that_paddles_rule_drops_too_eagerly_is_flagged(repo, store):
    """A variable counts as removable once its last write follows its last read, so its first write goes too."""
    d = Desc()
    d.op("relu", {"X": d.parameter("g")}, {"Out": "v"})
    d.op("sin", {"X": "v"}, {"Out": "kept"})
    d.op("cos", {"X": "g"}, {"Out": "v"})
    d.op("tanh", {"X": "v"}, {"Out": "end"})
    program = store(d)
    drops = program.shard_drops("end", start="g")
    assert dict(zip(drops["op_type"], drops["is_still_read"], strict=True)) == {
        "relu": True,
        "cos": False,
        "tanh": False,
    }
    assert dropped(program, "end", start="g", reserved="v") == [(0, "tanh")]
    draft = program.draft("g")
    draft.sweep("end")
    assert undefined(repo, draft.save()) == ["v"]


def test_an_optimizers_concat_loses_the_deleted_variables(repo, store):
    d = backward()
    for name in "ab":
        d.op("isfinite", {"X": f"{name}@GRAD"}, {"Out": f"{name}.ok"})
    d.op("concat", {"X": ["a.ok", "b.ok"]}, {"Out": "all"}, op_role=2)
    draft = store(d).draft()
    draft.sweep("a.ok")
    assert listing(repo, draft.save())[-1] == ("concat", ["b.ok"], ["all"])


def test_a_saved_draft_is_a_new_program_that_names_its_origin(repo, step):
    before = listing(repo, step)
    draft = step.draft()
    draft.mark_removable(["a", "a.speed"])
    for op in reversed(draft.ops):
        if draft.should_remove(op):
            draft.remove(op)
    saved = draft.save("without a")
    assert repo.program("without a") == saved != step
    assert repo.rows("SELECT origin_sha256 FROM programs WHERE name = 'without a'").rows == [(step.sha256,)]
    assert listing(repo, step) == before
    assert listing(repo, saved) == before[:2] + before[4:]
    assert [op.position for op in saved.ops] == [0, 1, 2, 3]
    assert set(saved.parameters) == {"rate", "a", "b", "b.speed"}
    assert saved.ops[0].attributes == step.ops[0].attributes

    swept = step.draft()
    swept.sweep("a")
    assert swept.save() == saved
    again = saved.draft()
    again.sweep("b")
    assert len(again.save().ops) == 2


def test_reserved_variables_are_not_deleted(step):
    draft = step.draft()
    draft.remove(3, reserved=["a.speed", "a.clipped"])
    assert (draft.deleted, draft.removable) == ({"a"}, {"a"})
    assert "a.speed" in draft.save().parameters


def test_crops_are_saved_and_a_read_sees_the_write_before(repo, store):
    d = Desc()
    d.op("sum", {"X": [d.feed("x")] * 3}, {"Out": "y"})
    d.op("split", {"X": "y"}, {"Out": ["y", "z"]})
    d.fetch("y")
    draft = store(d).draft("x")
    draft.crop_input(1, "x")
    draft.crop_output(2, "y")
    saved = draft.save()
    assert listing(repo, saved)[1:] == [
        ("sum", ["x", "x"], ["y"]),
        ("split", ["y"], ["z"]),
        ("fetch", ["y"], ["fetch#1"]),
    ]
    assert saved.outputs[0].producer.op_type == "sum"


def writers(repo, program):
    """For each operand, the op whose write it sees. Ops are counted in program order."""
    sql = """
        SELECT user_id - first, position, producer_id - first
        FROM edges, (SELECT min(op_id) AS first FROM ops WHERE program_id = $1) WHERE program_id = $1 ORDER BY ALL
    """
    return repo.rows(sql, [program.program_id]).rows


@pytest.mark.parametrize("seed", range(6))
def test_removing_writes_in_place_gives_the_program_without_them(repo, store, seed):
    chance, p = random.Random(seed), Pir()
    tensors = [p.data(name) for name in "xyz"]

    def fill(depth):
        for _ in range(chance.randint(1, 4) if depth else 12):
            if chance.random() < 0.3 and depth < 2:
                p.branch(tensors[0], lambda: fill(depth + 1), lambda: fill(depth + 1), results=0)
            else:
                p.op(chance.choice(["relu_", "relu_", "sin"]), chance.choice(tensors))

    def remove_some(draft, saved):
        for op, entry in zip(draft.ops, list(saved), strict=True):
            for body, region in zip(op.bodies, entry.get("regions", ()), strict=True):
                remove_some(draft.child(body), region["blocks"][0]["ops"])
            if op.kind == "relu" and chance.random() < 0.7:
                draft.remove(op)
                saved.remove(entry)

    fill(0)
    for tensor in tensors:
        p.fetch(tensor)
    draft = store(p).draft("x")
    remove_some(draft, p.root)
    assert writers(repo, draft.save()) == writers(repo, store(p, "edited"))
    assert repo.check().empty


def test_an_unedited_draft_is_saved_as_it_was(repo, corpus):
    for name in ("pir/Paddle2ONNX/ifelse.json", "onnx/onnx/loop16_seq_none.onnx"):
        program = repo.program(corpus / name)
        saved = program.draft().save()
        assert (listing(repo, saved), writers(repo, saved)) == (listing(repo, program), writers(repo, program))
        assert repo.diff(program, saved).empty


def test_ops_can_go_in_any_order_and_where_paddle_raises(store):
    d = backward()
    update(d, "a")
    d.op("scale", {"X": "a"}, {"Out": "average"})
    draft = store(d).draft()
    draft.remove(2)
    draft.remove(3)
    assert [op.position for op in draft.ops] == [0, 1, 4]
    assert [op.position for op in draft.using_ops("a")] == [4]
    assert "a" not in draft.removable


def test_a_hole_among_the_outputs_is_no_variable(store):
    d = Desc()
    d.op("concat_grad", {"X": d.parameter("g")}, {"X@GRAD": ["part", "@EMPTY@"]})
    assert dropped(store(d), "part", start="g") == [(0, "concat_grad")]


def test_mistakes_are_named(repo, step):
    draft = step.draft()
    draft.remove(5)
    foreign = repo.program(TRAINING)
    for attempt, message in [
        (lambda: step.shard_drops("a.sped"), "no variable named 'a.sped' in step. Close matches: .*a.speed"),
        (lambda: step.shard_drops("c*"), r"no parameter of step matches 'c\*'"),
        (lambda: step.draft(foreign.inputs[0]), "another program"),
        (lambda: draft.remove(5), r"op 5 \(momentum\) has been removed"),
        (lambda: draft.remove(-1), "there is no op -1"),
        (lambda: draft.should_remove(foreign.ops[0]), "another block"),
        (lambda: draft.crop_input(2, "b"), "does not read 'b'"),
        (lambda: draft.crop_output(2, "b"), "does not write 'b'"),
    ]:
        with pytest.raises(NotFound, match=message):
            attempt()
    with pytest.raises(OpgraphError, match="unedited draft"):
        draft.sweep("a")
    with pytest.raises(OpgraphError, match="name is empty"):
        draft.save("")
    assert draft.using_ops("loss") is draft.using_ops("no such thing") is None
    repo.remove(step)
    with pytest.raises(NotFound, match="no program"):
        draft.save()


def test_only_saving_needs_to_write(db):
    with Repository(db) as repo:
        repo.ingest(TRAINING)
    with Repository(db, read_only=True) as repo:
        draft = repo.program(TRAINING).draft()
        assert len(draft.sweep("linear_2.*")) == 2
        with pytest.raises(ReadOnlyError):
            draft.save()


def test_the_command(opgraph):
    result = opgraph("shard", TRAINING, "--unowned", "linear_2.w*", "--save", "rest", "--format", "json")
    assert [(row["op_type"], row["writes"]) for row in result.rows] == [("sgd", ["linear_2.w_0"])]
    assert "drops 1 op of detached_parameter" in result.stderr
    assert opgraph("shard", "rest", "--unowned", "linear_2.w_0", "--format", "json").rows == []
    assert "Close matches" in opgraph("shard", "rest", "--unowned", "linear_2.w", status=2).stderr


def test_the_manual(tmp_path):
    names = run_examples("docs/guides/sharding.md", tmp_path)
    assert names["drops"]["op_type"].tolist() == ["sgd"]
    assert names["by_hand"].sha256 == names["swept"].sha256


def test_a_program_of_statements_is_not_saved_without_them(repo):
    with pytest.raises(OpgraphError, match=r"repo\.statements"):
        repo.statements.create("empty").program.draft().save()
