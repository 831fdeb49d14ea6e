"""Checks for a user's test suite, which need no database of the user's."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from analyzer._api.learning_check import Trace
from analyzer._api.repository import Repository


@contextmanager
def assert_learns(model: Any, *, ignore: str | Iterable[str] = ()) -> Iterator[Trace]:
    """Trace the training step in a `with` block, in memory, and then call `Trace.assert_learns`."""
    __tracebackhide__ = True
    with Repository(":memory:") as repository:
        with repository.trace("step", model) as trace:
            yield trace
        trace.assert_learns(ignore)
