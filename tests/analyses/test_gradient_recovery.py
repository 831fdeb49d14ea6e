"""The recovered links against those that Paddle kept while it built the backward pass."""

import json
import shutil
from collections import Counter, defaultdict
from types import SimpleNamespace

import pytest

from analyzer import Repository
from tests import oracle
from tests.conftest import EXAMPLES
from tests.fabricate import Desc, Pir
from tests.tools import FULL

PIR, DESC = oracle.VERSIONS

FLAT = [f"flat_{seed}" for seed in range(320 if FULL else 5)]
# The last seeds have loops within loops, sums that Paddle builds and then drops, and a block that no op runs.
NESTED = [f"nested_{seed}" for seed in {*range(360 if FULL else 7), 108, 152, 189, 349}]
MODELS = ["resnet18", "transformer", "lstm", "lstm_cell_loop"]
EXACT = [
    "clipped_and_decayed", "merged_optimizer", "mixed_precision", "second_order", "two_losses", "only_ordinary_ops",
    "gradient_is_used", "written_in_place", "shared_condition", "passed_through", "python_layer", "tensor_array",
    "many_results", "many_kinds",
]  # fmt: skip
# In PIR, these leave something that the file does not tell.
PARTLY_KNOWN = ["given_seed", "seed_like_another_value", "reassigned", "overwritten_once", "decomposed"]


def recovered(repo):
    """For each program, its links in the oracle's terms. One query serves all."""
    found = defaultdict(lambda: defaultdict(set))
    for program, value, gradient, is_partial, is_final in repo.rows(
        "SELECT g.program_id, v.name, d.name, is_partial, is_final FROM value_gradients AS g "
        "JOIN ssa_values AS v USING (value_id) JOIN ssa_values AS d ON gradient_value_id = d.value_id"
    ).rows:
        for kind in ["values", *["terms"] * bool(is_partial), *["finals"] * bool(is_final)]:
            found[program][kind].add((value, gradient))
    first = dict(repo.rows("SELECT program_id, min(op_id) FROM ops GROUP BY ALL").rows)
    for program, op, gradient_op, role in repo.rows("FROM op_gradients").rows:
        for kind in ("ops", role):
            found[program][kind].add((op - first[program], gradient_op - first[program]))
    for program, op, reason in repo.rows("FROM unknown_gradient_ops").rows:
        assert reason
        found[program]["unknown"].add(op - first[program])
    for program, inner, outer in repo.rows(
        "SELECT y.program_id, v.name, o.name FROM yielded_values AS y "
        "JOIN ssa_values AS v USING (value_id) JOIN ssa_values AS o ON outer_value_id = o.value_id"
    ).rows:
        found[program]["outside"].add((inner, outer))
    return found


@pytest.fixture(scope="module")
def trained(tmp_path_factory, empty_database):
    """`cases[version, name]` has the program, what we found, and what Paddle kept."""
    folder = tmp_path_factory.mktemp("trained")
    names = [*FLAT, *NESTED, *MODELS, *EXACT, *PARTLY_KNOWN, "sums_in_place"]
    truths = {}
    for version in oracle.VERSIONS:
        for name, truth in oracle.call(version, "gradient_state.train", folder=folder, names=names).items():
            # Paddle itself fails on some of the random programs.
            assert not truth["error"] or name in FLAT + NESTED, truth["error"]
            if not truth["error"]:
                truths[version, name] = truth
    with Repository(shutil.copy(empty_database, folder / "trained.duckdb")) as repo:
        repo.ingest(folder, workers=1)
        found, cases = recovered(repo), {}
        for key, truth in truths.items():
            program = repo.program(folder / truth.pop("path"))
            kept = {kind: set(map(tuple, links)) for kind, links in truth.items() if kind != "error"}
            cases[key] = SimpleNamespace(program=program, found=found[program.program_id], kept=kept)
        yield SimpleNamespace(repo=repo, cases=cases)


def among(trained, version, names):
    cases = {name: trained.cases[version, name] for name in names if (version, name) in trained.cases}
    assert len(cases) > 0.7 * len(names)
    return cases


def entering_loops(program):
    return {value.name for op in program.ops if op.kind == "while" for value in op.operands}


GROUPS = {"flat": FLAT, "nested": NESTED, **{name: [name] for name in MODELS + EXACT}}


