"""What the oracles share inside a Paddle process: loading, walking, plain execution and crash isolation."""

import json
import os
import signal
import tempfile
from pathlib import Path

import paddle

PIR = int(paddle.__version__.split(".")[0]) >= 3
SUFFIX = ".json" if PIR else ".pdmodel"

_SECONDS_PER_JOB = 120


def execute_as_written():
    """Run ops one at a time in program order, and reuse no buffers: by default, in-place ops can race."""
    paddle.set_flags(
        {
            "FLAGS_new_executor_serial_run": True,
            "FLAGS_new_executor_sequential_run": True,
            "FLAGS_new_executor_use_inplace": False,
            "FLAGS_pir_apply_inplace_pass": False,
        }
    )
    if not PIR:
        # No flag turns this pass off, and a build strategy that does so also reorders the program.
        paddle.base.executor._apply_inplace_addto_pass = lambda *_: None


def load_program(path):
    """The program in a file, without its weights."""
    if not PIR:
        return paddle.static.Program.parse_from_string(Path(path).read_bytes())
    program = paddle.static.Program()
    paddle.base.core.deserialize_pir_program(str(path), program)
    return program


def blocks_of(program):
    """All blocks in the order of the file, the root first."""
    return list(_with_nested(program.global_block())) if PIR else program.blocks


def _with_nested(block):
    yield block
    for op in block.ops:
        for body in op.blocks():
            yield from _with_nested(body)


def isolated(function, *arguments):
    """`function`'s dict with "error": None, or {"error": text}.

    It runs in a forked process, because Paddle aborts or hangs on some programs and the batch must go on.
    """
    with tempfile.TemporaryFile("w+") as reply, tempfile.TemporaryFile("w+", errors="replace") as noise:
        child = os.fork()
        if child == 0:
            try:
                os.dup2(noise.fileno(), 2)
                signal.alarm(_SECONDS_PER_JOB)
                json.dump(attempt(function, *arguments), reply)
                reply.flush()
                os._exit(0)
            finally:
                os._exit(1)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        reply.seek(0)
        noise.seek(0)
        if status:
            return {"error": f"Paddle died with status {status}: {noise.read()[-2000:]}"}
        return json.load(reply)


def attempt(function, *arguments):
    """`function`'s dict with "error": None, or {"error": text} if it raises."""
    try:
        return {"error": None, **function(*arguments)}
    except Exception as error:
        return {"error": f"{type(error).__name__}: {error}"}
