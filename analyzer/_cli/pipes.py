"""Standard output that a slow reader cannot hold up, so that a command lets go of its database when it is done."""

import io
import os
import queue
import stat
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO

_CHUNK_BYTES = 1 << 16
_CHUNKS_HELD = 1024


class ReaderGone(SystemExit):
    """Ends the command because the reader of its output has closed the pipe, as `head` does. That is no failure."""

    def __init__(self) -> None:
        super().__init__(0)


class _Spool(io.RawIOBase):
    """A stream that queues what is written to it, for a thread that runs `drain` to pass on to standard output."""

    def __init__(self) -> None:
        self.chunks: queue.Queue[bytes | None] = queue.Queue(_CHUNKS_HELD)
        self.is_reader_gone = False
        self.is_ending = False

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        if self.is_reader_gone and not self.is_ending:
            self.is_ending = True
            raise ReaderGone
        self.chunks.put(bytes(data))
        return len(data)

    def drain(self) -> None:
        while (chunk := self.chunks.get()) is not None:
            try:
                while chunk and not self.is_reader_gone:
                    chunk = chunk[os.write(1, chunk) :]
            except OSError:
                self.is_reader_gone = True


@contextmanager
def spooled_output() -> Iterator[None]:
    """Sends standard output through a spool during the block, if it is a pipe."""
    original: TextIO = sys.stdout
    is_own = original is sys.__stdout__
    if isinstance(original, io.TextIOWrapper):
        original.reconfigure(errors="backslashreplace")  # a terminal's encoding may lack a name's letters
    if not is_own or not stat.S_ISFIFO(os.fstat(1).st_mode):
        yield
        return
    original.flush()
    spool = _Spool()
    drainer = threading.Thread(target=spool.drain, daemon=True)
    drainer.start()
    sys.stdout = io.TextIOWrapper(io.BufferedWriter(spool, _CHUNK_BYTES), original.encoding, "backslashreplace")
    try:
        yield
    finally:
        spool.is_ending = True
        sys.stdout.flush()
        sys.stdout = original
        spool.chunks.put(None)
        drainer.join()
