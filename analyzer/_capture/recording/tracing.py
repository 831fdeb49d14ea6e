"""The context manager behind `Repository.trace`, which records the ops that a framework runs in its block."""

from collections.abc import Callable, Collection
from contextlib import ExitStack
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, Self, TypeVar

from analyzer._capture.recording.events import Events
from analyzer._capture.recording.framework import Hooks, LiveFramework
from analyzer._capture.recording.tracer import Tracer
from analyzer._handles.program import StoredProgram
from analyzer._model.errors import OpgraphError
from analyzer._model.rows import Property
from analyzer._model.text import counted, first_few
from analyzer._store.database import Database
from analyzer._store.library import query

T = TypeVar("T")


class Tracing:
    """A recording of the ops that a framework runs. Get one from `Repository.trace`.

    Use it in a `with` block, at whose end the program is stored, even if the block raises.
    """

    def __init__(self, database: Database, framework: LiveFramework, tracer: Tracer, model: Any) -> None:
        self._database = database
        self._framework = framework
        self._tracer = tracer
        self._model = model
        self._hooks: Hooks | None = None  # while it runs
        self._undo = ExitStack()

    def __enter__(self) -> Self:
        if self._hooks is not None:
            raise OpgraphError(f"the trace {self._tracer._name!r} is running already.")
        recorder = self._tracer._recorder
        self._events = Events(recorder)
        self._hooks = self._undo.enter_context(self._framework.hooks(recorder, self._events, self._model))
        self._model = None
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, traceback: object) -> None:
        self._running()
        self._hooks = None
        self._undo.close()
        try:
            if error is None:
                self._tracer._end(self._events.finish())
            elif not isinstance(error, Exception):  # an interrupt may have come in the middle of recording an op
                self._tracer._end(None)
            else:
                self._store_and_explain(error)
        finally:
            del self._events  # which holds the whole recording

    def _failures(self) -> list[str]:
        """The explanation of the trace's last backward pass that raised, as a list of at most one."""
        sql = query("gradients.last_observed_failure")
        return self._database.column(sql, id=self.program.program_id)

    def _not_learning(self, is_spoiled: bool, ignore: Collection[str] = (), only_unreached: bool = False) -> list[str]:
        """Lines on the trainable parameters that the step does not teach: their number, and then each reason."""
        rows = self._database.all(
            query("gradients.not_learning"),
            program=self.program.program_id,
            is_spoiled=is_spoiled,
            only_unreached=only_unreached,
        )
        names: dict[str, list[str]] = {}
        for name, reason in rows:
            if not any(fnmatchcase(name, pattern) for pattern in ignore):
                names.setdefault(reason, []).append(name)
        total = counted(sum(map(len, names.values())), "trainable parameter")
        lines = [f"  {first_few(parameters, 4)}: {reason}" for reason, parameters in names.items()]
        return lines and [f"{total} would not learn from this step.", *lines]

    def _store_and_explain(self, error: Exception) -> None:
        """Store a trace whose block raised, and add a note to the error if a backward pass failed.

        The user's own error must come through, whatever becomes of the trace.
        """
        self._tracer._recorder.graph.program_properties.append(Property("raised", type(error).__name__))
        try:
            self._tracer._end(self._events.finish())
            for explanation in self._failures():
                error.add_note(f"opgraph: {explanation}")
            if self._framework.is_about_unused_parameters(error):
                for line in self._not_learning(is_spoiled=False, only_unreached=True):
                    error.add_note(f"opgraph: {line}")
        except OpgraphError as failure:
            error.add_note(f"opgraph could not store the trace: {failure}")

    @property
    def program(self) -> StoredProgram:
        """The stored program, once the `with` block has ended."""
        return self._tracer.program

    def input(self, tensor: T, name: str) -> T:
        """Name a tensor that the model is fed. One that is left unnamed becomes `input_0` and so on."""
        return self._declare(self._tracer.input, tensor, name)

    def output(self, tensor: T, name: str | None = None) -> T:
        """Declare a result, such as the loss. Without any, those that `backward` was called on are taken."""
        return self._declare(self._tracer.output, tensor, name)

    def _declare(self, declare: Callable[[T, Any], T], tensor: T, name: str | None) -> T:
        hooks = self._running()
        hooks.unrecorded(partial(hooks.declare_end, tensor))
        hooks.unrecorded(partial(declare, tensor, name))
        return tensor

    def _running(self) -> Hooks:
        if self._hooks is None:
            raise OpgraphError(f"the trace {self._tracer._name!r} is not running. Use it inside its `with` block.")
        return self._hooks
