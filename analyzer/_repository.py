"""The library's front door."""

import os
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from analyzer._audit import api as audit_api
from analyzer._diff import api as diff_api
from analyzer._drawing import api as drawing_api
from analyzer._errors import UnreadableFile
from analyzer._gradient_maps import api as gradient_maps_api
from analyzer._lookup import program_id_named
from analyzer._paddle_zlib import refuse_rather_than_crash
from analyzer._program import Program, load_program
from analyzer._scale import api as scale_api
from analyzer._statements import api as statements_api
from analyzer._store import opening
from analyzer._store.database import Database, Parameters, Rows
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
        """By file (stored on first use, and again when it has changed), stored name, hash prefix or id."""
        if isinstance(program, Program):
            return program if program._database is self._database else self.program(program.sha256)
        if hasattr(program, "__index__"):
            return load_program(self._database, program.__index__())
        from analyzer._ingest.finding import absolute

        text = os.fspath(program)
        path = str(absolute(text))
        if Path(path).is_file():
            from analyzer._ingest.run import ingest

            ingest(self._database, [path])
        for program_id, error in self._database.all(
            "SELECT program_id, error FROM main.files WHERE path = $path", path=path
        ):
            if error:
                raise UnreadableFile(error)
            return load_program(self._database, program_id, path)
        return load_program(self._database, program_id_named(self._database, text))

    def check(self) -> "pd.DataFrame":
        """A row for each broken rule of the store: `program_id`, `problem`. Damaged bytes raise DatabaseError."""
        from analyzer._store.integrity import problems

        return problems(self._database)

    def remove(self, *programs: ProgramLike) -> "pd.DataFrame":
        """Forget programs, with all their files' rows; no file on disk is touched. Gives what was removed.

        The path of an unreadable file forgets that row.
        """
        from analyzer._ingest.finding import absolute
        from analyzer._store.programs import remove_programs

        stored = dict(self._database.all("SELECT path, program_id FROM main.files"))
        program_ids: list[int] = []
        paths = []
        for program in programs:
            path = str(absolute(program)) if isinstance(program, str | os.PathLike) else None
            if path in stored:
                paths.append(path)
                program_ids += filter(None, [stored[path]])
            elif isinstance(program, str | os.PathLike):
                program_ids.append(program_id_named(self._database, os.fspath(program)))
            else:
                program_ids.append(self.program(program).program_id)
        with self._database.transaction():
            removed = self._database.frame(
                "SELECT program_id, name, sha256, path FROM main.programs FULL JOIN main.files USING (program_id) "
                "WHERE list_contains($ids, program_id) OR list_contains($paths, path) ORDER BY ALL",
                ids=program_ids,
                paths=paths,
            )
            self._database.execute("DELETE FROM main.files WHERE list_contains($paths, path)", paths=paths)
            remove_programs(self._database, program_ids)
        return removed
