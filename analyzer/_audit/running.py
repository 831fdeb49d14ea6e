"""One audit, from what the user names to its findings."""

from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from analyzer._analyses import choosing
from analyzer._audit import baselines, engine, outcome, rules, targets
from analyzer._model.arguments import Progress
from analyzer._model.paths import PathLike
from analyzer._store.database import Database

if TYPE_CHECKING:
    import pandas as pd


class Options(NamedTuple):
    """What decides the findings. They are those of `Repository.audit`."""

    select: list[str]
    ignore: list[str]
    rules: list[PathLike]
    targets: list[PathLike]
    against: Any = None


def audit(
    database: Database,
    programs: list[Any] | None,
    options: Options,
    baseline: "PathLike | pd.DataFrame | None" = None,
    save: str | Literal[False] | None = False,
    progress: Progress | None = None,
) -> "pd.DataFrame":
    """`programs` is None for all."""
    given = {"target": bool(options.targets), "against": options.against is not None}
    chosen = rules.choose(rules.load(options.rules), options.select, options.ignore, set(filter(given.get, given)))
    target = targets.load(options.targets)
    known = baselines.load(database, baseline)
    # Found first, or storing a new export of its file would remove it.
    earlier = None if options.against is None else choosing.find(database, options.against, as_stored=True)
    keep = [earlier.program_id] if earlier else []
    scope = (
        choosing.everything(database, keep) if programs is None else choosing.named(database, programs, keep, progress)
    )
    if earlier:
        choosing.refuse_to_compare_with_itself(database, earlier, scope.audited)
    settings = targets.settings(database, target) if options.targets else {}
    findings = engine.run(database, scope.audited, chosen, settings, earlier.program_id if earlier else None, progress)
    return outcome.conclude(database, findings, scope, chosen, known, save, [baseline, *options.targets])
