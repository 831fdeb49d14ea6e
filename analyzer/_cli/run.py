"""`opgraph run`."""

import sys
from enum import StrEnum
from pathlib import Path

import click

from analyzer._cli.options import (
    db_option,
    dims_option,
    feed_option,
    format_option,
    html_option,
    inputs_option,
    max_memory_option,
    max_seconds_option,
    open_for_storing,
    program_argument,
    wait_option,
)
from analyzer._model.table import Table, as_table
from analyzer._present.tables import Format, print_results, print_sections, print_table, rounded, say

_MOST_ROWS = 5  # in each part of the summary
_TENSOR_COLUMNS = ("dtype", "shape", "minimum", "maximum", "nan_count", "inf_count")


class By(StrEnum):
    tensor = "tensor"
    op = "op"
    layer = "layer"


@click.command
@program_argument
@inputs_option
@dims_option
@feed_option
@click.option(
    "--by", type=click.Choice(By, case_sensitive=False), help="What a row is. [default: tensor; a table is a summary]"
)
@click.option("--provider", metavar="NAME", help="One of onnxruntime's, such as CUDAExecutionProvider.")
@html_option
@max_seconds_option
@max_memory_option
@db_option
@wait_option
@format_option
def run(
    program: str,
    inputs: tuple[str, ...],
    dims: tuple[str, ...],
    feed: Path | None,
    by: By | None,
    provider: str | None,
    html: Path | None,
    max_seconds: float,
    max_memory: str | None,
    db: Path,
    wait: float,
    format: Format,
) -> None:
    """Run a model, and say where NaN is born and where the time goes.

    The facts on its tensors and ops are stored. The status is 1 if a NaN or an infinity harms an output.

    Example: opgraph run ranker.onnx --feed batch.npz
    """
    with open_for_storing(db, wait) as repository:
        rows = as_table(repository.run)(
            program,
            feed,
            inputs=inputs,
            dims=dims,
            by=(by or By.tensor).value,
            provider=provider,
            max_seconds=max_seconds,
            max_memory=max_memory,
        )
        if html:
            say(f"Wrote {repository.report(rows).save(html)}.")
    about = rows.attrs
    if format != Format.table:
        print_table(rows, format)
    elif by:
        print_results([rounded(rows.rows, [name for name in rows.columns if not name.endswith("_id")])], format)
    else:
        _print_summary(rows)
    inputs_text = f"{'the feed' if about['is_fed'] else 'seeded inputs'} ({', '.join(about['sizes']) or 'none'})"
    say(f"Run {about['run']}: {about['seconds']:.3g} s in {about['runtime']}, on {inputs_text}.")
    say(*(f"error: {origin['message']}" for origin in about["origins"][:_MOST_ROWS]))
    say(*(f"note: {note}" for note in about["notes"]))
    sys.exit(int(bool(about["origins"])))


def _print_summary(tensors: Table) -> None:
    """Prints the outputs, the origins of NaN and the slowest layers, a few of each."""
    outputs = sorted(tensors.attrs["outputs"], key=lambda row: not (row["nan_count"] or row["inf_count"]))
    sections = {
        "output": ([row | {"output": row["name"]} for row in outputs], _TENSOR_COLUMNS),
        "origin": (
            [row | {"origin": row["name"]} for row in tensors.rows if row["is_origin"]],
            ("op_type", "layer", "nan_count", "inf_count"),
        ),
        "layer": (tensors.attrs["layers"], ("seconds", "share", "macs")),
    }
    print_sections({noun: (rows, (noun, *columns)) for noun, (rows, columns) in sections.items()}, _MOST_ROWS)
