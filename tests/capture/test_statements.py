"""Statement programs, built by hand. Nothing here needs Paddle."""

import copy
import gc
import math
import random

import numpy as np
import pytest

from analyzer import DatabaseError, NotFound, Opaque, OpgraphError, ReadOnlyError, Repository, Symbol, TensorMeta
from tests.conftest import EXAMPLES
from tests.docs import code_blocks
from tests.tools import FULL

a, b, c, x, y, z = map(Symbol, "abcxyz")


class Linear:
    pass


def needed(repo, ir, target):
    """The types of the ops that a value depends on, in program order."""
    query = "WITH roots AS (SELECT ? AS value_id) SELECT op_type FROM ops SEMI JOIN upstream('roots') USING (op_id)"
    return [name for (name,) in repo.rows(f"{query} ORDER BY op_id", [ir.program.value(target).value_id]).rows]


def dead(repo, ir):
    query = "SELECT op_type FROM ops SEMI JOIN dead_ops USING (op_id) WHERE program_id = ? ORDER BY op_id"
    return [name for (name,) in repo.rows(query, [ir.program.program_id]).rows]


@pytest.fixture
def main(repo):
    """Calls `pair`, each of whose results needs one of its arguments."""
    pair = repo.statements.create("pair")
    pair.inputs, pair.outputs = [x, y], [a, b]
    pair.call_api("sin", [x], outputs=a)
    pair.call_api("cos", [y], outputs=b)
    main = repo.statements.create("main")
    main.call_api("exp", [x], outputs=a)
    main.call_api("log", [y], outputs=b)
    main.call_program(pair, [a, b], outputs=[c, z])
    main.outputs = [c]
    return main


def test_an_empty_program(repo):
    ir = repo.statements.create()
    assert (ir.name, len(ir), ir.graph_size(), ir.analyse_inputs()) == ("SIR_0", 0, 0, [])
    assert (ir.program.format, ir.program.ops) == ("statements", [])
    assert repo.rows("SELECT name, length, graph_size FROM statement_programs").rows == [("SIR_0", 0, 0)]


def test_statements_are_rows_of_the_usual_tables(repo):
    ir, layer = repo.statements.create("f"), Linear()
    ir.set_meta(x, TensorMeta([None, 4], "float32", True))
    ir.call_layer(layer, [x], outputs="h", stack=['  File "a b.py", line 7, in f', "    code: 3"])
    ir.call_api("paddle.concat", [[Symbol("h"), x]], {"axis": 1}, outputs=y, stack=["outer.py:1", "inner.py:2"])
    ir.call_method("__mul__", [y, 2], outputs=y)
    ir.add_output(y)
    program = repo.program("f")
    first, second, third = program.ops
    assert [(op.kind, op.source) for op in program.ops] == [
        ("linear", "a b.py:7"),
        ("concat", "inner.py:2"),
        ("multiply", None),
    ]
    assert second.attributes == {"0": ["<tensor>", "<tensor>"], "axis": 1}
    assert [str(value) for value in second.operands + third.results] == ["h#0", "x#0", "y#1"]
    assert program.outputs == third.results
    assert [(v.shape, v.dtype, v.stop_gradient) for v in first.operands] == [((-1, 4), "float32", True)]
    assert (
        (len(ir), ir.graph_size()) == (3, 4) == repo.rows("SELECT length, graph_size FROM statement_programs").rows[0]
    )
    assert str(ir).splitlines() == [
        "f():",
        "    layer  h = Linear(x)  # a b.py:7",
        "    api    y = paddle.concat([h, x], axis=1)  # inner.py:2",
        "    method y = y.__mul__(2)",
        "    return y",
    ]


def test_free_inputs(repo):
    ir = repo.statements.create("f")
    ir.inputs, ir.outputs = ["unread"], ["passed_on"]
    ir.call_api("f", [{"k": [Symbol("var_2")]}, slice(Symbol("var_10"), None), "text"], {"w": (b,)}, outputs=[a, 3])
    ir.call_api("g", [a, x], outputs=x)
    ir.call_api("h", [x], outputs=[b, y])
    assert ir.analyse_inputs() == ["b", "var_10", "var_2", "x"]
    rows = repo.rows(
        "SELECT f.name, v.name, v.origin FROM free_inputs f JOIN ssa_values v USING (value_id) ORDER BY f.position"
    )
    assert rows.rows == [(name, name, "initial") for name in ir.analyse_inputs()]
    assert [value.name for value in ir.program.inputs] == ["unread", "b", "var_10", "var_2", "x", "passed_on"]


def test_a_slice_follows_a_call_into_the_callee(repo, main):
    assert needed(repo, main, "c") == ["exp", "pair", "sin"]
    assert needed(repo, main, "z") == ["log", "pair", "cos"]
    assert dead(repo, main) == ["log", "cos"]
    assert (len(main), main.analyse_inputs()) == (3, [x, y])


