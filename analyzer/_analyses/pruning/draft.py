"""Drafts: programs that are pruned step by step, as sharding does.

SQL finds the dependencies, and a draft tracks the uses and writes of each variable that remain.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from analyzer._analyses.pruning.stored_draft import Edits, save
from analyzer._analyses.pruning.variables import Names, Variable
from analyzer._handles.graph import Block, Op
from analyzer._handles.program import StoredProgram, Values
from analyzer._model.errors import NotFound, OpgraphError
from analyzer._store.database import Database
from analyzer._store.library import query


@dataclass
class _Shared:
    """What the drafts of one program's blocks have in common."""

    database: Database
    program: StoredProgram
    names: Names
    start: list[str] | None
    ops: dict[int, Op]
    inputs: defaultdict[int, list[str]] = field(default_factory=lambda: defaultdict(list))
    outputs: defaultdict[int, list[str]] = field(default_factory=lambda: defaultdict(list))
    forwarded: Counter[tuple[int, str]] = field(default_factory=Counter)
    drafts: dict[int, "Draft"] = field(default_factory=dict)  # by block id
    bodies: defaultdict[int, list["Draft"]] = field(default_factory=lambda: defaultdict(list))  # by op id
    edits: Edits = field(default_factory=Edits)
    is_changed: bool = False


