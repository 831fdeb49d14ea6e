"""Follows the calls of custom autograd functions and of checkpoints by the call stack, as they have no hooks."""

import inspect
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import torch
from torch.utils.checkpoint import CheckpointFunction, checkpoint

from analyzer._capture.recording.calls import Call, Slots
from analyzer._capture.recording.recorder import Recorder
from analyzer._capture.torch import autograd_nodes
from analyzer._capture.torch.op_calls import op_of, tensors_in
from analyzer._capture.torch.tensors import TensorSet, TorchTensors, node_of

_APPLY = torch.autograd.Function.apply.__func__.__code__
_CHECKPOINT = inspect.unwrap(checkpoint).__code__
_NO_GRAD = {torch.no_grad.__enter__.__code__: 1, torch.no_grad.__exit__.__code__: -1}


@dataclass(eq=False)
class _Application:
    """A call of a custom function whose forward is running, or has only just returned."""

    frame: FrameType
    name: str
    inputs: list[Any]
    place: tuple[str | None, str | None]  # the layer and the source line of the call
    is_recomputed: bool = False  # it is a reentrant checkpoint, whose backward runs its ops again with autograd
    is_in_recomputed: bool = False  # it is called inside one, and so gets no node before then
    no_grad_depth: int = 0
    read: dict[int, Any] = field(default_factory=dict)  # the tensors that take gradients, by id
    made: TensorSet = field(default_factory=TensorSet)
    keeping: TensorSet = field(default_factory=TensorSet)  # those of them whose backward needs a saved tensor


