"""The results of analyses, with what takes other layers: saving them, and showing them in a notebook."""

from contextlib import nullcontext
from functools import cached_property
from typing import TYPE_CHECKING

from analyzer._analyses.gradients.prediction import Prediction
from analyzer._analyses.pruning.slice_nodes import Slicing
from analyzer._model.errors import NotFound
from analyzer._model.paths import PathLike
from analyzer._model.sizes import DimSizes, InputSizes, Pairs, Sizes, pairs, tensor_types
from analyzer._model.table import Table, as_frame
from analyzer._model.text import counted
from analyzer._present.notebook import card, first_lines

if TYPE_CHECKING:
    import pandas as pd

    from analyzer._api.program import Program
    from analyzer._model.edit import Edit
    from analyzer._running.sample_inputs import Feed
    from analyzer._saving.model_files import SavedModel
    from analyzer._saving.original import Original

RENAME_USAGE = "--rename takes OLD=NEW"


class Slice(Slicing):
    """The part of a program that computes some values.

    Get one from `Program.prune`. `inputs` and `outputs` are the values at its two ends, in order.
    """

    program: "Program"
    _saved: "tuple[Original, Edit, SavedModel] | None" = None

    @cached_property
    def ops(self) -> "pd.DataFrame":
        """The kept ops in program order, with the columns of `listing`."""
        return self._ops.frame()

    def save(
        self, prefix: PathLike, *, weights: PathLike | None = None, types: Pairs = None, rename: Pairs = None
    ) -> "SavedModel":
        """Write the slice as a model in the source's format, with the weights that it needs.

        `weights` is the source's weight file or folder, if it does not lie where Paddle puts it. `types` states those
        of its ends, as in `{"h": "float32[1,?,8]"}`, and `rename` gives its ends other names.
        """
        from analyzer._saving import model_files

        original, edit = self._edit(weights, types, rename)
        saved = model_files.save(original, edit, prefix)
        model_files.record(original, saved)
        self._saved = original, edit, saved
        return saved._replace(notes=self.notes + saved.notes)

    @as_frame
    def verify(
        self,
        inputs: InputSizes = None,
        dims: DimSizes = None,
        *,
        feed: "Feed" = None,
        rtol: float | None = None,
        atol: float | None = None,
        weights: PathLike | None = None,
        types: Pairs = None,
        rename: Pairs = None,
    ) -> Table:
        """Run the program and the slice with the real runtime, and compare their outputs element by element.

        The inputs are seeded at the given sizes, unless `feed` has an array for each, in a dict or an `.npz` file.
        After `save`, the saved files are run. Before it, a temporary copy is, for which the last three arguments are
        those of `save`.

        Gives a row for each output: `output`, `largest_difference`, `is_same`, the sizes that it was `compared_at` and
        `only_run_at`, and the `reason` if it is not the same. `is_same` is missing where nothing could be compared, so
        test it with `.fillna(False).all()`.
        """
        from analyzer._edit import verification
        from analyzer._running.agreement import Tolerance
        from analyzer._saving import model_files

        sizes, tolerance = Sizes.of(inputs, dims), Tolerance(rtol, atol).checked()
        original, edit = self._saved[:2] if self._saved else self._edit(weights, types, rename)
        with (
            nullcontext([self._saved[2]]) if self._saved else model_files.temporary_models(original, [edit]) as (saved,)
        ):
            return verification.of_parts(original, [(edit, saved)], sizes, feed, tolerance)

    def _edit(self, weights: PathLike | None, types: Pairs, rename: Pairs) -> "tuple[Original, Edit]":
        """The source model, and the edit that cuts this slice out of it with the given types and names."""
        from analyzer._saving.original import Original, rename_ends

        original = Original(self._database, self.program, weights)
        edit, names = original.slice(self._kept()), dict(pairs(rename, RENAME_USAGE))
        stated = {
            original.ids.graph_value(self.program.value(name).value_id): tensor_type
            for name, tensor_type in tensor_types(types).items()
        }
        ends = {end.value.value_id for end in (*edit.inputs, *edit.outputs)}
        strangers = [original.graph.ssa_values[id_].name for id_ in stated.keys() - ends]
        for name in strangers + sorted(names.keys() - rename_ends(edit, names)):
            raise NotFound(f"{name} is no input or output of the slice.")
        edit.types = stated
        return original, edit

    def _repr_html_(self) -> str:
        facts = {"From": first_lines(self.inputs), "To": first_lines(self.outputs), "Notes": self.notes}
        subtitle = f"slice of {counted(len(self.ops), 'op')}"
        return card(self.program.name, subtitle, facts, self.ops[["op_type", "operands", "results", "layer"]])


class Gradients(Prediction):
    """What a backward pass through a program would do. Get one from `Program.gradients`."""

    program: "Program"

    @cached_property
    def parameters(self) -> "pd.DataFrame":
        """A row for each parameter: `parameter`, `gets_gradient` (missing if unknown), `reason`, and where.

        For a trace in which `backward` ran, also what was `observed`, the `gradient_norm`, and whether it `is_changed`.
        """
        dtypes = {"gets_gradient": "boolean", "op_id": "Int64", "is_changed": "boolean"}
        return self._table("parameters").frame().astype(dtypes)

    @cached_property
    def values(self) -> "pd.DataFrame":
        """The values that get a gradient."""
        return self._table("values").frame().astype({"gets_gradient": "boolean"})

    @cached_property
    def ops(self) -> "pd.DataFrame":
        """The ops on the gradient path in backward order, each with its `gradient_op`."""
        return self._table("ops").frame()

    @cached_property
    def sums(self) -> "pd.DataFrame":
        """The gradients that are sums, with a row for each term."""
        return self._table("sums").frame()

    @cached_property
    def saved(self) -> "pd.DataFrame":
        """The forward values that the backward pass keeps alive, largest first."""
        return self._table("saved").frame()

    @cached_property
    def dynamic_shapes(self) -> "pd.DataFrame":
        """The ops on the path whose decomposed gradient Paddle 2.6 skips, and whether Paddle 3 does too."""
        return self._table("dynamic_shapes").frame()

    def _repr_html_(self) -> str:
        """A notebook's table of the parameters, with those that get no gradient first."""
        rows = self.parameters[["parameter", "gets_gradient", "reason"]].sort_values("gets_gradient", kind="stable")
        subtitle = f"gradients reach {rows['gets_gradient'].sum():,} of {counted(len(rows), 'parameter')}"
        return card(self.program.name, subtitle, {"Loss": first_lines(self.targets), "Notes": self.notes}, rows)
