"""Paddle as a `LiveFramework`."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from analyzer._capture.paddle import op_names
from analyzer._capture.paddle.capture import Capture
from analyzer._capture.paddle.hooks import hooked
from analyzer._capture.paddle.installed import require_paddle
from analyzer._capture.paddle.tensors import PaddleTensors
from analyzer._capture.recording.calls import Call, Slots
from analyzer._capture.recording.events import Events
from analyzer._capture.recording.framework import LiveFramework
from analyzer._capture.recording.recorder import Recorder
from analyzer._capture.recording.spellings import Spelling
from analyzer._model.errors import OpgraphError


class Paddle(LiveFramework):
    name, packages, model_type = "paddle", ("paddle",), "paddle.nn.Layer"
    dialect = "eager"  # Paddle's word for running op by op. Stored traces and users' queries have it
    tensor_facts = PaddleTensors()

    def owns(self, model: object) -> bool:
        return "paddle" in sys.modules and isinstance(model, require_paddle().nn.Layer)

    def require_installed(self) -> None:
        require_paddle()

    @contextmanager
    def hooks(self, recorder: Recorder, events: Events, model: Any) -> Iterator[Capture]:
        paddle = require_paddle()
        if not paddle.in_dynamic_mode():
            raise OpgraphError("only Paddle's eager mode can be traced. Call `paddle.disable_static()` first.")
        capture = Capture(paddle, recorder, events, model)
        with hooked(capture):
            yield capture
        capture.finish()

    def is_tensor(self, thing: object) -> bool:
        return isinstance(thing, require_paddle().Tensor)

    @contextmanager
    def evaluating(self, model: Any) -> Iterator[None]:
        modes = [(layer, layer.training) for layer in model.sublayers(include_self=True)]
        try:
            for layer, _ in modes:
                layer.training = False  # `eval` would also switch the whole process to evaluation
            with require_paddle().no_grad():
                yield
        finally:
            for layer, is_training in modes:
                layer.training = is_training

    def tensor_for(self, model: Any, array: Any) -> Any:
        tensor = require_paddle().to_tensor(array)
        floats = (weight.dtype for weight in model.parameters() if weight.is_floating_point())
        return tensor.astype(next(floats, "float32")) if array.dtype.kind == "f" else tensor

    def spelling_of(
        self, op_type: str, inputs: Iterable[str], outputs: Iterable[str], attributes: Iterable[str]
    ) -> Spelling:
        return op_names.spelling_of(op_type, inputs, outputs, attributes)

    def call_of(self, spelling: Spelling, inputs: Slots, attributes: Mapping[str, Any]) -> Call:
        return op_names.translate(spelling, inputs, attributes)

    def check_runnable(self, spelling: Spelling, call: Call) -> None:
        op_names.check_runnable(spelling, call)
