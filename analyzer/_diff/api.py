"""Methods of Repository."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

    from analyzer._repository import ProgramLike, Repository


def diff(repository: "Repository", old: "ProgramLike", new: "ProgramLike") -> "pd.DataFrame":
    """A row for each difference in structure, and none if there is none.

    The columns are `subject` (`input`, `output`, `parameter`, `op` or `value`), `change` (`added`, `removed` or
    `changed`), `name`, `property`, `old`, `new`, `location`, `old_op_id`, `op_id` and `value_id`. Across formats,
    only inputs, outputs and parameters are compared.
    """
    return repository._database.frame(
        "SELECT * EXCLUDE (program_id) FROM differences($old, [$new])",
        old=repository.program(old).program_id,
        new=repository.program(new).program_id,
    )
