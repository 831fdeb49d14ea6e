"""Order and boundaries where Paddle has no helper to ask: ProgramDesc, cycles, mistakes."""

import pytest

from analyzer import NotFound, OpgraphError
from tests.conftest import EXAMPLES
from tests.docs import code_blocks, run_examples
from tests.fabricate import Desc, Pir


@pytest.fixture
def store(repo, tmp_path):
    return lambda built: repo.program(built.save(tmp_path / "net"))


def kinds(ops):
    return [op.kind for op in ops]


def labels(repo, sql):
    """The rows of a query whose columns are all value ids, as `name#version`."""
    names = dict(repo.rows("SELECT value_id, name || '#' || version FROM ssa_values").rows)
    return [tuple(names.get(id_) for id_ in row) for row in repo.rows(sql).rows]


def test_nothing_to_sort(store):
    program = store(Pir())
    assert program.topological_order() == program.topological_order([]) == []


def test_a_write_waits_for_the_readers_of_what_it_replaces(store):
    d = Desc()
    d.op("relu", {"X": d.parameter("w")}, {"Out": "y"})
    d.op("fill_constant", {}, {"Out": "w"})
    d.op("sin", {"X": "w"}, {"Out": "z"})
    program = store(d)
    assert program.topological_order() == program.ops
    assert program.topological_order(program.ops[::-1] * 2, reverse=True) == program.ops[::-1]


def test_a_file_that_is_out_of_order_is_sorted(store):
    p = Pir()
    p.op("sin", 3)
    p.op("cos", p.data("x"))
    assert kinds(store(p).topological_order()) == ["feed", "cos", "sin"]


@pytest.mark.parametrize(
    ("length", "named"),
    [
        (1, "op 2 (pd_op.sin) -> op 2 (pd_op.sin)."),
        (3, "op 2 (pd_op.sin) -> op 3 (pd_op.sin) -> op 4 (pd_op.sin) -> op 2 (pd_op.sin)."),
        (40, "op 14 (pd_op.sin) -> ... (40 ops in all)."),
    ],
)
def test_a_cycle_is_named_without_the_ops_before_and_after_it(store, length, named):
    p = Pir()
    last = p.op("sin", 2 + length, p.op("cos", p.data("x")))
    for _ in range(length - 1):
        last = p.op("sin", last)
    p.fetch(last)
    program = store(p)
    with pytest.raises(OpgraphError, match=r"^net has a cycle, so its ops have no order: in block 0, op 2 ") as error:
        program.topological_order()
    assert named in str(error.value)
    assert kinds(program.topological_order(program.ops[:2])) == ["feed", "cos"]


def test_a_cycle_through_a_body_fails_in_sql_and_in_the_command(repo, store, opgraph):
    d = Desc()
    d.var("a"), d.var("b")
    with d.body("conditional_block", d.feed("x")):
        d.op("sin", {"X": "b"}, {"Out": "a"})
    d.op("cos", {"X": "a"}, {"Out": "b"})
    program = store(d)
    named = "op 1 (conditional_block) -> op 2 (cos) -> op 1 (conditional_block)"
    for columns in ("*", "count(*)"):
        with pytest.raises(OpgraphError) as error:
            repo.rows(f"SELECT {columns} FROM topological_order_of('all')")
        assert named in str(error.value)
    assert named in opgraph("order", program.path, status=2).stderr


def test_ops_of_another_program_are_refused(repo, store):
    other = repo.program(EXAMPLES / "classifier_pir" / "model.json")
    with pytest.raises(NotFound, match="another program"):
        store(Pir()).topological_order(other.ops)


def test_every_corpus_block_has_an_order_that_respects_its_operands(corpus_repo):
    (row,) = corpus_repo.rows(
        """
        WITH sorted AS MATERIALIZED (FROM topological_order_of('all'))
        SELECT (SELECT count(*) FROM sorted) - (SELECT count(*) FROM ops), count(*) FILTER (a.rank >= b.rank)
        FROM edges JOIN sorted AS a ON producer_id = a.op_id JOIN sorted AS b ON user_id = b.op_id
        WHERE a.block_id = b.block_id
        """
    ).rows
    assert row == (0, 0)


def test_the_boundaries_of_a_program_desc_loop(repo, store):
    d = Desc()
    d.feed("x"), d.feed("go"), d.feed("axis")
    with d.body("while", "go"):
        with d.body("conditional_block", "go"):
            d.op("reduce_sum", {"X": "x"}, {"Out": "x"}, dim=("variable", "axis"))
        d.op("sin", {"X": "x"}, {"Out": "local"})
    program = store(d)
    loop = program.ops[3].op_id
    assert labels(repo, f"SELECT value_id FROM real_inputs WHERE op_id = {loop} AND kind = 'capture'") == [("axis#0",)]
    assert labels(repo, f"SELECT value_id FROM real_outputs WHERE op_id = {loop} AND kind = 'target'") == [("x#0",)]
    carried = labels(repo, "SELECT input_id, argument_id, next_id, result_id FROM loop_variables")
    assert carried == [("x#0", "x#1", "x#3", "x#4")]
    assert labels(repo, "SELECT value_id, target_id FROM in_place_writes") == [("x#2", "x#1")]
    visible = "SELECT value_id FROM ssa_values WHERE name IN ('local', 'x') AND is_visible(value_id, {}) ORDER BY 1"
    assert labels(repo, visible.format(program.blocks[0].block_id)) == [("x#0",), ("x#4",)]
    assert len(labels(repo, visible.format(program.blocks[2].block_id))) == 6


def test_a_capture_is_found_behind_the_heads_of_nested_loops(repo, store):
    p = Pir()
    x, go = p.data("x"), p.data("go")

    def inner():
        p.op("relu_", x)
        return [go]

    p.loop(go, [], lambda: (p.loop(go, [], inner), [go])[1])
    outer = store(p).ops[2].op_id
    assert labels(repo, f"SELECT value_id FROM captures WHERE op_id = {outer} ORDER BY position") == [
        ("%2#0",),
        ("%1#0",),
    ]


def test_a_local_that_hides_an_outer_name_overwrites_nothing(repo, store):
    d = Desc()
    d.op("relu", {"X": d.feed("x")}, {"Out": "y"})
    with d.body("conditional_block", "x"):
        d.op("sin", {"X": "x"}, {"Out": d.var("y")})
    d.fetch("y"), d.fetch("x")
    assert repo.rows("SELECT writes_in_place(?)", [store(d).program_id]).rows == [(False,)]


def test_a_batch_norm_writes_in_place_only_in_training(repo, tmp_path):
    for is_test in (True, False):
        p = Pir()
        p.op("batch_norm_", p.data("x"), *(p.parameter(name) for name in "abcd"), results=6, is_test=is_test)
        program = repo.program(p.save(tmp_path / f"{is_test}.json"))
        assert len(repo.rows("FROM in_place_writes_of([?])", [program.program_id]).rows) == (0 if is_test else 2)


def test_the_command(opgraph):
    path = EXAMPLES / "refinement_loop" / "model.json"
    assert opgraph("order", path, "--block", "1", "--reverse", "--format", "json").rows[0]["op_type"] == "cf.yield"
    assert "has no block 9" in opgraph("order", path, "--block", "9", status=2).stderr


def test_the_manual(repo, tmp_path):
    assert run_examples("docs/guides/order.md", tmp_path)["backward"][0].kind == "fetch"
    repo.ingest(EXAMPLES / "refinement_loop")
    queries = code_blocks("docs/guides/order.md", "sql")
    assert queries
    assert all(repo.rows(query).rows for query in queries)
