"""The two promises: what was public stays, and a database of any release opens whole."""

import lzma

import duckdb
import pytest

from analyzer import Repository, Symbol, migrations
from analyzer._store import dependencies
from tests import public_surface
from tests.conftest import EXAMPLES, ROOT

DATABASES = sorted(ROOT.glob("tests/releases/*.duckdb.xz"))
# They ship with opgraph or follow from what does, and are replaced on opening.
SHIPPED = ("alembic_version", "dialects", "_library", "op_catalog", "op_slots", *dependencies.TABLES)


def test_no_public_name_is_lost_and_none_appears_by_accident(repo):
    current, pinned = public_surface.names(repo), public_surface.pinned()
    assert sorted(pinned - current) == [], "these were released, and must stay"
    assert sorted(current - pinned) == [], "make these private, or run `python -m tests.public_surface`"


def test_the_current_schema_has_a_database():
    assert DATABASES[-1].name == f"{migrations.revisions()[-1]}.duckdb.xz", "run `python -m tests.release_database`"


@pytest.mark.parametrize("packed", DATABASES, ids=lambda path: path.name)
def test_a_released_database_opens_whole(packed, tmp_path):
    path = tmp_path / "released.duckdb"
    path.write_bytes(lzma.decompress(packed.read_bytes()))
    with duckdb.connect(path, read_only=True) as connection:
        tables = connection.execute(
            "SELECT table_name, string_agg(format('\"{}\"', column_name), ', ') FROM duckdb_columns() "
            "SEMI JOIN duckdb_tables() USING (table_oid) WHERE NOT list_contains(?, table_name) GROUP BY ALL",
            [SHIPPED],
        )
        queries = [f"SELECT {columns} FROM {table} ORDER BY ALL" for table, columns in tables.fetchall()]
        if "_internal" in {
            name for (name,) in connection.execute("SELECT schema_name FROM duckdb_schemas()").fetchall()
        }:
            connection.execute("SET search_path = 'main,_internal'")
        before = {query: connection.execute(query).fetchall() for query in queries}
    assert [query for query, rows in before.items() if not rows and " _kept_" not in query] == []

    with Repository(path) as repo:
        assert {query: repo.rows(query.replace("FROM _", "FROM _internal._")).rows for query in queries} == before
        assert repo.check().empty
        assert set(repo.programs()["format"]) == {"pir", "program_desc", "onnx", "trace", "statements"}
        assert len(repo.program("refinement_loop").prune(to="%10").ops) == 5
        assert list(repo.program("step").gradients().parameters["gets_gradient"]) == [True]
        assert [op.op_type for op in repo.gradient_maps["edited"].removed] == ["matmul_v2_grad"]
        assert repo.statements["sine"].analyse_inputs() == [Symbol("x")]
        assert repo.statements.runtime_cache.get_origin_inputs("sine") == [Symbol("x")]
        assert len(repo.rows("FROM my_dead_ops").rows) >= 5
        assert len(repo.audit(select="dead-code")) > len(repo.audit(select="dead-code", baseline="release"))
        repo.ingest(EXAMPLES)
        assert repo.check().empty
