"""A user's rule that fails on some programs."""

import json

import pytest

from analyzer import OpgraphError, RuleWarning
from analyzer._audit import rule_failures
from tests.audit.test_audit import HEADER, faulty, write_rule

# It fails on an unused input whose name is no number, and tells how many programs it sees.
CASTING = """SELECT program_id, concat(name::INTEGER, ' of ', (SELECT count(*) FROM programs)) AS message
    FROM unused_inputs SEMI JOIN dead_ops USING (program_id)"""


@pytest.fixture
def models(tmp_path):
    for name, unused in {"a": "1", "b": "mask", "c": "3", "d": "4", "e": "scale"}.items():
        faulty(unused, dead=["exp"]).save(tmp_path / "models" / f"{name}.json")
    return tmp_path / "models"


def test_the_audit_names_the_programs_and_goes_on(repo, models, tmp_path):
    with pytest.warns(RuleWarning) as warned:
        found = repo.audit(models, rules=write_rule(tmp_path / "rules", CASTING), select="mine,dead-code")
    assert len(warned) == 2 and f"the rule mine failed on {models / 'b.json'}: Conversion Error" in str(
        warned[0].message
    )
    mine = found[found["rule"] == "mine"].set_index("program")
    assert dict(mine["message"][:3]) == {"a": "1 of 3", "c": "3 of 3", "d": "4 of 3"}
    assert dict(mine["severity"][3:]) == {"b": "not-checked", "e": "not-checked"}
    assert "'scale'" in mine["message"]["e"] and "LINE" not in mine["message"]["e"]
    assert len(found[found["rule"] == "dead-code"]) == 5


def test_a_message_that_is_null_fails_only_its_program(repo, models, tmp_path):
    rules = write_rule(tmp_path / "rules", "SELECT program_id, nullif(name, 'mask') AS message FROM unused_inputs")
    for audited, others in ((models / "b.json", 0), (models, 4)):
        with pytest.warns(RuleWarning, match="b.json: it gave a row whose message is NULL"):
            found = repo.audit(audited, rules=rules, select="mine")
        assert list(found["severity"]) == ["warning"] * others + ["not-checked"]


def test_a_comparison_keeps_the_earlier_program(repo, models, tmp_path):
    query = """SELECT program_id, concat(name::INTEGER, ' after ', (
        SELECT name FROM programs WHERE program_id = getvariable('against'))) AS message FROM unused_inputs"""
    rules = write_rule(tmp_path / "rules", query, HEADER + "-- needs: against\n")
    with pytest.warns(RuleWarning):
        found = repo.audit(models, rules=rules, select="mine", against=faulty().save(tmp_path / "old.json"))
    assert list(found["message"][:3]) == ["1 after old", "3 after old", "4 after old"]
    assert list(found["program"][3:]) == ["b", "e"]


def test_a_fault_of_no_one_program_is_the_rules(repo, models, tmp_path, monkeypatch):
    only_together = "SELECT program_id, (SELECT name FROM programs) AS message FROM programs"
    with pytest.raises(OpgraphError, match=r"the rule mine .* More than one row"):
        repo.audit(models, rules=write_rule(tmp_path / "rules", only_together), select="mine")
    monkeypatch.setattr(rule_failures, "MOST_FAILURES", 1)
    with pytest.raises(OpgraphError, match=r"the rule mine .* on more than 1 programs"):
        repo.audit(models, rules=write_rule(tmp_path / "rules", CASTING), select="mine")


def test_a_gate_fails_until_the_failure_is_accepted(opgraph, models, tmp_path):
    def audit(*more, status):
        return opgraph("audit", "models", "--rules", "rules", "--select", "mine", *more, status=status, cwd=tmp_path)

    write_rule(tmp_path / "rules", CASTING)
    first = audit("--format", "json", status=1)
    assert first.stderr.startswith("error: the rule mine failed on models/b.json: Conversion Error")
    (run,) = json.loads(audit("--format", "sarif", "--fail-on", "error", status=1).stdout)["runs"]
    assert [note["level"] for note in run["invocations"][0]["toolExecutionNotifications"]].count("error") == 2
    (tmp_path / "baseline.json").write_text(first.stdout)
    assert audit("--baseline", "baseline.json", "--fail-on", "warning", status=0).stderr == ""
    (tmp_path / "opgraph.toml").write_text('[[audit.waive]]\nrule = "mine"\npath = "b.json"\nreason = "Known."')
    assert [line.split()[6] for line in audit(status=1).stderr.splitlines()] == ["models/e.json:"]
