from collections import Counter

import pytest

from tests.conftest import EXAMPLES
from tests.docs import code_blocks, run_examples
from tests.fabricate import Desc, Pir


def chains(repo, *kinds):
    return repo.rows("SELECT op_ids, is_exclusive FROM chains(?)", [list(kinds)]).rows


def test_an_empty_database_has_nothing(repo):
    assert chains(repo, "relu") == chains(repo) == []
    assert repo.rows("FROM op_usage").rows == repo.rows("FROM layer_parameters").rows == []


def test_one_pattern_serves_both_formats(repo):
    repo.ingest(EXAMPLES / "classifier_pir", EXAMPLES / "classifier_program_desc", EXAMPLES / "unused_input")
    counts = repo.rows("SELECT name, chains FROM chain_counts(['conv2d', 'batch_norm', 'relu'])").rows
    assert counts == [("classifier_pir", 2), ("classifier_program_desc", 2), ("unused_input", 0)]
    located = repo.rows("SELECT layer, is_exclusive FROM chains(['conv.*', 'batch_norm'], program_ids := [1])").rows
    assert located == [("/Conv2D/", True), ("/Conv2D_1/", True)]


def test_forks_repeats_and_fetches(repo, tmp_path):
    p = Pir()
    fork = p.op("sin", p.data("x"))
    left, right = p.op("add", fork, fork), p.op("add", fork, fork)
    p.fetch(p.op("relu", left))
    p.fetch(p.op("relu", right))
    p.fetch(right)
    repo.ingest(p.save(tmp_path / "p.json"))
    assert chains(repo, "sin", "add") == [([2, 3], False), ([2, 4], False)]
    assert chains(repo, "add", "relu") == [([3, 5], True), ([4, 7], False)]
    assert chains(repo, "sinh", "add") == chains(repo, "sin", "relu") == []


def test_lists_are_looked_through(repo, tmp_path):
    p = Pir()
    halves = p.op("0.split", p.op("split", p.data("x")), results=2)
    p.fetch(p.op("concat", p.op("0.combine", p.op("relu", halves[0]), halves[1])))
    repo.ingest(p.save(tmp_path / "p.json"))
    assert chains(repo, "split", "relu", "concat") == [([2, 4, 6], False)]
    assert chains(repo, "relu", "concat") == [([4, 6], True)]


def test_a_reader_sees_the_write_before_it(repo, tmp_path):
    d = Desc()
    d.op("sin", {"X": d.feed("x")}, {"Out": "y"})
    d.op("cos", {"X": "x"}, {"Out": "y"})
    d.op("relu", {"X": "y"}, {"Out": "y"})
    repo.ingest(d.save(tmp_path / "p.pdmodel"))
    assert (chains(repo, "sin", "relu"), chains(repo, "relu", "relu")) == ([], [])
    assert len(chains(repo, "cos", "relu")) == 1


def test_real_programs_agree_with_plain_joins(corpus_repo):
    expected = corpus_repo.rows("""
        SELECT DISTINCT [a.op_id, b.op_id, c.op_id]
        FROM edges AS first JOIN edges AS second ON first.user_id = second.producer_id
        JOIN ops AS a ON a.op_id = first.producer_id
        JOIN ops AS b ON b.op_id = first.user_id
        JOIN ops AS c ON c.op_id = second.user_id
        WHERE a.kind IN ('conv2d', 'depthwise_conv2d') AND (b.kind, c.kind) = ('batch_norm', 'relu') ORDER BY 1
    """).rows
    assert len(expected) > 100
    assert [row[:1] for row in chains(corpus_repo, "conv2d", "batch_norm", "relu")] == expected


def test_op_usage(repo):
    program = repo.program(EXAMPLES / "refinement_loop/model.json")
    assert dict(repo.rows("SELECT kind, ops FROM op_usage").rows) == Counter(op.kind for op in program.ops)


@pytest.mark.parametrize(
    ("path", "layer"), [("classifier_pir/model.json", "/Conv2D/"), ("classifier_program_desc/model.pdmodel", "/conv1/")]
)
def test_layers_come_from_paths_or_state_dict_keys(repo, path, layer):
    weight = repo.program(EXAMPLES / path).parameters["conv2d_0.w_0"]
    size = weight.shape[0] * weight.shape[1] * 9
    found = repo.rows("SELECT parameters, elements, bytes FROM layer_parameters WHERE layer = ?", [layer]).rows
    assert found == [(1, size, 4 * size)]


def test_shared_unused_and_unsized_parameters(repo, tmp_path):
    p = Pir()
    tied = p.parameter("tied")
    p.op("matmul", tied, tied, struct_name="/Net/A/")
    p.op("matmul", tied, p.parameter("w", "float16"), struct_name="/Net/B/")
    p.parameter("spare_0.w_0", shape=[-1, 2])
    repo.ingest(p.save(tmp_path / "p.json"))
    query = "SELECT layer, parameters, bytes FROM layer_parameters_of('all', depth := ?) ORDER BY 1"
    assert repo.rows(query, [None]).rows == [("/Net/A/", 1, 16), ("/Net/B/", 1, 8), ("/spare_0/", 1, None)]
    assert repo.rows(query, [1]).rows == [("/Net/", 2, 24), ("/spare_0/", 1, None)]


def test_layers_add_up_to_each_real_program(corpus_repo):
    by_layer = "SELECT program_id, sum(parameters) FROM layer_parameters GROUP BY 1 ORDER BY 1"
    whole = "SELECT program_id, parameters FROM program_summary WHERE parameters > 0 ORDER BY 1"
    assert corpus_repo.rows(by_layer).rows == corpus_repo.rows(whole).rows


def test_the_manual(tmp_path):
    names = run_examples("docs/guides/patterns.md", tmp_path)
    assert {"classifier_pir", "classifier_program_desc"} <= set(names["counts"]["name"])
    assert len(names["heaviest"]) == 5 and len(names["places"]) and len(names["rare"])
    assert len(names["blocks"]) >= 4


def test_the_manuals_rule(repo, tmp_path):
    (rule := tmp_path / "foldable-norm.sql").write_text(code_blocks("docs/guides/patterns.md", "sql")[0])
    repo.ingest(EXAMPLES)
    for name, count in (("classifier_pir", 2), ("classifier_program_desc", 2), ("unused_input", 0)):
        assert len(repo.audit(EXAMPLES / name, rules=rule, select="foldable-norm")) == count
