"""The client's side of an audit of shards: the options that workers get, the baseline, and saving."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Literal

import pandas as pd

from analyzer._audit import baselines, outcome
from analyzer._audit import rules as rule_files
from analyzer._audit.api import _several
from analyzer._audit.choosing import Scope
from analyzer._errors import NotFound, OpgraphError
from analyzer._paths import PathLike, absolute
from analyzer._repository import Repository
from analyzer._scale import gathering


class Audit:
    def __init__(
        self,
        path: Path,
        *,
        select: str | Iterable[str] = (),
        ignore: str | Iterable[str] = (),
        rules: PathLike | Iterable[PathLike] = (),
        target: PathLike | Iterable[PathLike] | None = None,
        against: PathLike | None = None,
        baseline: PathLike | pd.DataFrame | None = None,
        save: str | Literal[False] | None = None,
    ) -> None:
        if against is not None and not absolute(against).is_file():
            raise NotFound(f"on a cluster, the program to compare against must be a file, and {against} is none.")
        self.path = path
        self.save = save
        self.named = [baseline, *_several(target)]
        self.rule_paths = list(map(absolute, _several(rules)))
        # Workers have other working directories.
        self.options = {
            "select": _several(select),
            "ignore": _several(ignore),
            "rules": self.rule_paths,
            "target": [absolute(name) if Path(name).expanduser().is_file() else name for name in _several(target)],
            "against": against and os.fspath(absolute(against)),
        }
        with Repository(path) as repository:
            self.baseline = baselines.load(repository._database, baseline)

    def finish(self, answers: Mapping[int, tuple[pd.DataFrame, Scope]]) -> pd.DataFrame:
        with Repository(self.path) as repository:
            # Without a shard to audit there are no findings, but still columns and rules.
            frames = {shard: frame for shard, (frame, _) in answers.items()} or {
                0: repository.audit([], **self.options, save=False)  # type: ignore[arg-type]
            }
            scopes = [scope for _, scope in answers.values()]
            scope = Scope(
                [item for own in scopes for item in own.audited],
                dict(sorted(item for own in scopes for item in own.unreadable.items())),
            )
            later = {os.path.realpath(item.path or "") for item in scope.audited}
            if (against := self.options["against"]) and later == {os.path.realpath(str(against))}:
                raise OpgraphError(f"both sides of the comparison are {against} as it is now. Name an earlier export.")
            rule_ids = next(iter(frames.values())).attrs["rules"]
            ran = [rule for rule in rule_files.load(self.rule_paths) if rule.id in rule_ids]
            findings = gathering.findings(frames)
            return outcome.conclude(repository._database, findings, scope, ran, self.baseline, self.save, self.named)
