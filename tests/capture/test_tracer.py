"""The tracer that needs no framework."""

import sys
import types

import pytest

from analyzer import NotFound, OpgraphError, PaddleExecutor, ReadOnlyError, Repository
from analyzer._model import catalog

pytestmark = pytest.mark.quick


def ops(repo):
    return [op_type for (op_type,) in repo.rows("SELECT op_type FROM ops ORDER BY op_id").rows]


def operands(repo, op_type):
    query = "SELECT slot, name, version FROM edges WHERE user_type = ? ORDER BY user_id, position"
    return repo.rows(query, [op_type]).rows


def attributes(repo):
    return dict(repo.rows("SELECT name, value FROM attributes").rows)


def gradients(tracer):
    frame = tracer.program.gradients(loss="loss").parameters
    return dict(zip(frame["parameter"], frame["gets_gradient"].to_numpy(object, na_value=None), strict=True))


def test_legacy_names_are_stored_as_todays(repo):
    with repo.tracer("net") as tracer:
        tracer.input("x", dtype="float32", shape=[-1, 4])
        tracer.parameter("w")
        made = tracer.trace_op("matmul_v2", {"X": "x", "Y": ["w"]}, {"Out": "y"}, {"trans_x": True, "op_role": 0})
        line = sys._getframe().f_lineno - 1
        tracer.output("y")
    assert made == {"Out": "y"}
    assert (tracer.program.format, repo.program("net")) == ("trace", tracer.program)
    assert operands(repo, "matmul") == [("x", "x", 0), ("y", "w", 0)]
    assert attributes(repo) == {"transpose_x": "true", "transpose_y": "false"}
    assert repo.rows("SELECT source FROM ops").rows == [(f"{__file__}:{line}",)]
    assert repo.rows("SELECT dtype, shape FROM ssa_values WHERE name = 'x'").rows == [("float32", [-1, 4])]


def test_every_legacy_op_is_stored_in_slots_that_the_catalog_has(repo):
    legacy = [info for info in catalog.load("program_desc").values() if info.category != "gradient"]
    with repo.tracer("all") as tracer:
        for number, info in enumerate(legacy):
            inputs = {s.name: tracer.input(f"{number}.{s.name}") for s in info.inputs if not s.optional}
            settings = {s.name: 0 for s in info.attributes if s.default is None}
            tracer.trace_op(info.op_type, inputs, {s.name: f"{number}:{s.name}" for s in info.outputs}, settings)
    stored = repo.rows("SELECT kind, dialect FROM ops ORDER BY op_id").rows
    assert [kind for kind, _ in stored] == [info.kind for info in legacy]
    assert sum(dialect == "eager" for _, dialect in stored) > 650
    slots = "SELECT dialect, op_type, name AS slot FROM op_slots"
    strays = f"FROM uses JOIN ops USING (op_id) ANTI JOIN ({slots}) USING (dialect, op_type, slot)"
    assert repo.rows(f"SELECT op_type, slot {strays}").rows == [("generate_proposals", "ImInfo")]


def test_slots_tell_a_legacy_op_from_its_namesake(repo):
    with repo.tracer("net") as tracer:
        tracer.input("x")
        tracer.trace_op("sum", {"X": ["x", "x"]}, {"Out": "a"})
        tracer.trace_op("sum", {"x": "x"}, {"out": "b"}, {"axis": [0]})
        tracer.trace_op("matmul", {"X": "a", "Y": "b"}, {"Out": "c"}, {"trans_x": True})
    assert ops(repo) == ["add_n", "sum", "matmul"]


def test_a_slot_takes_a_value_a_list_or_none(repo):
    with repo.tracer("net") as tracer:
        tracer.input("x")
        tracer.trace_op("split", {"X": "x", "AxisTensor": None}, {"Out": ["a", "b"]}, {"num": 2})
        tracer.trace_op("concat", {"X": ("b", "a"), "AxisTensor": []}, {"Out": ["x"]})
        tracer.trace_op("reshape2", {"X": "x"}, {"Out": "y", "XShape": None}, {"shape": [-1]})
    assert ops(repo) == ["split_with_num", "concat", "reshape"]
    assert operands(repo, "concat") == [("x", "b", 0), ("x", "a", 0)]
    assert operands(repo, "reshape") == [("x", "x", 1)]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (("matmul_v2", {"X": "x", "Z": "x"}, {"Out": "y"}), "matmul_v2 has no input named 'Z'. Its inputs: X, Y."),
        (("relu", {"x": "x"}, {"result": "y"}), "relu has no output named 'result'. Its outputs: out."),
        (("relu", {"x": "x"}, {"out": "y"}, {"slope": 1}), "relu has no attribute named 'slope'"),
        (("relu", {"X": "x"}, {}, {}, False, {"X": "Y"}), "relu has no output named 'Y'"),
        (("matmul_v2", {"X": "x", "Y": None}, {"Out": "y"}), "matmul_v2 needs a value for its input 'Y'"),
        (("relu", {"X": ["x", "x"]}, {"Out": "y"}), "the input 'X' of relu takes one value, not 2"),
        (("relu", {"X": "x"}, {"Out": ["y", "z"]}), "the output 'Out' of relu takes one value, not 2"),
        (("relu", {"X": "xx"}, {"Out": "y"}), "no value named 'xx' in net.* Close matches: x."),
        (("relu", {"X": 3}, {"Out": "y"}), "must be a name or a tensor, not int"),
        (("relu", {"X": "x"}, {"Out": 3}), "needs a name"),
    ],
)
def test_a_wrong_call_says_why_and_records_nothing(repo, call, message):
    with repo.tracer("net") as tracer:
        tracer.input("x")
        with pytest.raises(OpgraphError, match=message):
            tracer.trace_op(*call)
    assert ops(repo) == []


