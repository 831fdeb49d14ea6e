"""Finds what carried an input's old size: reshape targets, expands and constant states.

It infers the program again with a name in place of each changed size, beside the shapes at the old sizes. Where an op
then loses the name, or demands that it be the old number, a literal is to blame. One that merely equals the old size
causes neither.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from analyzer._analyses.shapes import signatures
from analyzer._analyses.shapes.algebra import Dim, lowest, names_in, product, substituted
from analyzer._analyses.shapes.engine import Engine, Inferred
from analyzer._analyses.shapes.node import Demand, Shape, Tensor
from analyzer._analyses.shapes.signatures import Outcome
from analyzer._edit.new_sizes.batch_independence import BatchIndependenceCheck, Doubt, SizeChange, Stuck, is_lost
from analyzer._edit.new_sizes.batch_indices import BatchIndexFinder, Indices
from analyzer._edit.new_sizes.op_records import Operand, Step
from analyzer._edit.new_sizes.reshape_targets import Part, Parts, Plausibility, groupings, repeated
from analyzer._edit.new_sizes.sample_constants import Constants
from analyzer._edit.new_sizes.unknown_ops import UnknownOpCheck
from analyzer._model.rows import Op, Use, Value

_MOST_TRIES = 64
_LOOKAHEAD = 4
_REGROUPING = {"reshape", "flatten", "squeeze", "unsqueeze"}
Place = TypeVar("Place")


@dataclass
class Repairs:
    """The rewrites that make a program run at new sizes: new shape arguments, and operands to repeat."""

    results: dict[int, Shape] = field(default_factory=dict)  # by op: what its shape argument must make
    # By op and position: an operand that is the same all along some axes, with its new shape.
    repeats: dict[tuple[int, int], Shape] = field(default_factory=dict)
    # Those of them that index the samples: what each next sample adds to the first one's indices.
    steps: dict[tuple[int, int], Shape] = field(default_factory=dict)

    def at(self, sizes: Mapping[str, Dim]) -> "Repairs":
        """The same repairs, with these sizes in place of the names in their shapes."""

        def sized(shapes: dict[Place, Shape]) -> dict[Place, Shape]:
            return {place: tuple(substituted(dim, sizes) for dim in shape) for place, shape in shapes.items()}

        return Repairs(sized(self.results), sized(self.repeats), sized(self.steps))


class RepairedEngine(Engine):
    """Infers a program as it will be after the repairs."""

    def __init__(self, old: Engine, inputs: Mapping[int, Shape], repairs: Repairs) -> None:
        super().__init__(old.graph, inputs, trusts_file=False)
        self.repairs = repairs

    def _operands(self, op: Op) -> signatures.Operands:
        operands = zip(self.uses.get(op.op_id, ()), super()._operands(op), strict=True)
        return tuple(
            (
                slot,
                Tensor(shape, dtype=tensor.dtype)
                if (shape := self.repairs.repeats.get((op.op_id, use.position)))
                else tensor,
            )
            for use, (slot, tensor) in operands
        )

    def _outcome(
        self, op: Op, signature: signatures.Signature, operands: signatures.Operands, result_count: int
    ) -> tuple[Outcome, dict[object, Tensor]]:
        if (shape := self.repairs.results.get(op.op_id)) is None:
            return super()._outcome(op, signature, operands, result_count)
        x = self._tensor(self.data_use(op).value_id)
        demand = Demand("equals", product(x.dims), product(shape)) if op.kind == "reshape" else Demand("equals", 0, 0)
        if isinstance(demand.a - demand.b, int) and demand.a != demand.b:
            return Outcome([], [], failure=f"cannot give it the shape {list(shape)}"), {}
        return Outcome([Tensor(shape, dtype=x.dtype), Tensor((0, *x.dims))], [demand] * (demand.a != demand.b)), {}

    def data_use(self, op: Op) -> Use:
        """The use of the op's main operand: the one in the role `x`, or else the first."""
        roles = signatures.signature(op.dialect, op.op_type, op.kind, op.family).roles
        return next((use for use in self.uses[op.op_id] if roles.get(use.slot) == "x"), self.uses[op.op_id][0])


