"""Methods of Repository."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

    from analyzer._repository import ProgramLike, Repository


def diff(repository: "Repository", old: "ProgramLike", new: "ProgramLike") -> "pd.DataFrame":
    """A row for each difference in structure, and none if there is none.

    The columns are `subject` (`input`, `output`, `parameter`, `op` or `value`), `change` (`added`, `removed` or
    `changed`), `name`, `property`, `old`, `new`, `location`, `old_op_id`, `op_id` and `value_id`. Across formats,
    only inputs, outputs and parameters are compared. The frame's `attrs["not_compared"]` names what was left out.

    As `old`, a stored name means the program that was stored, even if its file has a new export by now.
    """
    from analyzer._audit.choosing import refuse_to_compare_with_itself
    from analyzer._audit.engine import Audited
    from analyzer._diff.comparison import differences
    from analyzer._ingest.files import warn_if_stale

    database = repository._database
    earlier = repository._find(old, as_stored=True)
    later = repository._find(new, keep=[earlier.program_id])
    if earlier.is_by_name:
        refuse_to_compare_with_itself(database, earlier, [Audited(later.program_id, later.path)])
    for given, found in ((old, earlier), (new, later)):
        if isinstance(given, str | os.PathLike):
            warn_if_stale(database, found.program_id, found.path, is_refreshed=found is later and found.is_by_name)
    return differences(database, earlier.program_id, later.program_id)
