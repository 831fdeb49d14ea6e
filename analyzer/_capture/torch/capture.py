"""The function mode and the hooks of one trace. They sort each call into an op, an event, or nothing to record."""

import inspect
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from types import FunctionType
from typing import Any, Self

import torch
from torch.nn import functional
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from analyzer._capture.recording.calls import Call, listed
from analyzer._capture.recording.events import Events
from analyzer._capture.recording.recorder import Recorder
from analyzer._capture.torch import autograd_nodes, modules, op_calls
from analyzer._capture.torch.op_calls import op_of, tensors_in
from analyzer._capture.torch.op_recording import OpRecording
from analyzer._capture.torch.tensors import TensorSet, TorchTensors
from analyzer._model.errors import OpgraphError

Arguments = Sequence[Any]
Keywords = Mapping[str, Any]

# Python functions are entered, to find the ops that they run. These losses are not, as they would hide that their
# operands differ in shape, and those methods compute nothing for the model.
_WHOLE_LOSSES = {functional.mse_loss, functional.l1_loss, functional.smooth_l1_loss, functional.huber_loss}
_NOT_ENTERED = {"__repr__", "__format__", "__deepcopy__", "__reduce_ex__", "__setstate__", "register_hook"}

_tracing = threading.local()


class Capture(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Is shown each call of torch's functions on this thread, runs it, and has it recorded."""

    def __init__(self, recorder: Recorder, events: Events, model: Any) -> None:
        super().__init__()
        assert isinstance(recorder.facts, TorchTensors)
        self._recorder, self._events = recorder, events
        self._modules = modules.Modules(recorder, events, model)
        self._ops = OpRecording(recorder, recorder.facts, self._modules)
        self._thread, self._is_paused = threading.get_ident(), False
        self._gradients = TensorSet()  # the `.grad` of parameters, and what is computed from those alone
        self._steps: list[Any] = []  # for each optimizer's step that is running, its tensors before it
        self._entered: Any = None  # the innermost of torch's Python functions that is running
        recorder.graph.version = str(torch.__version__)

    @contextmanager
    def installed(self) -> Iterator[Self]:
        """Puts the mode and the hooks in place for a block. What `torch.compile` has compiled runs as it is written."""
        if getattr(_tracing, "is_running", False):
            raise OpgraphError("another trace is running on this thread. End it first.")
        with ExitStack() as undo:
            _tracing.is_running = True
            undo.callback(setattr, _tracing, "is_running", False)
            self.unrecorded(self._modules.learn_names)
            undo.enter_context(torch.compiler.set_stance("force_eager"))
            undo.enter_context(register_module_forward_pre_hook(self._hook(self._modules.enter)))
            undo.enter_context(register_module_forward_hook(self._hook(self._modules.leave), always_call=True))
            undo.enter_context(register_optimizer_step_pre_hook(self._hook(self._before_step)))
            undo.enter_context(register_optimizer_step_post_hook(self._hook(self._after_step)))
            undo.enter_context(self)
            yield self
        self.unrecorded(self._modules.learn_names)  # a lazy module makes its parameters as it runs
        self._events.find_holders(modules.held_by_any_optimizer)

    def declare_end(self, tensor: Any) -> None:
        if not isinstance(tensor, torch.Tensor):
            raise OpgraphError(f"an input or an output must be one torch.Tensor, not {type(tensor).__name__}.")
        if self._recorder.tensors.get(tensor) or tensor.grad_fn:
            self._ops.notice([tensor])
        self._modules.declare_if_weight(tensor)

    def unrecorded(self, action: Callable[[], Any]) -> Any:
        with self._paused(), torch._C.DisableTorchFunction():
            self._ops.catch_up()
            return action()

    @contextmanager
    def _paused(self) -> Iterator[None]:
        was_paused, self._is_paused = self._is_paused, True
        try:
            yield
        finally:
            self._is_paused = was_paused

    def _is_listening(self) -> bool:
        """It does not listen inside a call that is recorded whole, or to the tensors of `torch.func`."""
        is_own = not self._is_paused and self._thread == threading.get_ident()
        return is_own and not torch._C._are_functorch_transforms_active()

    # Modules and optimizers

    def _hook(self, action: Callable[[Any], None]) -> Callable[..., None]:
        def hook(owner: Any, *_: Any) -> None:
            if self._is_listening():
                self.unrecorded(partial(action, owner))

        return hook

    def _before_step(self, optimizer: Any) -> None:
        self._steps.append(self._events.before_optimizer_step(modules.held_by(optimizer)))

    def _after_step(self, optimizer: Any) -> None:
        """Records one op for all of a step's writes, and then the event. A step inside another is part of that."""
        before = self._steps.pop() if self._steps else {}
        if self._steps:
            return
        facts = self._recorder.facts
        if written := [each for tracked, (each, _) in before.items() if facts.write_count(each) != tracked.write_count]:
            self._recorder.record(Call(op_of("optimizer_update"), {"self": written}), {"out": written}, no_grad=True)
        self._events.after_optimizer_step(type(optimizer).__name__, before)

    # Functions

    def __torch_function__(
        self, function: Any, types: Sequence[type], arguments: Arguments = (), keywords: Keywords | None = None
    ) -> Any:
        keywords, name = keywords or {}, getattr(function, "__name__", "")
        run = partial(function, *arguments, **keywords)
        if name == "__get__":
            name = getattr(function.__self__, "__name__", "")
        elif name == "__set__":
            name = f"{getattr(function.__self__, '__name__', '')}="
        # Only the closure of an optimizer's step has autograd on.
        if not self._is_listening() or name in _NOT_ENTERED or (self._steps and not torch.is_grad_enabled()):
            return run()
        if special := _SPECIAL.get(name):
            with self._paused():
                return special(self, function, arguments, keywords)
        # A method such as `Tensor.unflatten` calls the op of its own name, which torch shows as that method again.
        is_own_op = function is self._entered and function is getattr(torch.Tensor, name, None)
        if isinstance(function, FunctionType) and function not in _WHOLE_LOSSES and not is_own_op:
            outer, self._entered = self._entered, function
            try:
                with self:
                    return torch.overrides.redispatch_function(function, types, arguments, keywords)
            finally:
                self._entered = outer
        with self._paused():
            return self._op(name.partition(".")[0], function, arguments, keywords)

    def _op(self, name: str, function: Any, arguments: Arguments, keywords: Keywords) -> Any:
        info, operands = op_of(name), list(tensors_in((arguments, keywords)))
        if info.kind == "check_finite_and_unscale":
            self._ops.catch_up()
            self._ops.record(Call(info, {}), {})
        if self._is_on_gradients(operands) or info.kind in ("check_finite_and_unscale", "update_loss_scaling"):
            return self._unless_clearing(name, function(*arguments, **keywords))
        if info.category != "unknown":
            self._ops.catch_up()
            return self._ops.run(function, info, arguments, keywords)
        # Most of what the catalog lacks only tells a size or a type.
        first_number, result = autograd_nodes.next_number(), function(*arguments, **keywords)
        if name not in ("_base", "_grad") and any(tensor is not None for tensor in tensors_in([result])):
            self._ops.catch_up()
            self._ops.notice(operands)
            self._ops.record_result(op_calls.call_of(info, False, arguments, keywords), result, first_number)
        return result

    def _is_on_gradients(self, operands: Sequence[Any]) -> bool:
        """Whether a call works on gradients and on nothing of the model, as clipping and logging them do."""
        others = (tensor for tensor in operands if not self._gradients.get(tensor))
        return any(map(self._gradients.get, operands)) and not any(
            tensor.requires_grad or self._recorder.tensors.get(tensor) for tensor in others
        )

    def _unless_clearing(self, name: str, result: Any) -> Any:
        if name in ("zero_", "_foreach_zero_"):
            self._ops.catch_up()
            self._events.clear_grad()
        for tensor in tensors_in([result]):
            self._gradients.add(tensor)
        return result

    def _backward(self, function: Any, arguments: Arguments, keywords: Keywords) -> Any:
        """Runs a backward pass, and records it as one op. What runs inside it is not recorded."""
        given = _bound(function, arguments, keywords)
        self._ops.catch_up()
        self._ops.notice(losses := list(tensors_in(arguments[:1])))
        return self._events.backward(partial(function, *arguments, **keywords), losses, _retains_graph(given))

    def _grad(self, function: Any, arguments: Arguments, keywords: Keywords) -> Any:
        """Runs `torch.autograd.grad`, or reads a tensor's `.grad`."""
        if not isinstance(function, FunctionType):
            if (gradient := function(*arguments)) is not None and not gradient.requires_grad:
                self._gradients.add(gradient)
            return gradient
        given, returned = _bound(function, arguments, keywords), []
        slots = {"losses": "outputs", "sources": "inputs", "seeds": "grad_outputs"}
        operands = {slot: list(tensors_in([given.get(name)])) for slot, name in slots.items()}
        self._ops.catch_up()
        self._ops.notice(tensors_in(operands.values()))

        def run() -> list[Any]:
            returned.append(function(*arguments, **keywords))
            return listed(tuple(returned[0].values()) if isinstance(returned[0], Mapping) else returned[0])

        self._events.grad(run, operands, _retains_graph(given), bool(given.get("create_graph")))
        return returned[0]

    def _set_grad(self, function: Any, arguments: Arguments, keywords: Keywords) -> None:
        function(*arguments)
        if arguments[1] is None:
            self._ops.catch_up()
            self._events.clear_grad()

    def _set_flag(self, function: Any, arguments: Arguments, keywords: Keywords) -> Any:
        is_switched_off = list(map(bool, (*arguments[1:], *keywords.values()))) == [False]
        if is_switched_off and self._gradients.get(arguments[0]):
            return function(*arguments, **keywords)  # as `zero_grad` does to each gradient, which is no input
        self._ops.catch_up()
        self._ops.notice(arguments[:1])
        result = function(*arguments, **keywords)
        self._recorder.follow_flag(arguments[0])
        return result

    def _detach_in_place(self, function: Any, arguments: Arguments, keywords: Keywords) -> Any:
        if self._gradients.get(arguments[0]):
            return function(*arguments)
        self._ops.catch_up()
        self._ops.notice(arguments)
        result = function(*arguments)
        self._recorder.record_detach_in_place(result)
        return result

    def _set_data(self, function: Any, arguments: Arguments, keywords: Keywords) -> None:
        tensor, numbers = arguments
        if torch.nn.parameter.is_lazy(tensor) or self._gradients.get(tensor):
            function(*arguments)
            return
        self._ops.catch_up()
        self._ops.notice(arguments)
        function(*arguments)
        self._recorder.record(Call(op_of("copy_"), {"self": [tensor], "src": [numbers]}), {"out": [tensor]}, True)

    def _set_grad_mode(self, function: Any, arguments: Arguments, keywords: Keywords) -> None:
        if not torch.is_grad_enabled():
            self._ops.catch_up()
            self._ops.functions.note_grad_mode()
        function(*arguments, **keywords)


# The functions that are no ops, by name. That of a property's setter ends in `=`.
_SPECIAL = {
    "backward": Capture._backward,
    "grad": Capture._grad,
    "grad=": Capture._set_grad,
    "requires_grad_": Capture._set_flag,
    "requires_grad=": Capture._set_flag,
    "detach_": Capture._detach_in_place,
    "data=": Capture._set_data,
    "_set_grad_enabled": Capture._set_grad_mode,
}


def _bound(function: Any, arguments: Arguments, keywords: Keywords) -> Keywords:
    return inspect.signature(function).bind(*arguments, **keywords).arguments


def _retains_graph(given: Keywords) -> bool:
    return bool(given.get("create_graph") if given.get("retain_graph") is None else given["retain_graph"])
