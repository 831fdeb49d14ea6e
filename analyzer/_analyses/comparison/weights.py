"""How the numbers of two files' weights differ, streamed from both."""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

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


def with_weight_rows(database: Database, differences: Table, earlier: Found, later: Found) -> Table:
    """Replace a diff's rows that pair parameters with a row for each weight that changed.

    A weight that no row pairs is matched by its name.
    """
    old_names = {row["new"]: row["old"] for row in differences.rows if row["change"] == "paired"}
    kept = [row for row in differences.rows if row["change"] != "paired"]
    old, new = _tensors(database, earlier), _tensors(database, later)
    places = {name: place for name, *place in database.all(query("comparing.weight_layers"), program=later.program_id)}
    found, reported = [], {row["name"] for row in kept}
    for (name, repeat), tensor in new.items():
        before = old.get((old_names.get(name, "" if name in old_names.values() else name), repeat))
        if before and before.shape != tensor.shape:
            change = None if name in reported else {"old": str(list(before.shape)), "new": str(list(tensor.shape))}
        else:
            change = before and _change(before, tensor)
        if change:
            layer, value_id = places.get(name, (None, None))
            where = {"name": name, "location": layer, "value_id": value_id}
            found.append({"subject": "weight", "change": "changed", "property": "numbers"} | where | change)
    ids = dict.fromkeys(("old_op_id", "op_id", "value_id"), "Int64")
    dtypes = {**differences.dtypes, **ids, "largest_change": "float64", "relative_change": "float64"}
    return Table(dtypes, []).with_rows(kept + found)


def _tensors(database: Database, found: Found) -> dict[tuple[str, int], Tensor]:
    """The weights of a program's file, keyed by name and by how often that name came before.

    The count is needed since the bodies of a branch may use the same names.
    """
    paths = [path for path, *_ in database.all(query("files.holding"), program=found.program_id, path=found.path)]
    if not paths:
        raise OpgraphError("weights are read from files, and one of the two programs was not, or was replaced since.")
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
