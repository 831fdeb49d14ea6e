"""Renames a user's table or view whose name a new version of opgraph needs, and keeps their views on it working."""

import re
import warnings
from itertools import count

import duckdb

from analyzer import schema
from analyzer._model.errors import DatabaseError, RenamedWarning
from analyzer._store import library
from analyzer._store.sql_text import identifier, literal

_NAME = re.compile(r'"((?:[^"]|"")*)"|\w+')


def make_room(connection: duckdb.DuckDBPyConnection) -> None:
    """Puts `my_` before the name of each user's table or view that clashes with ours, and warns of it.

    Views that read them are rewritten to match. It all happens in one transaction.
    """
    objects = connection.execute(library.query("store.named_objects")).fetchall()
    if not (listing := library.library_table(connection)):
        return
    ours = {name for (name,) in connection.execute(f"SELECT name FROM {listing}").fetchall()}
    theirs = [
        (place, name, *rest) for place, name, *rest in objects if place not in ("main", "_internal") or name not in ours
    ]
    needed = {
        *(table.name for table in schema.metadata.tables.values()),
        *(definition.name for definition in library.definitions()),
    }
    taken = needed | {name.lower() for _, name, *_ in objects}
    clashes = {name: type_ for place, name, type_, *_ in theirs if place == "main" and name.lower() in needed}
    new_names = {
        name.lower(): next(new for n in count(1) if (new := f"{'my_' * n}{name}").lower() not in taken)
        for name in clashes
    }
    try:
        connection.begin()
        for name, type_ in clashes.items():
            _rename(connection, type_, name, new_names[name.lower()])
        for place, name, type_, sql, comment in theirs:
            names_in_schema = {other.lower() for home, other, *_ in theirs if home == place != "main"}
            if (rewritten := _pointed_at(new_names, sql or "", type_, names_in_schema)) is not None:
                view = (
                    f"{identifier(place)}.{identifier(new_names.get(name.lower(), name) if place == 'main' else name)}"
                )
                if type_ != "VIEW":
                    raise duckdb.DependencyException(f"your macro {name!r} reads it")
                connection.execute(f"CREATE OR REPLACE VIEW {view} {rewritten}")
                connection.execute(f"COMMENT ON VIEW {view} IS {'NULL' if comment is None else literal(comment)}")
        connection.commit()
    except (
        duckdb.DependencyException,
        duckdb.ParserException,
        duckdb.BinderException,
        duckdb.CatalogException,
    ) as error:
        connection.rollback()
        raise DatabaseError(
            f"this version of opgraph needs the name {', '.join(clashes)}, and yours cannot be renamed: {error}. "
            "Nothing was changed. Rename it with DuckDB, then open the database again."
        ) from None
    for name, type_ in clashes.items():
        message = f"opgraph now needs the name {name!r}, so your {type_.lower()} is {new_names[name.lower()]!r}."
        warnings.warn(RenamedWarning(f"{message} Your views still read yours."), stacklevel=2)


def _rename(connection: duckdb.DuckDBPyConnection, type_: str, name: str, new_name: str) -> None:
    """Renames a table or a view, and recreates its indexes.

    DuckDB renames no macro, and no table while it has an index.
    """
    if type_ == "MACRO":
        raise duckdb.DependencyException("it is a macro")
    indexes = connection.execute(
        "SELECT index_name, is_unique, sql FROM duckdb_indexes() WHERE schema_name = 'main' AND table_name = $1", [name]
    ).fetchall()
    for index, _, _ in indexes:
        connection.execute(f"DROP INDEX main.{identifier(index)}")
    connection.execute(f"ALTER {type_} main.{identifier(name)} RENAME TO {identifier(new_name)}")
    for index, is_unique, sql in indexes:
        columns = sql[next(start for start, word in _tokens(sql) if word == "(") :]
        connection.execute(
            f"CREATE {'UNIQUE' * is_unique} INDEX {identifier(index)} ON {identifier(new_name)} {columns}"
        )


def _pointed_at(new_names: dict[str, str], sql: str, type_: str, hidden: set[str]) -> str | None:
    """Rewrites a view to read the renamed objects, and returns the SQL that follows the view's name.

    Returns None if it names none of them, and an empty string for a macro that does. Each old name becomes a CTE, which
    leaves alone every column and alias that is spelled the same.
    """
    tokens = _tokens(sql)
    words = [word for _, word in tokens]
    body = words.index("as") + 1 if type_ == "VIEW" else 0
    if type_ != "VIEW":  # only where a table can stand, since a macro's parameter may have the name
        return (
            ""
            if any(w in new_names and words[k] in ("from", "join", ".", ",") for k, w in enumerate(words[1:]))
            else None
        )
    named = sorted(new_names.keys() & set(words[body:]) - hidden)
    text = sql
    for place in reversed(range(body + 2, len(tokens))):
        if words[place] in new_names and words[place - 2 : place] == ["main", "."]:
            # In another schema, the bare name may be that of a table of its own.
            name = identifier(words[place]) if words[place] in named else f"main.{identifier(new_names[words[place]])}"
            end = _NAME.match(sql, tokens[place][0])
            assert end
            text = text[: tokens[place - 2][0]] + name + text[end.end() :]
    # `query_table` takes its name as a string, and sees a CTE too.
    named += [name for name in new_names.keys() - hidden - {*named} if f"query_table('{name}')" in sql.lower()]
    if not named and text == sql:
        return None
    columns = sql[tokens[words.index("(")][0] : tokens[body - 1][0]] if "(" in words[:body] else ""
    ctes = ", ".join(f"{identifier(name)} AS (FROM main.{identifier(new_names[name])})" for name in named)
    return f"{columns}AS {'WITH' * bool(named)} {ctes} FROM ({text[tokens[body][0] :].rstrip().removesuffix(';')})"


def _tokens(sql: str) -> list[tuple[int, str]]:
    """Splits SQL into tokens, each with its offset. A name is in lower case, and without its quotes."""
    encoded = sql.encode()
    starts = [len(encoded[:offset].decode()) for offset, _ in duckdb.tokenize(sql)]
    names = [(start, _NAME.match(sql, start)) for start in starts]
    return [(start, (name[1] or name[0]).replace('""', '"').lower() if name else sql[start]) for start, name in names]
