"""Which findings of an audit `opgraph edit --fix` would mend, so that only those are offered a command."""

from collections import defaultdict

from analyzer._analyses.program_selection import Audited
from analyzer._audit import rules, single_program
from analyzer._audit.rules import Rule
from analyzer._edit import rule_fixes
from analyzer._edit.changes import Changes
from analyzer._edit.rule_fixes import Action
from analyzer._handles.program import StoredProgram, load_program
from analyzer._model.errors import OpgraphError
from analyzer._model.findings import Finding
from analyzer._model.paths import PathLike
from analyzer._model.sizes import Sizes
from analyzer._model.table import Table
from analyzer._saving.original import Original
from analyzer._store.database import Database
from analyzer._store.library import query

_File = tuple[int, str]  # a program and its path


def mendable(database: Database, audit: Table) -> list[bool]:
    """For each finding, whether its rule's fix would write a model without it."""
    findings, arguments = audit.rows, audit.attrs.get("target_arguments", {})
    fixable = {rule.id: rule for rule in rules.load() if rule.fix}
    groups: dict[tuple[str, str | None], dict[_File, list[int]]] = defaultdict(lambda: defaultdict(list))
    for number, finding in enumerate(findings):
        if finding["rule"] in fixable and finding["path"] and finding["severity"] != "not-checked":
            target = finding.get("target") if fixable[finding["rule"]].needs else None
            groups[finding["rule"], target][finding["program_id"], finding["path"]].append(number)
    files = {file for group in groups.values() for file in group}
    unwritable = _unwritable(database, files) if files else set()
    mended = [False] * len(findings)
    for (rule_id, target), group in groups.items():
        rule = fixable[rule_id]
        actions = _actions(database, rule, list(group), arguments.get(target, [target]) if target else [])
        for file in group.keys() - unwritable:
            file_findings = [findings[number] for number in group[file]]
            for number, is_mended in zip(
                group[file], _mended(database, file, rule, actions[file], file_findings), strict=True
            ):
                mended[number] = is_mended
    return mended


def _unwritable(database: Database, files: set[_File]) -> set[_File]:
    """The files of which no edit can be written, such as those with a cycle or with damaged weights."""
    rows = single_program.rows_of(
        database, [Audited(*file) for file in files], query("audits.unwritable"), works_out=False
    )
    return {(row["program_id"], row["path"]) for row in rows}


def _actions(database: Database, rule: Rule, files: list[_File], targets: list[PathLike]) -> dict[_File, list[Action]]:
    """The actions of a rule's fix for each file. There are none if its query cannot be run."""
    by_program = defaultdict(list)
    try:
        for row in rule_fixes.actions_of(database, rule, [Audited(*file) for file in files], targets):
            by_program[row["program_id"]].append(row)
    except OpgraphError:  # the target's list of ops is gone, or a frame of the user's making does not say where it is
        by_program.clear()
    return {(id_, path): [row for row in by_program[id_] if row.get("path", path) == path] for id_, path in files}


def _mended(database: Database, file: _File, rule: Rule, actions: list[Action], findings: list[Finding]) -> list[bool]:
    """For each finding of one rule in one file, whether these actions remove it.

    A finding stands for all ops of its type, so it stays if the fix leaves any of them.
    """
    acted_on = {(key, row[key]) for row in actions for key in ("op_id", "value_id") if row.get(key) is not None}
    kinds = {row["action"] for row in actions}
    if not kinds or "refuse" in kinds:
        return [False] * len(findings)
    left_types: set[str | None] = set()
    # What a fix does to single ops depends on the file, and so does whether a block is a function's.
    if kinds - rule_fixes.ALWAYS_POSSIBLE or any(finding.get("block") for finding in findings):
        try:
            left_types = _types_left(database, file, rule, actions, findings)
        except OpgraphError:
            return [False] * len(findings)

    def is_mended(finding: Finding) -> bool:
        places = {(key, finding[key]) for key in ("op_id", "value_id") if finding.get(key) is not None}
        is_reached = not acted_on or not places or bool(places & acted_on)
        return is_reached and left_types.isdisjoint({None, finding.get("op_type")})

    return list(map(is_mended, findings))


def _types_left(
    database: Database, file: _File, rule: Rule, actions: list[Action], findings: list[Finding]
) -> set[str | None]:
    """Plans the fix, and returns the types of the ops that it leaves unfixed, with None for what is no op."""
    from analyzer._edit.new_sizes.resized_program import resize

    original = Original(database, load_program(StoredProgram, database, *file))
    changes, ops = Changes(original), original.graph.ops
    left = rule_fixes.Fix(changes, rule).apply(actions)
    if changes.thawing_rule:
        resize(original, changes, Sizes(), (), rule.id)
    placed = (original.ids.graph_op(finding["op_id"]) for finding in findings if finding.get("op_id") is not None)
    left |= {op_id for op_id in placed if ops[op_id].block_id not in changes.editable}
    return {None if op_id is None else ops[op_id].op_type for op_id in left}
