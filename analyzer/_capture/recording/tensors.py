"""The recorder's state for each live tensor, and what it asks of a framework. Tensors are held weakly."""

import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from analyzer._capture.recording.calls import Call
from analyzer._model.rows import Parameter, Value, ValueType


@dataclass(slots=True, eq=False)
class Memory:
    """The storage that a tensor shares with its views. Each catches up with the last write when it is next read."""

    last_write: Value | None = None
    # By `history_owner`, the last write that autograd recorded, where views share their history.
    differentiated_writes: dict[int, Value] = field(default_factory=dict)
    is_persistable: bool = False
    write_counts: dict[int, int] = field(default_factory=dict)  # by value id: the framework's count at its creation


@dataclass(slots=True, eq=False)
class Tracked:
    """What the recorder knows of one live tensor: its current value, its memory and its autograd history."""

    value: Value  # the version that a read sees
    memory: Memory = field(default_factory=Memory)
    seen_write: Value | None = None  # the last write to its memory that `value` reflects
    write_count: int = 0  # the framework's own count, which shows writes that were not recorded
    # The last version that took gradients. Stopping a tensor only hides its history, which can come back.
    history: Value | None = None
    parameter: Parameter | None = None
    first_history: Value | None = None  # where a tensor that nothing computed collects its gradient
    history_owner: int | None = None


class TrackedTensors:
    """Maps live tensors to their `Tracked` state. It goes by identity, since tensors overload `==`."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[weakref.ref[Any], Tracked]] = {}

    def get(self, tensor: Any) -> Tracked | None:
        entry = self._entries.get(id(tensor))
        return entry[1] if entry and entry[0]() is tensor else None

    def __getitem__(self, tensor: Any) -> Tracked:
        return self._entries[id(tensor)][1]

    def __setitem__(self, tensor: Any, tracked: Tracked) -> None:
        self._entries[id(tensor)] = weakref.ref(tensor), tracked

    def alive(self) -> dict[Tracked, Any]:
        """Map the state of each tensor that still exists to one of its tensors, in the order of their values."""
        tensors = {key: entry[0]() for key, entry in self._entries.items()}
        self._entries = {key: entry for key, entry in self._entries.items() if tensors[key] is not None}
        pairs = ((tracked, tensors[key]) for key, (_, tracked) in self._entries.items())
        return dict(sorted(pairs, key=lambda pair: pair[0].value.value_id))


class TensorFacts(Protocol):
    """What the recorder asks a framework about its tensors."""

    def value_type(self, tensor: Any) -> ValueType: ...

    def is_stopped(self, tensor: Any) -> bool | None: ...

    def has_history(self, tensor: Any) -> bool: ...

    def history_owner(self, tensor: Any) -> int | None:
        """What is the same for all views that get the gradient of a write through one. None if only that one does."""

    def write_count(self, tensor: Any) -> int: ...

    def skips_writes(self, call: Call) -> bool:
        """Whether this call leaves alone the operands that its op can overwrite."""

    def norm(self, tensor: Any) -> float | None:
        """The L2 norm of a tensor of floats, taken quickly and right to a few digits. None for any other."""

    def to_array(self, tensor: Any) -> Any:
        """A tensor's numbers as a NumPy array, or None if it has none."""

    def overwrite(self, tensor: Any, array: Any) -> None:
        """Puts the numbers of a NumPy array into a tensor of its shape, unseen by autograd and by `write_count`."""

    def gradient_norm(self, tensor: Any) -> float | None:
        """The L2 norm of the gradient that the tensor has collected; None if it has none."""

    def has_gradient(self, tensor: Any) -> bool: ...

    def watch_gradient(self, tensor: Any, on_arrival: Callable[[Any], None]) -> Callable[[], object]:
        """Call `on_arrival` with each gradient that reaches the tensor. Returns a function that ends the watch."""

    def checksum(self, tensor: Any) -> int: ...

    def error_line(self, error: Exception) -> str:
        """The line of one of the framework's error messages that states the cause."""
