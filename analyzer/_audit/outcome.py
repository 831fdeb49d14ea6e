"""The end of an audit, on one machine or many: the baseline is applied, findings are saved, and caveats given."""

import os
import warnings
from collections.abc import Sequence
from typing import Literal

import pandas as pd

from analyzer._analyses.choosing import Scope
from analyzer._audit import baselines
from analyzer._audit.rules import Rule
from analyzer._ingest.files import warn_if_gone
from analyzer._model.errors import UnreadableWarning
from analyzer._model.paths import absolute
from analyzer._store.database import Database


def conclude(
    database: Database,
    findings: pd.DataFrame,
    scope: Scope,
    rules: Sequence[Rule],
    baseline: baselines.Baseline,
    save: str | Literal[False] | None,
    options: list[object],
) -> pd.DataFrame:
    """Gives the new findings. `options` are the audit's arguments that may name files."""
    is_known = baselines.excused(findings, baseline)
    if save is not False:
        # A baseline that took in the findings that it had just failed on would pass them the next time.
        kept = findings[is_known] if save is None and baseline.audit == baselines.LAST else findings
        baselines.save(database, baselines.LAST if save is None else save, kept, scope.audited, rules)
    warn_if_gone(item.path for item in scope.audited)
    for error in scope.unreadable.values():
        warnings.warn(UnreadableWarning(f"not audited: {error}"), stacklevel=3)
    named = [absolute(option) for option in options if isinstance(option, str | os.PathLike)]
    new = findings[~is_known].reset_index(drop=True)
    new.attrs = {
        "program_ids": sorted({item.program_id for item in scope.audited}),
        "paths": [item.path for item in scope.audited if item.path],
        "rules": [rule.id for rule in rules],
        "unreadable": scope.unreadable,
        "inputs": [str(path) for path in (*named, *(rule.path for rule in rules)) if path.is_file()],
        "in_baseline": int(is_known.sum()),
    }
    return new
