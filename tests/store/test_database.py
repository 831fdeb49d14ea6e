import json
import re
import sqlite3
import subprocess
import sys

import duckdb
import pytest
from analyzer.schema import metadata
from duckdb_engine import Dialect

from analyzer import DatabaseError, ReadOnlyError, Repository
from analyzer._store import library
from tests import oracle
from tests.conftest import EXAMPLES, ROOT


def run_directly(path, sql):
    with duckdb.connect(path) as connection:
        return connection.execute(sql).fetchall()


def test_the_migrated_schema_is_the_described_one(repo):
    stored = repo.rows(
        "SELECT table_name, column_name, data_type, is_nullable = 'YES' FROM information_schema.columns "
        "JOIN information_schema.tables USING (table_name) "
        "WHERE table_type = 'BASE TABLE' AND table_name <> 'alembic_version' ORDER BY table_name, ordinal_position"
    ).rows
    described = [
        (table.name, column.name, str(duckdb.sqltype(column.type.compile(Dialect()))), column.nullable)
        for table in sorted(metadata.tables.values(), key=lambda table: table.name)
        for column in table.c
    ]
    assert stored == described
    assert all(table.comment and all(column.comment for column in table.c) for table in metadata.tables.values())


def test_a_file_that_is_not_ours_or_is_newer_is_refused_untouched(db, tmp_path):
    run_directly(db, "UPDATE alembic_version SET version_num = '9999'")
    run_directly(tmp_path / "other.duckdb", "CREATE TABLE ops (x INTEGER)")
    (tmp_path / "table.csv").write_text("a,b\n1,2\n")
    sqlite3.connect(tmp_path / "old.sqlite").execute("CREATE TABLE t (x)").connection.close()
    causes = {db.name: "newer opgraph", "other.duckdb": "not opgraph's", "table.csv": "not an", "old.sqlite": "not an"}
    for name, cause in causes.items():
        before = (tmp_path / name).read_bytes()
        with pytest.raises(DatabaseError, match=cause):
            Repository(tmp_path / name)
        assert (tmp_path / name).read_bytes() == before


def test_a_stale_library_is_refreshed_and_a_users_objects_stay(db):
    run_directly(
        db,
        "CREATE TABLE mine AS SELECT 7 AS program_id; CREATE VIEW my_view AS FROM dead_ops; DROP VIEW edges;"
        "UPDATE _internal._library SET name = 'old' WHERE type = 'FINGERPRINT'",
    )
    with Repository(db, read_only=True) as repo:
        assert not repo.is_current
        with pytest.raises(ReadOnlyError):
            repo.ingest(EXAMPLES)
    with Repository(db) as repo:
        repo.remove(*repo.ingest(EXAMPLES)["path"])
        assert [len(repo.rows(f"FROM {name}").rows) for name in ("mine", "my_view", "edges")] == [1, 0, 0]


def test_every_example_in_the_library_runs_on_a_plain_connection_without_our_package(db):
    with Repository(db) as repo:
        repo.ingest(EXAMPLES)
    public = [definition for definition in library.definitions() if not definition.name.startswith("_")]
    examples = {d.name: re.search(r"^Example:\n((?:  .*\n?)+)", d.comment, re.MULTILINE)[1] for d in public}
    script = (
        "import sys, json, duckdb; sys.modules['analyzer'] = None; c = duckdb.connect(sys.argv[1], read_only=True);"
        "print(json.dumps({name: len(c.execute(sql).fetchall()) for name, sql in json.load(sys.stdin).items()}))"
    )
    counts = json.loads(
        subprocess.check_output([sys.executable, "-c", script, db], input=json.dumps(examples).encode())
    )
    assert counts.keys() == examples.keys()
    assert all(counts[name] for name in ("dead_ops", "upstream", "sliced_ops", "unused_inputs", "program_summary"))


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM ops",
        "SELECT 1; DROP TABLE ops",
        "COMMIT; DELETE FROM ops",
        "EXPLAIN ANALYZE DELETE FROM ops",
        "CREATE TEMP TABLE ops AS SELECT 1",
        "FROM query('DELETE FROM ops')",
        "WITH gone AS (DELETE FROM ops RETURNING 1) FROM gone",
        "SET memory_limit = '1MB'",
        "COPY ops TO '{out}'",
        "EXPLAIN ANALYZE COPY ops TO '{out}'",
        "WITH copied AS (COPY ops TO '{out}') FROM copied",
        "WITH copied AS MATERIALIZED ( /* */ copy ops TO '{out}') FROM copied",
        "FROM enable_logging(storage_path = '{out}')",
        "FROM query('FROM enable_logging(storage_path = ''{out}'')')",
        "WITH copied AS (COPY ops TO '{db}' (USE_TMP_FILE false)) FROM copied",
        "ATTACH '{out}' AS other",
    ],
)
def test_sql_cannot_change_anything(repo, tmp_path, statement):
    repo.ingest(EXAMPLES / "refinement_loop")
    with pytest.raises(DatabaseError):
        repo.sql(statement.format(out=tmp_path / "out", db=tmp_path / "repo.duckdb"))
    assert repo.rows("SELECT count(*) FROM ops").rows == [(28,)]
    assert not (tmp_path / "out").exists()


def test_a_column_may_be_called_copy(repo):
    assert repo.rows("SELECT max(copy), 'AS (COPY' FROM (SELECT 1 AS copy)").rows == [(1, "AS (COPY")]


def test_extensions_are_never_fetched(repo):
    settings = "SELECT current_setting('autoinstall_known_extensions'), current_setting('autoload_known_extensions')"
    assert repo.rows(settings).rows == [(False, False)]


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        ("DELETE FROM ops WHERE op_id = 5", "a row is missing or repeated, going by op_id"),
        ("UPDATE uses SET value_id = 999 WHERE op_id = 9", "uses.value_id names a row that the program lacks"),
        ("UPDATE blocks SET parent_op_id = 15 WHERE position = 1", "a block lies inside itself"),
        ("DELETE FROM programs", "ops has rows of a program that is not stored"),
        ("UPDATE _internal._next_ids SET next_id = 1", "another program has, or will be given, the same op_id"),
    ],
)
def test_check_finds_damage_and_no_walk_hangs_on_it(repo, damage, problem):
    repo.ingest(EXAMPLES / "refinement_loop")
    assert repo.check().empty
    repo._database.execute(damage)
    assert problem in list(repo.check()["problem"])
    repo._database.execute("INSERT INTO flows SELECT program_id, source_id, value_id, 'alias' FROM flows")
    repo._database.execute("INSERT INTO uses BY NAME SELECT * REPLACE (value_id + 3 AS value_id) FROM uses")
    for walk in (
        "dead_ops",
        "captures",
        "parameter_gradients",
        "value_gradients",
        "_slice([20], [12], 'state', 'all')",
    ):
        assert repo.rows(f"SELECT count(*) < 100 FROM {walk}").rows == [(True,)]


def test_after_paddle_2_a_repository_opens_or_says_why_not_but_never_crashes(db):
    script = "import sys, paddle; from analyzer import Repository; print(len(Repository(sys.argv[1]).programs()))"
    done = subprocess.run([oracle.python("2.6.2"), "-c", script, db], capture_output=True, text=True, cwd=ROOT)
    assert done.stdout == "0\n" or "before `import paddle`" in done.stderr
