"""Models, their versions, and the graphs that are kept of them."""

import os
import shutil
import tarfile
from pathlib import Path

import pandas as pd
import pytest
from analyzer.schema import metadata

from analyzer import NotFound, OpgraphError, Repository, StaleWarning
from analyzer._ingest.history.model_names import unique_names
from analyzer._ingest.places import home_of
from tests.auditing import onnx_model
from tests.history.exports import export


@pytest.fixture(autouse=True)
def in_the_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def at(text):
    return Path(text, "model.pdmodel").absolute()


def listed(frame, *columns):
    return list(frame[list(columns)].astype(object).where(frame[list(columns)].notna(), None).itertuples(False, None))


def overwritten(repo, *widths, **flags):
    for width in widths:
        repo.ingest(export(at("zoo/ranker"), width, **flags))


@pytest.mark.quick
def test_a_path_that_is_overwritten_is_one_model(repo):
    overwritten(repo, 2, 3, 3, 2)
    assert listed(repo.history(), "model", "version", "is_current", "parameters", "macs", "errors") == [
        ("ranker", "1", False, 4, 8, None),
        ("ranker", "2", False, 6, 12, None),
        ("ranker", "3", True, 4, 8, None),
    ]
    assert list(repo.history("ranker@2")["outputs"]) == [["y float32[2, 3]"]]
    assert repo.rows("SELECT count(*), count(DISTINCT program_id) FROM ops").rows == [(4, 1)]
    assert repo.check().empty


def test_new_weights_are_a_new_version_and_a_touch_is_none(repo):
    overwritten(repo, 2)
    os.utime(at("zoo/ranker").with_suffix(".pdiparams"))
    assert len(repo.ingest("zoo")) == len(repo.history()) == 1
    weights = export(at("elsewhere"), number=7).with_suffix(".pdiparams")
    shutil.copy(weights, at("zoo/ranker").parent)
    repo.audit()
    history = repo.history()
    assert (history["sha256"].nunique(), history["weights_sha256"].nunique()) == (1, 2)
    with pytest.raises(OpgraphError, match="ranker@1 is an earlier version"):
        repo.program("ranker@1").prune().save("old")
    with pytest.raises(OpgraphError, match="weights are read from files"):
        repo.diff("ranker@1", "ranker", weights=True)


@pytest.mark.parametrize(
    "folders", [("1", "2", "10"), ("v1", "v1.5", "v12"), ("2026-12-31", "2027-01-08", "2027-02-01")]
)
def test_folders_are_versions(repo, folders):
    for width, folder in reversed(list(enumerate(folders, 2))):
        export(at(f"zoo/ranker/{folder}"), width, dead=True)
    export(at(f"zoo/ctr/{folders[0]}"), 9, dead=True)
    findings = repo.audit("zoo")
    assert list(findings["program"]) == [
        f"ctr@{folders[0]}",
        *(f"ranker@{folder}" for folder in sorted(folders, key="{}/".format)),
    ]
    assert findings["fingerprint"].nunique() == 2 and findings["fingerprint"][1:].nunique() == 1
    assert listed(repo.history("ranker"), "version", "is_latest") == [(f, f == folders[-1]) for f in folders]
    assert repo.program("ranker") == repo.program("zoo/ranker") == repo.program(f"ranker@{folders[-1]}")


def test_a_program_that_versions_share_has_one_name_whichever_came_first(repo):
    for folder in ("9", "10"):
        repo.ingest(export(at(f"zoo/ranker/{folder}"), number=int(folder)))
    assert list(repo.programs()["name"]) == ["ranker@10"] and repo.program("ranker@9").path == str(at("zoo/ranker/9"))


def test_a_merge_names_a_program_that_versions_share_as_an_ingest_does(repo, db):
    repo.ingest(export(at("zoo/ranker/9"), number=9))
    with Repository(db) as other:
        other.ingest(export(at("zoo/ranker/10"), number=10))
        repo.merge(other)
    assert list(repo.programs()["name"]) == ["ranker@10"]


