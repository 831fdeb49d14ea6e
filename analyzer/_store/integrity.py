"""Verifies a database: DuckDB's checksums, by reading every cell, and then our own rules."""

from analyzer._model.table import Table
from analyzer._store import kept_graphs
from analyzer._store.database import Database
from analyzer._store.programs import program_tables
from analyzer._store.sql_text import qualified


def problems(database: Database) -> Table:
    """A row for each violated invariant: `program_id`, `problem`. Damaged bytes raise an error instead."""
    for table in database.column("SELECT name FROM _internal._library WHERE type = 'TABLE'"):
        database.all(f"SELECT max(hash(COLUMNS(*))) FROM {qualified(table)}")
    database = kept_graphs.including(database, None)
    orphans = [
        f"""SELECT DISTINCT program_id, '{table} has rows of a program that is not stored' FROM {qualified(table)}
        WHERE program_id NOT IN (SELECT program_id FROM main.programs) AND program_id IS NOT NULL"""
        for table in program_tables(database)
    ]
    return database.table(" UNION ALL ".join(["FROM _integrity_problems()", *orphans]) + " ORDER BY ALL")
