"""Keeps text from a model file harmless in the database, in a terminal and in a spreadsheet."""

import re
from collections.abc import Sequence

# Control characters, and those that reorder or break lines.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_FORMULA = re.compile(r"[=+\-@\t\r]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d*)?(e[+-]?\d+)?", re.IGNORECASE)


def storable(text: object) -> str:
    """The text with lone surrogates escaped, so that DuckDB can store it.

    Python keeps the bytes of a file name that is not UTF-8 as lone surrogates, which DuckDB refuses.
    """
    return str(text).encode(errors="backslashreplace").decode()


def printable(text: str) -> str:
    """The text with control characters, and those that reorder or break lines, escaped."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def csv_text(text: str) -> str:
    """The text as a harmless CSV cell. A leading apostrophe stops a spreadsheet from running it as a formula."""
    is_formula = _FORMULA.match(text.lstrip(" ")) and not _NUMBER.fullmatch(text)
    return "'" * bool(is_formula) + "\n".join(map(printable, text.split("\n")))


def from_csv_text(cell: str) -> str:
    """Takes off the apostrophe that `csv_text` puts before a formula."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell[1:].lstrip(" ")) else cell


def counted(count: int, noun: str) -> str:
    """A count with its noun, such as `1 op` or `1,200 ops`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def first_few(names: Sequence[str], shown: int = 8) -> str:
    """The first names joined by commas, and how many more there are."""
    return ", ".join(names[:shown]) + (f" and {len(names) - shown:,} more" if len(names) > shown else "")
