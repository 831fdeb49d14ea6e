"""Imports go one way."""

import ast

from tests.conftest import ROOT

# A part imports nothing from the lines below its own. Features are methods of Program and Repository, and may use
# them and each other, so they are one layer.
LAYERS = [
    "_errors _text _paths catalog schema migrations",
    "_graph _paddle _paddle_zlib _output",
    "_formats",
    "_store",
    "_ingest _handles",
    "_lookup",
    "_program _repository _audit _diff _drawing _prune _sharding _gradients _gradient_maps _tracing _statements _scale",
    "_cli __init__ __main__",
]
RANK = {name: rank for rank, layer in enumerate(LAYERS) for name in layer.split()}


def modules():
    """Each file of the package, its top-level part, and what it imports when it runs."""
    for path in sorted((ROOT / "analyzer").rglob("*.py")):
        imported, pending = set(), [ast.parse(path.read_text())]
        for node in pending:
            if isinstance(node, ast.ImportFrom):
                imported |= {f"{node.module}.{alias.name}" for alias in node.names}
            elif isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
            elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
                pending += ast.iter_child_nodes(node)
        relative = path.relative_to(ROOT / "analyzer")
        yield str(relative), relative.parts[0].removesuffix(".py"), imported


def parts_in(imported):
    return {name.split(".")[1] for name in imported if name.startswith("analyzer.")} & RANK.keys()


def test_no_part_imports_a_later_one():
    assert [(file, p) for file, part, imported in modules() for p in parts_in(imported) if RANK[p] > RANK[part]] == []


def test_readers_and_writers_know_no_database():
    low = [name for _, part, imported in modules() if part in ("_graph", "_formats") for name in imported]
    assert low and not [name for name in low if name.startswith(("duckdb", "sqlalchemy", "pandas"))]


def test_the_command_line_uses_only_the_public_library():
    used = {p for _, part, imported in modules() if part == "_cli" for p in parts_in(imported)}
    assert used <= {"_cli", "_errors", "_text", "_paths"}


def test_nothing_imports_paddle_by_name():
    """It comes from `require_paddle`, which says what to install."""
    assert [file for file, _, imported in modules() if any(n.split(".")[0] == "paddle" for n in imported)] == []
