"""Answers the views of gradients a batch of programs at a time, where a database is too large for one walk.

Such a view walks all programs at once, and a filter cannot reach into the walk. So it is worked out before the user's
query, into a TEMP table that hides it.
"""

import re
from contextlib import closing

import duckdb

from analyzer._store import library, op_batches
from analyzer._store.arrow_rows import ArrowRows, incoming
from analyzer._store.database import Database
from analyzer._store.programs import program_tables, show_only
from analyzer._store.sql_text import words

# A query may only ask for the view's columns or its plan, or may hide a table that the view reads.
_LEFT_ALONE = re.compile(r"\b(describe|explain|temp|temporary|limit 0)\b")


def prepare(database: Database, sql: str, cursor: duckdb.DuckDBPyConnection) -> None:
    """Works out for a cursor the views of gradients that its query reads, if that takes more than one batch."""
    if "gradient" not in sql.lower():
        return
    said = words(sql)
    names = {word.lstrip('"') for word in said if "gradient" in word}
    if not names or _LEFT_ALONE.search(" ".join(said)):
        return
    ((ops,),) = cursor.execute("SELECT count(*) FROM main.ops").fetchall()
    if ops <= op_batches.BATCH_OPS or not (views := sorted(filter(_is_gradient_view, names))):
        return
    for view in views:
        cursor.execute(f"CREATE TEMP TABLE {view} AS FROM {database.rows_of(view)} LIMIT 0")
    sources = {table: database.rows_of(table) for table in program_tables(database)}
    with closing(database.cursor()) as walker:
        program_ids = [id_ for (id_,) in walker.execute(library.query("programs.all_ids")).fetchall()]
        for batch in op_batches.op_batches(walker, program_ids):
            show_only(walker, sources, batch, among=program_ids)
            for view in views:
                with incoming(cursor, ArrowRows(walker.sql(f"FROM {view}"))):
                    cursor.execute(f"INSERT INTO temp.{view} FROM _incoming")


def _is_gradient_view(name: str) -> bool:
    view = library.definitions_by_name().get(name)
    return bool(view and view.path.parent.name == "gradients" and view.sql.endswith(f"FROM {name}_of('all');"))
