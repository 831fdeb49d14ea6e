"""The `opgraph` command: a thin layer over the library. Heavy imports wait until a command needs them."""

import gc
import os
import signal
import sys
import threading

_INTERRUPTED = 130
_SECONDS_TO_CLEAN_UP = 2


def main() -> None:
    """After Ctrl-C nothing is printed, whatever a library makes of the interruption: another error, or nothing."""
    was_interrupted = False

    def interrupt(*_: object) -> None:
        nonlocal was_interrupted
        was_interrupted = True
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        timer = threading.Timer(_SECONDS_TO_CLEAN_UP, os._exit, [_INTERRUPTED])
        timer.daemon = True
        timer.start()
        raise KeyboardInterrupt

    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:
        signal.signal(signal.SIGINT, interrupt)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # nothing here needs more, and they are slow to start
    gc.set_threshold(200_000)  # imports and rows hold few cycles, and looking for them takes a tenth of a short run
    try:
        from analyzer._cli.app import run

        status = run()
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # all is done
    finally:
        if was_interrupted:
            if os.isatty(1):
                os.write(1, b"\x1b[?25h\n")  # a progress bar hides the cursor
            sys.exit(_INTERRUPTED)
    gc.freeze()  # or Python looks through all of it again on its way out
    sys.exit(status)
