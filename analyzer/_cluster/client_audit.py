"""The client's side of an audit of shards: the options that workers get, the baseline, and saving."""

import os
from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from analyzer._analyses.history.labels import LabelPairs
from analyzer._analyses.program_selection import Scope
from analyzer._audit import baselines, outcome, whole_audit
from analyzer._audit.options import Options, Plan
from analyzer._audit.settings import Settings, load_settings
from analyzer._cluster import joined_answers
from analyzer._ingest import moves
from analyzer._model.arguments import listed
from analyzer._model.errors import NotFound, OpgraphError
from analyzer._model.paths import PathLike, absolute
from analyzer._model.sizes import DimSizes, InputSizes, Sizes
from analyzer._model.table import Table
from analyzer._store.database import Database

if TYPE_CHECKING:
    import pandas as pd


class Audit:
    """One audit on a cluster.

    Making it checks the options, which are those of `Repository.audit`, and loads the baseline.
    """

    def __init__(
        self,
        path: Path,
        *,
        select: str | Iterable[str] = (),
        ignore: str | Iterable[str] = (),
        rules: PathLike | Iterable[PathLike] = (),
        target: PathLike | Iterable[PathLike] | None = None,
        against: PathLike | None = None,
        ranks: bool = False,
        loss: str | Iterable[str] = (),
        inputs: InputSizes = None,
        dims: DimSizes = None,
        baseline: "PathLike | pd.DataFrame | None" = None,
        save: str | Literal[False] | None = None,
        settings: PathLike | None = None,
        accepted: bool = False,
        where: LabelPairs = None,
        group_by: str | None = None,
    ) -> None:
        if where or group_by:
            raise OpgraphError("shards have no labels. Join them with `opgraph merge`, and label and audit that.")
        if against is not None and not absolute(against).is_file():
            raise NotFound(f"on a cluster, the program to compare against must be a file, and {against} is none.")
        if ranks:
            raise OpgraphError("the ranks of a job are compared in one database. Audit them without a scheduler.")
        self.path = path
        self.review = outcome.Review(load_settings(settings), baseline, save, accepted)
        self.is_selection = bool(listed(select))
        # Workers have other working directories.
        targets = [absolute(name) if absolute(name).is_file() else name for name in listed(target)]
        earlier = against and os.fspath(absolute(against))
        given = Options(listed(select), listed(ignore), list(map(absolute, listed(rules))), targets, earlier)
        self.options = given._replace(losses=listed(loss), sizes=Sizes.of(inputs, dims)).over(self.review.settings)
        self.plan = Plan(self.options, self.review.settings)
        with closing(Database(path)) as database:
            moves.follow(database)
            self.baseline = baselines.load(database, baseline)

    def finish(self, answers: Mapping[int, tuple[Table, Scope]], named: list[Path]) -> Table:
        """Joins the shards' findings, and concludes the audit as on one machine."""
        with closing(Database(self.path)) as database:
            # Without a shard to audit there are no findings, but still columns and rules.
            by_shard = {shard: found for shard, (found, _) in answers.items()} or {
                0: whole_audit.audit(database, [], self.options, outcome.Review(Settings()))
            }
            scopes = [scope for _, scope in answers.values()]
            scope = Scope(
                [item for shard_scope in scopes for item in shard_scope.audited],
                dict(sorted(item for shard_scope in scopes for item in shard_scope.unreadable.items())),
                dict(sorted(item for shard_scope in scopes for item in shard_scope.other_formats.items())),
            )
            scope = scope.without(self.review.settings.exclude.cover).naming(named)
            later = {os.path.realpath(item.path or "") for item in scope.audited}
            if (against := self.options.against) and later == {os.path.realpath(str(against))}:
                raise OpgraphError(f"both sides of the comparison are {against} as it is now. Name an earlier export.")
            is_excluded = self.review.settings.exclude.cover
            findings = joined_answers.findings(by_shard).where(lambda row: not is_excluded(row["path"] or ""))
            covered = [found.attrs for found in by_shard.values()]
            rules = self.plan.rules_named({id_ for coverage in covered for id_ in coverage["rules"]})
            targets = {name: words for coverage in covered for name, words in coverage["target_arguments"].items()}
            gaps = {path: gap for coverage in covered for path, gap in coverage["target_gaps"].items()}
            applied = {
                path: coverage["own_targets"].get(path, coverage["targets"])
                for coverage in covered
                for path in coverage["paths"]
            }
            run = outcome.Run(
                scope=scope,
                rules=rules,
                targets=targets,
                targets_by_path=applied,
                is_selection=self.is_selection,
                inputs=[*self.options.all_targets],
                named=named,
                target_gaps=gaps,
                sizes=self.options.sizes,
            )
            return outcome.conclude(database, findings, run, self.review, self.baseline)
