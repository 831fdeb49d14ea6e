"""What the commands that write models say about them."""

from typing import TYPE_CHECKING

import typer

from analyzer._model.errors import OpgraphError
from analyzer._model.text import first_few
from analyzer._present.tables import say

if TYPE_CHECKING:
    import pandas as pd

    from analyzer import SavedModel


def require_output(verify: bool, output: object) -> None:
    if verify and output is None:
        raise OpgraphError("--verify runs the files that -o writes. Give -o too.")


def say_saved(saved: "SavedModel") -> None:
    say(*(f"note: {note}" for note in saved.notes), f"Wrote {', '.join(map(str, saved.files))}.")
    say(f"Inputs: {first_few(saved.inputs, 32) or 'none'}. Outputs: {first_few(saved.outputs, 32) or 'none'}.")


def end_with_verdict(differences: "pd.DataFrame") -> None:
    for output, difference, is_same in differences.itertuples(index=False):
        if difference != difference:
            say(f"{output}: it runs, but the original has no answer to compare it with.")
        else:
            say(f"{output}: {'the same' if is_same else 'DIFFERENT'}. The largest difference is {difference:.3g}.")
    say(*(f"note: {note}" for note in differences.attrs["notes"]))
    raise typer.Exit(int(not differences["is_same"].all()))
