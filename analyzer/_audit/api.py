"""Methods of Program and Repository."""

import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Literal

from analyzer._errors import ReadOnlyError

if TYPE_CHECKING:
    import pandas as pd

    from analyzer._repository import PathLike, ProgramLike, Repository


def audit(
    repository: "Repository",
    *programs: "ProgramLike | Iterable[ProgramLike] | pd.DataFrame",
    select: str | Iterable[str] = (),
    ignore: str | Iterable[str] = (),
    rules: "PathLike | Iterable[PathLike]" = (),
    target: "PathLike | Iterable[PathLike] | None" = None,
    against: "ProgramLike | None" = None,
    baseline: "PathLike | pd.DataFrame | None" = None,
    save: str | Literal[False] | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> "pd.DataFrame":
    """Run the rules. Gives a row for each finding in each file, worst first.

    `programs` are files and folders (which are stored first), stored programs, or a frame with a `path` or
    `program_id` column, such as the one that `ingest` gives. With none, all stored files are audited as they are now.

    `select` and `ignore` take rule ids or glob patterns, and `rules` folders or files with more rules. `target` is a
    built-in name, the path of an op list, or several of them. `against` is the earlier program for `export-drift`.

    Only findings that `baseline` lacks are given. It is a saved audit's name, a frame, or a file that the command
    wrote. Findings go into the `findings` table under the name `save`, or under `last` if it is None and the
    repository can be written. The frame's `attrs` has the `program_ids`, `paths` and `rules` that were covered, the
    errors of the `unreadable` files, the other `inputs` that were read, and how many findings were `in_baseline`.
    """
    from analyzer._audit import baselines, choosing, engine, outcome, targets
    from analyzer._audit import rules as rule_files

    database = repository._database
    if not repository.is_current:
        raise ReadOnlyError(f"{database.path} holds another version's SQL library. Open it once without `read_only`.")
    target_names = _several(target)
    given = {option for option, is_given in (("target", target_names), ("against", against is not None)) if is_given}
    chosen = rule_files.choose(rule_files.load(_several(rules)), _several(select), _several(ignore), given)
    runtime = targets.load(target_names)
    known = baselines.load(database, baseline)
    earlier = None if against is None else repository._find(against, as_stored=True)
    keep = [earlier.program_id] if earlier else []
    scope = choosing.named(repository, programs, keep, progress) if programs else choosing.everything(database, keep)
    if earlier:
        choosing.refuse_to_compare_with_itself(database, earlier, scope.audited)
    settings = targets.settings(database, runtime) if target_names else {}

    findings = engine.run(database, scope.audited, chosen, settings, earlier and earlier.program_id, progress)
    if save is None and database.read_only:
        save = False
    return outcome.conclude(database, findings, scope, chosen, known, save, [baseline, *target_names])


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


def _several(given: Any) -> list[Any]:
    return [given] if isinstance(given, str | os.PathLike) else list(given or ())
