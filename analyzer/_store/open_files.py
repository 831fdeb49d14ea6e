"""The database files that this process has open: one connection to each, which all its users take turns on.

DuckDB keeps one instance for each path in a process, and guards it with a POSIX lock. Left at that, writes get lost:
the instance outlives a deleted file, a forked process inherits it without the lock, and closing any other descriptor of
the file releases the lock. An `OpenFile` checks for all that before each call, and afterwards moves what was written
from the log into the file.
"""

import ctypes
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Protocol
from weakref import WeakSet, WeakValueDictionary

import duckdb

from analyzer._model.errors import DatabaseError
from analyzer._store import database_file

_SECONDS_FOR_A_CURSOR = 3  # how long a stream or a transaction in another thread is given to end


class Holder(Protocol):
    """One user of an open file."""

    is_writing: bool
    wait: float


class OpenFile:
    """A database file and this process's one connection to it, which its holders share."""

    connection: duckdb.DuckDBPyConnection

    def __init__(self, path: str) -> None:
        self.path, self.lock = path, threading.RLock()
        self.holders: WeakSet[Holder] = WeakSet()
        self.is_current = True
        self.is_temporary = False  # a scratch file, which needs no checkpoints
        self.in_transaction = False
        self.deferred: list[Callable[[], None]] = []  # writes that wait for the next call
        self._cleanup: ExitStack | None = None  # while it is connected
        self._is_writable = self.is_inherited = False
        self._descriptor = -1
        self._stamp = (0, 0)  # the file's size and modification time when we last used it
        self._depth = 0
        self._refusal: str | None = None  # why it cannot be used any more
        _everything.add(self)

    # Taking turns

    @contextmanager
    def held(self, wait: float) -> Iterator[None]:
        """Keeps other threads out. When the outermost block ends, all that it wrote is in the database's file."""
        with self.lock:
            self._depth += 1
            try:
                if self._depth > 1:
                    yield
                    return
                self._require_usable(wait)
                logged = self._log_bytes()
                try:
                    self._write_deferred()
                    yield
                except Exception:
                    with suppress(DatabaseError):
                        self._finish(logged, wait)
                    raise
                self._finish(logged, wait)
            finally:
                self._depth -= 1

    def defer(self, write: Callable[[], None]) -> None:
        """Has `write` run before the next call, or at the latest when the process ends normally."""
        if self._refusal:
            raise DatabaseError(self._refusal)
        if write not in self.deferred:
            self.deferred.append(write)
            _write_at_exit(self)

    def _write_deferred(self) -> None:
        while self.deferred:
            self.deferred[0]()
            del self.deferred[0]
        _with_deferred_writes.discard(self)

    def _require_usable(self, wait: float) -> None:
        """Before a call: checks that the file is still ours, takes its lock again, and reconnects if need be."""
        if not self._refusal and self._cleanup and self.is_gone():
            self.abandon(f"{self.path} was deleted, moved or replaced since it was opened. Open it again.")
        if self._refusal:
            raise DatabaseError(self._refusal)
        if self._cleanup:
            database_file.wait_until_free(self.path, wait, self._take_lock)
            if self._read_stamp() != self._stamp and self._other_connections() == 0:
                self._disconnect(touches_file=False)  # another process has written while our lock was lost
        self.connect(wait)

    def _finish(self, logged_before: int, wait: float) -> None:
        """After a call: moves the log into the file, and notes the file's size and modification time."""
        if self._cleanup and self._is_writable and not self.is_temporary and (logged := self._log_bytes()):
            failure = self._checkpoint(min(wait, _SECONDS_FOR_A_CURSOR) if logged != logged_before else 0)
            if failure and logged != logged_before:
                log = database_file.log_of(self.path)
                raise DatabaseError(f"the changes are in {log}, and could not be moved into {self.path}: {failure}")
        if self._cleanup:
            self._stamp = self._read_stamp()

    def _checkpoint(self, seconds: float) -> str | None:
        """Runs CHECKPOINT, waiting up to `seconds` for open transactions. Returns the cause if it fails."""
        deadline = time.monotonic() + seconds
        while True:
            try:
                self.connection.execute("CHECKPOINT")
            except duckdb.TransactionException:
                if time.monotonic() >= deadline:
                    return "a transaction from `engine()` or `stream()` is still open. End it, and they will be."
                time.sleep(0.02)
            except duckdb.Error as error:
                return str(error)
            else:
                return None

    # Connecting

    def connect(self, wait: float) -> None:
        """Connects, or reconnects, in the mode that the holders need.

        That is for writing if any holder writes, and else read-only, so that other processes can read too.
        """
        is_wanted = any(holder.is_writing for holder in self.holders)
        if self._cleanup and is_wanted != self._is_writable:
            if self.is_inherited:
                raise DatabaseError(_forked(self.path))
            deadline = time.monotonic() + min(wait, _SECONDS_FOR_A_CURSOR)
            while is_wanted and self._other_connections() and time.monotonic() < deadline:
                time.sleep(0.02)
            if not self._other_connections():
                self._disconnect()
            elif is_wanted:
                raise DatabaseError(
                    f"{self.path} cannot be opened for writing while a read-only `stream()`, `engine()` or connection "
                    "of this process is open on it. End that first."
                )
        if not self._cleanup:
            with ExitStack() as cleanup:
                self.connection, self.is_current = database_file.connect(self.path, not is_wanted, cleanup, wait)
                self._is_writable = is_wanted
                self._descriptor = _descriptor_of(self.path, is_wanted)
                self._stamp = self._read_stamp()
                self._cleanup = cleanup.pop_all()

    @contextmanager
    def closed(self, wait: float) -> Iterator[None]:
        """Disconnects for the block, in which another file may take this one's place."""
        if self._other_connections():
            raise DatabaseError(f"a `stream()` or `engine()` of this process is open on {self.path}. End that first.")
        self._disconnect()
        try:
            yield
        finally:
            self.connect(wait)

    def release(self, holder: Holder) -> None:
        """Removes a holder, and disconnects if it was the last."""
        with self.lock:
            self.holders.discard(holder)
            if self.is_inherited or not self._cleanup:
                return
            if not self.holders:
                self.deferred.clear()
                _with_deferred_writes.discard(self)
                self._disconnect(touches_file=not (self.is_temporary or self.is_gone() or self._take_lock()))
            elif not self._depth:
                with suppress(DatabaseError):  # whoever is left connects on their next call
                    self.connect(wait=0)

    def abandon(self, refusal: str) -> None:
        """Gives the file up without writing to it. Each later call fails with the message `refusal`."""
        self._refusal = refusal
        if not self.is_inherited:
            self._disconnect(touches_file=False)
        if _shared.get(self.path) is self:
            del _shared[self.path]

    def _disconnect(self, touches_file: bool = True) -> None:
        """Closes the connection, after a checkpoint if `touches_file`.

        That must be false for a file that is gone, or that another process has written or holds.
        """
        if self.is_inherited:
            raise DatabaseError(_forked(self.path))
        cleanup, self._cleanup = self._cleanup, None
        if cleanup is None:
            return
        is_shared = False
        with suppress(duckdb.Error):
            is_shared = self._other_connections() > 0
            if self._is_writable and touches_file and self._log_bytes():
                self._checkpoint(0)
        try:
            cleanup.close()
        finally:
            descriptor, self._descriptor = self._descriptor, -1
            # A connection of the user's may live on, and closing the descriptor would take its lock.
            if descriptor >= 0 and not (is_shared and database_file.count_of_descriptors(descriptor) > 1):
                os.close(descriptor)

    def __del__(self) -> None:
        if not self.is_inherited:
            try:  # noqa: SIM105 (at exit, `suppress` and the module's other names may be gone)
                self._disconnect(touches_file=False)
            except Exception:
                pass

    # The file and its lock

    def is_gone(self) -> bool:
        """Whether the file was deleted, moved or replaced since it was opened."""
        if self._descriptor < 0:
            return False
        try:
            return not os.path.samestat(os.stat(self.path), os.fstat(self._descriptor))  # noqa: PTH116 (hot path)
        except OSError:
            return True

    def _take_lock(self) -> str | None:
        """Takes DuckDB's lock again, which any read of the file in this process may have released."""
        if sys.platform != "win32":
            import fcntl

            try:
                fcntl.lockf(self._descriptor, (fcntl.LOCK_EX if self._is_writable else fcntl.LOCK_SH) | fcntl.LOCK_NB)
            except (BlockingIOError, PermissionError):
                return "another process"
            except OSError:  # a file system without locks
                return None
        return None

    def _read_stamp(self) -> tuple[int, int]:
        if self._descriptor < 0:
            return self._stamp
        status = os.fstat(self._descriptor)
        return status.st_size, status.st_mtime_ns

    def _log_bytes(self) -> int:
        try:
            return os.stat(database_file.log_of(self.path)).st_size  # noqa: PTH116 (hot path)
        except OSError:
            return 0

    def _other_connections(self) -> int:
        return database_file.other_connections(self.connection)

    def inherit(self) -> None:
        """Makes the copy of this object safe in a child process, right after a fork.

        A reader goes on under a lock of its own, and nothing is ever closed or written.
        """
        self.lock, self.deferred = threading.RLock(), []
        if self._cleanup:
            self.is_inherited = True
            # Freeing the connection would close the parent's database, and wait for threads that a fork has lost.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))
            if self._is_writable or self._depth:
                self._refusal = _forked(self.path)
        self._depth = 0


