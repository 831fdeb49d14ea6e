"""Handles SQL as text: quotes names and strings where they cannot be parameters, and lists a statement's words."""

import re

import duckdb

_WORD = re.compile(rb'"?\w+')


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def qualified(name: str) -> str:
    """The name of one of our own tables or views, with its schema. Internal ones have a schema of their own."""
    return f"{'_internal' if name.startswith('_') else 'main'}.{identifier(name)}"


def words(sql: str) -> list[str]:
    """The keywords, names and numbers of some SQL, in lower case. Those in comments and strings do not count.

    A quoted name keeps its opening quote, so that it is never taken for a keyword.
    """
    text = sql.encode()  # DuckDB counts in bytes
    starts = (start for start, kind in duckdb.tokenize(sql) if kind != duckdb.token_type.comment)
    return [word[0].decode().lower() for start in starts if (word := _WORD.match(text, start))]
