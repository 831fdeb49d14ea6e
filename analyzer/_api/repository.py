"""`Repository`, the library's entry point. A method imports what only it needs, so no command pays for the others.

A method that is decorated with `as_frame` builds a `Table`, which its caller gets as a DataFrame.
"""

import os
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property, partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, Literal, ParamSpec, Self, TypeVar

from analyzer._ingest import moves
from analyzer._ingest.history import versions
from analyzer._model import archives
from analyzer._model.arguments import DEFAULT_RUN_SECONDS, DEFAULT_WAIT, Progress, listed
from analyzer._model.errors import OpgraphError
from analyzer._model.paths import PathLike, absolute
from analyzer._model.sizes import DimSizes, InputSizes, Sizes, byte_count
from analyzer._model.table import Table, as_frame, as_table
from analyzer._store import batched_views, kept_graphs, library
from analyzer._store.database import Database, Frames, Parameters, Rows, translated_errors

if TYPE_CHECKING:
    import pandas as pd
    import sqlalchemy
    from duckdb import DuckDBPyConnection

    from analyzer._analyses.gradients.saved_maps import GradientMaps
    from analyzer._analyses.history.labels import LabelPairs
    from analyzer._api.learning_check import Trace
    from analyzer._api.page import Report
    from analyzer._api.program import Program
    from analyzer._capture.recording.events import Observations
    from analyzer._capture.recording.tracer import Executor, Tracer
    from analyzer._capture.statements.ir import StatementIR
    from analyzer._capture.statements.named_programs import NamedPrograms
    from analyzer._model.rows import Graph
    from analyzer._running.comparison.shared_inputs import Feeds
    from analyzer._running.sample_inputs import Feed

    ProgramLike = Program | PathLike | int