def test_prune_follows_calls_and_has_no_file_to_save(main, tmp_path):
    kept = main.program.prune()
    assert (list(kept.ops["op_type"]), [value.name for value in kept.inputs]) == (["exp", "pair", "sin"], ["x"])
    assert list(main.program.prune(to="z", from_="b").ops["op_type"]) == ["pair", "cos"]
    with pytest.raises(OpgraphError, match="no model to write"):
        kept.save(tmp_path / "model")


def test_the_command_line_slices_by_name(db, opgraph):
    with Repository(db) as repo:
        ir = repo.statements.create("f")
        ir.call_api("sin", [x], outputs=a)
        ir.call_api("cos", [x], outputs=b)
    assert [row["op_type"] for row in opgraph("prune", "f", "--to", "b", "--format", "json").rows] == ["cos"]


def test_two_calls_of_one_program_stay_apart(repo, main):
    main.call_program("pair", [y, c], outputs=["p", "q"])
    assert needed(repo, main, "p") == ["pair", "sin"]
    assert needed(repo, main, "q") == ["exp", "pair", "sin", "pair", "cos"]


def test_callers_follow_a_changed_callee(repo, main):
    top = repo.statements.create("top")
    top.call_program("main", [a, b], outputs=c)
    assert needed(repo, top, "c") == ["main", "exp", "pair", "sin"]
    repo.statements["pair"].outputs = [b, a]
    assert needed(repo, top, "c") == ["main", "log", "pair", "cos"]
    assert sorted(repo.programs()["name"]) == ["main", "pair", "top"]


def test_a_callee_does_not_see_its_callers_symbols(repo, main):
    repo.statements["pair"].call_api("add", [b, c], outputs=a)
    assert [value.name for value in main.program.inputs] == ["x", "y", "pair/c"]
    assert main.analyse_inputs() == [x, y]


def test_an_effect_in_a_callee_keeps_the_call_live(repo, main):
    repo.statements["pair"].call_api("paddle.static.Print", [y])
    main.outputs = [x]
    assert dead(repo, main) == ["exp", "sin", "cos"]


@pytest.mark.parametrize(
    ("name", "args", "kwargs", "outputs"),
    [
        ("paddle.add_", [a, b], {}, z),
        ("paddle.static.setitem", [a, 0, b], {}, a),
        ("paddle.assign", [b], {"output": a}, None),
        ("paddle.tanh", [b], {"out": a}, z),
        ("paddle.nn.functional.batch_norm", [b, a, y], {"training": True}, z),
    ],
)
def test_a_later_read_sees_an_in_place_write(repo, name, args, kwargs, outputs):
    ir = repo.statements.create()
    ir.call_api("exp", [x], outputs=a)
    ir.call_api("early", [a], outputs=c)
    ir.call_api(name, args, kwargs, outputs=outputs)
    ir.call_api("late", [a], outputs=y)
    assert needed(repo, ir, "y") == ["exp", name, "late"]
    assert needed(repo, ir, "c") == ["exp", "early"]


def test_a_write_to_an_argument_reaches_the_caller(repo):
    bump = repo.statements.create("bump")
    bump.call_method("scale_", [x, 2], outputs=y)
    bump.outputs = [y]
    ir = repo.statements.create()
    ir.call_api("exp", [x], outputs=a)
    ir.call_program("bump", [a], outputs=b)
    ir.call_method("relu_", [b])
    ir.call_api("late", [a], outputs=c)
    assert needed(repo, ir, "c") == ["exp", "bump", "scale_", "relu_", "late"]


def test_a_chain_of_in_place_calls_stays_linear(repo):
    ir = repo.statements.create()
    for i in range(300):
        ir.call_method("add_", [Symbol(f"v{i}"), y], outputs=f"v{i + 1}")
    assert len(needed(repo, ir, "v0")) == 300
    assert repo.rows("SELECT count(*) FROM ssa_values").rows[0][0] < 4 * 300


@pytest.mark.parametrize(
    ("callee", "args", "outputs", "message"),
    [
        ("absent", [a], c, "'absent' in 'main' names no program"),
        ("main", [a], c, "recursive"),
        ("pair", [a], [c, z], r"passes 1 arguments, and the callee takes \[x, y\]"),
        ("pair", [a, a], c, "takes 1 results"),
    ],
)
def test_a_call_that_cannot_be_followed_is_kept_and_reported(repo, main, callee, args, outputs, message):
    main.call_program(callee, args, outputs=outputs)
    with pytest.raises(OpgraphError, match=message):
        _ = main.program
    last = repo.program("main").ops[-1]
    assert (last.op_type, [value.name for value in last.operands]) == (callee, args)
    assert repo.rows("SELECT effect FROM ops WHERE op_id = ?", [last.op_id]).rows == [("unknown",)]


