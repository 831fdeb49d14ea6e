"""Records the events of a training step, such as `backward` and optimizer steps, and what they did to gradients."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, NamedTuple

from analyzer._capture.recording.calls import Slots
from analyzer._capture.recording.number_watch import NumberWatch
from analyzer._capture.recording.recorder import Recorder
from analyzer._capture.recording.tensors import Tracked
from analyzer._model.rows import Op, Output, Value

# Rows of the tables in schema/steps.py and of `_run_tensors`, with the ids of the recorder's graph.
Observations = dict[str, list[dict[str, Any]]]


class _Gradient(NamedTuple):
    """What one backward pass or optimizer step did to one tensor: a row of `observed_gradients`."""

    op: Op
    tracked: Tracked
    has_gradient: bool
    gradient_norm: float | None = None
    was_clear: bool | None = None
    is_changed: bool | None = None


@dataclass(slots=True)
class Standing:
    """How a parameter relates to the model and the optimizers: the flags of `observed_parameters`."""

    is_owned: bool | None = None
    is_held: bool | None = None
    in_eval: bool = False


class Events:
    """Records backward passes, optimizer steps and gradient clearing as ops, and observes their effects.

    Call each method where the framework's own ops go unrecorded, since observing runs some.
    """

    def __init__(self, recorder: Recorder) -> None:
        self._recorder, self._facts = recorder, recorder.facts
        self._watch = recorder.watch = NumberWatch(recorder.facts)
        self._gradients: list[_Gradient] = []
        self._standings: dict[Tracked, Standing] = {}
        self._errors: dict[int, str] = {}
        self._losses: list[Value] = []
        self._has_stepped = False
        # For each backward pass, the parameters that had been frozen during the trace, with their stopped versions.
        self._frozen_in_passes: list[dict[Tracked, Value]] = []

    def standing(self, tracked: Tracked) -> Standing:
        return self._standings.setdefault(tracked, Standing())

    def backward(self, run: Callable[[], Any], losses: list[Any], retain_graph: bool) -> Any:
        """Record a backward pass, perform it by calling `run`, and note which leaf tensors got a gradient."""
        self._losses += [self._recorder.tensors[loss].value for loss in losses]
        op = self._record("backward", {"losses": losses}, {"retain_graph": retain_graph})
        alive = self._recorder.tensors.alive()
        frozen = {t: t.value for t in alive if t.parameter and t.history and t.value.stop_gradient}
        self._frozen_in_passes.append(frozen)
        leaves = {
            tracked: tensor
            for tracked, tensor in alive.items()
            if tracked.first_history and not self._facts.has_history(tensor)
            if self._facts.is_stopped(tensor) is False or tracked in frozen  # Paddle may still give it a gradient
        }
        # A `.grad` may be left from an earlier pass, so only a hook can tell what this one gives.
        reached: set[Tracked] = set()
        was_clear = {t: not self._facts.gradient_norm(leaves[t]) for t in leaves if self._has_stepped}

        def receive(tracked: Tracked, gradient: Any) -> None:
            reached.add(tracked)
            self._watch.see_gradient(self._collecting_value(tracked), gradient)

        with ExitStack() as watches:
            for tracked, tensor in leaves.items():
                watches.callback(self._facts.watch_gradient(tensor, partial(receive, tracked)))
            self._watch.event_id = op.op_id
            try:
                return run()
            except Exception as error:
                self._errors[op.op_id] = self._facts.error_line(error)
                leaves = {tracked: leaves[tracked] for tracked in leaves if tracked in reached}  # it got so far
                raise
            finally:
                self._watch.event_id = None
                for tracked, tensor in leaves.items():
                    if tracked in frozen and tracked not in reached:
                        continue
                    norm = self._facts.gradient_norm(tensor) if tracked in reached else None
                    self._gradients.append(_Gradient(op, tracked, norm is not None, norm, was_clear.get(tracked)))
                    if norm is not None:
                        self._watch.set_gradient_norm(self._collecting_value(tracked), op.op_id, norm)

    def _collecting_value(self, leaf: Tracked) -> Value:
        return self._recorder.graph.ssa_values[_collector(leaf) or 0]

    def grad(self, run: Callable[[], list[Any]], operands: Slots, retain_graph: bool, create_graph: bool) -> list[Any]:
        """Run and record a backward pass that returns its gradients. `operands` has `losses`, `sources` and `seeds`."""
        attributes = {"retain_graph": retain_graph, "create_graph": create_graph}
        try:
            results = run()
        except Exception as error:
            self._errors[self._record("grad", operands, attributes).op_id] = self._facts.error_line(error)
            raise
        self._record("grad", operands, attributes, {"out": list(results)})
        return results

    def before_optimizer_step(self, held: Iterable[Any]) -> dict[Tracked, tuple[Any, int]]:
        """Take a checksum of each tracked tensor that the optimizer holds, for `after_optimizer_step`."""
        known = ((self._recorder.tensors.get(tensor), tensor) for tensor in held)
        return {tracked: (tensor, self._facts.checksum(tensor)) for tracked, tensor in known if tracked}

    def after_optimizer_step(self, optimizer: str, before: dict[Tracked, tuple[Any, int]]) -> None:
        """Record an optimizer step, and note which of its tensors had a gradient and which changed."""
        self._has_stepped = True
        op = self._record("optimizer_step", {}, {"optimizer": optimizer})
        for tracked, (tensor, checksum) in before.items():
            self.standing(tracked).is_held = True
            is_changed = self._facts.checksum(tensor) != checksum
            self._gradients.append(_Gradient(op, tracked, self._facts.has_gradient(tensor), is_changed=is_changed))

    def clear_grad(self) -> None:
        """Record that gradients were cleared. Clearing many tensors from one line is one event."""
        ops = self._recorder.graph.ops
        if not ops or (ops[-1].op_type, ops[-1].source) != ("clear_grad", self._recorder.source):
            self._record("clear_grad", {}, {})

    def find_holders(self, held_by_any: Callable[[], Collection[Any]]) -> None:
        """Find out whether any optimizer holds the parameters that got a gradient but were not stepped.

        A GAN's other optimizer may step outside the trace. Looking for it is slow, so it is done only in doubt.
        """
        loose = [t for t in self._learning() if t.parameter and not self.standing(t).is_held]
        if any(self._has_stepped or self.standing(tracked).is_owned is False for tracked in loose):
            held = set(map(self._recorder.tensors.get, held_by_any()))
            for tracked in loose:
                self.standing(tracked).is_held = tracked in held

    def finish(self) -> Observations:
        """Return the observations as rows. If the trace declares no outputs, its losses become them."""
        if not (outputs := self._recorder.graph.outputs):
            outputs += [Output(i, f"loss_{i}" if i else "loss", v.value_id) for i, v in enumerate(self._losses)]
        if self._frozen_in_passes:
            self._declare_frozen_late()
        counted = [memory.write_counts for memory in self._recorder.written if len({*memory.write_counts.values()}) > 1]
        return {
            "_run_tensors": self._watch.observer.rows(self._recorder.graph),
            "event_errors": [{"op_id": op_id, "error": error} for op_id, error in self._errors.items()],
            "observed_gradients": [
                {"op_id": op.op_id, "value_id": value_id, **dict(zip(_Gradient._fields[2:], facts, strict=True))}
                for op, tracked, *facts in self._gradients
                if (value_id := _collector(tracked)) is not None
            ],
            "observed_parameters": [
                {"value_id": _collector(tracked), **asdict(self.standing(tracked))}
                for tracked in self._recorder.parameters
            ],
            "memory_versions": [
                {"value_id": value_id, "memory_id": first, "write_count": count}
                for counts, first in zip(counted, map(min, counted), strict=True)
                for value_id, count in counts.items()
            ],
        }

    def _learning(self) -> set[Tracked]:
        """The tensors that were seen to have a gradient."""
        return {gradient.tracked for gradient in self._gradients if gradient.has_gradient}

    def _declare_frozen_late(self) -> None:
        """Mark as frozen the parameters that were read while trainable, and then frozen for every backward pass.

        One that got a gradient all the same stays trainable.
        """
        first, *later = self._frozen_in_passes
        learning = self._learning()
        frozen = {t: value for t, value in first.items() if t not in learning and all(t in each for each in later)}
        if not frozen:
            return
        read_counts = Counter[int | None](use.value_id for use in self._recorder.graph.uses)
        for tracked, stopped in frozen.items():
            if read_counts[_collector(tracked)] > 1:  # one read is that of the op which froze it
                self._recorder.declare_frozen(tracked, stopped)

    def _record(self, op_type: str, operands: Slots, attributes: dict[str, Any], results: Slots | None = None) -> Op:
        return self._recorder.record(self._recorder.own_call(op_type, operands, attributes), results or {}, False)


def _collector(tracked: Tracked) -> int | None:
    """The value that stands for the tensor in answers about gradients."""
    holder = tracked.parameter or tracked.first_history
    return None if holder is None else holder.value_id
