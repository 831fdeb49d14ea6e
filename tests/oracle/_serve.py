"""The far end of `call`: python -m tests.oracle._serve FRAMEWORK.

It imports the framework once, which takes seconds. Each request then runs in a fork, so none sees another's state.
"""

import importlib
import json
import os
import signal
import sys
import traceback
from pathlib import Path


def answer(folder):
    """Runs the request in `folder`, and leaves its reply and all that it printed there."""
    noise = os.open(folder / "noise.txt", os.O_WRONLY | os.O_CREAT)
    os.dup2(noise, 1)
    os.dup2(noise, 2)
    request = json.loads((folder / "request.json").read_text())
    signal.alarm(request["timeout"])
    os.chdir(request["cwd"])
    module, function = request["function"].rsplit(".", 1)
    try:
        result = getattr(importlib.import_module(f"tests.oracle.{module}"), function)(**request["arguments"])
        (folder / "reply.json").write_text(json.dumps(result, default=os.fspath))
    except Exception:
        traceback.print_exc()


def serve(framework):
    statuses = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    importlib.import_module(framework)
    for line in sys.stdin:
        if not (pid := os.fork()):
            answer(Path(line.strip()))
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(0)
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), file=statuses)


if __name__ == "__main__":
    serve(sys.argv[1])
