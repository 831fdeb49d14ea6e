"""The results of analyses, with what takes other layers: saving them, and showing them in a notebook."""

from typing import TYPE_CHECKING

from analyzer._analyses.gradients.prediction import Prediction
from analyzer._analyses.pruning.slicing import Slicing
from analyzer._model.paths import PathLike
from analyzer._model.text import counted
from analyzer._present.notebook import card, first_lines

if TYPE_CHECKING:
    from analyzer._api.program import Program
    from analyzer._edit.saving import SavedModel


class Slice(Slicing):
    """Get one from `Program.prune`. `inputs` and `outputs` are the values at its two ends, in order."""

    program: "Program"

    def save(self, prefix: PathLike, *, weights: PathLike | None = None) -> "SavedModel":
        """Write the slice as a model in the source's format, with the weights that it needs.

        `weights` is the source's weight file or folder, if it does not lie where Paddle puts it.
        """
        from analyzer._edit.saving import save

        return save(self._database, self.program, self._kept(), self.notes, prefix, weights)

    def _repr_html_(self) -> str:
        facts = {"From": first_lines(self.inputs), "To": first_lines(self.outputs), "Notes": self.notes}
        subtitle = f"slice of {counted(len(self.ops), 'op')}"
        return card(self.program.name, subtitle, facts, self.ops[["op_type", "operands", "results", "layer"]])


class Gradients(Prediction):
    """What a backward pass through a program would do. Get one from `Program.gradients`."""

    program: "Program"

    def _repr_html_(self) -> str:
        """The parameters that get no gradient come first."""
        rows = self.parameters[["parameter", "gets_gradient", "reason"]].sort_values("gets_gradient", kind="stable")
        subtitle = f"gradients reach {rows['gets_gradient'].sum():,} of {counted(len(rows), 'parameter')}"
        return card(self.program.name, subtitle, {"Loss": first_lines(self.targets), "Notes": self.notes}, rows)
