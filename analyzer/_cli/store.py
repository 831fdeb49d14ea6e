"""The commands that fill the database and look into it."""

import os
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path

import click

from analyzer._cli.options import (
    config_option,
    db_option,
    format_option,
    open_for_reading,
    open_for_writing,
    open_program,
    program_argument,
    progress_bar,
    settings_file,
    wait_option,
    where_option,
)
from analyzer._cli.scale import open_shards, scheduler_option
from analyzer._model.errors import OpgraphError
from analyzer._model.table import Table, as_table
from analyzer._model.text import counted
from analyzer._model.text_files import decoded, read_text
from analyzer._present import schema_listing
from analyzer._present.tables import Format, print_results, print_rows, print_table, say
from analyzer._present.text import byte_size


@click.command
@click.argument(
    "paths", type=Path, nargs=-1, required=True, metavar="PATH...", help="Program files, or folders to search."
)
@click.option("--sync", is_flag=True, help="Retire the files that were stored from these paths and are gone.")
@config_option
@click.option("--workers", type=click.IntRange(min=1), help="Reading processes. [default: all cores]")
@scheduler_option
@db_option
@wait_option
@format_option
def ingest(
    paths: tuple[Path, ...],
    sync: bool,
    config: Path | None,
    workers: int | None,
    scheduler: str | None,
    db: Path,
    wait: float,
    format: Format,
) -> None:
    """Store files and folders.

    Example: opgraph ingest models/
    """
    if scheduler is not None:
        if workers:
            raise OpgraphError("--workers counts this machine's processes, so it does not go with --scheduler.")
        if sync:
            raise OpgraphError("shards keep no history, so --sync does not go with --scheduler.")
        with open_shards(db, scheduler) as shards, progress_bar("Reading") as progress:
            files = as_table(shards.ingest)(paths, progress=progress)
    else:
        with open_for_writing(db, wait) as repository, progress_bar("Reading") as progress:
            files = as_table(repository.ingest)(
                paths, sync=sync, settings=settings_file(config), workers=workers, progress=progress
            )
    if format != Format.table:
        print_table(files, format)
    status = report_ingest(files)
    if gone := counted(len(files.attrs["gone"]), "stored file") if files.attrs.get("gone") else "":
        say(
            f"Gone, and retired: {gone}."
            if sync
            else f"Gone: {gone}. --sync retires what is gone, and keeps its history."
        )
    sys.exit(status)


def report_ingest(files: Table) -> int:
    """Say what became of the files, and give the exit status."""
    errors = [file["error"] for file in files.rows if file["status"] == "unreadable"]
    say(*(f"error: {error}" for error in errors))
    counts = ", ".join(f"{count:,} {status}" for status, count in Counter(files.column("status")).most_common())
    say(f"{counted(len(files.rows), 'file')}: {counts}." if counts else "No program files found.")
    return int(bool(errors))


@click.command
@click.option("--unreadable", is_flag=True, help="List unreadable files instead.")
@where_option
@db_option
@wait_option
@format_option
def ls(unreadable: bool, where: tuple[str, ...], db: Path, wait: float, format: Format) -> None:
    """List the stored programs.

    Example: opgraph ls --format csv
    """
    from analyzer._api import listings

    if unreadable and where:
        raise OpgraphError("--unreadable lists files that hold no model, so it does not go with --where.")
    with open_for_reading(db, wait) as repository:
        rows = (
            listings.unreadable_files(repository)
            if unreadable
            else listings.programs(repository, format == Format.table, where)
        )
    print_rows(*rows, format)


@click.command
@program_argument
@click.argument("op", required=False, help="An op, as a finding prints it: 'op 6'.")
@click.option("--ops", is_flag=True, help="List its ops.")
@click.option("--values", is_flag=True, help="List its values.")
@click.option("--name", default="*", metavar="GLOB", help="List the values with such a name.")
@click.option("--layer", default="*", metavar="GLOB", help="List the values made in such a layer.")
@click.option("--op-type", default="*", metavar="GLOB", help="List the values made by such ops.")
@db_option
@wait_option
@format_option
def show(
    program: str,
    op: str | None,
    ops: bool,
    values: bool,
    name: str,
    layer: str,
    op_type: str,
    db: Path,
    wait: float,
    format: Format,
) -> None:
    """Describe one program or one op, list its ops, or find its values.

    Example: opgraph show det/inference.json --layer Backbone --op-type relu
    """
    from analyzer._api import listings

    finds_values = values or {name, layer, op_type} != {"*"}
    if ops and finds_values:
        raise OpgraphError("--ops lists all ops. --values, --name, --layer and --op-type find values, without it.")
    with open_program(db, wait, program) as (repository, found):
        if op is not None:
            print_rows(*listings.op_facts(repository, found.op(op)), format)
        elif ops:
            print_rows(*listings.ops(repository, found), format)
        elif finds_values:
            print_table(as_table(found.find_values)(name=name, layer=layer, op_type=op_type), format)
        else:
            columns, rows = listings.summary(repository, found)
            if format != Format.table:
                print_rows(columns, rows, format)
                return
            print_rows(["property", "value"], list(zip(columns, rows[0], strict=True)), format)
            print()
            print_rows(*listings.interface(repository, found), format)
            if limits := found.accepted_sizes():
                print()
                print_rows(["sizes that it accepts"], [(limit,) for limit in limits], format)


