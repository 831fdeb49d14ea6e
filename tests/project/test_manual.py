import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from scripts import reference
from tests import sql_examples
from tests.conftest import EXAMPLES, ROOT
from tests.docs import code_blocks, run_examples

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def test_the_sql_reference_is_current():
    assert (ROOT / "docs/reference/sql.md").read_text() == reference.sql_page(), "run `make generated`"


def test_every_command_and_option_is_in_the_reference():
    """Not compared as text, since click's layout differs between its versions."""
    stored, current = (
        set(re.findall(r"^## \w+|^  (?:-\w, )?--[\w-]+", page, re.MULTILINE))
        for page in ((ROOT / "docs/reference/commands.md").read_text(), reference.commands_page())
    )
    assert stored == current, "run `make generated`"


def test_every_sql_example_has_its_answer(repo):
    assert sql_examples.answers(repo) == sql_examples.PINNED.read_text(), "run `python -m tests.sql_examples`"


def test_the_library_page(tmp_path):
    assert set(run_examples("docs/reference/library.md", tmp_path)["files"]["status"]) == {"stored"}


def test_the_readme(tmp_path):
    assert not run_examples("README.md", tmp_path)["lost"].empty
    assert (tmp_path / "front.json").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
    assert page.name == "README.md" or f"({page.relative_to(ROOT)})" in PAGES[0].read_text()


@pytest.mark.parametrize("page", ["shapes", "splitting", "editing", "zoo", "running", "comparing", "ci"])
def test_the_python_examples_of_a_guide(page, tmp_path):
    assert "Repository" in run_examples(f"docs/guides/{page}.md", tmp_path)


def shell_examples(page):
    """Those that install or start a cluster have tests of their own."""
    return [block for block in code_blocks(page, "sh") if not re.search(r"^(make|dask|pip) ", block, re.MULTILINE)]


@pytest.mark.parametrize("page", list(filter(shell_examples, PAGES)), ids=lambda page: page.name)
def test_the_shell_examples(page, tmp_path):
    for folder in ("examples", "models"):
        shutil.copytree(EXAMPLES, tmp_path / folder)
    (tmp_path / "questions.sql").write_text("FROM ops WHERE kind = $kind")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    script = "opgraph ingest examples\n" * (page.name == "sql.md") + "\n".join(shell_examples(page))
    done = subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_guides_stay_short():
    assert sum(len(page.read_text().split()) for page in ROOT.glob("docs/guides/*.md")) < 18_000


def test_the_readmes_transcripts_are_real(opgraph, tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    transcripts = code_blocks("README.md", "console")
    assert len(transcripts) == 3
    for step in "".join(transcripts).replace("\\\n", "").split("$ opgraph ")[1:]:
        command, _, output = step.partition("\n")
        done = opgraph(*shlex.split(command), cwd=tmp_path, status=int(command.startswith("compare")))
        assert (done.stdout + done.stderr).split() == output.split()
