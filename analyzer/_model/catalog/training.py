"""The roles of ops in distributed and mixed-precision training, from `training.toml`."""

import re
import tomllib
from functools import cache
from pathlib import Path


@cache
def training_role(kind: str) -> str | None:
    """The role of a kind of op, such as `all-reduce`. Most have none."""
    return next((role for role, kinds in _kinds_by_role().items() if re.fullmatch(kinds, kind)), None)


@cache
def _kinds_by_role() -> dict[str, str]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