_everything: WeakSet[OpenFile] = WeakSet()
_shared: WeakValueDictionary[str, OpenFile] = WeakValueDictionary()  # by path
_with_deferred_writes: set[OpenFile] = set()
_opening_lock = threading.Lock()
_exit_hook_process = 0


def acquire(path: str, holder: Holder) -> OpenFile:
    """The open file at a path, connected as its holders need it."""
    while True:
        with _opening_lock:
            file = _shared.setdefault(path, OpenFile(path))
        with file.lock:
            if file.is_gone():
                file.abandon(f"{path} was deleted, moved or replaced since it was opened. Open it again.")
            if _shared.get(path) is not file:
                continue
            file.holders.add(holder)
            try:
                with file.held(holder.wait):
                    file.connect(holder.wait)
            except BaseException:
                file.release(holder)
                raise
            return file


def is_open(path: str) -> bool:
    """Whether this process has the file open as a database.

    For speed, only a link or a file with the name of an open one is resolved.
    """
    paths = [file.path for file in list(_shared.values()) if file.holders]
    name = os.path.basename(path)  # noqa: PTH119 (hot path)
    is_possible = any(other.endswith(name) for other in paths) or os.path.islink(path)  # noqa: PTH114
    return is_possible and os.path.realpath(path) in paths


