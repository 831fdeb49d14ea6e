"""What `opgraph schema` shows a person: names by the question that they answer, within the terminal's width."""

import shutil
import textwrap
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any

from analyzer._model.text import printable

_JOINS = """\
How they join. An id is unique in the database, so one column is enough.

  files -- program_id -- programs -- program_id -- every other table
  ops -- op_id -- operands -- value_id -- ssa_values -- op_id -- ops
  ops -- op_id -- constant_arguments, dead_ops
  ssa_values -- value_id -- inputs, outputs, loaded_tensors
"""
_CLOSING = (
    "A name with (...) is a macro: call it after FROM, or in an expression. One that ends in _of is the view of that "
    "name for a list of program ids. `opgraph schema NAME` gives columns and an example."
)


def print_overview(objects: Iterable[Sequence[Any]]) -> None:
    """Prints the tables, views and macros under the questions that they answer.

    Each object is a name, a type, a description and a question.
    """
    rows = list(objects)
    names = {name for name, *_ in rows}
    for question, members in groupby(rows, key=lambda row: row[3]):
        print(question)
        for name, type_, about, _ in members:
            if not (name.endswith("_of") and name.removesuffix("_of") in names):
                label = printable(f"  {name}{'(...)' * (type_ == 'macro')} ").ljust(26)
                print(label + textwrap.shorten(printable(about), max(_width() - len(label), 12), placeholder=" ..."))
        print()
    print(_JOINS)
    print(textwrap.fill(_CLOSING, _width()))


def print_entry(about: str, columns: Iterable[Sequence[Any]]) -> None:
    """Prints the description and the columns of one table, view or macro."""
    for paragraph in about.split("\n\n"):
        is_laid_out = paragraph.startswith("Example") or ": " in paragraph.partition("\n")[0][:16]
        lines = paragraph.split("\n") if is_laid_out else [" ".join(paragraph.split())]
        print(
            *(textwrap.fill(printable(line), _width(), subsequent_indent="  " * is_laid_out) for line in lines),
            "",
            sep="\n",
        )
    for name, type_, meaning in columns:
        label = printable(f"{name:20} {type_:10} ")
        print(textwrap.fill(printable(meaning or "-"), _width(), initial_indent=label, subsequent_indent=" " * 32))


def _width() -> int:
    return max(shutil.get_terminal_size((100, 24)).columns, 60)
