"""What is remembered of live tensors. They are held weakly, and only their metadata is read."""

import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from analyzer._graph.rows import Parameter, Value, ValueType
from analyzer._tracing.calls import dtype_name


@dataclass(slots=True, eq=False)
class Memory:
    """Shared by a tensor and its views. Each catches up with the last write when it is next read."""

    last_write: Value | None = None
    is_persistable: bool = False


@dataclass(slots=True, eq=False)
class Tracked:
    value: Value  # the version that a read sees
    memory: Memory = field(default_factory=Memory)
    seen_write: Value | None = None
    write_count: int = 0  # the framework's own count, which shows writes that were not recorded
    # The last version that took gradients. Stopping a tensor only hides its history, which can come back.
    history: Value | None = None
    parameter: Parameter | None = None


class TrackedTensors:
    """By identity: tensors overload `==`."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[weakref.ref[Any], Tracked]] = {}

    def get(self, tensor: Any) -> Tracked | None:
        entry = self._entries.get(id(tensor))
        return entry[1] if entry and entry[0]() is tensor else None

    def __getitem__(self, tensor: Any) -> Tracked:
        return self._entries[id(tensor)][1]

    def __setitem__(self, tensor: Any, tracked: Tracked) -> None:
        self._entries[id(tensor)] = weakref.ref(tensor), tracked

    def alive(self) -> Iterator[Tracked]:
        self._entries = {key: entry for key, entry in self._entries.items() if entry[0]() is not None}
        return iter(sorted({tracked for _, tracked in self._entries.values()}, key=lambda t: t.value.value_id))


def value_type(tensor: Any) -> ValueType:
    shape = getattr(tensor, "shape", None)
    return ValueType(_kind(tensor), dtype_name(getattr(tensor, "dtype", None)), None if shape is None else tuple(shape))


def _kind(tensor: Any) -> str:
    if not hasattr(tensor, "is_dense") or tensor.is_dense():
        return "tensor"
    kinds = ("sparse_coo", "sparse_csr", "selected_rows")
    return next((kind for kind in kinds if getattr(tensor, f"is_{kind}")()), "tensor")


def is_stopped(tensor: Any) -> bool | None:
    """What has no such flag, like a NumPy array, takes no gradient."""
    return getattr(tensor, "stop_gradient", True)


def write_count(tensor: Any) -> int:
    return int(tensor._inplace_version()) if hasattr(tensor, "is_dense") and tensor.is_dense() else 0
