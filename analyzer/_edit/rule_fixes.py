"""Applies the fixes of audit rules. Each is a query in queries/audits/fixes, whose rows are actions."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from analyzer._analyses.program_selection import Audited
from analyzer._audit import rules, single_program, targets
from analyzer._audit.rules import Rule
from analyzer._edit.changes import Changes
from analyzer._edit.size_ops import constant
from analyzer._model.errors import ErrorStays, NotFound, OpgraphError, close_matches
from analyzer._model.paths import PathLike
from analyzer._model.rows import Attribute, Use, Value
from analyzer._model.weights import Tensor
from analyzer._store.database import Database

ALL = "all"
ALWAYS_POSSIBLE = {"sweep", "sort", "drop call stacks", "drop input"}  # whatever the file holds

Action = dict[str, Any]  # a row of a fix


def apply(changes: Changes, names: Sequence[str], target: Sequence[PathLike]) -> None:
    """Adds the fixes of the named rules, or of `all`, to `changes`. A fix applies only where its rule has a finding."""
    original, known = changes.original, {rule.id: rule for rule in rules.load()}
    fixable = {id_: rule for id_, rule in known.items() if rule.fix}
    for name in set(names) - {ALL, *fixable}:
        hint = close_matches(name, list(fixable)) or f" These have one: {', '.join(fixable)}."
        raise (OpgraphError if name in known else NotFound)(f"there is no fix for {name!r}.{hint}")
    # What a converter insists on harms no other runtime, so without a target all converters are served.
    served = target or targets.converters_of(original.graph.format)
    wanted = [rule.id for rule in fixable.values() if (ALL in names or rule.id in names) and (served or not rule.needs)]
    findings = single_program.findings_of(original.database, original.program, wanted, target=served)
    found = {finding["rule"] for finding in findings.rows if finding["severity"] != "not-checked"}
    audited = Audited(original.program.program_id, original.program.path)
    for rule in map(fixable.__getitem__, wanted):
        if rule.id in found and rule.fix_changes and rule.id not in names:
            changes.notes.append(f"`all` leaves out a fix that changes the {rule.fix_changes}: --fix {rule.id}.")
        elif rule.id in found:
            actions = actions_of(original.database, rule, [audited], served if rule.needs else ())
            if cause := next((row["value"] for row in actions if row["action"] == "refuse"), None):
                _refuse(changes, rule, cause, is_named=rule.id in names)
            elif (Fix(changes, rule).apply(actions) or not actions) and (target or rule.id in names or not rule.needs):
                changes.notes.append(f"Some findings of {rule.id} have no safe fix, and stay.")
        elif rule.id in names:
            changes.notes.append(f"{rule.id} has no finding here.")


def actions_of(database: Database, rule: Rule, audited: Sequence[Audited], target: Sequence[PathLike]) -> list[Action]:
    """The rows of the rule's fix, with the database's ids."""
    sql = (rule.path.parent / "fixes" / rule.path.name).read_text(encoding="utf-8")
    return single_program.rows_of(database, audited, sql, target)


def _refuse(changes: Changes, rule: Rule, cause: str, is_named: bool) -> None:
    """Reports that a rule's fix refuses: with an error if the user named the rule, and else with a note."""
    message = f"{rule.id} stays, as {cause}. Mend the export, or drop these ops all the same with `opgraph prune`."
    if not is_named:
        changes.notes.append(message)
        return
    findings = single_program.findings_of(changes.original.database, changes.original.program)
    raise (ErrorStays if "error" in findings.column("severity") else OpgraphError)(message)


