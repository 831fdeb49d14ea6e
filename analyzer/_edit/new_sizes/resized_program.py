"""Gives a program's inputs other sizes, and rewrites what carried the old ones."""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from analyzer._analyses.shapes import algebra, limits
from analyzer._analyses.shapes.algebra import Dim, Expr
from analyzer._analyses.shapes.engine import Engine
from analyzer._analyses.shapes.engine_runs import inferred
from analyzer._analyses.shapes.input_shapes import bind, require_used
from analyzer._analyses.shapes.node import Demand, Shape
from analyzer._edit.changes import Changes
from analyzer._edit.new_sizes import kept_literals, literals
from analyzer._edit.new_sizes.batch_independence import Doubt, SizeChange, Stuck
from analyzer._edit.new_sizes.reshape_targets import Parts
from analyzer._edit.new_sizes.sample_constants import Constants
from analyzer._edit.new_sizes.size_repairs import RepairAttempt, RepairedEngine, Request, repair
from analyzer._edit.size_ops import constant, sizes_vector
from analyzer._model.edit import Inserted
from analyzer._model.errors import OpgraphError
from analyzer._model.rows import Op, ValueType
from analyzer._model.sizes import Sizes
from analyzer._model.text import first_few
from analyzer._saving.original import Original, declared


class Resized(NamedTuple):
    """How a program's sizes were changed, as far as a comparison with the original needs to know."""

    old: Mapping[int, Shape]  # by input, the sizes at which the original runs
    followed: Mapping[int, Shape | None]  # by input and output, with a name for each change
    changes: Mapping[str, SizeChange]
    new: Mapping[int, Shape]
    parts: Mapping[int, Parts] = {}  # by output, where the changed sizes lie within its axes
    demands: Sequence[Demand] = ()  # what the result asks of the dimensions that it leaves open


def resize(original: Original, changes: Changes, sizes: Sizes, kept: Collection[int], cause: str) -> Resized:
    """Adds the new sizes and their repairs to `changes`. The literals of the `kept` ops stay as they are.

    If `changes` has a `thawing_rule`, it also thaws the dimensions that an input declares open but that literals pin
    to one size: it rewrites those literals to follow the input. `cause` labels the rows that tell the user of each
    change.
    """
    graph, thaws = original.graph, bool(changes.thawing_rule)
    stated, wanted = bind(Sizes(), graph).shapes, bind(sizes, graph)
    require_used(sizes, wanted.used, [graph])
    # Each round finds only the first dimensions that are pinned, so inference runs again with their sizes put in.
    pinned: dict[str, int] = {}
    while more := limits.only_sizes(inferred(graph, bind(Sizes({}, pinned), graph))):
        pinned |= more
    if thaws and not pinned:
        raise OpgraphError("the size at which the model runs cannot be told from its literals, so it cannot be opened.")
    # `probe` has a name in place of each changed size, so that inference shows where a literal holds the old number.
    old, probe, found, renamed = _compared(stated, wanted.shapes, pinned, thaws)
    before = Engine(graph, old)
    before.run()
    request = Request(before, probe, found, Constants(before, lambda: original.weights), kept)
    try:
        followed = repair(request)
    except Doubt as doubt:
        raise kept_literals.refusal(original, [doubt]) from None
    except Stuck as stuck:
        raise OpgraphError(f"those sizes cannot work: {original.place(stuck.op)}, {stuck.problem}.") from None
    after = RepairedEngine(
        before, wanted.shapes, followed.repairs.at(renamed | {name: c.new for name, c in found.items()})
    )
    for op, _, failure in after.run().failures[:1]:
        raise OpgraphError(f"those sizes cannot work: {original.place(op)}, {failure}.")
    if found and (doubts := literals.doubts(request, followed)):
        raise kept_literals.refusal(original, doubts)
    found = _noted(changes, followed, found)
    for end in graph.inputs:
        if (new := wanted.shapes.get(end.value_id)) != stated.get(end.value_id):
            changes.note("resize", end.name, f"{list(stated.get(end.value_id, '?'))} becomes {list(new or ())}", cause)
    batches = {change.old for change in found.values() if change.is_batch}
    if left := [
        end.name
        for end in graph.inputs
        if (input_shape := wanted.shapes.get(end.value_id)) and len(input_shape) > 1 and input_shape[0] in batches
    ]:
        changes.notes.append(
            f"Still at the old batch, and so shared by all samples: {first_few(left)}. Give --input for each."
        )
    _rewrite(original, changes, before, after, cause)
    _retype(original, changes, after)
    ends = [end.value_id for end in graph.inputs] + [end.value_id for end in graph.outputs]
    shapes = {id_: followed.found.tensors[id_].shape for id_ in ends}
    parts = {id_: followed.parts.get(id_, {}) for id_ in ends}
    return Resized(old, shapes, found, wanted.shapes, parts, [demand for _, _, demand in after.found.demands])