class Draft:
    """One block of a program that is being edited. Get one from `Program.draft`; nothing is stored until `save`.

    An op is an `Op`, or its position in the block. Removing ops shifts no position.
    """

    def __init__(self, shared: _Shared, block: Block, parent: "Draft | None") -> None:
        self.block = block
        self.parent = parent
        self._shared = shared
        self._op_ids: list[int] = []
        self._children: dict[int, Draft] = {}
        self._start: set[str] = set()
        self._outer: set[str] = set()  # the variables that belong to a block around this one
        self._uses: dict[str, list[int]] = {}
        self._generators: dict[str, list[int]] = {}
        self._removable: set[str] = set()
        self._deleted: set[str] = set() if parent else shared.edits.deleted

    def __repr__(self) -> str:
        return f"<Draft of {self._shared.program.name}: {len(self.ops)} of {len(self._op_ids)} ops in the block>"

    @property
    def ops(self) -> list[Op]:
        """The ops of the block that have not been removed."""
        return [self._shared.ops[op_id] for op_id in self._op_ids if op_id not in self._shared.edits.removed]

    @property
    def start(self) -> frozenset[str]:
        """The variables that tracking starts from. Those of a branch's body are the branch's inputs."""
        return frozenset(self._start)

    @property
    def removable(self) -> frozenset[str]:
        """The variables that are marked as not needed."""
        return frozenset(self._removable)

    @property
    def deleted(self) -> frozenset[str]:
        """The block's own variables that lost their last generating op."""
        return frozenset(self._deleted)

    def using_ops(self, variable: Variable) -> list[Op] | None:
        """An op for each time that it reads the variable; None if the variable is not tracked."""
        return self._listed(self._uses, variable)

    def generating_ops(self, variable: Variable) -> list[Op] | None:
        """The tracked ops that write the variable; None if the variable is not tracked."""
        return self._listed(self._generators, variable)

    def child(self, block: Block | int) -> "Draft | None":
        """The draft of a body, given as a `Block` or its index in the file. Only a tracked branch has one."""
        if isinstance(block, Block):
            return next((child for child in self._children.values() if child.block == block), None)
        return self._children.get(block)

    def mark_removable(self, variables: Values) -> None:
        """Mark variables as not needed, as sharding does with what other shards own."""
        self._removable.update(self._shared.names.variables(variables))
        self._shared.is_changed = True

    def should_remove(self, op: Op | int) -> bool:
        """Whether the op has outputs, and all of them are removable."""
        outputs = self._shared.outputs[self._op_id(op)]
        return bool(outputs) and self._removable.issuperset(outputs)

    def crop_input(self, op: Op | int, variable: Variable) -> None:
        """Take away one of the op's reads of a variable.

        That marks a tracked variable removable if no use is left after its last generating op, and else unmarks it.
        A start variable is always unmarked.
        """
        op_id, name = self._op_id(op), self._shared.names.variable(variable)
        if self._shared.inputs[op_id].count(name) <= self._shared.edits.cropped_inputs[op_id, name]:
            raise NotFound(f"{self._describe(op_id)} does not read {name!r}, or no longer.")
        if self._uses.get(name) and not _holds(self._uses[name], op_id):
            raise NotFound(f"{self._describe(op_id)} is not among the using ops of {name!r}, which is tracked later.")
        self._shared.edits.cropped_inputs[op_id, name] += 1
        self._forget_use(op_id, name)

    def crop_output(self, op: Op | int, variable: Variable) -> None:
        """Take away the op's write of a variable, which is deleted if no generating op is left."""
        op_id, name = self._op_id(op), self._shared.names.variable(variable)
        if name not in self._shared.outputs[op_id] or (op_id, name) in self._shared.edits.cropped_outputs:
            raise NotFound(f"{self._describe(op_id)} does not write {name!r}, or no longer.")
        if name in self._generators and not _holds(self._generators[name], op_id):
            raise NotFound(
                f"{self._describe(op_id)} is not among the generating ops of {name!r}: it reads nothing tracked."
            )
        self._shared.edits.cropped_outputs.add((op_id, name))
        self._forget_generator(op_id, name)

    def remove(self, op: Op | int, reserved: Values = ()) -> None:
        """Crop the op's inputs and then its outputs, but for `reserved` ones, and take it out with its bodies."""
        self._remove(self._op_id(op), set(self._shared.names.parameters(reserved)))

    def sweep(self, unowned: Values, reserved: Values = ()) -> list[Op]:
        """Make the edits of `Program.shard_drops` on a new draft, and give the removed ops in program order."""
        shared = self._shared
        if self.parent or shared.is_changed:
            raise OpgraphError("a sweep needs the top level of an unedited draft. Get one from `program.draft()`.")
        kept = shared.names.parameters(reserved)
        steps = shared.database.all(
            query("sharding.sweep_steps"),
            program=shared.program.program_id,
            unowned=shared.names.parameters(unowned),
            start=shared.start,
            reserved=kept,
        )
        shared.is_changed = True
        is_reserved = set(kept)
        for op_id, action, name in steps:
            if op_id is None:
                self._removable.add(name)
                shared.edits.unowned.add(name)
            elif draft := shared.drafts.get(shared.ops[op_id].block_id):
                draft._take_step(op_id, action, name, is_reserved)
            else:  # an update in a branch that is not tracked
                shared.edits.removed.add(op_id)
        self._trim_concats()
        return [shared.ops[op_id] for op_id in sorted(shared.edits.removed)]

    def save(self, name: str | None = None) -> StoredProgram:
        """Store the whole edited program as a new one, whose `origin_sha256` is this one's hash."""
        return save(self._shared.database, self._shared.program, self._shared.edits, name)

    def _take_step(self, op_id: int, action: str, name: str, reserved: set[str]) -> None:
        """Apply one row of `_swept_steps`: remove an op, mark a variable in its bodies, or crop an output or input."""
        shared = self._shared
        if action == "remove":
            self._remove(op_id, reserved)
        elif action == "mark":
            for body in shared.bodies[op_id]:
                body._removable.add(name)
        elif action == "crop output":
            shared.edits.cropped_outputs.add((op_id, name))
            if name not in reserved:
                self._forget_generator(op_id, name)
        else:
            shared.edits.cropped_inputs[op_id, name] = shared.forwarded[op_id, name]
            for _ in range(0 if name in reserved else shared.forwarded[op_id, name]):
                self._forget_use(op_id, name)

    def _trim_concats(self) -> None:
        """Crop the deleted variables from the inputs of the optimizer's `concat` ops.

        An optimizer's concat gathers something of every parameter, and now only of the shard's own.
        """
        shared = self._shared
        for op_id in shared.database.column(
            query("sharding.optimizer_concats"),
            program=shared.program.program_id,
            block=self.block.block_id,
        ):
            shared.edits.cropped_inputs.update((op_id, name) for name in shared.inputs[op_id] if name in self._deleted)

    def _remove(self, op_id: int, reserved: set[str]) -> None:
        shared = self._shared
        for name in shared.inputs[op_id]:
            if name not in reserved:
                self._forget_use(op_id, name)
        for name in shared.outputs[op_id]:
            if name not in reserved:
                self._forget_generator(op_id, name)
        shared.edits.removed.add(op_id)
        shared.is_changed = True

    def _forget_use(self, op_id: int, name: str) -> None:
        """Drop one read of a variable, and work out again whether the variable is removable."""
        self._shared.is_changed = True
        if (uses := self._uses.get(name)) is None:
            return
        _discard(uses, op_id)
        if name not in self._start and self._generators[name][-1:] >= uses[-1:]:
            self._removable.add(name)
        else:
            self._removable.discard(name)

    def _forget_generator(self, op_id: int, name: str) -> None:
        """Drop one write of a variable. A variable of this block is deleted once no write is left."""
        self._shared.is_changed = True
        generators = self._generators.get(name, [])
        _discard(generators, op_id)
        if not generators and name not in self._outer:
            self._deleted.add(name)

    def _listed(self, lists: dict[str, list[int]], variable: Variable) -> list[Op] | None:
        name = self._shared.names.find(variable)
        if name is None or name not in lists:
            return None
        return [self._shared.ops[op_id] for op_id in lists[name]]

    def _op_id(self, op: Op | int) -> int:
        """The id of an op or of a position. Raises if the op is not in this block, or was removed."""
        if isinstance(op, Op):
            if op.block != self.block:
                raise NotFound(f"{op} is in another block than this draft. `child` gives the draft of a body.")
            op = op.position
        if not 0 <= op < len(self._op_ids):
            raise NotFound(f"there is no op {op}: the block has {len(self._op_ids)} ops, counted from 0.")
        if self._op_ids[op] in self._shared.edits.removed:
            raise NotFound(f"{self._describe(self._op_ids[op])} has been removed.")
        return self._op_ids[op]

    def _describe(self, op_id: int) -> str:
        op = self._shared.ops[op_id]
        return f"op {op.position} ({op.op_type})"


