"""The engine: what is audited, users' rules, stored findings and baselines."""

import shutil

import pytest

from analyzer import NotFound, OpgraphError, ReadOnlyError, Repository
from analyzer._audit import engine
from analyzer._store import op_batches
from tests.conftest import EXAMPLES
from tests.fabricate import Pir

HEADER = "-- id: mine\n-- severity: warning\n-- precision: high\n-- title: Mine\n-- remedy: None.\n"


def faulty(*unused_inputs, first_id=0, dead=()):
    p = Pir()
    p.last_id = first_id
    x = p.data("x")
    for name in unused_inputs:
        p.data(name)
    for op_type in dead:
        p.op(op_type, x)
    p.fetch(p.op("relu", x))
    return p


def write_rule(folder, query, header=HEADER):
    folder.mkdir(exist_ok=True)
    (folder / "mine.sql").write_bytes((header + query).encode())
    return folder


def test_each_example_shows_its_fault_and_no_other(repo):
    findings = repo.audit(EXAMPLES)
    serious = findings[findings["severity"].isin(["error", "warning"])]
    assert {program: set(rules) for program, rules in serious.groupby("program")["rule"]} == {
        "dead_auxiliary_head": {"dead-code"},
        "detached_parameter": {"parameter-without-gradient"},
        "dropout_in_training_mode": {"training-mode-op"},
        "float64_constant": {"float64-source"},
        "frozen_batch": {"frozen-dynamic-dim"},
        "unused_input": {"unused-input"},
    }
    frozen = serious[serious["rule"] == "frozen-dynamic-dim"].iloc[0]
    assert (frozen["op_type"], frozen["block"]) == ("reshape2", 0)
    assert frozen["source"].startswith("scripts/export_examples.py:")


def test_batches_and_subsets_find_the_same(repo, monkeypatch):
    repo.ingest(EXAMPLES)
    whole = repo.audit(target="paddle-lite")
    some = repo.audit([1, 3, 7], target="paddle-lite")
    assert list(some["fingerprint"]) == list(whole[whole["program_id"].isin([1, 3, 7])]["fingerprint"])
    monkeypatch.setattr(op_batches, "BATCH_OPS", 50)
    assert repo.audit(target="paddle-lite").equals(whole)


@pytest.mark.parametrize("example", sorted(path.name for path in EXAMPLES.iterdir() if path.is_dir()))
def test_skipping_what_cannot_apply_changes_no_finding(repo, db, example, monkeypatch):
    skipping = repo.audit(EXAMPLES / example)
    monkeypatch.setattr(engine.Workspace, "_may_have", lambda self, subject: True)
    with Repository(db) as without_cache:
        assert without_cache.audit(EXAMPLES / example).equals(skipping)


def test_a_comparison_runs_in_batches_and_finds_the_same(repo, monkeypatch):
    repo.ingest(EXAMPLES)
    drift = {"select": "export-drift", "against": "frozen_batch"}
    whole, steps = repo.audit(**drift), []
    assert whole["program_id"].nunique() == 10
    monkeypatch.setattr(engine, "COMPARED_OPS", 1)
    assert repo.audit(**drift, progress=lambda done, _: steps.append(done)).equals(whole)
    assert len(steps) >= 8


def test_a_second_audit_runs_rules_only_on_what_changed(repo, tmp_path, monkeypatch):
    shutil.copytree(EXAMPLES, folder := tmp_path / "models")
    first, narrowed, seen = repo.audit(folder), engine.Workspace.narrowed, []
    monkeypatch.setattr(
        engine.Workspace, "narrowed", lambda self, ids, rules: seen.append(ids) or narrowed(self, ids, rules)
    )
    assert repo.audit(folder).equals(first) and seen == []
    (weights := folder / "classifier_pir/model.pdiparams").write_bytes(weights.read_bytes()[:-4])
    assert set(repo.audit(folder)["rule"]) - set(first["rule"]) == {"weights-damaged"}
    assert seen == [[repo.program("classifier_pir").program_id]]
    assert "format-not-readable" in set(repo.audit(folder, target="paddle-lite")["rule"])


def test_nothing_to_audit(repo):
    assert repo.audit().empty
    assert {"rule", "severity", "program_id", "path", "message"} <= set(repo.audit(target="paddle2onnx").columns)


