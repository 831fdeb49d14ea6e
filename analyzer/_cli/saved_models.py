"""What the commands that write models say about them."""

import math
import sys
from typing import TYPE_CHECKING

from analyzer._model.errors import OpgraphError
from analyzer._model.table import Table
from analyzer._model.text import first_few
from analyzer._present.tables import say

if TYPE_CHECKING:
    from analyzer import SavedModel


def check_verify_options(verify: bool, output: object, *options: object) -> None:
    """Refuses `--verify` without `-o`, and the `options` that tune it without `--verify`."""
    if verify and output is None:
        raise OpgraphError("--verify runs the files that -o writes. Give -o too.")
    if not verify and any(option is not None for option in options):
        raise OpgraphError("--feed, --rtol and --atol are for --verify. Give that too.")


def say_saved(saved: "SavedModel") -> None:
    say(*(f"note: {note}" for note in saved.notes), f"Wrote {', '.join(map(str, saved.files))}.")
    say(f"Inputs: {first_few(saved.inputs, 32) or 'none'}. Outputs: {first_few(saved.outputs, 32) or 'none'}.")


def require_the_same(verdicts: Table) -> None:
    """Reports what `verify` found, and ends the command unless every output is the same."""
    rows = verdicts.rows
    for row in rows:
        if row["is_same"] is None:
            verdict = f"NOT COMPARED, as {row['reason']}."
        elif row["is_same"]:
            verdict = f"the same at {' and at '.join(row['compared_at'])}."
        else:
            verdict = f"DIFFERENT {row['reason']}."
        if row["is_same"] is not None and math.isfinite(row["largest_difference"]):
            verdict += f" The largest difference is {row['largest_difference']:.3g}."
        if row["only_run_at"]:
            verdict += f" It was only run at {' and at '.join(row['only_run_at'])}."
        say(f"{row['output']}: {verdict}")
    if any(row["is_same"] is False for row in rows):
        is_gradual = all(math.isfinite(row["largest_difference"] or 0) for row in rows)
        advice = " If the answers are meant to change, leave out --verify, or widen --rtol and --atol."
        say("Nothing was written." + advice * is_gradual)
        sys.exit(1)
    if unverified := [row["output"] for row in rows if not row["is_same"]]:
        raise OpgraphError(
            f"nothing was written, as {first_few(unverified)} could not be verified. "
            "A --feed helps if there are inputs that both models take. Without --verify, it is written unchecked."
        )
