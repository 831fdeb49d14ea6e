"""SOT capture on real Paddle, which also says what the answers should be."""

import shutil
import sys
from types import SimpleNamespace

import pytest

from analyzer import OpgraphError, ReadOnlyError, Repository, Symbol
from tests import oracle
from tests.conftest import ROOT
from tests.docs import code_blocks
from tests.statement_scripts import is_about_cache, random_script, replay
from tests.tools import FULL

ZOO = ["lenet", "lstm", *(["resnet18", "mobilenet_v2", "shufflenet_v2_x0_25", "transformer", "loop"] if FULL else [])]
SEEDS = 60 if FULL else 3
SCRIPT = random_script(600 if FULL else 70)
PAGE = "docs/guides/statements.md"
MODELS = ROOT / "tests" / "oracle" / "_sot_models.py"


@pytest.fixture(scope="module", params=oracle.VERSIONS)
def run(request, tmp_path_factory, empty_database):
    """Paddle's process captures, and this one, which has no Paddle, reads."""
    path = shutil.copy(empty_database, tmp_path_factory.mktemp("sot") / "sot.duckdb")
    work = {"zoo_models": ZOO, "seeds": SEEDS, "script": SCRIPT, "example": code_blocks(PAGE, "python")[0]}
    said = oracle.call(request.param, "statements.capture", database=path, **work)
    assert {name: found["error"] for name, found in said["captures"].items() if found["error"]} == {}
    with Repository(path, read_only=True) as repo:
        subgraphs = [
            (repo.statements[f"{name}/{position}"], facts)
            for name, found in said["captures"].items()
            for position, facts in enumerate(found["subgraphs"])
        ]
        yield SimpleNamespace(version=request.param, repo=repo, subgraphs=subgraphs, **said)


def place(fragment):
    (number,) = [i for i, line in enumerate(MODELS.read_text().splitlines(), 1) if fragment in line]
    return f"{MODELS}:{number}"


def test_every_subgraph_that_ran_is_stored(run):
    rows = run.repo.rows(
        "SELECT name, runs, length FROM subgraphs WHERE list_contains(?, capture)", [list(run.captures)]
    ).rows
    assert sorted(rows) == sorted((ir.name, facts["runs"], facts["length"]) for ir, facts in run.subgraphs)
    assert len(rows) > 25
    for ir, facts in run.subgraphs:
        assert [statement.type for statement in ir.statements] == facts["types"]
        assert facts["graph_size"] in (None, ir.graph_size())


def test_free_inputs_equal_paddles(run):
    query = "SELECT p.name, list(f.name ORDER BY f.position) FROM programs p JOIN free_inputs f USING (program_id)"
    stored = dict(run.repo.rows(f"{query} GROUP BY ALL").rows)
    for ir, facts in run.subgraphs:
        assert ir.analyse_inputs() == stored.get(ir.name, []) == facts["free"]
        assert list(ir.inputs) == facts["bound"]
    print(f"Paddle {run.version}: {len(run.subgraphs)} subgraphs of {len(run.captures)} models")


def test_metadata_is_that_of_the_real_tensors(run):
    for ir, facts in run.subgraphs:
        assert {s for statement in ir.statements for s in statement.reads + statement.writes} <= set(ir.metas)
        for name, (shape, dtype) in facts["tensors"].items():
            meta = ir.metas[name]
            assert meta.dtype == dtype
            assert all(size in (-1, real) for size, real in zip(meta.shape, shape, strict=True))
    assert run.repo.statements["gated/0"].program.outputs[1].shape == (3, 4)


def test_breaks_have_their_kind_line_and_reason(run):
    query = "SELECT ends_with, break_source, break_reason FROM subgraphs WHERE capture = ? ORDER BY position"
    branch, call, end = run.repo.rows(query, ["gated"]).rows
    assert branch == ("branch", place("if hidden.abs()"), "the condition is a tensor")
    assert call[:2] == ("call", place("numpy().item()"))
    assert "numpy" in call[2] or "tensor_method" in call[2]
    assert end == ("return", None, None)
    helper = [row[:2] for row in run.repo.rows(query, ["breaking_helper"]).rows]
    assert helper[:2] == [("call", place("return _branching_helper")), ("branch", place("if y.sum() > 0:"))]


def test_a_break_shows_even_where_no_subgraph_ran(run):
    query = "SELECT kind, source, subgraph FROM graph_breaks WHERE capture = 'breaking_loop' AND position = 0"
    kind = {"3.3.1": "fallback", "2.6.2": "loop"}[run.version]
    assert run.repo.rows(query).rows == [(kind, place("# break: loop"), None)]


def test_stacks_reach_through_helpers_and_past_breaks(run):
    inner = run.repo.statements["nested_arguments/0"].statements[0]
    assert [frame.rpartition(" ")[2] for frame in inner.stack] == ["nested_arguments", "_squash"]
    assert inner.source == place("# inner frame")
    (resumed,), (last,) = (run.repo.statements[f"breaking_helper/{i}"].statements for i in (2, 3))
    assert (resumed.source, last.source) == (place("# resumed"), place("return _branching_helper"))
    assert resumed.stack[0].endswith(" in _branching_helper")


