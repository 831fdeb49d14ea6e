"""One audit, from what the user names to its findings."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa

from analyzer._analyses import choosing
from analyzer._analyses.shapes import stored as shapes
from analyzer._analyses.weights import scanning
from analyzer._audit import baselines, engine, outcome, rules, targets
from analyzer._audit.pairing import Earlier
from analyzer._audit.settings import Settings
from analyzer._audit.workspace import names_reached
from analyzer._handles.program import StoredProgram, load_program
from analyzer._ingest.files import forget_replaced
from analyzer._model.arguments import Progress
from analyzer._model.errors import NotFound
from analyzer._model.paths import PathLike, absolute
from analyzer._model.sizes import Sizes
from analyzer._store import derived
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
    losses: Sequence[str] = ()
    sizes: Sizes = Sizes()

    def over(self, settings: Settings) -> "Options":
        """These win. Rules that are selected here run whatever the settings ignore."""
        ignore = self.ignore or ([] if self.select else settings.ignore)
        own_rules = [*settings.rules, *self.rules]
        chosen, targets = self.select or settings.select, self.targets or settings.target
        return self._replace(select=chosen, ignore=ignore, rules=own_rules, targets=targets)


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
    earlier = None if options.against is None else Earlier(database, options.against)
    keep = earlier.program_ids if earlier else []
    if programs is None:
        scope = choosing.everything(database, keep).without(is_excluded)
    else:
        scope = choosing.named(database, programs, keep, progress, is_excluded)
    named = [absolute(given) for given in programs or () if isinstance(given, str | os.PathLike)]
    pairs = earlier.pairs(scope.audited, named, is_excluded) if earlier else []
    facts = {"_named_losses": _named_losses(database, scope.audited, options.losses)}
    with database.only_reading():
        facts["_sized_failures"] = _sized_failures(database, scope.audited, options.sizes)
        olds = [choosing.Audited(pair.old_program_id, pair.old_path) for pair in pairs if pair.old_program_id]
        fresh = work_out(
            database, list(dict.fromkeys([*scope.audited, *olds])), names_reached(rule.sql for rule in chosen), progress
        )
        findings, results = engine.run(database, scope.audited, chosen, wanted, pairs, progress, facts, fresh)
    derived.keep(database, *fresh, results)
    if not any("weight_scans" in facts.rows for facts in fresh):
        scanning.forget_changed(database, [item.path for item in scope.audited if item.path])
    forget_replaced(database, [*keep, *(item.program_id for item in scope.audited)])
    run = outcome.Run(scope, chosen, [target.name for target in wanted], bool(given.select), [*options.targets], named)
    return outcome.conclude(database, findings, run, review, known)


def work_out(
    database: Database, audited: Sequence[choosing.Audited], read: set[str], progress: Progress | None
) -> list[derived.Derived]:
    """The derived facts that the rules read and the database lacks."""
    fresh = []
    if read & {"weights", "weight_scans"}:
        fresh.append(scanning.scan(database, [item.path for item in audited if item.path], progress))
    if read & shapes.TABLES:
        fresh.append(shapes.missing(database, [item.program_id for item in audited], progress))
    return fresh


def _sized_failures(database: Database, audited: Sequence[choosing.Audited], sizes: Sizes) -> pa.Table | None:
    if not (sizes and audited):
        return None
    from analyzer._analyses.shapes.tabulating import infer

    fresh, conflicts = infer(database, sorted({item.program_id for item in audited}), "", sizes)
    refused = {row["program_id"] for row in conflicts}
    failures = [
        row for row in fresh.rows["size_limits"] if row["verdict"] == "fails" and row["program_id"] not in refused
    ]
    rows = [
        {key: row.get(key) for key in ("program_id", "op_id", "value_id", "statement")} for row in conflicts + failures
    ]
    return pa.Table.from_pylist(rows) if rows else None


def _named_losses(database: Database, audited: Sequence[choosing.Audited], names: Sequence[str]) -> pa.Table | None:
    """A program that lacks a name keeps its own loss, but some program must have it."""
    rows = []
    for name in names:
        found, missing = [], None
        for program_id in {item.program_id for item in audited}:
            try:
                found.append(load_program(StoredProgram, database, program_id).value(name))
            except NotFound as error:
                missing = error
        if missing and not found:
            raise missing
        rows += [{"program_id": value.program_id, "value_id": value.value_id} for value in found]
    return pa.Table.from_pylist(rows) if rows else None


def choose(options: Options, settings: Settings) -> tuple[list[rules.Rule], list[targets.Target]]:
    known = rules.load(options.rules)
    settings.check_rules([rule.id for rule in known])
    is_given = {"target": bool(options.targets), "against": options.against is not None}
    chosen = rules.choose(known, options.select, options.ignore, set(filter(is_given.get, is_given)))
    return chosen, targets.load(options.targets)
