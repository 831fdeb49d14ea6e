"""Infers and checks a model in a process of its own: that is native code, which a malformed model can crash or stall.

One process serves all models, and ends when its input closes.
"""

import atexit
import ctypes
import faulthandler
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from typing import IO

import msgspec
from onnx import ModelProto

from analyzer._formats.onnx import syntax, validity
from analyzer._formats.onnx.attributes import drop_weights
from analyzer._formats.onnx.inference import infer
from analyzer._model.errors import UnreadableFile

_TYPES, _DEFECTS = b"T", b"D"
_MAX_SECONDS = 60
_MAX_MEMORY_BYTES = 2 << 30
_SET_PARENT_DEATH_SIGNAL = 1  # for prctl. The signal comes when the thread that started the process ends
_CRASHES = {getattr(signal, name, None) for name in ("SIGSEGV", "SIGABRT", "SIGFPE", "SIGILL", "SIGBUS")}
_START = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"

# By the id of the process that owns them, since a fork must not share its parent's.
_locks: "dict[int, threading.Lock]" = {}
_processes: dict[int, subprocess.Popen[bytes]] = {}


def with_types(model: ModelProto) -> ModelProto | None:
    """Drops the model's weights, and gives a copy with inferred types; None if inference fails."""
    answer = _answer(_TYPES + _without_weights(model))
    return ModelProto.FromString(answer) if answer else None


def checked(model: ModelProto) -> validity.Report | None:
    """Drops the model's weights, and validates it in the helper process; None if that fails, crashes or stalls."""
    answer = _answer(_DEFECTS + _without_weights(model))
    return msgspec.json.decode(answer, type=validity.Report) if answer else None


def _without_weights(model: ModelProto) -> bytes:
    for block in syntax.blocks(model):
        for tensor in syntax.tensors(block):
            drop_weights(tensor)
    return model.SerializeToString()


def _answer(request: bytes) -> bytes:
    """Gets the helper process's answer to a request, one thread at a time and in up to three tries."""
    with _locks.setdefault(os.getpid(), threading.Lock()):
        # A process that was killed while it waited says nothing about this model, so a new one is asked.
        for _ in range(3):
            with suppress(_Killed):
                return _ask(request)
    raise UnreadableFile("could not be read: the process that infers its types was killed. Try again.")


class _Killed(Exception):
    """The helper process was killed from outside, as for want of memory, and not by a fault of the model."""


def _ask(request: bytes) -> bytes:
    """Sends one request to the helper process, which is started if need be. The answer is empty if it fails."""
    process = _processes.get(os.getpid()) or _start()
    assert process.stdin and process.stdout
    try:
        _send(process.stdin, request)
        return _receive(process.stdout)
    except (OSError, EOFError):
        if process.wait() < 0 and -process.returncode not in _CRASHES:
            raise _Killed from None
        return b""
    except BaseException:
        process.kill()  # after Ctrl-C, or the next model would get this one's answer
        process.wait()
        raise
    finally:
        if process.returncode is not None:
            _stop()


def _start() -> subprocess.Popen[bytes]:
    process = _processes[os.getpid()] = subprocess.Popen(
        [sys.executable, "-c", _START, *sys.path],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # each of its threads would count against the memory limit
        start_new_session=True,
    )
    return process


@atexit.register
def _stop() -> None:
    if process := _processes.pop(os.getpid(), None):
        with suppress(OSError), process:
            process.kill()


def _send(pipe: IO[bytes], data: bytes) -> None:
    pipe.write(len(data).to_bytes(8) + data)
    pipe.flush()


def _receive(pipe: IO[bytes]) -> bytes:
    header = pipe.read(8)
    data = pipe.read(size := int.from_bytes(header))
    if len(header) < 8 or len(data) < size:
        raise EOFError
    return data


def serve() -> None:
    """The main loop of the helper process: answers requests from standard input, within limits of time and memory."""
    if sys.platform == "linux":
        import resource

        # Native code that stalls would not notice that its input has closed.
        ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(ValueError):  # the limit is lower already
            resource.setrlimit(resource.RLIMIT_DATA, (_MAX_MEMORY_BYTES, _MAX_MEMORY_BYTES))
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # so that nothing that native code prints is taken for an answer
    while True:
        request = _receive(sys.stdin.buffer)
        faulthandler.dump_traceback_later(_MAX_SECONDS, exit=True)
        answer = b""
        with suppress(Exception):  # C++ exceptions arrive as many types
            model = ModelProto.FromString(request[1:])
            is_for_types = request.startswith(_TYPES)
            answer = infer(model).SerializeToString() if is_for_types else msgspec.json.encode(validity.check(model))
        faulthandler.cancel_dump_traceback_later()
        _send(answers, answer)
