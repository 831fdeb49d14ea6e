"""The context manager behind `Repository.trace`, which records the eager ops that Paddle runs."""

from contextlib import ExitStack
from typing import Any, Self, TypeVar

from analyzer._capture.paddle.capture import Capture
from analyzer._capture.paddle.hooks import hooked
from analyzer._capture.paddle.installed import require_paddle
from analyzer._capture.paddle.tracer import Tracer
from analyzer._capture.recording.events import Events
from analyzer._handles.program import StoredProgram
from analyzer._model.errors import OpgraphError
from analyzer._model.rows import Property
from analyzer._store.database import Database

T = TypeVar("T")


class Tracing:
    """A recording of the eager ops that Paddle runs. Get one from `Repository.trace`.

    Use it in a `with` block, at whose end the program is stored, even if the block raises.
    """

    def __init__(self, database: Database, tracer: Tracer, model: Any) -> None:
        self._database = database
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
        recorder = self._tracer._recorder
        with ExitStack() as undo:
            capture = Capture(self._paddle, recorder, Events(recorder), self._model)
            undo.enter_context(hooked(capture))
            self._capture, self._model, self._undo = capture, None, undo.pop_all()
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, traceback: object) -> None:
        capture, self._capture = self._running(), None
        self._undo.close()
        capture.finish()
        if error is None:
            self._tracer._end(capture.events.finish())
        elif not isinstance(error, Exception):  # an interrupt may have come in the middle of recording an op
            self._tracer._end(None)
        else:
            self._store_and_explain(capture, error)

    def _failures(self) -> list[str]:
        """The explanation of the trace's last backward pass that raised, as a list of at most one."""
        sql = "SELECT explanation FROM backward_failures_of([$id]) WHERE is_observed ORDER BY event_id DESC LIMIT 1"
        return self._database.column(sql, id=self.program.program_id)

    def _store_and_explain(self, capture: Capture, error: Exception) -> None:
        """Store a trace whose block raised, and add a note to the error if a backward pass failed.

        The user's own error must come through, whatever becomes of the trace.
        """
        capture.recorder.graph.program_properties.append(Property("raised", type(error).__name__))
        try:
            self._tracer._end(capture.events.finish())
            for explanation in self._failures():
                error.add_note(f"opgraph: {explanation}")
        except OpgraphError as failure:
            error.add_note(f"opgraph could not store the trace: {failure}")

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
        """Check that an input or an output is a tensor, and declare it if it is a weight."""
        capture = self._running()
        if not isinstance(tensor, self._paddle.Tensor):
            raise OpgraphError(f"an input or an output must be one paddle.Tensor, not {type(tensor).__name__}.")
        capture.declare_if_weight(tensor)
        return tensor
