"""Caches what the built-in rules gave for each file.

Programs never change, so a result holds as long as the stamp of its file, rules and targets stays the same.
"""

import hashlib
from collections.abc import Sequence

from analyzer._audit.rules import Rule
from analyzer._audit.targets import Target
from analyzer._audit.workspace import Workspace
from analyzer._model import catalog
from analyzer._model.stamps import SHAPES_VERSION
from analyzer._model.table import Table
from analyzer._store import library
from analyzer._store.derived import Derived, batches_of
from analyzer._store.library import query

NOTHING = Derived("path", [], {})


def can_be_kept(rule: Rule) -> bool:
    """Whether a rule's results can be cached. A user's rule may look at other programs, or at anything."""
    return rule.is_built_in and rule.needs != "against"


def recall(workspace: Workspace, rules: Sequence[Rule], wanted: Sequence[Target]) -> set[int]:
    """Adds the cached results that still hold to `_rule_rows`, and returns the programs that they fully cover."""
    ids = [rule.id for rule in rules if can_be_kept(rule)]
    settings = repr((library.fingerprint(), SHAPES_VERSION, catalog.outside_dialects(), ids, list(wanted)))
    connection = workspace.connection
    connection.execute(query("audits.stamp_files"), {"settings": hashlib.sha256(settings.encode()).hexdigest()})
    connection.execute(query("audits.recall"))
    return {program_id for (program_id,) in connection.execute(query("audits.programs_done")).fetchall()}


def of_run(workspace: Workspace, rules: Sequence[Rule]) -> Derived:
    """The new results of this run, as rows for the cache `_rule_results`."""
    ids = [rule.id for rule in rules if can_be_kept(rule)]
    rows = Table.of_result(workspace.connection.execute(query("audits.new_results"), {"rules": ids})).rows
    return Derived("path", sorted({row["path"] for row in rows}) if ids else [], {"_rule_results": batches_of(rows)})