def _descriptor_of(path: str, is_writable: bool) -> int:
    """Opens a descriptor with which to lock and watch the file, or returns -1 on Windows.

    Windows lets nobody else open, move or delete a file that DuckDB writes, so it needs no watching.
    """
    return -1 if sys.platform == "win32" else os.open(path, os.O_RDWR if is_writable else os.O_RDONLY)


def _forked(path: str) -> str:
    return (
        f"{path} was open in the process that forked this one, so it cannot be written here, nor read if that one "
        "writes. Close it before the fork, or start the workers with the `spawn` method."
    )


def _write_at_exit(file: OpenFile) -> None:
    """Has the file's deferred writes run when the process ends."""
    global _exit_hook_process
    _with_deferred_writes.add(file)
    if _exit_hook_process != os.getpid():
        from multiprocessing.util import Finalize

        # Unlike `atexit`, this also runs at the end of a worker process.
        Finalize(None, _write_all_deferred, exitpriority=100)
        _exit_hook_process = os.getpid()


def _write_all_deferred() -> None:
    for file in list(_with_deferred_writes):
        try:
            with file.held(wait=0):
                pass
        except DatabaseError as error:
            print(f"opgraph: changes to statement programs were lost: {error}", file=sys.stderr)


def _after_fork() -> None:
    global _opening_lock
    _opening_lock = threading.Lock()
    _with_deferred_writes.clear()
    for file in list(_everything):
        file.inherit()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_after_fork)
