"""No write is lost and no answer is another's, among threads, forks, copies and the user's own connections."""

import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import numpy as np
import pytest
import sqlalchemy as sa

from analyzer import DatabaseError, OpgraphError, ReadOnlyError, Repository
from analyzer._ingest import run
from analyzer._model import paths, processes
from analyzer._store import database_file
from tests.conftest import EXAMPLES
from tests.ingest.test_freshness import export

FORK = multiprocessing.get_context("fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def names_in(path):
    """Of the programs in a copy of the file alone, which another process makes."""
    copy = Path(path).with_name("copy-" + os.urandom(4).hex() + ".duckdb")
    subprocess.run(["cp", path, copy], check=True)
    with Repository(copy, read_only=True) as repo:
        return sorted(name for (name,) in repo.rows("SELECT name FROM programs").rows)


def python(script, *arguments, **options):
    return subprocess.run(
        [sys.executable, "-c", script, *map(str, arguments)], capture_output=True, text=True, **options
    )


def is_locked(db):
    return "Could not set lock" in python("import duckdb, sys; duckdb.connect(sys.argv[1])", db).stderr


def ingest_or_say_why(db, path, read_only=False):
    try:
        with Repository(db, wait=0, read_only=read_only) as repo:
            return repo.ingest(path)["status"][0]
    except OpgraphError as error:
        return str(error)


def test_a_forked_worker_is_refused_while_its_parent_writes(db, tmp_path):
    first, second = export(tmp_path / "a.json", "a"), export(tmp_path / "b.json", "b")
    with Repository(db) as repo:
        with FORK.Pool(1) as pool:
            assert "forked" in pool.apply(ingest_or_say_why, (db, first))
        repo.ingest(second)
    with FORK.Pool(1) as pool:
        assert pool.apply(ingest_or_say_why, (db, first)) == "stored"
    with Repository(db, read_only=True), FORK.Pool(1) as pool:
        assert pool.apply(ingest_or_say_why, (db, first, True)) == "unchanged"
        assert "forked" in pool.apply(ingest_or_say_why, (db, first))
    assert names_in(db) == ["a", "b"]


def test_a_deleted_database_is_not_handed_back(db, tmp_path):
    (forgotten := Repository(db)).ingest(export(tmp_path / "a.json", "a"))
    db.unlink()
    with pytest.raises(DatabaseError, match="was deleted"):
        forgotten.ingest(tmp_path / "a.json")
    still_open = Repository(db)
    db.unlink()
    with Repository(db) as repo:
        repo.ingest(export(tmp_path / "b.json", "b"))
        still_open.close()
    assert names_in(db) == ["b"]


def build_statements(db):
    Repository(db).statements.create("sine").call_api("paddle.sin", outputs="y")


def test_statements_are_stored_at_a_normal_exit(db):
    script = "import sys, tests.store.test_sharing as t; t.build_statements(sys.argv[1])"
    assert python(script, db).stderr == ""
    with Repository(db) as repo:
        assert len(repo.statements["sine"]) == 1
        del repo.statements["sine"]
    (worker := FORK.Process(target=build_statements, args=[db])).start()
    worker.join()
    with Repository(db) as repo:
        assert len(repo.statements["sine"]) == 1


def test_the_users_own_connection_keeps_its_lock_and_its_settings(db):
    with duckdb.connect(db) as theirs:
        with pytest.raises(DatabaseError, match="not opgraph's"):
            Repository(db)
        assert is_locked(db)
        theirs.execute("SET threads = 1")
    with Repository(db):
        later = duckdb.connect(db)
    assert is_locked(db)
    later.close()
    assert not is_locked(db)


def test_what_a_call_has_stored_is_in_the_file(db, tmp_path):
    with Repository(db) as repo:
        repo.ingest(export(tmp_path / "a.json", "a"))
        assert names_in(db) == ["a"]
        with repo.engine().begin() as connection:
            connection.exec_driver_sql("UPDATE programs SET name = 'renamed'")
        assert names_in(db) == ["renamed"]


def test_a_write_by_another_process_after_a_copy_released_the_lock_is_kept(db, opgraph, tmp_path):
    with Repository(db) as repo:
        shutil.copy(db, tmp_path / "backup.duckdb")
        opgraph("ingest", export(tmp_path / "a.json", "a"), "--wait", 0)
        repo.ingest(export(tmp_path / "b.json", "b"))
        assert is_locked(db)
    assert names_in(db) == ["a", "b"]


def test_threads_that_share_a_repository_get_their_own_answers(repo, tmp_path):
    programs = {name: repo.program(export(tmp_path / f"{name}.json", name)) for name in "abcd"}
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda name: [value.name for value in programs[name].inputs], "abcd" * 50))
    assert answers == [[programs[name].inputs[0].name] for name in "abcd" * 50]
    assert len({program.inputs[0].value_id for program in programs.values()}) == 4


