"""Runs functions in forks of a process that has done the slow imports once. No call sees another's state.

`call` is the near end. The far end is `python -m tests.fork_server MODULE...`, in any environment.
"""

import atexit
import importlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
from collections import defaultdict
from functools import cache
from pathlib import Path

_REPO = Path(__file__).resolve().parents[1]
_LOCKS = defaultdict(threading.Lock)
_NOISE_SHOWN = 6000


def call(python, modules, function, arguments, timeout):
    """Runs "module.function" with that interpreter, after it has imported the modules, and returns its result.

    Arguments and result travel as JSON, paths as strings.
    """
    request = {"function": function, "arguments": arguments, "timeout": timeout, "cwd": Path.cwd()}
    with tempfile.TemporaryDirectory(prefix="fork-") as folder, _LOCKS[python]:
        Path(folder, "request.json").write_text(json.dumps(request, default=os.fspath))
        server = _server(python, *modules)
        print(folder, file=server.stdin, flush=True)
        if not (status := server.stdout.readline().strip()):
            raise RuntimeError(f"{python} cannot import {modules}")
        if not Path(folder, "reply.json").exists():
            output = Path(folder, "noise.txt").read_text(errors="replace")[-_NOISE_SHOWN:]
            raise RuntimeError(f"{function} in {python} gave no result, and ended with status {status}:\n{output}")
        return json.loads(Path(folder, "reply.json").read_text())


@cache
def _server(python, *modules):
    """The one process for these modules. It ends with this one, when its standard input closes."""
    single_threaded = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    server = subprocess.Popen(
        [python, "-m", __name__, *modules],
        env={**os.environ, "PYTHONPATH": str(_REPO), **single_threaded},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    )
    atexit.register(server.communicate)
    return server


def _answer(folder):
    """Runs the request in `folder`, and leaves its reply and all that it printed there."""
    noise = os.open(folder / "noise.txt", os.O_WRONLY | os.O_CREAT)
    os.dup2(noise, 1)
    os.dup2(noise, 2)
    request = json.loads((folder / "request.json").read_text())
    signal.alarm(request["timeout"])
    os.chdir(request["cwd"])
    module, function = request["function"].rsplit(".", 1)
    try:
        result = getattr(importlib.import_module(module), function)(**request["arguments"])
        (folder / "reply.json").write_text(json.dumps(result, default=os.fspath))
    except Exception:
        traceback.print_exc()


def _serve(modules):
    statuses = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    for module in modules:
        importlib.import_module(module)
    for line in sys.stdin:
        if not (pid := os.fork()):
            _answer(Path(line.strip()))
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(0)
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), file=statuses)


if __name__ == "__main__":
    _serve(sys.argv[1:])
