"""Keeps the tables of shapes up to date. It imports the engine only if there is something to infer."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

import duckdb

from analyzer._model import catalog
from analyzer._model.arguments import Progress
from analyzer._model.sizes import Sizes
from analyzer._model.stamps import SHAPES_VERSION
from analyzer._store import derived
from analyzer._store.database import Database
from analyzer._store.derived import Derived
from analyzer._store.library import query

TABLES = {"inferences", "shapes", "op_costs", "size_limits"}


def infer_missing(database: Database, program_ids: Sequence[int], progress: Progress | None = None) -> Derived:
    """Infers rows for the programs that lack current ones, at the sizes that their files declare. It stores nothing."""
    stamp = " ".join([str(SHAPES_VERSION), *catalog.outside_dialects().values()])
    current = set(database.column(query("shapes.current_programs"), stamp=stamp))
    if not (wanted := sorted(set(program_ids) - current)):
        return Derived("program_id", [], {})
    from analyzer._analyses.shapes.shape_rows import infer

    return infer(database, wanted, stamp, Sizes(), progress)[0]


@contextmanager
def cursor_with_shapes(
    database: Database, program_ids: Sequence[int], sizes: Sizes | None = None, progress: Progress | None = None
) -> Iterator[duckdb.DuckDBPyConnection]:
    """Yields a connection in which the tables of shapes have these programs at these sizes.

    Only rows at the files' own sizes are stored. Those at other sizes last as long as the connection.
    """
    if sizes:
        from analyzer._analyses.shapes.shape_rows import infer

        fresh = infer(database, sorted(set(program_ids)), "", sizes, progress)[0]
    else:
        derived.keep(database, fresh := infer_missing(database, program_ids, progress))
    with database.held(), closing(database.cursor()) as cursor:
        for name in fresh.rows:
            cursor.execute(f"CREATE TEMP VIEW {name} AS FROM {derived.overlay(cursor, fresh, name, program_ids)}")
        yield cursor
