"""What opgraph asks of a framework whose models it records while they run."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from typing import Any, Protocol

from analyzer._capture.recording.calls import Call, Slots
from analyzer._capture.recording.events import Events
from analyzer._capture.recording.recorder import Recorder
from analyzer._capture.recording.spellings import Spelling, best_fitting, own_spelling
from analyzer._capture.recording.tensors import TensorFacts
from analyzer._model import catalog
from analyzer._model.errors import OpgraphError


class Hooks(Protocol):
    """A framework's hooks while they are in place."""

    def declare_end(self, tensor: Any) -> None:
        """Is told of a tensor that the user names as an input or an output. Raises if it is none."""

    def unrecorded(self, action: Callable[[], Any]) -> Any:
        """Calls `action`, and does not record the ops that it runs."""


class LiveFramework(ABC):
    """A framework that can be traced. It must be cheap to import, and import the framework only when asked."""

    name: str  # for the argument `framework`
    dialect: str  # of the ops that it records. The catalog says `is_live` of it
    packages: tuple[str, ...]  # whose frames are not the user's; the one that users import comes first
    model_type: str  # for messages
    tensor_facts: TensorFacts

    @abstractmethod
    def owns(self, model: object) -> bool:
        """Whether the object is one of the framework's models."""

    def require_installed(self) -> None:  # noqa: B027 (optional)
        """Raises unless a version that the hooks work with is installed."""

    @abstractmethod
    def hooks(self, recorder: Recorder, events: Events, model: Any) -> AbstractContextManager[Hooks]:
        """Tells `recorder` of each op, and `events` of each backward pass and optimizer step, during the block."""

    def is_about_unused_parameters(self, error: Exception) -> bool:
        """Whether the framework raised this because some parameters got no gradient, and did not say why."""
        return False

    def new_recorder(self) -> Recorder:
        return Recorder(self.dialect, self.tensor_facts, self.packages)

    # A comparison calls a model itself. A framework that can be compared overrides the first three.

    def is_tensor(self, thing: object) -> bool:
        raise OpgraphError(f"a {self.model_type} cannot be compared.")

    def evaluating(self, model: Any) -> AbstractContextManager[None]:
        """Has a model in evaluation mode and autograd off during the block, and then restores both."""
        raise OpgraphError(f"a {self.model_type} cannot be compared.")

    def tensor_for(self, model: Any, array: Any) -> Any:
        """A copy of a NumPy array that the model can read. Floats get the type of its weights."""
        raise OpgraphError(f"a {self.model_type} cannot be compared.")

    def call(self, model: Any, tensors: Mapping[str, Any]) -> Any:
        """Calls a model with tensors by the names of its arguments or, if it has other names, in their order."""
        parameters = inspect.signature(model.forward).parameters
        takes_any = all(each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD) for each in parameters.values())
        is_by_name = not tensors.keys().isdisjoint(parameters) or (
            takes_any and len(tensors) > 1 and "kwargs" in parameters
        )
        return model(**tensors) if is_by_name else model(*tensors.values())

    # A `Tracer` is told of ops by name. A framework whose ops have older names too overrides these three.

    def spelling_of(
        self, op_type: str, inputs: Iterable[str], outputs: Iterable[str], attributes: Iterable[str]
    ) -> Spelling:
        """The set of names that a call uses."""
        info = catalog.load(self.dialect).get(op_type)
        spellings = [own_spelling(info, self.dialect)] if info else []
        return best_fitting(spellings, self.dialect, op_type, inputs, outputs, attributes)

    def call_of(self, spelling: Spelling, inputs: Slots, attributes: Mapping[str, Any]) -> Call:
        """A call in the catalog's names, from operands and attributes in those of `spelling`."""
        operands = {slot: tensors for slot, tensors in inputs.items() if tensors}
        return Call(spelling.today, operands, dict(attributes), spelling.dialect)

    def check_runnable(self, spelling: Spelling, call: Call) -> None:  # noqa: B027 (optional)
        """Raises unless an executor that runs `call` computes what the caller's op does."""
