"""The client's side of an audit of shards: the options that workers get, the baseline, and saving."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

import pandas as pd

from analyzer._audit import baselines
from analyzer._audit import rules as rule_files
from analyzer._audit.api import _several
from analyzer._audit.engine import Audited
from analyzer._errors import NotFound
from analyzer._ingest.finding import PathLike, absolute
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
        save: str | None = None,
    ) -> None:
        if against is not None and not absolute(against).is_file():
            raise NotFound(f"on a cluster, the program to compare against must be a file, and {against} is none.")
        self.path = path
        self.name = baselines.LAST if save is None else save
        self.rule_paths = list(map(absolute, _several(rules)))
        # Workers have other working directories.
        self.options = {
            "select": _several(select),
            "ignore": _several(ignore),
            "rules": self.rule_paths,
            "target": [absolute(name) if Path(name).expanduser().is_file() else name for name in _several(target)],
            "against": against and os.fspath(absolute(against)),
        }
        self.known: baselines.Known = []
        if baseline is not None:
            with Repository(path) as repository:
                self.known = baselines.load(repository._database, baseline)

    def finish(self, answers: Mapping[int, tuple[pd.DataFrame, list[Audited]]]) -> pd.DataFrame:
        with Repository(self.path) as repository:
            # Without a shard to audit there are no findings, but still columns and rules.
            frames = {shard: frame for shard, (frame, _) in answers.items()} or {
                0: repository.audit([], **self.options, save=self.name)  # type: ignore[arg-type]
            }
            audited = [item for _, own in answers.values() for item in own]
            rule_ids = next(iter(frames.values())).attrs["rules"]
            ran = [rule for rule in rule_files.load(self.rule_paths) if rule.id in rule_ids]
            findings = gathering.findings(frames)
            baselines.save(repository._database, self.name, findings.drop(columns="shard"), audited, ran)
        new = baselines.only_new(findings, self.known) if self.known else findings
        new.attrs = {
            "program_ids": sorted({item.program_id for item in audited}),
            "rules": rule_ids,
            "in_baseline": len(findings) - len(new),
        }
        return new
