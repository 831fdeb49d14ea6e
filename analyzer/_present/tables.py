"""Prints rows as a table, JSON or CSV. Only rows go to standard output; all else goes to standard error."""

import csv
import io
import json
import math
import os
import shutil
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from enum import StrEnum
from itertools import chain, islice
from typing import Any

from analyzer._model.table import Row, Table
from analyzer._model.text import counted, csv_text, printable

_LONGEST_CELL = 200  # JSON and CSV have all of it
WIDEST_COLUMN = 48  # a longer cell does not widen the others
_ROWS_WRAPPED = 500
_ROWS_MEASURED = 10_000  # for the widths of a table, so that the rest need not be held


class Format(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"


def say(*lines: str) -> None:
    """Prints messages to standard error, one a line.

    A line break inside a line comes from a user's text, and is escaped like any other control character.
    """
    for line in lines:
        print(printable(line), file=sys.stderr)


def print_table(table: Table, format: Format) -> None:
    print_rows(table.columns, ([row[name] for name in table.dtypes] for row in table.rows), format)


def rounded(rows: Sequence[Row], columns: Sequence[str]) -> tuple[Sequence[str], list[list[Any]]]:
    """Some columns of the rows as a result to print, with floats at four digits."""
    cells = ([row[name] for name in columns] for row in rows)
    return columns, [[float(f"{cell:.4g}") if isinstance(cell, float) else cell for cell in row] for row in cells]


def print_sections(sections: Mapping[str, tuple[Sequence[Row], Sequence[str]]], most_rows: int) -> None:
    """Prints the first rows of several tables, and counts the others. Each has a noun, rows and columns."""
    print_results((rounded(rows[:most_rows], columns) for rows, columns in sections.values() if rows), Format.table)
    counts = {noun: len(rows) - most_rows for noun, (rows, _) in sections.items()}
    if left_out := {noun: counted(count, noun) for noun, count in counts.items() if count > 0}:
        options = dict.fromkeys(f"--by {noun if noun in ('op', 'layer') else 'tensor'}" for noun in left_out)
        say(f"Not shown: {', '.join(left_out.values())}. For all, add {' or '.join(options)}.")


def print_rows(columns: Sequence[str], rows: Iterable[Sequence[Any]], format: Format) -> None:
    print_results([(columns, rows)], format)


def print_results(results: Iterable[tuple[Sequence[str], Iterable[Sequence[Any]]]], format: Format) -> None:
    """Prints several results, each its columns and rows, as they come.

    In JSON all are one array; otherwise a blank line sets them apart.
    """
    opening = "["
    for number, (columns, rows) in enumerate(results):
        if format == Format.json:
            keys = [name if name not in columns[:i] else f"{name}_{i}" for i, name in enumerate(columns)]
            for row in rows:
                sys.stdout.write(opening + json.dumps(_for_json(dict(zip(keys, row, strict=True)))))
                opening = ",\n "
            continue
        sys.stdout.write("\n" * bool(number))
        if format == Format.csv:
            if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
                sys.stdout.reconfigure(encoding="utf-8")  # a baseline must read back anywhere
            writer = csv.writer(sys.stdout, lineterminator="\n")
            writer.writerows([csv_text(_cell(value)) for value in row] for row in chain([columns], rows))
        else:
            _print_aligned(columns, iter(rows))
    if format == Format.json:
        print("[]" if opening == "[" else "]")


def _for_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _for_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_for_json(item) for item in value]
    if isinstance(value, Decimal):
        return float(value)
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)  # JSON has no such numbers
    return value if value is None or isinstance(value, int | float | str) else _text(value)


def _cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, bool | list | tuple | dict):
        return json.dumps(_for_json(value), ensure_ascii=False)
    return _text(value)


def _text(value: Any) -> str:
    return f"0x{value.hex()}" if isinstance(value, bytes) else str(value)


def _print_aligned(columns: Sequence[str], rest: Iterator[Sequence[Any]]) -> None:
    """Plain aligned text, which a pipe can use. On a terminal that is too narrow for it, cells wrap."""
    rows = list(islice(rest, _ROWS_MEASURED))
    lines = [list(map(_short_cell, row)) for row in (columns, *rows)]
    widths = [min(max(map(_width, column)), WIDEST_COLUMN) for column in zip(*lines, strict=True)]
    is_number = [all(type(row[i]) in (int, float, type(None)) for row in rows) for i in range(len(columns))]
    room = shutil.get_terminal_size().columns
    has_width = sys.stdout.isatty() or "COLUMNS" in os.environ
    longest = sum(max(map(_width, column)) + 2 for column in zip(*lines, strict=True)) - 2
    if has_width and longest > room and len(rows) < _ROWS_WRAPPED:
        _print_wrapped(lines, is_number, room)
        return
    lines.insert(1, ["-" * width for width in widths])
    for line in chain(lines, (list(map(_short_cell, row)) for row in rest)):
        padding = [" " * (width - _width(cell)) for cell, width in zip(line, widths, strict=True)]
        cells = [pad + cell if right else cell + pad for cell, pad, right in zip(line, padding, is_number, strict=True)]
        text = "  ".join(cells).rstrip()
        print(text[: room - 3] + "..." if has_width and len(text) > room else text)


def _short_cell(value: Any) -> str:
    text = printable(_cell(value))
    return text if len(text) <= _LONGEST_CELL else text[: _LONGEST_CELL - 3] + "..."


def _width(text: str) -> int:
    """How many terminal columns a text takes. Wide East Asian characters take two."""
    return len(text) if text.isascii() else sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def _print_wrapped(lines: list[list[str]], is_number: list[bool], width: int) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name, right in zip(lines[0], is_number, strict=True):
        table.add_column(Text(name), justify="right" if right else "left", overflow="fold")
    for line in lines[1:]:
        table.add_row(*map(Text, line))
    Console(width=width).print(table)
