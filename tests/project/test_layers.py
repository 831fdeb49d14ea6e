"""What import-linter, in `make lint`, cannot see."""

import ast
import re
import subprocess
import sys
from contextlib import closing
from unittest.mock import patch

import pytest

from analyzer._formats.registry import FORMATS
from analyzer._store import library, pipelines
from tests.conftest import ROOT

pytestmark = pytest.mark.quick


def test_a_database_is_handed_over_and_never_taken_from_another_object():
    sources = (path for path in (ROOT / "analyzer").rglob("*.py") if path.name != "repository.py")
    assert [path.name for path in sources if re.search(r"(?<!self)\._database\b", path.read_text())] == []


# Who may name a built-in format, and which. All others go by the catalog's traits.
NAMING_FORMATS = {
    "analyzer/_formats/onnx/": "onnx",
    "analyzer/_formats/pir/": "pir",
    "analyzer/_formats/program_desc/": "program_desc",
    "analyzer/_capture/paddle/": "eager program_desc pir",
    "analyzer/_capture/statements/statement_effects.py": "eager",  # statements are Paddle's
    "analyzer/_analyses/shapes/translations/__init__.py": "onnx pir program_desc eager",  # a registry
    # How each of Paddle's formats writes a backward pass, and what its rewrites leave behind.
    "queries/gradients/recover_flow_": "pir",
    "queries/gradients/recover_names_": "program_desc",
    "queries/gradients/stand_ins.sql": "program_desc",
    "queries/graph/nesting.sql": "program_desc",
    "queries/audits/dynamic-shape-gradient.sql": "program_desc",  # only its version tells Paddle 2 from 3
    "queries/audits/fixes/unsupported-op-form.sql": "program_desc",  # only it can leave attributes out
}


def test_only_a_formats_own_code_names_it():
    strays = []
    for path in (*ROOT.glob("analyzer/**/*.py"), *ROOT.glob("queries/**/*.sql")):
        name = path.relative_to(ROOT).as_posix()
        allowed = " ".join(formats for start, formats in NAMING_FORMATS.items() if name.startswith(start)).split()
        named = re.findall(rf"""['"]({"|".join(FORMATS)}|eager)['"]""", path.read_text())
        strays += [(name, format) for format in named if format not in allowed]
    assert strays == []


# A folder of queries/ uses only itself and those before it.
SQL_FOLDERS = (
    "graph store scale history statements patterns shapes gradients runs prune diff drawing "
    "audits/engine audits/facts audits/causes"
)


def test_the_folders_of_sql_use_each_other_in_order():
    definitions = {definition.name: definition for definition in library.definitions()}

    def rank(name):
        return SQL_FOLDERS.split().index(definitions[name].path.parent.relative_to(library.QUERIES).as_posix())

    uses = ((name, used) for name in definitions for used in library.mentions(definitions[name].sql))
    assert [(name, used) for name, used in uses if used in definitions and rank(used) > rank(name)] == []


def test_sql_is_in_queries_and_not_in_python():
    """The store is exempt, as it manages tables by name. So is a template, whose names are filled in."""
    strays = []
    for path in set(ROOT.glob("analyzer/**/*.py")) - set(ROOT.glob("analyzer/_store/*.py")):
        nodes = list(ast.walk(ast.parse(path.read_text())))
        in_templates = {part for node in nodes if isinstance(node, ast.JoinedStr) for part in node.values}
        texts = (str(node.value) for node in nodes if isinstance(node, ast.Constant) and node not in in_templates)
        strays += [text for text in texts if re.match(r"\s*(SELECT|FROM|WITH|INSERT|UPDATE|DELETE) \S+ ", text)]
    assert strays == []


def test_no_python_names_a_rule():
    ids = "|".join(rule.stem for rule in ROOT.glob("queries/audits/*-*.sql"))
    assert [path.name for path in ROOT.glob("analyzer/**/*.py") if re.search(f'"({ids})"', path.read_text())] == []


@pytest.mark.parametrize("pipeline", ["diff/differences", "gradients/recover_flow", "gradients/recover_names"])
def test_each_stage_has_the_columns_that_it_declares(pipeline, repo):
    arguments = {"compared": "_diff_sides", "program_ids": [1], "pairs_parameters": False, "loss_ids": []}
    with closing(repo._database.cursor()) as cursor:
        stages, _ = pipelines.parsed(pipeline)
        with patch.object(pipelines, "parsed", return_value=([s._replace(only_if="") for s in stages], "SELECT 1")):
            pipelines.run(cursor, pipeline, arguments)
        for _, name, _ in stages:
            made, declared = (cursor.sql(f"FROM {schema}.{name}").description for schema in ("temp", "_internal"))
            assert made == declared, name


def test_reading_files_and_the_first_run_import_little(tmp_path):
    def imported(script):
        listed = subprocess.check_output([sys.executable, "-c", f"{script}; import sys; print(*sys.modules)"], cwd=ROOT)
        return set(listed.decode().split())

    assert "duckdb" not in imported("import analyzer._formats.pir.reader, analyzer._formats.program_desc.writer")
    first_run = f"from analyzer import Repository; Repository({str(tmp_path / 'new')!r}).audit('examples')"
    assert not {"alembic", "sqlalchemy", "analyzer._store.install"} & imported(first_run)
