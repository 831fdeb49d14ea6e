import csv
import io
import subprocess
import sys

import pytest

from tests.conftest import EXAMPLES, ROOT
from tests.fabricate import Pir


@pytest.mark.quick
def test_storing_listing_showing_and_removing(opgraph):
    assert "11 files: 11 stored." in opgraph("ingest", EXAMPLES).stderr
    assert len(opgraph("ls", "--format", "json").rows) == 11
    (summary,) = opgraph("show", "refinement_loop", "--format", "json").rows
    assert (summary["format"], summary["inputs"], summary["ops"], summary["parameters"]) == ("pir", ["signal"], 28, 6)
    found = opgraph("show", summary["sha256"][:8], "--op-type", "tanh", "--format", "json").rows
    assert [row["value"] for row in found] == ["%23"]
    assert "Which write of that name" in opgraph("schema", "ssa_values").stdout
    opgraph("rm", "refinement_loop")
    assert opgraph("sql", "SELECT count(*) AS n FROM programs", "--format", "json").rows == [{"n": 10}]
    assert "is whole" in opgraph("check").stderr


def test_exit_statuses(opgraph, tmp_path):
    (tmp_path / "empty.pdmodel").touch()
    assert "empty.pdmodel is empty" in opgraph("ingest", tmp_path / "empty.pdmodel", EXAMPLES, status=1).stderr
    assert "Close matches: frozen_batch" in opgraph("show", "frozen_bach", status=2).stderr
    assert "only queries that read" in opgraph("sql", "DROP TABLE ops", status=2).stderr
    assert "Name one" in opgraph("grad", EXAMPLES, status=2).stderr
    assert "without it" in opgraph("show", "frozen_batch", "--ops", "--layer", "x", status=2).stderr
    assert "source's format" in opgraph("prune", "frozen_batch", "-o", tmp_path / "m.onnx", status=2).stderr


def test_audit_takes_a_stored_name_and_no_gate_passes_on_nothing(opgraph):
    assert "holds no program" in opgraph("audit", "--fail-on", "error", status=2).stderr
    opgraph("ingest", EXAMPLES)
    assert {row["program"] for row in opgraph("audit", "frozen_batch", "--format", "json").rows} == {"frozen_batch"}


def test_the_version():
    assert subprocess.check_output([sys.executable, "-m", "analyzer", "--version"], cwd=ROOT).startswith(b"opgraph 1.")


def test_names_stay_text(opgraph, tmp_path):
    name = "=1+1\x1b[31m'; DROP TABLE ops; --[bold]"
    p = Pir()
    p.fetch(p.op("sin", p.data(name)))
    opgraph("prune", p.save(tmp_path / "p.json"), "--from", name)
    query = "SELECT name FROM inputs"
    assert opgraph("sql", query, "--format", "json").rows == [{"name": name}]
    shown = name.replace("\x1b", r"\x1b")
    assert opgraph("sql", query).stdout.splitlines()[-1] == shown
    assert list(csv.reader(io.StringIO(opgraph("sql", query, "--format", "csv").stdout)))[1] == ["'" + shown]


def test_a_blob_is_printed_in_hex(opgraph):
    opgraph("ingest", EXAMPLES / "frozen_batch")
    query = "SELECT unhex('00ff') AS one, [unhex('61')] AS many"
    assert opgraph("sql", query, "--format", "json").rows == [{"one": "0x00ff", "many": ["0x61"]}]
    assert opgraph("sql", query).stdout.splitlines()[-1].split() == ["0x00ff", '["0x61"]']


@pytest.mark.quick
def test_help_lists_every_command_under_a_task():
    from analyzer._cli.app import COMMANDS

    printed = subprocess.check_output([sys.executable, "-m", "analyzer", "--help"], text=True, cwd=ROOT)
    assert "Cut a model:" in printed and all(f"\n  {name} " in printed for name in COMMANDS)


def test_help_and_plain_sql_import_nothing_heavy(db):
    script = (
        "import atexit, sys; from analyzer._cli import main;"
        "atexit.register(lambda: print(*{name.partition('.')[0] for name in sys.modules}, file=sys.stderr)); main()"
    )
    heavy = {"pandas", "pyarrow", "sqlalchemy", "alembic", "numpy", "paddle", "onnx", "dask"}
    for arguments, unwanted in ((["--help"], heavy | {"duckdb"}), (["sql", "FROM programs", "--db", db], heavy)):
        done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, cwd=ROOT)
        assert done.returncode == 0 and "click" in done.stderr.split()
        assert not unwanted & set(done.stderr.split())


@pytest.mark.parametrize("command", ["audit", "grad", "prune", "shapes", "cost", "show", "cuts", "order", "ingest"])
def test_a_command_prints_rows_without_pandas(db, command):
    script = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); import analyzer.__main__"
    arguments = [command, EXAMPLES / "classifier_pir", "--db", db]
    done = subprocess.run([sys.executable, "-c", script, *arguments], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0 and not {"pandas", "pyarrow"} & set(done.stdout.split())
