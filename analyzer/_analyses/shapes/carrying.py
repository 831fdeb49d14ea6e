"""Finds what carried an input's old size: reshape targets, expands and constant states.

It infers the program again with a name in place of each changed size, beside the shapes at the old sizes. Where an op
then loses the name, or demands that it be the old number, a literal is to blame. One that merely equals the old size
causes neither.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from analyzer._analyses.shapes import signatures
from analyzer._analyses.shapes.algebra import Dim, lowest, names_in, product, substituted
from analyzer._analyses.shapes.constants import Constants
from analyzer._analyses.shapes.engine import Engine, Inferred
from analyzer._analyses.shapes.mixing import Change, Mixing, Stuck, is_lost
from analyzer._analyses.shapes.node import Demand, Shape, Tensor
from analyzer._analyses.shapes.numbering import Indices, Numbering
from analyzer._analyses.shapes.regrouping import Grouping, Parts, groupings
from analyzer._analyses.shapes.signatures import Outcome
from analyzer._analyses.shapes.unknowns import Unknowns
from analyzer._model.rows import Op, Use, Value

_MOST_TRIES = 64
_REGROUPING = {"reshape", "flatten", "squeeze", "unsqueeze"}
Place = TypeVar("Place")


@dataclass
class Repairs:
    results: dict[int, Shape] = field(default_factory=dict)  # by op: what its shape argument must make
    # By op and position: an operand that is the same all along some axes, with its new shape.
    repeats: dict[tuple[int, int], Shape] = field(default_factory=dict)
    # Those of them that index the samples: what each next sample adds to the first one's indices.
    steps: dict[tuple[int, int], Shape] = field(default_factory=dict)

    def at(self, sizes: Mapping[str, Dim]) -> "Repairs":
        def sized(shapes: dict[Place, Shape]) -> dict[Place, Shape]:
            return {place: tuple(substituted(dim, sizes) for dim in shape) for place, shape in shapes.items()}

        return Repairs(sized(self.results), sized(self.repeats), sized(self.steps))


class Repaired(Engine):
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
        roles = signatures.signature(op.dialect, op.op_type, op.kind, op.family).roles
        return next((use for use in self.uses[op.op_id] if roles.get(use.slot) == "x"), self.uses[op.op_id][0])


def repair(
    old: Engine, inputs: Mapping[int, Shape], changes: Mapping[str, Change], constants: Constants
) -> "Repairing":
    """`inputs` have the names of the changes. Raises Stuck, at the furthest op that any try reached."""
    choices: dict[object, int] = {}
    failures = []
    for _ in range(_MOST_TRIES):
        engine = Repairing(old, inputs, changes, constants, choices)
        try:
            engine.run()
        except Stuck as stuck:
            failures.append(stuck)
        else:
            return engine
        while choices and (last := next(reversed(choices))) and choices[last] + 1 >= engine.options.get(last, 0):
            del choices[last]
        if not choices:
            break
        choices[last] += 1
    raise max(failures, key=lambda stuck: stuck.op.op_id)


class Repairing(Repaired):
    def __init__(
        self,
        old: Engine,
        inputs: Mapping[int, Shape],
        changes: Mapping[str, Change],
        constants: Constants,
        choices: dict[object, int],
    ) -> None:
        super().__init__(old, inputs, Repairs())
        self._old, self._changes, self._constants = old.found.tensors, changes, constants
        # Layers repeat, so like reshapes share one choice among their groupings.
        self._choices, self.options = choices, dict[object, int]()
        self._parts: dict[int, Parts] = {}
        self._last = Outcome([], [])
        self._new_sizes = {name: change.new for name, change in changes.items()}
        self._old_sizes = {name: change.old for name, change in changes.items()}
        self._extents: dict[Shape, Shape] = {}  # the new height and width, by the old ones
        for value_id in inputs:
            self._note_extent(value_id)
        self.mixing, self.unknowns = Mixing(changes), Unknowns(self, self._tensor, changes)
        self._numbering = Numbering(self, lambda value_id: self._tensor(value_id).shape or (), self.mixing, constants)
        self._readers = Counter(use.value_id for use in self.graph.uses)
        self._readers.update(output.value_id for output in self.graph.outputs)

    def run(self) -> Inferred:
        found = super().run()
        for op_id, _ in self._numbering.unproven:
            raise Stuck(self.ops[op_id], "adds a number to each old sample")
        return found

    def _note(self, op: Op, operands: signatures.Operands, outcome: Outcome) -> None:
        self._last = outcome

    def _compute(self, op: Op, results: list[Value]) -> None:
        self._again(op)
        if not results or op.op_id not in self.uses or self._runs == 0:  # a loop is run again once its shapes are known
            return
        parts = {dim: own for use in self.uses[op.op_id] for dim, own in self._parts.get(use.value_id, {}).items()}
        if not self._depth:
            if op.kind in _REGROUPING:
                parts = dict(self._regroup(op, results[0]))
            elif op.kind == "expand" and not self._is_tile(op):
                self._follow(op, results[0])
            elif op.family == "resize" and op.kind != "grid_sample":
                self._follow_in_resize(op, results[0])
            elif op.kind in ("slice", "strided_slice"):
                self._require_whole_slices(op, results[0])
        self._count_on(op, self._numbering.see(op, self._last.indexed, parts))
        while not self._depth and self._pins() and self._repeat_an_operand(op):
            pass
        if pins := self._pins():
            self._count_on(op, self._numbering.count_on(op, pins[0].a))
        self._parts.update((value.value_id, parts) for value in results)
        self._require_working(op)
        self._note_extent(results[0].value_id)
        read = {use.value_id: self._tensor(use.value_id).shape for use in self._leaves(op)}
        made = {value.value_id: _telling_shape(self._known[value.value_id]) for value in results}
        self.unknowns.see(op, self._last, list(read), made)
        self.mixing.see(op, self._last.along, read, made)

    def _again(self, op: Op) -> None:
        self._last = Outcome([], [])
        super()._compute(op, [value for value in self.results.get(op.op_id, ()) if value.origin == "result"])

    def _changed(self, dim: Dim) -> set[str]:
        return {name.text for name in names_in(dim)} & self._changes.keys()

    def _pins(self) -> list[Demand]:
        """The demands that a changed size be what it cannot follow."""
        olds = self._old_sizes
        paired = [("equals", a, b) for a, b in self._last.paired if substituted(a, olds) == substituted(b, olds)]
        return [
            Demand(relation, *((a, b) if self._changed(a) else (b, a)))
            for relation, a, b in (*map(Demand._make, paired), *self._last.demands)
            if relation != "is at most" and bool(self._changed(a)) != bool(self._changed(b))
        ]

    def _shapes(self, op: Op, result: Value) -> tuple[Shape, Shape, Shape] | None:
        """Its operand before and now, and its result before, if the operand has changed."""
        value_id = self.data_use(op).value_id
        old, new, made = self._old[value_id].shape, self._tensor(value_id).shape, self._old[result.value_id].shape
        if old is None or made is None or new is None or value_id in self.unknowns.values:
            return None
        new = tuple(now if self._changed(now) else before for before, now in zip(old, new, strict=True))
        return None if old == new else (old, new, made)

    def _regroup(self, op: Op, result: Value) -> Parts:
        if not (shapes := self._shapes(op, result)):
            return {}
        old, new, made = shapes
        own = None if self._pins() or not self._last.results else self._known[result.value_id].shape
        target = self._last.reshaped[1] if self._last.reshaped else []
        parts, free = self._parts.get(self.data_use(op).value_id, {}), target.index(-1) if -1 in target else None
        found: list[Grouping] = list(groupings(old, new, parts, made, free))
        is_computed = any(map(self._changed, target))
        if op.kind != "reshape" or not found or (is_computed and own):
            if op.kind == "squeeze" and own is None:
                self._squeeze_as_before(op, result, old, new)
            return next((grouping.parts for grouping in found if grouping.shape == own), {})
        self.options[shapes] = len(found)
        chosen = found[min(self._choices.setdefault(shapes, 0), len(found) - 1)]
        if chosen.shape != own:
            self.repairs.results[op.op_id] = chosen.shape
            self._again(op)
        return chosen.parts

    def _squeeze_as_before(self, op: Op, result: Value, old: Shape, new: Shape) -> None:
        """It drops all axes of size 1, which is safe only if no changed one was or may become that."""
        for before, now in zip(old, new, strict=True):
            if before != now and (before == 1 or lowest(substituted(now, self._new_sizes)) <= 1):
                raise Stuck(op, "drops the axis whenever it has the size 1")
        kept = tuple(now for before, now in zip(old, new, strict=True) if before != 1)
        self._known[result.value_id] = self._known[result.value_id]._replace(shape=kept)

    def _followed(self, op: Op, result: Value) -> Shape | None:
        """Its result, if an axis that went through unchanged goes on doing so."""
        if not (shapes := self._shapes(op, result)):
            return None
        old, new, made = shapes
        gained, own = len(made) - len(old), self._known[result.value_id].shape or made
        return tuple(
            new[k - gained] if k >= gained and old[k - gained] == before != new[k - gained] else now
            for k, (before, now) in enumerate(zip(made, own, strict=True))
        )

    def _follow(self, op: Op, result: Value, wanted: Shape | None = None) -> None:
        wanted = wanted or self._followed(op, result)
        if wanted and (wanted != self._known[result.value_id].shape or self._pins()):
            self.repairs.results[op.op_id] = wanted
            self._again(op)

    def _follow_in_resize(self, op: Op, result: Value) -> None:
        """A literal extent that an earlier tensor had was most likely taken from it. If that fails, it stays."""
        if not (wanted := self._followed(op, result)):
            return
        extent = (self._known[result.value_id].shape or wanted)[2:]
        if not any(map(names_in, extent)) and (now := self._extents.get(extent)):
            if op.kind != "resize":
                raise Stuck(op, f"has the literal size {list(extent)}, which may or may not be that of another tensor")
            self.options[extent] = 2
            extent = extent if self._choices.setdefault(extent, 0) else now
        if op.kind == "resize":
            self._follow(op, result, (*wanted[:2], *extent))

    def _note_extent(self, value_id: int) -> None:
        old, new = self._old[value_id].shape or (), self._tensor(value_id).shape or ()
        if len(old) == len(new) > 2 and any(map(self._changed, new[2:])) and not any(map(is_lost, new)):
            self._extents[old[2:]] = new[2:]

    def _leaves(self, op: Op) -> Iterator[Use]:
        """Its operands, seen through the lists that they are packed in."""
        for use in self.uses.get(op.op_id, ()):
            maker = self.maker(use.value_id)
            yield from self._leaves(maker) if maker and maker.category == "pack" else [use]

    def _repeat_an_operand(self, op: Op) -> bool:
        pins = self._pins()
        relation, wanted, stated = pins[0]
        is_of_batch = op.kind == "bmm" and str(wanted) in self.mixing.batches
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
        """One that makes the operand for this op alone."""
        maker = self.maker(use.value_id)
        is_expand = maker and maker.kind == "expand" and not self._is_tile(maker)
        return maker if is_expand and self._readers[use.value_id] == 1 else None

    def _is_tile(self, op: Op) -> bool:
        """Paddle's first `expand` was one."""
        return "expand_times" in dict(self._attributes_of(op))

    def _move_into_expand(self, use: Use) -> None:
        """If it starts from a size of 1."""
        if maker := self._own_expand(use):
            shape = self.repairs.repeats[use.op_id, use.position]
            source = self._tensor(self.data_use(maker).value_id).shape
            if source is not None and all(a in (1, b) for a, b in zip(source[::-1], shape[::-1], strict=False)):
                self.repairs.results[maker.op_id] = self.repairs.repeats.pop((use.op_id, use.position))
                self._known[use.value_id] = self._known[use.value_id]._replace(shape=shape, data=None)

    def _count_on(self, op: Op, indices: Indices | None) -> None:
        if indices:
            if self._depth:
                raise Stuck(op, "picks samples by their old number, in a body that cannot be edited")
            place = indices.path[0].op_id, indices.path[0].position
            self.repairs.repeats[place], self.repairs.steps[place] = indices.shape, indices.step
            for use in indices.path:
                self._again(self.ops[use.op_id])

    def _require_working(self, op: Op) -> None:
        if self._last.failure:
            raise Stuck(op, self._last.failure)
        for _, wanted, stated in self._pins():
            if (now := substituted(wanted, self._new_sizes)) != stated:
                where = ", in a body that cannot be edited" * bool(self._depth)
                size = "another size" if is_lost(stated) else f"a size of {stated}"
                raise Stuck(op, f"needs {size}, and would get {now}{where}")

    def _require_whole_slices(self, op: Op, result: Value) -> None:
        """A slice that ends at the old size took all there was, and would now drop the rest."""
        if not (shapes := self._shapes(op, result)) or len(now := self._known[result.value_id].shape or ()) != len(
            shapes[0]
        ):
            return
        sizes, larger = self._new_sizes, {name: old + 1 for name, old in self._old_sizes.items()}
        for old, new, made, taken in zip(*shapes, now, strict=True):
            if old == made == substituted(taken, larger) and substituted(taken, sizes) != substituted(new, sizes):
                raise Stuck(op, f"ends at the old size of {old}, and would drop the rest")


def _telling_shape(tensor: Tensor) -> Shape | None:
    """Of a list, that of the item with the most names."""
    shapes = [item.shape for item in tensor.items or [tensor]]
    return max(shapes, key=lambda shape: sum(len(names_in(dim)) for dim in shape or ()))
