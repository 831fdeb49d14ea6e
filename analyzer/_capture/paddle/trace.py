"""What `Repository.trace` gives: a tracer that Paddle's own ops feed."""

from contextlib import ExitStack
from typing import Any, Self, TypeVar

from analyzer._capture.paddle.capture import Capture
from analyzer._capture.paddle.hooks import hooked
from analyzer._capture.paddle.installed import require_paddle
from analyzer._capture.paddle.tracer import Tracer
from analyzer._handles.program import StoredProgram
from analyzer._model.errors import OpgraphError

T = TypeVar("T")


class Trace:
    """Get one from `Repository.trace`, and use it in a `with` block, at whose end the program is stored."""

    def __init__(self, tracer: Tracer, model: Any) -> None:
        self._paddle = require_paddle()
        if model is not None and not isinstance(model, self._paddle.nn.Layer):
            raise OpgraphError(f"the model must be a paddle.nn.Layer or None, not {type(model).__name__}.")
        self._tracer = tracer
        self._model = model
        self._capture: Capture | None = None
        self._undo = ExitStack()

    def __enter__(self) -> Self:
        if not self._paddle.in_dynamic_mode():
            raise OpgraphError("only Paddle's eager mode can be traced. Call `paddle.disable_static()` first.")
        if self._capture is not None:
            raise OpgraphError(f"the trace {self._tracer._name!r} is running already.")
        with ExitStack() as undo:
            capture = Capture(self._paddle, self._tracer._recorder, self._model)
            undo.enter_context(self._tracer)
            undo.enter_context(hooked(capture))
            self._capture, self._model, self._undo = capture, None, undo.pop_all()
        return self

    def __exit__(self, *error: Any) -> None:
        capture, self._capture = self._running(), None
        self._undo.callback(capture.finish)
        self._undo.__exit__(*error)

    @property
    def program(self) -> StoredProgram:
        """The stored program, once the `with` block has ended."""
        return self._tracer.program

    def input(self, tensor: T, name: str) -> T:
        """Name a tensor that the model is fed. One that is left unnamed becomes `input_0` and so on."""
        return self._tracer.input(self._seen(tensor), name)

    def output(self, tensor: T, name: str | None = None) -> T:
        """Declare a result, such as the loss. Without any, those that `backward` was called on are taken."""
        return self._tracer.output(self._seen(tensor), name)

    def _running(self) -> Capture:
        if self._capture is None:
            raise OpgraphError(f"the trace {self._tracer._name!r} is not running. Use it inside its `with` block.")
        return self._capture

    def _seen(self, tensor: T) -> T:
        capture = self._running()
        if not isinstance(tensor, self._paddle.Tensor):
            raise OpgraphError(f"an input or an output must be one paddle.Tensor, not {type(tensor).__name__}.")
        capture.declare_if_weight(tensor)
        return tensor