@pytest.mark.parametrize("group", GROUPS)
def test_pir_links_are_those_of_paddles_state(trained, group):
    totals = Counter()
    for name, case in among(trained, PIR, GROUPS[group]).items():
        found, kept = case.found, case.kept
        assert (found["values"], found["ops"], found["unknown"]) == (kept["values"], kept["ops"], set()), name
        assert found["outside"] >= kept["outside"], name
        assert found["terms"] <= kept["terms"], name
        # State files what enters a backward loop as a term even if nothing is ever added to it.
        if others := kept["terms"] - found["terms"]:
            sums = {op.results[0].name for op in case.program.ops if op.kind == "add_n"}
            assert {gradient for _, gradient in others} <= entering_loops(case.program) | sums, name
        totals.update(programs=1, **{kind: len(kept[kind]) for kind in ("values", "ops", "terms")})
        totals.update(terms_found=len(found["terms"]))
    print(group, dict(totals))
    assert totals["values"] and totals["ops"]


@pytest.mark.parametrize("group", [*GROUPS, "reassigned", "overwritten_once", "given_seed", "sums_in_place"])
def test_program_desc_ops_are_those_that_paddle_made_for_them(trained, group):
    cases = among(trained, DESC, GROUPS.get(group, [group]))
    for name, case in cases.items():
        assert case.found["gradient"] == case.kept["ops"], name
        for number in case.found["unknown"]:
            block = case.program.ops[number].block
            assert block.parent is None and block != case.program.blocks[0], name
    print(group, len(cases), sum(len(case.kept["ops"]) for case in cases.values()))


def test_every_named_gradient_is_linked_to_a_write_of_its_variable(trained):
    programs = [case.program.program_id for case in among(trained, DESC, FLAT + NESTED + MODELS).values()]
    rows = trained.repo.rows(
        """
        SELECT gradient.name, list(forward.name) FILTER (forward.name IS NOT NULL)
        FROM ssa_values AS gradient
        LEFT JOIN value_gradients_of($ids) AS link ON gradient.value_id = gradient_value_id
        LEFT JOIN ssa_values AS forward ON link.value_id = forward.value_id
        WHERE list_contains($ids, gradient.program_id) AND gradient.name LIKE '%@GRAD%'
            AND gradient.position IS NOT NULL AND gradient.op_id NOT IN (SELECT op_id FROM unknown_gradient_ops)
        GROUP BY gradient.value_id, gradient.name
        """,
        {"ids": programs},
    ).rows
    assert len(rows) > 500
    assert [name for name, forward in rows if set(forward or ()) != {name.partition("@GRAD")[0]}] == []


@pytest.mark.parametrize("name", PARTLY_KNOWN)
def test_what_cannot_be_told_is_left_out_and_not_guessed(trained, name):
    case = trained.cases[PIR, name]
    for kind in ("values", "ops", "terms"):
        assert case.found[kind] <= case.kept[kind]
    assert case.found["ops"] < case.kept["ops"]
    dedicated = {number for number, op in enumerate(case.program.ops) if op.op_type.endswith("_grad")}
    assert dedicated <= {gradient_op for _, gradient_op in case.found["gradient"]} | case.found["unknown"]
    assert case.found["gradient"]


@pytest.mark.parametrize("version", oracle.VERSIONS)
def test_a_decomposed_rule_is_unknown_and_the_walk_resumes_after_it(trained, version):
    case = trained.cases[version, "decomposed"]
    links = case.program.gradient_map()
    assert "multiply" in {op.kind for op in case.program.ops if op.op_id in set(links.unknown["op_id"])}
    assert links.unknown["reason"].str.contains("decomposed").any()
    assert [len(links.gradients(name)) for name in ("w", "v")] == [1, 1]
    (tanh,) = (op for op in case.program.ops if op.kind == "tanh")
    assert links.gradient_ops(tanh) == []
    if version == PIR:
        assert case.found["unknown"] <= {gradient_op for _, gradient_op in case.kept["ops"]}


def test_stating_the_loss_links_a_seed_that_no_gradient_op_reads(trained):
    case = trained.cases[PIR, "decomposed"]
    (loss,) = (op.results[0] for op in case.program.ops if op.kind == "mean")
    assert case.program.gradient_map().gradients(loss) == []
    assert case.program.gradient_map().unknown["reason"].str.contains("state the loss").sum() == 1
    (seed,) = case.program.gradient_map(loss).gradients(loss)
    assert (loss.name, seed.name) in case.kept["values"]


def test_a_sum_in_place_also_has_its_running_total_as_a_term(trained):
    case = trained.cases[PIR, "sums_in_place"]
    first, last = (op.results[0].name for op in case.program.ops if op.op_type == "pd_op.add_")
    weight = case.program.value("w").name
    assert case.found["terms"] == case.kept["terms"] | {(weight, first)}
    assert case.found["ops"] == case.kept["ops"]
    assert (weight, last) in case.found["finals"]


