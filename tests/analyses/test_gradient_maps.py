"""Editing, copying and saving gradient maps."""

import shutil
from types import SimpleNamespace

import pytest

from analyzer import NotFound, OpgraphError, ReadOnlyError, Repository
from tests import oracle
from tests.conftest import EXAMPLES
from tests.docs import code_blocks, run_examples
from tests.fabricate import Desc, Pir
from tests.tools import FULL

STEP = EXAMPLES / "detached_parameter" / "model.pdmodel"


@pytest.fixture(scope="module")
def untidy(tmp_path_factory, empty_database):
    """Programs from before Paddle's clean-up, each with its map and the answers of Paddle's helpers."""
    folder = tmp_path_factory.mktemp("untidy")
    names = [f"{family}_{seed}" for family in ("flat", "nested") for seed in range(30 if FULL else 4)]
    names += ["loop_that_keeps_nothing", "passed_through"]
    answers = oracle.call("3.3.1", "gradient_state.edit", folder=folder, names=names)
    with Repository(shutil.copy(empty_database, folder / "untidy.duckdb")) as repo:
        repo.ingest(folder, workers=1)
        cases = {}
        for name, answer in answers.items():
            if not answer["error"]:
                program = repo.program(folder / answer["path"])
                cases[name] = SimpleNamespace(links=program.gradient_map(), ops=program.ops, repo=repo, **answer)
        assert len(cases) > 0.8 * len(names)
        yield cases


@pytest.fixture
def shared(repo, tmp_path):
    """The map of sin(w) * cos(w), and its ops by kind."""
    p = Pir()
    w = p.parameter("w")
    left, right = p.op("sin", w), p.op("cos", w)
    seed = p.op("full_like", p.op("multiply", left, right), p.full(1))
    gradients = p.op("multiply_grad", left, right, seed, results=2)
    terms = p.op("sin_grad", w, gradients[0]), p.op("cos_grad", w, gradients[1])
    p.op("sgd_", w, p.data("rate"), p.op("add_n", p.op("0.combine", *terms)))
    program = repo.program(p.save(tmp_path / "shared.json"))
    return program.gradient_map(), SimpleNamespace(**{op.kind: op for op in program.ops})


def content(links):
    """Without ids, which differ between readings."""
    values = links.values.assign(summed_by=links.values["summed_by"].map(len))
    frames = values, links.ops, links.unknown
    return [frame.loc[:, ~frame.columns.str.endswith("_id")].to_csv() for frame in frames], len(links.removed)


def test_the_same_fills_are_dropped_as_by_paddle(untidy):
    dropped = []
    for name, case in untidy.items():
        links = case.links.copy()
        fills = links.drop_unused_fills()
        assert fills == [case.ops[number] for number in case.fills] == links.removed, name
        dropped += fills
    assert {op.parent is None for op in dropped} == {True, False}


def test_loops_are_judged_as_by_paddle(untidy):
    answers = set()
    for name, case in untidy.items():
        for number, expected in case.loops:
            backward = case.ops[number]
            assert case.links.is_loop_backward_unused(case.links.forward_op(backward)) == expected, name
            assert case.links.is_loop_backward_unused(backward) == expected, name
            answers.add(expected)
    assert answers == {True, False}


def test_removal_empties_what_paddle_empties_but_keeps_sums_and_inverses_true(untidy):
    """Paddle looks for a term's forward value among the gradients, so it never raises; and it forgets its inverses."""
    seen = set()
    for name in ("flat_0", "flat_1", "flat_2", "flat_3"):
        case = untidy[name]
        terms = {gradient for _, gradient in case.terms}
        for number, paddle in case.removals:
            op, links = case.ops[number], case.links.copy()
            if op.op_id not in set(links.ops["gradient_op_id"]):
                continue  # an unread fill
            unpackers = [user for value in op.results for user in value.users if user.kind == "unpack"]
            results = [value for maker in (op, *unpackers) for value in maker.results]
            if terms & {value.name for value in results}:
                with pytest.raises(OpgraphError, match="Remove that sum first"):
                    links.remove_op(op)
                seen.add("term")
                continue
            owners = [owner for value in op.results for owner in links.forward_values(value)]
            forward = links.forward_op(op)
            links.remove_op(op)
            assert {owner.name for owner in owners if not links.gradients(owner)} == set(paddle["emptied"])
            assert op not in links.gradient_ops(forward, helpers=True)
            assert links.forward_op(op) is None
            assert not any(map(links.forward_values, results))
            seen |= {fault for fault in ("is_still_listed", "is_still_inverted") if paddle[fault]}
    assert seen == {"term", "is_still_listed", "is_still_inverted"}


