"""The public `Trace`, with the assertion that a traced training step reaches every trainable parameter."""

from collections.abc import Iterable

from analyzer._capture.recording.tracing import Tracing
from analyzer._model.arguments import listed
from analyzer._store.library import query


class Trace(Tracing):
    """A recording of the ops that a framework runs.

    Get one from `Repository.trace`, and use it in a `with` block, at whose end the program is stored.
    """

    def assert_learns(self, ignore: str | Iterable[str] = ()) -> None:
        """After the block: raise AssertionError, with reasons and source lines, unless each trainable parameter learns.

        It learns if it gets a gradient that is finite and not all zero, and is changed if any optimizer stepped.
        The loss must be finite too. `ignore` takes glob patterns of parameters' names.
        """
        __tracebackhide__ = True
        origins, program_id = self._origins(), self.program.program_id
        if lines := self._not_learning(bool(origins), listed(ignore)):
            raise AssertionError("\n".join([*lines, *origins]))
        if of_loss := [message for message, harms in origins.items() if harms == "output"]:
            raise AssertionError("\n".join(["The step's result is not finite.", *of_loss]))
        trainable = query("gradients.trainable_parameters")
        if not self._database.all(trainable, program=program_id):
            raise AssertionError("The step read no parameter that can learn.")

    def _origins(self) -> dict[str, str]:
        """A message on each place where the step's numbers stop being finite, with what that harms."""
        program_id = self.program.program_id
        if not (runs := self._database.column(query("runs.latest_if_non_finite"), program=program_id)):
            return {}
        origins = self._database.table(query("runs.origins"), program=program_id, run=runs[0]).rows
        return {origin["message"]: origin["harms"] for origin in origins}
