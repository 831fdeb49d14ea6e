"""Upgrades lose nothing, and derived facts follow the catalog."""

import lzma
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import msgspec
import pytest

from analyzer import DatabaseError, RenamedWarning, Repository
from analyzer._model import catalog
from analyzer._model.stamps import LIBRARY_EDITION
from analyzer._store import library, template
from scripts import empty_database
from tests import onnx_models
from tests.conftest import ROOT
from tests.fabricate import Desc, Pir

# `dialects` is a name that opgraph has taken since.
USERS_OWN = """
    CREATE TABLE weights AS SELECT 'w' AS name, 3 AS weights;
    CREATE TABLE dialects AS SELECT 'Scots' AS dialects; CREATE INDEX by_name ON dialects (dialects);
    CREATE VIEW "my languages" (spoken) AS SELECT main.dialects.dialects || weights FROM main.dialects, weights;
    COMMENT ON VIEW "my languages" IS 'Mine.';
    CREATE SCHEMA other; CREATE TABLE other.dialects AS SELECT 'Other' AS name;
    CREATE VIEW other.both AS FROM dialects, main.dialects AS outer_one;
    CREATE VIEW by_string AS FROM query_table('dialects'); CREATE MACRO twice(dialects) AS 2 * dialects
"""


@pytest.fixture
def released(tmp_path):
    """What commit 6b51b20 wrote, with every kind of stored thing."""
    path = tmp_path / "released.duckdb"
    path.write_bytes(lzma.decompress((ROOT / "tests/releases/0004.duckdb.xz").read_bytes()))
    with duckdb.connect(path) as connection:
        connection.execute(USERS_OWN)
    return path


def assert_whole(repo):
    assert repo.check().empty
    assert repo.rows('FROM "my languages"') == (["spoken"], [("Scots3",)])
    assert repo.rows("SELECT comment FROM duckdb_views() WHERE view_name = 'my languages'").rows == [("Mine.",)]
    assert repo.rows("FROM my_dialects").rows == [("Scots",)] and repo.rows("FROM my_dead_ops").rows
    assert repo.rows("FROM other.both, by_string").rows == [("Other", "Scots", "Scots")]
    assert repo.program("step").format == "trace" and repo.program("shard").ops
    assert repo.gradient_maps["edited"].removed and repo.statements["sine"].analyse_inputs()
    assert repo.audit(select="dead-code", baseline="release").attrs["in_baseline"]


@pytest.mark.parametrize("read_only", [False, True])
def test_a_released_database_opens_with_the_users_own_objects(released, read_only):
    before = released.read_bytes()
    with pytest.warns(RenamedWarning, match="my_dialects"), Repository(released, read_only=read_only) as repo:
        assert_whole(repo)
        assert repo.is_current != read_only
    assert (released.read_bytes() == before) == read_only


@pytest.mark.parametrize("step", ["alembic.op.create_table", "analyzer._store.install._slot_rows"])
def test_a_kill_inside_an_upgrade(released, step):
    """The first is between two statements of a revision, and the second after the revisions."""
    script = (
        "import os, sys; from unittest.mock import patch; from analyzer import Repository;"
        f"patch({step!r}, lambda *_: os.kill(os.getpid(), 9)).start(); Repository(sys.argv[1])"
    )
    assert subprocess.run([sys.executable, "-c", script, released], cwd=ROOT, capture_output=True).returncode == -9
    for read_only in (True, False):
        with Repository(released, read_only=read_only) as repo:
            assert_whole(repo)


def test_a_macro_that_cannot_be_moved_is_named_and_nothing_changes(released):
    with duckdb.connect(released) as connection:
        connection.execute("CREATE MACRO spoken(n := 1) AS TABLE FROM dialects LIMIT n")
    with pytest.raises(DatabaseError, match="your macro 'spoken' reads it"):
        Repository(released)
    with duckdb.connect(released) as connection:
        assert connection.execute("FROM spoken()").fetchall() == [("Scots",)]


