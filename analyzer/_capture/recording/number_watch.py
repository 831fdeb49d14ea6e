"""Watches the numbers of a traced step, forward and backward, at the cost of one quick pass over each tensor."""

import math
from functools import partial
from typing import Any

from analyzer._capture.recording.calls import Symbol
from analyzer._capture.recording.tensors import TensorFacts
from analyzer._model.observations import Observed, Observer
from analyzer._model.rows import Op, Value

# The ops whose derivative is infinite somewhere. `_steep_kinds` in queries/runs has the cure for each.
STEEP_KINDS = frozenset({
    "sqrt", "rsqrt", "pow", "elementwise_pow", "log", "log2", "log10", "log1p", "logit", "divide", "reciprocal",
    "p_norm", "frobenius_norm", "norm", "dist", "acos", "asin", "acosh", "atanh", "atan2",
})  # fmt: skip


class NumberWatch:
    """Takes the norm of each tensor and gradient, which shows whether it is finite.

    It counts the numbers only of those that are not, and of what goes in and out of an op that may be to blame. Call
    each method where the framework's own ops go unrecorded.
    """

    def __init__(self, facts: TensorFacts) -> None:
        self.observer = Observer()
        self.event_id: int | None = None  # of the backward pass that is running
        self._facts = facts

    def see_tensor(self, value: Value, tensor: Any, op: Op | None = None) -> None:
        """Checks a tensor that has just been written or has entered the trace, and has its gradient checked later."""
        is_own = not isinstance(tensor, Symbol) or tensor.has_numbers_of_successor
        if (tensor := tensor.successor if isinstance(tensor, Symbol) else tensor) is None:
            return
        is_unset = op is not None and op.kind in ("empty", "empty_like")  # it holds whatever was in its memory
        if is_own and not is_unset and not math.isfinite(self._facts.norm(tensor) or 0):
            self._count(value, tensor)
        # Paddle 2.6's `grad` fails on a result of an op if a later result of that op has a hook, so only the first
        # gets one. The gradients that a `grad` event returns get none, as their places among results are unknown.
        is_first = op is not None and op.category != "event" and value.position == 0
        if is_first and not value.stop_gradient and self._facts.has_history(tensor):
            self._facts.watch_gradient(tensor, partial(self.see_gradient, value))

    def see_op(self, op: Op, operands: list[tuple[Value, Any]], results: list[tuple[Value, Any]]) -> None:
        """Counts the numbers of an op's tensors, if it may be where a result or a gradient stops being finite."""
        is_steep = op.kind in STEEP_KINDS and any(not value.stop_gradient for value, _ in results)
        has_no_nan_yet = not any(self._counted(value).nan_count for value, _ in operands)
        if is_steep or (has_no_nan_yet and not all(self.is_finite(value) for value, _ in results)):
            overwritten = {id(tensor) for _, tensor in results}
            for value, tensor in [*(pair for pair in operands if id(pair[1]) not in overwritten), *results]:
                if (value.value_id, None) not in self.observer.facts and not isinstance(tensor, Symbol):
                    self._count(value, tensor)

    def see_gradient(self, value: Value, gradient: Any) -> None:
        """Keeps the norm of a gradient that the running pass has computed, and its counts if it is not finite."""
        if self.event_id is None or (norm := self._facts.norm(gradient)) is None:
            return
        if not math.isfinite(norm):
            self._count(value, gradient, self.event_id)
        self.set_gradient_norm(value, self.event_id, norm)

    def set_gradient_norm(self, value: Value, event_id: int, norm: float) -> None:
        _, dtype, shape = value.type
        self.observer.facts.setdefault((value.value_id, event_id), Observed(dtype, shape)).norm = norm

    def is_finite(self, value: Value) -> bool:
        return self._counted(value).is_finite

    def _counted(self, value: Value) -> Observed:
        return self.observer.facts.get((value.value_id, None), _NOTHING_COUNTED)

    def _count(self, value: Value, tensor: Any, event_id: int | None = None) -> None:
        if (array := self._facts.to_array(tensor)) is not None:
            self.observer.see(value.value_id, array, self._facts.value_type(tensor).dtype, event_id)


_NOTHING_COUNTED = Observed(None, None)
