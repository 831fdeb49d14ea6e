"""One pass over a program's ops, which applies the rules and follows values through bodies and functions."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from typing import NamedTuple

from analyzer._analyses.shapes import algebra, signatures
from analyzer._analyses.shapes.algebra import Dim, Expr, Source
from analyzer._analyses.shapes.node import Demand, Shape, Tensor
from analyzer._analyses.shapes.signatures import Attributes, Outcome, typed
from analyzer._analyses.shapes.translations import translation_of
from analyzer._model import catalog
from analyzer._model.catalog.families import family_of
from analyzer._model.rows import Block, Flow, Graph, Op, Use, Value

COSTLY_FAMILIES = {"convolution", "matmul", "attention", "recurrent", "einsum", "model"}
_LONGEST_EXPRESSION = 500
_MAX_DEPTH = 100  # of bodies, calls and reads of values that come later
# Nested loops and calls multiply the work. Past this many runs of ops, what is inside bodies is unknown.
_STEPS_PER_OP, _SPARE_STEPS = 50, 20_000
_MAX_ROUNDS = 4  # of a loop's body, before the shapes that it carries are given up
_REMEMBERED = 200_000  # outcomes, before their cache is emptied
_NOTHING = Tensor()

# The outcomes of rules are cached, since layers repeat within a program and between programs.
_outcomes: dict[object, tuple[Outcome, dict[object, Tensor]]] = {}


class Reshape(NamedTuple):
    """A reshape op as it was inferred: its operand, its target, and the shape that it made."""

    op: Op
    x: Tensor
    target: list[Dim]  # as the op states it
    made: Shape


@dataclass
class Inferred:
    """What the engine found in one program: tensors, multiply-accumulates (MACs), demands and failures."""

    tensors: dict[int, Tensor] = field(default_factory=dict)  # by value
    macs: dict[int, Dim | None] = field(default_factory=dict)  # by op; None for one that could not be counted
    # Only of the ops that surely run, each with what it read.
    demands: list[tuple[Op, list[Tensor], Demand]] = field(default_factory=list)
    requirements: list[tuple[Op, list[Tensor], Demand]] = field(default_factory=list)  # see `Outcome`
    failures: list[tuple[Op, list[Tensor], str]] = field(default_factory=list)
    # The results whose shapes the file states otherwise, each with its op and what the rule gave.
    contradictions: list[tuple[Op, Value, Tensor]] = field(default_factory=list)
    reshapes: list[Reshape] = field(default_factory=list)
    guessed_bodies: list[Op] = field(default_factory=list)  # branches and loops whose runs could not be counted
    data_names: list[str] = field(default_factory=list)  # of the sizes that only a run can tell, given or not


class _Call(NamedTuple):
    """What one run of a function gave."""

    returned: dict[str, Tensor]  # by name and version
    macs: dict[int, Dim | None]  # by op, its own and those of its callees


class _TooMuchWork(Exception):
    """Raised when bodies and calls nest too deeply, or have run too many ops."""


def _contradicts(inferred: Shape | None, value: Value, has_scalars: bool) -> bool:
    """Whether an inferred shape has another rank, or another fixed size, than the file states for the value.

    In a dialect without scalars, an empty shape states nothing.
    """
    stated = value.type.shape
    if inferred is None or stated is None or inferred == stated or not (stated or has_scalars):
        return False
    if len(inferred) != len(stated):
        return True
    return any(isinstance(dim, int) and size >= 0 and dim != size for dim, size in zip(inferred, stated, strict=True))


class Engine:
    """Infers the shapes and costs of one program from the shapes of its inputs. `run` fills `found`."""

    def __init__(
        self,
        graph: Graph,
        inputs: Mapping[int, Shape],
        dead: Collection[int] = (),
        trusts_file: bool = True,
        data_sizes: Mapping[str, Dim] | None = None,
    ) -> None:
        """Indexes the program's rows. The ops in `dead` get shapes, but add no cost, demand or failure.

        `trusts_file` is false if the inputs have other sizes than those for which the file states its shapes.
        `data_sizes` has the caller's word for sizes that only a run can tell, by their names.
        """
        self.graph, self.dead, self.trusts_file = graph, dead, trusts_file
        self.found = Inferred()
        self.values = {value.value_id: value for value in graph.ssa_values}
        self.ops = {op.op_id: op for op in graph.ops}
        self.uses: dict[int, list[Use]] = defaultdict(list)
        self.results: dict[int | None, list[Value]] = defaultdict(list)
        self._blocks: dict[int, list[Op]] = defaultdict(list)
        self._bodies: dict[int | None, list[Block]] = defaultdict(list)
        self._arguments: dict[int, list[Value]] = defaultdict(list)
        self._flows: dict[int, list[Flow]] = defaultdict(list)
        self._conditions: dict[int, list[int]] = defaultdict(list)  # by loop, the values that keep it going
        self._block_ids = {str(block.position): block.block_id for block in graph.blocks}
        self._index()
        self._properties: dict[str, list[str]] = defaultdict(list)
        for fact in graph.program_properties:
            self._properties[fact.name].append(fact.value)
        self._versions = {dialect: self._stated_version(dialect) for dialect in {op.dialect for op in graph.ops}}
        self._data_sizes = data_sizes or {}
        self._numbers = count(1)
        self._names_by_op: Counter[int] = Counter()
        self._names_given = self._depth = self._steps = 0
        self._stated = {
            value_id: Tensor(shape, dtype=self.values[value_id].type.dtype) for value_id, shape in inputs.items()
        }
        for parameter in graph.parameters:
            self._stated[parameter.value_id] = self._loaded(self.values[parameter.value_id], parameter.value)
        self._known = dict(self._stated)
        self._started: set[int] = set()
        self._is_certain = True
        self._runs: Dim = 1
        self._passed: Mapping[str, str] = {}  # the attributes of the call that is under way
        self._in_calls: dict[int, Tensor] = {}
        self._calls: dict[object, _Call] = {}  # cached by the function, its arguments and how it is run
        self.gave_up_at: Op | None = None  # the first top-level op whose bodies were too much work

    def _index(self) -> None:
        graph = self.graph
        for op in graph.ops:
            self._blocks[op.block_id].append(op)
        for block in graph.blocks:
            self._bodies[block.parent_op_id].append(block)
        for use in graph.uses:
            self.uses[use.op_id].append(use)
        for implicit in (implicit for implicit in graph.implicit_uses if implicit.kind == "condition"):
            self._conditions[implicit.op_id].append(implicit.value_id)
        for flow in graph.flows:
            self._flows[flow.value_id].append(flow)
        for value in graph.ssa_values:
            # An outer variable that a loop writes enters its body as a merge without an op.
            is_argument = value.origin == "argument" or (value.origin == "merge" and value.op_id is None)
            (self._arguments[value.block_id] if is_argument else self.results[value.op_id]).append(value)
        sets = defaultdict(list)
        for row in graph.attribute_sets:
            if not row.name.startswith(("op_", "struct_name")):
                sets[row.attribute_set_id].append((row.name, row.value))
        self._attributes: dict[int, Attributes] = {id_: tuple(rows) for id_, rows in sets.items()}

    def _stated_version(self, dialect: str) -> int:
        """The version of a dialect's ops that the program asks for, or 1 if it names none."""
        name = translation_of(dialect).version_property
        return int(self._properties.get(name or "", ["1"])[0]) or 1

    def run(self) -> Inferred:
        self._run_block(self.graph.blocks[0].block_id)
        if self.gave_up_at:
            self._forget_bodies()
        known = {value_id: self._tensor(value_id) for value_id in self.values if value_id not in self._known}
        self.found.tensors = known | self._known | self._in_calls
        return self.found

    def _forget_bodies(self) -> None:
        """Marks the shapes and costs inside all bodies and functions as unknown, after the engine has given up on one.

        What was inferred inside them may hold for only some of their runs.
        """
        top = self.graph.blocks[0].block_id
        self._in_calls = {id_: Tensor(dtype=v.type.dtype) for id_, v in self.values.items() if v.block_id != top}
        inner = (op for op in self.graph.ops if op.block_id != top and op.op_id not in self.dead)
        self.found.macs |= {op.op_id: None for op in inner if op.family in COSTLY_FAMILIES or op.category == "unknown"}

    # Values

    def maker(self, value_id: int) -> Op | None:
        op_id = self.values[value_id].op_id
        return None if op_id is None else self.ops[op_id]

    def _fresh(self, stem: str, source: Source) -> Expr:
        self._names_given += 1
        return algebra.name(f"{stem}__{next(self._numbers)}", source)

    def _data_size(self, op: Op) -> Dim:
        """A size that only a run of this op can tell: its name, or what the caller gives for that.

        The name is the same at any sizes. `nonzero__3` is from the third op of that kind, and its next is
        `nonzero__3_2`.
        """
        self._names_given += 1
        self._names_by_op[op.op_id] += 1
        turn = self._names_by_op[op.op_id]
        name = f"{op.kind}__{self._numbers_in_kind[op.op_id]}" + f"_{turn}" * (turn > 1)
        self.found.data_names.append(name)
        return self._data_sizes[name] if name in self._data_sizes else algebra.name(name, "data")

    @cached_property
    def _numbers_in_kind(self) -> dict[int, int]:
        counters: dict[str, Iterator[int]] = defaultdict(lambda: count(1))
        return {op.op_id: next(counters[op.kind]) for op in self.graph.ops}

    def _loaded(self, value: Value, text: str | None) -> Tensor:
        """The tensor of a parameter, with its elements if they are stored as the JSON `text`."""
        shape = value.type.shape
        if shape is None or -1 in shape or value.type.kind != "tensor" or value.persistable is False:
            return self._declared(value)
        if text is None:
            return Tensor(shape, None, value.type.dtype)
        data = json.loads(text)
        return typed(Tensor(shape, tuple(data) if isinstance(data, list) else (data,)), value.type.dtype)

    def _declared(self, value: Value) -> Tensor:
        """The tensor that the file declares for a value, with a fresh name for each open or untrusted dimension."""
        kind, dtype, shape = value.type
        if shape is None or kind != "tensor":
            return Tensor(dtype=dtype)
        dims = (dim if dim >= 0 and self.trusts_file else self._fresh("unknown", "unknown") for dim in shape)
        return Tensor(tuple(dims), dtype=dtype)

    def _tensor(self, value_id: int) -> Tensor:
        """What is known of a value. If the top-level op that makes it has not run yet, it is run first."""
        if (known := self._known.get(value_id)) is not None:
            return known
        value, maker = self.values[value_id], self.maker(value_id)
        is_later = maker and maker.op_id not in self._started and maker.block_id == self.graph.blocks[0].block_id
        if maker and is_later and self._depth < _MAX_DEPTH and self._is_certain:  # in a file that is out of order
            with self._within():
                self._run(maker)
        if value_id not in self._known:
            self._known[value_id] = self._declared(value)
        return self._known[value_id]

    def _sources(self, value: Value, *kinds: str) -> list[Tensor]:
        """The tensors that become this value through flows of these kinds."""
        return [self._tensor(flow.source_id) for flow in self._flows.get(value.value_id, ()) if flow.kind in kinds]

    def _either(self, tensors: Sequence[Tensor], preferred: Tensor | None = None) -> Tensor:
        """Merges the tensors that a value may be into what holds of all, with a fresh name where dimensions differ.

        A loop gives `preferred`, its tensor of the round before. A dimension of it that was given up keeps its name.
        """
        first, *others = tensors
        if all(other == first for other in others):
            return first
        if first.shape is None or any(other.shape is None or len(other.shape) != len(first.shape) for other in others):
            return Tensor(dtype=first.dtype)
        dims = []
        for axis, dim in enumerate(first.shape):
            is_given_up = preferred is not None and isinstance(dim, Expr) and dim.text.startswith("round__")
            agrees = is_given_up or all(other.dims[axis] == dim for other in others)
            dims.append(dim if agrees else self._fresh("branch" if preferred is None else "round", "data"))
        return Tensor(tuple(dims), dtype=first.dtype)

    # Ops

    @contextmanager
    def _within(self, is_certain: bool = True, runs: Dim = 1) -> Iterator[None]:
        """Enters a body or a call that runs `runs` times. Unless `is_certain`, its ops may not run at all."""
        before = self._is_certain, self._runs, self._passed
        self._is_certain, self._runs, self._depth = self._is_certain and is_certain, self._runs * runs, self._depth + 1
        try:
            yield
        finally:
            self._is_certain, self._runs, self._passed = before
            self._depth -= 1

    def _run_block(self, block_id: int) -> None:
        ops = self._blocks[block_id]
        self._steps += len(ops)
        if self._depth > _MAX_DEPTH or self._steps > _SPARE_STEPS + _STEPS_PER_OP * len(self.ops):
            raise _TooMuchWork
        for op in ops:
            if self._depth or op.op_id not in self._started:
                self._run(op)

    def _run(self, op: Op) -> None:
        """Infers one op of any category. A top-level op whose bodies are too much work gets its declared results."""
        self._started.add(op.op_id)
        results = self.results.get(op.op_id, ())
        if op.category in ("parameter", "input") or (
            op.category == "constant" and results and results[0].value_id in self._stated
        ):
            return
        try:
            if op.op_id in self._bodies:
                self._run_bodies(op)
            elif op.category == "call":
                self._call(op)
            else:
                self._compute(op, [value for value in results if value.origin == "result"])
        except _TooMuchWork:
            if op.block_id != self.graph.blocks[0].block_id:
                raise
            self.gave_up_at = self.gave_up_at or op
            self._known.update((value.value_id, self._declared(value)) for value in results)
            return
        for value in results:
            if value.origin != "result" and (value.origin == "alias" or op.op_id not in self._bodies):
                self._known[value.value_id] = self._seen_through(value)

    def _seen_through(self, value: Value) -> Tensor:
        """The tensor of a value that an op changes indirectly, by writing to memory that the value shares.

        A write under another name shows in full. A write through a view changes its elements, but not its shape.
        """
        if same := self._sources(value, "alias"):
            return same[0]
        earlier = self._sources(value, "bypass")
        return Tensor(earlier[0].shape, dtype=value.type.dtype) if earlier else self._declared(value)

    def _operands(self, op: Op) -> signatures.Operands:
        return tuple((use.slot, self._tensor(use.value_id)) for use in self.uses.get(op.op_id, ()))

    def _compute(self, op: Op, results: list[Value]) -> None:
        """Applies the rule of an op without bodies, and records its results, demands and cost."""
        operands = self._operands(op)
        if op.category == "output" or op.kind == "select_input":
            chosen = [tensor for slot, tensor in operands if slot != "Mask"] or [_NOTHING]
            self._known.update((value.value_id, self._either(chosen)) for value in results)
            return
        signature = signatures.signature(op.dialect, op.op_type, op.kind, op.family)
        outcome, made = self._outcome(op, signature, operands, len(results))
        if outcome.failure and self.graph.format == "trace" and results and results[0].type.shape is not None:
            outcome, made = Outcome([], []), {}  # it ran, so the trace has missed a view of an operand
        for value in results:
            key = value.slot, value.slot_index, value.type
            if (tensor := made.get(key)) is None:
                dtype = value.type.dtype or signatures.catalog_dtype(signature, operands, value.slot)
                if (tensor := self._result(op, signature, outcome, value, dtype)) is None:
                    tensor = (Tensor() if outcome.failure else self._declared(value))._replace(dtype=dtype)
                else:
                    made[key] = tensor
            if self.trusts_file and _contradicts(tensor.shape, value, signature.translation.has_scalars):
                self.found.contradictions += [(op, value, tensor)] * self._is_certain
                tensor = tensor if signature.translation.outranks_file else self._declared(value)
            self._known[value.value_id] = tensor
        if op.op_id not in self.dead and self._runs != 0:
            self._note(op, operands, outcome)
            if op.category == "gradient":
                self._count_gradient(op, operands, results)

    def _count_gradient(self, op: Op, operands: signatures.Operands, results: list[Value]) -> None:
        """Counts the MACs of a gradient op.

        The gradient of each factor of a product or a convolution costs as much as the forward op.
        """
        forward = catalog.lookup(op.dialect, catalog.lookup(op.dialect, op.op_type).forward_op or "")
        family = family_of(re.sub(r"(_double|_triple)?_grad$", "", op.kind), "compute")
        if family not in COSTLY_FAMILIES:
            return
        macs = None
        if family in ("matmul", "convolution") and forward.kind in translation_of(op.dialect).rules:
            signature = signatures.signature(op.dialect, forward.op_type, forward.kind, family)
            factors = tuple((slot, tensor) for slot, tensor in operands if slot in signature.roles)
            version = self._versions[op.dialect]
            macs = signatures.apply(signature, version, self._attributes_of(op), factors, 1, lambda: 0).macs
        wanted = (value for value in results if value.position is not None and value.type.kind != "none")
        gradients = sum("bias" not in (value.slot or "").lower() for value in wanted)
        self._count(op.op_id, None if macs is None else macs * gradients)

    def _outcome(
        self, op: Op, signature: signatures.Signature, operands: signatures.Operands, result_count: int
    ) -> tuple[Outcome, dict[object, Tensor]]:
        """Applies the op's rule, or recalls its outcome for an identical op.

        Also returns a cache for the result tensors that the caller makes of that outcome.
        """
        if not signature.is_judged or op.category == "gradient":
            return Outcome([], []), {}
        attributes, version = self._attributes_of(op), self._versions[op.dialect]
        key = op.dialect, op.op_type, version, attributes, operands, result_count
        if (remembered := _outcomes.get(key)) is None:
            before = self._names_given
            outcome = signatures.apply(
                signature, version, attributes, operands, result_count, lambda: self._data_size(op)
            )
            remembered = outcome, {}
            if len(_outcomes) > _REMEMBERED:
                _outcomes.clear()
            if self._names_given == before:
                _outcomes[key] = remembered
        return remembered

    def _attributes_of(self, op: Op) -> Attributes:
        """The op's attributes. In a function, one that refers to an attribute of the call gets that one's value."""
        stated = self._attributes.get(op.attribute_set_id, ())
        if not self._depth:
            return stated
        resolved = {
            name: self._passed.get(json.loads(text)["attribute"]) if text.startswith('{"attribute":') else text
            for name, text in stated
        }
        return tuple((name, text) for name, text in resolved.items() if text is not None)

    def _result(
        self, op: Op, signature: signatures.Signature, outcome: Outcome, value: Value, dtype: str | None
    ) -> Tensor | None:
        """Picks one result's tensor out of a rule's outcome. None if the rule gave nothing usable for it."""
        place = signature.result_slots.get(value.slot, 0 if op.category == "unpack" else value.position)
        result = outcome.results[place] if place is not None and place < len(outcome.results) else None
        if isinstance(result, list):
            if value.type.kind == "vector":
                return Tensor(items=tuple(result))
            index = (value.position if op.category == "unpack" else value.slot_index) or 0
            result = result[index] if index < len(result) else None
        if not isinstance(result, Tensor) or (result.shape is None and result.items is None):
            return None
        if any(
            dim < 0 if isinstance(dim, int) else not isinstance(dim, Expr) or len(dim.text) > _LONGEST_EXPRESSION
            for dim in result.shape or ()
        ):
            return None
        if result.shape == () and value.type.shape == (1,) and not signature.translation.has_scalars:
            result = result._replace(shape=(1,))
        return typed(result, dtype)

    def _note(self, op: Op, operands: signatures.Operands, outcome: Outcome) -> None:
        """Records an op's cost and, if the op surely runs, its demands, its failure and its reshape."""
        found = self.found
        if op.family in COSTLY_FAMILIES or op.category == "unknown":
            self._count(op.op_id, outcome.macs)
        if self._is_certain and (outcome.demands or outcome.requirements or outcome.failure or outcome.reshaped):
            read = [item for _, tensor in operands for item in tensor.items or [tensor]]
            found.demands += [(op, read, demand) for demand in outcome.demands]
            found.requirements += [(op, read, demand) for demand in outcome.requirements]
            if outcome.failure:
                found.failures.append((op, read, outcome.failure))
            elif outcome.reshaped and isinstance(made := outcome.results[0], Tensor):
                found.reshapes.append(Reshape(op, *outcome.reshaped, made.dims))

    def _count(self, op_id: int, macs: Dim | None) -> None:
        """Adds to an op's MACs, once for each run of the body that it is in. An unknown count stays unknown."""
        before = self.found.macs.get(op_id, 0)
        self.found.macs[op_id] = None if macs is None or before is None else before + macs * self._runs

    # Bodies

    def _run_bodies(self, op: Op) -> None:
        bodies = self._bodies[op.op_id]
        if op.category == "branch":
            self._branch(op, bodies)
        elif op.category == "loop":
            self._loop(op, bodies[0].block_id)
        else:
            self.found.guessed_bodies += [op] * (op.kind in translation_of(op.dialect).repeating_kinds)
            for body in bodies:
                with self._within(is_certain=False):
                    self._run_block(body.block_id)
        for value in self.results.get(op.op_id, ()):
            if value.origin == "result" or op.category not in ("branch", "loop"):
                self._known[value.value_id] = self._declared(value)

    def _branch(self, op: Op, bodies: list[Block]) -> None:
        """Infers the bodies of a branch and merges their results. If the condition is known, only one body counts."""
        conditions = [use for use in self.uses[op.op_id] if (use.slot or "cond").lower() == "cond"]
        truth = (self._tensor(conditions[0].value_id).data or (None,))[0] if conditions else None
        is_decided = isinstance(truth, int)
        skipped = {body.block_id for body in bodies if is_decided and bool(body.body_index) == bool(truth)}
        if not is_decided and op.op_id not in self.dead:
            self.found.guessed_bodies.append(op)
        for body in bodies:
            runs = body.block_id not in skipped
            with self._within(is_certain=is_decided and runs, runs=int(runs)):
                self._run_block(body.block_id)
        for value in self.results.get(op.op_id, ()):
            flows = [
                flow
                for flow in self._flows.get(value.value_id, ())
                if self.values[flow.source_id].origin != "undefined"
            ]
            if is_decided and len(bodies) == 2:  # either body may yield an outer value, so only their order tells
                flows = flows[:1] if truth else flows[-1:]
            sources = [self._tensor(flow.source_id) for flow in flows]
            self._known[value.value_id] = self._either(sources) if sources else self._declared(value)

    def _loop(self, op: Op, body_id: int) -> None:
        """Infers a loop by running its body until the shapes that it carries settle.

        It assumes the first round's shapes, and gives up whatever a round changes until none does.
        """
        arguments = self._arguments[body_id]
        carried = [value for value in arguments if any(f.kind == "repeat" for f in self._flows.get(value.value_id, ()))]
        rounds = self._start_loop(op, arguments, carried)
        for attempt in range(_MAX_ROUNDS + 1):
            with self._within(is_certain=False, runs=0):
                self._run_block(body_id)
            before = [self._known[value.value_id] for value in carried]
            after = [
                self._either([earlier_tensor, *self._sources(value, "repeat")], earlier_tensor)
                if attempt < _MAX_ROUNDS
                else Tensor(dtype=earlier_tensor.dtype)
                for value, earlier_tensor in zip(carried, before, strict=True)
            ]
            self._known.update((value.value_id, tensor) for value, tensor in zip(carried, after, strict=True))
            if after == before:
                break
        rounds = self._counted_rounds(op) if rounds is None else rounds
        # One more run counts the MACs. Inside a trial run of an outer loop, it would double the work with each level.
        if self._runs != 0 or after != before:
            with self._within(is_certain=False, runs=1 if rounds is None else rounds):
                self._run_block(body_id)
        if rounds is None and op.op_id not in self.dead:
            self.found.guessed_bodies.append(op)
        self._end_loop(op, self._fresh("rounds", "data") if rounds is None else rounds)

    def _start_loop(self, op: Op, arguments: list[Value], carried: list[Value]) -> Dim | None:
        """Sets the body's arguments for the first round. Returns the number of rounds, if a scanned axis gives it."""
        axes, rounds = iter(self._setting(op, "scan_input_axes")), None
        for value in arguments:
            entering = self._sources(value, "enter")
            is_written = any(
                self.values[f.source_id].origin != "undefined"
                for f in self._flows.get(value.value_id, ())
                if f.kind == "enter"
            )
            tensor = entering[0] if is_written else self._declared(value)
            if value not in carried and entering and op.kind in ("scan", "sequence_map"):
                axis, shape = next(axes, 0), tensor.shape
                tensor = Tensor(dtype=tensor.dtype)
                if op.kind == "scan" and shape and not self._scans_batches(op) and -len(shape) <= axis < len(shape):
                    rounds, axis = shape[axis], axis % len(shape)
                    tensor = tensor._replace(shape=shape[:axis] + shape[axis + 1 :])
            self._known[value.value_id] = self._declared(value) if self._scans_batches(op) else tensor
        return rounds

    def _scans_batches(self, op: Op) -> bool:
        """Whether the op is an old scan over a batch of sequences, whose shapes are not followed."""
        return op.kind == "scan" and self._versions[op.dialect] <= translation_of(op.dialect).scans_batches_until

    def _counted_rounds(self, op: Op) -> Dim | None:
        """The limit of a loop whose condition, if it has one, is always true."""
        given = {use.slot: self._tensor(use.value_id).data or (None,) for use in self.uses[op.op_id]}
        later = (self._tensor(value_id).data for value_id in self._conditions[op.op_id])
        truths = [given["cond"], *later] if "cond" in given else []
        is_counted = op.op_type == "Loop" and len(truths) != 1 and all(truth == (True,) for truth in truths)
        limit: Dim | None = given.get("M", (None,))[0]
        return limit if is_counted else None

    def _end_loop(self, op: Op, rounds: Dim) -> None:
        """Sets a loop's results from what its body yields."""
        axes = iter(self._setting(op, "scan_output_axes"))
        for value in self.results.get(op.op_id, ()):
            initial, last = self._sources(value, "bypass"), self._sources(value, "yield")
            if not last or op.kind == "sequence_map" or self._scans_batches(op):
                tensor = self._declared(value)
            elif initial or not translation_of(op.dialect).stacks_loop_results:
                tensor = self._either(last + initial)
            elif (shape := last[0].shape) is None:
                tensor = Tensor(dtype=last[0].dtype)
            else:  # the rounds' results, stacked
                axis = next(axes, 0) % (len(shape) + 1)
                tensor = Tensor((*shape[:axis], rounds, *shape[axis:]), dtype=last[0].dtype)
            self._known[value.value_id] = tensor

    def _setting(self, op: Op, name: str) -> list[int]:
        found = json.loads(dict(self._attributes_of(op)).get(name, "[]"))
        return found if isinstance(found, list) else []

    def _call(self, op: Op) -> None:
        """Infers a call of one of the model's own functions, and reuses an earlier call with the same arguments."""
        (position,) = self._properties.get(f"function:{op.op_type}", [""])[-1:]
        if (block_id := self._block_ids.get(position)) is None:
            self._compute(op, [value for value in self.results.get(op.op_id, ()) if value.origin == "result"])
            return
        given = {use.position: self._tensor(use.value_id) for use in self.uses[op.op_id]}
        defaults = dict(fact.split("=", 1) for fact in self._properties.get(f"implied:{op.op_type}", ()))
        passed, is_live = defaults | dict(self._attributes_of(op)), op.op_id not in self.dead
        with self._within(is_certain=is_live, runs=int(is_live)):
            key = block_id, tuple(given.items()), tuple(passed.items()), self._is_certain, self._runs == 0
            if (call := self._calls.get(key)) is None:
                names_before, self._passed = self._names_given, passed
                call = self._run_function(block_id, given)
                if self._names_given == names_before:  # a size that depends on data is another in each call
                    self._calls[key] = call
            for op_id, macs in call.macs.items():
                self._count(op_id, macs)
        for value in self.results.get(op.op_id, ()):
            (returned,) = self._properties.get(f"returns:{op.op_type}:{value.position}", [""])[:1]
            self._known[value.value_id] = call.returned.get(returned) or self._declared(value)

    def _run_function(self, block_id: int, given: Mapping[int, Tensor]) -> _Call:
        """Infers one run of a function's body, and counts its MACs apart from all other counts."""
        arguments = self._arguments[block_id]
        self._known.update((value.value_id, given.get(value.position or 0, _NOTHING)) for value in arguments)
        outer_macs, outer_runs = self.found.macs, self._runs
        macs: dict[int, Dim | None] = {}
        self.found.macs, self._runs = macs, int(outer_runs != 0)
        try:
            self._run_block(block_id)
        finally:
            self.found.macs, self._runs = outer_macs, outer_runs
        inside = arguments + [value for inner in self._blocks[block_id] for value in self.results.get(inner.op_id, ())]
        returned = {f"{value.name}#{value.version}": self._tensor(value.value_id) for value in inside}
        for value in inside:  # it has the shape that all calls give it
            tensor = self._known[value.value_id]
            if self._in_calls.setdefault(value.value_id, tensor).shape != tensor.shape:
                self._in_calls[value.value_id] = _NOTHING
        return _Call(returned, macs)