def test_a_version_that_is_overwritten_in_its_folder_stays(repo):
    for width in (2, 3):
        repo.ingest(export(at("zoo/ranker/7"), width))
    assert listed(repo.history(), "version", "is_current") == [("7~1", False), ("7", True)]
    assert len(repo.diff("ranker@7~1", "ranker@7")) == 2


def test_two_models_never_share_a_name_or_a_fingerprint(repo):
    paths = (
        "/a/x/1/model.onnx /b/x/1/model.onnx /c/x.onnx /c/x.json /d/y/model.onnx /d/y/v1/model.onnx /e/z/v1/head.onnx"
    )
    names = unique_names(home_of(path)[0] for path in paths.split())
    assert [names[home_of(path)[0]] for path in paths.split()] == [
        "a/x", "b/x", "c/x.onnx", "c/x.json", "y/model.onnx", "*/model.onnx", "z/head",
    ]  # fmt: skip
    for team in ("ads", "search"):
        export(at(f"zoo/{team}/ranker"), dead=True)
    assert repo.audit("zoo")["fingerprint"].nunique() == 2
    assert list(repo.history()["model"]) == ["ads/ranker", "search/ranker"]
    with pytest.raises(NotFound, match="stands for 2 models"):
        repo.label("ranker", team="x")


def test_a_baseline_accepts_a_finding_in_the_next_version_but_not_in_another_model(repo):
    known = repo.audit(export(at("zoo/ranker/1"), dead=True))[["fingerprint", "path"]]
    export(at("zoo/ranker/2"), 3, dead=True)
    export(at("zoo/ctr/1"), dead=True)
    assert list(repo.audit("zoo", baseline=known)["program"]) == ["ctr@1"]


@pytest.mark.parametrize(
    ("target", "is_exported_again", "name"),
    [
        ("zoo/old/ranker", False, "ranker"),
        ("zoo/search", False, "search"),
        ("zoo/old/ranker", True, "ranker"),
        ("zoo/ranker_/5", False, "ranker_"),
    ],
)
def test_a_model_keeps_its_identity_when_it_moves(repo, target, is_exported_again, name):
    overwritten(repo, 2, 3, dead=True)
    repo.audit("zoo")
    repo.label("ranker", team="search")
    Path(target).parent.mkdir(exist_ok=True)
    Path("zoo/ranker").rename(target)
    if is_exported_again:
        export(at(target), 4, dead=True)
    assert repo.ingest("zoo").attrs["gone"] == []
    assert listed(repo.history(), "model", "path") == [(name, str(at(target)))] * (2 + is_exported_again)
    assert repo.rows("SELECT model, value FROM labels").rows == [(name, "search")]
    repo.audit("zoo")
    assert repo.rows("SELECT since_version FROM finding_history WHERE is_latest").rows in ([("2",)], [("5",)])


def test_a_copy_is_another_model(repo):
    overwritten(repo, 2)
    repo.label("ranker", team="search")
    shutil.copytree("zoo/ranker", "zoo/other/ranker")
    repo.ingest("zoo")
    assert repo.rows("SELECT model FROM labels").rows == [("zoo/ranker",)]


def test_history_follows_a_database_that_is_copied_with_its_models(db):
    Path("project").mkdir()
    with Repository(shutil.copy(db, "project/db.duckdb")) as repository:
        for width in (2, 3):
            repository.ingest(export(at("project/ranker"), width))
    shutil.copytree("project", "copy")
    with Repository("copy/db.duckdb") as repository:
        repository.ingest("copy")
        assert list(repository.history()["path"]) == [str(at("copy/ranker"))] * 2


def test_an_archive_that_is_packed_again_has_versions(repo):
    for number in (1, 1, 2):
        with tarfile.open("ranker.tar", "w") as archive:
            archive.add(export(at("made"), number=number).parent, "ranker")
        repo.ingest("ranker.tar")
    assert list(repo.history()["version"]) == ["1", "2"]