def _noted(changes: Changes, followed: RepairAttempt, changed: Mapping[str, SizeChange]) -> dict[str, SizeChange]:
    """Adds notes for the user on what the repair has learnt, and returns `changed` with `is_batch` corrected."""
    original, graph, found = changes.original, changes.original.graph, dict(changed)
    for name, op in followed.independence.lengths.items():
        found[name] = found[name]._replace(is_batch=False)
        changes.notes.append(f"{found[name].new} is taken for a length, since {original.place(op)}, works along it.")
    for name, op in followed.independence.summaries.items():
        if found[name].is_batch:
            changes.notes.append(f"{original.place(op)}, gives one result for all of {found[name].new}.")
    if unsure := followed.unknown_ops.first_reader:
        changes.notes.append(
            f"From {original.place(unsure)}, on, some shapes are unknown. Check the result with --verify."
        )
    if any(op.kind.startswith("dynamic_quantize") for op in graph.ops) and any(c.is_batch for c in found.values()):
        changes.notes.append("Dynamic quantization takes one scale for a whole batch, so a sample's rounding differs.")
    return found


def _compared(
    stated: Mapping[int, Shape], wanted: Mapping[int, Shape], pinned: Mapping[str, int], thaws: bool
) -> tuple[dict[int, Shape], dict[int, Shape], dict[str, SizeChange], dict[str, Dim]]:
    """Compares the inputs' stated shapes with the wanted ones. `pinned` has the open dimensions that allow one size.

    Returns the old shapes, the same with a name for each size that was a number and changes, the change for each such
    name, and what becomes of the dimensions that were open.
    """
    old, probe, changes, renamed = {}, {}, dict[str, SizeChange](), dict[str, Dim]()
    for value_id, shape in wanted.items():
        pairs: list[tuple[Dim, Dim]] = []
        for axis, (before, now) in enumerate(zip(stated.get(value_id, shape), shape, strict=True)):
            if isinstance(before, Expr) and str(before) in pinned and (thaws or before != now):
                before = pinned[str(before)]
            if isinstance(before, int) and before != now:
                name = (
                    f"{now}_from_{before}"
                    if isinstance(now, int) or changes.get(str(now), (before,))[0] != before
                    else str(now)
                )
                is_leading = (axis == 0 and len(shape) > 1) or (name in changes and changes[name].is_leading)
                changes[name] = SizeChange(before, now, is_leading or before == 1, is_leading)
                pairs.append((before, algebra.name(name)))
            else:
                renamed |= {str(before): now} if before != now else {}
                pairs.append((before, before))
        old[value_id], probe[value_id] = (tuple(pair[k] for pair in pairs) for k in (0, 1))
    return old, probe, changes, renamed


