"""SQL as a way in: the command, the engine, and a database that explains itself."""

import subprocess
import sys

import pandas as pd
import pyarrow as pa
import pytest
import sqlalchemy as sa

from analyzer import DatabaseError, Repository, schema
from analyzer._api import listings
from tests.conftest import EXAMPLES, ROOT
from tests.docs import run_examples


def test_a_file_of_statements_with_parameters(opgraph, tmp_path):
    text = "CREATE TEMP VIEW few AS FROM range(3);\r\nSELECT $code AS code; -- ;\r\nFROM few LIMIT $most;"
    (path := tmp_path / "my questions.sql").write_text(text, "utf-8-sig")
    rows = opgraph("sql", path, "--param", "code=007", "--param", "most=1", "--format", "json").rows
    assert rows == [{"code": "007"}, {"range": 0}]
    assert "has no $cod." in opgraph("sql", path, "--param", "cod=1", status=2).stderr
    assert "cannot read" in opgraph("sql", "absent.sql", status=2).stderr


def test_a_large_result_streams(db):
    command = [sys.executable, "-m", "analyzer", "sql", "--db", db, "--format", "csv"]
    with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        process.stdin.write("FROM range(1_000_000_000_000)")
        process.stdin.close()
        assert [process.stdout.readline() for _ in range(2)] == ["range\n", "0\n"]
        process.kill()


def test_what_a_query_prepares_is_gone_after_it(repo):
    assert repo.rows("CREATE TEMP TABLE ops AS SELECT 7; SET VARIABLE n = 1; SELECT count(*) FROM ops").rows == [(1,)]
    assert repo.rows("SELECT count(*), getvariable('n') FROM ops").rows == [(0, None)]


def test_an_unknown_name_gets_close_matches(repo):
    with pytest.raises(DatabaseError, match=r"no 'operand'\. Close matches: .*operands"):
        repo.rows("FROM operand")


def test_a_name_that_is_used_as_something_else_gets_its_use(repo):
    with pytest.raises(DatabaseError, match=r"'listing' is a macro\. Call it .*: FROM listing\(program\)"):
        repo.rows("FROM Listing")
    with pytest.raises(DatabaseError, match="'dead_ops' is a view, and takes no parentheses"):
        repo.rows("FROM dead_ops([1])")


def test_a_frame_is_a_table_for_one_query(db):
    odd = 'my "teams"; --'
    teams = pd.DataFrame({"team": ["vision", "it's"]}, index=pd.Index([1, 2], name="id"))
    tables = {odd: teams, "once": pa.table({"id": [2]}).to_reader()}
    query = """SELECT team FROM "my ""teams""; --" JOIN once USING (id) JOIN once AS again USING (id) WHERE id = ?"""
    with Repository(db, read_only=True) as repo:
        assert repo.rows(query, [2], tables=tables).rows == [("it's",)]
        assert repo.sql("FROM teams", tables={"teams": teams[:0]}).columns.tolist() == ["id", "team"]
        assert [len(list(rows)) for _, rows in repo.stream("FROM teams", tables={"teams": teams})] == [2]
        with pytest.raises(DatabaseError, match="no 'teams'"):
            repo.rows("FROM teams")


@pytest.mark.parametrize(
    ("tables", "complaint"),
    [
        ({"OPS": pd.DataFrame({"a": [1]})}, "named 'OPS' already"),
        ({"_roles": pd.DataFrame({"a": [1]})}, "cannot name a table"),
        ({"teams": "teams.csv"}, "must be a DataFrame or an Arrow table, and is a str"),
        ({"teams": pd.Series([1])}, "is a Series"),
        ({"teams": pd.DataFrame()}, "at least one column"),
        (pd.DataFrame({"a": [1]}), "takes frames by name"),
    ],
)
def test_bad_tables_are_refused(repo, tables, complaint):
    with pytest.raises(DatabaseError, match=complaint):
        repo.rows("FROM dead_ops", tables=tables)


def test_reading_spills_outside_a_folder_that_cannot_be_written(db, monkeypatch):
    monkeypatch.setattr("os.access", lambda *_: False)  # root may write anywhere
    monkeypatch.setenv("OPGRAPH_MEMORY", "60MB")
    with Repository(db, read_only=True) as repo:
        sort = "SELECT count(*) FROM (SELECT md5(range::TEXT) AS key FROM range(2_000_000) ORDER BY key OFFSET 1)"
        assert repo.rows(sort).rows == [(1_999_999,)]
        assert str(db.parent) not in repo.rows("SELECT current_setting('temp_directory')").rows[0][0]


def test_everything_public_is_described_and_nothing_internal_is_shown(repo):
    objects = listings.objects(repo).rows
    assert all(about and question != "Your own" for _, _, about, question in objects)
    assert all(meaning for name, *_ in objects for *_, meaning in listings.described(repo, name)[1].rows)
    assert {name for (name,) in repo.rows("SHOW TABLES").rows} - {name for name, *_ in objects} == {"alembic_version"}


def test_the_overview_fits_the_terminal(opgraph, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    for arguments in ([], ["constant_arguments"], ["sliced_ops"]):
        assert 60 < max(map(len, opgraph("schema", *arguments).stdout.splitlines())) <= 80


def test_sqlalchemy_reflects_selects_and_writes(repo):
    repo.ingest(EXAMPLES)
    engine, reflected = repo.engine(), sa.MetaData()
    reflected.reflect(engine, views=True)
    values, operands = reflected.tables["ssa_values"], reflected.tables["operands"]
    assert values.c.keys() == schema.ssa_values.c.keys() and isinstance(values.c.shape.type, sa.ARRAY)
    assert sa.inspect(engine).get_pk_constraint("programs")["constrained_columns"] == ["program_id"]
    with engine.connect() as connection:
        assert connection.scalars(sa.select(operands.c.shape).where(operands.c.role == "filter").limit(1)).one()[2] == 3
        assert connection.scalar(sa.select(sa.func.count()).select_from(schema.attribute_sets))
    assert len(pd.read_sql_table("programs", engine)) == len(pd.read_sql("FROM program_summary", engine)) == 11
    pd.DataFrame({"team": ["vision"]}).to_sql("owners", engine, index=False)
    assert repo.rows("FROM owners").rows == [("vision",)]


def test_the_manual(tmp_path):
    names = run_examples("docs/guides/sql.md", tmp_path)
    assert len(names["sizes"]) == 11
    assert (
        names["by_team"].to_numpy().tolist() == names["kept"].to_numpy().tolist() == [["speech", 171], ["vision", 1392]]
    )


def test_sqlalchemy_gives_the_definition_of_a_view(repo):
    inspector = sa.inspect(repo.engine())
    assert "dead_ops_of" in inspector.get_view_definition("dead_ops")
    with pytest.raises(sa.exc.NoSuchTableError):
        inspector.get_view_definition("ops")
