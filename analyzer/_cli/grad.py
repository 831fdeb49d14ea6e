"""The `grad` command."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from analyzer._cli.options import DEFAULT_DB, Db, FormatOption, ProgramArgument, Wait, open_program
from analyzer._model.arguments import DEFAULT_WAIT
from analyzer._model.errors import OpgraphError
from analyzer._model.text import counted, first_few
from analyzer._present.tables import Format, print_frame, say

if TYPE_CHECKING:
    import pandas as pd

commands = typer.Typer()


class Table(StrEnum):
    """The choices of `--show`, each named after a frame of `Gradients`."""

    parameters = "parameters"
    values = "values"
    ops = "ops"
    sums = "sums"
    saved = "saved"
    dynamic_shapes = "dynamic-shapes"


@commands.command()
def grad(
    program: ProgramArgument,
    loss: Annotated[
        list[str] | None,
        typer.Option(metavar="VALUE", help="Differentiate this. [default: the program's loss, or its outputs]"),
    ] = None,
    source: Annotated[
        list[str] | None, typer.Option(metavar="VALUE", help="Want only this gradient, of any value. [default: all]")
    ] = None,
    no_gradient: Annotated[
        list[str] | None, typer.Option(metavar="VALUE", help="Treat this value as if it had stop_gradient.")
    ] = None,
    show: Annotated[Table, typer.Option(case_sensitive=False, help="What to list.")] = Table.parameters,
    why: Annotated[
        str | None, typer.Option(metavar="VALUE", help="List the ops from it to where its gradient is lost.")
    ] = None,
    db: Db = DEFAULT_DB,
    wait: Wait = DEFAULT_WAIT,
    format: FormatOption = Format.table,
) -> None:
    """Say which parameters get a gradient, and why the others do not.

    --loss, --source and --no-gradient can be repeated.

    Example: opgraph grad train/model.pdmodel --loss mean_0.tmp_0
    """
    if why is not None and show != Table.parameters:
        raise OpgraphError("--why and --show each choose what to list. Give one of them.")
    with open_program(db, wait, program) as (_, found):
        gradients = found.gradients(loss or None, sources=source or None, no_gradient=no_gradient or ())
        if why is not None:
            print_frame(gradients.path_to_cut(why), format)
            say(f"{why}: {gradients.why(why)}")
        elif show == Table.parameters:
            if format == Format.table:
                _print_briefly(gradients.parameters)
            else:
                print_frame(gradients.parameters, format)
            say(_summary(gradients.parameters))
        elif show == Table.saved:
            print_frame(gradients.saved, format)
            say(_memory(gradients.saved))
        else:
            print_frame(getattr(gradients, show.name), format)
        for note in gradients.notes:
            say(f"note: {note}")


def _print_briefly(parameters: "pd.DataFrame") -> None:
    """Prints the parameters for a person: no ids, and no optional column that is empty throughout.

    If gradients were observed, the causes of lost ones go below the table.
    """
    is_observed = parameters["observed"].notna().any()
    wanted = ["observed", "gradient_norm", "is_changed"] if is_observed else ["detail", "layer", "source"]
    if not parameters["structured_name"].equals(parameters["parameter"]):
        wanted.append("structured_name")
    optional = parameters[["caveat", *wanted]].dropna(axis=1, how="all")
    print_frame(parameters[["parameter", "gets_gradient", "reason", *optional.columns]], Format.table)
    if is_observed:
        lost = parameters[parameters["detail"].notna() & (parameters["reason"] != "frozen")].fillna({"source": ""})
        for (detail, source), same_cause in lost.groupby(["detail", "source"], sort=False):
            say(f"{first_few(list(same_cause['parameter']), 3)}: {detail} {source}")


def _memory(saved: "pd.DataFrame") -> str:
    """A sentence on how much memory the values saved for the backward pass take."""
    computed = saved[~saved["is_parameter"]]
    scale = ", with each dynamic dimension taken as 1" if computed["bytes"].isna().any() else ""
    total = counted(int(computed["unit_bytes"].sum()), "byte")
    return f"Besides parameters, the backward pass keeps {counted(len(computed), 'value')}: {total}{scale}."


def _summary(parameters: "pd.DataFrame") -> str:
    """A sentence that counts the parameters with a gradient, and the others by reason."""
    outcomes = parameters["reason"].fillna("with a gradient").value_counts()
    listed = ", ".join(f"{count:,} {outcome}" for outcome, count in outcomes.items())
    return counted(len(parameters), "parameter") + (f": {listed}." if listed else ".")