def test_modes_and_stop_gradient_decide_who_gets_a_gradient(repo):
    with repo.tracer("net") as tracer:
        names = [tracer.parameter(name) for name in ("train", "eval", "again", "stopped", "custom", "index")]
        tracer.parameter("frozen", trainable=False)
        tracer.trace_op("exp", {"x": "train"}, {"out": "train_"})
        tracer.eval_mode()
        tracer.trace_op("exp", {"x": "eval"}, {"out": "eval_"})
        tracer.train_mode()
        tracer.trace_op("multiply", {"x": "again", "y": "frozen"}, {"out": "again_"})
        tracer.trace_op("exp", {"x": "stopped"}, {"out": "stopped_"}, stop_gradient=True)
        tracer.trace_op("my_own_op", {"a": "custom"}, {"b": "custom_"})
        tracer.trace_op("arg_max", {"X": "index"}, {"Out": "index_"})
        tracer.trace_op("add_n", {"inputs": [f"{name}_" for name in names]}, {"out": "loss"})
    assert gradients(tracer) == {
        "train": True, "eval": False, "again": True, "stopped": False, "custom": None, "index": False, "frozen": False
    }  # fmt: skip


def test_an_in_place_write_shows_under_every_name(repo):
    with repo.tracer("net") as tracer:
        tracer.input("x")
        tracer.parameter("w")
        tracer.trace_op("reshape", {"x": "x"}, {"out": "view"}, {"shape": [-1]})
        tracer.trace_op("elementwise_add", {"X": "x", "Y": "w"}, {"Out": "y"}, inplace_map={"X": "Out"})
        tracer.trace_op("elementwise_max", {"X": "y", "Y": "w"}, {"Out": "y"}, inplace_map={"X": "Out"})
        tracer.trace_op("exp", {"x": "view"}, {"out": "seen"})
        tracer.trace_op("mean", {"X": "x"}, {"Out": "loss"})
    assert ops(repo) == ["reshape", "add_", "assign", "maximum", "assign_out_", "exp", "mean_all"]
    assert operands(repo, "mean_all") == [("x", "x", 2)]
    assert list(tracer.program.prune(to=["seen"]).ops["op_type"]) == ops(repo)[:-1]
    assert gradients(tracer) == {"w": True}


def test_a_weight_that_is_updated_in_eval_mode_still_learns(repo):
    with repo.tracer("net") as tracer:
        tracer.parameter("w")
        tracer.parameter("step")
        tracer.eval_mode()
        tracer.trace_op("subtract_", {"x": "w", "y": "step"}, {})
        tracer.train_mode()
        tracer.trace_op("exp", {"x": "w"}, {"out": "loss"})
    assert gradients(tracer) == {"w": True, "step": False}
    assert repo.rows("SELECT effect FROM ops ORDER BY op_id").rows == [("state",), (None,)]


def test_many_views_and_writes_stay_linear(repo):
    with repo.tracer("net") as tracer:
        tracer.input("x")
        for number in range(300):
            tracer.trace_op("transpose", {"x": "x"}, {"out": f"view{number}"})
            tracer.trace_op("relu_", {"x": f"view{number}"}, {})
    assert repo.rows("SELECT count(*) FROM ssa_values").rows[0][0] <= 3 * 300 + 1


def test_the_name_goes_to_the_newest_trace_and_none_is_lost(repo):
    def record(op_type, name="net"):
        with repo.tracer(name) as tracer:
            tracer.trace_op(op_type, {"x": tracer.input("x")}, {"out": "y"})
        return tracer.program

    first, second = record("exp"), record("log")
    assert repo.program("net") == second
    assert repo.program(f"net@{first.sha256[:8]}").program_id == first.program_id
    assert record("exp") == first == repo.program("net")
    assert record("exp", "other") == repo.program("other") != first
    assert len(repo.programs()) == 3


def test_nothing_is_stored_after_an_error(repo):
    with pytest.raises(NotFound), repo.tracer("net") as tracer:
        tracer.trace_op("exp", {"x": tracer.input("x")}, {"out": "y"})
        tracer.output("z")
    assert repo.programs().empty
    with pytest.raises(OpgraphError, match="is not stored"):
        _ = tracer.program
    with pytest.raises(OpgraphError, match="has ended"):
        tracer.input("late")


def test_a_name_is_declared_once(repo):
    with repo.tracer("net") as tracer:
        tracer.output(tracer.input("x"))
        with pytest.raises(OpgraphError, match="a value named 'x' already"):
            tracer.parameter("x")
        with pytest.raises(OpgraphError, match="an output named 'x' already"):
            tracer.output("x")


def test_a_read_only_database_is_refused_at_the_start(db):
    with Repository(db, read_only=True) as repo, pytest.raises(ReadOnlyError):
        repo.tracer("net")


@pytest.mark.parametrize("version", [None, "2.5.2", "3.4.0", "0.0.0"])
def test_a_missing_or_unsupported_paddle_says_what_to_install(repo, monkeypatch, version):
    monkeypatch.setitem(sys.modules, "paddle", version and types.SimpleNamespace(__version__=version))
    for needs_paddle in (lambda: repo.trace("step"), PaddleExecutor):
        with pytest.raises(OpgraphError, match=r"Install Paddle 2.6.2 to 3.3: pip install") as raised:
            needs_paddle()
        assert (version or "cannot be imported") in str(raised.value)
