"""`--scheduler`, on a real Dask cluster."""

import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from collections import Counter

import duckdb
import locket
import psutil
import pytest
from pandas.testing import assert_frame_equal

from analyzer import DatabaseError, OpgraphError, Repository, ShardedRepository
from analyzer._cluster import tasks
from analyzer._cluster.shard_assignment import MAX_SHARD_FILES, Entry, Plan
from analyzer._ingest.file_search import Candidate
from benchmarks import cluster, programs
from tests.conftest import EXAMPLES, ROOT
from tests.docs import run_examples
from tests.fabricate import Pir
from tests.tools import FULL

IDS = ["program_id", "op_id", "value_id", "shard"]


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    with cluster.scheduler(tmp_path_factory.mktemp("dask")) as running, running.workers(1):
        yield running


@pytest.fixture(scope="module")
def two_workers(dask):
    with dask.workers(1) as (second,):
        yield second


@pytest.fixture
def shards(dask, tmp_path):
    with ShardedRepository(tmp_path / "test.duckdb", scheduler=dask.address) as repository:
        yield repository


def small_program(path, width, dead_ops=1):
    p = Pir()
    x = p.data("x", shape=(2, width))
    p.fetch(p.op("relu", x, shape=(2, width)))
    for _ in range(dead_ops):
        p.op("sin", x, shape=(2, width))
    if width % 3 == 0:
        p.data("unused")
    path.parent.mkdir(exist_ok=True)
    p.save(path)
    return path


@pytest.fixture(scope="module")
def fleet(tmp_path_factory, empty_database):
    """1,000 programs, a copy and a damaged file, with what one machine makes of them."""
    folder = tmp_path_factory.mktemp("fleet") / "models"
    shutil.copytree(EXAMPLES, folder)
    shutil.copytree(folder / "unused_input", folder / "z_copy")
    (folder / "damaged.pdmodel").write_bytes(b"")
    paths = [folder]
    if FULL:
        paths += programs.build(ROOT / ".cache" / "bench" / "pir", "pir", 1000)[:750]
    for width in range(1, 251 if FULL else 501):
        small_program(folder / f"small_{width}.json", width, dead_ops=width % 2)
    with Repository(shutil.copy(empty_database, folder.parent / "one.duckdb")) as repository:
        files = repository.ingest(paths, workers=1)
        findings = repository.audit()
        kinds = repository.rows("SELECT kind, count(*) FROM ops GROUP BY ALL ORDER BY ALL")
    assert files["program_id"].nunique() > (1000 if FULL else 500) and findings["rule"].nunique() > 1
    return paths, files, findings, kinds


def assert_same_but_ids(gathered, expected):
    assert_frame_equal(*(frame.drop(columns=IDS, errors="ignore") for frame in (gathered, expected)), check_dtype=False)
    assert gathered["program_id"].nunique() == expected["program_id"].nunique()


def kill_when_busy(dask, worker, task):
    """Kills the worker from a thread once it runs such a task. Gives the thread, and the tasks that it was on."""
    address = next(address for address, pid in dask.pids().items() if pid == worker.pid)
    lost = []

    def watch():
        deadline = time.monotonic() + 240
        while not lost and time.monotonic() < deadline:
            lost.extend(key for key in dask.client.processing([address])[address] if task in str(key))
            time.sleep(0.02)
        time.sleep(0.2)
        worker.kill()

    thread = threading.Thread(target=watch, daemon=True)
    thread.start()
    return thread, lost


def test_audit_equals_one_machines_although_a_worker_is_killed(dask, shards, fleet):
    paths, files, findings, _ = fleet
    for task, job, expected in (("fill", lambda: shards.ingest(paths), files), ("audit", shards.audit, findings)):
        with dask.workers(1) as (victim,):
            thread, lost = kill_when_busy(dask, victim, task)
            result = job()
            thread.join()
            assert lost and victim.wait() == -9
        assert_same_but_ids(result, expected)
    shards.ingest(paths)
    assert not (shards.folder / tasks.STAGING).exists()


