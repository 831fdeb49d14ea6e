"""What autograd's own graph says of a call: which tensors it kept, and where an unseen result comes from."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any

import torch

from analyzer._capture.recording.calls import Slots
from analyzer._capture.torch.tensors import node_of

Edge = tuple[int, int]  # the number of a node, and that of one of its results

_OWN = "own"  # stands among slots for the tensors that an op keeps and does not show


def next_number() -> int:
    """The number that autograd gives to the next node that this thread makes."""
    return int(torch.autograd._get_sequence_nr())


def is_leaf_node(node: Any) -> bool:
    return hasattr(node, "variable")


def edge_of(tensor: Any) -> Edge | None:
    return None if (node := node_of(tensor)) is None else (node._sequence_nr(), tensor.output_nr)


def edges_behind(nodes: Iterable[Any], is_passed: Callable[[Any, int], bool]) -> Iterator[tuple[Any, int]]:
    """Yields the edges out of some nodes, and out of each node behind an edge that `is_passed`."""
    waiting = list(dict.fromkeys(nodes))
    seen = set(waiting)
    while waiting:
        for node, place in waiting.pop().next_functions:
            if node is not None:
                yield node, place
                if node not in seen and is_passed(node, place):
                    seen.add(node)
                    waiting.append(node)


def saved_tensors(node: Any) -> Iterator[tuple[bool, Any]]:
    """Yields what a node keeps, each with whether that is one of its results. A checkpoint keeps stand-ins."""
    for name in _saved_names(node.__class__):
        held = getattr(node, name)
        for saved in held if isinstance(held, tuple | list) else [held]:
            if saved is not None and (data := saved.data) is not None:
                yield name.startswith(("_raw_saved_result", "_raw_saved_output")), data


@cache
def _saved_names(node_type: type) -> list[str]:
    return [name for name in dir(node_type) if name.startswith("_raw_saved_")]


def storage_of(tensor: Any) -> int | None:
    """What a tensor has in common with all that share its memory."""
    if not isinstance(tensor, torch.Tensor) or not torch._C._has_storage(tensor):
        return None
    return int(torch._C._storage_id(tensor))


def kept_slots(operands: Slots, results: Slots, first_number: int) -> list[str] | None:
    """The slots whose tensors the backward of a call keeps. None if that cannot be seen.

    It depends on which operands need gradients, and on the ops that a composite one chose. `first_number` is that of
    the call's first node.
    """

    def is_new(node: Any, _place: int = 0) -> bool:
        return not is_leaf_node(node) and node._sequence_nr() >= first_number

    made = [node for tensors in results.values() for tensor in tensors if (node := _own_node(tensor)) and is_new(node)]
    nodes = {*made, *(node for node, _ in edges_behind(made, is_new) if is_new(node))}
    if any(type(node).__name__ == "CopySlices" for node in nodes):  # a write through a view, which hides its node
        return None
    kept = set()
    for is_result, tensor in (saved for node in nodes for saved in saved_tensors(node)):
        storage, slots = storage_of(tensor), results if is_result else operands
        same = (name for name, tensors in slots.items() if storage and storage in map(storage_of, tensors))
        kept |= set(same) or {_OWN}
    return sorted(kept)


def _own_node(tensor: Any) -> Any:
    return node_of(tensor) if isinstance(tensor, torch.Tensor) else None