def test_a_callee_may_come_later_or_go_away(repo, main):
    pair = repo.statements["pair"]
    del repo.statements["pair"]
    with pytest.raises(OpgraphError, match="names no program"):
        _ = main.program
    repo.statements.update(pair)
    assert needed(repo, main, "c") == ["exp", "pair", "sin"]


def test_calls_that_double_at_each_level_are_not_expanded_without_end(repo, monkeypatch):
    monkeypatch.setattr("analyzer._capture.statements.calls.MAX_OPS", 100)
    levels = [repo.statements.create(f"f{i}") for i in range(8)]
    for i, ir in enumerate(levels[1:]):
        ir.call_program(f"f{i}")
        ir.call_program(f"f{i}")
    assert len(levels[3].program.ops) == 14
    with pytest.raises(OpgraphError, match="more than 50 statements"):
        _ = levels[-1].program


def test_random_programs_against_an_interpreter(repo):
    """Each tensor is the set of statements that shaped it. Every statement has a name of its own."""
    choose = random.Random(0)
    symbols = [a, b, c, x, y, z]
    programs = [repo.statements.create(f"p{i}") for i in range(200 if FULL else 12)]
    for i, ir in enumerate(programs):
        ir.inputs, ir.outputs = symbols, choose.sample(symbols, 2)
        for j in range(6):
            args, outputs = choose.choices(symbols, k=6), choose.sample(symbols, 2)
            if i % 4 and choose.random() < 0.3:
                ir.call_program(programs[i - choose.randint(1, i % 4)], args, outputs=outputs)
            elif choose.random() < 0.3:
                ir.call_method(f"s{i}x{j}_", args[:2], outputs=outputs[0])
            else:
                ir.call_api(f"s{i}x{j}", [[args[0]]], {"k": args[1]}, outputs=outputs)

    def interpret(ir, tensors):
        state = dict(zip(ir.inputs, tensors, strict=True))
        for statement in ir.statements:
            read = [state[symbol] for symbol in statement.reads]
            if statement.type == "call":
                results = interpret(programs[int(statement.name[1:])], read)
            elif statement.type == "method":
                read[0].update(read[1], [statement.name])
                results = read[:1]
            else:
                results = [{statement.name}.union(*read) for _ in statement.writes]
            state.update(zip(statement.writes, results, strict=True))
        return [state[symbol] for symbol in ir.outputs]

    for ir in programs:
        for value, expected in zip(ir.program.outputs, interpret(ir, [set() for _ in symbols]), strict=True):
            assert {name for name in needed(repo, ir, value) if name.startswith("s")} == expected, ir


def test_a_copy_shares_statements_and_changes_nothing_until_it_is_stored(repo, main):
    other = copy.deepcopy(main)
    other.call_api("add", [c, Symbol("w")], outputs=c)
    assert other.statements[0] is main.statements[0]
    assert other.analyse_inputs() == ["w", "x", "y"]
    assert len(repo.statements["main"]) == len(repo.program("main").blocks[0].ops) == 3
    with pytest.raises(NotFound, match="update"):
        _ = other.program
    repo.statements.update(other)
    main.statements = []
    assert len(repo.program("main").blocks[0].ops) == 4
    repo.statements.update(other.copy("renamed"))
    assert list(repo.statements) == ["main", "pair", "renamed"]


def test_layers_are_held_weakly(repo):
    layer = Linear()
    statement = repo.statements.create("f").call_layer(layer, [x], outputs=y)
    assert statement.layer is layer
    del layer
    gc.collect()
    assert statement.layer is None
    assert repo.program("f").ops[0].op_type == "Linear"


NESTED = [
    *(None, True, 2**70, -0.5, math.inf, "it's \0 \ud800", b"\xff", 1 + 2j, ..., range(3), {1, 2}),
    *((x, [y]), slice(1, z), {"symbol": "x"}, {(1, 2): a}, TensorMeta((2,), "int64"), np.float32(1.5)),
]


def test_programs_survive_reopening(db):
    with Repository(db) as repo:
        ir = repo.statements.create()
        ir.add_input(x)
        ir.set_meta(x, TensorMeta((2, -1), "float32"))
        ir.call_api(math.sin, NESTED, {"long": "z" * 5000}, outputs={"k": [a, None]}, stack=["f\udce9.py:1"])
        ir.call_layer(Linear(), [a], outputs=b)
        ir.outputs = [b]
        repo.statements.create().call_method("abs", [x])  # not followed by any query
    with Repository(db, read_only=True) as repo:
        again = repo.statements["SIR_0"]
        assert (str(again), again.metas, again.analyse_inputs()) == (str(ir), ir.metas, [a, x, y, z])
        assert (again.statements[0].args, again.statements[0].outputs) == (tuple(NESTED), {"k": [a, None]})
        assert len(repo.statements["SIR_1"]) == 1
        stored = again.program.sha256
    with Repository(db) as repo:
        repo.statements.update(repo.statements["SIR_0"].copy())
        assert repo.program("SIR_0").sha256 == stored


