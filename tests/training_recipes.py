"""Seeded recipes for training programs: a model, an optimizer, and the rewrites that Paddle applies to them.

`tests/oracle/rewritten_training.py` builds them.
"""

import fcntl
import hashlib
import json
import random
import shutil
from pathlib import Path
from typing import NamedTuple

from tests import oracle
from tests.conftest import ROOT
from tests.tools import FULL

_ORACLE_FILES = ("rewritten_training.py", "_training_model.py", "_fleet.py")

PROGRAM_DESC_OPTIMIZERS = ["SGD", "Momentum", "Adam", "AdamW", "Lamb", "Adagrad", "RMSProp", "Adadelta", "Adamax"]
PIR_OPTIMIZERS = [*PROGRAM_DESC_OPTIMIZERS, "ASGD", "NAdam", "RAdam", "Rprop"]
MODEL_PARTS = ["convolution", "embedding", "shared", "residual", "frozen", "unused", "detached", "layer_norm"]
PARALLELISMS = ["data", "fused data", "sharding", "pipeline", "tensor", "sharded pipeline"]
_REFUSED_TOGETHER = [
    {"lookahead", "mixed precision"},
    {"lookahead", "pure half precision"},
    {"recompute", "double gradient"},
    {"recompute", "mixed precision"},  # fleet can do both
    {"recompute", "pure half precision"},
]


def plain(**settings):
    """A recipe with nothing but these settings."""
    return {"seed": 0, "parts": ["layer_norm"], "optimizer": "SGD", "rewrites": [], "ranks": 1} | settings


def drawn(seed, version):
    """Fleet, recompute, gradient merge and quantization rewrite only a ProgramDesc, so only Paddle 2 gets them."""
    rng = random.Random(f"{version} {seed}")
    is_pir = version.startswith("3")
    recipe = plain(
        seed=seed,
        parts=rng.sample(MODEL_PARTS, rng.randint(1, 4)),
        optimizer=rng.choice(PIR_OPTIMIZERS if is_pir else PROGRAM_DESC_OPTIMIZERS),
        clip=rng.choice([None, "global norm", "global norm", "norm", None if is_pir else "value"]),
        decay=rng.choice([None, None, "L1", "L2"]),
    )
    if not is_pir and seed % 2:
        return recipe | _parallel_settings(rng, PARALLELISMS[seed // 2 % len(PARALLELISMS)])
    wrappers = ["lookahead", "model average", *([] if is_pir else ["moving average", "gradient merge", "recompute"])]
    rewrites = [
        rng.choice([None, *wrappers]),
        rng.choice([None, None, "mixed precision", "pure half precision", "double gradient"]),
        rng.choice([None, None, None if is_pir else "quantization"]),
    ]
    if any(refused <= set(rewrites) for refused in _REFUSED_TOGETHER):
        rewrites[recipe["seed"] // 2 % 2] = None
    return recipe | {"rewrites": list(filter(None, rewrites))}


def _parallel_settings(rng, parallelism):
    extras = ["mixed precision", "recompute", *(["gradient merge"] * ("pipeline" not in parallelism))]
    return {
        "parallelism": parallelism,
        "ranks": 4 if parallelism == "sharded pipeline" else rng.choice([2, 2, 3]) if parallelism == "sharding" else 2,
        "optimizer": rng.choice(["Momentum", "Adam", "AdamW"]),
        "rewrites": [extra for extra in extras if rng.random() < 0.35],
    }


def held_out(seed):
    """A recipe with one of three rewrites that the code was not written from."""
    rewrites = [["recompute", "offload"], ["half-precision all-reduce"], ["local SGD"]][seed % 3]
    settings = {"parallelism": "data", "ranks": 2, "optimizer": "Momentum", "rewrites": rewrites}
    return drawn(seed, "2.6.2") | settings


class Job(NamedTuple):
    """A recipe as one Paddle built it. `ranks` has what `rewritten_training.build` says of each."""

    version: str
    recipe: dict
    ranks: list

    def __str__(self):
        return f"{self.version} {self.recipe}"


def built(version, recipes):
    """The jobs of these recipes. They are built on first use, and kept until a recipe or the oracle changes."""
    sources = [Path(oracle.__file__).with_name(name).read_text() for name in _ORACLE_FILES]
    folder = ROOT / ".cache" / "training" / hashlib.sha256(repr((version, recipes, sources)).encode()).hexdigest()[:12]
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (index := folder / "index.json").exists():
            shutil.rmtree(folder / "jobs", ignore_errors=True)
            answers = oracle.call(version, "rewritten_training.build", folder=folder / "jobs", recipes=recipes)
            index.write_text(json.dumps(answers))
    jobs = [Job(version, *pair) for pair in zip(recipes, json.loads(index.read_text()), strict=True)]
    assert [(str(job), rank["error"]) for job in jobs for rank in job.ranks if rank["error"]] == []
    return jobs


def drawn_jobs():
    """320 jobs with OPGRAPH_FULL=1, and else the first 36 of them."""
    counts = {"2.6.2": 200, "3.3.1": 120} if FULL else {"2.6.2": 24, "3.3.1": 12}
    return [
        job for version, count in counts.items() for job in built(version, [drawn(n, version) for n in range(count)])
    ]
