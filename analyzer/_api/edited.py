"""A whole program with changes."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from analyzer._api.results import after_saving
from analyzer._model.paths import PathLike

if TYPE_CHECKING:
    import pandas as pd

    from analyzer._edit.changes import Changes
    from analyzer._edit.resizing import Resized
    from analyzer._edit.saving import SavedModel


class Edited:
    """Get one from `Program.edit`. Nothing is written until `save`. `notes` says what was left as it is."""

    def __init__(self, changes: "Changes", resized: "Resized | None" = None, target: Sequence[PathLike] = ()) -> None:
        self.program, self.notes = changes.original.program, changes.notes
        self._changes, self._resized, self._target = changes, resized, target
        self._saved: SavedModel | None = None

    def __repr__(self) -> str:
        return f"<Edited {self.program.name}: {len(self._changes.rows)} changes>"

    @property
    def changes(self) -> "pd.DataFrame":
        """A row for each: `change`, `subject`, `detail`, and the option or rule that is its `cause`."""
        import pandas as pd

        from analyzer._edit.changes import COLUMNS

        return pd.DataFrame(self._changes.rows, columns=COLUMNS)

    def save(self, prefix: PathLike) -> "SavedModel":
        """Write the model as `Slice.save` would, unless its audit has an error that the source's has not.

        It is then stored, with the source as its origin.
        """
        from analyzer._edit import editing, saving

        original = self._changes.original
        check = partial(editing.require_no_new_error, original, target=self._target)
        self._saved = saved = saving.save(original, self._changes.edit, prefix, check)
        saving.store(original, [saved])
        return saved._replace(notes=self.notes + saved.notes)

    def verify(self) -> "pd.DataFrame":
        """After `save`: as `Slice.verify`, and sample by sample if the batch has changed.

        A row is empty if the original cannot run at the new sizes.
        """
        from analyzer._edit import verifying

        return verifying.of_edit(self._changes.original, self._changes.edit, after_saving(self._saved), self._resized)
