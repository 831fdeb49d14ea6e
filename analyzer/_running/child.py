"""Runs models with their real runtime, in a process of its own: `python -m analyzer._running.child FOLDER`.

The folder has `job.json`, with the format and the chains of runs, and `given.npz`. The answers go to `made.npz`, and
the runs that failed to `failures.json`.
"""

import json
import sys
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from analyzer._formats.registry import FORMATS


def main(folder: Path) -> None:
    job = json.loads((folder / "job.json").read_text())
    format, given = FORMATS[job["format"]], np.load(folder / "given.npz")
    # A run of a training program moves its weights, so each run loads them anew.
    load = format.load if job["trains"] else cache(format.load)
    made, failures = dict[str, Any](), {}
    for number, (runs, seed) in enumerate(job["chains"]):
        for place, (path, feeds, keys) in enumerate(runs):
            (folder / "at").write_text(path)
            is_loaded = False
            try:
                run, is_loaded = load(Path(path)), True
                if place == 0:
                    format.seed(seed)
                fed = {name: made[key] if key in made else given[key] for name, key in feeds.items()}
                made |= dict(zip(keys, map(_as_array, run(fed, seed)), strict=True))
            except Exception as error:  # a runtime raises what it likes
                failures[number] = path, is_loaded, str(error)
                break
    np.savez(folder / "made.npz", **made)
    (folder / "failures.json").write_text(json.dumps(failures))


def _as_array(output: Any) -> NDArray[Any]:
    """Convert a model's output to an array that can be saved without pickling.

    A list of tensors becomes their shapes and elements, end to end, and a map becomes its values.
    """
    if isinstance(output, dict):
        return np.array(list(output.values()))
    if isinstance(output, list) or output is None:
        pieces = (piece for item in map(_as_array, output or ()) for piece in (item.shape, item.ravel()))
        return np.concatenate([np.empty(0, "float32"), *pieces], dtype="float32", casting="unsafe")
    array: NDArray[Any] = np.asarray(output)
    return array.astype(str) if array.dtype == object else array


if __name__ == "__main__":
    main(Path(sys.argv[1]))
