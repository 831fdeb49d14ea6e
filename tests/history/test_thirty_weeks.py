"""Plays the weeks of a changing registry, and compares the database with the test's own record and a fresh one."""

import random
import shutil
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import count

from analyzer import Repository
from analyzer._ingest.history import versions
from tests.docs import code_blocks
from tests.history.exports import export
from tests.tools import FULL

MODELS, WEEKS = (200, 30) if FULL else (14, 6)


@dataclass
class Version:
    name: str
    week: int
    width: int
    number: int
    lost: bool
    is_there: bool = True
    labels: dict = field(default_factory=dict)


@dataclass
class Model:
    folder: object
    has_folders: bool
    versions: list = field(default_factory=list)
    labels: dict = field(default_factory=dict)


class Registry:
    """Models on disk, with what the database should know of them."""

    def __init__(self, root, rng):
        self.root, self.rng, self.models, self.numbers = root, rng, [], count(1)

    def add_model(self, week):
        self.models.append(model := Model(self.root / f"m{next(self.numbers)}", self.rng.random() < 0.4))
        self.export(model, week)

    def export(self, model, week, same_graph=False):
        last = model.versions[-1] if model.versions else None
        width, lost = (last.width, last.lost) if same_graph else (next(self.numbers), self.rng.random() < 0.4)
        version = Version(str(len(model.versions) + 1), week, width, next(self.numbers), lost)
        folder = model.folder / version.name if model.has_folders else model.folder
        export(folder / "model.pdmodel", width, version.number, lost=lost)
        model.versions.append(version)
        for old in model.versions[: -3 if model.has_folders else -1]:
            if old.is_there and model.has_folders:
                shutil.rmtree(model.folder / old.name)
            old.is_there = False

    def change(self, model, week):
        way = self.rng.choices(["export", "retrain", "rename", "move", "delete", "touch"], [50, 20, 6, 6, 1, 10])[0]
        if way in ("export", "retrain"):
            self.export(model, week, same_graph=way == "retrain")
        elif way in ("rename", "move"):
            other = f"m{next(self.numbers)}"
            target = model.folder.with_name(other) if way == "rename" else self.root / f"in_{other}" / model.folder.name
            target.parent.mkdir(exist_ok=True)
            model.folder = model.folder.rename(target)
        elif way == "touch":
            for file in model.folder.rglob("model.*"):
                file.write_bytes(file.read_bytes())
        else:
            shutil.rmtree(model.folder)
            for version in model.versions:
                version.is_there = False
            self.add_model(week)

    def history(self):
        return sorted(
            (model.folder.name, v.name, time_of(v.week), v.is_there, 2 * v.width, int(v.lost))
            for model in self.models
            for v in model.versions
        )

    def labels(self):
        return {
            (model.folder.name, getattr(holder, "name", None), *label)
            for model in self.models
            for holder in (model, *model.versions)
            for label in holder.labels.items()
        }

    def open_errors(self):
        found = set()
        for model in (model for model in self.models if model.versions[-1].is_there and model.versions[-1].lost):
            sound = [place for place, version in enumerate(model.versions) if not version.lost]
            found.add((model.folder.name, model.versions[max(sound, default=-1) + 1].name))
        return found


def time_of(week):
    return datetime(2027, 1, 1) + timedelta(weeks=week)


def current_answers(repo):
    findings = repo.audit(save=False)[["path", "program", "rule", "message", "fingerprint"]].to_numpy().tolist()
    queries = (
        "SELECT name, sha256, ops, parameter_bytes, paths FROM program_summary",
        "SELECT op_type, count(*) FROM ops GROUP BY ALL",
        "SELECT name, count(*) FROM attributes GROUP BY ALL",
        "SELECT model, path, sha256, weights_sha256, parameters, errors FROM history WHERE is_current",
    )
    return findings, [sorted(repo.rows(sql).rows) for sql in queries]


def test_history_and_labels_equal_the_record(db, empty_database, tmp_path, monkeypatch):
    rng, clock, sizes = random.Random(0), count(), []
    registry = Registry(tmp_path / "zoo", rng)
    (settings := tmp_path / "opgraph.toml").write_text(f"[history]\nkeep = {10 if FULL else 2}\n")
    for week in range(WEEKS):
        monkeypatch.setattr(versions, "now", lambda week=week: time_of(week) + timedelta(microseconds=next(clock)))
        present = [model for model in registry.models if model.versions[-1].is_there]
        for model in rng.sample(present, len(present) * 9 // 10):
            registry.change(model, week)
        while len(registry.models) < MODELS:
            registry.add_model(week)
        # Some weeks are seen by a copy of the database, or by a new one, which is then merged in.
        before = rng.choice([None, db]) if week else empty_database
        with Repository(shutil.copy(before, tmp_path / f"{week}.duckdb") if before else db) as repo:
            repo.ingest(registry.root, sync=True, settings=settings)
            repo.audit(registry.root)
            for model in rng.sample([model for model in registry.models if model.versions[-1].is_there], MODELS // 5):
                holder, value = rng.choice([model, rng.choice(model.versions)]), rng.choice(["a", "b", ""])
                repo.label(model.folder.name + (f"@{holder.name}" if holder is not model else ""), team=value)
                holder.labels = {"team": value} if value else {}
        with Repository(db) as repo:
            if before:
                repo.merge(tmp_path / f"{week}.duckdb")
                repo.ingest(registry.root, sync=True, settings=settings)
            history = (
                "SELECT model, version, date_trunc('day', first_seen), is_current, parameters, errors FROM history"
            )
            assert sorted(repo.rows(history).rows) == registry.history(), week
            assert set(repo.rows("FROM labels").rows) == registry.labels(), week
            since = "SELECT model, since_version FROM finding_history WHERE is_latest AND severity = 'error'"
            assert set(repo.rows(since).rows) == registry.open_errors(), week
            ((graphs,),) = repo.rows("SELECT count(*) FROM _internal._all_programs").rows
        sizes.append((db.stat().st_size, graphs))
    print(sizes)
    with Repository(db) as repo, Repository(shutil.copy(empty_database, tmp_path / "fresh.duckdb")) as fresh:
        fresh.ingest(registry.root)
        assert current_answers(repo) == current_answers(fresh) and repo.check().empty
    late = sizes[WEEKS * 2 // 3 :]
    assert all(max(figures) <= 1.25 * min(figures) for figures in zip(*late, strict=True))


def test_the_cookbook_on_a_registry(repo, tmp_path, monkeypatch):
    def week(number, **models):
        monkeypatch.setattr(versions, "now", lambda: datetime.now() - timedelta(weeks=number))
        repo.audit([export(tmp_path / name / "model.pdmodel", *how) for name, how in models.items()])

    week(9, ranker=(10, 1, True, True), ctr=(10,), steady=(10,))
    week(6, ranker=(11, 1, True, True), steady=(20,))
    week(1, ranker=(14, 1, True, True), ctr=(11, 1, False, True))
    repo.label("ranker", team="search"), repo.label("ctr", team="ads")
    queries = [
        query for query in code_blocks("docs/guides/cookbook.md", "sql") if "history" in query or "labels" in query
    ]
    hit, grown, open_longest = (repo.rows(query).rows for query in queries)
    assert hit == [("search", ["ranker"])]
    assert grown == [("ranker", 22, 28)]
    assert [row[:3] for row in open_longest] == [("ranker", "undefined-value", "1"), ("ctr", "undefined-value", "2")]