class Request(NamedTuple):
    """What a repair starts from."""

    old: Engine  # after a run at the old sizes
    inputs: Mapping[int, Shape]  # with the name of its change in place of each changed size
    changes: Mapping[str, SizeChange]
    constants: Constants
    kept: Collection[int] = ()  # the ops whose literals the user wants to stay


class Choice(NamedTuple):
    """The ways in which an op's literal may follow the new sizes."""

    op: Op
    shapes: list[Shape]  # of its result, the likeliest first
    plausibilities: list[Plausibility]


def repair(request: Request) -> "RepairAttempt":
    """Finds the repairs that make the program run at the new sizes, and returns the attempt that worked.

    Raises Stuck if no repair works, and Doubt if several do that compute different things.
    """
    found = _first_working(request, {})
    earlier: dict[object, int] = {}
    for key, (op, shapes, plausibilities) in found.choices.items():
        chosen = found.chosen[key]
        # What is usual for a batch says nothing once the dimension has turned out to be a length.
        least = Plausibility.UNLIKELY if found.independence.lengths else plausibilities[chosen]
        for rival in (k for k in range(chosen + 1, len(shapes)) if plausibilities[k] <= least):
            try:
                other = _first_working(request, earlier | {key: rival})
            except Doubt:
                other = None  # it was not shown to be wrong
            except Stuck:
                continue
            if other is None or other.meaning() != found.meaning():
                first, second = (found.at_new_sizes(shapes[k]) for k in (chosen, rival))
                raise Doubt(op, f"may now have to give {first} or {second}, and the file does not say which")
        earlier[key] = chosen
    return found


def _first_working(request: Request, fixed: Mapping[object, int]) -> "RepairAttempt":
    """Returns the first attempt that works, backtracking over the choices that are not `fixed`.

    If none does, it raises Stuck at the furthest op that any try reached.
    """
    chosen, failures = dict(fixed), []
    for _ in range(_MOST_TRIES):
        engine = RepairAttempt(request, chosen)
        try:
            engine.run()
        except Stuck as stuck:
            failures.append(stuck)
        else:
            return engine
        open_keys = [key for key in engine.choices if key not in fixed]
        while open_keys and chosen[open_keys[-1]] + 1 >= len(engine.choices[open_keys[-1]].shapes):
            del chosen[open_keys.pop()]
        if not open_keys:
            raise max(failures, key=lambda stuck: stuck.op.op_id)
        chosen[open_keys[-1]] += 1
    furthest = max(failures, key=lambda stuck: stuck.op.op_id)
    raise Doubt(furthest.op, furthest.problem) if fixed else furthest


