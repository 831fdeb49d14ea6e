"""The answer of `run`: a stored run's rows by tensor, op or layer, with what a person should know of it."""

from typing import Literal, get_args

from analyzer._model.errors import OpgraphError
from analyzer._model.table import Row, Table
from analyzer._model.text import counted, first_few
from analyzer._store.database import Database
from analyzer._store.library import query

By = Literal["tensor", "op", "layer"]


def check_by(by: str) -> None:
    if by not in get_args(By):
        raise OpgraphError(f"`by` must be tensor, op or layer, not {by!r}.")


def answer(database: Database, program_id: int, run: str, by: By) -> Table:
    """The rows of a run. `attrs` has its row of `runs`, its `outputs`, `origins` and `layers`, and `notes`."""

    def rows(name: str) -> Table:
        return database.table(query(f"runs.{name}"), program=program_id, run=run)

    tensors, layers = rows("by_tensor"), rows("by_layer")
    spoiled = [row for row in tensors.rows if row["nan_count"] or row["inf_count"]]
    origins = rows("origins").rows if spoiled else []
    born = {origin["value_id"] for origin in origins}
    tensors = tensors.with_column("is_origin", (value_id in born for value_id in tensors.column("value_id")), "bool")
    (header,) = database.table(query("runs.header"), run=run).rows

    notes = []
    if origins and not header["is_fed"]:
        notes.append("The inputs were seeded noise, which may be the cause. Give real ones with --feed.")
    if not origins and (names := [row["name"] for row in spoiled]):
        notes.append(
            f"NaN or infinities that harm no output are in {counted(len(names), 'tensor')}: {first_few(names, 3)}."
        )
    if too_large := [row for row in tensors.rows if row["fits_float16"] is False and row["dtype"] != "float16"]:
        notes.append(_about_float16(too_large, set(database.column(query("runs.masks"), run=run))))
    notes += [row["message"] for row in rows("remarks").rows]

    chosen = tensors if by == "tensor" else layers if by == "layer" else rows("by_op")
    outputs = [row for row in tensors.rows if row["is_output"]]
    return chosen.with_attrs(**header, outputs=outputs, origins=origins, layers=layers.rows, notes=notes)


def _about_float16(too_large: list[Row], masks: set[int]) -> str:
    """A note on the tensors that would not fit float16. Masks are only counted, as they do no harm there."""
    names = [row["name"] for row in too_large if row["value_id"] not in masks]
    if not names:
        return f"Only masks would not fit float16 ({counted(len(too_large), 'tensor')})."
    more = ", apart from masks" * (len(names) < len(too_large))
    return f"{counted(len(names), 'tensor')} would not fit float16{more}: {first_few(names, 5)}."
