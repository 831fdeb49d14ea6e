"""What import-linter, in `make lint`, cannot see."""

import re
import subprocess
import sys

from analyzer._formats.registry import FORMATS
from tests.conftest import ROOT


def test_a_database_is_handed_over_and_never_taken_from_another_object():
    sources = (path for path in (ROOT / "analyzer").rglob("*.py") if path.name != "repository.py")
    assert [path.name for path in sources if re.search(r"(?<!self)\._database\b", path.read_text())] == []


def test_a_query_names_a_format_only_if_it_is_about_its_convention():
    named = re.compile("|".join(f"'{name}'" for name in (*FORMATS, "statements", "eager", "trace")))
    stored = (path for path in (ROOT / "queries").rglob("*.sql") if path.parent.name != "calls")
    texts = {path.name: path.read_text() for path in stored}
    assert [name for name, text in texts.items() if named.search(text) and "'s own convention" not in text] == []


def test_reading_files_and_the_first_run_import_little(tmp_path):
    def imported(script):
        listed = subprocess.check_output([sys.executable, "-c", f"{script}; import sys; print(*sys.modules)"], cwd=ROOT)
        return set(listed.decode().split())

    assert "duckdb" not in imported("import analyzer._formats.pir.reader, analyzer._formats.program_desc.writer")
    first_run = f"from analyzer import Repository; Repository({str(tmp_path / 'new')!r}).audit('examples')"
    assert not {"alembic", "sqlalchemy", "analyzer._store.install"} & imported(first_run)
