"""One audit, from what the user names to its findings."""

import os
from typing import TYPE_CHECKING, Any, NamedTuple

from analyzer._analyses import choosing
from analyzer._audit import baselines, engine, outcome, rules, targets
from analyzer._audit.settings import Settings
from analyzer._model.arguments import Progress
from analyzer._model.paths import PathLike, absolute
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

    def over(self, settings: Settings) -> "Options":
        """These win. Rules that are selected here run whatever the settings ignore."""
        ignore = self.ignore or ([] if self.select else settings.ignore)
        own_rules = [*settings.rules, *self.rules]
        return Options(self.select or settings.select, ignore, own_rules, self.targets or settings.target, self.against)


def audit(
    database: Database,
    programs: list[Any] | None,
    given: Options,
    review: outcome.Review,
    progress: Progress | None = None,
) -> "pd.DataFrame":
    """`programs` is None for all."""
    options, is_excluded = given.over(review.settings), review.settings.exclude.cover
    chosen, wanted = choose(options, review.settings)
    known = baselines.load(database, review.baseline)
    # Found first, or storing a new export of its file would remove it.
    earlier = None if options.against is None else choosing.find(database, options.against, as_stored=True)
    keep = [earlier.program_id] if earlier else []
    if programs is None:
        scope = choosing.everything(database, keep).without(is_excluded)
    else:
        scope = choosing.named(database, programs, keep, progress, is_excluded)
    if earlier:
        choosing.refuse_to_compare_with_itself(database, earlier, scope.audited)
    with database.only_reading():
        findings = engine.run(
            database, scope.audited, chosen, wanted, earlier.program_id if earlier else None, progress
        )
    named = [absolute(given) for given in programs or () if isinstance(given, str | os.PathLike)]
    run = outcome.Run(scope, chosen, [target.name for target in wanted], bool(given.select), [*options.targets], named)
    return outcome.conclude(database, findings, run, review, known)


def choose(options: Options, settings: Settings) -> tuple[list[rules.Rule], list[targets.Target]]:
    known = rules.load(options.rules)
    settings.check_rules([rule.id for rule in known])
    is_given = {"target": bool(options.targets), "against": options.against is not None}
    chosen = rules.choose(known, options.select, options.ignore, set(filter(is_given.get, is_given)))
    return chosen, targets.load(options.targets)
