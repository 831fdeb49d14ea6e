"""A predicted backward pass. Each table is one call of a macro in queries/gradients, made when first read."""

from functools import cached_property

from analyzer._handles.graph import Value, find_values
from analyzer._handles.program import StoredProgram, Values
from analyzer._model import catalog
from analyzer._model.arguments import listed
from analyzer._model.errors import OpgraphError
from analyzer._model.table import Table, as_frame
from analyzer._model.text import first_few
from analyzer._store.database import Database
from analyzer._store.library import query

_NAMES_SHOWN = 4
# The tables of a prediction, each with its macro and the order of its rows.
_TABLES = {
    "parameters": ("parameter_gradients_of", "value_id"),
    "values": ("differentiated_values_of", "value_id"),
    "ops": ("gradient_path_of", "step"),
    "sums": ("gradient_sums_of", "value_id, block_id, op_id DESC, position"),
    "saved": ("saved_values_of", "unit_bytes DESC, value_id"),
    "dynamic_shapes": ("dynamic_shape_ops_of", "op_id DESC"),
}


class Prediction:
    """What a backward pass from a loss would do: which values get a gradient, through which ops, and why not."""

    def __init__(
        self,
        database: Database,
        program: StoredProgram,
        loss: Values | None,
        sources: Values | None,
        no_gradient: Values,
    ) -> None:
        self.program = program
        self._database = database
        self._tables: dict[str, Table] = {}
        self._targets = None if loss is None else list(map(program.value, listed(loss)))
        if self._targets == []:
            raise OpgraphError("`loss` is an empty list. Name a value, or leave it out to use the program's own loss.")
        self._sources = None if sources is None else list(map(self._as_loaded, listed(sources)))
        self._arguments = {
            "targets": _ids(self._targets),
            "sources": _ids(self._sources),
            "no_gradient": _ids(list(map(self._as_loaded, listed(no_gradient)))),
        }

    def __repr__(self) -> str:
        return f"Gradients({self.program.name!r}, loss={[str(target) for target in self.targets]})"

    @cached_property
    def targets(self) -> list[Value]:
        """The values that the backward pass starts from."""
        is_own_target = "value_id IN (SELECT value_id FROM gradient_targets_of([$program]))"
        return self._targets or find_values(self._database, self.program.program_id, is_own_target)

    @as_frame
    def path_to_cut(self, parameter: str | Value) -> Table:
        """The ops from a parameter, or any value, to where its gradient is lost. Empty if there is no such place."""
        return self._database.table(
            query("gradients.path_to_cut"),
            program=self.program.program_id,
            weight=self._as_loaded(parameter).value_id,
            targets=self._arguments["targets"],
            no_gradient=self._arguments["no_gradient"],
        )

    def why(self, parameter: str | Value) -> str:
        """In a sentence or two, whether a parameter, or any value, gets a gradient, and if not why."""
        value = self._as_loaded(parameter)
        return " ".join([self._verdict(value, self._arguments["targets"]), *self._passes_without(value)])

    def _verdict(self, value: Value, targets: list[int] | None) -> str:
        sql = query("gradients.verdict_on_value")
        arguments = {"targets": targets, "value": value.value_id, "excluded": self._arguments["no_gradient"]}
        return str(self._database.column(sql, program=self.program.program_id, **arguments)[0])

    def _passes_without(self, value: Value) -> list[str]:
        """A sentence on a `backward()` of the trace that gave the value no gradient, though another did.

        A tensor that one step trains and the next does not has been replaced in between.
        """
        if self._targets is not None:
            return []
        passes = self._database.all(
            query("gradients.passes_without"), program=self.program.program_id, value=value.value_id
        )
        return [f"A backward() at {line} gives it none: {self._verdict(value, losses)}" for line, losses in passes[:1]]

    @cached_property
    def notes(self) -> list[str]:
        """What was assumed, and what limits the answer, as sentences."""
        if not catalog.traits(self.program.format).has_gradient_rules:
            return ["Statements have no gradient rules, so what gets a gradient is unknown. Use `repo.trace`."]
        if not self.targets:
            return ["The program has no loss and no outputs, so nothing is known. Name a loss."]
        is_trace = self.program.format == "trace"
        notes = self._notes_on_the_run() if is_trace else []
        has_run_backward = is_trace and any(self._table("parameters").column("observed"))
        if self._targets is None and not has_run_backward:
            (is_loss, *_) = self._database.column(query("gradients.target_kinds"), program=self.program.program_id)
            what = "its own loss" if is_loss else "its outputs"
            notes.append(f"No loss was named, so the program is differentiated from {what}: {_few(self.targets)}.")
        if any(target.stop_gradient is None for target in self.targets):
            notes.append(
                "The file has no stop_gradient flags. Assumed: no value has one, inputs need no gradient, and every "
                "float parameter is trainable unless the file or its sidecar says otherwise."
            )
        if stopped := [target for target in self.targets if target.stop_gradient]:
            notes.append(f"No gradient starts from a value with stop_gradient: {_few(stopped)}.")
        for caveat, sentence in (
            ("unknown op", "What lies behind these ops is unknown, since the catalog lacks their gradient rules: {}."),
            ("no gradient rule", "A real backward pass fails at these ops, which have no gradient rule: {}."),
        ):
            if op_types := sorted({row["op_type"] for row in self._table("ops").rows if row["caveat"] == caveat}):
                notes.append(sentence.format(_few(op_types)))
        return notes

    def _notes_on_the_run(self) -> list[str]:
        """Notes from what a trace observed: failed passes, parameters outside the model, and wrong predictions."""
        chosen = {"program": self.program.program_id}
        notes = self._database.column(query("gradients.backward_failures"), **chosen)
        if disowned := self._database.column(query("gradients.disowned"), **chosen):
            notes.append(f"The model does not own {_few(disowned)}. Is their layer kept in a plain list or dict?")
        notes += [f"{value.name}: {text}" for value in self._sources or () for text in self._passes_without(value)]
        if not notes and not any(self._arguments.values()):
            differing = [
                row["parameter"]
                for row in self._table("parameters").rows
                if row["observed"] and row["gets_gradient"] == (row["observed"] == "none")
            ]
            if differing:
                notes.append(f"The backward pass did not do what its graph predicts for {_few(differing)}.")
        return notes

    def _as_loaded(self, name: str | Value) -> Value:
        """Resolve a name to a value. A parameter's name means the weight as it is loaded, not its last write."""
        if isinstance(name, str):
            named = query("gradients.parameter_named")
            for value in find_values(self._database, self.program.program_id, f"value_id IN ({named})", name=name):
                return value
        return self.program.value(name)

    def _table(self, name: str) -> Table:
        """One of the `_TABLES`. It is computed only once."""
        if name not in self._tables:
            macro, order = _TABLES[name]
            arguments = ", ".join(f"{key} := ${key}" for key in self._arguments)
            sql = f"FROM {macro}([$program], {arguments}) ORDER BY {order}"
            rows = self._database.table(sql, program=self.program.program_id, **self._arguments)
            self._tables[name] = rows.without("program_id")
        return self._tables[name]


def _ids(values: list[Value] | None) -> list[int] | None:
    return None if values is None else [value.value_id for value in values]


def _few(things: list[Value] | list[str]) -> str:
    return first_few([thing.name if isinstance(thing, Value) else thing for thing in things], _NAMES_SHOWN)
