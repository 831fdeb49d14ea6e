"""Applies the fixes of audit rules. Each is a query in queries/audits/fixes, whose rows are actions."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from analyzer._audit import asking, rules, targets
from analyzer._audit.rules import Rule
from analyzer._edit.changes import Changes
from analyzer._edit.inserting import constant
from analyzer._model.errors import NotFound, OpgraphError, close_matches
from analyzer._model.paths import PathLike
from analyzer._model.rows import Attribute, Use

ALL = "all"


def apply(changes: Changes, names: Sequence[str], target: Sequence[PathLike]) -> None:
    """Only where the rule has a finding."""
    original, known = changes.original, {rule.id: rule for rule in rules.load()}
    fixable = {id_: rule for id_, rule in known.items() if rule.fix}
    for name in set(names) - {ALL, *fixable}:
        hint = close_matches(name, list(fixable)) or f" These have one: {', '.join(fixable)}."
        raise (OpgraphError if name in known else NotFound)(f"there is no fix for {name!r}.{hint}")
    # What a converter insists on harms no other runtime, so without a target all converters are served.
    served = target or targets.converters_of(original.graph.format)
    wanted = [rule.id for rule in fixable.values() if (ALL in names or rule.id in names) and (served or not rule.needs)]
    findings = asking.findings_of(original.database, original.program, wanted, target=served)
    found = set(findings["rule"][findings["severity"] != "not-checked"])
    for rule in map(fixable.__getitem__, wanted):
        if rule.id in found and rule.fix_changes and rule.id not in names:
            changes.notes.append(f"`all` leaves out a fix that changes the {rule.fix_changes}: --fix {rule.id}.")
        elif rule.id in found:
            sql = (rule.path.parent / "fixes" / rule.path.name).read_text(encoding="utf-8")
            actions = asking.rows_of(original.database, original.program, sql, served if rule.needs else ())
            if not _Fix(changes, rule).apply(actions) and (target or rule.id in names or not rule.needs):
                changes.notes.append(f"Some findings of {rule.id} have no safe fix, and stay.")
        elif rule.id in names:
            changes.notes.append(f"{rule.id} has no finding here.")


class _Fix:
    def __init__(self, changes: Changes, rule: Rule) -> None:
        self.changes, self.edit, self.rule = changes, changes.edit, rule
        self.original, self.graph = changes.original, changes.original.graph
        self.uses: dict[int, list[Use]] = defaultdict(list)
        for use in self.graph.uses:
            self.uses[use.value_id].append(use)

    def apply(self, rows: list[dict[str, Any]]) -> bool:
        """Gives whether there were actions, and all were taken."""
        firsts = {
            "op_id": self.original.first_op,
            "value_id": self.original.first_value,
            "source_id": self.original.first_value,
        }
        rows = [
            row | {key: row[key] - first for key, first in firsts.items() if row.get(key) is not None} for row in rows
        ]
        barred = self._barred(rows)
        rows = [row for row in rows if _key(row) not in barred]
        sources = {row["value_id"]: row["source_id"] for row in rows if row["action"] == "read instead"}
        for row in {json.dumps(row): row for row in rows}.values():
            self._act(row, sources)
        return bool(rows) and not barred

    def _barred(self, rows: list[dict[str, Any]]) -> set[object]:
        """Ops in functions, and values that a body hands on or that another write overwrites."""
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
        return barred

    def _act(self, row: dict[str, Any], sources: dict[int, int]) -> None:
        edit, op_id, value_id = self.edit, row.get("op_id", -1), row.get("value_id", -1)
        match row["action"]:
            case "sweep":
                self.changes.sweeps = True
            case "thaw":
                self.changes.thaws = True
            case "sort":
                self._note(row, "the nodes")  # every writer of ONNX does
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

    def _read_instead(self, row: dict[str, Any], sources: dict[int, int]) -> None:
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

    def _note(self, row: dict[str, Any], subject: str | None = None, detail: str = "") -> None:
        subject = self.original.place(self.graph.ops[row["op_id"]]) if subject is None else subject
        self.changes.note(row["action"], subject, detail, self.rule.id)


def _key(row: dict[str, Any]) -> object:
    """The actions on one op stand or fall together."""
    return (row["action"], row.get("value_id")) if row.get("op_id") is None else row["op_id"]
