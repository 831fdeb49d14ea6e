"""Labels: giving them, choosing by them, and carrying them through merges and exports."""

from pathlib import Path

import pandas as pd
import pytest

from analyzer import NotFound, OpgraphError, Repository, StaleWarning
from tests.docs import run_examples
from tests.history.exports import export
from tests.history.test_versions import at, in_the_folder  # noqa: F401 (a fixture)

ALL = "SELECT * FROM labels ORDER BY ALL NULLS FIRST"


@pytest.fixture
def zoo(db):
    export(at("zoo/ranker/1"), dead=True), export(at("zoo/ranker/2"), 3), export(at("zoo/ctr"), 4, lost=True)
    with Repository(db) as repository:
        repository.ingest("zoo")
        yield repository


def test_a_versions_label_wins_over_its_models(zoo):
    zoo.label("ranker", {"team": "search", "stage": "testing"})
    zoo.label("zoo/ranker/1", stage="production")
    zoo.label("ctr", ["team=ads = growth", "stage=production"])
    assert list(zoo.programs(where={"stage": "production"})["name"]) == ["ctr", "ranker@1"]
    assert list(zoo.programs(where=["team=search", "stage=testing", "stage=other"])["name"]) == ["ranker@2"]
    assert set(zoo.audit(where="team=ads = growth")["program"]) == {"ctr"}
    assert list(zoo.label("ctr", stage=None)["key"]) == ["team"]
    with pytest.raises(NotFound, match="no model has a label named 'taem'"):
        zoo.audit(where="taem=ads")
    with pytest.raises(NotFound, match="none of the files"):
        zoo.audit(where="team=nobody")


@pytest.mark.parametrize(
    "text",
    [
        "model,version,team,stage\nranker,,search,\nranker,2,,live\n",
        "\ufeffModel; Version; team; stage\r\n ranker ;;search\r\nranker;2;;live;\r\n\r\n",
        'model,version,key,value\nranker,,team,"search"\nranker@2,,stage,live',
    ],
)
def test_labels_come_from_a_csv_file_or_a_frame(zoo, text):
    Path("labels.csv").write_bytes(text.encode())
    expected = [("ranker", None, "team", "search"), ("ranker", "2", "stage", "live")]
    zoo.label("labels.csv")
    assert zoo.rows(ALL).rows == expected
    zoo.label(pd.DataFrame({"model": ["ranker"], "version": [2.0], "stage": ["live"]}))
    assert zoo.rows(ALL).rows == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "it is empty"),
        ("name,team\nctr,ads", "needs a column `model`"),
        ("model,team\nctr,ads\nrankr,search", "no model named 'rankr'. Close matches: ranker"),
        ("model,team\nctr,ads\nctr,search", "two values for team"),
        ("model,team\nctr,ads, growth", "more cells than the header"),
    ],
)
def test_a_bad_table_gives_no_label(zoo, text, cause):
    Path("labels.csv").write_text(text)
    with pytest.raises(OpgraphError, match=cause):
        zoo.label("labels.csv")
    assert zoo.rows(ALL).rows == []


def test_labels_survive_a_merge_and_an_export(zoo, repo, db):
    zoo.label("ranker", team="search", owner="kim")
    zoo.label("ranker@2", stage="live")
    repo.ingest("zoo")
    repo.label("ranker", team="ads", owner="")
    for _ in range(2):
        repo.merge(zoo)
        assert repo.rows(ALL).rows == [("ranker", None, "team", "ads"), ("ranker", "2", "stage", "live")]
        assert len(repo.history()) == 3
    repo.export("out")
    assert len(pd.read_parquet("out/labels.parquet")) == 2 and len(pd.read_parquet("out/history.parquet")) == 3


def test_the_commands(zoo, opgraph, tmp_path):
    zoo.close()
    run = lambda *arguments, **options: opgraph(*arguments, cwd=tmp_path, **options)  # noqa: E731
    assert run("label", "ranker", "team=<b>search", "--format", "json").rows[0]["value"] == "<b>search"
    assert len(run("ls", "--where", "team=<b>search", "--format", "json").rows) == 2
    summary = run("audit", "zoo", "--group-by", "team", "--html", "report.html").stdout
    assert [line.split() for line in summary.splitlines() if line.startswith(("(none)", "<b>"))] == [
        ["(none)", "1", "1", "2"],
        ["<b>search", "2", "0", "1"],
    ]
    assert "<b>search" not in Path("report.html").read_text()
    run("audit", "--where", "team=<b>search", "--fail-on", "error")
    assert "KEY=VALUE" in run("label", "ranker", "team", status=2).stderr


def test_the_guide(tmp_path):
    assert len(run_examples("docs/guides/registry.md", tmp_path)["versions"]) == 2


def test_a_gate_does_not_lose_a_labelled_version_that_is_overwritten(zoo):
    zoo.label("ranker@2", stage="production"), zoo.label("ctr@1", stage="production")
    export(at("zoo/ranker/2"), 3, lost=True), export(at("zoo/ctr"), 5)
    with pytest.warns(StaleWarning) as warned:
        findings = zoo.audit("zoo", where="stage=production")
    assert findings.attrs["paths"] == [str(at("zoo/ranker/2"))] and "error" in set(findings["severity"])
    assert {str(each.message).split()[0] for each in warned} == {"ranker@2~1", "ctr@1"}
    assert zoo.programs(where="stage=production").empty
    zoo.label("ranker@2", stage="testing")
    with pytest.warns(StaleWarning, match="ctr@1"), pytest.raises(NotFound, match="none of the files"):
        zoo.audit("zoo", where="stage=production")
