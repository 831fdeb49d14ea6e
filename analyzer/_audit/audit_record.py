"""Records with each audited version which rules ran on it and what they found, for `history`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial

from analyzer._audit.fingerprints import fingerprint
from analyzer._audit.rules import Rule
from analyzer._model.findings import is_rule_failure
from analyzer._model.table import Row, Table
from analyzer._store.database import Database
from analyzer._store.library import query

_COLUMNS = ("identity", "rule", "severity", "message", "target")


def record(
    database: Database, findings: Table, rules: Mapping[str, Sequence[Rule]], targets: Mapping[str, list[str]]
) -> None:
    """Replaces what these rules and targets found in these files before. Both mappings are by path.

    A rule that compares a program with others says nothing of a version alone, and is left out.
    """
    found = defaultdict(list)
    failed = {(finding["path"], finding["rule"]) for finding in findings.rows if is_rule_failure(finding)}
    for finding in findings.rows:
        found[finding["path"]].append((fingerprint(finding, ""), *(finding[column] for column in _COLUMNS[1:])))
    coverage, rows = [], []
    for path, key, old_rules, old_targets, old_rows in database.all(
        query("history.audits_of_files"), paths=list(rules)
    ):
        ran = {rule.id for rule in rules[path] if rule.needs in (None, "target") and (path, rule.id) not in failed}
        kept = [row for row in old_rows if row[1] not in ran or row[-1] not in (None, *targets[path])]
        new_rows = {*kept, *(row for row in found[path] if row[1] in ran)}
        covered = {"rules": sorted({*old_rules, *ran}), "targets": sorted({*old_targets, *targets[path]})}
        if ran and (new_rows != set(old_rows) or covered != {"rules": old_rules, "targets": old_targets}):
            coverage.append({"version_key": key} | covered)
            rows += [{"version_key": key} | dict(zip(_COLUMNS, row, strict=True)) for row in sorted(new_rows, key=str)]
    if coverage:
        database.write_if_free(partial(_store, database, coverage, rows))


def _store(database: Database, coverage: list[Row], findings: list[Row]) -> None:
    with database.transaction():
        database.execute_on(coverage, query("history.set_coverage"))
        database.execute_on(coverage, query("history.forget_findings"))
        database.execute_on(findings, query("history.add_findings"))
        if program_ids := database.column(query("history.inferred_but_uncosted")):
            database.execute(query("history.record_inferred_costs"), ids=program_ids)
