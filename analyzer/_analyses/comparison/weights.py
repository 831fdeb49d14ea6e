"""How the numbers of two files' weights differ, streamed from both."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import count, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from analyzer._analyses.comparison.quantized import Quantization, dequantized
from analyzer._analyses.weights.summary import numbers, summarize
from analyzer._formats.registry import FORMATS
from analyzer._ingest.lookup import Found
from analyzer._ingest.weight_files import needs_of
from analyzer._model import archives
from analyzer._model.errors import OpgraphError
from analyzer._model.table import Table
from analyzer._model.weights import Tensor
from analyzer._store.database import Database
from analyzer._store.library import query

_STEP = 1 << 16  # elements
_QUANTIZERS_SUFFIX = re.compile(r"(_DQ|_Transposed)?_(quantized|Q[248](G\d+)?|Bnb4)$")
_CODES = re.compile(r"u?int[248]|float[48]_.*")
Key = tuple[str, int]  # a weight's name, and how often that came before


class _Weights:
    """The weights of one side of a diff. The scale and the zero point of a quantized one are parts of it."""

    def __init__(self, database: Database, found: Found) -> None:
        stored = _tensors(database, found)
        self._by_name = {name: tensor for (name, _), tensor in stored.items()}
        rows = database.all(query("comparing.quantized_weights"), program=found.program_id)
        self.quantized = {how.name: how for how in map(Quantization._make, rows) if how.name in self._by_name}
        parts = {part for how in self.quantized.values() for part in (how.scale, how.zero_point)}
        self.tensors = {key: tensor for key, tensor in stored.items() if key[0] not in parts}

    def holds_codes(self, key: Key) -> bool:
        tensor = self.tensors[key]
        return key[0] in self.quantized or bool(_CODES.fullmatch(tensor.dtype) and len(tensor.shape) > 0)

    def layouts(self, key: Key) -> list[Tensor]:
        """The numbers that a weight stands for, or nothing if they cannot be told.

        A quantized matrix also comes transposed, since quantizers store some that way.
        """
        if (how := self.quantized.get(key[0])) is None:
            return [] if self.holds_codes(key) else [self.tensors[key]]
        if (weight := dequantized(how, self._by_name)) is None:
            return []
        return [
            each.as_tensor(how.name) for each in [weight, *([weight.transposed()] if weight.codes.ndim > 1 else [])]
        ]


def with_weight_rows(database: Database, differences: Table, earlier: Found, later: Found) -> tuple[Table, list[str]]:
    """Replaces a diff's rows that pair parameters with a row for each weight that changed, the most changed first.

    Also returns the names of the quantized weights that could not be compared.
    """
    old_names = {row["new"]: row["old"] for row in differences.rows if row["change"] == "paired"}
    kept = [row for row in differences.rows if row["change"] != "paired"]
    old, new = _Weights(database, earlier), _Weights(database, later)
    places = {name: place for name, *place in database.all(query("comparing.weight_layers"), program=later.program_id)}
    found, reported, pairs = [], {row["name"] for row in kept}, _pairs(old, new, old_names)
    left_out = [
        key[0]
        for side, paired in ((new, pairs), (old, set(pairs.values())))
        for key in side.tensors
        if key not in paired and side.holds_codes(key)
    ]
    for key, old_key in pairs.items():
        name, before, after = key[0], old.tensors[old_key], new.tensors[key]
        if old_key[0] in old.quantized or name in new.quantized or old.holds_codes(old_key) != new.holds_codes(key):
            if not (changes := _changes_by_layout(old.layouts(old_key), new.layouts(key))):
                left_out.append(name)
            change = min(changes, key=_size_of_change, default=None)
        elif before.shape != after.shape:
            change = None if name in reported else {"old": str(list(before.shape)), "new": str(list(after.shape))}
        else:
            change = _change(before, after)
        if change:
            layer, value_id = places.get(name, (None, None))
            where = {"name": name, "location": layer, "value_id": value_id}
            found.append({"subject": "weight", "change": "changed", "property": "numbers"} | where | change)
    ids = dict.fromkeys(("old_op_id", "op_id", "value_id"), "Int64")
    dtypes = {**differences.dtypes, **ids, "largest_change": "float64", "relative_change": "float64"}
    return Table(dtypes, []).with_rows(sorted(found, key=_size_of_change, reverse=True) + kept), left_out


def _pairs(old: _Weights, new: _Weights, old_names: dict[str, str]) -> dict[Key, Key]:
    """The old weight for each new one. `old_names` has those that the structure pairs, and the others go by name.

    A quantizer keeps a weight's name and adds to it, which is surer than the structure that it has changed.
    """
    by_stem = {(_QUANTIZERS_SUFFIX.sub("", name), repeat): (name, repeat) for name, repeat in old.tensors}
    pairs, taken = {}, set(old_names.values())
    for key in new.tensors:
        name, repeat = key
        namesake = by_stem.get((_QUANTIZERS_SUFFIX.sub("", name), repeat), key)
        if namesake != key and (new.holds_codes(key) or old.holds_codes(namesake)):
            pairs[key] = namesake
        elif (old_key := (old_names.get(name, "" if name in taken else name), repeat)) in old.tensors:
            pairs[key] = old_key
    return pairs


def _changes_by_layout(old: list[Tensor], new: list[Tensor]) -> list[dict[str, Any] | None]:
    """The change for each way in which the two weights can be laid over each other."""
    pairs = product(old[:1], new) if len(new) > 1 else product(old, new)
    return [_change(before, after) for before, after in pairs if before.shape == after.shape]


def _size_of_change(change: dict[str, Any] | None) -> float:
    """A change that has no measure, as to a NaN or to another shape, counts as the largest."""
    relative: float | None = 0 if change is None else change.get("relative_change")
    return math.inf if relative is None else relative


def _tensors(database: Database, found: Found) -> dict[Key, Tensor]:
    """The weights of a program's file, keyed by name and by how often that name came before.

    The count is needed since the bodies of a branch may use the same names.
    """
    paths = [path for path, *_ in database.all(query("files.holding"), program=found.program_id, path=found.path)]
    if not paths:
        which = found.path or "one of the two programs"
        raise OpgraphError(f"weights are read from files, and {which} was not, or was replaced since.")
    if not archives.exists(paths[0]):
        raise OpgraphError(f"{paths[0]} is gone, and its weights with it.")
    if len(paths) > 1:
        raise OpgraphError(f"weights belong to a file, and {len(paths)} hold that program. Name one by its path.")
    ((_, format, _, _, needs),) = needs_of(database, paths)
    repeats: dict[str, Iterator[int]] = defaultdict(count)
    return {(tensor.name, next(repeats[tensor.name])): tensor for tensor in FORMATS[format].weights.tensors(needs)}


def _change(old: Tensor, new: Tensor) -> dict[str, Any] | None:
    """Measure how a weight's numbers changed; None if they did not.

    In the result, `old` and `new` are the norms. The relative change is the norm of the difference, over the old one. A
    complex type, or one that NumPy lacks other than bfloat16, is compared only by digest.
    """
    if any(tensor.dtype not in (*np.sctypeDict, "bfloat16") or "complex" in tensor.dtype for tensor in (old, new)):
        return None if summarize(old).digest == summarize(new).digest else {"old": old.dtype, "new": new.dtype}
    squares, largest = np.zeros(3), 0.0
    with np.errstate(all="ignore"):
        for a, b in zip(_steps(old), _steps(new), strict=True):
            gaps = np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, np.abs(a - b))
            squares += a @ a, b @ b, gaps @ gaps
            largest = max(largest, np.nan_to_num(gaps.max(), nan=math.inf))
        before, after, gap = np.sqrt(squares)
        relative = float(gap / before)
    if not largest:
        return None
    norms = {"old": f"norm {before:.6g}", "new": f"norm {after:.6g}"}
    return norms | {"largest_change": float(largest), "relative_change": None if math.isnan(relative) else relative}


def _steps(tensor: Tensor) -> Iterator[NDArray[np.float64]]:
    """Yield a tensor's numbers in chunks of `_STEP`, so that two tensors line up whatever their type and file."""
    held = np.empty(0)
    for chunk in tensor.chunks():
        held = np.concatenate([held, numbers(chunk, tensor.dtype)])
        whole = len(held) // _STEP * _STEP
        yield from held[:whole].reshape(-1, _STEP)
        held = held[whole:]
    yield from [held] * bool(len(held))
