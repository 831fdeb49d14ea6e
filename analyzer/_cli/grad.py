"""The `grad` command."""

from collections import Counter
from pathlib import Path

import click

from analyzer._cli.options import (
    db_option,
    format_option,
    html_option,
    open_program,
    program_argument,
    wait_option,
)
from analyzer._model.errors import OpgraphError
from analyzer._model.table import Table, as_table
from analyzer._model.text import counted, first_few
from analyzer._present.tables import Format, print_table, say


@click.command
@program_argument
@click.option(
    "--loss", multiple=True, metavar="VALUE", help="Differentiate this. [default: the program's loss, or its outputs]"
)
@click.option("--source", multiple=True, metavar="VALUE", help="Want only this gradient, of any value. [default: all]")
@click.option("--no-gradient", multiple=True, metavar="VALUE", help="Treat this value as if it had stop_gradient.")
@click.option(
    "--show",
    type=click.Choice(["parameters", "values", "ops", "sums", "saved", "dynamic-shapes"], case_sensitive=False),
    default="parameters",
    help="What to list.",
)
@click.option("--why", metavar="VALUE", help="List the ops from it to where its gradient is lost.")
@html_option
@db_option
@wait_option
@format_option
def grad(
    program: str,
    loss: tuple[str, ...],
    source: tuple[str, ...],
    no_gradient: tuple[str, ...],
    show: str,
    why: str | None,
    html: Path | None,
    db: Path,
    wait: float,
    format: Format,
) -> None:
    """Say which parameters get a gradient, and why the others do not.

    --loss, --source and --no-gradient can be repeated. --html is for a trace, and shows its gradients as they were.

    Example: opgraph grad train/model.pdmodel --loss mean_0.tmp_0
    """
    from analyzer._api import listings

    if why is not None and show != "parameters":
        raise OpgraphError("--why and --show each choose what to list. Give one of them.")
    with open_program(db, wait, program) as (repository, found):
        if html:
            say(f"Wrote {repository.report(found).save(html)}.")
        gradients = found.gradients(loss or None, sources=source or None, no_gradient=no_gradient)
        if why is not None:
            path = as_table(gradients.path_to_cut)(why)
            print_table(path.without("op_id") if format == Format.table else path, format)  # no command takes that id
            say(f"{why}: {gradients.why(why)}")
        else:
            _print(listings.gradient_table(gradients, show.replace("-", "_")), show, format)
        for note in gradients.notes:
            say(f"note: {note}")


def _print(table: Table, show: str, format: Format) -> None:
    """Prints one table of a prediction, and a sentence that sums it up if there is one."""
    if show == "parameters" and format == Format.table:
        _print_briefly(table)
    else:
        print_table(table, format)
    if show == "parameters":
        say(_summary(table))
    elif show == "saved":
        say(_memory(table))


def _print_briefly(parameters: Table) -> None:
    """Prints the parameters for a person: no ids, and no optional column that is empty throughout.

    If gradients were observed, the causes of lost ones go below the table.
    """
    is_observed = any(parameters.column("observed"))
    wanted = ["observed", "gradient_norm", "is_changed"] if is_observed else ["detail", "layer", "source"]
    if parameters.column("structured_name") != parameters.column("parameter"):
        wanted.append("structured_name")
    filled = [name for name in ("caveat", *wanted) if any(cell is not None for cell in parameters.column(name))]
    print_table(parameters.select("parameter", "gets_gradient", "reason", *filled), Format.table)
    names_by_cause: dict[str, list[str]] = {}
    for row in parameters.rows:
        if is_observed and row["detail"] and row["reason"] != "frozen":
            names_by_cause.setdefault(f"{row['detail']} {row['source'] or ''}", []).append(row["parameter"])
    say(*(f"{first_few(names, 3)}: {cause}" for cause, names in names_by_cause.items()))


def _memory(saved: Table) -> str:
    """A sentence on how much memory the values saved for the backward pass take."""
    computed = saved.where(lambda row: not row["is_parameter"])
    scale = ", with each dynamic dimension taken as 1" if None in computed.column("bytes") else ""
    total = counted(sum(filter(None, computed.column("unit_bytes"))), "byte")
    return f"Besides parameters, the backward pass keeps {counted(len(computed.rows), 'value')}: {total}{scale}."


def _summary(parameters: Table) -> str:
    """A sentence that counts the parameters with a gradient, and the others by reason."""
    observed = {"zero": "with a gradient that is all zero", "not finite": "with a gradient that is not finite"}
    outcomes = Counter(row["reason"] or observed.get(row["observed"], "with a gradient") for row in parameters.rows)
    listed = ", ".join(f"{count:,} {outcome}" for outcome, count in outcomes.most_common())
    return counted(len(parameters.rows), "parameter") + (f": {listed}." if listed else ".")
