import pytest

from analyzer import Repository
from analyzer._store import op_batches
from tests.conftest import EXAMPLES


def stored_and_walked(repo):
    return [
        [repo.rows(f"FROM _{how}{macro}('all') ORDER BY ALL").rows for macro in ("dependencies", "dead_nodes")]
        for how in ("", "find_")
    ]


@pytest.mark.quick
def test_they_are_stored_with_a_program_and_removed_with_it(repo, monkeypatch):
    monkeypatch.setattr(op_batches, "BATCH_OPS", 40)
    repo.ingest(EXAMPLES)
    repo.remove("frozen_batch")
    stored, walked = stored_and_walked(repo)
    assert stored == walked and all(stored)
    assert repo.check().empty


def test_they_follow_a_corrected_catalog(tmp_path):
    with Repository(path := tmp_path / "old.duckdb") as repo:
        repo.ingest(EXAMPLES / "dead_auxiliary_head")
        dead = repo.rows("FROM dead_ops ORDER BY ALL").rows
        # As if an earlier catalog had not known these ops, which had made them all live.
        repo._database.execute(
            "UPDATE ops SET effect = 'unknown' WHERE op_id IN (SELECT op_id FROM dead_ops);"
            "UPDATE op_catalog SET effect = 'unknown'; DELETE FROM _internal._unneeded_nodes;"
            "UPDATE _internal._library SET name = 'older' WHERE type = 'FINGERPRINT'"
        )
        assert dead and not repo.rows("FROM dead_ops").rows
    with Repository(path) as repo:
        assert repo.rows("FROM dead_ops ORDER BY ALL").rows == dead


def test_an_earlier_version_has_its_dead_ops_too(repo, tmp_path):
    model = tmp_path / "ranker.pdmodel"
    for example in ("dead_auxiliary_head", "frozen_batch"):
        model.write_bytes((EXAMPLES / example / "model.pdmodel").read_bytes())
        repo.ingest(model)
    assert "dead-code" in set(repo.audit("ranker@1")["rule"]) - set(repo.audit("ranker@2")["rule"])


@pytest.mark.parametrize("view", ["parameter_gradients", "gradient_targets", "value_gradients", "op_gradients"])
def test_a_view_of_gradients_is_the_same_in_batches(repo, view, monkeypatch):
    repo.ingest(EXAMPLES)
    is_batched = f"SELECT count(*) FROM duckdb_tables() WHERE table_name = '{view}'"
    sql = f"SELECT *, ({is_batched}) AS is_batched FROM programs JOIN {view} USING (program_id) ORDER BY ALL"
    whole = repo.sql(sql)
    monkeypatch.setattr(op_batches, "BATCH_OPS", 120)
    batched = repo.sql(sql)
    assert batched.pop("is_batched").all() and not whole.pop("is_batched").any()
    assert len(whole) and batched.equals(whole)


@pytest.mark.parametrize(
    ("sql", "is_batched"),
    [
        ('SELECT {} FROM /* all of them */ main."Parameter_Gradients"', True),
        ("SELECT {}, 'temp' FROM parameter_gradients -- explain later", True),
        ("SELECT {}, 'FROM parameter_gradients'", False),
        ("SELECT {} FROM parameter_gradients_of('all')", False),
    ],
)
def test_a_view_is_batched_if_it_is_read_whatever_the_comments_and_strings_say(repo, sql, is_batched, monkeypatch):
    repo.ingest(EXAMPLES / "frozen_batch")
    monkeypatch.setattr(op_batches, "BATCH_OPS", 1)
    has_table = "EXISTS (FROM duckdb_tables() WHERE table_name = 'parameter_gradients')"
    assert repo.rows(sql.format(has_table)).rows[0][0] == is_batched
