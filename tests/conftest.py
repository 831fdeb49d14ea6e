import gc
import json
import shutil
from pathlib import Path

import pytest

from analyzer import Repository
from scripts import empty_database as template
from tests import commands

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples"
CORPUS = ROOT.parent / "shared" / "corpus"


def pytest_configure(config):
    if not hasattr(config, "workerinput"):  # once, and not in each of xdist's workers
        template.build()
    gc.set_threshold(50_000)  # as in the command, looking for cycles would take a good part of the time


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    """Copying a new database is much faster than making one."""
    path = tmp_path_factory.mktemp("empty") / "empty.duckdb"
    Repository(path).close()
    return path


@pytest.fixture
def db(tmp_path, empty_database):
    """The path of a new database that is not open."""
    return Path(shutil.copy(empty_database, tmp_path / "test.duckdb"))


@pytest.fixture
def repo(request, tmp_path, empty_database):
    with Repository(shutil.copy(empty_database, tmp_path / "repo.duckdb")) as repository:
        # A checkpoint after each call is most of a small write, and only the tests of storing are about those.
        repository._database._file.is_temporary = request.path.parent.name not in ("store", "history", "cli", "cluster")
        yield repository


@pytest.fixture(scope="session")
def corpus():
    if not CORPUS.is_dir():
        pytest.skip("the corpus of real programs is not beside the checkout")
    return CORPUS


@pytest.fixture(scope="session")
def corpus_repo(corpus, tmp_path_factory, empty_database):
    """The corpus's Paddle programs, read-only."""
    path = shutil.copy(empty_database, tmp_path_factory.mktemp("corpus") / "corpus.duckdb")
    with Repository(path) as repository:
        repository.ingest(corpus / "pir", corpus / "pdmodel")
    with Repository(path, read_only=True) as repository:
        yield repository


@pytest.fixture
def opgraph(db):
    """Runs the real command on `db`, checks its exit status, and parses `--format json`."""

    def run(*arguments, status=0, cwd=ROOT):
        result = commands.run([*map(str, arguments), "--db", str(db)], cwd)
        assert result.returncode == status, result.stderr
        assert "Traceback" not in result.stderr
        result.rows = json.loads(result.stdout) if "json" in arguments and result.stdout else None
        return result

    return run