def test_only_what_is_named_is_audited(repo, tmp_path):
    first, copy = faulty("a").save(tmp_path / "first.json"), faulty("a").save(tmp_path / "copy.json")
    other = faulty("b").save(tmp_path / "other.json")
    repo.ingest(first, copy, other)

    def audited(*things):
        return sorted(repo.audit(*things, select="unused-input")["program"])

    assert audited() == ["copy", "first", "other"]
    assert audited(copy) == audited(repo.program(copy)) == ["copy"]
    assert audited(repo.program(copy).program_id) == ["copy", "first"]
    assert audited("other") == audited(repo.sql("FROM programs WHERE name = 'other'")) == ["other"]
    assert audited([]) == []
    with pytest.raises(NotFound, match="no file, stored name or hash prefix"):
        audited(tmp_path / "missing")


def test_an_unreadable_file_is_not_passed_in_silence(repo, tmp_path):
    (tmp_path / "empty.pdmodel").touch()
    with pytest.warns(UserWarning, match="not audited: .*empty.pdmodel"):
        repo.audit(tmp_path / "empty.pdmodel", select="dead-code")


def test_select_and_ignore(repo):
    assert repo.audit(select=["un*", "Dead-Code"], ignore="unsafe-*, unused-input").attrs["rules"] == [
        "dead-code",
        "undefined-value",
        "unsorted-nodes",
    ]
    with pytest.raises(NotFound, match="Close matches: dead-code"):
        repo.audit(ignore="deadcode")
    with pytest.raises(OpgraphError, match="leave no rule"):
        repo.audit(ignore="*")


def test_a_rule_of_ones_own_as_windows_saves_it(repo, tmp_path):
    query = "SELECT Program_Id, op_id, 'Found ' || kind AS message FROM ops WHERE kind = 'relu'; -- done"
    header = "\ufeff" + HEADER.replace("None.", "Wrap\n--   it.\n--\n-- More.").replace("\n", "\r\n")
    folder = write_rule(tmp_path / "rules", query, header)
    (folder / "._mine.sql").write_bytes(b"\x00\xff")
    (finding,) = repo.audit(faulty().save(tmp_path / "net.json"), rules=folder, select="mine").itertuples()
    assert (finding.severity, finding.message, finding.position) == ("warning", "Found relu", 1)
    listed = repo.rules(folder).set_index("rule").loc["mine"]
    assert (listed["remedy"], listed["description"]) == ("Wrap it.", "More.")


def test_a_rule_of_ones_own_sees_all_audited_programs_and_no_others(repo, tmp_path, monkeypatch):
    paths = [faulty(name).save(tmp_path / f"{name}.json") for name in "abc"]
    repo.ingest(paths)
    monkeypatch.setattr(op_batches, "BATCH_OPS", 1)
    folder = write_rule(tmp_path / "rules", "SELECT program_id, count(*) OVER () AS message FROM unused_inputs")
    assert list(repo.audit(paths[0], paths[2], rules=folder, select="mine")["message"]) == ["2", "2"]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("SELECT 1", "lacks `-- id: ...`, `-- severity: ...`"),
        (HEADER.replace("warning", "fatal"), "`severity: fatal`. Use one of: error, warning, note"),
        (HEADER.replace("mine", "dead-code"), "belongs to a built-in rule"),
        (HEADER.replace("mine", "my rule"), "Use letters, digits and hyphens"),
        (HEADER, "must be one SELECT"),
        (HEADER + "SELEC 1", "syntax error"),
        (HEADER + "FROM nowhere", "there is no 'nowhere'"),
        (HEADER + "SELECT program_id FROM ops", "gives no column message"),
        (HEADER + "SELECT program_id, '' AS message, 1 AS opid FROM ops", "unknown column 'opid'"),
        (HEADER + "SELECT NULL AS program_id, '' AS message FROM ops", "program_id is NULL"),
        (HEADER + "SELECT kind AS program_id, '' AS message FROM ops", "Could not convert"),
        (HEADER + "SELECT program_id, '' AS message, 'bad' AS severity FROM ops", "the severity 'bad'"),
    ],
)
def test_a_bad_rule_is_named_with_its_fault(repo, tmp_path, text, complaint):
    folder = write_rule(tmp_path / "rules", text, header="")
    with pytest.raises(OpgraphError, match=complaint) as raised:
        repo.audit(faulty().save(tmp_path / "net.json"), rules=folder, select="mine")
    assert "mine.sql" in str(raised.value)