def test_helpers_are_marked(trained):
    kinds = defaultdict(set)
    for case in among(trained, PIR, FLAT + NESTED).values():
        ops = case.program.ops
        for role in ("seed", "zero", "sum", "helper", "gradient"):
            kinds[role] |= {ops[number].kind for _, number in case.found[role]}
    assert kinds["seed"] == kinds["zero"] == {"full", "full_like"}
    assert kinds["sum"] == {"combine", "add_n"}
    assert kinds["helper"] == {"combine", "unpack", "full"}
    assert not kinds["gradient"] & {"full", "full_like", "combine", "unpack", "add_n"}


def test_each_write_of_a_reassigned_name_has_its_own_gradient(trained):
    program = trained.cases[DESC, "written_in_place"].program
    links = program.gradient_map()
    scales = [op for op in program.ops if op.kind == "scale"]
    for forward, backward in zip(scales[:3], scales[:2:-1], strict=True):
        assert forward.attributes["scale"] == backward.attributes["scale"]
        assert links.gradient_ops(forward) == [backward]
        assert links.gradients(forward.results[0]) == backward.operands
        assert links.gradients(forward.operands[0]) == backward.results


def test_second_order_names(trained):
    finals = trained.cases[DESC, "second_order"].found["finals"]
    assert {gradient for value, gradient in finals if value == "x"} == {"x@GRAD", "grad/grad/x@GRAD"}
    assert {("x@GRAD", "x@GRAD@GRAD"), ("x@GRAD@RENAME@block0@0", "x@GRAD@RENAME@block0@0@GRAD")} <= finals


@pytest.mark.parametrize("version", oracle.VERSIONS)
@pytest.mark.parametrize("name", [*MODELS, "merged_optimizer", "clipped_and_decayed"])
def test_optimizers_apply_the_final_gradients(trained, version, name):
    case = trained.cases[version, name]
    rows = trained.repo.rows(
        "SELECT parameter, v.name, applied.name FROM parameter_updates AS u JOIN ssa_values AS v USING (value_id) "
        "JOIN ssa_values AS applied ON applied_value_id = applied.value_id WHERE u.program_id = ?",
        [case.program.program_id],
    ).rows
    weights = {value.name for value in case.program.parameters.values()}
    finals = [(value, gradient) for value, gradient in case.found["finals"] if value in weights]
    assert sorted(value for _, value, _ in rows) == sorted(value for value, _ in finals) != []
    if name != "clipped_and_decayed":
        assert {row[1:] for row in rows} == set(finals)


@pytest.mark.parametrize("version", oracle.VERSIONS)
def test_prediction_and_recovery_agree(trained, version):
    def both(names, predicted, found):
        ids = {"ids": [case.program.program_id for case in among(trained, version, names).values()]}
        return [set(trained.repo.rows(query, ids).rows) for query in (predicted, found)]

    predicted, found = both(
        FLAT + NESTED + MODELS,
        "SELECT value_id FROM parameter_gradients_of($ids) WHERE gets_gradient",
        "SELECT value_id FROM value_gradients_of($ids) JOIN parameters USING (value_id) WHERE is_final",
    )
    assert predicted == found != set()
    # In bodies, Paddle also differentiates ops whose results it then drops, so these two compare flat programs.
    flat = FLAT + MODELS[:3]
    predicted, found = both(
        flat,
        "SELECT op_id FROM gradient_path_of($ids) JOIN ops USING (op_id) WHERE category NOT IN ('pack', 'unpack')",
        "SELECT op_id FROM op_gradients_of($ids) WHERE role = 'gradient'",
    )
    assert predicted == found != set()
    predicted, found = both(
        flat,
        "SELECT value_id FROM differentiated_values_of($ids) JOIN ssa_values USING (value_id) WHERE kind <> 'vector'",
        "SELECT link.value_id FROM value_gradients_of($ids) AS link JOIN ssa_values ON gradient_value_id = "
        "ssa_values.value_id WHERE op_id NOT IN (SELECT gradient_op_id FROM op_gradients_of($ids) WHERE role = 'zero')",
    )
    assert predicted == found != set()


def test_every_backward_op_of_the_corpus_is_mapped(corpus_repo):
    backward = corpus_repo.rows("SELECT DISTINCT program_id FROM ops WHERE role = 'backward'").rows
    assert len(backward) == 2
    assert set(corpus_repo.rows("SELECT DISTINCT program_id FROM value_gradients").rows) == set(backward)
    assert corpus_repo.rows("FROM unknown_gradient_ops").rows == []
    for (program_id,) in backward:
        ops = corpus_repo.program(program_id).gradient_map().ops
        expected = corpus_repo.sql("FROM ops WHERE program_id = ? AND role IN ('backward', 'seed')", [program_id])
        assert list(ops["gradient_op_id"]) == list(expected["op_id"])
        made = ops[ops["role"] == "gradient"]
        assert list(made["gradient_op_type"]) == list(made["op_type"] + "_grad")
        assert made["op_id"].is_unique and made["op_id"].is_monotonic_decreasing
        print(len(ops), "backward ops")