_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def _as_one_step(
    method: "Callable[Concatenate[Repository, _Arguments], _Result]",
) -> "Callable[Concatenate[Repository, _Arguments], _Result]":
    """Decorates a method so that it holds the database throughout.

    No other thread gets between the method's statements, and what it stores is in the file when it returns.
    """

    @wraps(method)
    def held(self: "Repository", /, *arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Result:
        with self._database.held():
            return method(self, *arguments, **options)

    return held


class Repository:
    """One DuckDB file of programs. Opening it creates or upgrades it, unless it is `read_only`.

    Many processes can have a file open read-only, or one for writing. Threads may share a Repository, or open one each.

    - `wait` is how many seconds opening waits for its turn.
    - `exclusive=False` lets other processes in while the rules of an audit run.
    - `on_copy` sends all changes to a temporary copy of the file.
    - `cache` lets one that is `read_only` store the shapes and findings that it works out, if the file is free then.
    """

    def __init__(
        self,
        path: PathLike = "opgraph.duckdb",
        *,
        read_only: bool = False,
        wait: float = DEFAULT_WAIT,
        exclusive: bool = True,
        on_copy: bool = False,
        cache: bool = False,
    ) -> None:
        self._database = Database(path, read_only, wait, exclusive, on_copy, cache)
        if not read_only:
            moves.follow(self._database)
        if not (read_only and self._database.is_current):
            versions.record_missing(self._database)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Repository({self._database.path!r})"

    def close(self) -> None:
        archives.let_go()
        self._database.close()

    @property
    def is_current(self) -> bool:
        """Whether the file is this version's. An older one that is open read-only answers from an upgraded copy."""
        return self._database.is_current

    # Programs

    @as_frame
    @_as_one_step
    def ingest(
        self,
        *paths: PathLike | Iterable[PathLike],
        sync: bool = False,
        settings: PathLike | None = None,
        workers: int | None = None,
        progress: Progress | None = None,
    ) -> Table:
        """Store files and folders. Gives a row for each file: `path`, `status`, `program_id`, `name`, `error`.

        `status` is `stored`, `duplicate`, `unchanged`, `unreadable` or `other format`. `workers` defaults to all
        cores, and `progress` is called with the files done and the files to read.

        `attrs["gone"]` lists the files that were stored from these paths and are gone. With `sync` they are retired:
        only their history stays. `settings` is an `opgraph.toml`, which may say how many earlier graphs to keep.
        """
        from analyzer._analyses.defects import check_outdated
        from analyzer._analyses.weights.weight_scan import rescan_changed
        from analyzer._audit.settings import load_settings
        from analyzer._ingest.files import forget, forget_replaced, gone_from
        from analyzer._ingest.run import ingest, with_other_formats
        from analyzer._store import derived

        given = list(map(absolute, listed(paths)))
        kept_graphs.set_count(self._database, load_settings(settings).kept_graphs)
        present = [path for path in given if not sync or archives.exists(path) or not gone_from(self._database, [path])]
        statuses = ingest(self._database, present, workers, progress, hashes_weights=True)
        if (gone := gone_from(self._database, given)) and sync:
            forget(self._database, gone)
            versions.tidy(self._database)
        forget_replaced(self._database)
        rescan_changed(self._database, list(statuses))
        derived.keep(self._database, check_outdated(self._database, list(statuses)))
        files = self._database.table(library.query("files.with_programs")).where(lambda file: file["path"] in statuses)
        files = files.with_column("status", map(statuses.get, files.column("path")))
        return with_other_formats(files.select("path", "status", *files.columns[1:]), given).with_attrs(gone=gone)

    @_as_one_step
    def programs(self, where: "LabelPairs" = None) -> "pd.DataFrame":
        """The rows of `program_summary`. `where` chooses by labels, as for `audit`."""
        return self.sql(library.query("listings.summaries"), [self._labelled_programs(where)])

    def _labelled_programs(self, where: "LabelPairs") -> list[int] | None:
        from analyzer._analyses.history.labels import FileLabels

        if not where:
            return None
        matches = FileLabels(self._database).matcher(where)
        return [id_ for id_, path in self._database.all(library.query("listings.program_paths")) if matches(path)]

    @_as_one_step
    def _rows_about(self, program_id: int, sql: str, *more: object) -> Rows:
        """Runs one of our queries, whose first parameter is a program that may be an earlier version."""
        with kept_graphs.including(self._database, [program_id]).untrusted(sql, [program_id, *more]) as results:
            return next(Rows([column[0] for column in result.description], result.fetchall()) for result in results)

    @_as_one_step
    def program(self, program: "ProgramLike") -> "Program":
        """Get a program by file, stored name, model, `MODEL@VERSION`, hash prefix or id.

        A file or a name means what the file holds now, which is stored first if it has changed. If the file is gone,
        the stored program answers, with a `StaleWarning`.
        """
        from analyzer._analyses.program_selection import find
        from analyzer._api.program import Program
        from analyzer._handles.program import load_program
        from analyzer._ingest.files import warn_if_stale

        found = find(self._database, program)
        if isinstance(program, str | os.PathLike):
            warn_if_stale(self._database, found.program_id, found.path, is_refreshed=found.is_by_name)
        database = kept_graphs.including(self._database, [found.program_id])
        return load_program(Program, database, found.program_id, found.path)

    @as_frame
    @_as_one_step
    def remove(self, *programs: "ProgramLike") -> Table:
        """Forget models, versions, files, folders or programs; nothing on disk is touched. Gives what was removed.

        A path or a model's name forgets all its versions, with their graphs, labels, runs and saved findings. A hash or
        an id forgets that program with all its files.
        """
        from analyzer._analyses.program_selection import find
        from analyzer._ingest.removal import remove

        given = [p if isinstance(p, str | os.PathLike) else find(self._database, p).program_id for p in programs]
        return remove(self._database, given)

    # Models over time

    @as_frame
    @_as_one_step
    def history(self, model: PathLike | None = None) -> Table:
        """A row for each version that was stored of a model, of those in a folder, or of all: the view `history`.

        It also counts the MACs that no audit has counted yet.
        """
        from analyzer._analyses.history.version_list import history

        return history(self._database, None if model is None else os.fspath(model))

    @as_frame
    @_as_one_step
    def label(self, model: "PathLike | pd.DataFrame", labels: "LabelPairs" = None, /, **more: object) -> Table:
        """Label `MODEL` or `MODEL@VERSION`, as in `label("ranker", team="search")`. Gives its rows of `labels`.

        An empty value or None removes a label. In place of a model, give a DataFrame or a CSV file with a column
        `model`, optionally `version`, and either `key` and `value` or a column for each key.
        """
        from analyzer._analyses.history import labels as labelling

        stated = [*labelling.pairs(labels), *labelling.pairs(more)]
        if isinstance(model, str | os.PathLike) and not os.fspath(model).lower().endswith((".csv", ".tsv")):
            name = os.fspath(model)
            return labelling.give(self._database, [labelling.Label(name, *pair) for pair in stated], [name])
        if stated:
            raise OpgraphError("give either a model and its labels, or a table of labels.")
        if isinstance(model, str | os.PathLike):
            return labelling.give(self._database, labelling.of_csv(model))
        rows = model.to_numpy(object, na_value=None).tolist()  # type: ignore[arg-type]
        return labelling.give(self._database, labelling.of_table(model.columns, rows, "the DataFrame"))

    # Questions

    @_as_one_step
    def sql(self, query: str, parameters: Parameters = None, *, tables: Frames = None) -> "pd.DataFrame":
        """Run a query that only reads. `parameters` fill its `?` or `$name` placeholders.

        Of several statements the last query answers. Earlier ones may make TEMP objects and set variables for it.
        `tables` has DataFrames or Arrow tables by name, which this query alone can read as tables.
        """
        with self._results(query, parameters, tables) as results:
            return [result.df() for result in results][-1]

    @_as_one_step
    def rows(self, query: str, parameters: Parameters = None, *, tables: Frames = None) -> Rows:
        """Like `sql`, but as plain tuples, and without importing pandas."""
        with self._results(query, parameters, tables) as results:
            return [Rows([column[0] for column in result.description], result.fetchall()) for result in results][-1]

    def stream(
        self, query: str, parameters: Parameters = None, *, tables: Frames = None
    ) -> Generator[tuple[list[str], Iterator[tuple[Any, ...]]], None, None]:
        """The columns and the rows of each query in turn. Rows are fetched as they are read, so any number will do."""

        def fetched(result: Any) -> Iterator[tuple[Any, ...]]:
            with translated_errors():
                while rows := result.fetchmany(10_000):
                    yield from rows

        with self._results(query, parameters, tables) as results:
            for result in results:
                yield [column[0] for column in result.description], fetched(result)

    def _results(
        self, query: str, parameters: Parameters, tables: Frames
    ) -> "AbstractContextManager[Iterator[DuckDBPyConnection]]":
        """Runs a user's statements, and gives the result of each query among them."""
        return self._database.untrusted(
            query, parameters, tables, partial(batched_views.prepare, self._database, query)
        )

    def engine(self) -> "sqlalchemy.Engine":
        """A SQLAlchemy engine on this database, for as long as it is open. It can write unless that is read-only.

        `analyzer.schema` has the tables, for Core statements.
        """
        from analyzer._store.engine import over

        return over(self._database.cursor, self._database.checkpoint, self._database.read_only)

    @as_frame
    @_as_one_step
    def diff(self, old: "ProgramLike", new: "ProgramLike", *, weights: bool = False) -> Table:
        """A row for each difference in structure, and none if there is none.

        The columns are `subject` (`input`, `output`, `parameter`, `op` or `value`), `change` (`added`, `removed` or
        `changed`), `name`, `property`, `old`, `new`, `location`, `old_op_id`, `op_id` and `value_id`. In `attrs`,
        `summary` groups like changes, and `not_compared` names what was left out. With `weights`, each tensor whose
        numbers differ has a row too, with its `largest_change` and `relative_change`.

        As `old`, a stored name means the program that was stored, even if its file has a new export by now.
        """
        from analyzer._analyses.comparison.diff import differences

        return differences(self._database, old, new, weights)

    @as_frame
    @_as_one_step
    def similar(self, program: "ProgramLike | None" = None) -> Table:
        """A row for each ordered pair of stored programs that is alike, in any formats; or for those of one program.

        Columns: `program_id`, `other_program_id`, `similarity`, `contained` (the share of the first that is in the
        other), `program` and `other_program`.
        """
        from analyzer._analyses.comparison import zoo

        return zoo.similar(self._database, program)

    @as_frame
    @_as_one_step
    def families(self) -> Table:
        """Group the stored programs into families of similar ones.

        A row for each family: `family`, `programs`, `formats`, `names`, `backbones` and `program_ids`.
        """
        from analyzer._analyses.comparison import zoo

        return zoo.families(self._database)

    @as_frame
    @_as_one_step
    def lineage(self, *, progress: Progress | None = None) -> Table:
        """Scan the weights of all stored files, and give the rows of `shared_weights`.

        `attrs["repeated_bytes"]` is what storing each tensor once would save, and `attrs["unread"]` has the files whose
        weights could not be read.
        """
        from analyzer._analyses.comparison import zoo

        return zoo.lineage(self._database, progress)

    @as_frame
    @_as_one_step
    def cost(
        self,
        *programs: "ProgramLike | Iterable[ProgramLike]",
        inputs: InputSizes = None,
        dims: DimSizes = None,
        by: Literal["program", "layer", "op"] = "program",
        progress: Progress | None = None,
    ) -> Table:
        """A row for each file, layer or live op: `macs`, `parameters`, `weight_bytes`, `peak_bytes`, `uncounted_ops`.

        `programs` are as for `audit`, and the sizes as for `Program.shapes`. While `macs` depends on an open dimension
        it is missing, and `formula` has it. `attrs` has `notes`, and the errors of the `unreadable` files.
        """
        from analyzer._analyses import program_selection
        from analyzer._analyses.shapes.questions import costs

        sizes, database = Sizes.of(inputs, dims), self._database
        scope = (
            program_selection.named(database, listed(programs), progress=progress)
            if programs
            else program_selection.everything(database)
        )
        database = kept_graphs.including(database, [item.program_id for item in scope.audited])
        return costs(database, scope.audited, sizes, by, progress).with_attrs(unreadable=scope.unreadable)

    @property
    def gradient_maps(self) -> "GradientMaps":
        """The saved gradient maps, by name."""
        from analyzer._analyses.gradients.saved_maps import GradientMaps

        return GradientMaps(self._database, self.program)

    # Runs

    @as_frame
    @_as_one_step
    def run(
        self,
        program: "ProgramLike",
        feed: "Feed" = None,
        *,
        inputs: InputSizes = None,
        dims: DimSizes = None,
        by: Literal["tensor", "op", "layer"] = "tensor",
        provider: str | None = None,
        max_seconds: float = DEFAULT_RUN_SECONDS,
        max_memory: int | str | None = None,
    ) -> Table:
        """Run a saved model with its real runtime, in a child process, and store what happened.

        Gives a row for each tensor: `name`, `op_type`, `layer`, `dtype`, `shape`, `minimum`, `maximum`, `nan_count`,
        `inf_count` and more, and `is_origin` where a NaN or an infinity that harms an output is born. By `op` or
        `layer`, a row has `seconds` and `macs`. `attrs` has the id of the `run`, its `runtime`, `sizes` and `seconds`,
        the rows of its `outputs`, `origins` and `layers`, and `notes`.

        `feed` is a dict or an `.npz` file with an array for each input. Without one, the inputs are seeded, at sizes as
        for `Program.shapes`. `provider` is one of onnxruntime's. `max_memory` is in bytes, or a size such as `4GB`.
        """
        from analyzer._running import observed_run, run_answers
        from analyzer._running.runtime_process import Limits
        from analyzer._saving.original import Original

        run_answers.check_by(by)
        limits = Limits(max_seconds, None if max_memory is None else byte_count(max_memory)).checked()
        self._database.require_writable()
        original = Original(self._database, self.program(program))
        run = observed_run.run_and_store(original, observed_run.Request(Sizes.of(inputs, dims), feed, provider, limits))
        return run_answers.answer(self._database, original.program.program_id, run, by)

    @as_frame
    @_as_one_step
    def compare(
        self,
        old: Any,
        new: Any,
        feed: "Feeds" = None,
        *,
        inputs: InputSizes = None,
        dims: DimSizes = None,
        rtol: float | None = None,
        atol: float | None = None,
        min_cosine: float | None = None,
        python: Mapping[str, PathLike] | None = None,
        output: PathLike | None = None,
        by: Literal["tensor", "layer"] = "tensor",
        max_seconds: float = DEFAULT_RUN_SECONDS,
        max_memory: int | str | None = None,
    ) -> Table:
        """Run two programs or live models on the same inputs, find where they part, and store the errors.

        Gives a row for each pair of tensors: their names `old` and `new`, the old one's `op_type` and `layer`, the
        relative `error` as they ran, the `own_error` of the ops since the pairs before, and `is_origin` where that is
        more than the precision explains. By `layer`, a row has `own_error`, `old_seconds` and `new_seconds`. `attrs`
        has whether the models `agree`, the rows of the `outputs`, `origins`, `inputs` and `layers`, the share of each
        model that was `paired`, and a `summary` in words. It raises if nothing could be compared.

        `feed` and the sizes are as for `run`. A feed may be a list, or have several samples along its first axis. At
        one precision, outputs must agree within `rtol` and `atol`; across precisions, their cosine must reach
        `min_cosine`, and there may be no origin. `python` has another interpreter for `"old"` or `"new"`. `output` is
        a new folder for the smallest reproduction of the first origin.
        """
        from analyzer._running.agreement import Tolerance
        from analyzer._running.comparison.request import Request, interpreters
        from analyzer._running.comparison.verdict import Criteria
        from analyzer._running.comparison.whole_comparison import compare
        from analyzer._running.runtime_process import Limits
        from analyzer._saving.original import Original

        limits = Limits(max_seconds, None if max_memory is None else byte_count(max_memory))
        criteria, folder = Criteria(Tolerance(rtol, atol), min_cosine), Path(output).expanduser() if output else None
        request = Request(Sizes.of(inputs, dims), feed, criteria, interpreters(python), limits, folder, by).checked()
        self._database.require_writable()
        models = [
            each if callable(each) else Original(self._database, self.program(each))  # a live model can be called
            for each in (old, new)
        ]
        return compare(self._database, models, request)

    @as_frame
    @_as_one_step
    def remove_runs(self, *runs: PathLike) -> Table:
        """Forget runs and comparisons by their ids, or all those of a model, a version, a trace, a file or a folder.

        Gives a row for each: `run`, `model`, `version`, `ran_at`.
        """
        from analyzer._store.runs import remove_named

        return remove_named(self._database, runs)

    # Audits

    @as_frame
    @_as_one_step
    def audit(
        self,
        *programs: "ProgramLike | Iterable[ProgramLike] | pd.DataFrame",
        select: str | Iterable[str] = (),
        ignore: str | Iterable[str] = (),
        rules: PathLike | Iterable[PathLike] = (),
        target: PathLike | Iterable[PathLike] | None = None,
        against: "ProgramLike | None" = None,
        ranks: bool = False,
        loss: str | Iterable[str] = (),
        inputs: InputSizes = None,
        dims: DimSizes = None,
        baseline: "PathLike | pd.DataFrame | None" = None,
        save: str | Literal[False] | None = None,
        settings: PathLike | None = None,
        accepted: bool = False,
        where: "LabelPairs" = None,
        group_by: str | None = None,
        progress: Progress | None = None,
    ) -> Table:
        """Run the rules. Gives a row for each finding in each file, worst first.

        `programs` are files and folders (which are stored first), stored programs, or a frame with a `path` or
        `program_id` column, such as the one that `ingest` gives. With none, all stored files are audited as they are
        now.

        `select` and `ignore` take rule ids or glob patterns, and `rules` folders or files with more rules. `target` is
        a built-in name, the path of an op list, or several of them. `against` is the earlier program for
        `export-drift`, a folder of them, or `"previous"` for the version before of each model.
        With `ranks`, the programs are also checked against each other, as the
        ranks of one job in that order.

        `loss` names the values that the rules on gradients start from, in place of a program's own.
        With `inputs` and `dims`, as for `Program.shapes`, what fails at those sizes is an error too.

        Only findings that `baseline` lacks are given. It is a saved audit's name, a frame, or a file that the command
        wrote. Findings go into the `findings` table under the name `save`, or under `last` if it is None and the
        repository can be written. The frame's `attrs` has the `program_ids`, `paths` and `rules` that were covered, the
        errors of the `unreadable` files, the models in `other_formats` that were not audited, the other `inputs` that
        were read, and how many findings were `in_baseline`.

        `settings` is an `opgraph.toml`, over which the other arguments win. With `accepted`, the findings that the
        baseline or a waiver accepts are given too, and the column `accepted_by` says which.

        `where` chooses files by their labels, as in `{"team": "search"}`; several values of one key are alternatives.
        With the key of a label as `group_by`, `attrs["groups"]` has each file's value, and the report groups by it.
        """
        from analyzer._audit.options import Options
        from analyzer._audit.outcome import Review
        from analyzer._audit.settings import load_settings
        from analyzer._audit.whole_audit import audit

        if any(program is None for program in programs):
            raise OpgraphError("None names nothing to audit. Give no argument to audit all that is stored.")
        options = Options(
            listed(select), listed(ignore), listed(rules), listed(target), against, listed(loss), Sizes.of(inputs, dims)
        )._replace(ranks=ranks)
        if save is None and self._database.read_only:
            save = False
        review = Review(load_settings(settings), baseline, save, accepted, where, group_by, is_recorded=True)
        return audit(self._database, listed(programs) if programs else None, options, review, progress)

    def fixable(self, findings: "pd.DataFrame") -> "pd.DataFrame":
        """Those of an audit's findings that `Program.edit(fix=RULE)` would mend. Nothing is written."""
        return findings.loc[self._are_fixable(Table.of_frame(findings))]

    @_as_one_step
    def _are_fixable(self, findings: Table) -> list[bool]:
        from analyzer._edit.offers import mendable

        return mendable(self._database, findings)

    @as_frame
    def rules(self, *folders: PathLike) -> Table:
        """A row for each rule, built in or in the `folders`.

        Columns: `rule`, `severity`, `precision`, `title`, `remedy`, `description`, `needs`, `path`, `fix`
        and `fix_changes`.
        """
        from analyzer._audit.rules import listing

        return listing(folders)

    @_as_one_step
    def report(
        self,
        findings: "pd.DataFrame | Table | Program | None" = None,
        *,
        programs: "pd.DataFrame | Iterable[ProgramLike] | None" = None,
        rules: "pd.DataFrame | Table | None" = None,
        title: str | None = None,
        notes: bool = False,
    ) -> "Report":
        """A web page of the `findings` that `audit` gave; by default, those of all stored programs.

        `programs` says what was audited, so that the page can count the programs without findings: some programs, or
        the frame that `ingest` gave, whose unreadable files are then listed. By default it is those that
        `findings.attrs` names, or else all. `rules` is the frame that `Repository.rules` gives, if the audit had rules
        of your own. With `notes`, an audit of all rules has its notes listed too.

        Given what `run` or `compare` returned, or the program of a trace, it is the page of that.
        """
        from analyzer._api import report, run_report
        from analyzer._api.program import Program

        if isinstance(findings, Program):
            return run_report.of_trace(self._database, findings, title)
        if findings is None:
            findings = as_table(self.audit)() if programs is None else as_table(self.audit)(programs)
        if "run" in findings.attrs:
            build = run_report.of_comparison if "agree" in findings.attrs else run_report.of_run
            return build(self._database, Table.of_frame(findings).attrs, title)
        rules = as_table(self.rules)() if rules is None else rules
        database = kept_graphs.including(self._database, findings.attrs.get("program_ids", ()))
        shown = report.Shown(Table.of_frame(rules), programs, title or "Model audit", notes)
        return report.build(database, Table.of_frame(findings), shown)

    # Live models

    def tracer(self, name: str, executor: "Executor | None" = None, *, framework: str = "paddle") -> "Tracer":
        """Record ops one by one with `trace_op`, in a `with` block.

        The ops are those of the `framework`, which need not be installed. With an executor, such as
        `PaddleExecutor()`, each op is also run.
        """
        from analyzer._capture import registry
        from analyzer._capture.recording.trace_storage import store_trace
        from analyzer._capture.recording.tracer import Tracer, check_name

        def store(graph: "Graph", observations: "Observations") -> "Program":
            return self.program(store_trace(self._database, name, graph, observations, framework))

        check_name(name, "a trace")
        self._database.require_writable()
        return Tracer(name, registry.named(framework), store, executor)

    def trace(self, name: str, model: Any = None, *, framework: str | None = None) -> "Trace":
        """Record each op that a framework runs in a `with` block, and store them as a program at its end.

        `model` is a `torch.nn.Module` or a `paddle.nn.Layer`, which gives parameters and layers their names. Without
        one, the `framework` is by default the one that is imported. If the block raises, the trace is stored all the
        same, and an error of the backward pass gets a note that explains it.
        """
        from analyzer._api.learning_check import Trace
        from analyzer._capture import registry

        traced = registry.to_trace(model, framework)
        return Trace(self._database, traced, self.tracer(name, framework=traced.name), model)

    @cached_property
    def statements(self) -> "NamedPrograms":
        """The statement programs by name, with `create`, `update`, `clear` and `runtime_cache`."""
        from analyzer._capture.statements.named_programs import NamedPrograms

        return NamedPrograms(self._database, self.program)

    @contextmanager
    def capture_statements(self, name: str, *, min_graph_size: int | None = 0) -> Iterator["StatementIR"]:
        """Store each subgraph that `paddle.jit.to_static(..., full_graph=False)` runs in the block.

        They become the statement programs `name/0`, `name/1` and so on. The program `name`, which `as` gives and the
        end of the block fills, calls them in the order that they ran. The views `subgraphs` and `graph_breaks` show
        where the model breaks. Paddle runs a subgraph eagerly, and so unseen, if it is smaller than `min_graph_size`;
        None leaves Paddle's own threshold. If the block raises, nothing is stored.
        """
        from analyzer._capture.paddle.sot import watch
        from analyzer._capture.statements.capture import Capture

        capture = Capture(self.statements, name)
        self._database.require_writable()
        with watch(capture, min_graph_size):
            yield capture.whole
        self.statements._replace_capture(name, capture.finish())

    # The whole database

    @as_frame
    @_as_one_step
    def check(self) -> Table:
        """Verify the database's integrity. Gives a row for each problem: `program_id`, `problem`.

        Damaged bytes raise DatabaseError.
        """
        from analyzer._store.integrity import problems

        return problems(self._database)

    def compact(self) -> int:
        """Rewrite the file without the space that removed rows have left, and give the bytes that this saved.

        Other processes wait meanwhile. No `stream()` or `engine()` may be in use.
        """
        return self._database.compact()

    @as_frame
    def merge(
        self, *databases: "PathLike | Repository | Iterable[PathLike | Repository]", progress: Progress | None = None
    ) -> Table:
        """Add all that other databases hold. A folder, such as one of shards, stands for its `.duckdb` files.

        Each is added whole or not at all, and is never changed. Gives a row for each: `database`, `added` and
        `duplicate` (counts of programs), and `notes` on what could not be carried over.
        """
        from analyzer._ingest.history.merged_history import joining_history
        from analyzer._store.database_merge import merge

        sources = [given._database if isinstance(given, Repository) else given for given in listed(databases)]
        return merge(self._database, sources, joining_history, progress)

    @as_frame
    @_as_one_step
    def export(self, folder: PathLike, *, tables: str | Iterable[str] = ()) -> Table:
        """Write `folder/NAME.parquet` for each of opgraph's tables, or for the named tables and views.

        Gives a row for each: `table`, `path`, `rows`.
        """
        from analyzer._store.parquet_export import export

        return export(self._database, folder, listed(tables))