def test_a_replaced_shard_is_not_read_from_duckdbs_cache(db, tmp_path):
    shard = shutil.copy(db, tmp_path / "00000.duckdb")
    with Repository(db) as repository:
        repository.ingest(EXAMPLES / "unused_input")
    with Repository(shard, read_only=True):  # as a task that has not ended yet
        db.replace(shard)
        assert len(tasks.listing(shard)) == 1


@pytest.mark.quick
def test_the_log_of_a_shard_counts_as_part_of_it(shards, repo, tmp_path):
    shards.ingest(small_program(tmp_path / "models" / "first.json", 1))
    (shard,) = shards.folder.glob("*.duckdb")
    killed = f"""import duckdb, os
connection = duckdb.connect({str(shard)!r})
connection.execute("CREATE TABLE mine AS SELECT 7 AS n")
os._exit(0)"""
    subprocess.run([sys.executable, "-c", killed], check=True)
    assert shard.with_suffix(".duckdb.wal").exists()
    assert shards.rows("SELECT n FROM mine").rows[0][-1] == 7
    shards.ingest(small_program(tmp_path / "models" / "second.json", 2))
    repo.merge(shards.folder)
    assert len(repo.programs()) == 2 and not list(shards.folder.glob("*.wal"))


def test_audit_sql_and_merge_equal_one_machines(dask, two_workers, shards, fleet, repo):
    paths, files, findings, kinds = fleet
    stored = shards.ingest(paths)
    assert_same_but_ids(stored, files)
    assert stored["shard"].nunique() == 4
    assert_same_but_ids(shards.audit(stored), findings)
    combine = "SELECT kind, sum(n) FROM results GROUP BY ALL ORDER BY ALL"
    assert shards.rows("SELECT kind, count(*) AS n FROM ops GROUP BY ALL", combine=combine).rows == kinds.rows
    assert repo.merge(shards.folder)["duplicate"].sum() == 0
    assert repo.rows("SELECT kind, count(*) FROM ops GROUP BY ALL ORDER BY ALL") == kinds
    assert set(repo.ingest(paths, workers=1)["status"]) == {"unchanged", "unreadable"}


def test_the_cluster_listens_on_loopback_only(dask, two_workers):
    pids = [*dask.pids().values(), dask.client.run_on_scheduler(os.getpid)]
    sockets = [s for pid in pids for s in psutil.Process(pid).net_connections() if s.status == psutil.CONN_LISTEN]
    assert len(pids) == 3 and {s.laddr.ip for s in sockets} == {"127.0.0.1"}


def test_a_second_ingest_touches_only_what_changed(two_workers, shards, tmp_path):
    paths = [small_program(tmp_path / "m" / f"{width:03}.json", width) for width in range(1, 151)]
    homes = shards.ingest(tmp_path / "m").set_index("path")["shard"]
    assert homes.nunique() == 3
    inodes = {path: path.stat().st_ino for path in shards.folder.glob("*.duckdb")}
    assert set(shards.ingest(tmp_path / "m")["status"]) == {"unchanged"}
    assert inodes == {path: path.stat().st_ino for path in inodes}

    assert homes[str(paths[0])] != homes[str(paths[1])]
    shutil.copy(paths[1], paths[0])  # which moves it to the shard of that program
    paths[2].write_text("no program any more")
    small_program(paths[3], 999)
    assert list(shards.ingest(paths[:5])["status"]) == ["duplicate", "unchanged", "unreadable", "stored", "unchanged"]
    counts = "SELECT (SELECT count(*) FROM files) AS files, (SELECT count(*) FROM programs) AS programs"
    assert shards.rows(counts, combine="SELECT sum(files), sum(programs) FROM results").rows == [(150, 148)]
    assert set(shards.audit(paths[4], select="dead-code")["path"]) == {str(paths[4])}


