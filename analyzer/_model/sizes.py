"""Sizes as a caller writes them: `--input NAME=DIMS`, `--dim NAME=N`, `--type NAME=TYPE` and `2GB`."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from analyzer._model.arguments import listed
from analyzer._model.edit import Declared
from analyzer._model.errors import OpgraphError

MAX_SIZE = 2**40
InputSizes = Mapping[str, str | Sequence[int | str]] | str | Iterable[str] | None
DimSizes = Mapping[str, int | str] | str | Iterable[str] | None
Pairs = Mapping[str, str] | str | Iterable[str] | None


class Sizes(NamedTuple):
    """The sizes that a caller gives: shapes by input, and a number or a new name by dimension name."""

    inputs: Mapping[str, tuple[int | str, ...]] = {}
    dims: Mapping[str, int | str] = {}

    @classmethod
    def of(cls, inputs: InputSizes = None, dims: DimSizes = None) -> "Sizes":
        """Parses sizes from mappings, or from texts as on the command line."""
        shapes = {
            name: tuple(
                map(
                    _dim,
                    re.split(r"\s*[,\s]\s*", stated_dims.strip("[]() ,"))
                    if isinstance(stated_dims, str)
                    else stated_dims,
                )
            )
            if str(stated_dims).strip("[]() ")
            else ()
            for name, stated_dims in pairs(inputs, "--input takes NAME=DIMS, such as x=8,3,224,224")
        }
        given = {name: _dim(size) for name, size in pairs(dims, "--dim takes NAME=N, such as batch=8")}
        return cls(shapes, {name: name if size == "?" else size for name, size in given.items()})

    def with_dims(self, dims: Mapping[str, int]) -> "Sizes":
        """A copy that also gives these dimensions numbers, even where these sizes only rename one to such a name."""
        renamed = {old: dims.get(str(new), new) for old, new in self.dims.items()}
        return self._replace(dims={**dims, **renamed})

    def __bool__(self) -> bool:
        return bool(self.inputs or self.dims)


def pairs(given: InputSizes | DimSizes, usage: str) -> list[tuple[str, Any]]:
    """The names and values in a mapping, or in texts such as `NAME=VALUE`. `usage` starts the error message."""
    if isinstance(given, Mapping):
        return list(given.items())
    found: dict[str, str] = {}
    for text in listed(given):
        name, _, value_text = (part.strip() for part in text.rpartition("="))
        if not name:
            raise OpgraphError(f"{usage}, and got {text!r}.")
        if found.setdefault(name, value_text) != value_text:
            raise OpgraphError(f"{name} is given twice, as {found[name]} and as {value_text}.")
    return list(found.items())


def _dim(given: object) -> int | str:
    """Parses a dimension: a number, a name, or `?` for an open one under the name that it has or would get."""
    text = str(given).strip()
    if text in ("-1", "?", "None"):
        return "?"
    if text.isascii() and text.isdigit() and len(text) < 20 and int(text) <= MAX_SIZE:
        return int(text)
    if not text.replace(".", "_").isidentifier():
        raise OpgraphError(f"a dimension is a whole number up to {MAX_SIZE:,} or a word, and {text!r} is neither.")
    return text


def tensor_types(given: Pairs) -> dict[str, Declared]:
    """Parses `--type NAME=float32[1,?,8]`. The brackets are left out if the rank is unknown."""
    usage, types = "--type takes NAME=TYPE, such as x=float32[1,?,8]", {}
    for name, text in pairs(given, usage):
        if not (parts := re.fullmatch(r"(\w+)\s*(\[.*\])?", text.strip())):
            raise OpgraphError(f"{usage}, and got {text!r}.")
        dims = tuple(None if dim == "?" else dim for dim in Sizes.of({name: parts[2] or ""}).inputs[name])
        types[name] = Declared(parts[1].lower(), dims if parts[2] else None)
    return types


def byte_count(given: int | str) -> int:
    """Parses a size in bytes: `2GB` is 2,000,000,000, and `2GiB` is 2**31."""
    parts = re.fullmatch(
        r"(\d{1,20}(?:\.\d+)?)\s*(?:([kmgt])(i?))?b?", re.sub(r"[_,](?=\d{3})", "", str(given)).strip().lower()
    )
    if not parts:
        raise OpgraphError(f"a size is a number of bytes, or one such as 500MB or 2GiB, and {given!r} is neither.")
    return int(float(parts[1]) * (1024 if parts[3] else 1000) ** " kmgt".index(parts[2] or " "))
