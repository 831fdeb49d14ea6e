"""Methods of Program and Repository."""

import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, TypeVar

from analyzer._errors import ReadOnlyError

if TYPE_CHECKING:
    import pandas as pd

    from analyzer._repository import PathLike, ProgramLike, Repository

_T = TypeVar("_T")


def audit(
    repository: "Repository",
    *programs: "ProgramLike | Iterable[ProgramLike] | pd.DataFrame",
    select: str | Iterable[str] = (),
    ignore: str | Iterable[str] = (),
    rules: "PathLike | Iterable[PathLike]" = (),
    progress: Callable[[int, int], None] | None = None,
) -> "pd.DataFrame":
    """Run the rules. Gives a row for each finding in each file, worst first.

    `programs` are files and folders (which are stored first), stored programs, or a frame with a `path` or
    `program_id` column, such as the one that `ingest` gives. With none, all stored programs are audited.
    `select` and `ignore` take rule ids or glob patterns, and `rules` folders or files with more rules.
    """
    from analyzer._audit import choosing, engine
    from analyzer._audit import rules as rule_files

    database = repository._database
    if not repository.is_current:
        raise ReadOnlyError(f"{database.path} holds another version's SQL library. Open it once without `read_only`.")
    chosen = rule_files.choose(rule_files.load(_several(rules)), _several(select), _several(ignore), set())
    audited = choosing.named(repository, programs) if programs else choosing.everything(repository)
    return engine.run(database, audited, chosen, {}, (), progress)


def rules(repository: "Repository", *folders: "PathLike") -> "pd.DataFrame":
    """A row for each rule, built in or in the `folders`.

    Columns: `rule`, `severity`, `precision`, `title`, `remedy`, `description`, `needs` and `path`.
    """
    import pandas as pd

    from analyzer._audit.rules import load

    return pd.DataFrame(
        [
            (r.id, r.severity, r.precision, r.title, r.remedy, r.description, r.needs, str(r.path))
            for r in load(folders)
        ],
        columns=["rule", "severity", "precision", "title", "remedy", "description", "needs", "path"],
    )


def _several(given: _T | Iterable[_T]) -> list[_T]:
    return [given] if isinstance(given, str | os.PathLike) else list(given)  # type: ignore[list-item, arg-type]