def test_threads_with_a_repository_each_read_and_write(db, tmp_path):
    def audit(name):
        with Repository(db, read_only=True) as reader:
            with Repository(db, exclusive=name in "ab") as writer:
                found = writer.audit(export(tmp_path / f"{name}.json", "x", name), select="unused-input")
            with pytest.raises(ReadOnlyError):
                reader.remove(name)
            return len(found), reader.program(name).name

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(audit, "abcd")) == [(1, name) for name in "abcd"]
    assert names_in(db) == list("abcd") and not is_locked(db)


def test_a_readers_engine_cannot_write_beside_a_writer(db):
    with (
        Repository(db),
        Repository(db, read_only=True) as reader,
        reader.engine().connect() as connection,
        pytest.raises(sa.exc.DBAPIError, match="read-only"),
    ):
        connection.exec_driver_sql("DELETE FROM files")


@pytest.mark.parametrize("name", ["what?.duckdb", "why?/deep/x.duckdb", "_internal.duckdb"])
def test_any_name_serves(tmp_path, name):
    for path in (export(tmp_path / "a.json", "x", "mask"), export(tmp_path / "b.json", "b")):
        with Repository(tmp_path / name) as repo:
            repo.audit(path, select="unused-input")
    with Repository(tmp_path / name, read_only=True) as repo:
        assert repo.rows("SELECT count(*) FROM findings").rows == [(1,)] and len(repo.programs()) == 2
    assert {path.name for path in tmp_path.iterdir()} == {"a.json", "b.json", name.split("/")[0]}


def test_numbers_and_columns_of_our_own_frames_are_parameters(repo):
    files = repo.ingest(EXAMPLES / "classifier_pir", EXAMPLES / "unused_input")
    by_id = "SELECT name FROM programs WHERE program_id = "
    assert repo.rows(by_id + "?", [files["program_id"][0]]).rows == [(files["name"][0],)]
    assert repo.rows(by_id + "$program_id", files.iloc[1]).rows == [(files["name"][1],)]
    for ids in (files["program_id"], files["program_id"].to_numpy(), list(np.int32([1, 2]))):
        assert len(repo.sql("FROM costs_of($ids)", {"ids": ids})) == len(repo.sql("FROM costs_of('all')"))
        assert repo.rows("SELECT len(?)", [ids]).rows == [(2,)]
    assert repo.rows("SELECT ?, ?", [np.float32(0.5), np.bool_(True)]).rows == [(0.5, True)]


def test_comments_may_stand_before_a_temp_table(repo):
    sql = "/* für\n später /* inner */ */ CREATE /* too */ TEMP TABLE t AS SELECT 1; FROM t"
    assert repo.rows(sql).rows == [(1,)]
    with pytest.raises(DatabaseError, match="only queries that read"):
        repo.rows("/* CREATE TEMP */ CREATE TABLE t AS SELECT 1; FROM t")


def test_a_quoted_name_is_no_keyword(repo):
    with pytest.raises(DatabaseError, match="only queries that read"):
        repo.rows('SET "variable" = 1; SELECT 1')


def test_a_query_with_bytes_that_are_not_utf_8(repo):
    with pytest.raises(DatabaseError, match="valid UTF-8"):
        repo.rows("SELECT '\udcff'")


def test_an_integer_primary_key_counts_by_itself(repo):
    owners = sa.Table(
        "owners", sa.MetaData(), sa.Column("id", sa.Integer, primary_key=True), sa.Column("team", sa.Text)
    )
    for _ in range(2):
        with repo.engine().begin() as connection:
            owners.create(connection)
            connection.execute(owners.insert(), [{"team": "vision"}, {"team": "speech"}])
        assert repo.rows("FROM owners ORDER BY id").rows == [(1, "vision"), (2, "speech")]
        owners.drop(repo.engine())


