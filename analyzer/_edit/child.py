"""Runs models with their real runtime, in a process of its own: `python -m analyzer._edit.child FOLDER`.

The folder has `job.json`, with the format and the runs, and `given.npz`. The answers go to `made.npz`.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np

from analyzer._formats.registry import FORMATS


def main(folder: Path) -> None:
    job = json.loads((folder / "job.json").read_text())
    arrays, made = dict(np.load(folder / "given.npz")), dict[str, Any]()
    for number, (path, feeds, keys) in enumerate(job["runs"]):
        (folder / "at").write_text(str(number))
        outputs = FORMATS[job["format"]].run(Path(path), {name: arrays[key] for name, key in feeds.items()})
        made |= dict(zip(keys, map(np.asarray, outputs), strict=True))
        arrays |= made
    np.savez(folder / "made.npz", **made)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
