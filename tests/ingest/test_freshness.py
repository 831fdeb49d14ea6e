"""An answer is about what a file holds now, or says that it is not."""

import json
import shutil

import pytest

from analyzer import NotFound, OpgraphError, ReadOnlyError, Repository, StaleWarning, UnreadableWarning
from tests.conftest import EXAMPLES
from tests.fabricate import Pir, weight_record, weighted


def export(path, *inputs):
    """Every input but the first is unused."""
    p = Pir()
    p.fetch(p.op("relu", [p.data(name) for name in inputs][0]))  # noqa: RUF015
    return p.save(path)


def unused(repo, *paths, **options):
    findings = repo.audit(*paths, select="unused-input", **options)
    return list(findings["message"].str.extract(r"the input (\w+)")[0])


def test_an_audit_without_paths_reads_changed_files_again(repo, tmp_path):
    repo.ingest(path := export(tmp_path / "net.json", "x"))
    export(path, "x", "mask")
    assert unused(repo) == ["mask"]
    path.write_text("damaged")
    with pytest.warns(UnreadableWarning):
        assert list(repo.audit().attrs["unreadable"]) == [str(path)]


def test_a_name_means_what_its_file_holds_now(db, opgraph, tmp_path):
    opgraph("ingest", path := export(tmp_path / "net.json", "x"))
    export(path, "x", "mask")
    with Repository(db, read_only=True) as repo, pytest.raises(ReadOnlyError, match="has changed"):
        repo.program("net")
    shown = opgraph("show", "net")
    assert "mask" in shown.stdout and not shown.stderr


def test_a_program_whose_file_is_gone_answers_and_says_so(repo, tmp_path):
    repo.ingest(path := export(tmp_path / "net.json", "x", "mask"))
    path.unlink()
    with pytest.warns(StaleWarning, match="is gone"):
        assert len(repo.program("net").inputs) == 2
    with pytest.warns(StaleWarning, match="is gone"):
        assert unused(repo) == ["mask"]


def test_a_deleted_folder_is_not_taken_for_a_stored_name(repo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    repo.ingest(export(tmp_path / "det/model.json", "x"))
    shutil.rmtree("det")
    with pytest.raises(NotFound, match="is gone"):
        repo.audit("det")


def test_a_database_that_moved_with_its_project_follows_it(tmp_path):
    export(tmp_path / "old/models/net.json", "x")
    with Repository(tmp_path / "old/opgraph.duckdb") as repo:
        repo.ingest(tmp_path / "old/models")
    (tmp_path / "old").rename(tmp_path / "new")
    export(tmp_path / "new/models/net.json", "x", "mask")
    with Repository(tmp_path / "new/opgraph.duckdb") as repo:
        assert unused(repo) == ["mask"]
        assert repo.rows("SELECT path FROM files").rows == [(str(tmp_path / "new/models/net.json"),)]


def test_a_renamed_or_deleted_file_does_not_haunt_its_folder(repo, tmp_path):
    folder = tmp_path / "models"
    old = export(folder / "a.json", "x", "mask")
    (damaged := folder / "damaged.onnx").write_text("?")
    repo.ingest(folder)
    damaged.unlink()
    old.rename(folder / "b.json")
    findings = repo.audit(folder, select="unused-input")
    assert (list(findings["program"]), findings.attrs["unreadable"]) == (["b"], {})
    assert len(repo.program("b").prune().save(tmp_path / "cut").files) == 1


def test_removing_a_path_keeps_the_other_copy(repo, tmp_path):
    repo.ingest(old := export(tmp_path / "old/net.json", "x"), live := export(tmp_path / "live/net.json", "x"))
    old.unlink()
    repo.remove(old)
    assert repo.rows("SELECT path FROM files JOIN programs USING (program_id)").rows == [(str(live),)]


def test_a_path_through_a_link_is_the_one_that_the_system_opens(repo, tmp_path):
    export(tmp_path / "net.json", "x")
    export(tmp_path / "elsewhere/net.json", "x", "mask")
    (tmp_path / "elsewhere/inner").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "elsewhere/inner")
    assert unused(repo, f"{tmp_path}/link/../net.json") == ["mask"]


