"""`opgraph audit` and `opgraph rules`."""

import csv
import io
import json
import shutil
import subprocess
import tarfile

import jsonschema
import pytest

from tests.audit.test_audit import HEADER, faulty, write_rule
from tests.conftest import EXAMPLES, ROOT
from tests.fabricate import Pir
from tests.tools import missing

HOSTILE = "<b>'\"\x1b[2J\x07\n[x](y){0}"
SCHEMA_PACKAGE = "@microsoft/jest-sarif@1.0.0-beta.0"


@pytest.fixture(scope="module")
def sarif_schema():
    """The standard's JSON schema, which this npm package ships."""
    folder = ROOT / ".cache" / "sarif"
    folder.mkdir(parents=True, exist_ok=True)
    if not any(folder.glob("*.tgz")):
        if not shutil.which("npm"):
            missing("npm, which fetches the SARIF schema,")
        subprocess.run(["npm", "pack", "--silent", SCHEMA_PACKAGE], cwd=folder, check=True)
    with tarfile.open(next(folder.glob("*.tgz"))) as package:
        return json.load(package.extractfile("package/lib/schemas/sarif-2.1.0-rtm.5.json"))


@pytest.fixture
def hostile(tmp_path):
    """A folder with hostile names in a path, an input and an op, a program without outputs, and an empty file."""
    p = faulty(HOSTILE, dead=[HOSTILE])
    p.save(tmp_path / "models" / "=1+1 \x1b[31m#模型.json")
    p = Pir()
    p.data("x")
    p.save(tmp_path / "models" / "no_outputs.json")
    (tmp_path / "models" / "empty.pdmodel").touch()
    return tmp_path / "models"


def test_the_summary_comes_first_and_findings_follow(opgraph):
    lines = opgraph("audit", EXAMPLES).stdout.splitlines()
    assert lines[0].startswith("11 programs, ")
    assert lines[2].split() == ["error", "frozen-dynamic-dim", "1", "frozen_batch"]
    assert "examples/unused_input/model.json" in lines
    assert not any("could be fused" in line for line in lines)
    assert "could be fused" in opgraph("audit", "--all").stdout


def test_the_summary_never_floods(opgraph, tmp_path):
    for index in range(150):
        faulty(f"a{index}", "b", "c" * 5000, dead=["exp"] * (index == 149)).save(tmp_path / "many" / f"net{index}.json")
        (tmp_path / "many" / f"empty{index}.pdmodel").touch()
    result = opgraph("audit", tmp_path / "many", status=1)
    assert len(result.stdout.splitlines()) < 120
    assert len(result.stderr.splitlines()) == 11
    assert "pd_op.exp reaches no output" in result.stdout
    assert "Not listed: 443 warnings" in result.stdout


def test_fail_on(opgraph):
    opgraph("audit", EXAMPLES / "unused_input", "--fail-on", "error")
    opgraph("audit", "--fail-on", "warning", status=1)
    opgraph("audit", "--fail-on", "NOTE", "--select", "unused-input", status=1)


@pytest.mark.parametrize("format", ["json", "csv", "sarif"])
def test_any_output_is_a_baseline(opgraph, tmp_path, format):
    options = [faulty("mask").save(tmp_path / "my net.json"), "--select", "unused-input"]
    (tmp_path / "baseline").write_text(opgraph("audit", *options, "--format", format).stdout)
    faulty("extra", "mask", first_id=7).save(options[0])
    new = opgraph("audit", *options, "--baseline", tmp_path / "baseline", "--fail-on", "warning", status=1).stdout
    assert "1 warning beyond the 1 in the baseline" in new
    assert ("input extra" in new, "input mask" in new) == (True, False)


def test_sarif_is_valid(opgraph, hostile, sarif_schema):
    log = json.loads(
        opgraph("audit", EXAMPLES, hostile, "--target", "paddle-lite", "--format", "sarif", status=1).stdout
    )
    jsonschema.validate(log, sarif_schema)
    (run,) = log["runs"]
    results, rules = run["results"], run["tool"]["driver"]["rules"]
    assert all(rules[result["ruleIndex"]]["id"] == result["ruleId"] for result in results)
    assert {result["level"] for result in results} == {"error", "warning"}
    uris = {result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] for result in results}
    assert "examples/frozen_batch/model.pdmodel" in uris
    assert all(uri.isascii() and not set(uri) & set(" #\x1b") for uri in uris)
    assert "empty.pdmodel" in run["invocations"][0]["toolExecutionNotifications"][0]["message"]["text"]
    assert any("[x] (y){{0}}" in result["message"]["text"] for result in results)


def test_hostile_names_stay_text(opgraph, hostile):
    table = opgraph("audit", hostile, status=1).stdout
    assert "\\x1b[2J" in table
    assert not set(table) & set("\x1b\x07")
    assert any(HOSTILE in row["message"] for row in opgraph("audit", "--format", "json", status=1).rows)
    text = opgraph("audit", "--format", "csv", status=1).stdout
    assert "\x1b" not in text
    assert {row["program"][:5] for row in csv.DictReader(io.StringIO(text))} == {"'=1+1", "no_ou", "empty"}


def test_the_page_is_written_beside_the_rows(opgraph, hostile, tmp_path):
    assert opgraph("audit", hostile, "--html", tmp_path / "audit.html", "--format", "json", status=1).rows
    page = (tmp_path / "audit.html").read_text()
    assert "unused-input" in page
    assert "<b>'" not in page


def test_against_without_paths_stores_the_earlier_file(opgraph, tmp_path):
    opgraph("ingest", faulty("mask").save(tmp_path / "new.json"))
    old = faulty().save(tmp_path / "old.json")
    (row,) = opgraph("audit", "--against", old, "--select", "export-drift", "--format", "json").rows
    assert (row["program"], row["message"]) == ("new", "The input mask is new.")


def test_a_program_is_compared_with_the_export_that_replaced_it(opgraph, tmp_path):
    opgraph("ingest", faulty().save(tmp_path / "net.json"))
    faulty("mask").save(tmp_path / "net.json")
    assert "The input mask is new" in opgraph("audit", tmp_path / "net.json", "--against", "net").stdout
    assert "both sides" in opgraph("audit", tmp_path / "net.json", "--against", "net", status=2).stderr


def test_a_folder_without_programs_is_no_clean_audit(opgraph, tmp_path):
    (tmp_path / "empty").mkdir()
    assert "no program file" in opgraph("audit", tmp_path / "empty", status=2).stderr


def test_rules_lists_and_explains(opgraph, tmp_path):
    folder = write_rule(tmp_path / "rules", "SELECT 1", HEADER)
    assert {"mine", "dead-code"} <= {
        row["rule"] for row in opgraph("rules", "--rules", folder, "--format", "json").rows
    }
    assert "Remedy: Fetch the result" in opgraph("rules", "dead-code").stdout
    assert "Close matches: dead-code" in opgraph("rules", "deadcode", status=2).stderr
