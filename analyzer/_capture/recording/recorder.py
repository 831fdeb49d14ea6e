"""Turns ops on mutable tensors into rows with one value for each write, keeping eager autograd's rules.

Those rules: a gradient follows a tensor's own history. A write that autograd does not record (under `no_grad`,
by an op without a gradient, or through another view) changes the numbers and leaves that history in place. The
tensor then gets an `alias` version, with a `view` flow for the numbers and a `bypass` flow for the history. Where a
framework's views share their history, a recorded write through one also reaches the others by a `rebase` flow.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from analyzer._capture.recording.calls import Call, Slots, attribute_rows
from analyzer._capture.recording.number_watch import NumberWatch
from analyzer._capture.recording.sites import CallSites
from analyzer._capture.recording.tensors import Memory, TensorFacts, Tracked, TrackedTensors
from analyzer._model import catalog
from analyzer._model.builder import GraphBuilder
from analyzer._model.errors import OpgraphError, UnreadableFile
from analyzer._model.rows import Graph, Input, Op, Output, Parameter, Use, Value


class Recorder:
    """Builds the graph of a trace, one op at a time.

    Call `notice` on each operand before an op runs, since it may change them, and `record` after.
    """

    def __init__(self, dialect: str, facts: TensorFacts, packages: Collection[str]) -> None:
        self.facts = facts
        self.sites = CallSites(packages)
        self._builder = GraphBuilder("trace", dialect)
        self.graph = self._builder.graph
        self.tensors = TrackedTensors()
        # Where the next ops come from.
        self.layer: str | None = None
        self.source: str | None = None
        self.parameters: list[Tracked] = []
        self.written: dict[Memory, None] = {}
        self.watch: NumberWatch | None = None  # only where the ops really run
        self._unnamed_inputs: dict[Tracked, int] = {}  # each with its position
        self._parameter_places: dict[Tracked, int] = {}

    def declare_input(self, tensor: Any, name: str) -> None:
        """Make a tensor a named input. One that was already read as an unnamed input is renamed."""
        tracked = self.tensors.get(tensor)
        if tracked is None and not self.facts.has_history(tensor):
            tracked = self._enter(tensor, name)
        elif (tracked := self.notice(tensor)) in self._unnamed_inputs:
            self.graph.inputs.update(self._unnamed_inputs.pop(tracked), name=name)
            return
        self.graph.inputs.append(Input(len(self.graph.inputs), name, tracked.value.value_id))

    def declare_parameter(self, tensor: Any, name: str, trainable: bool, is_parameter: bool = True) -> None:
        """List a tensor as a parameter or a buffer. Declaring one again renames it."""
        tracked = self.tensors.get(tensor) or self._enter(tensor, name, persistable=True)
        if tracked.parameter is None:
            self._parameter_places[tracked] = len(self.parameters)
            self.graph.parameters.append(Parameter(name, tracked.value.value_id, is_parameter, trainable))
            self.parameters.append(tracked)
            tracked.memory.is_persistable = True
        self._update_parameter(tracked, name=name, structured_name=name)

    def declare_frozen(self, tracked: Tracked, stopped: Value) -> None:
        """Let a stopped version stand for a parameter, so that reads of its earlier versions give it no gradient."""
        self._update_parameter(tracked, value_id=stopped.value_id, trainable=False)

    def _update_parameter(self, tracked: Tracked, **changes: Any) -> None:
        tracked.parameter = self.graph.parameters.update(self._parameter_places[tracked], **changes)

    def declare_output(self, tensor: Any, name: str) -> None:
        self.graph.outputs.append(Output(len(self.graph.outputs), name, self.notice(tensor).value.value_id))

    def finish(self) -> Graph:
        """Return the graph, once each parameter reflects the last write to its memory."""
        for tracked in self.parameters:
            self._catch_up(tracked)
        return self.graph

    def notice(self, tensor: Any) -> Tracked:
        """Bring what is known of the tensor up to date."""
        tracked = self.tensors.get(tensor)
        if tracked is None:
            return self._unseen_result(tensor) if self.facts.has_history(tensor) else self._unnamed_input(tensor)
        known, tracked.write_count = tracked.write_count, self.facts.write_count(tensor)
        if not self._catch_up(tracked) and known != tracked.write_count:
            op = self._op(self.own_call("unseen", {"x": [tensor]}))
            self._write(op, tensor, keeps_history=True)
        self.follow_flag(tensor)
        return tracked

    def follow_flag(self, tensor: Any) -> None:
        """Record a `set_stop_gradient` op if the tensor's `stop_gradient` has changed."""
        tracked, stopped = self.tensors[tensor], self.facts.is_stopped(tensor)
        if stopped == tracked.value.stop_gradient:
            return
        if not stopped:
            self._resume_history(tracked)
        becomes_trainable = tracked.parameter is not None and tracked.history is None and not stopped
        op = self._op(self.own_call("set_stop_gradient", {"x": [tensor]}, {"value": stopped}))
        self._advance(tracked, self._result(op, tensor, tracked.value.name, stopped, "out", 0, 0))
        if becomes_trainable:
            # Gradients collect in the version that takes them, and earlier readers saw a frozen weight.
            self._update_parameter(tracked, value_id=tracked.value.value_id, trainable=True)

    def record(self, call: Call, results: Slots, no_grad: bool, names: Mapping[int, str] | None = None) -> Op:
        """Add an op that has run, with a value for each result and for each operand that it overwrote.

        `names` gives names to new results, by the `id` of the tensor.
        """
        info = call.info
        if no_grad:
            call.attributes["no_grad"] = True
        slots = {slot.name: slot for slot in info.outputs}
        targets = self._targets(call, results)
        keeps_history = bool(targets) and (no_grad or not self.is_differentiated(call))
        if not keeps_history:
            for target in targets.values():
                if not self.facts.is_stopped(target):
                    self._resume_history(self.tensors[target])
        op, operands = self._op(call), self._with_values(call.inputs)
        position = 0
        for name, tensors in results.items():
            slot = slots.get(name)
            viewed = None if slot is None else slot.views if slot.shares is None else slot.shares
            base = None if viewed is None else next(iter(call.inputs.get(info.inputs[viewed].name, ())), None)
            for index, tensor in enumerate(tensors):
                if (target := targets.pop((name, index), None)) is not None:
                    self._write(op, target, keeps_history, name, index, position)
                    if tensor is not target and tensor is not None:
                        self._bind_copy(tensor, self.tensors[target])
                elif tensor is not None:
                    given_name = names.get(id(tensor)) if names else None
                    value = self._result(op, tensor, given_name, self.facts.is_stopped(tensor), name, index, position)
                    shared = self.tensors.get(tensor if base is None else base)
                    self._bind(tensor, value, shared.memory if shared else Memory())
                position += 1
        for (name, index), target in targets.items():
            self._write(op, target, keeps_history, name, index)
        if self.watch:
            self.watch.see_op(op, operands, self._with_values(results))
        return op

    def _with_values(self, slots: Slots) -> list[tuple[Value, Any]]:
        """Each tensor in the slots, after its current value."""
        tensors = (tensor for tensors in slots.values() for tensor in tensors if tensor is not None)
        return [(self.tensors[tensor].value, tensor) for tensor in tensors]

    def is_finite(self, tensor: Any) -> bool:
        """Whether no NaN or infinity was seen in the tensor."""
        return not self.watch or self.watch.is_finite(self.tensors[tensor].value)

    def record_detach_in_place(self, tensor: Any) -> None:
        """Record `detach_()`, which cuts a tensor off from its autograd history."""
        tracked = self.tensors[tensor]
        op = self._op(self.own_call("detach_", {"x": [tensor]}))
        # Another handle on the tensor, such as `x[:]`, keeps the history. A parameter gets it back when unfrozen.
        if tracked.parameter is None:
            tracked = self.tensors[tensor] = replace(tracked, history=None)
        tracked.value = self._result(op, tensor, tracked.value.name, True, "out", 0, 0)
        tracked.memory.write_counts[tracked.value.value_id] = tracked.write_count

    def add_name(self, tensor: Any, name: str) -> None:
        """Let the tensor's current version be found under a second name."""
        value = self.tensors[tensor].value
        if name != value.name:
            alias = self._builder.value(name, "alias", value.op_id, value.type, value.stop_gradient)
            self._builder.flow(alias, value, "alias")

    def is_differentiated(self, call: Call) -> bool:
        """Whether autograd records the call: the op may have a gradient, and an operand takes one."""
        blocked = {slot.name for slot in call.info.inputs if slot.takes_gradient is False}
        return call.info.has_gradient is not False and any(
            tensor is not None and not self.tensors[tensor].value.stop_gradient
            for name, tensors in call.inputs.items()
            if name not in blocked
            for tensor in tensors
        )

    def _targets(self, call: Call, results: Slots) -> dict[tuple[str, int], Any]:
        """The operands that the op overwrites, by the result that stands for each."""
        info = call.info
        if info.category == "unknown":
            operands = {id(tensor) for tensors in call.inputs.values() for tensor in tensors if tensor is not None}
            return {
                (name, i): t for name, tensors in results.items() for i, t in enumerate(tensors) if id(t) in operands
            }
        targets = {
            (slot.name, index): target
            for slot in info.outputs
            if slot.writes is not None
            for index, target in enumerate(call.inputs.get(info.inputs[slot.writes].name, ()))
            if target is not None
        }
        return {} if targets and self.facts.skips_writes(call) else targets

    def own_call(self, op_type: str, inputs: Slots, attributes: dict[str, Any] | None = None) -> Call:
        """Make a call of a pseudo-op, which stands for something that the framework does without an op."""
        return Call(catalog.lookup(self._builder.dialect, op_type), inputs, attributes or {})

    def _op(self, call: Call) -> Op:
        """Add the op's row, and a use for each of its operands."""
        try:
            op = self._builder.op(
                call.info, attribute_rows(call.attributes), self.layer, self.source, None, call.dialect
            )
        except UnreadableFile as error:
            raise OpgraphError(f"the trace {error} Trace one step, not a whole training run.") from None
        position = 0
        for name in dict.fromkeys([*(slot.name for slot in call.info.inputs), *call.inputs]):
            is_attribute = name in call.inputs and any(slot.name == name for slot in call.info.attributes)
            for index, tensor in enumerate(call.inputs.get(name) or [None]):
                if tensor is not None and is_attribute:
                    self._builder.implicit_use(op, self.tensors[tensor].value, "attribute")
                elif tensor is not None:
                    self._builder.use(op, self.tensors[tensor].value, name, index, position)
                position += 1
        return op

    def _result(
        self,
        op: Op,
        tensor: Any,
        name: str | None,
        stopped: bool | None,
        slot: str | None = None,
        index: int | None = None,
        position: int | None = None,
    ) -> Value:
        name = name or f"%{len(self.graph.ssa_values)}"
        value = self._builder.value(
            name, "result", op.op_id, self.facts.value_type(tensor), stopped, False, slot, index, position
        )
        if self.watch:
            self.watch.see_tensor(value, tensor, op)
        return value

    def _write(
        self,
        op: Op,
        tensor: Any,
        keeps_history: bool,
        slot: str | None = None,
        index: int | None = None,
        position: int | None = None,
    ) -> None:
        """Give a tensor that the op overwrote its next version. `keeps_history` is for a write that autograd misses."""
        tracked, stopped = self.tensors[tensor], self.facts.is_stopped(tensor)
        previous, tracked.write_count = tracked.value, self.facts.write_count(tensor)
        written = self._result(op, tensor, previous.name, keeps_history or stopped, slot, index, position)
        self._advance(tracked, written)
        if keeps_history and not stopped:
            self._alias(tracked, written, previous, stopped)
        tracked.memory.last_write = tracked.seen_write = written
        if not written.stop_gradient and tracked.history_owner is not None:
            tracked.memory.differentiated_writes[tracked.history_owner] = written
        self.written[tracked.memory] = None
        if tracked.memory.is_persistable:
            self._builder.changes_state(op)

    def _catch_up(self, tracked: Tracked) -> bool:
        """Give a tensor a new version if another view wrote its memory, and return whether one did.

        That write read the earlier ones, so the last is enough.
        """
        written = tracked.memory.last_write
        if written is None or written is tracked.seen_write:
            return False
        earlier, shared = tracked.value, tracked.memory.differentiated_writes.get(tracked.history_owner or 0)
        if shared is not None and shared.value_id > earlier.value_id:
            self._alias(tracked, written, earlier, False, earlier)
            self._builder.flow(tracked.value, shared, "rebase")
        else:
            self._alias(tracked, written, earlier, earlier.stop_gradient, earlier)
        tracked.seen_write = written
        return True

    def _resume_history(self, tracked: Tracked) -> None:
        """Reconnect a stopped tensor to the last version that took gradients, keeping any later write's numbers."""
        if not tracked.value.stop_gradient or tracked.history is None:
            return
        if tracked.seen_write is not None and tracked.seen_write.value_id > tracked.history.value_id:
            self._alias(tracked, tracked.value, tracked.history, False)
        else:
            tracked.value = tracked.history

    def _alias(
        self, tracked: Tracked, numbers: Value, history: Value, stopped: bool | None, like: Value | None = None
    ) -> None:
        """Give a tensor a version that has the data of `numbers` and the autograd history of `history`."""
        value = self._builder.value(tracked.value.name, "alias", numbers.op_id, (like or numbers).type, stopped, False)
        self._builder.flow(value, numbers, "view")
        self._builder.flow(value, history, "bypass")
        self._advance(tracked, value)

    def _advance(self, tracked: Tracked, value: Value) -> None:
        """Make `value` the tensor's current version."""
        if value.persistable != tracked.value.persistable:
            value = self.graph.ssa_values.update(value.value_id, persistable=tracked.value.persistable)
        tracked.value = value
        tracked.memory.write_counts[value.value_id] = tracked.write_count
        if not value.stop_gradient:
            tracked.history = value
            tracked.first_history = tracked.first_history or value

    def _bind(self, tensor: Any, value: Value, memory: Memory) -> Tracked:
        """Start tracking a tensor as `value`, stored in `memory`."""
        tracked = self.tensors[tensor] = Tracked(value, memory, memory.last_write, self.facts.write_count(tensor))
        tracked.history_owner = self.facts.history_owner(tensor)
        self._advance(tracked, value)
        return tracked

    def _bind_copy(self, tensor: Any, target: Tracked) -> None:
        """Track a second handle on what an op wrote in place, as batch norm returns for its statistics."""
        written = target.seen_write
        assert written is not None
        name = f"%{len(self.graph.ssa_values)}"
        value = self._builder.value(name, "alias", written.op_id, written.type, self.facts.is_stopped(tensor), False)
        self._builder.flow(value, written, "alias")
        self._bind(tensor, value, target.memory)

    def _enter(self, tensor: Any, name: str, persistable: bool = False) -> Tracked:
        """Start tracking a tensor that no recorded op computed, such as an input or a weight."""
        value = self._builder.value(
            name, "initial", None, self.facts.value_type(tensor), self.facts.is_stopped(tensor), persistable
        )
        if self.watch:
            self.watch.see_tensor(value, tensor)
        return self._bind(tensor, value, Memory())

    def _unnamed_input(self, tensor: Any) -> Tracked:
        tracked = self._enter(tensor, f"%{len(self.graph.ssa_values)}")
        position = self._unnamed_inputs[tracked] = len(self.graph.inputs)
        self.graph.inputs.append(Input(position, f"input_{position}", tracked.value.value_id))
        return tracked

    def _unseen_result(self, tensor: Any) -> Tracked:
        """Record an `unseen` op as the producer of a tensor whose history was not recorded.

        The op reads every tensor that takes gradients, since any may be a source. The tensor's `grad_fn` could say
        which, but Paddle leaks each one that is asked for, with the tensors that it saved.
        """
        sources = [tracked.value for tracked in self.tensors.alive() if not tracked.value.stop_gradient]
        op = self._op(self.own_call("unseen", {}))
        self.graph.uses += [Use(op.op_id, value.value_id, "x", i, i) for i, value in enumerate(sources)]
        return self._bind(tensor, self._result(op, tensor, None, False, "out", 0, 0), Memory())
