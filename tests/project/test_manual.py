import re

import pytest

from scripts import reference
from tests.conftest import EXAMPLES, ROOT
from tests.docs import code_blocks, run_examples

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def test_the_sql_reference_is_current():
    assert (ROOT / "docs/reference/sql.md").read_text() == reference.sql_page(), "run `make docs`"


def test_every_command_and_option_is_in_the_reference():
    """Not compared as text, since Typer's layout differs between its versions."""
    stored, current = (
        set(re.findall(r"^## \w+|^  (?:-\w, )?--[\w-]+", page, re.MULTILINE))
        for page in ((ROOT / "docs/reference/commands.md").read_text(), reference.commands_page())
    )
    assert stored == current, "run `make docs`"


def test_every_question_of_the_cookbook_has_an_answer(repo):
    repo.ingest(EXAMPLES)
    queries = code_blocks("docs/guides/cookbook.md", "sql")
    assert len(queries) >= 15
    assert [query for query in queries if not repo.rows(query).rows] == []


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
