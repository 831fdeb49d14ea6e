"""What the checks of literals know about a repaired program: its changed sizes, and where each value comes from."""

from collections import defaultdict
from typing import NamedTuple

from analyzer._analyses.shapes.algebra import Dim, names_in, product, substituted
from analyzer._analyses.shapes.node import Tensor
from analyzer._edit.new_sizes.batch_independence import READ_ONLY_SHAPES
from analyzer._edit.new_sizes.op_records import Step
from analyzer._edit.new_sizes.size_repairs import RepairAttempt, Request

# Their results grow with the length of the axis, so a number beside them is probably that length.
_TOTALS = {"sum", "cumsum", "reduce_l1", "reduce_l2", "reduce_sum_square", "reduce_log_sum", "logsumexp", "p_norm"}


class Reduction(NamedTuple):
    """How a value follows from a reduction along a changed axis."""

    sizes: frozenset[int] = frozenset()  # the old sizes of what was reduced
    is_total: bool = False  # it grows with the length of the axis, as a sum does
    is_direct: bool = False  # only arithmetic lies between, and no layer


class Facts:
    """Indexes a repaired program for the checks of literals: each value's maker, readers and earlier reductions."""

    def __init__(self, request: Request, repaired: RepairAttempt) -> None:
        self.repaired, self.steps, self.constants = repaired, repaired.steps, request.constants
        # By the name of each changed dimension:
        self.old_sizes = {name: change.old for name, change in request.changes.items()}
        self.batches = {name for name in repaired.independence.batches if request.changes[name].is_leading}
        self.lengths = request.changes.keys() - self.batches
        # By value:
        self.makers = {value_id: step for step in self.steps for value_id in step.results}
        self.readers: dict[int, list[Step]] = defaultdict(list)
        self.fixed = {parameter.value_id for parameter in repaired.graph.parameters}  # no input sets their elements
        self.reductions: dict[int, Reduction] = {}
        for step in self.steps:
            for operand in step.operands:
                self.readers[operand.value_id].append(step)
            if self._has_fixed_results(step):
                self.fixed.update(step.results)
            reduction = self.reduction_of(step)
            # Past a layer, a result that has a changed length again is like any other tensor of the model.
            if reduction.is_direct or (reduction.sizes and not self.changed(*step.shape) & self.lengths):
                self.reductions |= dict.fromkeys(step.results, reduction)

    def changed(self, *dims: Dim) -> set[str]:
        """The names of the changed dimensions in these."""
        return {name.text for dim in dims for name in names_in(dim)} & self.old_sizes.keys()

    def old(self, *dims: Dim) -> list[int]:
        """The old sizes of those `dims` that have changed. An open dimension beside the changed one counts as 1."""
        sizes = (substituted(dim, self.old_sizes) for dim in dims if self.changed(dim))
        at_one = (substituted(size, dict.fromkeys((name.text for name in names_in(size)), 1)) for size in sizes)
        return [size for size in at_one if isinstance(size, int) and size > 0]

    def old_lengths(self, step: Step) -> set[int]:
        """The changed lengths of the inputs and of the op's operands, and the areas that the latter span."""
        sizes = {self.old_sizes[name] for name in self.lengths}
        for operand in step.operands:
            dims = [dim for dim in operand.tensor.shape or () if self.changed(dim) & self.lengths]
            sizes.update(self.old(*dims, product(dims)))
        return sizes

    def reduction_of(self, step: Step) -> Reduction:
        """What was reduced on the way to the op's result, by the op itself too."""
        family, kind, sources = step.op.family, step.op.kind, [operand.value_id for operand in step.data_operands]
        inherited = [self.reductions[value_id] for value_id in sources if value_id in self.reductions]
        sizes = frozenset(size for reduction in inherited for size in reduction.sizes)
        if reduced := self.old(*self._reduced_axes(step)):
            count = product(reduced)
            assert isinstance(count, int)
            return Reduction(sizes | {*reduced, count, *(count * size for size in sizes)}, kind in _TOTALS, True)
        others = [value_id for value_id in sources if value_id not in self.reductions]
        is_arithmetic = family in ("elementwise", "layout", "indexing", "reduction", "dropout")
        if not is_arithmetic or not self.fixed.issuperset(others):
            return Reduction(sizes)
        is_ratio = kind == "divide" and not others  # a sum that is divided by another no longer grows
        is_total = any(reduction.is_total for reduction in inherited) and not is_ratio
        return Reduction(sizes, is_total, any(reduction.is_direct for reduction in inherited))

    def _reduced_axes(self, step: Step) -> list[Dim]:
        if step.op.family == "pooling":
            kept = self.changed(*step.shape)
            return [dim for dim in step.data_operands[0].tensor.shape or () if self.changed(dim) - kept]
        reduces = step.op.family in ("reduction", "matmul", "einsum") or step.op.kind in ("cumsum", "topk", "argsort")
        return list(step.outcome.along) if reduces else []

    def _has_fixed_results(self, step: Step) -> bool:
        """Whether no input affects the elements of the op's results."""
        if step.op.kind in READ_ONLY_SHAPES:
            return all(map(_has_only_numbers, step.results.values()))
        return all(operand.value_id in self.fixed for operand in step.data_operands)


def _has_only_numbers(tensor: Tensor) -> bool:
    return tensor.data is not None and all(isinstance(element, int | float) for element in tensor.data)
