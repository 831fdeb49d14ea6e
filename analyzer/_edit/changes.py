"""An edit of a whole program while it is put together, with a row for the user about each change."""

from collections.abc import Collection

from analyzer._analyses.shapes import signatures
from analyzer._edit.size_ops import values_read
from analyzer._model.edit import Edit
from analyzer._model.rows import Use
from analyzer._model.table import TEXT
from analyzer._saving.original import Original
from analyzer._store.library import query

COLUMNS = dict.fromkeys(("change", "subject", "detail", "cause"), TEXT)


class Changes:
    """An Edit in the making, with the rows and notes that tell the user what changed and why.

    It starts with the original's inputs and outputs. Call `settle` last, to decide which ops and values stay.
    """

    def __init__(self, original: Original) -> None:
        self.original, graph = original, original.graph
        inputs = [original.end(end.value_id, end.name) for end in graph.inputs]
        outputs = [original.end(end.value_id, end.name) for end in graph.outputs]
        self.edit = Edit(inputs=inputs, outputs=outputs, is_slice=False)
        self.rows: list[tuple[str, str, str, str]] = []
        self.notes: list[str] = []
        self.dropped: set[int] = set()  # ops that go even if something needs them
        self.dead_code_rule = ""  # the rule, if any, whose fix has what was dead before go too
        self.thawing_rule = ""  # the rule, if any, whose fix opens the dimensions that are only declared open
        self.intended_errors: list[str] = []  # audit rules that the edit is meant to break
        # Only the top level and the bodies within it can be edited, since writers keep a model's own functions whole.
        self.editable = {0}
        for block in graph.blocks:
            if block.parent_op_id is not None and graph.ops[block.parent_op_id].block_id in self.editable:
                self.editable.add(block.block_id)

    def note(self, change: str, subject: str, detail: str, cause: str) -> None:
        self.rows.append((change, subject, detail, cause))

    def settle(self, cause: str) -> None:
        """Works out which ops and values the edit still needs, and adds a row for each op and weight that it drops."""
        original, edit, graph = self.original, self.edit, self.original.graph
        cut = {(use.op_id, use.value_id) for use in graph.uses if self._is_replaced(use)}
        new = {(use.op_id, use.value_id) for use in graph.uses if not self._is_replaced(use)} & cut
        new |= {(op_id, id_) for (op_id, _), operand in edit.operands.items() for id_ in values_read(operand)}
        new |= {
            (op_id, id_)
            for op_id, by_role in edit.arguments.items()
            for each in by_role.values()
            for id_ in values_read(each)
        }
        # An op also reads the elements of a list that it reads.
        cut |= {
            (use.op_id, use.value_id)
            for use in graph.implicit_uses
            if use.kind == "element" and use.op_id in edit.arguments
        }
        # The other ranks wait for an all-reduce, whether or not this one needs its result.
        ends = [*(end.value.value_id for end in (*edit.inputs, *edit.outputs)), *edit.all_reduces]
        nodes = original.database.column(
            query("pruning.kept_after_edit"),
            program=original.program.program_id,
            sweeps=bool(self.dead_code_rule and graph.outputs),
            dropped=[original.ids.stored_op(op_id) for op_id in self.dropped],
            ends=[original.ids.stored_value(value_id) for value_id in ends],
            **self._columns("cut", cut),
            **self._columns("new", new),
        )
        kept = original.keeping(nodes)
        edit.ops, edit.values = {id_ for id_ in kept.ops if graph.ops[id_].category != "output"}, kept.values
        for op in graph.ops:
            if (
                op.op_id not in edit.ops
                and op.block_id in self.editable
                and op.category not in ("input", "output", "parameter")
            ):
                self.note("drop op", original.place(op), "" if op.op_id in self.dropped else "nothing needs it", cause)
        for weight in graph.parameters:
            value = graph.ssa_values[weight.value_id]
            if (
                weight.value_id not in edit.values
                and value.block_id in self.editable
                and (value.op_id is None or graph.ops[value.op_id].category == "parameter")
            ):
                self.note("drop weight", weight.name, "nothing needs it", cause)

    def _is_replaced(self, use: Use) -> bool:
        """Whether the edit replaces or removes this operand, by its position or by its role."""
        if (use.op_id, use.position) in self.edit.operands:
            return True
        op = self.original.graph.ops[use.op_id]
        given = self.edit.arguments.get(use.op_id)
        return bool(
            given and signatures.signature(op.dialect, op.op_type, op.kind, op.family).roles.get(use.slot) in given
        )

    def _columns(self, name: str, reads: Collection[tuple[int, int]]) -> dict[str, list[int]]:
        """Turns pairs of an op and a value into two parameters of a query, with the database's ids."""
        return {
            f"{name}_ops": [self.original.ids.stored_op(op_id) for op_id, _ in reads],
            f"{name}_values": [self.original.ids.stored_value(value_id) for _, value_id in reads],
        }