def test_a_newer_library_is_not_put_back(db):
    with duckdb.connect(db) as connection:
        connection.execute(f"UPDATE _internal._library SET name = {LIBRARY_EDITION + 1} WHERE type = 'EDITION'")
    with pytest.raises(DatabaseError, match="newer opgraph"):
        Repository(db)


@pytest.fixture
def correct(monkeypatch):
    """Stands for a new release, whose catalog differs in one op."""

    def change(dialect, op_type, **fields):
        known = catalog.load(dialect)
        monkeypatch.setitem(known, op_type, msgspec.structs.replace(known[op_type], **fields))
        monkeypatch.setattr(library, "fingerprint", lambda: repr((op_type, fields)))

    return change


def dead(db):
    with Repository(db) as repo:
        return sorted(repo.sql("SELECT op_type FROM dead_ops JOIN ops USING (op_id)")["op_type"])


def stored_without_its_file(db, path):
    with Repository(db) as repo:
        repo.ingest(path)
    path.unlink()


def test_dead_ops_follow_a_corrected_catalog(db, tmp_path, correct):
    p = Pir()
    p.fetch(p.op("relu", x := p.data("x")))
    p.op("sin", x)
    stored_without_its_file(db, p.save(tmp_path / "net.json"))
    assert dead(db) == ["pd_op.sin"]
    correct("pir", "pd_op.sin", effect="io")
    assert dead(db) == []


def test_what_the_reader_saw_outlasts_a_correction(db, tmp_path, correct):
    d = Desc()
    d.op("scale", {"X": d.parameter("w")}, {"Out": "w"})
    d.op("scale", {"X": d.feed("x")}, {"Out": "unread"})
    d.fetch("x")
    stored_without_its_file(db, d.save(tmp_path / "net"))
    correct("program_desc", "scale", effect="io")
    assert dead(db) == []
    correct("program_desc", "scale", effect=None)
    assert dead(db) == ["scale"]


def test_a_call_follows_the_ops_of_its_function(db, tmp_path, correct):
    text = """g (float[2] x) => (float[2] y) { unread = local.F(x)  y = Relu(x) }
        <domain: "local", opset_import: ["": 18]> F (a) => (b) { b = Sin(a) }"""
    stored_without_its_file(db, onnx_models.save(tmp_path / "net.onnx", text, opsets='"": 18, "local": 1'))
    assert "local.F" in dead(db)
    correct("onnx", "Sin", effect="io")
    assert dead(db) == []


def test_the_ready_made_database_is_what_the_migrations_make(db, tmp_path):
    def described(path):
        with duckdb.connect(path) as connection:
            tables = [
                name
                for (name,) in connection.execute(
                    "SELECT schema_name || '.' || table_name FROM duckdb_tables()"
                ).fetchall()
            ]
            objects = connection.execute(library.query("store.named_objects")).fetchall()
            columns = connection.execute("SELECT table_name, column_name, data_type FROM duckdb_columns()").fetchall()
            rows = {name: connection.execute(f"FROM {name} ORDER BY ALL").fetchall() for name in tables}
        return sorted(objects, key=repr), sorted(columns), rows

    assert template.packed_path().exists()
    template.copy_to(shipped := tmp_path / "shipped.duckdb")
    assert described(shipped) == described(empty_database.from_migrations(tmp_path / "made.duckdb"))


def test_alembics_own_commands(released, tmp_path):
    def alembic(path, *command):
        program = shutil.which("alembic", path=Path(sys.executable).parent)
        done = subprocess.run([program, "-x", f"db={path}", *command], cwd=ROOT, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    assert alembic(released, "current").strip() == "0004"
    for path in (released, tmp_path / "new.duckdb"):
        alembic(path, "upgrade", "head")
        assert "(head)" in alembic(path, "current") and "No new upgrade" in alembic(path, "check")
    with Repository(released) as repo:
        assert_whole(repo)
