"""Kills, full disks and contention. Afterwards each program is whole or absent, and running again finishes."""

import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import time

import duckdb
import psutil
import pytest

from analyzer import DatabaseError, Repository
from benchmarks.programs import chain
from tests.conftest import EXAMPLES, ROOT
from tests.fabricate import Desc, weight_record
from tests.tools import FULL

KILLS = 50 if FULL else 3
SIZES = range(2000, 2024)

# Imports come first, and then a line, so that a kill lands in the work and not in start-up.
PREAMBLE = """
import sys, pandas, analyzer._api.program, analyzer._saving.model_files
from analyzer import Repository
from analyzer._ingest import run
run._GROUP_BYTES = run._PARALLEL_BYTES = 1 << 20
def ready(): print(flush=True)
"""
INGEST = "with Repository(sys.argv[1]) as repo: ready(); repo.ingest(sys.argv[2], workers=2)"
COMMAND = "from analyzer._cli import main; ready(); main()"


def start(code, *arguments, **options):
    command = [sys.executable, "-c", PREAMBLE + code, *map(str, arguments)]
    process = psutil.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)
    assert process.stdout.readline() == "\n"
    return process


def killed_at_random_moments(code, arguments, reset):
    """Runs it whole once, to learn how long it takes; then yields after each kill."""
    reset()
    process = start(f"{code}\nready()", *arguments)
    began = time.monotonic()
    assert process.stdout.readline() == "\n"
    duration = time.monotonic() - began
    process.communicate()
    moments = random.Random(0)
    for kill in range(KILLS):
        reset()
        process = start(code, *arguments)
        time.sleep(duration * (kill + moments.random()) / KILLS)
        process.kill()
        process.communicate()  # returns only when the workers, which share its pipes, are gone too
        yield


@pytest.fixture(scope="module")
def chains(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chains")
    for size in SIZES:
        chain(folder / f"{size}.json", size)
    return folder


def assert_whole_then_finished(db, chains):
    with Repository(db) as repo:
        assert repo.check().empty
        stored = repo.rows("SELECT name::INTEGER, ops, len(paths) FROM program_summary").rows
        assert all((ops, paths) == (size, 1) for size, ops, paths in stored)
        statuses = list(repo.ingest(chains)["status"])
        assert (statuses.count("unchanged"), statuses.count("stored")) == (len(stored), len(SIZES) - len(stored))
    return len(stored)


def restore(original, db):
    db.with_name(db.name + ".wal").unlink(missing_ok=True)
    shutil.copy(original, db)


def test_a_killed_ingest(db, empty_database, chains):
    kills = killed_at_random_moments(INGEST, [db, chains], lambda: restore(empty_database, db))
    survivors = [assert_whole_then_finished(db, chains) for _ in kills]
    print("programs that survived each kill:", survivors)
    assert min(survivors) < len(SIZES)


@pytest.fixture
def heavy_model(db, tmp_path):
    d = Desc()
    d.op("matmul_v2", {"X": d.feed("x"), "Y": d.parameter("w", shape=(4096, 2048))}, {"Out": "y"})
    d.fetch("y")
    path = d.save(tmp_path / "heavy.pdmodel")
    path.with_suffix(".pdiparams").write_bytes(weight_record(1, (4096, 2048)))
    with Repository(db) as repo:
        repo.ingest(path)
    return path


def test_a_killed_save(db, heavy_model, tmp_path):
    out = tmp_path / "out"
    code = "part = Repository(sys.argv[1], read_only=True).program('heavy').prune(); ready(); part.save(sys.argv[2])"
    with Repository(db, read_only=True) as repo:
        part = repo.program("heavy").prune()
        whole = {path.name: path.read_bytes() for path in part.save(out / "cut").files}
        for _ in killed_at_random_moments(code, [db, out / "cut"], lambda: shutil.rmtree(out)):
            found = {path.name: path.read_bytes() for path in out.glob("cut*")}
            assert found.items() <= whole.items() and ("cut.pdmodel" not in found or len(found) == 2)
            part.save(out / "cut")
            assert {path.name for path in out.iterdir()} == whole.keys()


def disk_with_room_for(size):
    """Writes past this file size fail as they do on a full disk."""
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}  # Python would leave truncated modules for other tests
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)), "env": environment}


