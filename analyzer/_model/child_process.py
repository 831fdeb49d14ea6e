"""`Child`, the one way in which opgraph runs work in another process: parallel reading, onnx's checks and runtimes.

It is a plain subprocess. `multiprocessing` would fork DuckDB's threads or import the user's script again, and none of
its pools can be started by a daemon, such as a worker of Dask or of the user's own pool.
"""

import ctypes
import faulthandler
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

from analyzer._model import extensions

Result = TypeVar("Result")

_START = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"
# Another interpreter has packages of its own, and is given only opgraph itself.
_START_ELSEWHERE = (
    "import sys, importlib.util as util; del sys.path[0]; spec = util.spec_from_file_location('analyzer', sys.argv[1]);"
    "sys.modules['analyzer'] = util.module_from_spec(spec); spec.loader.exec_module(sys.modules['analyzer']);"
    f"from {__name__} import serve; serve()"
)
_SET_PARENT_DEATH_SIGNAL = 1  # for prctl. The signal comes when the thread that started the process ends
_CRASH_SIGNALS = {getattr(signal, name, None) for name in ("SIGSEGV", "SIGABRT", "SIGFPE", "SIGILL", "SIGBUS")}
_OUTPUT_BYTES_KEPT = 1 << 16


class ChildEnded(Exception):
    """The child process ended before it answered. `output` is the end of what it printed."""

    def __init__(self, status: int, output: str, is_timeout: bool) -> None:
        super().__init__(output.strip().rpartition("\n")[2] or f"it ended with status {status}")
        self.output, self.is_timeout = output, is_timeout
        # Killed from outside, as for want of memory, and not by a fault of what it was working on.
        self.was_killed = status < 0 and -status not in _CRASH_SIGNALS


class Child:
    """A Python process that runs one function call at a time for its parent. It ends with `close`, or with the parent.

    Ctrl-C does not reach it. On Linux, `max_memory_bytes` limits its memory. `python` is another interpreter to run it.
    It begins at once to import the modules in `imports`, while the parent goes on.
    """

    def __init__(
        self,
        folder: Path | None = None,
        max_memory_bytes: int | None = None,
        python: Path | None = None,
        imports: Sequence[str] = (),
    ) -> None:
        self._output = tempfile.TemporaryFile("a+b")  # noqa: SIM115 (`close` closes it)
        # Each of OpenBLAS's threads would count against the memory limit.
        environment = os.environ | ({"OPENBLAS_NUM_THREADS": "1"} if max_memory_bytes else {})
        command = [sys.executable, "-c", _START, *map(os.path.abspath, sys.path)]
        if python:
            command = [str(python), "-c", _START_ELSEWHERE, str(Path(__file__).parents[1] / "__init__.py")]
        self.process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._output,
            cwd=folder,
            env=environment,
            start_new_session=True,
        )
        with suppress(OSError):  # the first call reports it
            self._send((extensions.LOADED, imports, max_memory_bytes))

    def call(self, function: Callable[..., Result], *arguments: Any, max_seconds: float | None = None) -> Result:
        """Runs an importable function in the child, and returns its result or raises its error.

        Raises ChildEnded if the child crashes, is killed or runs out of time. It is then of no further use.
        """
        assert self.process.stdout
        self._output.truncate(0)
        started = time.monotonic()
        try:
            self._send((function, arguments, max_seconds))
            error, result = pickle.load(self.process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            is_timeout = max_seconds is not None and time.monotonic() - started >= max_seconds
            raise ChildEnded(self.process.wait(), self._last_output(), is_timeout) from None
        except BaseException:
            self.process.kill()  # after Ctrl-C, or the next call would get this one's answer
            raise
        if error:
            raise error
        answer: Result = result
        return answer

    def close(self) -> None:
        with self._output, suppress(OSError), self.process:
            self.process.kill()

    def _send(self, message: object) -> None:
        assert self.process.stdin
        pickle.dump(message, self.process.stdin)
        self.process.stdin.flush()

    def _last_output(self) -> str:
        self._output.seek(max(self._output.seek(0, os.SEEK_END) - _OUTPUT_BYTES_KEPT, 0))
        return self._output.read().decode(errors="replace")


def serve() -> None:
    """The main loop of a child: answers each call from standard input, until that closes."""
    calls, answers = os.fdopen(0, "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # so that nothing that native code prints is taken for an answer
    extension_names, imports, max_memory_bytes = pickle.load(calls)
    if sys.platform == "linux":
        _limit(max_memory_bytes)
    extensions.load(*extension_names)
    for module in imports:
        import_module(module)
    while calls.peek(1):
        function, arguments, max_seconds = pickle.load(calls)
        if max_seconds is not None:
            faulthandler.dump_traceback_later(max_seconds, exit=True)
        try:
            answer: tuple[Exception | None, Any] = None, function(*arguments)
        except Exception as error:
            answer = error, None
        faulthandler.cancel_dump_traceback_later()
        pickle.dump(answer, answers)
        answers.flush()


def _limit(max_memory_bytes: int | None) -> None:
    """Ties this process to its parent, turns core dumps off, and limits its memory."""
    import resource

    # Native code that stalls would not notice that its input has closed.
    ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if max_memory_bytes:
        with suppress(ValueError):  # the limit is lower already
            resource.setrlimit(resource.RLIMIT_DATA, (max_memory_bytes, max_memory_bytes))
