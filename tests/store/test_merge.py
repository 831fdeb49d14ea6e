"""Merging databases, and exporting one as Parquet."""

import shutil

import duckdb
import pyarrow.parquet as pq
import pytest
from analyzer.schema import metadata

from analyzer import DatabaseError, NotFound, OpgraphError, ReadOnlyError, Repository, Symbol
from analyzer._store import dependencies, saved_merge
from analyzer._store.database_merge import home_of
from analyzer._store.programs import FILE_TABLES, ID_COLUMNS
from tests.conftest import EXAMPLES
from tests.fabricate import Pir

FOLDERS = sorted({path.parent for path in EXAMPLES.glob("*/model.*")})  # those of one program each
PROGRAM_TABLES = [
    name
    for name, table in metadata.tables.items()
    if "program_id" in table.c and "_kept_" not in name and table.name not in dependencies.TABLES
]


@pytest.fixture
def new(tmp_path, empty_database):
    def make(name, *paths):
        with Repository(shutil.copy(empty_database, tmp_path / f"{name}.duckdb")) as repository:
            repository.ingest(paths)
        return tmp_path / f"{name}.duckdb"

    return make


def content(repository):
    """Every row of every program in stored order, with ids counted from the program's first."""
    firsts = """
        SELECT sha256 AS _program, program_id,
            (SELECT min(block_id) FROM blocks WHERE program_id = p.program_id) AS _block_id,
            (SELECT min(op_id) FROM ops WHERE program_id = p.program_id) AS _op_id,
            (SELECT min(attribute_set_id) FROM ops WHERE program_id = p.program_id) AS _attribute_set_id,
            (SELECT min(value_id) FROM ssa_values WHERE program_id = p.program_id) AS _value_id
        FROM programs AS p
    """
    found = {}
    for name in PROGRAM_TABLES:
        columns = [
            f't."{column.name}"' if home_of(column) is None else f"t.{column.name} - _{home_of(column).name}"
            for column in metadata.tables[name].c
            if column.name != "program_id"
        ]
        order = "path" if name == "files" else "_program, t.rowid"
        sql = f"SELECT _program, {', '.join(columns)} FROM {name} AS t LEFT JOIN ({firsts}) USING (program_id)"
        found[name] = repository.rows(f"{sql} ORDER BY {order}").rows
    for macro in ("dependencies", "dead_nodes"):  # a merge does not copy these, but works them out
        stored, walked = (repository.rows(f"FROM _{how}{macro}('all') ORDER BY ALL").rows for how in ("", "find_"))
        assert stored == walked
    return found | {table: repository.rows(f"FROM {table} ORDER BY ALL").rows for table in FILE_TABLES}


@pytest.mark.quick
def test_merge_knows_every_table_and_every_id():
    """A new table or id column needs a decision in analyzer/_store/database_merge.py."""
    same_everywhere = {"dialects", "op_catalog", "op_slots", "_library", "_next_ids"}
    of_this_file = {"_rule_results", "_written_files", *dependencies.TABLES}
    history = {"_models", "_versions", "_version_findings", "_labels"}
    tables = {table.name: table for table in metadata.tables.values() if not table.name.startswith("_kept_")}
    of_programs = {name.rpartition(".")[2] for name in PROGRAM_TABLES}
    assert set(tables) - of_programs == same_everywhere | set(FILE_TABLES) | saved_merge.TABLES | of_this_file | history
    for name, table in tables.items():
        for column in table.c:
            if column.name.endswith(("_id", "_ids")) and name not in same_everywhere | of_this_file:
                assert (
                    name in of_programs
                    and home_of(column).name
                    == (ID_COLUMNS | {"program_id": "program_id", "memory_id": "value_id"})[column.name]
                ), f"{name}.{column.name}"


@pytest.mark.quick
def test_merging_overlapping_parts_gives_the_whole(new, repo, tmp_path):
    damaged = tmp_path / "damaged.pdmodel"
    damaged.write_bytes(b"")
    parts = new("a", *FOLDERS[2:5]), new("b", *FOLDERS, damaged)
    before = [path.read_bytes() for path in parts]
    merged = repo.merge(parts)
    assert list(merged["added"]) == [3, len(FOLDERS) - 3] and list(merged["duplicate"]) == [0, 3]
    assert before == [path.read_bytes() for path in parts]
    with Repository(parts[1]) as whole:
        expected = content(whole)
        assert content(repo) == expected
        assert list(repo.merge(whole, repo)["added"]) == [0]  # an open repository, and one into itself
    assert content(repo) == expected

    p = Pir()
    p.fetch(p.op("relu", p.data("x")))
    p.save(tmp_path / "later.json")
    repo.ingest(tmp_path / "later.json")
    assert repo.check().empty


def test_one_path_with_two_programs_keeps_both_in_either_order(new, tmp_path):
    path = tmp_path / "model.json"
    databases = []
    for op_type in ("sin", "cos"):
        p = Pir()
        p.fetch(p.op(op_type, p.data("x")))
        p.save(path)
        databases.append(new(op_type, path))
    for order in (databases, databases[::-1]):
        with Repository(new("joined")) as repository:
            assert "`opgraph history` has both" in repository.merge(order)["notes"][1][0]
            assert [repository.program(f"{tmp_path.name}@{n}").ops[1].kind for n in (1, 2)] == ["sin", "cos"]
            sql = "SELECT kind FROM files JOIN ops USING (program_id) WHERE category = 'compute'"
            assert repository.rows(sql).rows == [("cos",)]


