"""The inputs on which a model is run: seeded ones, or the user's feed and variations of it."""

import os
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from pathlib import Path
from typing import Any

import numpy as np

from analyzer._model.errors import NotFound, OpgraphError, close_matches
from analyzer._model.paths import PathLike
from analyzer._model.text import first_few
from analyzer._running.runtime_process import Array, CannotRun
from analyzer._saving.original import Original
from analyzer._store.library import query

Feed = Mapping[str, Any] | PathLike | None
Arrays = dict[int, Array]  # by the value of an input

ADVICE = "Give inputs that it takes with --feed or, except to `edit`, sizes with --dim or --input."
_FIRST_IDS = 100  # a model may add an offset to an id, so the last rows of a table are not always valid


class Style(Enum):
    """How the numbers of one draw of inputs are chosen."""

    FED = auto()  # the user's feed
    SHUFFLED = auto()  # its elements in another order, and its floats a little off
    NORMAL = auto()
    WIDE = auto()  # larger numbers, and ids from the whole of their table
    POSITIVE = auto()  # for roots and logarithms
    SMALL = auto()  # for exponentials
    PIXELS = auto()


# The second round is for the outputs of which the first gave no finite numbers that depend on the inputs.
SEEDED_STYLES = [Style.NORMAL, Style.NORMAL, Style.WIDE]
FED_STYLES = [Style.FED, Style.SHUFFLED]
FURTHER_STYLES = [Style.POSITIVE, Style.POSITIVE, Style.SMALL, Style.SMALL, Style.PIXELS, Style.PIXELS]


class Sampler:
    """Draws the input arrays for a model, reproducibly: random numbers, or the user's feed."""

    def __init__(self, original: Original, feed: Arrays | None = None) -> None:
        self._original, self._feed, self._random = original, feed, np.random.default_rng(0)
        self._table_rows: dict[int, int] = {}
        # Such an attention takes the sum of the mask for the length of the cache, so the mask must have no gaps.
        self._counts_tokens = any(op.kind == "group_query_attention" for op in original.graph.ops)

    def draw(self, style: Style, shapes: Mapping[int, Sequence[int]]) -> Arrays:
        if self._feed is not None and style in FED_STYLES:
            return {id_: array if style == Style.FED else self._shuffled(array) for id_, array in self._feed.items()}
        return {value_id: self._seeded(value_id, style, shape) for value_id, shape in shapes.items()}

    def _shuffled(self, array: Array) -> Array:
        shuffled = self._random.permutation(array.ravel()).reshape(array.shape)
        if array.dtype.kind != "f":
            return shuffled
        return np.asarray(shuffled * self._random.uniform(0.8, 1, array.shape), array.dtype)

    def _seeded(self, value_id: int, style: Style, shape: Sequence[int]) -> Array:
        """Draw a random array for one input.

        Ids run through their table. Other integers are mostly 0 or 1, and start with a 1, so that no mask is empty.
        """
        value, random = self._original.graph.ssa_values[value_id], self._random
        dtype = value.type.dtype or ""
        if dtype not in np.sctypeDict:
            if self._feed is not None:
                return self._feed[value_id]
            raise CannotRun(f"the input {value.name} is no tensor of numbers. Give --feed.")
        if "float" in dtype:
            ranges = {Style.POSITIVE: (0.05, 1), Style.SMALL: (-0.05, 0.05), Style.PIXELS: (1, 255)}
            if style in ranges:
                return np.asarray(random.uniform(*ranges[style], shape), dtype)
            return np.asarray(random.standard_normal(shape) * (4 if style == Style.WIDE else 1), dtype)
        if dtype != "bool" and (rows := self._rows_of_table(value_id)) > 2:
            count = min(rows if style == Style.WIDE else min(rows, _FIRST_IDS), np.iinfo(dtype).max)
            return np.asarray(random.integers(0, count, shape), dtype)
        if self._counts_tokens:
            return np.ones(shape, dtype)
        if dtype in ("uint8", "int8") or (style == Style.PIXELS and dtype != "bool"):
            return np.asarray(random.integers(0, 128, shape), dtype)
        numbers = np.asarray(random.integers(0, 2, shape), dtype)
        if numbers.ndim or style != Style.WIDE:
            numbers[(..., slice(1))[: 1 + bool(shape)]] = 1
        return numbers

    def _rows_of_table(self, value_id: int) -> int:
        """The number of rows of the smallest table that an input is looked up in, or 0 if there is none."""
        if value_id not in self._table_rows:
            original = self._original
            (rows,) = original.database.column(
                query("pruning.table_rows"),
                program=original.program.program_id,
                value=original.ids.stored_value(value_id),
            )
            self._table_rows[value_id] = rows or 0
        return self._table_rows[value_id]