def ingest_in_groups(db, folder):
    run._PARALLEL_BYTES, run._GROUP_BYTES = 0, 1
    with Repository(db) as repo:
        return list(repo.ingest(folder, workers=2)["status"])


def test_a_daemon_reads_a_large_ingest_itself(db, tmp_path):
    for name in "abc":
        export(tmp_path / f"models/{name}.json", name)
    with FORK.Pool(1) as pool:
        assert pool.apply(ingest_in_groups, (db, tmp_path / "models")) == ["stored"] * 3


def test_the_count_of_workers_follows_a_containers_quota(monkeypatch):
    monkeypatch.setattr("loky.backend.context._cpu_count_cgroup", lambda _: 1)
    assert processes.worker_count() == 1


def test_windows_words_for_a_lock_are_waited_on(db, monkeypatch):
    real, refusals = (
        duckdb.connect,
        ["IO Error: Cannot open file: ...\nFile is already open in \nC:\\py.exe (PID 7)"] * 2,
    )

    def connect(*arguments, **options):
        if refusals:
            raise duckdb.IOException(refusals.pop())
        return real(*arguments, **options)

    monkeypatch.setattr(duckdb, "connect", connect)
    with pytest.raises(DatabaseError, match=r"in use by C:\\py.exe \(PID 7\)"):
        Repository(db, wait=0)
    Repository(db, wait=5).close()


def test_a_path_on_another_drive_stays_whole(monkeypatch):
    import ntpath

    monkeypatch.setattr(paths, "os", type("Windows", (), {"path": ntpath, "sep": "\\", "fspath": os.fspath}))
    assert paths.relative(r"D:\models\m.onnx", r"C:\work") == "D:/models/m.onnx"
    assert paths.relative(r"C:\models\m.onnx", r"C:\work") == "../models/m.onnx"


SPILLING = "SELECT count(*) FROM (SELECT DISTINCT md5(range::VARCHAR) || repeat('x', 200) FROM range(1000000000))"


def test_spill_is_bounded_and_the_error_names_our_setting(db, monkeypatch):
    monkeypatch.setenv("OPGRAPH_MEMORY", "64MB")
    monkeypatch.setattr(database_file, "SPILL_FACTOR", 1)
    with Repository(db) as repo, pytest.raises(DatabaseError, match="Raise OPGRAPH_MEMORY, which is 64MB") as caught:
        repo.rows(SPILLING)
    assert "PRAGMA" not in str(caught.value) and not list(db.parent.glob("*.tmp*"))


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_spill_does_not_outlive_a_command(db, ending):
    command = [sys.executable, "-m", "analyzer", "sql", SPILLING, "--db", db]
    with subprocess.Popen(command, env=os.environ | {"OPGRAPH_MEMORY": "200MB"}) as process:
        while not list(db.parent.glob("*.tmp*/*")):
            assert process.poll() is None
            time.sleep(0.05)
        process.send_signal(ending)
    if ending == signal.SIGKILL:
        Repository(db).close()
    assert process.returncode in (128 + ending, -ending) and not list(db.parent.glob("*.tmp*"))


def test_the_helper_for_onnx_ends_with_its_parent():
    import psutil

    script = """if True:
        import os, signal
        from analyzer._formats.onnx import inference_process as helper
        helper.call(len, "started")
        os.kill(pid := helper._children[os.getpid()].process.pid, signal.SIGSTOP)  # as if stalled
        print(pid, flush=True)
        os.kill(os.getpid(), signal.SIGKILL)"""
    pid, deadline = int(python(script).stdout), time.monotonic() + 10
    while psutil.pid_exists(pid) and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize("last_line", ["repo.close()", ""])
def test_a_repository_that_outlives_its_modules_ends_quietly(last_line, tmp_path):
    script = f"""
import sys, warnings
from analyzer import Repository
warnings.showwarning = lambda *_: None  # keeps this script's names alive until the modules are cleared
repo = Repository(sys.argv[1])
repo.audit(sys.argv[2])
{last_line}
"""
    done = python(script, tmp_path / "kept.duckdb", EXAMPLES / "classifier_pir")
    assert (done.returncode, done.stderr) == (0, "")
    assert names_in(tmp_path / "kept.duckdb") == ["classifier_pir"]
