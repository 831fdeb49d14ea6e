"""The pages on auditing say what the product does."""

import shlex

from analyzer._audit import op_lists, targets
from scripts import rule_reference
from tests.conftest import ROOT
from tests.docs import code_blocks, run_examples


def test_the_rule_reference_is_current():
    assert rule_reference.PAGE.read_text() == rule_reference.render(), "run `python -m scripts.rule_reference`"


def test_the_transcript_is_real(opgraph):
    (transcript,) = code_blocks("docs/guides/auditing.md", "console")
    command, output = transcript.split("\n", 1)
    assert opgraph(*shlex.split(command)[2:]).stdout == output


def test_the_examples_of_auditing_run(tmp_path):
    assert len(run_examples("docs/guides/auditing.md", tmp_path)["errors"]) > 0
    (tmp_path / "ops.txt").write_text(*code_blocks("docs/guides/loading.md", "text"))
    assert op_lists.read(tmp_path / "ops.txt") == ["conv2d", "matmul_v2", "com.microsoft.*"]


def test_every_built_in_target_is_documented():
    page = (ROOT / "docs/guides/loading.md").read_text()
    for path in targets.FOLDER.glob("*.json"):
        name, _, version = path.stem.rpartition("-")
        assert f"`{name}` ({version})" in page or f"`{path.stem}`" in page


def test_the_example_rule_finds_something(tmp_path):
    (tmp_path / "rules").mkdir()
    (tmp_path / "rules" / "large-parameter.sql").write_text(*code_blocks("docs/guides/writing-a-rule.md", "sql"))
    findings = run_examples("docs/guides/writing-a-rule.md", tmp_path)["findings"]
    assert len(findings) > 0
    assert findings["message"].str.endswith(" bytes.").all()