def test_every_op_role_var_pair_of_the_corpus_agrees(corpus_repo):
    finals = set(
        corpus_repo.rows(
            "SELECT gradient.op_id, forward.name, gradient.name FROM value_gradients AS link "
            "JOIN ssa_values AS forward USING (value_id) "
            "JOIN ssa_values AS gradient ON gradient_value_id = gradient.value_id WHERE is_final"
        ).rows
    )
    updates = set(corpus_repo.rows("SELECT op_id, parameter FROM parameter_updates").rows)
    checked = Counter()
    for op_id, role, category, value in corpus_repo.rows(
        "SELECT op_id, role, category, value FROM attributes JOIN ops USING (op_id) WHERE name = 'op_role_var'"
    ).rows:
        names = json.loads(value)
        for parameter, gradient in zip(names[::2], names[1::2], strict=True):
            checked[role] += 1
            if role == "backward":
                assert (op_id, parameter, gradient) in finals
            else:
                assert any(link[1:] == (parameter, gradient) for link in finals)
                assert category != "optimizer" or (op_id, parameter) in updates
    print(checked)
    assert checked["backward"] > 100 and checked["optimize"] > 100


def test_programs_without_a_backward_pass_have_no_links(repo, tmp_path):
    p = Pir()
    doubled = p.op("scale", p.parameter("w"), factor := p.full(2), bias=0.0)
    ones, zeros = (p.op("full_like", doubled, p.full(amount)) for amount in (1, 0))
    p.fetch(p.op("add_n", p.op("0.combine", p.op("scale", ones, factor, bias=0.0), zeros)))
    repo.ingest(p.save(tmp_path / "look_alike.json"), EXAMPLES / "refinement_loop", workers=1)
    for view in ("value_gradients", "op_gradients", "unknown_gradient_ops", "parameter_updates"):
        assert repo.rows(f"FROM {view}").rows == []


def test_a_term_beside_an_unknown_one_is_neither_partial_nor_final(repo, tmp_path):
    p = Pir()
    w = p.parameter("w")
    left, right = p.op("sin", w), p.op("exp", w)
    seed = p.op("full_like", p.op("add", left, right), p.full(1))
    left_gradient, right_gradient = p.op("add_grad", left, right, seed, results=2)
    p.op("add_n", p.op("0.combine", p.op("sin_grad", w, left_gradient), p.op("multiply", right_gradient, right)))
    links = repo.program(p.save(tmp_path / "half.json")).gradient_map()
    (row,) = links.values[links.values["value"] == f"%{w}#0"].itertuples()
    assert links.values.loc[row.Index, ["is_partial", "is_final"]].isna().all()
    assert list(links.unknown["op_type"]) == ["pd_op.multiply", "builtin.combine", "pd_op.add_n"]


def test_custom_ops(repo, tmp_path):
    p = Pir()
    w = p.parameter("w")
    seed = p.op("full_like", p.op("sin", hidden := p.op("3.mine", w)), p.full(1))
    p.op("3.mine_grad", w, p.op("sin_grad", hidden, seed))
    (reason,) = repo.program(p.save(tmp_path / "custom.json")).gradient_map().unknown["reason"]
    assert "not in the catalog" in reason

    d = Desc()
    d.op("mine", {"X": d.parameter("w")}, {"Out": "y"}, op_role=256)
    d.op("fill_constant", {}, {"Out": "y@GRAD"}, op_role=257, value=1.0)
    d.op("mine_grad", {"Out@GRAD": "y@GRAD"}, {"X@GRAD": "w@GRAD"}, op_role=1)
    d.op("c_allreduce_sum", {"X": "w@GRAD"}, {"Out": "w@GRAD"}, op_role=1)
    links = repo.program(d.save(tmp_path / "custom.pdmodel")).gradient_map()
    assert list(links.ops["role"]) == ["seed", "gradient", "exchange"]
    assert list(map(str, links.gradients("w"))) == ["w@GRAD#1"]
    assert links.unknown.empty


def test_a_long_chain_with_a_shared_weight(repo, tmp_path):
    length, p = 3000, Pir()
    chain = [w := p.parameter("w")]
    for _ in range(length):
        chain.append(p.op("multiply", chain[-1], w))
    gradient, terms = p.op("full_like", chain.pop(), p.full(1)), []
    for value in reversed(chain):
        gradient, term = p.op("multiply_grad", value, w, gradient, results=2)
        terms.append(term)
    total = p.op("add_n", p.op("0.combine", *terms, gradient))
    links = repo.program(p.save(tmp_path / "chain.json")).gradient_map()
    assert [value.name for value in links.gradients("w")] == [f"%{total}"]
    assert len(links.partial_gradients("w")) == length + 1