@pytest.mark.parametrize("room", [1 << 10, 1 << 21])
def test_a_full_disk_during_an_ingest(db, chains, room):
    process = start(COMMAND, "ingest", chains, "--db", db, **disk_with_room_for(room))
    errors = process.communicate()[1]
    assert process.returncode == 2 and "File too large" in errors and "Traceback" not in errors
    assert assert_whole_then_finished(db, chains) < len(SIZES)


def test_a_full_disk_during_a_save(db, heavy_model, tmp_path):
    process = start(
        COMMAND, "prune", heavy_model, "-o", tmp_path / "out/cut", "--db", db, **disk_with_room_for(1 << 20)
    )
    assert process.communicate()[1].startswith("error: cannot save") and process.returncode == 2
    assert not list((tmp_path / "out").iterdir())


WAKE_WORD = EXAMPLES / "wake_word"
NEWER_WRITES = """with Repository(sys.argv[1]) as repo:
    old, new = (f"{sys.argv[2]}/{name}.onnx" for name in ("wake_word", "wake_word_converted"))
    repo.ingest(old, new); ready()
    repo.label("wake_word", team="speech", stage="production"); repo.run(old); repo.compare(old, new)
    repo.audit(sys.argv[2]); repo.merge(sys.argv[3])"""


def assert_whole_or_absent(db):
    """Each of the writes in NEWER_WRITES is all there or not at all. Returns how many are."""
    with Repository(db) as repo:
        assert repo.check().empty
        tables = ("labels", "runs", "run_tensors", "comparisons", "compared_tensors", "programs", "history")
        counts = [repo.rows(f"SELECT count(*) FROM {table}").rows[0][0] for table in tables]
    labels, runs, tensors, comparisons, pairs, programs, versions = counts
    assert labels in (0, 2) and tensors == 10 * runs and pairs == 7 * comparisons
    assert programs in (0, 2, 3) and versions == programs
    return bool(labels) + runs + comparisons + (programs == 3)


@pytest.fixture
def other_database(tmp_path, empty_database):
    with Repository(path := shutil.copy(empty_database, tmp_path / "other.duckdb")) as repo:
        repo.ingest(EXAMPLES / "unused_input")
    return path


def test_kills_amid_labels_runs_comparisons_and_a_merge(db, empty_database, other_database):
    arguments = [db, WAKE_WORD, other_database]
    kills = killed_at_random_moments(NEWER_WRITES, arguments, lambda: restore(empty_database, db))
    assert min(assert_whole_or_absent(db) for _ in kills) < 4


@pytest.mark.parametrize("command", ["label", "run", "compare", "merge", "export"])
def test_a_full_disk_during_the_newer_writes(db, other_database, tmp_path, command):
    with Repository(db) as repo:
        repo.ingest(WAKE_WORD)
    arguments = {
        "label": ["wake_word", "team=speech", "stage=production"],
        "run": ["wake_word"],
        "compare": ["wake_word", "wake_word_converted"],
        "merge": [other_database],
        "export": [tmp_path / "tables"],
    }
    process = start(COMMAND, command, *arguments[command], "--db", db, **disk_with_room_for(200))
    errors = process.communicate()[1]
    assert process.returncode == 2 and "File too large" in errors and "Traceback" not in errors, errors
    assert assert_whole_or_absent(db) == 0 and not list(tmp_path.glob("tables/*"))


def wait_for_a_worker(process):
    while not (workers := [child for child in process.children() if "child_process" in " ".join(child.cmdline())]):
        assert process.poll() is None
        time.sleep(0.01)
    return workers[0]