def test_shards_follow_a_copied_checkout_a_renamed_folder_and_a_repacked_archive(dask, tmp_path):
    def audited(checkout, *paths):
        with ShardedRepository(checkout / "test.duckdb", scheduler=dask.address) as shards:
            findings = shards.audit(*(checkout / path for path in paths))
        return sorted(os.path.relpath(path, checkout) for path in findings.attrs["paths"])

    (first := tmp_path / "first").mkdir()
    small_program(first / "m" / "a.json", 1)
    shutil.make_archive(first / "zoo", "tar", EXAMPLES, "unused_input")
    (member,) = set(audited(first, "m", "zoo.tar")) - {"m/a.json"}
    second = shutil.copytree(first, tmp_path / "second")
    assert audited(second) == ["m/a.json", member]
    (second / "m").rename(second / "n")
    shutil.make_archive(second / "zoo", "tar", EXAMPLES, "frozen_batch")
    audited(second, "n")
    assert audited(second) == ["n/a.json", "zoo.tar/frozen_batch/model.pdmodel"]


def test_sql_keeps_types_and_gives_each_rows_origin(shards):
    shards.ingest(EXAMPLES)
    answer = shards.rows("SELECT sum($n::BIGINT), [1, 2] AS a, 'x' AS a, NULL AS shard", {"n": 7})
    assert answer.rows == [(0, 7, [1, 2], "x", None)] and type(answer.rows[0][1]) is int
    assert shards.sql("FROM ops WHERE false").empty
    for query, combine, message in [
        ("DELETE FROM ops", None, "only queries that read"),
        ("FROM nowhere", None, "nowhere"),
        ("SELECT 1", "FROM ops", "only the table `results`"),
        ("SELECT 1", f"COPY results TO '{shards.folder}/out.csv'", "combining query"),
        ("SELECT 1", " ", "empty"),
    ]:
        with pytest.raises(DatabaseError, match=message):
            shards.sql(query, combine=combine)


def test_the_commands(dask, opgraph, tmp_path):
    on_dask = ("--scheduler", dask.address, "--format", "json")
    (tmp_path / "empty.pdmodel").touch()
    files = opgraph("ingest", EXAMPLES, tmp_path / "empty.pdmodel", *on_dask, status=1).rows
    total = opgraph("sql", "SELECT count(*) AS n FROM files", "--combine", "SELECT sum(n) AS n FROM results", *on_dask)
    assert total.rows == [{"n": len(files)}]
    findings = opgraph("audit", "--fail-on", "warning", *on_dask, status=1).rows
    assert {"dead-code", "unused-input"} <= {finding["rule"] for finding in findings}
    assert "needs --scheduler" in opgraph("sql", "SELECT 1", "--combine", "FROM results", status=2).stderr


