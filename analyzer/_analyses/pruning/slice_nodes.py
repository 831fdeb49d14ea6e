"""Works out a slice: the ops of a stored program that are needed to compute some values from others."""

from collections.abc import Collection
from functools import cached_property
from typing import Literal, NamedTuple, get_args

from analyzer._analyses.pruning import ends
from analyzer._handles.graph import Op, Value, find_values
from analyzer._handles.program import StoredProgram
from analyzer._model.errors import NotFound, OpgraphError
from analyzer._model.table import Table, as_frame
from analyzer._model.text import first_few
from analyzer._store.database import Database
from analyzer._store.library import query

_REMARKS = {
    "training": "Still in training mode: {}. For inference, export the model after `eval()` and cut that.",
    "effect": "Dropped with their side effects: {}. `--effects all` keeps them.",
}


Effects = Literal["state", "all", "none"]


class Kept(NamedTuple):
    """What a slice keeps, in the database's ids: its nodes, inputs and outputs."""

    nodes: set[int]  # as `_node` numbers them: ops above zero, and values that no op computes below
    inputs: list[tuple[int, str | None]]  # values, with the names that they have as the program's own ends
    outputs: list[tuple[int, str | None]]


class Slicing:
    """The part of a program between two sets of values. The public `Slice` can also save it."""

    def __init__(
        self,
        database: Database,
        program: StoredProgram,
        to: list[str | Value],
        from_: list[str | Value],
        effects: Effects,
        complete: bool = False,
    ) -> None:
        if effects not in get_args(Effects):
            raise OpgraphError(f"effects must be state, all or none, not {effects!r}.")
        self.program = program
        self._database = database
        self._targets = ends.targets(database, program, to)
        self.outputs = [target.value for target in self._targets]
        sources = [value for name in from_ for value in ends.at_top_level(database, program, name, is_source=True)]
        self._question = {
            "targets": [value.value_id for value in self.outputs],
            "sources": [value.value_id for value in sources],
            "effects": effects,
            "programs": [program.program_id],
        }
        ((nodes, fed_ids, missing_ids),) = self._database.all(query("pruning.slice"), **self._question)
        self._notes: list[str] = []
        if missing_ids:
            sources += self._completion(missing_ids, complete)
            self._question["sources"] = [value.value_id for value in sources]
            ((nodes, fed_ids, _),) = self._database.all(query("pruning.slice"), **self._question)
        self._nodes: set[int] = set(nodes or ())
        self._op_ids = sorted(node for node in self._nodes if node > 0)
        self._input_names = self._needed_inputs()
        self.inputs = [value for value in program.inputs if value.value_id in self._input_names]
        if sources:
            self.inputs = self._fed(sources, {*(fed_ids or ()), *self._input_names})

    def __repr__(self) -> str:
        inputs, outputs = (first_few(list(map(str, values))) for values in (self.inputs, self.outputs))
        return f"<Slice of {self.program.name}: {len(self._listed_ids)} ops from [{inputs}] to [{outputs}]>"

    @cached_property
    def _ops(self) -> Table:
        """The kept ops in program order, with the columns of `listing`."""
        return self._database.table(
            query("pruning.kept_ops_listing"),
            program=self.program.program_id,
            kept=self._listed_ids,
        )

    @cached_property
    def notes(self) -> list[str]:
        """How the slice differs from what one might assume: dropped inputs and effects, ops in training mode."""
        rows = self._database.all(query("pruning.slice_remarks"), program=self.program.program_id, kept=self._op_ids)
        notes = list(self._notes)
        for remark, text in _REMARKS.items():
            if counts := [f"{count} {op_type}" for kind, op_type, count in rows if kind == remark]:
                notes.append(text.format(first_few(counts)))
        return notes

    @as_frame
    def why(self, op: Op | int | str | Value) -> Table:
        """A shortest path from a kept op (or the op that writes a value) to a target or a kept side effect.

        Each row is an op, the `value` through which the next row needs it, and the `reason`.
        """
        if isinstance(op, str | Value):
            value = self.program.value(op)
            if (producer := value.producer) is None:
                raise NotFound(f"no op writes {value}.")
            op = producer
        op_id = op.op_id if isinstance(op, Op) else int(op)
        fetched = [target.value for target in self._targets if target.fetch_id == op_id]
        if fetched:
            raise OpgraphError(f"op {op_id} only fetches {fetched[0]}, which is a target.")
        if op_id not in self._nodes:
            raise NotFound(f"op {op_id} is not in the slice: no target needs it.")
        return self._database.table(
            query("pruning.why"),
            start=op_id,
            **self._question,
        )

    def _kept(self) -> Kept:
        inputs = [(value.value_id, self._input_names.get(value.value_id)) for value in self.inputs]
        return Kept(self._nodes, inputs, [(target.value.value_id, target.name) for target in self._targets])

    @property
    def _listed_ids(self) -> list[int]:
        return self._op_ids + [target.fetch_id for target in self._targets if target.fetch_id]

    def _needed_inputs(self) -> dict[int, str]:
        """The names of the program's inputs that the slice still reads, by value id. Adds a note on the others."""
        rows = self._database.all(
            query("pruning.input_nodes"),
            program=self.program.program_id,
        )
        unused = [name for _, name, node in rows if node not in self._nodes]
        if unused and not self._question["sources"]:
            self._notes.append(f"No longer inputs, since no target needs them: {first_few(unused)}.")
        return {value_id: name for value_id, name, node in rows if node in self._nodes}

    def _completion(self, missing_ids: Collection[int], is_wanted: bool) -> list[Value]:
        """The fewest further sources that cut the targets off from the program's inputs.

        Unless `is_wanted`, it raises an error that lists them.
        """
        from analyzer._analyses.pruning.minimum_cut import AFTER, BEFORE, Link, nodes_after_cut

        rows = self._database.all(query("pruning.completion"), missing=missing_ids, **self._question)
        links = [
            Link([maker or BEFORE], [reader or AFTER for reader in readers], 1 if can_be_fed else len(rows) + 1)
            for _, maker, readers, can_be_fed in rows
        ]
        after = nodes_after_cut(links)
        names = [
            name
            for (name, *_), link in zip(rows, links, strict=True)
            if name and after.isdisjoint(link.sources) and not after.isdisjoint(link.targets)
        ]
        if not is_wanted:
            raise OpgraphError(
                f"the --from values do not suffice: another path leads to the targets. The fewest values that cut it "
                f"too are {first_few(names)}. Add them with --from, or give --complete."
            )
        self._notes.append(f"Also inputs, to complete the cut: {first_few(names)}.")
        return list(map(self.program.value, names))

    def _fed(self, sources: list[Value], read: set[int]) -> list[Value]:
        """The sources that the slice reads, with aliases resolved. Adds a note on the others."""
        program = self.program
        writes = dict(
            self._database.all(
                query("pruning.unaliased_sources"), sources=self._question["sources"], programs=[program.program_id]
            )
        )
        if unused := [str(value) for value in sources if writes[value.value_id] not in read]:
            self._notes.append(f"Not inputs, since no target needs them: {first_few(unused)}.")
        ids = [id_ for id_ in dict.fromkeys(writes[value.value_id] for value in sources) if id_ in read]
        order = "list_position($ids::BIGINT[], value_id)"
        return find_values(self._database, program.program_id, f"{order} IS NOT NULL", order, ids=ids)
