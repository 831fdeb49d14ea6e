"""The sizes that a caller gives to a program's inputs: `--input NAME=DIMS` and `--dim NAME=N`."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from analyzer._model.arguments import listed
from analyzer._model.errors import OpgraphError

MAX_SIZE = 2**40
InputSizes = Mapping[str, str | Sequence[int | str]] | str | Iterable[str] | None
DimSizes = Mapping[str, int | str] | str | Iterable[str] | None


class Sizes(NamedTuple):
    inputs: Mapping[str, tuple[int | str, ...]] = {}
    dims: Mapping[str, int | str] = {}

    @classmethod
    def of(cls, inputs: InputSizes = None, dims: DimSizes = None) -> "Sizes":
        """From mappings, or from texts as on the command line."""
        shapes = {
            name: tuple(map(_dim, re.split(r"\s*[,\s]\s*", own.strip("[]() ,")) if isinstance(own, str) else own))
            if str(own).strip("[]() ")
            else ()
            for name, own in _pairs(inputs, "--input takes NAME=DIMS, such as x=8,3,224,224")
        }
        return cls(shapes, {name: _dim(size) for name, size in _pairs(dims, "--dim takes NAME=N, such as batch=8")})

    def __bool__(self) -> bool:
        return bool(self.inputs or self.dims)


def _pairs(given: InputSizes | DimSizes, usage: str) -> list[tuple[str, Any]]:
    if isinstance(given, Mapping):
        return list(given.items())
    pairs: dict[str, str] = {}
    for text in listed(given):
        name, _, own = (part.strip() for part in text.rpartition("="))
        if not name:
            raise OpgraphError(f"{usage}, and got {text!r}.")
        if pairs.setdefault(name, own) != own:
            raise OpgraphError(f"{name} is given twice, as {pairs[name]} and as {own}.")
    return list(pairs.items())


def _dim(given: object) -> int | str:
    """`?` is an open dimension, under the name that it has or would get."""
    text = str(given).strip()
    if text in ("-1", "?", "None"):
        return "?"
    if text.isascii() and text.isdigit() and len(text) < 20 and int(text) <= MAX_SIZE:
        return int(text)
    if not text.replace(".", "_").isidentifier():
        raise OpgraphError(f"a dimension is a whole number up to {MAX_SIZE:,} or a word, and {text!r} is neither.")
    return text
