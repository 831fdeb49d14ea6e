"""The state of one eager capture: which thread it follows, which layer is running, and whose weights these are."""

import threading
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from analyzer._capture.paddle import optimizers
from analyzer._capture.recording.calls import Call, Slots, listed
from analyzer._capture.recording.events import Events
from analyzer._capture.recording.recorder import Recorder
from analyzer._model import catalog
from analyzer._model.errors import OpgraphError

Arguments = tuple[Any, ...]
Keywords = dict[str, Any]
# Records a call that has returned. It is given the capture, the result, the arguments and the keywords.
Describe = Callable[["Capture", Any, Arguments, Keywords], None]


def invoke(function: Any, arguments: Arguments, keywords: Keywords) -> Any:
    """Call a function, passing keywords only if there are any.

    Some of Paddle's C++ functions tell empty keywords from none, and refuse them.
    """
    return function(*arguments, **keywords) if keywords else function(*arguments)


class Capture:
    """Receives the calls that the hooks intercept, runs them, and passes them on to the recorder."""

    def __init__(self, paddle: Any, recorder: Recorder, events: Events, model: Any) -> None:
        self.paddle = paddle
        self.tensor_type = paddle.Tensor
        self.parameter_type = paddle.base.framework.EagerParamBase
        self.recorder = recorder
        self.events = events
        self._model = model
        self._is_in_model = False
        self._is_stepping = False
        self._thread: int | None = threading.get_ident()
        self._is_paused = False
        self._layers: dict[int, tuple[Any, str]] = {}
        self._buffers: dict[int, tuple[Any, str]] = {}
        self._readers: list[dict[int, Any]] = []  # what each running PyLayer has read
        recorder.graph.version = paddle.__version__
        self._learn_names()

    def is_listening(self) -> bool:
        """Whether a call made now is to be recorded.

        It is not inside a call that is recorded whole, on another thread, or while `to_static` builds a program.
        """
        return self._thread == threading.get_ident() and not self._is_paused and self.paddle.in_dynamic_mode()

    def finish(self) -> None:
        """Stop listening, complete what is known of the parameters, and let go of the model."""
        self._thread = None
        self._learn_names()  # a model may make layers as it runs
        self.events.find_holders(partial(optimizers.all_held, self.paddle))
        # A wrapper that someone has kept must not keep the model.
        self._model = None
        self._layers.clear()
        self._buffers.clear()

    def declare_end(self, tensor: Any) -> None:
        """Check that an input or an output is a tensor, and declare it if it is a weight."""
        if not isinstance(tensor, self.tensor_type):
            raise OpgraphError(f"an input or an output must be one paddle.Tensor, not {type(tensor).__name__}.")
        self.declare_if_weight(tensor)

    def observe(self, function: Any, describe: Describe, arguments: Arguments, keywords: Keywords, skip: int) -> Any:
        """Call one of Paddle's functions and record it. The first `skip` arguments are not read."""

        def call() -> Any:
            self._notice((arguments[skip:], keywords))
            result = invoke(function, arguments, keywords)
            if result is not NotImplemented:
                describe(self, result, arguments, keywords)
            return result

        return self.unrecorded(call)

    def record(self, op_type: str, arguments: Keywords, result: Any) -> None:
        """Record an op that has one output slot."""
        info = catalog.lookup("eager", op_type)
        self.record_call(Call(info, *self.split(arguments)), {info.outputs[0].name: result})

    def record_call(self, call: Call, results: Keywords) -> None:
        no_grad = not self.paddle.is_grad_enabled()
        self.recorder.record(call, {slot: listed(result) for slot, result in results.items()}, no_grad)

    def split(self, arguments: Keywords) -> tuple[Slots, Keywords]:
        """Separate a call's arguments into operands and attributes. A list like `[n, -1]` that has a tensor is both."""
        inputs: Slots = {}
        attributes: Keywords = {}
        is_tracked = self.recorder.tensors.get
        for name, value in arguments.items():
            if not isinstance(value, list | tuple):
                if is_tracked(value):
                    inputs[name] = [value]
                else:
                    attributes[name] = value
            elif any(isinstance(item, self.tensor_type) for item in value):
                inputs[name] = [item if isinstance(item, self.tensor_type) else None for item in value]
                if any(item is None for item in inputs[name]):
                    attributes[name] = [None if isinstance(item, self.tensor_type) else item for item in value]
            else:
                attributes[name] = value
        return inputs, attributes

    def tensors_in(self, nested: Iterable[Any]) -> Iterator[Any]:
        for item in nested:
            if isinstance(item, self.tensor_type):
                yield item
            elif isinstance(item, list | tuple):
                yield from self.tensors_in(item)
            elif isinstance(item, dict):
                yield from self.tensors_in(item.values())
            elif isinstance(item, slice):
                yield from self.tensors_in((item.start, item.stop, item.step))

    def declare_if_weight(self, tensor: Any) -> None:
        """Declare a buffer, or a parameter from outside the model, the first time that something reads it."""
        if self.recorder.tensors.get(tensor) is None:
            if isinstance(tensor, self.parameter_type):
                self.recorder.declare_parameter(tensor, tensor.name, tensor.trainable)
                self.events.standing(self.recorder.tensors[tensor]).is_owned = False if self._is_in_model else None
            elif id(tensor) in self._buffers:
                self.recorder.declare_parameter(tensor, self._buffers[id(tensor)][1], False, is_parameter=False)

    def call_layer(self, function: Any, layer: Any, arguments: Arguments, keywords: Keywords) -> Any:
        """Call a layer, and attribute the ops that it runs to its path in the model."""
        outer, was_in_model = self.recorder.layer, self._is_in_model
        known = self._layers.get(id(layer))
        self.recorder.layer = (known[1] or None) if known else f"{outer or '/'}{type(layer).__name__}/"
        self._is_in_model |= known is not None
        try:
            return function(layer, *arguments, **keywords)
        finally:
            self.recorder.layer, self._is_in_model = outer, was_in_model
            if not layer.training:
                self._note_evaluation_mode(layer)

    def _note_evaluation_mode(self, layer: Any) -> None:
        """Mark the parameters of a layer that ran in evaluation mode.

        The statistics of a norm with `use_global_stats` are exempt: it is alike in both modes, which no op shows.
        """
        ignores_mode = getattr(layer, "_use_global_stats", False)
        for name, parameter in layer._parameters.items():
            if tracked := self.recorder.tensors.get(parameter):
                self.events.standing(tracked).in_eval = not (ignores_mode and name in ("_mean", "_variance"))

    def call_pylayer(self, function: Any, name: str, arguments: Arguments, keywords: Keywords) -> Any:
        """Run and record `PyLayer.apply`.

        Its forward ops run without gradients and are recorded so. One more op stands for its own backward. That
        backward may also reach what the forward ops read without being given it, as `recompute` does.
        """
        self.unrecorded(lambda: self._notice((arguments, keywords)))
        self._readers.append({})
        try:
            result = invoke(function, arguments, keywords)
        finally:
            read = self._readers.pop()

        def record() -> None:
            inputs, results = list(self.tensors_in((arguments, keywords))), list(self.tensors_in([result]))
            operands = {
                "inputs": inputs,
                "captured": [tensor for key, tensor in read.items() if key not in map(id, inputs)],
                "results": [tensor for tensor in results if self.recorder.tensors.get(tensor)],
            }
            self.record_call(Call(catalog.lookup("eager", "pylayer"), operands, {"name": name}), {"out": results})

        self.unrecorded(record)
        return result

    def call_backward(self, function: Any, arguments: Arguments, keywords: Keywords) -> Any:
        """Run a backward pass and record it as one op. The gradient ops and hooks that it runs are not recorded."""
        losses, _, retain_graph = arguments[:3]

        def call() -> Any:
            self._notice(losses)
            return self.events.backward(partial(invoke, function, arguments, keywords), [*losses], bool(retain_graph))

        return self.unrecorded(call)

    def call_grad(self, function: Any, arguments: Arguments, keywords: Keywords) -> Any:
        """Run the backward pass of `paddle.grad`, and record it as one op whose results are the gradients."""
        losses, sources, seeds, retain_graph, create_graph = arguments[:5]
        # Paddle stands an empty tensor in for a seed of ones.
        seeds = [seed if seed is not None and seed._is_initialized() else None for seed in seeds]
        operands = {"losses": [*losses], "sources": [*sources], "seeds": seeds}

        def call() -> Any:
            self._notice(operands.values())
            run = partial(invoke, function, arguments, keywords)
            return self.events.grad(run, operands, bool(retain_graph), bool(create_graph))

        return self.unrecorded(call)

    def call_optimizer(self, function: Any, arguments: Arguments, keywords: Keywords) -> Any:
        """Run an optimizer's step, and record its update ops and then the event.

        One optimizer may call another's method, which is no second event.
        """
        if self._is_stepping:
            return invoke(function, arguments, keywords)
        before = self.unrecorded(lambda: self.events.before_optimizer_step(optimizers.held_by(arguments[0])))
        self._is_stepping = True
        try:
            result = invoke(function, arguments, keywords)
        finally:
            self._is_stepping = False
        self.unrecorded(lambda: self.events.after_optimizer_step(type(arguments[0]).__name__, before))
        return result

    def unrecorded(self, action: Callable[[], Any]) -> Any:
        """Run `action` at the user's current line, unseen by the wrappers and by a `to_static` that compiles frames.

        This cannot be a context manager: Paddle puts its frame hook back whenever a generator yields.
        """
        set_frame_hook = self.paddle.base.core.set_eval_frame
        frame_hook = set_frame_hook(None)
        self._is_paused = True
        try:
            self.recorder.source = self.recorder.sites.user_line()
            return action()
        finally:
            self._is_paused = False
            set_frame_hook(frame_hook)

    def _notice(self, nested: Iterable[Any]) -> None:
        """Bring the recorder up to date on the tensors that a call is about to read."""
        for tensor in self.tensors_in(nested):
            self.declare_if_weight(tensor)
            if not self.recorder.notice(tensor).value.stop_gradient:
                for read in self._readers:
                    read[id(tensor)] = tensor

    def _learn_names(self) -> None:
        """Declare the model's parameters, and note the names of its buffers and the paths of its layers."""
        if self._model is None:
            return
        for name, parameter in self._model.named_parameters():
            self.recorder.declare_parameter(parameter, name, parameter.trainable)
            self.events.standing(self.recorder.tensors[parameter]).is_owned = True
        self._buffers = {id(buffer): (buffer, name) for name, buffer in self._model.named_buffers()}
        self._layers = {
            id(layer): (layer, name and f"/{name.replace('.', '/')}/")
            for name, layer in self._model.named_sublayers(include_self=True)
        }