def test_saved_findings_are_carried_once(new, repo):
    path = new("audited")
    with Repository(path) as other:
        theirs = other.audit(EXAMPLES / "unused_input", EXAMPLES / "frozen_batch", save="nightly")
    ours = repo.audit(EXAMPLES / "frozen_batch", EXAMPLES / "dead_auxiliary_head", save="nightly")
    repo.merge(path, path)
    stored = repo.sql("FROM findings JOIN audits USING (audit)")
    assert sorted(stored["fingerprint"]) == sorted({*ours["fingerprint"], *theirs["fingerprint"]})
    assert repo.audit(baseline="nightly").empty


def test_statement_programs_and_their_cache_are_carried(new, repo):
    with Repository(path := new("statements")) as other:
        ir = other.statements.create()
        ir.add_output(ir.call_api("tan", [Symbol("x")], outputs="y").outputs)
        other.statements.runtime_cache.set_free_vars(ir.name, {"n": 1})
        expected = repr(ir)
    repo.ingest(FOLDERS[0])
    repo.merge(path)
    assert repr(repo.statements["SIR_0"]) == expected and repo.statements.create().name == "SIR_1"
    assert repo.statements.runtime_cache.get_free_vars("SIR_0") == {"n": 1}


def test_gradient_maps_are_carried_and_none_is_lost_to_another_of_its_name(new, repo):
    training = EXAMPLES / "detached_parameter" / "model.pdmodel"
    with Repository(path := new("maps")) as other:
        for name in ("same", "clash", "theirs"):
            other.program(training).gradient_map().save(name)
        other._database.execute("UPDATE gradient_map_ops SET role = 'removed' WHERE map_name = 'clash'")
    for name in ("same", "clash"):
        repo.program(training).gradient_map().save(name)
    first, second = repo.merge(path, path)["notes"]
    sizes = dict(repo.rows("SELECT map_name, count(*) FROM gradient_map_values GROUP BY ALL").rows)
    (renamed,) = sizes.keys() - {"same", "clash", "theirs"}
    assert renamed in first[0] and second == [] and len(set(sizes.values())) == 1
    assert repo.rows("SELECT DISTINCT map_name FROM gradient_map_ops WHERE role = 'removed'").rows == [(renamed,)]
    assert repo.gradient_maps["theirs"].ops.equals(repo.gradient_maps["same"].ops)


def test_a_users_own_tables_are_named_and_left(new, repo):
    path = new("own", FOLDERS[0])
    with duckdb.connect(path) as connection:
        connection.execute("CREATE TABLE mine AS FROM ops")
    assert "mine" in repo.merge(path)["notes"][0][0]


def test_a_failed_merge_adds_nothing(new, repo, tmp_path):
    path = new("broken", *FOLDERS)
    with duckdb.connect(path) as connection:
        connection.execute("ALTER TABLE uses ADD COLUMN surprise INTEGER")
    with pytest.raises(DatabaseError, match="surprise"):
        repo.merge(path)
    assert repo.rows("SELECT count(*) FROM ops").rows == [(0,)]
    assert list(repo.merge(new("sound", FOLDERS[0]))["added"]) == [1]


def test_refusals(new, repo, tmp_path):
    (tmp_path / "notes.txt").write_text("no database")
    (tmp_path / "folder").mkdir()
    for name, message in [("absent", "no database"), ("folder", "no .duckdb"), ("notes.txt", "not an opgraph")]:
        with pytest.raises(OpgraphError, match=message):
            repo.merge(tmp_path / name)
    with Repository(new("closed"), read_only=True) as read_only, pytest.raises(ReadOnlyError):
        read_only.merge(repo)


def test_export_writes_what_the_tables_hold(repo, tmp_path):
    repo.ingest(EXAMPLES)
    written = repo.export(tmp_path / "it's new")
    assert {"programs", "files", "ops", "ssa_values", "uses", "attributes", "op_catalog"} <= set(written["table"])
    for table, path, count in written.itertuples(index=False):
        rows = [tuple(row.values()) for row in pq.read_table(path).to_pylist()]
        stored = repo.rows(f"FROM {'_internal.' * table.startswith('_')}{table}").rows
        assert len(rows) == count and sorted(rows, key=repr) == sorted(stored, key=repr)
    assert len(list((tmp_path / "it's new").iterdir())) == len(written)


def test_export_refusals(repo, tmp_path):
    with pytest.raises(NotFound, match=r"Close matches: .*dead_ops"):
        repo.export(tmp_path / "out", tables="dead_op")
    (tmp_path / "file").touch()
    with pytest.raises(OpgraphError, match="cannot save"):
        repo.export(tmp_path / "file")
    assert not (tmp_path / "out").exists()


def test_the_commands(new, opgraph, tmp_path):
    (row,) = opgraph("merge", new("part", *FOLDERS), "--format", "json").rows
    assert (row["added"], row["notes"]) == (len(FOLDERS), [])
    (row,) = opgraph("export", tmp_path / "out", "--table", "dead_ops", "--format", "json").rows
    assert row["rows"] == pq.read_table(tmp_path / "out" / "dead_ops.parquet").num_rows > 0


@pytest.mark.parametrize("older", ["ours", "theirs"])
def test_the_later_reading_of_a_program_stays(new, older):
    paths = {side: new(side, FOLDERS[0]) for side in ("ours", "theirs")}
    with Repository(paths[older]) as repository:
        repository._database.execute("UPDATE programs SET reader_version = 0; UPDATE ops SET layer = 'misread'")
    with Repository(paths["ours"]) as repository:
        assert list(repository.merge(paths["theirs"])["duplicate"]) == [1]
        assert repository.rows("FROM ops WHERE layer = 'misread'").rows == [] and repository.check().empty
        assert repository.rows("SELECT count(*) FROM files JOIN programs USING (program_id)").rows == [(1,)]
