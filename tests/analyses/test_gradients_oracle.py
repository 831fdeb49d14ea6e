"""Predictions against the backward passes that real Paddle builds."""

from collections import defaultdict

import pytest

from tests import oracle
from tests.tools import FULL


def ask(repo, version, function, folder, seeds):
    """Paddle's answers for the programs that it can differentiate, by the id that each is stored under."""
    answers = oracle.call(version, f"gradients.{function}", folder=folder, seeds=list(seeds), timeout=3600)
    answers = [answer for answer in answers if not answer.get("error")]
    assert len(answers) > 0.75 * len(seeds)
    files = repo.ingest([answer["path"] for answer in answers], workers=1)
    ids = dict(zip(files["path"], files["program_id"], strict=True))
    return {ids[answer["path"]]: answer for answer in answers}


def predict(repo, answers, query):
    """The rows of one statement over all programs, by program_id, which is its first column."""
    last_writes = repo.rows("SELECT program_id, name, max(value_id) FROM ssa_values GROUP BY ALL").rows
    losses = [value_id for program_id, name, value_id in last_writes if name == answers[program_id]["loss"]]
    rows = defaultdict(list)
    for program_id, *row in repo.rows(query, {"losses": losses}).rows:
        rows[program_id].append(tuple(row))
    return rows


@pytest.mark.parametrize("version", oracle.VERSIONS)
def test_parameters_and_path_agree_with_append_backward(repo, tmp_path, version):
    answers = ask(repo, version, "random_programs", tmp_path, range(400 if FULL else 30))
    assert not FULL or len(answers) >= 300
    parameters = predict(
        repo,
        answers,
        "SELECT program_id, parameter, gets_gradient, reason, caveat "
        "FROM parameter_gradients_of('all', targets := $losses)",
    )
    paths = predict(
        repo,
        answers,
        "SELECT program_id, ops.position FROM gradient_path_of('all', targets := $losses) "
        "JOIN ops USING (program_id, op_id) JOIN blocks USING (program_id, block_id) WHERE blocks.position = 0",
    )
    for program_id, answer in answers.items():
        rows, seed = parameters[program_id], answer["seed"]
        assert sorted(name for name, gets, _, _ in rows if gets) == answer["parameters"], seed
        assert all(gets is not None and gets == (reason is None) for _, gets, reason, _ in rows), seed
        assert not {name for name, *_, caveat in rows if caveat == "zero"} & set(answer["nonzero"] or ()), seed
        assert paths[program_id], seed
        assert {position for (position,) in paths[program_id]} <= set(answer["effective"]), seed
    seen = {word for rows in parameters.values() for row in rows for word in row[2:]}
    assert seen >= {"frozen", "unused", "off the loss path", "cut by stop_gradient", "zero", "some branches"}


@pytest.mark.parametrize("version", oracle.VERSIONS)
def test_sources_and_a_no_gradient_set_agree_with_paddle(repo, tmp_path, version):
    answers = ask(repo, version, "restricted", tmp_path, range(60 if FULL else 5))
    for program_id, answer in answers.items():
        program = repo.program(program_id)
        rows = program.gradients(answer["loss"], no_gradient=answer["no_gradient"]).parameters
        assert sorted(rows["parameter"][rows["gets_gradient"]]) == answer["parameters"], answer["path"]
        path = set(program.gradients(answer["loss"], sources=answer["source"]).ops["op_id"])
        assert {op.position for op in program.ops if op.op_id in path} <= set(answer["effective"]), answer["path"]


def test_values_sums_ops_and_saved_values_agree_with_paddles_state(repo, tmp_path):
    answers = ask(repo, "3.3.1", "backward_passes", tmp_path, range(300 if FULL else 20))
    tensors = "JOIN ssa_values USING (program_id, value_id, name) WHERE kind = 'tensor'"
    asked = "('all', targets := $losses)"
    values = predict(repo, answers, f"SELECT program_id, name FROM differentiated_values_of{asked} {tensors}")
    sums = predict(repo, answers, f"SELECT program_id, name, terms FROM gradient_sums_of{asked}")
    saved = predict(repo, answers, f"SELECT program_id, name FROM saved_values_of{asked}")
    ops = predict(
        repo,
        answers,
        f"SELECT program_id, position, gradient_op FROM gradient_path_of{asked} JOIN ops USING (program_id, op_id) "
        "WHERE category NOT IN ('pack', 'unpack')",
    )
    assert sums
    for program_id, answer in answers.items():
        path = answer["path"]
        assert {name for (name,) in values[program_id]} == set(answer["values"]), path
        assert dict(sums[program_id]) == answer["sums"], path
        assert set() < {name for (name,) in saved[program_id]} <= set(answer["read"]), path
        for position, gradient_op in ops[program_id]:
            assert gradient_op in answer["gradient_ops"][position], path


@pytest.mark.parametrize("version", oracle.VERSIONS)
def test_dynamic_shape_lists_agree_with_paddles_helpers(repo, tmp_path, version):
    answers = ask(repo, version, "dynamic_shapes", tmp_path, range(200 if FULL else 12))
    is_skipped = "skipped_in_3" if version == "3.3.1" else "shape IS NOT NULL"
    rows = predict(
        repo,
        answers,
        f"""
        SELECT program_id, blocks.position, ops.position, {is_skipped}
        FROM gradient_path_of('all', targets := $losses)
        LEFT JOIN dynamic_shape_ops_of('all', targets := $losses) USING (program_id, op_id)
        JOIN ops USING (program_id, op_id) JOIN blocks USING (program_id, block_id)
        WHERE category NOT IN ('pack', 'unpack')
        """,
    )
    verdicts = []
    for program_id, answer in answers.items():
        paddles = {(block, position): skipped for block, position, skipped in answer["skipped"]}
        ours = {(block, position): bool(skipped) for block, position, skipped in rows[program_id]}
        assert ours == {place: paddles.get(place) for place in ours}, answer["path"]
        verdicts += ours.values()
    assert set(verdicts) == {True, False}