def test_audit_options_reach_the_workers(shards, repo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # which is not the workers' directory
    small_program(tmp_path / "earlier.json", 7)
    (tmp_path / "ops.txt").write_text("relu\n")
    (tmp_path / "mine.sql").write_text(
        "-- id: mine\n-- severity: note\n-- precision: high\n-- title: Any.\n-- remedy: None.\n"
        "SELECT program_id, name AS message FROM programs"
    )
    options = {"select": "mine,export-drift,unsupported-op", "rules": "mine.sql", "against": "earlier.json"}
    expected = repo.audit(EXAMPLES, target="ops.txt", **options)
    assert expected["rule"].nunique() == 3
    assert_same_but_ids(shards.audit(EXAMPLES, target="ops.txt", save="known", **options), expected)
    new = shards.audit(target="ops.txt", baseline="known", **options)
    assert new.empty and new.attrs["in_baseline"] == len(expected)


def test_the_manual(dask, tmp_path, monkeypatch):
    monkeypatch.setenv("SCHEDULER", dask.address)
    names = run_examples("docs/guides/scale.md", tmp_path)
    assert len(names["commonest"]) == 3 and len(names["findings"]) and (tmp_path / "parquet" / "ops.parquet").exists()


def test_a_shard_with_an_older_library_is_refreshed(shards):
    shards.ingest(EXAMPLES / "unused_input")
    with duckdb.connect(shards.folder / "00000.duckdb") as connection:
        connection.execute(
            "UPDATE _internal._library SET name = 'old' WHERE type = 'FINGERPRINT'; DROP VIEW unused_inputs"
        )
    assert len(shards.sql("FROM unused_inputs")) == 1


def test_refusals(shards, tmp_path, monkeypatch):
    with pytest.raises(DatabaseError, match="no shards"):
        shards.audit()
    (tmp_path / "nothing").mkdir()
    assert shards.audit(tmp_path / "nothing").empty
    with pytest.raises(OpgraphError, match="no-such-rule"):
        shards.audit(EXAMPLES, select="no-such-rule")
    with locket.lock_file(shards.folder / ".lock"), pytest.raises(DatabaseError, match="another ingest"):
        shards.ingest(EXAMPLES)
    monkeypatch.setattr(tasks, "version", lambda: ("another", 0))
    with pytest.raises(OpgraphError, match="another version"):
        shards.ingest(EXAMPLES)


def test_an_audit_whose_workers_all_die_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr("analyzer._cluster.cluster._WORKER_WAIT_SECONDS", 1)
    with (
        cluster.scheduler(tmp_path) as dask,
        dask.workers(1) as (worker,),
        ShardedRepository(tmp_path / "test.duckdb", scheduler=dask.address) as shards,
    ):
        submit = shards._cluster.client.map

        def kill_and_submit(*arguments, **options):
            if arguments[1]:
                worker.kill()
            return submit(*arguments, **options)

        monkeypatch.setattr(shards._cluster.client, "map", kill_and_submit)
        with pytest.raises(OpgraphError, match="has lost all its workers"):
            shards.audit(EXAMPLES)


def test_an_address_without_a_scheduler(tmp_path):
    import dask

    with socket.socket() as closed, dask.config.set({"distributed.comm.timeouts.connect": "0.3s"}):
        closed.bind(("127.0.0.1", 0))  # ours, and not listening
        with pytest.raises(OpgraphError, match="cannot reach a Dask scheduler"):
            ShardedRepository(tmp_path / "x.duckdb", scheduler=f"tcp://127.0.0.1:{closed.getsockname()[1]}")
    with pytest.raises(OpgraphError, match="cannot reach a Dask scheduler"):
        ShardedRepository(tmp_path / "x.duckdb", scheduler="")


def test_without_dask_the_error_says_what_to_install():
    code = (
        "import sys; sys.modules['distributed'] = None; from analyzer import ShardedRepository;"
        "ShardedRepository(scheduler='unused')"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=ROOT)
    assert "opgraph-analyzer[dask]" in result.stderr


def entry(path, content):
    return Entry(path, "stamp", content, content, 1, "name", None)


@pytest.mark.quick
def test_shards_are_even_and_bounded():
    changes = Plan({}).changes([(Candidate(f"/{n}"), str(n)) for n in range(20_001)], threads=2)
    sizes = Counter(len(change.ingest) for change in changes.values())
    assert max(sizes) <= MAX_SHARD_FILES and max(sizes) - min(sizes) == 1 and sizes.total() == 11


def test_a_path_that_an_interrupted_ingest_left_in_two_shards_is_put_right():
    plan = Plan({0: [entry("/a", "old")], 1: [entry("/a", "new")]})
    (changed,) = plan.changed([Candidate("/a", stamp="stamp")])
    changes = plan.changes([(changed, "new")], threads=1)
    assert (changes[0].forget, changes[1].ingest) == (["/a"], [changed])
