import pickle

import pytest

from analyzer import NotFound
from tests.conftest import EXAMPLES
from tests.fabricate import Desc, Pir

pytestmark = pytest.mark.quick


def sources(repo, value):
    """What flows into a value, as {kind: [name#version]}."""
    rows = repo.rows(
        "SELECT flows.kind, list(name || '#' || version ORDER BY version) FROM flows "
        "JOIN ssa_values ON source_id = ssa_values.value_id WHERE flows.value_id = ? GROUP BY ALL",
        [value.value_id],
    )
    return dict(rows.rows)


def test_each_write_is_a_value_and_a_use_sees_the_latest(repo, tmp_path):
    d = Desc()
    d.op("sin", {"X": d.feed("x")}, {"Out": "y"})
    d.op("elementwise_add", {"X": "y", "Y": "x"}, {"Out": "y"})
    d.fetch("y")
    program = repo.program(d.save(tmp_path / "p.pdmodel"))
    assert [str(value) for value in program.value("y").producer.operands] == ["y#0", "x#0"]
    assert [op.op_type for op in program.value("y#0").users] == ["elementwise_add"]
    with pytest.raises(NotFound, match="versions 0 to 1, not 2"):
        program.value("y#2")


def test_a_loop_reads_its_own_earlier_round(repo, tmp_path):
    d = Desc()
    d.feed("go", "bool")
    d.feed("x")
    with d.body("while", "go"):
        d.op("sin", {"X": "x"}, {"Out": "x"})
    d.fetch("x")
    program = repo.program(d.save(tmp_path / "p.pdmodel"))
    (head,) = program.blocks[1].ops[0].operands
    assert sources(repo, head) == {"enter": ["x#0"], "repeat": ["x#2"]}
    assert sources(repo, program.value("x")) == {"bypass": ["x#0"], "yield": ["x#2"]}


def test_an_old_id_sees_an_in_place_write(repo, tmp_path):
    p = Pir()
    x = p.data("x")
    written = p.op("relu_", x)
    p.fetch(x)
    (fetched,) = repo.program(p.save(tmp_path / "p.json")).outputs
    assert (str(fetched), sources(repo, fetched)) == (f"%{x}#1", {"alias": [f"%{written}#0"]})


def test_attributes_keep_their_stored_types(repo, tmp_path):
    d = Desc()
    stored = {"a": ("int64", 2**40), "b": ("float64[]", [0.5]), "c": ("float32", float("inf")), "d": ("variable", "x")}
    d.op("scale", {"X": d.feed("x")}, {"Out": "y"}, **stored)
    p = Pir()
    p.op("scale", p.data("x"), a={"#": "0.a_i64", "D": 2**40}, b=[{"#": "0.a_f64", "VD": "-INF"}])
    desc, pir = repo.program(d.save(tmp_path / "d.pdmodel")), repo.program(p.save(tmp_path / "p.json"))
    assert desc.ops[1].attributes == {name: value for name, (_, value) in stored.items()}
    assert pir.ops[1].attributes == {"a": 2**40, "b": [float("-inf")]}
    types = repo.rows("SELECT DISTINCT name, type FROM attributes WHERE length(name) = 1 ORDER BY name").rows
    assert types == [(name, type_) for name, (type_, _) in stored.items()]


def test_a_constant_argument_reads_the_same_as_an_operand_and_as_an_attribute(repo, tmp_path):
    d = Desc()
    d.op("reshape2", {"X": d.feed("x")}, {"Out": "y"}, shape=[-1, 4])
    p = Pir()
    p.op("reshape", p.data("x"), p.int_array([-1, 4]))
    repo.ingest(d.save(tmp_path / "d.pdmodel"), p.save(tmp_path / "p.json"))
    query = "SELECT value FROM constant_arguments JOIN ops USING (op_id) WHERE kind = 'reshape' AND name = 'shape'"
    assert repo.rows(query).rows == [("[-1,4]",), ("[-1,4]",)]


def test_the_backward_block_of_a_pylayer_belongs_to_its_gradient_op(repo, tmp_path):
    d = Desc()
    for index in (1, 2):
        d.program.blocks.add(idx=index, parent_idx=0)
    d.op("pylayer", {"Input": d.feed("x")}, {"Out": "y"}, blocks=("block[]", [1, 2]))
    d.op("pylayer_grad", {"Input": "x"}, {"Input@GRAD": "x@GRAD"}, blocks=("block[]", [2]))
    blocks = repo.program(d.save(tmp_path / "p.pdmodel")).blocks
    assert [block.parent.op_type for block in blocks[1:]] == ["pylayer", "pylayer_grad"]


def test_flags_come_from_the_sidecar_without_running_it(repo, tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    d = Desc()
    d.op("sin", {"X": d.var("w", persistable=True)}, {"Out": "y"})
    path = d.save(tmp_path / "m.pdmodel")
    unflagged = repo.program(path)
    assert repo.rows("SELECT trainable FROM parameters").rows == [(None,)]
    info = {"w": {"structured_name": "fc.weight", "stop_gradient": False, "trainable": True}, "more": Trap()}
    path.with_suffix(".pdiparams.info").write_bytes(pickle.dumps(info, 2))
    assert repo.program(path).sha256 != unflagged.sha256
    assert repo.rows("SELECT trainable, structured_name FROM parameters").rows == [(True, "fc.weight")]
    assert not (tmp_path / "ran").exists()


def test_handles_are_equal_by_what_they_refer_to(repo):
    program = repo.program(EXAMPLES / "refinement_loop" / "model.json")
    inner = program.value("%21")
    loop = inner.producer.parent
    assert (loop.op_type, loop.bodies, loop.parent) == ("pd_op.while", [inner.block], None)
    assert {inner: 1, loop: 2, program: 3}[inner.users[0].operands[0]] == 1
    assert len({*program.ops, *(op for block in program.blocks for op in block.ops)}) == 28
    assert {repo.program(name) for name in (program.name, program.sha256[:8], program.program_id)} == {program}
    assert (len(inner.block.arguments), inner.dtype, len(program.parameters)) == (2, "float32", 6)


def test_closures_run_both_ways(repo, tmp_path):
    p = Pir()
    x, y = p.data("x"), p.data("y")
    p.op("cos", p.op("add", p.op("sin", x), y))
    p.op("exp", x)
    repo.ingest(p.save(tmp_path / "p.json"))
    query = """WITH roots AS (FROM ssa_values WHERE name = ?)
        SELECT list(name ORDER BY name) FROM {}('roots') JOIN ssa_values USING (value_id)"""
    assert repo.rows(query.format("upstream"), ["%4"]).rows == [(["%1", "%2", "%3", "%4"],)]
    assert repo.rows(query.format("downstream"), ["%2"]).rows == [(["%2", "%4", "%5"],)]
