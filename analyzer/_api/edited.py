"""A whole program with changes."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from analyzer._model.paths import PathLike
from analyzer._model.table import Table, as_frame

if TYPE_CHECKING:
    import pandas as pd

    from analyzer._edit.changes import Changes
    from analyzer._edit.new_sizes.resized_program import Resized
    from analyzer._running.sample_inputs import Feed
    from analyzer._saving.model_files import SavedModel


class Edited:
    """A program with changes, which can be audited, verified and saved.

    Get one from `Program.edit`. Nothing is written until `save`. `notes` says what was left as it is.
    """

    def __init__(self, changes: "Changes", resized: "Resized | None" = None, target: Sequence[PathLike] = ()) -> None:
        self.program, self.notes = changes.original.program, changes.notes
        self._changes, self._resized, self._target = changes, resized, target
        self._saved: SavedModel | None = None

    def __repr__(self) -> str:
        return f"<Edited {self.program.name}: {len(self._changes.rows)} changes>"

    @property
    def changes(self) -> "pd.DataFrame":
        """A row for each change: `change`, `subject`, `detail`, and the option or rule that is its `cause`."""
        return self._change_table().frame()

    def _change_table(self) -> Table:
        from analyzer._edit.changes import COLUMNS

        return Table.of_tuples(COLUMNS, self._changes.rows)

    def save(self, prefix: PathLike) -> "SavedModel":
        """Write the model as `Slice.save` would, unless its audit has an error that the source's has not.

        It is then stored, with the source as its origin.
        """
        from analyzer._edit import whole_program
        from analyzer._saving import model_files

        original = self._changes.original
        intended = self._changes.intended_errors
        check = partial(whole_program.require_no_new_error, original, target=self._target, intended=intended)
        self._saved = saved = model_files.save(original, self._changes.edit, prefix, check)
        model_files.store(original, [saved])
        return saved._replace(notes=self.notes + saved.notes)

    @as_frame
    def audit(self) -> Table:
        """The findings that the result still has, as `Repository.audit` gives them, before or after `save`."""
        from analyzer._edit import whole_program

        original = self._changes.original
        if not (self._changes.rows or self._saved or original.source.weights):
            return whole_program.findings_in(Path(str(original.source.path)), self._target)
        with self._written() as (saved,):
            return whole_program.findings_in(saved.files[0], self._target)

    @as_frame
    def verify(self, *, feed: "Feed" = None, rtol: float | None = None, atol: float | None = None) -> Table:
        """Run the original and the edited model, and compare their outputs as `Slice.verify` does.

        They are compared at the sizes that both models take, and sample by sample if the batch has changed. At a length
        that the original cannot take, the result is only run. A `feed` has sizes that the result takes.
        """
        from analyzer._edit import verification
        from analyzer._running.agreement import Tolerance

        original, edit, tolerance = self._changes.original, self._changes.edit, Tolerance(rtol, atol).checked()
        with self._written() as (saved,):
            return verification.of_edit(original, (edit, saved), self._resized, feed, tolerance)

    def _written(self) -> "AbstractContextManager[list[SavedModel]]":
        """The saved model, or else a temporary one."""
        from analyzer._saving import model_files

        return (
            nullcontext([self._saved])
            if self._saved
            else model_files.temporary_models(self._changes.original, [self._changes.edit])
        )
