"""Makes an edit of each stage: its ops, and what it takes from earlier stages and hands to later ones."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cached_property

from analyzer._analyses.pruning.stages import Stage
from analyzer._analyses.shapes.algebra import Expr, names_in
from analyzer._analyses.shapes.engine_runs import loose_names
from analyzer._edit.size_ops import sizes_vector
from analyzer._model.edit import Edit
from analyzer._model.errors import OpgraphError
from analyzer._model.rows import Use
from analyzer._saving.original import Original


def edits_of(original: Original, stages: Sequence[Stage]) -> list[Edit]:
    wiring = _Wiring(original, [original.keeping(stage.nodes) for stage in stages])
    for number, stage in enumerate(stages):
        wiring.connect(number, stage)
    wiring.place_outputs()
    for number in range(len(stages)):
        wiring.set_ends(number)
    return wiring.edits


class _Wiring:
    """Connects the stages of a split, by working out the inputs and outputs of each one's edit."""

    def __init__(self, original: Original, edits: list[Edit]) -> None:
        self._original, self._graph, self.edits = original, original.graph, edits
        self._reads: list[set[int]] = [set() for _ in edits]  # the values that each stage is fed
        self._makers: dict[int, int] = {}  # the stage that gives each value which is passed on or is an output
        self._uses: dict[int, list[Use]] = defaultdict(list)
        for use in self._graph.uses:
            self._uses[use.value_id].append(use)

    def connect(self, number: int, stage: Stage) -> None:
        """Gives a stage what it needs from elsewhere: first whole tensors, and then the shapes of others."""
        ids = self._original.ids
        for need in stage.needs:
            if need.shape_op_id is None:
                self._feed(number, ids.graph_value(need.value_id), need.stage)
        for need in stage.needs:
            if need.shape_op_id is not None and ids.graph_value(need.value_id) not in self._reads[number]:
                self._give_shape(number, ids.graph_value(need.value_id), need.stage, ids.graph_op(need.shape_op_id))

    def _feed(self, number: int, value_id: int, maker: int | None) -> None:
        self._reads[number].add(value_id)
        if maker is not None:
            self._makers[value_id] = maker

    def _give_shape(self, number: int, value_id: int, maker: int | None, op_id: int) -> None:
        """Gives a stage the shape of a value of which it needs nothing else.

        The shape is worked out from what the stage reads anyway, or else is passed to it.
        """
        edit, shape_id = self.edits[number], self._original.engine.results[op_id][0].value_id
        if not self._restate(edit, shape_id, self._reads[number]):
            if maker is None:
                self._feed(number, value_id, None)
                return
            self._feed(number, shape_id, maker)
            self.edits[maker].ops.add(op_id)
            self.edits[maker].values.add(shape_id)
        edit.ops.remove(op_id)
        edit.values.remove(shape_id)

    def _restate(self, edit: Edit, shape_id: int, at_hand: Collection[int]) -> bool:
        """Rewrites the stage's readers of a shape to compute it from the tensors at hand. Returns whether it could."""
        graph, tensors, dtype = self._graph, self._original.engine.found.tensors, self._original.writer.size_dtype
        shape, uses = tensors[shape_id], [use for use in self._uses[shape_id] if use.op_id in edit.ops]
        readers = [graph.ops[use.op_id] for use in uses]
        if (
            any(op.block_id or op.category not in ("compute", "pack") for op in readers)
            or shape_id in self._read_without_a_use
            or shape.dtype != dtype
            or len(shape.shape or ()) != 1
            or None in (shape.data or [None])
            or any(
                name.text in self._loose for dim in shape.data or () if isinstance(dim, Expr) for name in names_in(dim)
            )
        ):
            return False
        earlier = (graph.ssa_values[id_] for id_ in sorted(at_hand))
        shapes = {
            value.value_id: tensors[value.value_id].shape or ()
            for value in earlier
            if (value.op_id or 0) < min(op.op_id for op in readers) and not value.version
        }
        if vector := sizes_vector(shape.data or (), shapes, dtype):
            edit.operands |= {(use.op_id, use.position): vector for use in uses}
        return bool(vector)

    @cached_property
    def _read_without_a_use(self) -> set[int]:
        graph = self._graph
        return {flow.source_id for flow in graph.flows} | {
            row.value_id for rows in (graph.implicit_uses, graph.outputs) for row in rows
        }

    @cached_property
    def _loose(self) -> set[str]:
        return loose_names(self._graph)

    def place_outputs(self) -> None:
        """Assigns the program's outputs to stages. One that no stage computes, such as an input, goes to the last."""
        for end in (end for end in self._graph.outputs if end.value_id not in self._makers):
            holders = [number for number, edit in enumerate(self.edits) if end.value_id in edit.values]
            self._makers[end.value_id] = holders[-1] if holders else len(self.edits) - 1
            if not holders:
                self._reads[-1].add(end.value_id)

    def set_ends(self, number: int) -> None:
        """Sets a stage's inputs and outputs, once all stages are connected."""
        edit, read, end = self.edits[number], self._reads[number], self._original.end
        inputs = {fed.value_id: fed.name for fed in self._graph.inputs}
        outputs = {fetched.value_id: fetched.name for fetched in reversed(self._graph.outputs)}
        edit.inputs = [end(id_, inputs.get(id_)) for id_ in sorted(read, key=lambda id_: (id_ in inputs, id_))]
        edit.values |= read & inputs.keys()
        edit.ops |= {
            stage_input.value.op_id
            for stage_input in edit.inputs
            if stage_input.name and stage_input.value.op_id is not None
        }
        in_order = dict.fromkeys([*(fetched.value_id for fetched in self._graph.outputs), *sorted(self._makers)])
        edit.outputs = [end(id_, outputs.get(id_)) for id_ in in_order if self._makers[id_] == number]
        if not edit.outputs and not read:
            raise OpgraphError(f"stage {number} would only have side effects, and a model needs an output.")
        # One that only has side effects hands an input on.
        edit.outputs = edit.outputs or [end(min(read))]
