"""A private connection in which the tables hold only some programs, and shared facts are computed once.

A TEMP object hides the stored one of the same name, even inside stored views and macros. So a rule is plain SQL
over all programs, and still pays only for those that are audited.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache

from analyzer._audit.rules import BUILT_IN, Rule
from analyzer._model.errors import DatabaseError
from analyzer._model.table import Row
from analyzer._store import derived, library
from analyzer._store.arrow_rows import ArrowRows, incoming
from analyzer._store.database import Database
from analyzer._store.library import query
from analyzer._store.programs import program_tables
from analyzer._store.sql_text import identifier, qualified

# Walks that the views of queries/graph repeat, and how each narrows its stored rows to `program_ids`.
_SHARED_MACROS = {"_dependencies": "_chosen(program_id, program_ids)", "_live_nodes": "TRUE"}
_COMMENT = re.compile(r"--.*")


class Workspace:
    """The connection that rules run on, with TEMP objects in the place of stored ones."""

    def __init__(self, database: Database) -> None:
        self.connection = database.cursor()
        self.connection.execute(f"SET search_path = '{library.SEARCH_PATH}'")
        self._stored = identifier(database.column(query("audits.database_name"))[0])
        self._sources = {table: database.rows_of(table) for table in program_tables(database)}
        self._is_overlaid = self._is_narrowed = False
        self.program_ids = set(database.column(query("audits.all_programs")))

    def close(self) -> None:
        self.connection.close()

    def put(self, name: str, rows: Sequence[Row]) -> None:
        """Make the rows readable under one of our own names. A stored view of that name gives their types."""
        self.connection.execute(f"CREATE OR REPLACE TEMP TABLE {name} AS FROM {self._stored}.{qualified(name)} LIMIT 0")
        if rows:
            with incoming(self.connection, ArrowRows.of_dicts(rows)):
                self.connection.execute(f"INSERT INTO temp.{name} BY NAME FROM _incoming")

    def put_all(self, tables: Mapping[str, Sequence[Row]]) -> None:
        for name, rows in tables.items():
            self.put(name, rows)

    def overlay(self, fresh: derived.Derived) -> None:
        """Lets queries read derived facts that are not stored yet, as if they were."""
        keys = f"SELECT {fresh.key} FROM _audited UNION SELECT old_{fresh.key} FROM _against"
        wanted = [key for (key,) in self.connection.execute(keys).fetchall() if key]
        for name in fresh.rows if fresh.keys else ():
            source = derived.overlay(self.connection, fresh, name, wanted)
            if name in self._sources:
                self._sources[name], self._is_overlaid = source, True
            else:
                self.connection.execute(f"CREATE TEMP VIEW {name} AS FROM {source}")

    def keep(self, view: str) -> None:
        """Compute one of our own views now, and answer from those rows from here on."""
        self.connection.execute(f"CREATE TEMP TABLE {view} AS FROM {self._stored}.{qualified(view)}")

    @contextmanager
    def narrowed(self, program_ids: Sequence[int], rules: Sequence[Rule]) -> Iterator[Sequence[Rule]]:
        """Show only these programs, and keep the facts that the rules share. Gives the rules that can apply."""
        made: dict[str, list[str]] = {}
        self._is_narrowed = self._is_overlaid or len(program_ids) < len(self.program_ids)
        if self._is_narrowed:
            self._narrow(program_ids)
        for subject in sorted({rule.only_for for rule in rules if rule.only_for}):
            has_any = query("audits.any_" + re.sub(r"\W", "_", subject))
            self._share(_shared_facts([has_any]), made)
            if not self.connection.execute(has_any).fetchall():
                rules = [rule for rule in rules if rule.only_for != subject]
        self._share(_shared_facts(rule.sql for rule in rules), made)
        try:
            yield rules
        except DatabaseError:  # a rule that has failed may be run again on other programs
            self._drop(made)
            raise
        self._drop(made)

    def _drop(self, made: dict[str, list[str]]) -> None:
        for thing in reversed([thing for things in made.values() for thing in things]):
            self.connection.execute(f"DROP {thing}")
        if self._is_narrowed:
            self._narrow(self.program_ids)

    def _share(self, names: Iterable[str], made: dict[str, list[str]]) -> None:
        """Computes each named view or macro once, into a TEMP table, and notes in `made` what to drop later."""
        for name in (name for name in names if name not in made):
            if name in _SHARED_MACROS:
                self.connection.execute(
                    f"CREATE TEMP TABLE _kept{name} AS FROM {name}('all');"
                    f"CREATE TEMP MACRO {name}(program_ids) AS TABLE FROM _kept{name} WHERE {_SHARED_MACROS[name]}"
                )
                made[name] = [f"TABLE temp._kept{name}", f"MACRO TABLE temp.{name}"]
            else:
                self.keep(name)
                if name == "_losses":
                    self._list_programs_with_losses()
                made[name] = [f"TABLE temp.{name}"]

    def _list_programs_with_losses(self) -> None:
        """Redefines `_programs_with_losses()` as a constant, by which DuckDB can skip the rows of other programs."""
        ids = [id_ for (id_,) in self.connection.execute(query("audits.programs_with_losses")).fetchall()]
        self.connection.execute(f"CREATE OR REPLACE TEMP MACRO _programs_with_losses() AS {ids}::INTEGER[]")

    def _narrow(self, program_ids: Collection[int]) -> None:
        """Hides each table of programs behind a TEMP view of only these programs."""
        first, last = min(program_ids, default=0), max(program_ids, default=0)
        condition = f"program_id BETWEEN {first} AND {last}"
        if sum(first <= id_ <= last for id_ in self.program_ids) > len(program_ids):
            condition += f" AND program_id IN (SELECT unnest({list(program_ids)}))"
        for table, source in self._sources.items():
            self.connection.execute(f"CREATE OR REPLACE TEMP VIEW {table} AS FROM {source} WHERE {condition}")


def names_reached(queries: Iterable[str]) -> set[str]:
    """The words in the queries, and in all that they read from the library."""
    reached = {word for sql in queries for word in _words(sql)}
    for definition in reversed(library.definitions()):
        if definition.name in reached:
            reached |= _words(definition.sql)
    return reached


def _shared_facts(queries: Iterable[str]) -> list[str]:
    """The shared macros and the views of queries/audits/facts that the queries reach, each after those it reads."""
    reached = names_reached(queries)
    return [
        each.name
        for each in library.definitions()
        if each.name in reached
        and (each.name in _SHARED_MACROS or (each.type == "VIEW" and each.path.parent == BUILT_IN / "facts"))
    ]


@cache
def _words(sql: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", _COMMENT.sub("", sql).lower()))
