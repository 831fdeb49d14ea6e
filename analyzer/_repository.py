"""The library's front door."""

import operator
import os
from collections.abc import Callable, Collection, Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Self

from analyzer._audit import api as audit_api
from analyzer._diff import api as diff_api
from analyzer._drawing import api as drawing_api
from analyzer._errors import NotFound
from analyzer._gradient_maps import api as gradient_maps_api
from analyzer._lookup import Found, find_program, program_id_named
from analyzer._paddle_zlib import refuse_rather_than_crash
from analyzer._paths import absolute
from analyzer._program import Program, load_program
from analyzer._scale import api as scale_api
from analyzer._statements import api as statements_api
from analyzer._store import opening
from analyzer._store.database import Database, Parameters, Rows
from analyzer._text import storable
from analyzer._tracing import api as tracing_api

if TYPE_CHECKING:
    import pandas as pd

PathLike = str | os.PathLike[str]
ProgramLike = Program | PathLike | int


class Repository:
    """One DuckDB file of programs. Opening it creates or upgrades it, unless it is `read_only`.

    Many processes can have a file open read-only, or one for writing.
    """

    def __init__(self, path: PathLike = "opgraph.duckdb", *, read_only: bool = False) -> None:
        refuse_rather_than_crash()
        self._database = Database(path, read_only)
        if not read_only:
            from analyzer._ingest import moves

            moves.follow(self._database)

    # Each of these is written, and documented, beside the code that answers it.
    gradient_maps = property(gradient_maps_api.gradient_maps)
    tracer = tracing_api.tracer
    trace = tracing_api.trace
    statements = cached_property(statements_api.statements)
    capture_statements = statements_api.capture_statements
    audit = audit_api.audit
    rules = audit_api.rules
    diff = diff_api.diff
    report = drawing_api.report
    merge = scale_api.merge
    export = scale_api.export

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Repository({self._database.path!r})"

    def close(self) -> None:
        self._database.close()

    @property
    def is_current(self) -> bool:
        """Whether the stored SQL library is this version's. Only a read-only repository can be behind."""
        return opening.is_current(self._database.connection)

    def ingest(
        self,
        *paths: PathLike | Iterable[PathLike],
        workers: int | None = None,
        progress: Callable[[int, int], None] | None = None,
    ) -> "pd.DataFrame":
        """Store files and folders. Gives a row for each file: `path`, `status`, `program_id`, `name`, `error`.

        `status` is `stored`, `duplicate`, `unchanged` or `unreadable`. `workers` defaults to all cores, and
        `progress` is called with the files done and the files to read.
        """
        from analyzer._ingest.run import ingest

        listed = [path for given in paths for path in ([given] if isinstance(given, str | os.PathLike) else given)]
        statuses = ingest(self._database, listed, workers, progress)
        frame = self._database.frame(
            "SELECT path, program_id, name, error FROM main.files LEFT JOIN main.programs USING (program_id) "
            "ORDER BY path"
        )
        frame.insert(1, "status", frame["path"].map(statuses))
        return frame[frame["status"].notna()].reset_index(drop=True)

    def sql(self, query: str, parameters: Parameters = None) -> "pd.DataFrame":
        """Run a query that only reads. `parameters` fill its `?` or `$name` placeholders."""
        with self._database.untrusted(query, parameters) as result:
            return result.df()

    def rows(self, query: str, parameters: Parameters = None) -> Rows:
        """Like `sql`, but as plain tuples, and without importing pandas."""
        with self._database.untrusted(query, parameters) as result:
            return Rows([column[0] for column in result.description], result.fetchall())

    def programs(self) -> "pd.DataFrame":
        """The rows of `program_summary`."""
        return self._database.frame("FROM main.program_summary ORDER BY program_id")

    def program(self, program: ProgramLike) -> Program:
        """By file, stored name, hash prefix or id.

        A file or a name means what the file holds now, which is stored first if it has changed. If the file is gone,
        the stored program answers, with a `StaleWarning`.
        """
        from analyzer._ingest.files import warn_if_stale

        found = self._find(program)
        if isinstance(program, str | os.PathLike):
            warn_if_stale(self._database, found.program_id, found.path, is_refreshed=found.is_by_name)
        return load_program(self._database, found.program_id, found.path)

    def _find(self, program: ProgramLike, keep: Collection[int] = (), as_stored: bool = False) -> Found:
        if isinstance(program, str | os.PathLike):
            return find_program(self._database, os.fspath(program), keep, as_stored)
        if not isinstance(program, Program):
            return Found(load_program(self._database, operator.index(program)).program_id)
        held = self._database.column("SELECT program_id FROM main.programs WHERE sha256 = $hash", hash=program.sha256)
        if not held:
            raise NotFound(f"{program.name} is not in {self._database.path}: it was removed, replaced or never stored.")
        return Found(held[0], program.path if program._database is self._database else None)

    def check(self) -> "pd.DataFrame":
        """A row for each broken rule of the store: `program_id`, `problem`. Damaged bytes raise DatabaseError."""
        from analyzer._store.integrity import problems

        return problems(self._database)

    def remove(self, *programs: ProgramLike) -> "pd.DataFrame":
        """Forget programs or files; nothing on disk is touched. Gives what was removed.

        A name, hash or id forgets the program with all its files. A path forgets that file, and its program unless
        another file holds it.
        """
        from analyzer._ingest.files import forget
        from analyzer._store.programs import remove_programs

        stored = set(self._database.column("SELECT path FROM main.files"))
        program_ids, paths = [], []
        for program in programs:
            if not isinstance(program, str | os.PathLike):
                program_ids.append(self._find(program).program_id)
            elif (path := storable(absolute(program))) in stored:
                paths.append(path)
            else:
                program_ids.append(program_id_named(self._database, os.fspath(program)))
        with self._database.transaction():
            removed = self._database.frame(
                "SELECT program_id, name, sha256, path FROM main.programs FULL JOIN main.files USING (program_id) "
                "WHERE list_contains($ids, program_id) OR list_contains($paths, path) ORDER BY ALL",
                ids=program_ids,
                paths=paths,
            )
            forget(self._database, paths)
            remove_programs(self._database, program_ids)
        return removed