def test_earlier_graphs_answer_only_when_they_are_asked_for(db, opgraph, tmp_path):
    with Repository(db) as repository:
        overwritten(repository, 2, dead=True)
        overwritten(repository, 3)
    shutil.rmtree("zoo")
    with Repository(db, read_only=True) as repository:
        old = repository.program("ranker@1")
        assert [op.op_type for op in old.ops][-2] == "tanh" and old.ops[1].attributes == {}
        assert list(old.shapes().query("name == 'y'")["dims"]) == [["2", "2"]]
        assert "tanh" in set(repository.diff(old, "ranker")["name"]) and "tanh" in old.draw().dot
        assert list(repository.audit("ranker@1", select="dead-code")["rule"]) == ["dead-code"]
        assert list(repository.cost(old.sha256[:8])["macs"]) == [8]
        assert len(repository.programs()) == 1 and repository.sql("FROM dead_ops").empty
    run = lambda *arguments: opgraph(*arguments, cwd=tmp_path)  # noqa: E731
    assert "tanh" in run("show", "ranker@1", "--ops").stdout and "tanh" in run("diff", "ranker@1", "ranker").stdout
    assert "tanh" in run("draw", "ranker@1", "--format", "dot").stdout and "float32" in run("show", "ranker@1").stdout
    assert [row["version"] for row in run("history", "--format", "json").rows] == ["1", "2"]
    assert len(run("ls", "--format", "json").rows) == 1
    assert "has no version '3'" in opgraph("show", "ranker@3", cwd=tmp_path, status=2).stderr


def test_the_last_ten_graphs_are_kept_unless_the_settings_say_otherwise(repo):
    overwritten(repo, *range(1, 13))
    assert repo.program("ranker@3").ops and len(repo.history()) == 12
    with pytest.raises(NotFound, match="ranker@2 is no longer kept"):
        repo.program("ranker@2")
    Path("opgraph.toml").write_text("[history]\nkeep = 2\n")
    repo.ingest("zoo", settings="opgraph.toml")
    overwritten(repo, 13)
    assert repo.rows("SELECT count(*) FROM _internal._kept_programs").rows == [(1,)] and repo.check().empty


def test_against_previous_compares_each_model_with_its_version_before(repo):
    for width, models in ((2, "ranker same ctr/1"), (3, "ranker ctr/2"), (3, "ctr/3 new")):
        repo.ingest([export(at(f"zoo/{model}"), width) for model in models.split()])
    findings = repo.audit("zoo", against="previous", select="export-drift")
    assert set(findings.query("severity == 'error'")["program"]) == {"ranker"}
    assert repo.history()["errors"].isna().all() and len(repo.programs()) == 2


def test_an_audit_is_recorded_with_what_it_covered(repo):
    for width, is_lost, is_audited in (
        (2, True, True),
        (3, False, True),
        (4, True, True),
        (5, True, False),
        (6, True, True),
    ):
        overwritten(repo, width, lost=is_lost)
        if is_audited:
            repo.audit("zoo")
    repo.audit("zoo", select="cycle")
    assert listed(repo.history(), "errors") == [(1,), (0,), (1,), (None,), (1,)]
    since = "SELECT version, since_version FROM finding_history WHERE rule = 'undefined-value' ORDER BY version"
    assert repo.rows(since).rows == [("1", "1"), ("3", "3"), ("5", "3")]
    assert repo.rows("SELECT macs FROM history WHERE version = '2'").rows == [(12,)]


def test_sync_retires_what_is_gone_and_keeps_its_history(opgraph, tmp_path):
    run = lambda *arguments: opgraph(*arguments, cwd=tmp_path)  # noqa: E731
    export(at("zoo/ranker")), export(at("zoo/ctr"), 3)
    run("ingest", "zoo")
    shutil.rmtree("zoo/ctr")
    assert "Gone: 1 stored file." in run("ingest", "zoo").stderr and len(run("ls", "--format", "json").rows) == 2
    assert "retired: 1 stored file" in run("ingest", "zoo/ctr", "--sync").stderr
    assert [(row["model"], row["is_current"]) for row in run("history", "--format", "json").rows] == [
        ("ctr", False),
        ("ranker", True),
    ]
    assert len(run("ls", "--format", "json").rows) == 1 and "matmul" in run("show", "ctr@1", "--ops").stdout


