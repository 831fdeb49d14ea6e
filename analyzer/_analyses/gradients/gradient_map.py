"""A gradient map: the links between the forward and the backward pass of one program, open to edits."""

from copy import deepcopy
from functools import cached_property
from typing import TYPE_CHECKING, Any

from analyzer._analyses.gradients import map_storage
from analyzer._analyses.gradients.links import Links, OpLink, ValueLink
from analyzer._handles.graph import Block, Op, Value, find_values
from analyzer._handles.program import StoredProgram
from analyzer._model.errors import NotFound, OpgraphError
from analyzer._store.database import Database
from analyzer._store.library import query

if TYPE_CHECKING:
    import pandas as pd


_ROLES = ("gradient", "helper", "seed", "zero", "sum", "scale", "recompute", "exchange", "order", "accumulate")


class GradientMap:
    """The editable links between a program's forward values and ops, and their gradients and gradient ops.

    Get one from `Program.gradient_map` or `Repository.gradient_maps`. Edits change this object only: never the program,
    and a saved map only on `save`. A value can be given by its name, and an op by its `op_id`.
    """

    def __init__(
        self, database: Database, program: StoredProgram, links: Links, block: Block, name: str | None = None
    ) -> None:
        self.program = program
        self.block = block
        self.name = name
        self._database = database
        self._links = links

    def __repr__(self) -> str:
        roles = [link.role for link in self._links.ops.values()]
        return (
            f"GradientMap({self.program.name!r}, gradient_ops={roles.count('gradient')}, "
            f"unknown={roles.count('unknown')}, removed={roles.count('removed')})"
        )

    @property
    def values(self) -> "pd.DataFrame":
        """A row for each value and each of its gradients, with the columns of `value_gradients` and both names."""
        rows = [
            (str(self._values[value]), str(self._values[gradient]), *link[:2], sorted(link.summed_by), value, gradient)
            for value, gradient, link in self._links.values
        ]
        columns = ["value", "gradient", "is_partial", "is_final", "summed_by", "value_id", "gradient_value_id"]
        return _frame(rows, columns).astype({"is_partial": "boolean", "is_final": "boolean"})

    @property
    def ops(self) -> "pd.DataFrame":
        """A row for each known backward op. `op_id` is missing for one that belongs to no op, such as a sum."""
        rows = [
            (link.op_id and self._ops[link.op_id].op_type, self._ops[op_id].op_type, link.role, link.op_id, op_id)
            for op_id, link in sorted(self._links.ops.items())
            if link.role in _ROLES
        ]
        columns = ["op_type", "gradient_op_type", "role", "op_id", "gradient_op_id"]
        return _frame(rows, columns).astype({"op_id": "Int64"})

    @property
    def unknown(self) -> "pd.DataFrame":
        """The backward ops whose forward op cannot be told: `op_id`, `op_type`, `reason`."""
        rows = [
            (op_id, self._ops[op_id].op_type, link.reason)
            for op_id, link in sorted(self._links.ops.items())
            if link.role == "unknown"
        ]
        return _frame(rows, ["op_id", "op_type", "reason"])

    @property
    def removed(self) -> list[Op]:
        """The ops that edits have taken out."""
        return [self._ops[op_id] for op_id in sorted(self._links.removed)]

    def gradients(self, value: str | Value) -> list[Value]:
        """A value's whole gradient, once for each backward pass.

        A value that a body yields has the gradient of the outer one.
        """
        asked_id = self._value(value).value_id
        for value_id in (asked_id, *self._outward.get(asked_id, ())):
            if links := self._links.values.gradients(value_id):
                return [self._values[gradient] for gradient, link in links.items() if link.is_final is not False]
        return []

    def partial_gradients(self, value: str | Value) -> list[Value]:
        """The parts of a value's gradient: the terms of its sums, and what bodies contribute to it."""
        links = self._links.values.gradients(self._value(value).value_id)
        return [self._values[gradient] for gradient, link in links.items() if link.is_final is False]

    def forward_values(self, gradient: str | Value) -> list[Value]:
        """What a value is a whole or a partial gradient of: one value, unless a variable was overwritten."""
        return [self._values[value] for value in self._links.values.forwards(self._value(gradient).value_id)]

    def gradient_ops(self, op: Op | int, *, helpers: bool = False) -> list[Op]:
        """The ops that differentiate an op. `helpers` adds those of the other roles, such as sums and seeds."""
        made = self._links.gradient_ops(self._op(op).op_id)
        return [self._ops[op_id] for op_id in made if helpers or self._links.ops[op_id].role == "gradient"]

    def forward_op(self, gradient_op: Op | int) -> Op | None:
        """The op that a backward op was made for."""
        link = self._links.ops.get(self._op(gradient_op).op_id)
        return self._ops[link.op_id] if link and link.op_id else None

    def outer_value(self, value: str | Value) -> Value | None:
        """The result that a value becomes when its own body, or this map's block, yields it."""
        results = self._outward.get(self.program.value(value).value_id)
        return self._values[results[0]] if results else None

    def inner_values(self, value: str | Value) -> list[Value]:
        """What the bodies of a branch or a loop yield as this result."""
        outer = self.program.value(value).value_id
        return [self._values[inner] for (_, inner), results in self._yields.items() if outer in results]

    def optimizer_ops(self, parameter: str | Value) -> list[Op]:
        """The ops that update a parameter."""
        name = self.program.value(parameter).name
        return [self._ops[op_id] for op_id, value_id in self._updates if self._values[value_id].name == name]

    def copy(self, block: Block | None = None) -> "GradientMap":
        """An unnamed map with all the same links, which shares nothing with this one. `block` binds it to a body."""
        if block is not None and block not in self.program.blocks:
            raise NotFound(f"{block} is no block of {self.program.name}. Take one from `program.blocks`.")
        return GradientMap(self._database, self.program, deepcopy(self._links), block or self.block)

    def save(self, name: str | None = None, *, replace: bool = False) -> None:
        """Store the map in the database, by default under its own name. Another map's name needs `replace`."""
        name = self.name if name is None else name
        if not isinstance(name, str) or not name:
            raise OpgraphError(f"a gradient map needs a name to be saved under, and {name!r} is none.")
        map_storage.save(self._database, self.program, name, self._links, self.block, replace or name == self.name)
        self.name = name

    def record_value(self, value: str | Value, gradient: str | Value, *, summed_by: Op | int | None = None) -> None:
        """Link a value to its whole gradient, or to a term that the op `summed_by` adds to others."""
        forward, backward = self._value(value), self._value(gradient)
        if forward == backward:
            raise OpgraphError(f"{forward} cannot be its own gradient.")
        for end in (forward, backward):
            if producer := end.producer:
                self._present(producer)
        link = ValueLink(False, True, frozenset())
        if summed_by is not None:
            known = self._links.values.gradients(forward.value_id).get(backward.value_id, link)
            link = ValueLink(True, False, known.summed_by | {self._present(summed_by).op_id})
        self._links.values.add(forward.value_id, backward.value_id, link)

    def record_op(self, op: Op | int, gradient_op: Op | int, *, role: str = "gradient") -> None:
        """Link a backward op to its forward op, in place of any link that it had."""
        forward, backward = self._present(op), self._present(gradient_op)
        if role not in _ROLES:
            raise OpgraphError(f"{role!r} is no role of a backward op. Choose from {', '.join(_ROLES)}.")
        if forward == backward:
            raise OpgraphError(f"{_named(forward)} cannot be its own gradient op.")
        self._links.set_op(backward.op_id, OpLink(forward.op_id, role))

    def remove_op(self, gradient_op: Op | int) -> None:
        """Take out a backward op, with its bodies and the links of its results. No sum may still need one."""
        op = self._present(gradient_op)
        if op.op_id not in self._links.ops:
            raise NotFound(f"{_named(op)} is no backward op of this map. Its `ops` and `unknown` list them.")
        self._remove(self._ask(query("gradients.ops_going_with"), op=op.op_id))

    def drop_unused_fills(self) -> list[Op]:
        """Take out the unread `full_like` ops of the map's block and its bodies, with their constants."""
        sql = query("gradients.unused_fills")
        unused = self._ask(sql, block=self.block.block_id, removed=self._links.removed)
        self._remove(unused)
        return [self._ops[op_id] for op_id in unused]

    def is_loop_backward_unused(self, loop: Op | int) -> bool:
        """Whether a loop has a backward loop that reads nothing that the forward rounds keep for it."""
        op = self._op(loop)
        if not self._ask(query("gradients.loop_op"), op=op.op_id):
            raise OpgraphError(f"{_named(op)} is no loop. Give a `while` op.")
        if not (backward_loops := self.gradient_ops(op)) and (forward := self.forward_op(op)):
            op, backward_loops = forward, [op]
        sql = query("gradients.kept_values_read")
        return bool(backward_loops) and not any(
            self._ask(sql, loop=op.op_id, backward=backward.op_id, removed=self._links.removed)
            for backward in backward_loops
        )

    def _remove(self, op_ids: list[int]) -> None:
        """Mark ops as removed, and drop the links of their results. Raises if a sum that stays needs one."""
        links, going = self._links, set(op_ids)
        sql = query("gradients.results_of_ops")
        results = self._ask(sql, ops=op_ids) if op_ids else []
        for result in results:
            for value, link in links.values.forwards(result).items():
                if sums := link.summed_by - going:
                    raise OpgraphError(
                        f"{self._values[result]} is a term of the gradient of {self._values[value]}, which "
                        f"{_named(self._ops[min(sums)])} still adds up. Remove that sum first."
                    )
        for result in results:
            links.values.drop_gradient(result)
            links.values.drop_forward(result)
        for value, gradient, link in links.values:
            if link.summed_by & going:
                links.values.add(value, gradient, link._replace(summed_by=link.summed_by - going))
        for op_id in op_ids:
            # In a second backward pass, a backward op has gradient ops of its own.
            for orphan in links.gradient_ops(op_id):
                links.set_op(orphan, OpLink(None, "unknown", "its forward op was removed"))
        for op_id in op_ids:
            links.set_op(op_id, OpLink(None, "removed"))

    def _value(self, given: str | Value) -> Value:
        """Resolve a name to a value, where a bare name means its last write that has links.

        A weight is thus taken as it was before the optimizer changed it.
        """
        value = self.program.value(given)
        if not isinstance(given, str) or given.endswith(f"#{value.version}"):
            return value
        pairs, writes = self._links.values, self._writes[value.name][: value.version + 1]
        for write in reversed(writes):
            if write.block_id == value.block_id and (pairs.gradients(write.value_id) or pairs.forwards(write.value_id)):
                return write
        return writes[0] if writes[0] in self._parameters else value

    def _op(self, op: Op | int) -> Op:
        found = self._ops.get(op.op_id if isinstance(op, Op) else op)
        if found is None or (isinstance(op, Op) and op != found):
            raise NotFound(f"{op!r} is no op of {self.program.name}. Give one of `program.ops`, or its `op_id`.")
        return found

    def _present(self, op: Op | int) -> Op:
        """Resolve an op, and raise if it was removed from this map."""
        found = self._op(op)
        if (link := self._links.ops.get(found.op_id)) and link.role == "removed":
            raise NotFound(f"{_named(found)} was removed from this map. `program.gradient_map()` gives a fresh one.")
        return found

    def _ask(self, sql: str, **parameters: Any) -> list[int]:
        return self._database.column(sql, program=self.program.program_id, **parameters)

    @cached_property
    def _ops(self) -> dict[int, Op]:
        return {op.op_id: op for op in self.program.ops}

    @cached_property
    def _values(self) -> dict[int, Value]:
        return {value.value_id: value for value in find_values(self._database, self.program.program_id)}

    @cached_property
    def _writes(self) -> dict[str, list[Value]]:
        writes: dict[str, list[Value]] = {}
        for value in sorted(self._values.values(), key=lambda value: value.version):
            writes.setdefault(value.name, []).append(value)
        return writes

    @cached_property
    def _parameters(self) -> set[Value]:
        return set(self.program.parameters.values())

    @cached_property
    def _yields(self) -> dict[tuple[int, int], list[int]]:
        """The results that each yielded value becomes, keyed by the body's block id and the value's id."""
        rows = self._database.all(
            query("gradients.yielded_values"),
            program=self.program.program_id,
        )
        return {(block_id, value_id): results for block_id, value_id, results in rows}

    @cached_property
    def _outward(self) -> dict[int, list[int]]:
        """For each yielded value, the results that it becomes on its way out of the bodies, nearest first."""
        sql = query("gradients.yielded_outward")
        return dict(self._database.all(sql, program=self.program.program_id, block=self.block.block_id))

    @cached_property
    def _updates(self) -> list[tuple[Any, ...]]:
        sql = query("gradients.parameter_updates")
        return self._database.all(sql, program=self.program.program_id)


def _named(op: Op) -> str:
    return f"{op.op_type} (op {op.op_id})"


def _frame(rows: list[Any], columns: list[str]) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(rows, columns=columns)
