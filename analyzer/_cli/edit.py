"""`opgraph edit`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from analyzer._cli.options import (
    atol_option,
    db_option,
    dims_option,
    feed_option,
    format_option,
    inputs_option,
    open_program,
    output_option,
    program_argument,
    rename_option,
    rtol_option,
    verify_option,
    wait_option,
    weights_option,
)
from analyzer._cli.saved_models import check_verify_options, require_the_same, say_saved
from analyzer._model.findings import Finding
from analyzer._model.table import as_table
from analyzer._model.text import counted
from analyzer._present.audit_summary import place
from analyzer._present.tables import Format, print_table, say

if TYPE_CHECKING:
    from analyzer import Edited

_LEFT_SHOWN = 20


@click.command
@program_argument
@inputs_option
@dims_option
@rename_option
@click.option("--fix", multiple=True, metavar="RULE", help="Repair a rule's findings, or `all`. Repeatable.")
@click.option("--target", multiple=True, metavar="NAME", help="The target that a fix is for.")
@click.option(
    "--keep",
    multiple=True,
    metavar="OP",
    help="Leave this op's literals as they are: its number, type or result. Repeatable.",
)
@output_option
@weights_option
@verify_option
@feed_option
@rtol_option
@atol_option
@db_option
@wait_option
@format_option
def edit(
    program: str,
    inputs: tuple[str, ...],
    dims: tuple[str, ...],
    rename: tuple[str, ...],
    fix: tuple[str, ...],
    target: tuple[str, ...],
    keep: tuple[str, ...],
    output: str | None,
    weights: Path | None,
    verify: bool,
    feed: Path | None,
    rtol: float | None,
    atol: float | None,
    db: Path,
    wait: float,
    format: Format,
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
            fix=fix,
            target=target,
            weights=weights,
            keep=keep,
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
            sys.exit(int(_has_error(left)))


def _left_to_fix(edited: "Edited", fixes: tuple[str, ...]) -> list[Finding]:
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
