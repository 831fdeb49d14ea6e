"""The statement programs of a database, by name."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache

from sqlalchemy import select

from analyzer import schema
from analyzer._capture.statements import storage
from analyzer._capture.statements.arguments import Symbol
from analyzer._capture.statements.calls import Linker
from analyzer._capture.statements.graph_rows import UNRESOLVED_CALL
from analyzer._capture.statements.ir import StatementIR
from analyzer._capture.statements.runtime_cache import RuntimeCache
from analyzer._handles.program import StoredProgram
from analyzer._model.errors import MissingKey, NotFound, OpgraphError, close_matches
from analyzer._store.database import Database
from analyzer._store.library import query

_GENERATED = "SIR_"


class NamedPrograms(Mapping[str, StatementIR]):
    """`repo.statements`: Paddle's `StatementIRFactory`, kept in the database.

    A name gives the same object each time. Changes to it are written before the next query, on closing, and when the
    process ends.
    """

    def __init__(self, database: Database, open_program: Callable[[int], StoredProgram]) -> None:
        self._database = database
        self._open_program = open_program
        self._live: dict[str, StatementIR] = {}
        self._ids: dict[str, int] = {}  # what each live program was read from or last written as
        self._changed: dict[str, StatementIR] = {}
        self.runtime_cache = RuntimeCache(database)

    def create(self, name: str | None = None) -> StatementIR:
        """An empty program, which replaces any of that name. Without a name it gets the next free `SIR_n`."""
        with self._database.transaction():
            ir = StatementIR(self, name or self._next_name())
            self._replace([ir])
        return ir

    def update(self, ir: StatementIR) -> None:
        """Make this the program of its name, for callers too. One from another repository is copied."""
        if not isinstance(ir, StatementIR):
            raise OpgraphError(f"`update` takes a StatementIR, not {ir!r}. Get one from `create`.")
        if ir._owner is not self:
            ir = ir.copy()
            ir._owner = self
        self._replace([ir])

    def clear(self) -> None:
        """Forget the programs whose names start with `SIR_`. Their numbers are not used again."""
        self._replace([], [name for name in self if name.startswith(_GENERATED)])

    def __delitem__(self, name: str) -> None:
        self._replace([], [self[name].name])

    def __getitem__(self, name: str) -> StatementIR:
        found = self._find(name) if isinstance(name, str) and name.isprintable() else None
        if found is None:
            raise MissingKey(f"there is no statement program named {name!r}.{close_matches(str(name), self)}")
        return found

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(storage.stored_ids(self._database)))

    def __len__(self) -> int:
        return len(storage.stored_ids(self._database))

    def __repr__(self) -> str:
        return f"NamedPrograms({list(self)})"

    def _next_name(self) -> str:
        counter = schema.statement_counter
        number = max(self._database.column(select(counter)), default=0)
        taken = set(self)
        while f"{_GENERATED}{number}" in taken:
            number += 1
        self._database.execute(counter.delete())
        self._database.execute(counter.insert().values(next_number=number + 1))
        return f"{_GENERATED}{number}"

    def _find(self, name: str) -> StatementIR | None:
        """The live program of a name, read from the database if need be; None if there is none.

        The database decides, since `remove`, `merge` or another connection may have changed it.
        """
        with self._database.held():
            program_id = storage.stored_ids(self._database, [name]).get(name)
            if program_id is None:
                return None
            if self._ids.get(name) != program_id:
                ir = StatementIR(self, name)
                storage.read(self._database, program_id, ir)
                self._live[name], self._ids[name] = ir, program_id
            return self._live[name]

    def _replace(self, programs: Sequence[StatementIR], removed: Sequence[str] = ()) -> None:
        """Store `programs` and remove those named in `removed`, in one transaction.

        A caller holds a copy of each callee, so callers are stored again too.
        """
        given = {ir.name: ir for ir in programs}

        @cache
        def find(name: str) -> StatementIR | None:
            return given[name] if name in given else self._find(name)

        with self._database.held():
            with self._database.transaction():
                storage.remove(self._database, removed)
                callers = self._database.column(query("statements.callers"), names=[*given, *removed])
                written = [ir for ir in map(find, dict.fromkeys([*given, *callers])) if ir is not None]
                ids = storage.write(self._database, written, Linker(find)) if written else {}
            for name in removed:
                self._live.pop(name, None)
                self._ids.pop(name, None)
            self._live |= given
            self._ids |= ids

    def _replace_capture(self, name: str, programs: Sequence[StatementIR]) -> None:
        """Store a capture's programs, and remove the subgraphs that only an earlier capture of that name had."""
        earlier = self._database.column(query("statements.subgraphs_of_capture"), name=name)
        self._replace(programs, sorted(set(earlier) - {ir.name for ir in programs}))

    @contextmanager
    def _changing(self, ir: StatementIR) -> Iterator[None]:
        """Wrap a change to `ir`, so that it is written before the database is next used."""
        if self._live.get(ir.name) is not ir:  # a copy, which is not stored
            yield
            return
        with self._database.deferring(self._write_changes):
            self._changed[ir.name] = ir
            yield

    def _write_changes(self) -> None:
        self._replace(list(self._changed.values()))
        self._changed.clear()

    def _free_inputs(self, ir: StatementIR) -> list[Symbol]:
        return storage.free_inputs(self._database, ir)

    def _program_of(self, ir: StatementIR) -> StoredProgram:
        """The stored form of `ir`. Raises if it is not stored, or has a call that cannot be resolved."""
        if self._find(ir.name) is not ir:
            raise NotFound(
                f"this {ir.name!r} is a copy, or was replaced or removed. Store it with `repo.statements.update`."
            )
        program_id = self._ids[ir.name]
        facts = schema.program_properties.c
        for problem in self._database.column(
            select(facts.value).where(facts.program_id == program_id, facts.name == UNRESOLVED_CALL)
        ):
            raise OpgraphError(problem)
        return self._open_program(program_id)