def test_a_copy_shares_nothing_although_paddles_does(untidy, shared):
    assert all(case.copy_is_shallow for case in untidy.values())
    links, ops = shared
    before, copy = content(links), links.copy()
    copy.remove_op(ops.add_n)
    copy.record_op(ops.sin, ops.cos_grad)
    copy.record_value("w", "rate")
    assert content(links) == before != content(copy)


def test_a_copy_for_a_body(untidy):
    case = untidy["passed_through"]
    links = case.links
    branch = next(op for op in case.ops if op.kind == "if")
    for body in branch.bodies:
        captured, local = body.ops[-1].operands
        inside = links.copy(body)
        assert inside.block == body and content(inside) == content(links)
        assert [inside.outer_value(captured), inside.outer_value(local)] == branch.results
        assert links.outer_value(captured) is None
        assert links.gradients(local) == links.gradients(branch.results[1]) != []
        assert local in links.inner_values(branch.results[1])


def test_a_copy_for_a_body_drops_only_the_fills_in_it(untidy):
    case, fill = next((c, c.ops[n]) for c in untidy.values() for n in c.fills if c.ops[n].parent)
    dropped = case.links.copy(fill.block).drop_unused_fills()
    assert fill in dropped and all(op.parent for op in dropped)


def test_removing_a_loop_takes_its_body_along(untidy):
    case = untidy["passed_through"]
    links = case.links.copy()
    forward, backward = (op for op in case.ops if op.kind == "while")
    (sin_grad,) = (op for op in backward.bodies[0].ops if op.kind == "sin_grad")
    assert not links.is_loop_backward_unused(forward)
    links.remove_op(sin_grad)
    assert links.is_loop_backward_unused(forward)
    links.remove_op(backward)
    assert links.removed == [backward, *backward.bodies[0].ops]
    assert not any(links.gradient_ops(op) for op in (forward, *forward.bodies[0].ops))
    assert not links.is_loop_backward_unused(forward)


def test_a_program_desc_loop(repo, tmp_path):
    d = Desc()
    d.parameter("w"), d.feed("go", "bool"), d.feed("x")
    with d.body("while", "go"):
        d.op("sin", {"X": "x"}, {"Out": "x"})
    root, d.block = d.block, d.program.blocks.add(idx=2, parent_idx=0, forward_block_idx=1)
    d.op("sin_grad", {"X": "x", "Out@GRAD": "x@GRAD"}, {"X@GRAD": "x@GRAD"}, op_role=1)
    d.block = root
    d.op("while_grad", {"X": "x", "StepScopes": "scope_1"}, {}, sub_block=("block", 2), op_role=1)
    program = repo.program(d.save(tmp_path / "loop.pdmodel"))
    links, ops = program.gradient_map(), {op.op_type: op for op in program.ops}
    assert not links.is_loop_backward_unused(ops["while"])
    links.remove_op(ops["sin_grad"])
    assert links.is_loop_backward_unused(ops["while"])


def test_both_directions(shared):
    links, ops = shared
    terms = [*ops.sin_grad.results, *ops.cos_grad.results]
    assert links.gradients("w") == ops.add_n.results
    assert links.partial_gradients("w") == terms
    assert links.forward_values(terms[0]) == links.forward_values(ops.add_n.results[0]) == ops.parameter.results
    assert links.gradient_ops(ops.multiply) == [ops.multiply_grad]
    assert links.gradient_ops(ops.multiply.op_id, helpers=True) == [ops.full, ops.full_like, ops.multiply_grad]
    assert links.forward_op(ops.add_n) == ops.parameter
    assert links.optimizer_ops("w") == [ops.sgd]
    assert links.gradients("rate") == links.optimizer_ops("rate") == []


def test_a_term_can_go_once_its_sum_has(shared):
    links, ops = shared
    before = content(links)
    with pytest.raises(OpgraphError, match=r"term of the gradient of %1#0, which pd_op\.add_n"):
        links.remove_op(ops.sin_grad)
    assert content(links) == before
    links.remove_op(ops.add_n)
    links.remove_op(ops.sin_grad)
    assert (links.gradients("w"), links.partial_gradients("w")) == ([], ops.cos_grad.results)


def test_a_removal_can_leave_a_fill_unused(shared):
    links, ops = shared
    assert links.drop_unused_fills() == []
    links.remove_op(ops.multiply_grad)
    assert links.drop_unused_fills() == [ops.full, ops.full_like]
    assert links.gradients(ops.multiply.results[0]) == links.drop_unused_fills() == []