def _rewrite(original: Original, changes: Changes, before: Engine, after: RepairedEngine, cause: str) -> None:
    """Turns the repairs into new arguments and operands of the edit, with a row for the user about each."""
    graph, tensors, dtype = original.graph, after.found.tensors, original.writer.size_dtype

    def vector(op: Op, dims: list[Dim]) -> Inserted:
        """Makes an operand for `op` that holds `dims`. Open ones are read from an input or an earlier result."""
        is_fixed = not any(map(algebra.names_in, dims))
        earlier = (
            ()
            if is_fixed
            else (v for v in graph.ssa_values if not v.block_id and not v.version and (v.op_id or -1) < op.op_id)
        )
        fed = {end.value_id: tensors[end.value_id].shape or () for end in graph.inputs}
        made = sizes_vector(
            dims, fed | {v.value_id: tensors[v.value_id].shape or () for v in earlier if v.origin == "result"}, dtype
        )
        if made is None:
            raise OpgraphError(
                f"those sizes cannot work: {original.place(op)}, needs {dims}, which no earlier tensor has."
            )
        return made

    for op_id, shape in after.repairs.results.items():
        op, result_id = graph.ops[op_id], after.results[op_id][0].value_id
        operand = tensors[after.data_use(op).value_id].dims
        target = (
            _reshape_target(shape, () if _attribute(original, op, "allowzero") else operand)
            if op.kind == "reshape"
            else [shape[axis] for axis in _attribute(original, op, "axes") or range(len(shape))]
        )
        changes.edit.arguments[op_id] = {"sizes" if op.kind == "resize" else "shape": vector(op, target)}
        changes.note(
            "rewrite", original.place(op), f"{list(before.found.tensors[result_id].dims)} becomes {list(shape)}", cause
        )
    # These operands are the same all along the axes that change, so their first slice can be expanded to the new shape.
    # One with a step holds indices of samples, and each further sample adds that step to the first one's.
    for (op_id, position), shape in after.repairs.repeats.items():
        op, value_id = graph.ops[op_id], next(use.value_id for use in after.uses[op_id] if use.position == position)
        old, own_dtype, made = tensors[value_id].dims, tensors[value_id].dtype, list[int | Inserted]([value_id])
        sizes = [dim if isinstance(dim, int) else -1 for dim in old]
        for axis in (k for k, dim in enumerate(old) if dim not in (1, shape[k])):
            sizes[axis] = 1
            made.append(
                Inserted(
                    "gather", ValueType("tensor", own_dtype, tuple(sizes)), (made[-1], constant([0], dtype)), (axis,)
                )
            )
        type_ = ValueType("tensor", own_dtype, tuple(dim if isinstance(dim, int) else -1 for dim in shape))
        if step := after.repairs.steps.get((op_id, position)):
            numbers = Inserted("range", type_, (vector(op, [shape[0], *[1] * (len(shape) - 1)]),))
            made.append(
                Inserted("add", type_, (made[-1], Inserted("multiply", type_, (numbers, vector(op, list(step))))))
            )
        elif any(size not in (-1, dim) for size, dim in zip(sizes, shape, strict=True)):
            made.append(Inserted("expand", type_, (made[-1], vector(op, list(shape)))))
        changes.edit.operands[op_id, position] = made[-1]
        changes.note("repeat", original.place(op), f"its operand of {list(old)} becomes {list(shape)}", cause)


def _attribute(original: Original, op: Op, name: str) -> Any:
    rows = (row for row in original.graph.attribute_sets if row.attribute_set_id == op.attribute_set_id)
    return next((json.loads(row.value) for row in rows if row.name == name), None)


def _reshape_target(shape: Shape, operand: Shape) -> list[Dim]:
    """The target that reshapes `operand` to `shape`.

    It has 0 and -1 where they serve, since a literal needs no further op.
    """
    target: list[Dim] = [
        0 if isinstance(dim, Expr) and operand[k : k + 1] == (dim,) else dim for k, dim in enumerate(shape)
    ]
    if left := [k for k, dim in enumerate(target) if isinstance(dim, Expr)]:
        target[max(left, key=lambda k: len(str(target[k])))] = -1
    return target


def _retype(original: Original, changes: Changes, after: RepairedEngine) -> None:
    """Declares a new type for each value whose shape is no longer what the file declares.

    What is unknown now is declared open.
    """
    before = original.engine.found.tensors
    for value in original.graph.ssa_values:
        now, was = after.found.tensors[value.value_id], before[value.value_id]
        if now.shape is None and now.items is None:
            if value.type.shape is not None and value.type.kind == "tensor":
                changes.edit.types[value.value_id] = declared(now)._replace(dims=(None,) * len(value.type.shape))
        elif declared(now) != declared(was) or any(
            a >= 0 and a != b for a, b in zip(value.type.shape or (), now.shape or (), strict=False)
        ):
            changes.edit.types[value.value_id] = declared(now)
