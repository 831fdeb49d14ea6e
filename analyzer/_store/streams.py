"""Hands the result of a query in one database to a statement in another."""

from collections.abc import Iterator
from contextlib import contextmanager

from analyzer._store.database import Database


@contextmanager
def incoming(database: Database, source: Database, sql: str) -> Iterator[None]:
    """Runs a query in `source`, and makes its rows readable once in `database`, as `_incoming`.

    Unlike ATTACH, this works for a source that is open.
    """
    with (
        source.held(),
        source.cursor() as cursor,
        database.incoming(cursor.sql(sql).to_arrow_reader(1 << 17)),
    ):
        yield
