"""`opgraph compare`."""

import sys
from pathlib import Path

import click

from analyzer._cli.options import (
    atol_option,
    db_option,
    dims_option,
    format_option,
    html_option,
    inputs_option,
    max_memory_option,
    max_seconds_option,
    open_for_storing,
    rtol_option,
    wait_option,
)
from analyzer._model.errors import OpgraphError
from analyzer._model.table import Table, as_table
from analyzer._present.tables import Format, print_results, print_sections, print_table, rounded, say

_MOST_ROWS = 10  # in each part of the summary
_OUTPUT_COLUMNS = ("old", "new", "error", "cosine", "same_largest", "agrees")
_LAYER_COLUMNS = ("layer", "own_error", "old_seconds", "new_seconds")


@click.command
@click.argument("old")
@click.argument("new")
@inputs_option
@dims_option
@click.option(
    "--feed", "feeds", multiple=True, type=Path, metavar="FILE.npz", help="An array for each input. Repeat it for more."
)
@rtol_option
@atol_option
@click.option("--min-cosine", type=float, metavar="X", help="Of each output, across precisions. [default: by type]")
@click.option(
    "--python", "pythons", multiple=True, metavar="[old=|new=]PATH", help="A side's interpreter. [default side: old]"
)
@click.option(
    "-o", "--output", type=Path, metavar="FOLDER", help="Write the smallest reproduction of the first origin."
)
@click.option(
    "--by",
    type=click.Choice(["tensor", "layer"], case_sensitive=False),
    help="What a row is. [default: tensor; a table is a summary]",
)
@html_option
@max_seconds_option
@max_memory_option
@db_option
@wait_option
@format_option
def compare(
    old: str,
    new: str,
    inputs: tuple[str, ...],
    dims: tuple[str, ...],
    feeds: tuple[Path, ...],
    rtol: float | None,
    atol: float | None,
    min_cosine: float | None,
    pythons: tuple[str, ...],
    output: Path | None,
    by: str | None,
    html: Path | None,
    max_seconds: float,
    max_memory: str | None,
    db: Path,
    wait: float,
    format: Format,
) -> None:
    """Run two models on the same inputs, and find the ops where they part.

    The errors are stored. The status is 1 if the outputs part, and 2 if nothing could be compared.

    Example: opgraph compare ranker.onnx ranker_int8.onnx --feed batch.npz
    """
    with open_for_storing(db, wait) as repository:
        rows = as_table(repository.compare)(
            old,
            new,
            list(feeds) or None,
            inputs=inputs,
            dims=dims,
            rtol=rtol,
            atol=atol,
            min_cosine=min_cosine,
            python=_by_side(pythons),
            output=output,
            by="layer" if by == "layer" else "tensor",
            max_seconds=max_seconds,
            max_memory=max_memory,
        )
        if html:
            say(f"Wrote {repository.report(rows).save(html)}.")
    if format != Format.table:
        print_table(rows, format)
    elif by:
        print_results([rounded(rows.rows, [name for name in rows.columns if not name.endswith("_id")])], format)
    else:
        _print_summary(rows)
    say(*rows.attrs["summary"])
    sys.exit(int(not rows.attrs["agree"]))


def _by_side(pythons: tuple[str, ...]) -> dict[str, str]:
    """The interpreters by side. Those without one are for the old model and then the new."""
    named = [text.split("=", 1) for text in pythons if text.startswith(("old=", "new="))]
    free = [side for side in ("old", "new") if side not in dict(named)]
    plain = [text for text in pythons if not text.startswith(("old=", "new="))]
    if len(by_side := dict(named) | dict(zip(free, plain, strict=False))) < len(pythons):
        raise OpgraphError("--python takes one interpreter for each side.")
    return by_side


def _print_summary(pairs: Table) -> None:
    """Prints the outputs, the origins and, of a quantized model, the layers with the largest error."""
    about = pairs.attrs
    sections = {
        "output": (sorted(about["outputs"], key=lambda row: row["agrees"] is True), _OUTPUT_COLUMNS),
        "origin": (
            [row | {"origin": row["old"]} for row in pairs.rows if row["is_origin"]],
            ("origin", "op_type", "layer", "error", "own_error"),
        ),
        "layer": (about["layers"], _LAYER_COLUMNS),
    }
    print_sections(sections, _MOST_ROWS)