def read_feed(original: Original, feed: Feed, other_names: Mapping[str, int]) -> Arrays | None:
    """Read the user's feed as an array for each input, in that input's type.

    `other_names` are the names that an edit gives to inputs.
    """
    if feed is None:
        return None
    arrays = arrays_of(feed)
    names = {end.name: end.value_id for end in original.graph.inputs} | dict(other_names)
    for name in (name for name in arrays if name not in names):
        hint = close_matches(name, names) or f" The inputs are: {first_few(list(names), 12)}."
        raise NotFound(f"the feed has an array named {name!r}, and the model has no such input.{hint}")
    values = original.graph.ssa_values
    found = {names[name]: in_type(name, array, values[names[name]].type.dtype) for name, array in arrays.items()}
    if missing := [end.name for end in original.graph.inputs if end.value_id not in found]:
        raise OpgraphError(f"the feed has no array for {first_few(missing)}.")
    return found


def arrays_of(feed: Any) -> Mapping[str, Any]:
    """The arrays of a feed by name. It is a mapping, or the path of an `.npz` file."""
    if isinstance(feed, Mapping):
        return feed
    if not isinstance(feed, str | os.PathLike):
        raise OpgraphError(f"a feed is a dict of arrays by name or an .npz file, and not a {type(feed).__name__}.")
    path, arrays, culprit = Path(feed).expanduser(), {}, ""
    try:
        with path.open("rb") as file:
            saved = np.lib.npyio.NpzFile(file, allow_pickle=False)
            # NumPy stops reading an array at its last number, which may be before the checksum is reached.
            if saved.zip and (damaged := saved.zip.testzip()):
                raise ValueError(f"{damaged} is damaged")
            for name in saved:
                culprit = f"{name}: "
                arrays[name] = saved[name]
        return arrays
    except OSError as error:
        raise OpgraphError(f"cannot read the feed {path}: {error.strerror or error}.") from None
    except Exception as error:  # zipfile, its codecs and NumPy's header parser each raise types of their own
        raise OpgraphError(
            f"{path} is no .npz file of plain arrays ({culprit}{error}). Write it with numpy.savez(FILE, NAME=array)."
        ) from None


def in_type(name: str, given: Any, dtype: str | None) -> Array:
    """Convert a fed array to its input's dtype. Raises if its numbers do not fit that."""
    try:
        array = np.asarray(given.detach().cpu() if hasattr(given, "detach") else given)  # a live tensor
    except ValueError:  # its rows differ in length
        array = np.array(None)
    if array.dtype == object:
        raise OpgraphError(f"the feed's {name} is no array of numbers or of texts.")
    if dtype is None or dtype not in np.sctypeDict:
        return array
    if array.dtype.kind in "biuf":
        with np.errstate(all="ignore"):
            converted = np.asarray(array, dtype, order="C")
        kept = (np.isinf(converted), np.isinf(array)) if "float" in dtype else (converted, array)
        if np.array_equal(*kept):
            return converted
    raise OpgraphError(f"the input {name} is {dtype}, and the feed's {array.dtype} numbers do not fit that.")