def test_a_name_is_the_old_side_after_an_export_in_place(opgraph, tmp_path):
    opgraph("ingest", path := export(tmp_path / "net.json", "x"))
    export(path, "x", "mask")
    assert [row["name"] for row in opgraph("diff", "net", path, "--format", "json").rows] == ["mask"]
    assert "The export that it replaced is stored as" in opgraph("diff", "net", path, status=2).stderr


def test_a_file_is_not_audited_against_itself(repo, tmp_path):
    path = export(tmp_path / "net.json", "x")
    with pytest.raises(OpgraphError, match="both sides"):
        repo.audit(path, against=path)
    assert repo.audit(export(tmp_path / "copy.json", "x"), against=path, select="export-drift").empty


def test_no_output_holds_an_absolute_path(opgraph, tmp_path):
    (tmp_path / ".git").mkdir()
    here = export(tmp_path / "project/models/net.json", "x", "mask").parent.parent
    (here / "models/new\nline.onnx").write_text("?")
    printed = {
        format: opgraph("audit", "models", "--format", format, "--html", "page.html", cwd=here, status=1)
        for format in ("json", "csv", "sarif")
    }
    for text in [(here / "page.html").read_text(), *(result.stdout for result in printed.values())]:
        assert str(tmp_path) not in text and "models/net.json" in text
    assert {row["path"] for row in printed["json"].rows} == {"models/net.json", "models/new\nline.onnx"}
    (location,) = json.loads(printed["sarif"].stdout)["runs"][0]["results"][-1]["locations"]
    assert location["physicalLocation"]["artifactLocation"]["uri"] == "project/models/net.json"
    assert "new\\nline.onnx" in printed["json"].stderr


def test_what_a_comparison_kept_goes_with_the_next_ingest(repo, tmp_path):
    repo.ingest(path := export(tmp_path / "net.json", "x"))
    export(path, "x", "mask")
    repo.diff("net", path)
    assert list(repo.ingest(path)["status"]) == ["unchanged"] and len(repo.programs()) == 1


@pytest.mark.parametrize("is_read", [True, False])
def test_changed_weights_do_not_keep_their_old_facts(repo, tmp_path, is_read):
    repo.audit(path := weighted(tmp_path / "net.pdmodel", 1))
    path.with_suffix(".pdiparams").write_bytes(weight_record(7, (2, 2)))
    repo.ingest(path) if is_read else repo.audit(path, select="dead-code")
    assert repo.rows("SELECT maximum FROM weights").rows == [(7,)] * is_read


def test_a_list_of_no_programs_chooses_none(repo):
    repo.audit(EXAMPLES)
    nobody = "(SELECT list(program_id) FROM files WHERE path LIKE '%/nobody/%')"
    macros = repo.rows("SELECT function_name FROM duckdb_functions() WHERE parameters[1] = 'program_ids'").rows
    for (name,) in (row for row in macros if row[0].endswith("_of") and not row[0].startswith(("_", "shard"))):
        assert repo.rows(f"FROM {name}({nobody})").rows == [], name
    for call in (f"differences(1, {nobody})", f"chains(['relu'], {nobody})", f"topological_order_of('all', {nobody})"):
        assert repo.rows(f"FROM {call}").rows == []
    assert repo.rows("FROM gradient_path_of('all')").rows != []
    assert repo.rows(f"FROM gradient_path_of('all', targets := {nobody})").rows == []
    assert repo.rows("FROM differences(1, 'all')").rows == repo.rows("FROM differences(1, range(2, 12))").rows != []
    with pytest.raises(OpgraphError, match="Give a list of ids, or 'all'"):
        repo.rows("FROM dead_ops_of(NULL)")


def test_a_merge_takes_in_that_a_finding_was_mended(repo, db, tmp_path):
    with Repository(db) as job:
        for inputs in (["x", "mask"], ["x"]):
            job.audit(path := export(tmp_path / "net.json", *inputs), select="unused-input")
            job.audit(path, select="dead-code")
            repo.merge(job)
    assert unused(repo, export(path, "x", "mask"), baseline="last") == ["mask"]