class RepairAttempt(RepairedEngine):
    """One try at repairing a program: it infers the ops in order, and repairs each or raises Stuck.

    `chosen` says which way each choice goes, and gains the first way of each that it lacks.
    """

    def __init__(self, request: Request, chosen: dict[object, int]) -> None:
        old, inputs, changes, constants, self._kept = request
        super().__init__(old, inputs, Repairs())
        self._old, self._changes, self._constants = old.found.tensors, changes, constants
        # Layers repeat, so like reshapes share one choice among their groupings.
        self.chosen, self.choices = chosen, dict[object, Choice]()
        self.steps: list[Step] = []
        self.parts: dict[int, Parts] = {}  # by value
        self._last = Outcome([], [])
        self._new_sizes = {name: change.new for name, change in changes.items()}
        self._old_sizes = {name: change.old for name, change in changes.items()}
        self._extents: dict[Shape, list[Shape]] = {}  # by an old height and width, what they have become
        for value_id in inputs:
            self._note_extent(value_id)
        self.independence, self.unknown_ops = (
            BatchIndependenceCheck(changes),
            UnknownOpCheck(self, self._tensor, changes),
        )
        self._index_finder = BatchIndexFinder(
            self, lambda value_id: self._tensor(value_id).shape or (), self.independence, constants
        )
        self._readers: dict[int, list[Op | None]] = defaultdict(list)  # by value, with None for being an output
        for use in self.graph.uses:
            self._readers[use.value_id].append(self.ops[use.op_id])
        for output in self.graph.outputs:
            self._readers[output.value_id].append(None)

    def run(self) -> Inferred:
        found = super().run()
        if self.gave_up_at:
            raise Stuck(self.gave_up_at, "has loops or calls that are nested too deeply to follow")
        for op_id, _ in self._index_finder.unproven:
            raise Stuck(self.ops[op_id], "adds a number to each old sample")
        return found

    def meaning(self) -> object:
        """A summary by which to tell whether two repairs compute the same.

        They do if their outputs have the same shapes, and the same ops work along each change.
        """
        outputs = [self.found.tensors[end.value_id].shape or () for end in self.graph.outputs]
        return (
            [[None if is_lost(dim) else dim for dim in shape] for shape in outputs],
            [{name for dim in step.outcome.along for name in self._changed(dim)} for step in self.steps],
        )

    def at_new_sizes(self, shape: Shape) -> list[Dim]:
        return [substituted(dim, self._new_sizes) for dim in shape]

    def _note(self, op: Op, operands: signatures.Operands, outcome: Outcome) -> None:
        self._last = outcome

    def _run_bodies(self, op: Op) -> None:
        self.steps.append(self._step(op, Outcome([], []), []))
        super()._run_bodies(op)

    def _compute(self, op: Op, results: list[Value]) -> None:
        self._again(op)
        if results and self._runs != 0:  # a loop is run again once its shapes are known
            if op.op_id in self.uses:
                self._repair(op, results)
            self.steps.append(self._step(op, self._last, results))

    def _repair(self, op: Op, results: list[Value]) -> None:
        """Repairs one op that has just been inferred, and then checks that it works at the new sizes."""
        parts = {dim: held for use in self.uses[op.op_id] for dim, held in self.parts.get(use.value_id, {}).items()}
        may_change = not self._depth and op.op_id not in self._kept
        if op.kind in _REGROUPING and not self._depth:
            parts = dict(self._regroup(op, results[0]))
        elif op.kind in ("concat", "tile") or (op.kind == "expand" and self._is_tile(op)):
            parts |= self._parts_of_copies(op, results[0], parts)
        elif op.kind == "expand" and may_change:
            self._follow(op, results[0])
        elif op.family == "resize" and op.kind != "grid_sample" and may_change:
            self._follow_in_resize(op, results[0])
        with self._unless_kept(op):
            self._extend_indices(op, self._index_finder.visit(op, self._last.indexed, parts))
        while may_change and self._pins() and self._repeat_an_operand(op):
            pass
        if pins := self._pins():
            self._extend_indices(op, self._index_finder.extend_indices(op, pins[0].a))
        self.parts.update((value.value_id, parts) for value in results)
        self._require_working(op)
        self._note_extent(results[0].value_id)
        read = {use.value_id: self._tensor(use.value_id).shape for use in self._leaves(op)}
        made = {value.value_id: _telling_shape(self._known[value.value_id]) for value in results}
        with self._unless_kept(op):
            self.unknown_ops.visit(op, self._last, list(read), made)
        with self._unless_kept(op):
            self.independence.visit(op, self._last.along, read, made)

    def _unless_kept(self, op: Op) -> AbstractContextManager[None]:
        return suppress(Doubt) if op.op_id in self._kept else nullcontext()

    def _step(self, op: Op, outcome: Outcome, results: list[Value]) -> Step:
        roles = signatures.signature(op.dialect, op.op_type, op.kind, op.family).roles
        operands = [
            Operand(
                leaf.value_id,
                roles.get(use.slot, "x"),
                self._tensor(leaf.value_id),
                (leaf.op_id, leaf.position) in self.repairs.repeats,
            )
            for use in self.uses.get(op.op_id, ())
            for leaf in self._unpacked(use)
        ]
        made = {value.value_id: self._known[value.value_id] for value in results}
        return Step(op, outcome, operands, made, self._attributes_of(op))

    def _again(self, op: Op) -> None:
        """Infers the op afresh with the repairs so far, and leaves its outcome in `_last`."""
        self._last = Outcome([], [])
        super()._compute(op, [value for value in self.results.get(op.op_id, ()) if value.origin == "result"])

    def _changed(self, dim: Dim) -> set[str]:
        return {name.text for name in names_in(dim)} & self._changes.keys()

    def _pins(self) -> list[Demand]:
        """The last op's demands that tie a changed size to one that does not change. The changed side is `a`."""
        olds = self._old_sizes
        paired = [("equals", a, b) for a, b in self._last.paired if substituted(a, olds) == substituted(b, olds)]
        return [
            Demand(relation, *((a, b) if self._changed(a) else (b, a)))
            for relation, a, b in (*map(Demand._make, paired), *self._last.demands)
            if relation != "is at most" and bool(self._changed(a)) != bool(self._changed(b))
        ]

    def _shapes(self, op: Op, result: Value) -> tuple[Shape, Shape, Shape] | None:
        """The operand's old and new shapes and the result's old one. None if one is unknown, or nothing changed."""
        value_id = self.data_use(op).value_id
        old, new, made = self._old[value_id].shape, self._tensor(value_id).shape, self._old[result.value_id].shape
        if old is None or made is None or new is None or value_id in self.unknown_ops.values:
            return None
        new = tuple(now if self._changed(now) else before for before, now in zip(old, new, strict=True))
        return None if old == new else (old, new, made)

    def _regroup(self, op: Op, result: Value) -> Parts:
        """Works out where the changed dimensions land in the result of a reshape, flatten, squeeze or unsqueeze.

        A reshape whose target would put them elsewhere gets a new one.
        """
        if not (shapes := self._shapes(op, result)):
            return {}
        old, new, made = shapes
        inferred = None if self._pins() or not self._last.results else self._known[result.value_id].shape
        target = self._last.reshaped[1] if self._last.reshaped else []
        parts = self.parts.get(self.data_use(op).value_id, {})
        leading = {name for name, change in self._changes.items() if change.is_leading}
        found = groupings(old, new, parts, made, target, leading)
        allowed = [grouping for grouping in found if grouping.plausibility != Plausibility.RULED_OUT]
        is_computed = any(map(self._changed, target))
        if op.kind != "reshape" or not allowed or (is_computed and inferred) or op.op_id in self._kept:
            if op.kind == "squeeze" and inferred is None:
                self._squeeze_as_before(op, result, old, new)
            return next((grouping.parts for grouping in found if grouping.shape == inferred), {})
        options = Choice(op, [each.shape for each in allowed], [each.plausibility for each in allowed])
        chosen = allowed[self._choose(shapes, options)]
        if chosen.shape != inferred:
            self.repairs.results[op.op_id] = chosen.shape
            self._again(op)
        return chosen.parts

    def _choose(self, situation: object, choice: Choice) -> int:
        """The index of the shape that this attempt takes for a choice. Like ops in like situations share one choice."""
        if len(choice.shapes) == 1:
            return 0
        key = situation, *choice.shapes, self._kinds_after(choice.op, _LOOKAHEAD)
        self.choices.setdefault(key, choice)
        return self.chosen.setdefault(key, 0)

    def _kinds_after(self, op: Op, depth: int) -> frozenset[str]:
        """The kinds of the next ops that could insist on a shape, by which one reshape is like another."""
        kinds = set()
        for value in self.results.get(op.op_id, ()):
            for reader in self._readers[value.value_id]:
                kinds.add(reader.kind if reader else "output")
                if reader and depth and reader.family in ("elementwise", "activation", "layout", "dropout"):
                    kinds |= self._kinds_after(reader, depth - 1)
        return frozenset(kinds)

    def _parts_of_copies(self, op: Op, result: Value, parts: Parts) -> Parts:
        """Where the changed dimensions lie in the result of an op that lays tensors end to end.

        In `concat([x, f(x)])` the batch lies inside a factor of 2.
        """
        operands = self._step(op, self._last, []).operands
        shapes = [operand.tensor.shape or () for operand in operands if operand.role == "x"]
        made, found = self._known[result.value_id].shape or (), dict[Dim, tuple[Part, ...]]()
        for whole, *pieces in zip(made[::-1], *(shape[::-1] for shape in shapes), strict=False):
            if len(set(pieces)) == 1 and self._changed(piece := pieces[0]) and whole != piece:
                copies = whole // piece
                if isinstance(copies, int):
                    found |= repeated(parts, substituted(piece, self._old_sizes), piece, copies)
        return found

    def _squeeze_as_before(self, op: Op, result: Value, old: Shape, new: Shape) -> None:
        """Gives a squeeze of unknown result a shape without the axes that were 1 at the old sizes.

        The op drops all axes of size 1, which is safe only if no changed one was or may become that.
        """
        for before, now in zip(old, new, strict=True):
            if before != now and (before == 1 or lowest(substituted(now, self._new_sizes)) <= 1):
                raise Stuck(op, "drops the axis whenever it has the size 1")
        kept = tuple(now for before, now in zip(old, new, strict=True) if before != 1)
        self._known[result.value_id] = self._known[result.value_id]._replace(shape=kept)

    def _followed(self, op: Op, result: Value) -> Shape | None:
        """The shape of the op's result if each axis that went through it unchanged goes on doing so."""
        if not (shapes := self._shapes(op, result)):
            return None
        old, new, made = shapes
        gained, inferred = len(made) - len(old), self._known[result.value_id].shape or made
        return tuple(
            new[k - gained] if k >= gained and old[k - gained] == before != new[k - gained] else now
            for k, (before, now) in enumerate(zip(made, inferred, strict=True))
        )

    def _follow(self, op: Op, result: Value, wanted: Shape | None = None) -> None:
        """Repairs the shape argument of an expand or resize, so that its result follows its operand or is `wanted`."""
        wanted = wanted or self._followed(op, result)
        if wanted and (wanted != self._known[result.value_id].shape or self._pins()):
            self.repairs.results[op.op_id] = wanted
            self._again(op)

    def _follow_in_resize(self, op: Op, result: Value) -> None:
        """Repairs a resize to a literal height and width, so that it follows the new sizes.

        A literal extent that an earlier tensor had was most likely taken from it. If that fails, it stays.
        """
        if not (wanted := self._followed(op, result)):
            return
        extent = (self._known[result.value_id].shape or wanted)[2:]
        if not any(map(names_in, extent)) and (candidates := self._extents.get(extent)):
            if op.kind != "resize":
                raise Doubt(op, f"has the literal size {list(extent)}, which may or may not be that of another tensor")
            # A resize to the size that its operand had anyway is as likely there to bring any input to that size.
            is_idle = self._old[self.data_use(op).value_id].dims[2:] == extent
            plausibilities = [Plausibility.LIKELY] * len(candidates)
            plausibilities.append(Plausibility.LIKELY if is_idle else Plausibility.UNLIKELY)
            choice = Choice(op, [(*wanted[:2], *each) for each in (*candidates, extent)], plausibilities)
            extent = choice.shapes[self._choose(extent, choice)][2:]
        if op.kind == "resize":
            self._follow(op, result, (*wanted[:2], *extent))

    def _note_extent(self, value_id: int) -> None:
        """Records what a tensor's old spatial sizes have become, for a later resize that has them as literals."""
        old, new = self._old[value_id].shape or (), self._tensor(value_id).shape or ()
        if len(old) == len(new) > 2 and any(map(self._changed, new[2:])) and not any(map(is_lost, new)):
            known = self._extents.setdefault(old[2:], [])
            if self.at_new_sizes(new[2:]) not in map(self.at_new_sizes, known):
                known.append(new[2:])

    def _leaves(self, op: Op) -> Iterator[Use]:
        """The op's operands, seen through the lists that they are packed in."""
        for use in self.uses.get(op.op_id, ()):
            yield from self._unpacked(use)

    def _unpacked(self, use: Use) -> Iterable[Use]:
        maker = self.maker(use.value_id)
        return self._leaves(maker) if maker and maker.category == "pack" else [use]

    def _repeat_an_operand(self, op: Op) -> bool:
        """Tries to lift the op's first pin by repeating an operand that is the same all along the pinned axis.

        Returns whether that worked.
        """
        pins = self._pins()
        relation, wanted, stated = pins[0]
        is_of_batch = op.kind == "bmm" and str(wanted) in self.independence.batches
        if op.family in ("convolution", "matmul", "normalization") and relation == "equals" and not is_of_batch:
            return False  # that is the size of a weight
        # What it writes in place must stay the tensor that later ops read.
        for use in (use for use in self._leaves(op) if not self._is_overwritten(op, use)):
            place = use.op_id, use.position
            shape = self.repairs.repeats.get(place) or self._tensor(use.value_id).shape or ()
            for axis in (
                k for k, dim in enumerate(shape) if dim == stated and self._constants.is_uniform(use.value_id, k)
            ):
                before = self.repairs.repeats.copy()
                is_broadcast = relation == "broadcasts with" and not self._own_expand(use)
                self.repairs.repeats[place] = (*shape[:axis], 1 if is_broadcast else wanted, *shape[axis + 1 :])
                self._redo(op, use)
                if not self._last.failure and len(self._pins()) < len(pins):
                    self._move_into_expand(use)
                    return True
                self.repairs.repeats = before
                self._redo(op, use)
        return False

    def _is_overwritten(self, op: Op, use: Use) -> bool:
        name = self.values[use.value_id].name
        return any(value.origin == "alias" and value.name == name for value in self.results[op.op_id])

    def _redo(self, op: Op, use: Use) -> None:
        self._again(self.ops[use.op_id])
        self._again(op)

    def _own_expand(self, use: Use) -> Op | None:
        """The expand that makes this operand, if nothing else reads its result."""
        maker = self.maker(use.value_id)
        is_expand = maker and maker.kind == "expand" and not self._is_tile(maker)
        return maker if is_expand and len(self._readers[use.value_id]) == 1 else None

    def _is_tile(self, op: Op) -> bool:
        """Whether an `expand` is Paddle's first version of that op, which is really a tile."""
        return "expand_times" in dict(self._attributes_of(op))

    def _move_into_expand(self, use: Use) -> None:
        """Has the operand's own expand give the new shape in place of a repeat, if it starts from a size of 1."""
        if maker := self._own_expand(use):
            shape = self.repairs.repeats[use.op_id, use.position]
            source = self._tensor(self.data_use(maker).value_id).shape
            if source is not None and all(a in (1, b) for a, b in zip(source[::-1], shape[::-1], strict=False)):
                self.repairs.results[maker.op_id] = self.repairs.repeats.pop((use.op_id, use.position))
                self._known[use.value_id] = self._known[use.value_id]._replace(shape=shape, data=None)

    def _extend_indices(self, op: Op, indices: Indices | None) -> None:
        """Records the repair that extends these indices to the new samples, and infers the ops on their path again."""
        if indices:
            if self._depth:
                raise Stuck(op, "picks samples by their old number, in a body that cannot be edited")
            place = indices.path[0].op_id, indices.path[0].position
            self.repairs.repeats[place], self.repairs.steps[place] = indices.shape, indices.step
            for use in indices.path:
                self._again(self.ops[use.op_id])

    def _require_working(self, op: Op) -> None:
        """Raises Stuck if the op, as repaired, fails or still demands a size that it would not get."""
        if self._last.failure:
            raise Stuck(op, self._last.failure)
        for _, wanted, stated in self._pins():
            if (now := substituted(wanted, self._new_sizes)) != stated:
                where = ", in a body that cannot be edited" * bool(self._depth)
                size = "another size" if is_lost(stated) else f"a size of {stated}"
                raise Stuck(op, f"needs {size}, and would get {now}{where}")
        for pair in (pair for pair in self._last.paired if all(map(self._changed, pair))):
            first, second = self.at_new_sizes(pair)
            was_equal = substituted(pair[0] - pair[1], self._old_sizes) == 0
            if was_equal and isinstance(first - second, int) and first != second:
                raise Stuck(op, f"needs {first} to equal {second}")


def _telling_shape(tensor: Tensor) -> Shape | None:
    """A tensor's shape or, for a list, the shape of the item with the most names."""
    shapes = [item.shape for item in tensor.items or [tensor]]
    return max(shapes, key=lambda shape: sum(len(names_in(dim)) for dim in shape or ()))
