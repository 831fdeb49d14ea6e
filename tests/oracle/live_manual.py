"""Runs the manual's examples that need Paddle."""

import contextlib
import io
import runpy


def run(blocks, script, folder):
    """Gives what the blocks and the script print."""
    printed, names = io.StringIO(), {"__name__": "manual"}
    with contextlib.chdir(folder), contextlib.redirect_stdout(printed):
        for block in blocks:
            exec(compile(block, "manual", "exec"), names)
        runpy.run_path(script, run_name="__main__")
    return printed.getvalue()