class CustomFunctions:
    """The custom functions that are running. Their forward ops are recorded, and one more op for their backward."""

    def __init__(self, recorder: Recorder, facts: TorchTensors) -> None:
        self._recorder, self._facts = recorder, facts
        self._running: list[_Application] = []

    @property
    def will_recompute(self) -> bool:
        """Whether an op that runs now, without autograd, will run again with it."""
        is_in_checkpoint = bool(self._running) and self._running[-1].is_recomputed
        return is_in_checkpoint and not self._running[-1].no_grad_depth and not torch.is_inference_mode_enabled()

    def note_grad_mode(self) -> None:
        """Counts the `no_grad` blocks inside a checkpoint. They change nothing before it runs again."""
        for frame in _frames(limit=8) if self._running else ():
            is_users = frame.f_back is not None and frame.f_back.f_code is not CheckpointFunction.forward.__code__
            self._running[-1].no_grad_depth += _NO_GRAD.get(frame.f_code, 0) * is_users

    def note_call(self, call: Call, results: list[Any]) -> None:
        operands = list(tensors_in(call.inputs.values()))
        for running in self._running:
            outer = (each for each in operands if not running.made.get(each) and not self._facts.is_stopped(each))
            running.read |= {id(tensor): tensor for tensor in outer}
            needs_saved = call.attributes.get("kept") or any(map(running.keeping.get, operands))
            for tensor in results:
                running.made.add(tensor)
                running.keeping.add(tensor, bool(needs_saved) and not self._facts.is_stopped(tensor))

    def follow(self) -> list[Any]:
        """Records the functions that have returned, and starts on those that have begun. Gives the inputs of those."""
        # A function's forward runs without autograd, and a checkpoint that is not reentrant under hooks.
        has_hooks = torch._C._autograd._top_saved_tensors_default_hooks(True) is not None
        if torch.is_grad_enabled() and not self._running and not has_hooks:
            return []
        frames = [frame for frame in _frames() if frame.f_code in (_APPLY, _CHECKPOINT)][::-1]
        # Only the outermost checkpoint keeps its inputs. A reentrant one does so through its function.
        frames = [each for each in frames if each.f_code is _APPLY or (each is frames[0] and not _is_reentrant(each))]
        while self._running and self._running[-1].frame not in frames:
            ended = self._running.pop()
            (self._record if ended.frame.f_code is _APPLY else self._record_checkpoint)(ended)
        return [tensor for frame in frames[len(self._running) :] for tensor in self._start(frame).inputs]

    def _start(self, frame: FrameType) -> _Application:
        place = self._recorder.layer, self._recorder.sites.user_line(frame)
        if frame.f_code is _CHECKPOINT:
            inputs = [each for each in frame.f_locals["args"] if isinstance(each, torch.Tensor)]
            self._running.append(_Application(frame, "checkpoint", inputs, place))
            return self._running[-1]
        function, inputs = frame.f_locals["cls"], list(tensors_in([frame.f_locals["args"]]))
        takes_gradient = not all(map(self._facts.is_stopped, inputs))
        # Only a call that autograd follows has a context with edges.
        has_node = any(getattr(own, "next_functions", ()) for own in _first_arguments_inside(frame))
        is_followed = takes_gradient and (self.will_recompute or has_node)
        is_recomputed = function is CheckpointFunction and is_followed
        name = "checkpoint" if function is CheckpointFunction else function.__name__
        self._running.append(_Application(frame, name, inputs, place, is_recomputed, is_followed and not has_node))
        return self._running[-1]

    def _record(self, call: _Application) -> None:
        known = self._recorder.tensors.get
        made = [tensor for tensor in call.made.alive() if known(tensor)]
        if call.is_in_recomputed:
            results = [tensor for tensor in made if tensor.is_floating_point()]
            for tensor in results:
                self._facts.recomputed.add(tensor)
        else:
            results = [
                tensor for tensor in made if isinstance(node_of(tensor), torch.autograd.function.BackwardCFunction)
            ]
            if call.is_recomputed:
                self._facts.recomputed = TensorSet()
        saved = [
            each
            for tensor in results[:1]
            if node_of(tensor)
            for _, each in autograd_nodes.saved_tensors(node_of(tensor))
        ]
        storages = set(map(autograd_nodes.storage_of, saved))
        kept_inputs = [tensor for tensor in call.inputs if autograd_nodes.storage_of(tensor) in storages]
        operands: Slots = {"results": results, "saved": kept_inputs}
        # A checkpoint whose ops pass no gradient is still visited by the backward pass.
        is_transparent = call.is_recomputed and not all(
            self._recorder.tensors[each].value.stop_gradient for each in results
        )
        if not is_transparent:
            given = set(map(id, call.inputs))
            operands |= {
                "inputs": call.inputs,
                "captured": [each for key, each in call.read.items() if key not in given],
            }
        keeps_result = not storages.isdisjoint(map(autograd_nodes.storage_of, results))
        kept = ["out"] * keeps_result + ["saved"] * bool(saved)
        info = op_of("checkpoint" if is_transparent else "function")
        if results or operands.get("captured"):
            self._add(call, Call(info, operands, {"name": call.name, "kept": kept}), results)

    def _record_checkpoint(self, call: _Application) -> None:
        """Records that the results of a checkpoint which is not reentrant need its inputs, to be computed again."""
        for result in filter(call.keeping.get, call.made.alive()):
            operands = {"results": [result], "saved": call.inputs}
            self._add(call, Call(op_of("checkpoint"), operands, {"name": call.name, "kept": ["saved"]}), [result])

    def _add(self, call: _Application, op: Call, results: list[Any]) -> None:
        """Records an op at the line of the call."""
        recorder = self._recorder
        here, (recorder.layer, recorder.source) = (recorder.layer, recorder.source), call.place
        recorder.record(op, {"out": results}, no_grad=False)
        recorder.layer, recorder.source = here
        self.note_call(op, results)


def _is_reentrant(frame: FrameType) -> bool:
    return frame.f_locals["use_reentrant"] is not False


def _frames(limit: int = sys.maxsize) -> Iterator[FrameType]:
    """Yields the frames of the call stack, the innermost first."""
    frame: FrameType | None = sys._getframe(1)
    for _ in range(limit):
        if frame is None:
            return
        yield frame
        frame = frame.f_back


def _first_arguments_inside(outer: FrameType) -> list[Any]:
    """The first argument of the function that a frame has called, if it has one."""
    inner = (frame for frame in _frames() if frame.f_back is outer and frame.f_code.co_argcount)
    return [frame.f_locals.get(frame.f_code.co_varnames[0]) for frame in inner]