def edits_of(draft: Draft, program: StoredProgram) -> Edits:
    """The edits made to a draft so far. Raises if it is a draft of another program."""
    if draft._shared.program != program:
        raise OpgraphError(f"that is a draft of another program than {program.name}.")
    return draft._shared.edits


def new_draft(database: Database, program: StoredProgram, start: Values | None) -> Draft:
    """Make the drafts of a program's top level and its tracked bodies, and return the top level's."""
    names = Names(database, program)
    start = None if start is None else names.variables(start)
    shared = _Shared(database, program, names, start, {op.op_id: op for op in program.ops})
    accesses = database.all(
        query("sharding.accesses"),
        program=program.program_id,
        start=shared.start,
    )
    tracked_blocks = {block_id for block_id, *_ in accesses}
    drafts = shared.drafts
    for block_id, op_id, position in database.all(
        query("sharding.blocks"),
        program=program.program_id,
    ):
        if not drafts or block_id in tracked_blocks:
            parent = drafts[shared.ops[op_id].block_id] if drafts else None
            drafts[block_id] = Draft(shared, Block(database, program.program_id, block_id), parent)
            if parent:
                parent._children[position] = drafts[block_id]
                shared.bodies[op_id].append(drafts[block_id])
    if not drafts:
        raise NotFound(f"{program.name} has been removed from the database.")
    for op in shared.ops.values():
        if op.block_id in drafts:
            drafts[op.block_id]._op_ids.append(op.op_id)
    for block_id, op_id, name, is_write, is_forwarded, is_tracked in accesses:
        draft = drafts[block_id]
        if is_tracked:
            uses, generators = draft._uses.setdefault(name, []), draft._generators.setdefault(name, [])
            if op_id is None:
                draft._start.add(name)
                continue
            (generators if is_write else uses).append(op_id)
        (shared.outputs if is_write else shared.inputs)[op_id].append(name)
        if is_forwarded and not is_write:
            shared.forwarded[op_id, name] += 1
        for body in shared.bodies.get(op_id, ()):
            body._outer.add(name)
    return next(iter(drafts.values()))


def _holds(op_ids: list[int], op_id: int) -> bool:
    """Whether a sorted list has an op id. It bisects, since the list of a much-used variable is long."""
    index = bisect_left(op_ids, op_id)
    return op_ids[index : index + 1] == [op_id]


def _discard(op_ids: list[int], op_id: int) -> None:
    if _holds(op_ids, op_id):
        del op_ids[bisect_left(op_ids, op_id)]
