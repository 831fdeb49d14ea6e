"""`opgraph edit`."""

from typing import TYPE_CHECKING, Annotated

import typer

from analyzer._cli.options import (
    DEFAULT_DB,
    Atol,
    Db,
    Dims,
    Feed,
    FormatOption,
    Inputs,
    Output,
    ProgramArgument,
    Renames,
    Rtol,
    Verify,
    Wait,
    Weights,
    open_program,
)
from analyzer._cli.saved_models import check_verify_options, require_the_same, say_saved
from analyzer._model.arguments import DEFAULT_WAIT
from analyzer._model.findings import Finding
from analyzer._model.table import as_table
from analyzer._model.text import counted
from analyzer._present.audit_summary import place
from analyzer._present.tables import Format, print_table, say

if TYPE_CHECKING:
    from analyzer import Edited

commands = typer.Typer()
_LEFT_SHOWN = 20


@commands.command()
def edit(
    program: ProgramArgument,
    inputs: Inputs = None,
    dims: Dims = None,
    rename: Renames = None,
    fix: Annotated[
        list[str] | None, typer.Option(metavar="RULE", help="Repair a rule's findings, or `all`. Repeatable.")
    ] = None,
    target: Annotated[list[str] | None, typer.Option(metavar="NAME", help="The target that a fix is for.")] = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(
            metavar="OP", help="Leave this op's literals as they are: its number, type or result. Repeatable."
        ),
    ] = None,
    output: Output = None,
    weights: Weights = None,
    verify: Verify = False,
    feed: Feed = None,
    rtol: Rtol = None,
    atol: Atol = None,
    db: Db = DEFAULT_DB,
    wait: Wait = DEFAULT_WAIT,
    format: FormatOption = Format.table,
) -> None:
    """Change a model's sizes or names, or repair what the audit found.

    Example: opgraph edit model.onnx --input x=batch,3,224,224 --fix all -o fixed --verify
    """
    from analyzer._api import listings

    check_verify_options(verify, output, feed, rtol, atol)
    with open_program(db, wait, program) as (_, found):
        edited = found.edit(
            inputs=inputs,
            dims=dims,
            rename=rename,
            fix=fix or (),
            target=target or (),
            weights=weights,
            keep=keep or (),
        )
        changes = listings.changes(edited)
        print_table(changes, format)
        # A copy that has all the errors of its source is of no use, so that case is looked at before writing.
        left = _left_to_fix(edited, fix) if fix and not (output and changes.rows) else None
        if output is None or _has_error(left):
            say(*(f"note: {note}" for note in edited.notes))
            hint = ": -o PREFIX does that" * (output is None)
            say(f"{counted(len(changes.rows), 'change')}. Nothing was written{hint}.")
        else:
            if verify:
                require_the_same(as_table(edited.verify)(feed=feed, rtol=rtol, atol=atol))
            say_saved(edited.save(output))
        if fix:
            left = _left_to_fix(edited, fix) if left is None else left
            _say_left(left)
            raise typer.Exit(int(_has_error(left)))


def _left_to_fix(edited: "Edited", fixes: list[str]) -> list[Finding]:
    """The result's errors and warnings, and the notes of the rules that were to be fixed."""
    named = ",".join(fixes).lower().replace(",", " ").split()
    findings = (finding for finding in as_table(edited.audit)().rows if finding["severity"] != "not-checked")
    return [finding for finding in findings if finding["severity"] != "note" or finding["rule"] in named]


def _has_error(findings: list[Finding] | None) -> bool:
    return any(finding["severity"] == "error" for finding in findings or ())


def _say_left(findings: list[Finding]) -> None:
    if findings:
        say(f"{counted(len(findings), 'finding')} {'stays' if len(findings) == 1 else 'stay'}:")
    for finding in findings[:_LEFT_SHOWN]:
        where = place(finding)
        say(f"  {finding['severity']} {finding['rule']}{where and f' at {where}'}: {finding['message']}")
    if len(findings) > _LEFT_SHOWN:
        say(f"  and {len(findings) - _LEFT_SHOWN:,} more, which `opgraph audit --all` lists.")
