"""After any sequence of calls from several threads, the file answers as a new database of what they reported."""

import random
import shutil
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from analyzer import DatabaseError, NotFound, Repository
from tests.ingest.test_freshness import export
from tests.store.test_sharing import FORK, ingest_or_say_why
from tests.tools import FULL

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
QUESTIONS = [
    "SELECT path, sha256, programs.name FROM files FULL JOIN programs USING (program_id)",
    "SELECT sha256, op_type, count(*) FROM ops JOIN programs USING (program_id) GROUP BY ALL",
    "SELECT path, rule, message, fingerprint FROM findings WHERE audit = 'last'",
]


class User:
    """One thread's calls on files of its own, and what they reported."""

    def __init__(self, name, folder, chance):
        self.name, self.folder, self.chance = name, folder, chance
        self.db, self.exports = folder / "shared.duckdb", 0
        self.stored, self.audited = {}, {}  # by path, the inputs that its program had
        self.versions = Counter()  # by path

    def note_stored(self, path, inputs):
        self.stored[path] = inputs
        self.versions[path] += 1

    def export(self):
        self.exports += 1
        inputs = [f"{self.name}{self.exports}", *["mask"] * self.chance.randrange(2)]
        return export(self.folder / f"{self.name}{self.chance.randrange(2)}.json", *inputs), inputs

    def ingest(self, repo):
        path, inputs = self.export()
        assert list(repo.ingest(path)["status"]) == ["stored"]
        self.note_stored(path, inputs)

    def audit(self, repo):
        path, inputs = self.export()
        assert len(repo.audit(path, select="unused-input")) == len(inputs) - 1
        self.note_stored(path, inputs)
        self.audited[path] = inputs

    def compare(self, repo):
        path, inputs = self.export()
        try:
            assert len(repo.diff(path.stem, path))
        except NotFound:
            assert path not in self.stored
        else:
            self.note_stored(path, inputs)

    def remove(self, repo):
        if self.stored:
            path = self.chance.choice(sorted(self.stored))
            assert list(repo.remove(path)["path"]) == [str(path)] * self.versions.pop(path)
            del self.stored[path]
            self.audited.pop(path, None)

    def merge(self, repo):
        path, inputs = self.export()
        with Repository(self.folder / f"{self.name}.duckdb") as own:
            own.audit(path, select="unused-input")
            repo.merge(own)
            own.remove(path)
        self.note_stored(path, inputs)
        self.audited[path] = inputs

    def read(self, _):
        with Repository(self.db, read_only=True) as reader:
            sql = "SELECT list(name ORDER BY position) FROM inputs JOIN files USING (program_id) WHERE path = ?"
            assert {path: reader.rows(sql, [str(path)]).rows[0][0] for path in self.stored} == self.stored

    def act(self, shared):
        for _ in range(self.chance.randint(1, 3)):
            action = self.chance.choice([self.ingest, self.audit, self.compare, self.remove, self.merge, self.read])
            if shared and self.chance.random() < 0.5:
                action(shared)
            else:
                with Repository(self.db, exclusive=self.chance.random() < 0.5) as repo:
                    action(repo)


def answers(path):
    with Repository(path, read_only=True) as repo:
        return [sorted(repo.rows(question).rows) for question in QUESTIONS]


def made_afresh(users, path):
    with Repository(path) as repo:
        for user in users:
            for model, inputs in user.audited.items():
                repo.audit(export(model, *inputs), select="unused-input")
            repo.ingest([export(model, *inputs) for model, inputs in user.stored.items()])
    return path


@pytest.mark.parametrize("seed", range(200 if FULL else 2))
def test_a_random_sequence_of_calls(seed, tmp_path):
    chance = random.Random(seed)
    users = [User(name, tmp_path, random.Random(f"{seed}{name}")) for name in "abc"]
    db, shared = users[0].db, None
    for _ in range(3):
        shared = shared or chance.choice([lambda: Repository(db), lambda: None])()
        with ThreadPoolExecutor(len(users)) as pool:
            list(pool.map(lambda user, shared=shared: user.act(shared), users))
        match chance.choice(["fork", "fork", "delete", "copy", "close"]):
            case "fork":
                path, inputs = users[0].export()
                with FORK.Pool(1) as workers:
                    if workers.apply(ingest_or_say_why, (db, path)) == "stored":
                        users[0].note_stored(path, inputs)
                    else:
                        assert shared
            case "delete":
                for database in tmp_path.glob("*.duckdb"):
                    database.unlink()
                for user in users:
                    user.stored, user.audited, user.versions = {}, {}, Counter()
                if shared:
                    with pytest.raises(DatabaseError, match="deleted"):
                        shared.programs()
                shared = Repository(db)
            case "copy":
                shutil.copy(db, tmp_path / "backup")
            case "close" if shared:
                shared = shared.close()
    last = shared or Repository(db)
    last.ingest()  # which forgets what a comparison has kept
    subprocess.run(["cp", db, tmp_path / "as_it_is"], check=True)
    last.close()
    assert answers(tmp_path / "as_it_is") == answers(made_afresh(users, tmp_path / "afresh"))