def test_a_constant_that_another_op_reads_stays(repo, tmp_path):
    """Paddle erases it with the fill, and aborts."""
    p = Pir()
    x, zero = p.data("x"), p.full(0)
    p.op("full_like", x, zero)
    p.fetch(p.op("full_like", x, zero))
    program = repo.program(p.save(tmp_path / "fills.json"))
    assert program.gradient_map().drop_unused_fills() == [program.ops[2]]


def test_recording(shared):
    links, ops = shared
    links.record_op(ops.cos, ops.sin_grad, role="helper")
    assert (links.gradient_ops(ops.sin), links.forward_op(ops.sin_grad)) == ([], ops.cos)
    links.record_value("rate", ops.multiply_grad.results[0], summed_by=ops.add_n)
    assert links.partial_gradients("rate") == ops.multiply_grad.results[:1]
    with pytest.raises(OpgraphError, match="still adds up"):
        links.remove_op(ops.multiply_grad)


def test_bad_edits_change_nothing(repo, shared):
    links, ops = shared
    links.remove_op(ops.add_n)
    before, other = content(links), repo.program(STEP)
    for edit, message in [
        (lambda: links.remove_op(ops.sin), "no backward op"),
        (lambda: links.remove_op(ops.add_n), "was removed"),
        (lambda: links.remove_op(other.ops[0]), "no op of"),
        (lambda: links.remove_op("sin"), "no op of"),
        (lambda: links.record_op(ops.sin, ops.sin), "its own gradient op"),
        (lambda: links.record_op(ops.sin, ops.cos, role="removed"), "no role"),
        (lambda: links.record_value("w", "w"), "its own gradient"),
        (lambda: links.record_value("w", ops.add_n.results[0]), "was removed"),
        (lambda: links.record_value("w", other.inputs[0]), "another program"),
        (lambda: links.is_loop_backward_unused(ops.sin), "no loop"),
        (lambda: links.copy(other.blocks[0]), "no block of"),
        (links.save, "needs a name"),
    ]:
        with pytest.raises(OpgraphError, match=message):
            edit()
    assert content(links) == before


def test_saved_maps_come_back_whole(untidy):
    for name, case in list(untidy.items())[-8:]:
        links = case.links.copy(case.links.program.blocks[-1])
        links.drop_unused_fills()
        links.save(name)
        loaded = case.repo.gradient_maps[name]
        assert (loaded.name, loaded.block, loaded.removed) == (name, links.block, links.removed)
        assert loaded.values.equals(links.values) and loaded.ops.equals(links.ops)


def test_names(repo, shared):
    links, ops = shared
    name, maps = "it's; a --name", repo.gradient_maps
    links.save(name)
    links.remove_op(ops.add_n)
    assert maps[name].removed == []
    links.save()
    assert maps[name].removed == [ops.add_n]
    other = repo.program(STEP).gradient_map()
    with pytest.raises(OpgraphError, match="replace=True"):
        other.save(name)
    assert content(maps[name]) == content(links)
    other.save(name, replace=True)
    assert list(maps) == [name] and content(maps[name]) == content(other)
    del maps[name]
    assert len(maps) == 0 and maps.get(name) is None
    assert repo.rows("FROM gradient_map_ops").rows == repo.rows("FROM gradient_map_values").rows == []
    with pytest.raises(NotFound, match=r"^there is no gradient map named"):
        del maps[name]


def test_a_map_without_links_can_be_saved(repo):
    repo.program(EXAMPLES / "classifier_pir" / "model.json").gradient_map().save("empty")
    links = repo.gradient_maps["empty"]
    assert links.values.empty and links.ops.empty and links.unknown.empty


def test_a_map_outlasts_its_programs_ids(db):
    with Repository(db) as repo:
        links = repo.program(STEP).gradient_map()
        links.remove_op(links.ops["gradient_op_id"].max())
        links.save("edited")
        before = content(links)
        repo.remove(STEP)
        with pytest.raises(NotFound, match="Ingest it again"):
            repo.gradient_maps["edited"]
        with pytest.raises(NotFound, match="was removed"):
            links.save()
        assert repo.program(STEP).program_id != links.program.program_id
    with Repository(db, read_only=True) as repo:
        links = repo.gradient_maps["edited"]
        assert content(links) == before
        links.drop_unused_fills()
        with pytest.raises(ReadOnlyError):
            links.save()


def test_the_manual(tmp_path):
    names = run_examples("docs/guides/gradient-maps.md", tmp_path)
    with names["repo"] as repo:
        assert len(repo.gradient_maps["without matmul"].removed) == 1
        for query in code_blocks("docs/guides/gradient-maps.md", "sql"):
            assert repo.rows(query).rows