def test_generated_names_are_never_used_twice(db):
    with Repository(db) as repo:
        names = [repo.statements.create(name).name for name in (None, "SIR_1", None, "kept")]
        assert names == ["SIR_0", "SIR_1", "SIR_2", "kept"]
        repo.statements.clear()
    with Repository(db) as repo:
        assert repo.statements.create().name == "SIR_3"
        assert sorted(repo.programs()["name"]) == ["SIR_3", "kept"]
        with pytest.raises(KeyError, match="Close matches: SIR_3"):
            repo.statements["SIR_0"]


def test_other_programs_of_the_same_name_are_left_alone(repo):
    saved = repo.program(EXAMPLES / "classifier_pir" / "model.json")
    repo.statements.create(saved.name)
    del repo.statements[saved.name]
    assert repo.program(saved.name) == saved


def test_a_removed_program_loses_its_name(repo, main):
    repo.remove("main")
    assert "main" not in repo.statements
    assert repo.rows("SELECT count(*) FROM statements").rows == [(2,)]


def test_after_a_merge_the_incoming_program_has_the_name(repo, main, db):
    with Repository(db) as other:
        other.statements.create("main").call_api("tan", [z])
    repo.merge(db)
    assert repo.statements["main"].analyse_inputs() == [z]
    repo.statements["main"].add_output(z)
    assert sorted(repo.programs()["name"]) == ["main", "pair"]


def test_the_runtime_cache_survives_reopening(db):
    def free_vars():
        return {"x": 1}

    array = np.arange(6, dtype="int16").reshape(2, 3).T
    with Repository(db) as repo:
        cache = repo.statements.runtime_cache
        assert (cache.has_key("SIR_0"), cache.get_free_vars("SIR_0")) == (False, None)
        cache.set_origin_inputs("SIR_0", NESTED)
        cache.set_free_vars("SIR_0", free_vars)
        cache.set_origin_outputs("other", array)
        repo.statements.clear()
        assert cache["SIR_0"] == (NESTED, None, free_vars)
    with Repository(db, read_only=True) as repo:
        cache = repo.statements.runtime_cache
        assert cache["SIR_0"] == (NESTED, None, Opaque("function", f"<function {free_vars.__qualname__}>"))
        np.testing.assert_array_equal(cache.get_origin_outputs("other"), array, strict=True)
        assert list(cache) == ["SIR_0", "other"]
        with pytest.raises(NotFound, match="Close matches: other"):
            cache["othr"]


def _cyclic():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda ir: ir.call_api("f", x), "list or a tuple"),
        (lambda ir: ir.call_api("f", [], [1]), "must be a dict"),
        (lambda ir: ir.call_api("f", [], {1: 2}), "keyword argument"),
        (lambda ir: ir.call_api(3), "function or its name"),
        (lambda ir: ir.call_api("f", [_cyclic()]), "contains itself"),
        (lambda ir: ir.call_method("abs", ["x"]), "Symbol that it is called on"),
        (lambda ir: ir.call_layer(3), "held weakly"),
        (lambda ir: ir.call_layer(None), "held weakly"),
        (lambda ir: ir.call_program(""), "not empty"),
        (lambda ir: ir.add_input(7), "name of a symbol"),
        (lambda ir: ir.add_output("\x1b[2J"), "printable"),
        (lambda ir: ir.add_statement("y = f(x)"), "no Statement"),
        (lambda ir: ir.set_meta(x, [2, 3]), "TensorMeta"),
    ],
)
def test_a_bad_change_is_refused_and_leaves_nothing(repo, change, message):
    ir = repo.statements.create("f")
    with pytest.raises(OpgraphError, match=message):
        change(ir)
    assert (str(ir), ir.program.ops) == ("f():\n    return", [])


def test_a_change_that_could_not_be_saved_is_refused(db):
    with Repository(db) as repo:
        ir = repo.statements.create("f")
    with pytest.raises(DatabaseError, match="closed"):
        ir.add_input(x)
    with Repository(db, read_only=True) as repo:
        named = repo.statements
        for change in (named.create, named.clear, lambda: named["f"].add_input(x)):
            with pytest.raises(ReadOnlyError):
                change()
        assert named["f"].inputs == ()


def test_the_manual(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(code_blocks("docs/reference/statements.md", "python")), names)
    assert code_blocks("docs/reference/statements.md", "text") == [names["listing"] + "\n"]