def test_a_rule_cannot_change_anything(repo, tmp_path):
    repo.ingest(faulty().save(tmp_path / "net.json"))
    for query in (
        "DELETE FROM ops RETURNING program_id, kind AS message",
        "SELECT 1; DROP TABLE ops",
        "COMMIT; DELETE FROM ops",
        "WITH gone AS (DELETE FROM ops RETURNING program_id) SELECT program_id, '' AS message FROM gone",
        "FROM query('DELETE FROM ops')",
        f"COPY ops TO '{tmp_path / 'out.csv'}'",
    ):
        with pytest.raises(OpgraphError, match="the rule mine"):
            repo.audit(rules=write_rule(tmp_path / "rules", query), select="mine")
    assert repo.rows("SELECT count(*) FROM ops").rows == [(3,)]
    assert not (tmp_path / "out.csv").exists()


LIVENESS = {"select": "unused-input,dead-code"}


def test_a_baseline_leaves_only_new_findings_after_a_new_export(repo, tmp_path):
    path = faulty("mask", dead=["exp"]).save(tmp_path / "det" / "model.json")
    before = repo.audit(path, save="accepted", **LIVENESS)
    faulty("scale", "mask", first_id=40, dead=["exp", "exp"]).save(path)
    for baseline in ("accepted", before):
        new = repo.audit(path, baseline=baseline, **LIVENESS)
        assert list(new["message"]) == [
            "pd_op.exp reaches no output.",
            "Nothing reads the input scale, yet callers must feed it.",
        ]
        assert new.attrs["in_baseline"] == 2
    assert repo.audit(path, baseline="last", **LIVENESS).empty


def test_a_baseline_follows_a_moved_folder_but_excuses_each_finding_once(repo, tmp_path):
    old = repo.audit(faulty("mask").save(tmp_path / "b" / "det" / "model.json"), **LIVENESS)
    moved = (tmp_path / "b").rename(tmp_path / "a")
    assert repo.audit(moved, baseline=old, **LIVENESS).empty
    faulty("mask").save(moved / "twin" / "det" / "model.json")
    assert len(repo.audit(moved, baseline=old, **LIVENESS)) == 1


def test_saving_a_folder_again_drops_the_excuses_of_its_deleted_files(repo, tmp_path):
    faulty().save(tmp_path / "m" / "clean.json")
    old = faulty("mask").save(tmp_path / "m" / "old.json")
    repo.audit(tmp_path / "m", save="accepted", **LIVENESS)
    old.unlink()
    repo.audit(tmp_path / "m", save="accepted", **LIVENESS)
    faulty("mask").save(tmp_path / "m" / "new.json")
    assert len(repo.audit(tmp_path / "m", baseline="accepted", **LIVENESS)) == 1


def test_saving_replaces_only_what_was_audited_again(repo, tmp_path):
    first, second = (faulty("mask", dead=["exp"]).save(tmp_path / f"{name}.json") for name in ("first", "second"))
    repo.audit(first, second, **LIVENESS)
    repo.audit(faulty().save(first), select="dead-code")
    assert repo.rows("SELECT program, rule FROM findings WHERE audit = 'last' ORDER BY ALL").rows == [
        ("first", "unused-input"),
        ("second", "dead-code"),
        ("second", "unused-input"),
    ]


def test_bad_baselines(repo, tmp_path):
    repo.audit(save="accepted")
    assert repo.audit(baseline="accepted").empty
    with pytest.raises(NotFound, match="Close matches: accepted"):
        repo.audit(baseline="acepted")
    for text in ("", "[1]", '{"runs": 3}', "9 programs, 12 rules", '[{"rule": "dead-code"}]'):
        (tmp_path / "baseline").write_text(text)
        with pytest.raises(OpgraphError, match="is no baseline"):
            repo.audit(baseline=tmp_path / "baseline")


def test_a_read_only_audit_saves_nothing(db, tmp_path):
    with Repository(db) as repository:
        repository.ingest(faulty("mask").save(tmp_path / "net.json"))
    with Repository(db, read_only=True) as repository:
        assert len(repository.audit(tmp_path / "net.json", **LIVENESS)) == 1
        assert repository.rows("FROM findings").rows == []
        with pytest.raises(ReadOnlyError):
            repository.audit(save="accepted", **LIVENESS)