@click.command
@click.argument("name", required=False, help="A table, view or macro to describe.")
@db_option
@wait_option
@format_option
def schema(name: str | None, db: Path, wait: float, format: Format) -> None:
    """List the tables, views and macros, or describe one.

    Example: opgraph schema ssa_values
    """
    from analyzer._api import listings

    with open_for_reading(db, wait) if db.exists() else open_for_writing(Path(":memory:"), wait) as repository:
        if name is None:
            objects = listings.objects(repository)
            schema_listing.print_overview(objects.rows) if format == Format.table else print_rows(*objects, format)
            return
        about, columns = listings.described(repository, name)
        schema_listing.print_entry(about, columns.rows) if format == Format.table else print_rows(*columns, format)


@click.command
@click.argument("query", default="-", help="Queries that only read, a file of them, or - for standard input.")
@click.option("--param", multiple=True, metavar="NAME=TEXT", help="The text for $NAME in the queries. Repeatable.")
@scheduler_option
@click.option("--combine", metavar="QUERY", help="With --scheduler: a final query over the table `results`.")
@db_option
@wait_option
@format_option
def sql(
    query: str,
    param: tuple[str, ...],
    scheduler: str | None,
    combine: str | None,
    db: Path,
    wait: float,
    format: Format,
) -> None:
    """Run read-only SQL.

    Example: opgraph sql "SELECT kind, count(*) FROM ops GROUP BY ALL"
    """
    query = _text_of(query)
    if stray := [given for given in param if "=" not in given]:
        raise OpgraphError(f"--param takes NAME=TEXT, not {stray[0]!r}.")
    parameters = dict(given.split("=", 1) for given in param) if param else None
    if scheduler is not None:
        with open_shards(db, scheduler) as shards:
            print_rows(*shards.rows(query, parameters, combine=combine), format)
    elif combine is not None:
        raise OpgraphError("--combine joins the results of shards, so it needs --scheduler.")
    else:
        with open_for_reading(db, wait) as repository, closing(repository.stream(query, parameters)) as results:
            print_results(results, format)


def _text_of(query: str) -> str:
    """The SQL that the argument stands for: standard input for `-`, a file's content, or else the argument itself."""
    if query == "-":
        if sys.stdin.isatty():
            say("Type queries, and end with Ctrl-D.")
        return decoded(sys.stdin.buffer.read(), "standard input")
    is_file = os.path.isfile(query) or (query.lower().endswith(".sql") and len(query.split()) == 1)  # noqa: PTH113
    return read_text(Path(query)) if is_file else query


@click.command
@click.argument(
    "programs", nargs=-1, required=True, metavar="PROGRAM...", help="Files, folders, models, versions or hash prefixes."
)
@click.option("--runs", is_flag=True, help="Remove only their runs. A run may also be named by its id.")
@db_option
@wait_option
@format_option
def rm(programs: tuple[str, ...], runs: bool, db: Path, wait: float, format: Format) -> None:
    """Remove models from the database, with their history, labels, runs and findings. No file on disk is touched.

    Example: opgraph rm det
    """
    with open_for_writing(db, wait) as repository:
        print_table((as_table(repository.remove_runs) if runs else as_table(repository.remove))(*programs), format)


@click.command
@db_option
@wait_option
def compact(db: Path, wait: float) -> None:
    """Give back the space that removed models have left in the database's file.

    Example: opgraph compact --db models.duckdb
    """
    open_for_reading(db, wait).close()  # which refuses a database that is not there
    with open_for_writing(db, wait) as repository:
        saved = repository.compact()
    say(f"{db} has {byte_size(db.stat().st_size)}, which is {byte_size(max(saved, 0))} less.")


@click.command
@db_option
@wait_option
@format_option
def check(db: Path, wait: float, format: Format) -> None:
    """Verify the database's integrity. Exits with 1 if it finds a problem.

    Example: opgraph check --db models.duckdb
    """
    with open_for_reading(db, wait) as repository:
        problems = as_table(repository.check)()
    if problems.rows or format != Format.table:
        print_table(problems, format)
    if problems.rows:
        say(f"{counted(len(problems.rows), 'problem')}. `opgraph rm` a damaged program, and ingest its file again.")
        sys.exit(1)
    say(f"{db} is whole.")
