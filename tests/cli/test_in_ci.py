"""The command in pipelines: parallel jobs, pipes, odd terminals, and the formats that code hosts read."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time

import pytest

from analyzer import Repository
from analyzer._model.table import as_table
from analyzer._present import sarif
from tests.audit.test_audit import faulty
from tests.conftest import EXAMPLES, ROOT

MANY_ROWS = ["sql", "FROM range(300000)", "--format", "csv"]


def start(db, *arguments, **options):
    command = [sys.executable, "-m", "analyzer", *arguments, "--db", db]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, cwd=ROOT, **options)


def test_eight_audits_at_once_all_finish(tmp_path):
    folders = sorted(folder for folder in EXAMPLES.iterdir() if folder.is_dir())[:8]
    jobs = [start(tmp_path / "new.duckdb", "audit", folder) for folder in folders]
    assert [(job.communicate()[1], job.returncode) for job in jobs] == [(b"", 0)] * 8
    with Repository(tmp_path / "new.duckdb") as repo:
        assert len(repo.programs()) == 8 and repo.check().empty


def test_a_slow_reader_does_not_hold_the_database_and_may_leave(db):
    with start(db, *MANY_ROWS) as job:
        assert job.stdout.readline() == b"range\n"
        Repository(db, wait=60).close()
        assert job.poll() is None
        job.stdout.close()
        assert (job.stderr.read(), job.wait()) == (b"", 0)


def test_a_reader_that_leaves_does_not_turn_a_failure_green(db):
    with start(db, "audit", EXAMPLES, "--fail-on", "error") as job:
        job.stdout.close()
        assert (job.stderr.read(), job.wait()) == (b"", 1)


def test_ctrl_c_at_any_moment_prints_nothing(db):
    chance = random.Random(0)
    for _ in range(8):
        job = start(db, "audit", EXAMPLES, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
        while b"duckdb" not in (ROOT / f"/proc/{job.pid}/maps").read_bytes():  # Python's own start is past our reach
            time.sleep(0.01)
        time.sleep(chance.random())
        job.send_signal(signal.SIGINT)
        assert job.communicate()[1] == b"" and job.returncode in (0, 130, -signal.SIGINT)


def test_a_gbk_terminal(db, tmp_path):
    path = faulty("掩码😀").save(tmp_path / "net.json")
    job = start(db, "audit", path, env=os.environ | {"PYTHONIOENCODING": "gbk"})
    output, errors = job.communicate()
    assert "掩码\\U0001f600" in output.decode("gbk") and not errors


def test_a_database_in_a_folder_whose_name_is_not_utf8(tmp_path):
    (folder := tmp_path / os.fsdecode("模型".encode("gbk") + b"\xff")).mkdir()
    job = start(folder / "a.duckdb", "audit", EXAMPLES / "frozen_batch")
    errors = job.communicate()[1]
    assert b"Traceback" not in errors and b"UTF-8" in errors and job.returncode == 2


def test_a_read_only_database_serves_a_file_that_it_lacks(db, opgraph, tmp_path):
    before = db.read_bytes()
    with Repository(db, read_only=True):  # a reader keeps writers out as a read-only file does, also for root
        db.chmod(0o444)
        assert "stop_gradient" in opgraph("grad", EXAMPLES / "detached_parameter", "--wait", 0).stdout
        printed = opgraph("prune", EXAMPLES / "dead_auxiliary_head", "-o", "cut", "--wait", 0, cwd=tmp_path).stdout
    assert "cut.pdiparams" in printed and "conv2d" not in printed and db.read_bytes() == before


def test_long_cells_are_cut(opgraph):
    printed = opgraph("sql", "SELECT range AS n, repeat('x', if(n = 0, 100000, 1)) AS text FROM range(50)").stdout
    assert max(map(len, printed.splitlines())) < 300


def test_an_op_can_be_passed_on_as_printed(opgraph, tmp_path):
    model = EXAMPLES / "frozen_batch"
    assert "at reshape2, op 6" in opgraph("audit", model).stdout
    assert "[1,64]" in opgraph("show", model, "op 6").stdout.replace(" ", "")
    kept = opgraph("prune", model, "--to", "op 6", "--format", "json").rows
    assert kept[-1]["op_type"] == "reshape2"
    assert "reshape2" in opgraph("draw", model, "--to", "op 6").stdout


def test_several_targets_give_a_table(opgraph):
    arguments = "audit", EXAMPLES / "unused_input", "--target", "paddle2onnx", "--target", "paddle-lite"
    rows = opgraph(*arguments, "--format", "json").rows
    assert [row["target"] for row in rows if row["severity"] == "error"] == ["paddle-lite-2.12"]
    assert [row["target"] for row in rows if row["rule"] == "unused-input"] == [None]
    lines = [line.split() for line in opgraph(*arguments).stdout.splitlines()]
    assert ["program", "paddle2onnx-2.1.0", "paddle-lite-2.12"] in lines
    opgraph(*arguments, "--save", "known")
    assert opgraph(*arguments, "--baseline", "known").stdout.split()[-3:] == ["ok", "fails,", "accepted"]


def test_sarif_as_code_scanning_reads_it(opgraph, tmp_path):
    def run(*arguments, status=0):
        return json.loads(opgraph("audit", "m", "--format", "sarif", *arguments, status=status, cwd=tmp_path).stdout)

    def identities(log):
        return sorted(result["partialFingerprints"]["primaryLocationLineHash"] for result in log["runs"][0]["results"])

    shutil.copytree(EXAMPLES, tmp_path / "m")
    first = run()
    assert len(set(identities(first))) == len(identities(first)) > 0
    assert {result["level"] for result in first["runs"][0]["results"]} == {"error", "warning"}
    assert not any("kind" in result for result in first["runs"][0]["results"])
    (tmp_path / "known.sarif").write_text(json.dumps(first))
    assert identities(run("--baseline", "known.sarif", "--fail-on", "warning")) == identities(first)
    (tmp_path / "m" / "empty.onnx").touch()
    successes = [log["runs"][0]["invocations"][0]["executionSuccessful"] for log in (first, run(status=1))]
    assert successes == [True, True]  # GitHub drops all results of a run that failed


@pytest.mark.parametrize(("limit", "size"), [("MAX_RESULTS", 1), ("MAX_BYTES", 1200)])
def test_sarif_keeps_the_worst_within_the_uploads_limits(repo, monkeypatch, limit, size):
    monkeypatch.setattr(sarif, limit, size)
    [run] = sarif.log(as_table(repo.audit)(EXAMPLES, accepted=True), as_table(repo.rules)(), shows_notes=False)["runs"]
    assert [result["level"] for result in run["results"]] == ["error"]
    assert "left out, for the upload's limits" in str(run["invocations"])


def test_markdown_keeps_names_as_text(opgraph, tmp_path):
    from markdown_it import MarkdownIt

    faulty("<img src=x>|[a](b) `c` @team").save(tmp_path / "m" / "net.json")
    page = MarkdownIt().enable("table").render(opgraph("audit", tmp_path / "m", "--format", "markdown").stdout)
    assert (
        "unused-input" in page and "&lt;img src=x&gt;|[a](b) `c`" in page and "<img" not in page and "<a " not in page
    )