@pytest.mark.parametrize("name", ["zoo", "zoo/ranker", "zoo/ranker/model.pdmodel", "ranker"])
def test_rm_leaves_nothing_of_a_model(repo, name):
    overwritten(repo, 2, 3, dead=True)
    repo.audit("zoo", save="main")
    repo.label("ranker@1", stage="production")
    assert len(repo.remove(name)) == 2
    ours = {"audits", "dialects", "op_catalog", "op_slots", "_library", "_next_ids"}
    tables = [table.fullname for table in metadata.tables.values() if table.name not in ours]
    assert [table for table in tables if repo.rows(f"FROM {table}").rows] == []


def test_removing_a_version_leaves_the_others_their_numbers(repo):
    overwritten(repo, 2, 3, 4)
    repo.remove("ranker@2")
    overwritten(repo, 5)
    assert listed(repo.history(), "version", "parameters") == [("1", 4), ("3", 8), ("4", 10)]


def test_compact_gives_the_space_back_and_loses_nothing(db, opgraph):
    with Repository(db) as repository:
        with repository.engine().begin() as connection:
            connection.exec_driver_sql("CREATE TABLE bulk AS SELECT md5(range::VARCHAR) FROM range(500000)")
            connection.exec_driver_sql("CREATE TABLE mine (id INTEGER PRIMARY KEY); INSERT INTO mine VALUES (7)")
            connection.exec_driver_sql("CREATE VIEW my_dead_ops AS FROM dead_ops, mine")
        overwritten(repository, 2, 3, dead=True)
        with repository.engine().begin() as connection:
            connection.exec_driver_sql("DROP TABLE bulk")
        before = repository.history(), repository.sql("FROM _documentation() ORDER BY name")
        assert repository.compact() > 5_000_000
        pd.testing.assert_frame_equal(repository.history(), before[0])
        pd.testing.assert_frame_equal(repository.sql("FROM _documentation() ORDER BY name"), before[1])
        overwritten(repository, 4, dead=True)
        assert len(repository.sql("FROM my_dead_ops")) == 1 and repository.check().empty
    assert "less" in opgraph("compact").stderr
    assert [path.name for path in db.parent.glob("*opgraph*")] == []


def test_onnx_metadata_is_stored(repo):
    model = onnx_model("g (float[2] x) => (float[2] y) { y = Relu(x) }")
    model.model_version = 7
    model.metadata_props.add(key="commit", value="abc")
    Path("m.onnx").write_bytes(model.SerializeToString())
    repo.ingest("m.onnx")
    assert {("model_version", "7"), ("metadata:commit", "abc")} <= set(
        repo.rows("SELECT name, value FROM program_properties").rows
    )


def test_against_previous_finds_the_version_beside_one_that_is_named_alone(repo):
    export(at("ranker/1")), export(at("ranker/2"), width=3), export(at("ctr"))
    findings = repo.audit(at("ranker/2"), against="previous", select="export-drift")
    assert "error" in set(findings["severity"]) and findings.attrs["paths"] == [str(at("ranker/2"))]
    with pytest.warns(StaleWarning, match="no earlier version is known of .*ctr"):
        repo.audit(at("ctr"), against="previous")


@pytest.mark.parametrize("is_later_first", [False, True])
def test_a_merge_does_not_bring_back_what_was_retired(repo, db, is_later_first):
    export(at("zoo/ctr")), export(at("zoo/gone"), 3), export(at("zoo/stays"), 4)
    with Repository(db) as later:
        later.ingest("zoo")
    shutil.copy(db, "earlier.duckdb")
    with Repository(db) as later:
        Path("zoo/ctr").rename("zoo/click")
        later.ingest("zoo", sync=True)
        shutil.rmtree("zoo/click"), shutil.rmtree("zoo/gone")
        later.ingest("zoo", sync=True)
    repo.merge([db, "earlier.duckdb"][:: 1 if is_later_first else -1])
    current = dict(zip(*(repo.history()[name] for name in ("model", "is_current")), strict=True))
    assert current == {"click": False, "gone": False, "stays": True}
    assert list(repo.programs()["name"]) == ["stays"] and repo.check().empty
