"""Finds the changes that a read-only transaction would let through: those to files and to the session."""

import re

import duckdb

# PIVOT parses as MULTI.
_READING = {"SELECT", "EXPLAIN", "MULTI"}
_ANYWHERE = r"\b(?:as|materialized) \( (copy) |\b(\w*able_logging|\w*able_profiling|\w*checkpoint) \( "
_EXPLAINED = r"^explain (?:analy[sz]e |verbose |\( [^)]*\) )*(copy|export|attach|install|set|reset|pragma|call|load) "


def change_made_by(statement: duckdb.Statement) -> str | None:
    if statement.type.name not in _READING:
        return str(statement.type.name)
    found = re.search(f"{_ANYWHERE}|{_EXPLAINED}", _words(statement.query))
    return found[found.lastindex or 0].upper() if found else None


def _words(sql: str) -> str:
    """The query without its comments and strings, in lower case, with a space after each word and sign."""
    text = sql.encode()
    tokens = duckdb.tokenize(sql)
    ends = [start for start, _ in tokens[1:]] + [len(text)]
    code = [
        text[start:end].decode(errors="replace")
        for (start, kind), end in zip(tokens, ends, strict=True)
        if kind not in (duckdb.token_type.comment, duckdb.token_type.string_const)
    ]
    return "".join(f"{word} " for word in re.findall(r'\w+|[^\s"]', " ".join(code).lower()))
