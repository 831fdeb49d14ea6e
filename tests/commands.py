"""Runs the `opgraph` command in a process of its own, which is forked from one that has imported its libraries.

Tests of start-up, signals and pipes start a new interpreter instead.
"""

import atexit
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests import fork_server

_SLOW_IMPORTS = (
    "duckdb", "onnx", "rich.console", "analyzer._cli.app", "analyzer._api.repository", "analyzer._api.program",
    "analyzer._audit.whole_audit", "analyzer._analyses.shapes.shape_rows", "analyzer._formats.onnx.reader",
    "analyzer._edit.whole_program", "analyzer._edit.verification",
)  # fmt: skip


def run(arguments, cwd):
    """Like `subprocess.run` of the command, with its output captured as text."""
    with tempfile.TemporaryDirectory(prefix="command-") as folder:
        outputs = [Path(folder, "stdout"), Path(folder, "stderr")]
        request = {"arguments": arguments, "cwd": cwd, "environment": dict(os.environ), "outputs": outputs}
        status = fork_server.call(sys.executable, _SLOW_IMPORTS, f"{__name__}._run_in_fork", request, timeout=300)
        return subprocess.CompletedProcess(arguments, status, *(path.read_text() for path in outputs))


def _run_in_fork(arguments, cwd, environment, outputs):
    from analyzer._cli import main

    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for descriptor, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    sys.argv = ["opgraph", *arguments]
    try:
        main()
    except SystemExit as ending:
        return ending.code or 0
    finally:
        atexit._run_exitfuncs()
