"""The `opgraph` command: a thin layer over the library. Heavy imports wait until a command needs them."""

import gc
import os
import signal
import sys
import threading

_ENDING = (signal.SIGINT, signal.SIGTERM)
_SECONDS_TO_CLEAN_UP = 2


def main() -> None:
    """Runs the command line, and exits with its status.

    Ctrl-C and SIGTERM end the command after it has cleaned up, such as what a query has spilled. Nothing is printed
    then, whatever a library makes of the interruption: another error, or nothing.
    """
    interrupted_status = 0

    def interrupt(number: int, _frame: object) -> None:
        nonlocal interrupted_status
        interrupted_status = 128 + number
        _ignore_signals()
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        timer = threading.Timer(_SECONDS_TO_CLEAN_UP, _exit_now, [interrupted_status])
        timer.daemon = True
        timer.start()
        raise KeyboardInterrupt

    for number in _ENDING:
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, interrupt)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # nothing here needs more, and they are slow to start
    gc.set_threshold(200_000)  # imports and rows hold few cycles, and looking for them takes a tenth of a short run
    try:
        from analyzer._cli.app import run

        status = run()
        _ignore_signals()  # all is done
    finally:
        if interrupted_status:
            if os.isatty(1):
                os.write(1, b"\x1b[?25h\n")  # a progress bar hides the cursor
            sys.exit(interrupted_status)
    gc.freeze()  # or the garbage collector scans every object again at exit
    sys.exit(status)


def _exit_now(status: int) -> None:
    """Ends the process when cleaning up after an interruption takes too long.

    DuckDB may go on with a step of an interrupted query for minutes, and only then remove what it has spilled.
    """
    from analyzer._model.processes import exit_now

    exit_now(status)


def _ignore_signals() -> None:
    for number in _ENDING:
        signal.signal(number, signal.SIG_IGN)