def test_kinds_are_the_same_in_both_versions(run):
    ops = run.repo.program("nested_arguments/0").ops
    assert (ops[0].op_type, ops[-1].attributes) == ("paddle.tanh", {"1": "paddle.float64"})
    kinds = [op.kind for op in ops]
    assert kinds == ["tanh", "concat", "split", "getitem", "argmax", "add", "matmul", "getitem", "cast"]


def test_the_whole_model_links_its_subgraphs(run):
    whole = run.repo.statements["breaking_helper"]
    assert [statement.name for statement in whole.statements] == [f"breaking_helper/{i}" for i in range(4)]
    assert len(whole.analyse_inputs()) == 2
    kinds = run.repo.rows(
        "WITH roots AS (SELECT ? AS value_id) SELECT kind FROM ops SEMI JOIN upstream('roots') USING (op_id) "
        "WHERE kind <> 'call' ORDER BY op_id",
        [whole.program.outputs[-1].value_id],
    ).rows
    assert [kind for (kind,) in kinds] == ["exp", "add", "multiply", "add"]
    # What NumPy made is one more input in Paddle 3, and a constant in Paddle 2.
    assert len(run.repo.statements["through_numpy"].analyse_inputs()) == {"3.3.1": 3, "2.6.2": 2}[run.version]


def test_paddle_3_keeps_contexts_and_whole_functions(run):
    if run.version != "3.3.1":
        pytest.skip("Paddle 2 has neither")
    assert [s.contexts for s in run.repo.statements["decorated/0"].statements] == [(), ("no_grad",), ()]
    assert [s.type for s in run.repo.statements["converted_whole/0"].statements] == ["method", "ast"]


def test_weights_are_parameters_and_no_symbols(run):
    program = run.repo.program("gated")
    assert len(program.parameters) == 9
    assert len(program.inputs) == 1
    effects = run.repo.rows(
        "SELECT DISTINCT kind FROM ops WHERE program_id = ? AND effect = 'state'", [program.program_id]
    )
    assert effects.rows == [("batch_norm",)]


@pytest.mark.parametrize("name", ["gated", "gated/0", "lenet"])
def test_a_gradient_question_is_answered_with_unknown(run, name):
    """In LeNet an eager `flatten` lies between the subgraphs, so the convolutions only seem to reach no loss."""
    program = run.repo.program(name)
    gradients = program.gradients(program.outputs[-1])
    assert len(gradients.parameters) >= 5
    assert gradients.parameters["gets_gradient"].isna().all()
    assert gradients.parameters["detail"].str.contains("Statements").all()
    assert "Statements" in gradients.notes[0]


def test_the_manuals_capture(run):
    table = (ROOT / PAGE).read_text()
    assert len(run.manual) == 2
    for name, length, ends_with, source in run.manual:
        assert f"| {name} | {length} | {ends_with} | {source + ' ' if source else ''}|" in table


def test_capture_leaves_paddle_and_the_model_alone(run):
    conduct = dict(run.conduct)
    assert "to_static" in conduct.pop("nothing_ran")
    assert conduct == dict.fromkeys(conduct, True)
    assert "eager" not in run.repo.statements


def test_a_model_that_ran_before_is_captured_in_full(run):
    for position in range(3):
        assert all(statement.source for statement in run.repo.statements[f"warm/{position}"].statements)
    assert run.repo.rows("SELECT count(*) FROM graph_breaks WHERE capture = 'warm'").rows[0][0] >= 2


def test_a_second_capture_replaces_the_first(run):
    assert run.repo.rows("SELECT name FROM programs WHERE name LIKE 'again%' ORDER BY 1").rows == [
        ("again",),
        ("again/0",),
    ]


def test_small_subgraphs_can_be_left_to_run_eagerly(run):
    assert "threshold/3" not in run.repo.statements


def test_a_long_run_is_counted_whole_and_joined_in_part(run):
    assert run.repo.rows("SELECT runs FROM subgraphs WHERE capture = 'long'").rows == [(5,)]
    assert len(run.repo.statements["long"]) == 2
    assert run.repo.rows("SELECT value FROM program_properties WHERE name = 'runs_left_out'").rows == [("3",)]


def test_names_and_the_runtime_cache_behave_as_paddles_across_reopening(run, db):
    steps = [
        (s, a) for s, a in zip(SCRIPT, run.answers, strict=True) if run.version == "2.6.2" or not is_about_cache(s)
    ]
    for start in range(0, len(steps), 7):
        with Repository(db) as repo:
            for step, answer in steps[start : start + 7]:
                named = repo.statements
                assert replay(step, named, named.runtime_cache, _append) == answer, step


def _append(ir):
    ir.call_method("abs", [Symbol("x")])


def test_without_paddle_the_message_says_what_to_install(repo, monkeypatch):
    monkeypatch.setitem(sys.modules, "paddle", None)
    with pytest.raises(OpgraphError, match="pip install"), repo.capture_statements("net"):
        pass
    assert not repo.statements


def test_a_capture_that_cannot_be_stored_is_refused_before_the_model_runs(db):
    with Repository(db, read_only=True) as repo, pytest.raises(ReadOnlyError):
        repo.capture_statements("net").__enter__()
    with Repository(db) as repo:
        with pytest.raises(OpgraphError, match="not empty"):
            repo.capture_statements("").__enter__()
        with pytest.raises(OpgraphError, match="min_graph_size"):
            repo.capture_statements("net", min_graph_size=-1).__enter__()
