"""opgraph.toml, and what a team saves beside it."""

import csv
import io
import shutil

import pytest

from analyzer import OpgraphError, WaiverWarning
from tests.conftest import EXAMPLES

SETTINGS = """\
[audit]
exclude = ["old/"]
ignore = ["missed-fusion"]
fail-on = "warning"

[audit.severity]
frozen-dynamic-dim = "note"

[[audit.waive]]
rule = "unused-input"
path = "models/unused_input"
reason = "Callers still send the mask."
"""


@pytest.fixture
def project(tmp_path):
    for name in ("models/frozen_batch", "models/unused_input", "old/dead_auxiliary_head"):
        shutil.copytree(EXAMPLES / name.split("/")[1], tmp_path / "project" / name)
    (tmp_path / "project" / "opgraph.toml").write_text(SETTINGS)
    return tmp_path / "project"


def audited(repo, project, **options):
    findings = repo.audit(project, settings=project / "opgraph.toml", **options)
    return list(zip(findings["rule"], findings["severity"], strict=True))


@pytest.mark.parametrize(
    "content",
    [
        SETTINGS.encode(),
        SETTINGS.replace("\n", "\r\n").encode("utf-8-sig"),
        SETTINGS.replace("[audit", "[Audit").replace("fail-on", "Fail_On").replace('"note"', '"Note"').encode(),
        SETTINGS.replace('"models/unused_input"', r"'.\models\unused_input'").replace('["old/"]', '"old"').encode(),
    ],
)
def test_settings_as_people_save_them(repo, project, content):
    (project / "opgraph.toml").write_bytes(content)
    assert audited(repo, project) == [("frozen-dynamic-dim", "note")]


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("exclude", "exclud", "unknown key 'exclud'.*Close matches: exclude"),
        ('"unused-input"', '"unused-inputs"', "no rule named 'unused-inputs'.*unused-input"),
        ("reason", "# reason", "needs a `reason`"),
        ('"warning"', '"warn"', "Use one of: error, warning"),
        ("[[audit.waive]]", "[audit.waive]", "double brackets"),
        ("models/", "models\\", "not valid TOML.*single quotes"),
    ],
)
def test_bad_settings_name_their_cause(repo, project, old, new, complaint):
    (project / "opgraph.toml").write_text(SETTINGS.replace(old, new))
    with pytest.raises(OpgraphError, match=complaint):
        audited(repo, project)


def test_a_waiver_that_matches_nothing_is_reported(repo, project):
    (project / "opgraph.toml").write_text(SETTINGS.replace("models/unused_input", "models/frozen_batch"))
    with pytest.warns(WaiverWarning, match="unused-input in models/frozen_batch matches nothing"):
        assert ("unused-input", "warning") in audited(repo, project)


def test_the_command_finds_the_settings_above_it_and_flags_win(opgraph, project):
    inside = project / "models"
    assert [row["rule"] for row in opgraph("audit", ".", "--format", "json", cwd=inside).rows] == ["frozen-dynamic-dim"]
    opgraph("audit", ".", "--fail-on", "note", status=1, cwd=inside)
    assert "missed-fusion" in opgraph("audit", ".", "--select", "missed-fusion", cwd=inside).stdout


def test_a_baseline_or_a_waiver_accepts_an_unreadable_file(opgraph, project):
    (project / "models" / "empty.onnx").touch()
    (project / "known.json").write_text(opgraph("audit", "models", "--format", "json", status=1, cwd=project).stdout)
    opgraph("audit", "models", "--baseline", "known.json", cwd=project)
    (project / "models" / "another.onnx").touch()
    failed = opgraph("audit", "models", "--baseline", "known.json", status=1, cwd=project)
    assert "another.onnx" in failed.stderr and "empty.onnx" not in failed.stderr
    (project / "opgraph.toml").write_text(f'{SETTINGS}[[audit.waive]]\nrule = "unreadable-file"\nreason = "LFS"')
    opgraph("audit", "models", cwd=project)


@pytest.mark.parametrize(("separator", "case"), [(";", str.lower), ("\t", str.title), (", ", str.upper)])
def test_csv_baselines_as_people_save_them(repo, tmp_path, separator, case):
    findings = repo.audit(EXAMPLES)
    header, *rows = csv.reader(io.StringIO(findings.to_csv(index=False)))
    quoted = [['"{}"'.format(cell.replace('"', '""')) for cell in row] for row in rows]
    text = "".join(separator.join(row) + "\r\n" for row in [map(case, header), *quoted])
    (tmp_path / "known.csv").write_bytes(text.encode("utf-8-sig"))
    again = repo.audit(EXAMPLES, baseline=tmp_path / "known.csv")
    assert again.empty and again.attrs["in_baseline"] == len(findings) > 0


def test_a_waiver_is_not_judged_on_a_part_of_its_files(repo, project, recwarn):
    (project / "opgraph.toml").write_text(SETTINGS.replace("models/unused_input", "models/"))
    repo.audit(project / "models" / "frozen_batch", settings=project / "opgraph.toml")
    assert not recwarn.list


def test_an_override_that_matches_no_model_is_reported(repo, tmp_path):
    shutil.copytree(EXAMPLES / "classifier_pir", tmp_path / "models/server")
    shutil.copytree(EXAMPLES / "classifier_pir", tmp_path / "phone")
    overrides = (
        f'[[audit.override]]\npath = "{path}"\ntarget = "paddle-lite"\n' for path in ("models/sever/", "phone/")
    )
    (settings := tmp_path / "opgraph.toml").write_text("".join(overrides))
    with pytest.warns(WaiverWarning, match="override for models/sever/ matches no model") as warned:
        repo.audit(tmp_path / "models", settings=settings)
    assert len(warned) == 1


def test_a_waiver_is_not_called_stale_where_labels_left_its_files_out(repo, tmp_path, recwarn):
    for name in ("classifier_pir", "unused_input"):
        shutil.copytree(EXAMPLES / name, tmp_path / "models" / name)
    waiver = '[[audit.waive]]\nrule = "unused-input"\npath = "models/unused_input/"\nreason = "Callers send it."\n'
    (settings := tmp_path / "opgraph.toml").write_text(waiver)
    repo.ingest(tmp_path / "models"), repo.label("classifier_pir", stage="production")
    repo.audit(tmp_path / "models", settings=settings, where="stage=production")
    assert not [each for each in recwarn if each.category is WaiverWarning]