def test_ctrl_c(db, chains):
    restore_default = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    process = start(COMMAND, "ingest", chains, "--workers", 2, "--db", db, **restore_default)
    wait_for_a_worker(process)
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in process.communicate()[1] and process.returncode == 130
    assert assert_whole_then_finished(db, chains) < len(SIZES)


def test_a_lost_worker_loses_no_file(db, chains):
    process = start(INGEST, db, chains)
    wait_for_a_worker(process).kill()
    assert process.communicate()[1] == "" and process.returncode == 0
    assert assert_whole_then_finished(db, chains) == len(SIZES)


def test_several_readers_share_a_read_only_file(db, opgraph):
    opgraph("ingest", EXAMPLES)
    db.chmod(0o444)
    before = db.read_bytes()
    with Repository(db, read_only=True) as repo:
        assert len(opgraph("ls", "--format", "json").rows) == len(repo.programs()) == 11
        assert opgraph("prune", EXAMPLES / "frozen_batch" / "model.pdmodel", "--format", "json").rows
        assert opgraph("audit", "--format", "json").rows
    assert db.read_bytes() == before


def test_a_second_writer_waits_and_then_names_the_holder(db):
    holder = start("repo = Repository(sys.argv[1]); ready(); sys.stdin.read()", db, stdin=subprocess.PIPE)
    with pytest.raises(DatabaseError, match=rf"is in use by .*PID {holder.pid}"):
        Repository(db, wait=0.2)
    holder.stdin.close()
    Repository(db).close()


def test_files_past_the_limits_are_refused_under_a_cap_on_memory_and_time(db, tmp_path):
    folder = tmp_path / "models"
    folder.mkdir()
    head = b'{"base_code":{"magic":"pir"},"program":{"regions":[{"blocks":[{"ops":['
    (folder / "nested.json").write_bytes(head + b'{"#":"1.if","regions":[{"blocks":[{"ops":[' * 100_000)
    (folder / "many.json").write_bytes(head + b'{"#":"1.sin"},' * 2_000_000 + b'{"#":"1.sin"}]}]}]}}')
    os.truncate(shutil.copy(EXAMPLES / "frozen_batch" / "model.pdmodel", folder / "huge.pdmodel"), 1 << 36)

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, 4 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    process = start(COMMAND, "ingest", folder, "--workers", 1, "--db", db, preexec_fn=cap)
    errors = process.communicate()[1]
    assert process.returncode == 1
    assert all(cause in errors for cause in ("too deeply", "more than 2,000,000 ops", "the limit is 2,147,483,647"))


@pytest.mark.parametrize(("memory", "threads"), [("100MB", 1), ("1GB", 8), ("none", 32)])
def test_no_more_threads_run_than_the_memory_limit_can_feed(db, monkeypatch, memory, threads):
    monkeypatch.setenv("OPGRAPH_MEMORY", memory)
    connect = duckdb.connect
    Repository(db).close()
    monkeypatch.setattr(duckdb, "connect", lambda *path, **mode: connect(*path, **mode, config={"threads": 32}))
    with Repository(db, read_only=True) as repo:
        assert repo.rows("SELECT current_setting('threads')").rows == [(threads,)]


def test_ingesting_the_databases_own_folder_keeps_its_lock(db):
    with Repository(db) as repo:
        repo.ingest(db.parent)
        other = start("ready(); Repository(sys.argv[1], wait=0)", db)
        assert "is in use by" in other.communicate()[1]


def test_the_log_of_a_deleted_database_is_not_replayed(tmp_path):
    db = tmp_path / "new.duckdb"
    start("r = Repository(sys.argv[1]); r.ingest('examples'); ready(); import os; os._exit(0)", db).communicate()
    db.unlink()
    with Repository(db) as repo:
        assert repo.programs().empty
