"""Works out the dependency edges and the dead nodes of programs, and stores them in `TABLES`."""

from collections.abc import Sequence

import duckdb

from analyzer._store.library import query
from analyzer._store.op_batches import op_batches

TABLES = ("_node_edges", "_unneeded_nodes")
# Makes a cursor work the rows out at each use, for programs whose graphs are only kept.
WITHOUT_STORED_ROWS = """
CREATE TEMP MACRO _dependencies(program_ids) AS TABLE FROM _find_dependencies(program_ids);
CREATE TEMP MACRO _dead_nodes(program_ids) AS TABLE FROM _find_dead_nodes(program_ids)
"""


def add(connection: duckdb.DuckDBPyConnection, program_ids: Sequence[int]) -> None:
    """Stores the rows of programs that have none yet. Call it in the transaction that stores the programs."""
    for batch in op_batches(connection, program_ids):
        for statement in ("add_edges", "add_dead_nodes"):
            connection.execute(query(f"store.{statement}"), {"ids": batch})


def renew(connection: duckdb.DuckDBPyConnection, program_ids: Sequence[int]) -> None:
    """Replaces the rows of some programs, as is needed when the SQL library or the op catalog has changed."""
    for table in TABLES:
        connection.execute(f"DELETE FROM _internal.{table} WHERE _chosen(program_id, $1)", [list(program_ids)])
    add(connection, program_ids)
