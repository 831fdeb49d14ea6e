import re

import pytest

from scripts import reference
from tests import sql_examples
from tests.conftest import ROOT
from tests.docs import run_examples

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def test_the_sql_reference_is_current():
    assert (ROOT / "docs/reference/sql.md").read_text() == reference.sql_page(), "run `make generated`"


def test_every_command_and_option_is_in_the_reference():
    """Not compared as text, since Typer's layout differs between its versions."""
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
