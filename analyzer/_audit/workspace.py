"""A private connection in which the tables hold only some programs, and shared facts are computed once.

A TEMP object hides the stored one of the same name, even inside stored views and macros. So a rule is plain SQL
over all programs, and still pays only for those that are audited.
"""

import re
import string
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
from analyzer._store.programs import program_tables, show_only
from analyzer._store.sql_text import identifier, qualified

_FACTS = BUILT_IN / "facts"
_ONLY_FOR = re.compile(r"^Only for: (.*)\.$", re.MULTILINE)
_PUNCTUATION = str.maketrans(dict.fromkeys(string.punctuation.replace("_", ""), " "))
_COMMENT = re.compile(r"--.*")


class Workspace:
    """The connection that rules run on, with TEMP objects in the place of stored ones."""

    def __init__(self, database: Database) -> None:
        self.connection = database.cursor()
        self.connection.execute(f"SET search_path = '{library.SEARCH_PATH}'")
        self._stored = identifier(database.column(query("audits.database_name"))[0])
        self._sources = {table: database.rows_of(table) for table in program_tables(database)}
        self._facts: list[str] = []  # the views that a TEMP table stands for, while some programs are shown
        self._prepared: set[str] = set()  # the definitions whose facts are among those
        self._subjects: dict[str, bool] = {}
        self.program_ids = set(database.column(query("programs.all_ids")))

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
            self.connection.execute(f"CREATE TEMP VIEW {name} AS FROM {source}")
            if name in self._sources:
                self._sources[name] = source

    @contextmanager
    def narrowed(self, program_ids: Sequence[int], rules: Sequence[Rule]) -> Iterator[Sequence[Rule]]:
        """Show only these programs, and keep the facts that the rules share. Gives the rules that can apply."""
        is_narrower = len(program_ids) < len(self.program_ids)
        if is_narrower:
            self._narrow(program_ids)
        rules = [rule for rule in rules if self._may_have(rule.only_for)]
        for rule in rules:
            self._keep_facts_of(rule.sql)
        try:
            yield rules
        except DatabaseError:  # a rule that has failed may be run again on other programs
            self._widen(is_narrower)
            raise
        self._widen(is_narrower)

    def _widen(self, was_narrower: bool) -> None:
        """Drops the facts, and shows all programs again."""
        for view in self._facts:
            self.connection.execute(f"DROP TABLE temp.{view}")
        self._facts, self._prepared, self._subjects = [], set(), {}
        if was_narrower:
            self._narrow(self.program_ids)

    def _may_have(self, subject: str | None) -> bool:
        """Whether the programs that are shown may have a subject of queries/calls/subjects.sql. True for no subject."""
        if subject and subject not in self._subjects:
            sql = query("subjects." + re.sub(r"\W", "_", subject))
            self._keep_facts_of(sql)
            self._subjects[subject] = bool(self.connection.execute(f"FROM ({sql}) LIMIT 1").fetchall())
        return not subject or self._subjects[subject]

    def _keep_facts_of(self, sql: str) -> None:
        """Computes each view of queries/audits/facts that a query reaches into a TEMP table, after those it reads."""
        for definition in _definitions_in(sql):
            name = definition.name
            if name in self._prepared:
                continue
            self._prepared.add(name)
            is_needed = all(map(self._may_have, _ONLY_FOR.findall(definition.comment)))
            if is_needed:
                self._keep_facts_of(definition.sql)
            if definition.type == "VIEW" and definition.path.parent == _FACTS:
                rows = f"FROM {self._stored}.{qualified(name)}" + " LIMIT 0" * (not is_needed)
                self.connection.execute(f"CREATE TEMP TABLE {name} AS {rows}")
                self._facts.append(name)
                if name == "_losses":
                    self._list_programs_with_losses()

    def _list_programs_with_losses(self) -> None:
        """Redefines `_programs_with_losses()` as a constant, by which DuckDB can skip the rows of other programs."""
        ids = [id_ for (id_,) in self.connection.execute(query("audits.programs_with_losses")).fetchall()]
        self.connection.execute(f"CREATE OR REPLACE TEMP MACRO _programs_with_losses() AS {ids}::INTEGER[]")

    def _narrow(self, program_ids: Collection[int]) -> None:
        show_only(self.connection, self._sources, program_ids, among=self.program_ids)


def names_reached(queries: Iterable[str]) -> set[str]:
    """The words in the queries, and in all that they read from the library."""
    reached: set[str] = set()
    waiting = list(queries)
    while waiting:
        sql = waiting.pop()
        waiting += [definition.sql for definition in _definitions_in(sql) if definition.name not in reached]
        reached |= _words(sql)
    return reached


def _definitions_in(sql: str) -> list[library.Definition]:
    """The views and macros of the library that a query names, in the order of their names."""
    known = library.definitions_by_name()
    return [known[name] for name in sorted(_words(sql) & known.keys())]


@cache
def _words(sql: str) -> frozenset[str]:
    return frozenset(_COMMENT.sub("", sql).lower().translate(_PUNCTUATION).split())