class Fix:
    """Turns one rule's actions into changes."""

    def __init__(self, changes: Changes, rule: Rule) -> None:
        self.changes, self.edit, self.rule = changes, changes.edit, rule
        self.original, self.graph = changes.original, changes.original.graph
        self.uses: dict[int, list[Use]] = defaultdict(list)
        for use in self.graph.uses:
            self.uses[use.value_id].append(use)

    def apply(self, rows: list[Action]) -> set[int | None]:
        """Takes the actions that it safely can. Returns the ops that it leaves unfixed, with None for what is no op."""
        rows = list(map(self.original.ids.graph_row, rows))
        barred = self._barred(rows)
        left = {row.get("op_id") for row in rows if row["action"] == "leave" or _key(row) in barred}
        rows = [row for row in rows if row["action"] != "leave" and _key(row) not in barred]
        sources = {row["value_id"]: row["source_id"] for row in rows if row["action"] == "read instead"}
        for row in {json.dumps(row): row for row in rows}.values():
            self._act(row, sources)
        return left

    def _barred(self, rows: list[Action]) -> set[object]:
        """The keys of the actions that are not safe to take.

        Those are actions on ops in functions, on values that a body hands on or that another write overwrites, and on
        weights that are not equal in what will be written.
        """
        graph = self.graph
        held = {flow.source_id for flow in graph.flows} | {
            use.value_id for use in graph.implicit_uses if use.kind != "element"
        }
        writes = Counter(value.name for value in graph.ssa_values)
        barred = {
            _key(row)
            for row in rows
            if row.get("op_id") is not None and graph.ops[row["op_id"]].block_id not in self.changes.editable
        }
        for row in (row for row in rows if row["action"] == "read instead"):
            value, source = graph.ssa_values[row["value_id"]], graph.ssa_values[row["source_id"]]
            if value.name != source.name and (
                value.value_id in held or writes[source.name] > source.version + 1 or writes[value.name] > 1
            ):
                barred.add(_key(row))
            elif row.get("path") and self.original.source.weights and not self._are_equal(value, source):
                barred.add(_key(row))  # the action rests on the weights beside the source, and others will be written
        return barred

    def _are_equal(self, *weights: Value) -> bool:
        """Whether two weights have the same bytes in what will be written."""
        first, second = (self.original.weights.get(weight.value_id) for weight in weights)
        return first is not None and second is not None and _digest(first) == _digest(second)

    def _act(self, row: Action, sources: dict[int, int]) -> None:
        """Records one action in the edit. `sources` maps each replaced value to the one that is read instead."""
        edit, op_id, value_id = self.edit, row.get("op_id", -1), row.get("value_id", -1)
        match row["action"]:
            case "sweep":
                self.changes.dead_code_rule = self.rule.id
            case "thaw":
                self.changes.thawing_rule = self.rule.id
            case "sort":
                self._note(row, "the nodes")  # only noted, as every writer of ONNX sorts them anyway
            case "drop call stacks":
                edit.drops_call_stacks = True
                self._note(row, "all ops")
            case "drop input":
                self._note(row, next(end.name or "" for end in edit.inputs if end.value.value_id == value_id))
                edit.inputs = [end for end in edit.inputs if end.value.value_id != value_id]
            case "drop op":
                self.changes.dropped.add(op_id)
            case "drop operand":
                edit.operands |= {(op_id, use.position): None for use in self.uses[value_id] if use.op_id == op_id}
                self._note(row, detail=self.graph.ssa_values[value_id].name)
            case "drop result":
                edit.unlisted.add(value_id)
                self._note(row, detail=self.graph.ssa_values[value_id].name)
            case "set":
                edit.attributes.setdefault(op_id, []).append(Attribute(row["name"], row["type"], row["value"]))
                self._note(row, detail=f"{row['name']} = {row['value']}")
            case "pass":
                edit.arguments.setdefault(op_id, {})[row["name"]] = constant(json.loads(row["value"]), row["type"])
                self._note(row, detail=f"{row['name']} = {row['value']}")
            case "read instead":
                self._read_instead(row, sources)
            case unknown:
                raise ValueError(f"the fix of {self.rule.id} has the unknown action {unknown!r}")

    def _read_instead(self, row: Action, sources: dict[int, int]) -> None:
        """Points the readers of a value, and any output that it is, at the value that replaces it."""
        value_id, source_id = row["value_id"], row["source_id"]
        while source_id in sources:
            source_id = sources[source_id]
        uses = [use for use in self.uses[value_id] if self.graph.ops[use.op_id].category != "output"]
        self.edit.operands |= {(use.op_id, use.position): source_id for use in uses}
        self.edit.outputs = [
            self.original.end(source_id)._replace(new_name=end.name) if end.value.value_id == value_id else end
            for end in self.edit.outputs
        ]
        names = {weight.value_id: weight.name for weight in self.graph.parameters}
        old, new = (names.get(id_, self.graph.ssa_values[id_].name) for id_ in (value_id, source_id))
        self._note(row, old, f"its readers read {new}")

    def _note(self, row: Action, subject: str | None = None, detail: str = "") -> None:
        subject = self.original.place(self.graph.ops[row["op_id"]]) if subject is None else subject
        self.changes.note(row["action"], subject, detail, self.rule.id)


def _digest(weight: Tensor) -> bytes:
    digest = hashlib.sha256()
    for chunk in weight.chunks():
        digest.update(chunk)
    return digest.digest()


def _key(row: Action) -> object:
    """Groups an action by its op, or else by its kind and value. The actions on one op stand or fall together."""
    return (row["action"], row.get("value_id")) if row.get("op_id") is None else row["op_id"]
