"""Checks for a user's test suite, which need no database of the user's."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from analyzer._api.learning_check import Trace
from analyzer._api.program import Program
from analyzer._api.repository import Repository
from analyzer._model.table import as_table

if TYPE_CHECKING:
    from analyzer._running.comparison.shared_inputs import Feeds


@contextmanager
def assert_learns(model: Any, *, ignore: str | Iterable[str] = ()) -> Iterator[Trace]:
    """Trace the training step in a `with` block, in memory, and then call `Trace.assert_learns`."""
    __tracebackhide__ = True
    with Repository(":memory:") as repository:
        with repository.trace("step", model) as trace:
            yield trace
        trace.assert_learns(ignore)


def assert_matches(old: Any, new: Any, feed: "Feeds" = None, **options: Any) -> None:
    """Raise AssertionError, with the origins, unless two programs or live models agree on the feed.

    The arguments are those of `Repository.compare`. Nothing is stored.
    """
    __tracebackhide__ = True
    with Repository(":memory:") as repository:
        old, new = (model.path or model if isinstance(model, Program) else model for model in (old, new))
        answer = as_table(repository.compare)(old, new, feed, **options).attrs
    if not answer["agree"]:
        raise AssertionError("\n".join(answer["summary"]))
