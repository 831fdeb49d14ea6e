"""Divides work into batches of about one size."""

from collections.abc import Callable, Iterable
from typing import TypeVar

_Item = TypeVar("_Item")


def batches(items: Iterable[_Item], size_of: Callable[[_Item], int], batch_size: int) -> list[list[_Item]]:
    """Groups the items, in order, into batches whose sizes add up to about `batch_size`.

    The item that fills a batch is its last, so none is empty.
    """
    made: list[list[_Item]] = []
    room = 0
    for item in items:
        if room <= 0:
            made.append([])
            room = batch_size
        made[-1].append(item)
        room -= size_of(item)
    return made
