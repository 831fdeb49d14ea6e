"""Runs each `.txt` file of this folder: a small graph, then queries, each with the rows that it must give.

A file is a list of sections, each under a line `-- KIND`:

    -- onnx NAME      a graph in ONNX's text syntax, stored under that name
    -- paddle NAME    a ProgramDesc, a line for each declaration or op: `relu X=x -> Out=y`
    -- python         statements that store what no file can hold, with `repo` at hand
    -- query          one query
    -- expected       its rows, with ` | ` between cells. Their order counts if the query ends with an ORDER BY

Lines that start with `#` are comments. The first program has the id 1.
"""

import ast
import re
from itertools import pairwise
from pathlib import Path

import pytest

from analyzer import Symbol
from analyzer._store import library
from tests.auditing import onnx_model
from tests.fabricate import Desc, Pir
from tests.project.test_another_framework import toy_framework  # noqa: F401 (a fixture)
from tests.toy_framework import toynet

pytestmark = pytest.mark.quick
CASES = sorted(Path(__file__).parent.glob("*/*.txt"))
PUBLIC = {definition.name: definition.type for definition in library.definitions() if definition.name[0] != "_"}


def sections(case):
    """Each section as its kind, its name and its text."""
    _, *parts = re.split(r"(?m)^-- (\w+) ?(\w*)\n", re.sub(r"(?m)^#.*\n", "", case.read_text()))
    return list(zip(parts[::3], parts[1::3], map(str.strip, parts[2::3]), strict=True))


def program_desc(text):
    """Lines are `input NAME [DIMS]`, `parameter NAME [DIMS]`, `output NAME`, and `TYPE SLOTS -> SLOTS [ATTRIBUTES]`."""
    desc = Desc()
    for first, *rest in map(str.split, text.splitlines()):
        if first == "output":
            desc.fetch(rest[0])
        elif first in ("input", "parameter"):
            shape = ast.literal_eval(rest[1]) if rest[1:] else (2, 2)
            (desc.feed if first == "input" else desc.parameter)(rest[0], shape=shape)
        else:
            arrow = rest.index("->")
            reads, writes = ([word.split("=") for word in words] for words in (rest[:arrow], rest[arrow + 1 :]))
            attributes = {name: ast.literal_eval(value) for name, value in writes if name[0].islower()}
            inputs, outputs = ({s: names.split(",") for s, names in side if s[0].isupper()} for side in (reads, writes))
            desc.op(first, inputs, outputs, **attributes)
    return desc


def as_lines(repo, query):
    rows = repo.rows(query).rows
    return [" | ".join("NULL" if cell is None else str(cell).replace("'", "") for cell in row) for row in rows]


def with_views(query):
    """The query, and the same with a view in place of each macro on all programs, where there is one."""
    return {query, re.sub(r"(\w+)_of\('all'\)", lambda call: call[1] if call[1] in PUBLIC else call[0], query)}


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.parent.name}/{case.stem}")
def test_a_query_gives_the_expected_rows(case, repo, tmp_path):
    query = None
    for kind, name, text in sections(case):
        if kind == "onnx":
            (path := tmp_path / f"{name}.onnx").write_bytes(onnx_model(text).SerializeToString())
            repo.program(path)
        elif kind == "paddle":
            repo.program(program_desc(text).save(tmp_path / f"{name}.pdmodel"))
        elif kind == "python":
            exec(text, {"repo": repo, "folder": tmp_path, "Pir": Pir, "Symbol": Symbol, "toynet": toynet})
        elif kind == "query":
            query = text
        else:
            arranged = list if re.search(r"ORDER BY [\w, .]+;$", query) else sorted
            for form in with_views(query):
                assert arranged(as_lines(repo, form)) == arranged(text.splitlines()), form


def test_every_public_query_has_a_case_with_rows():
    asked = set()
    for parts in map(sections, CASES):
        for (_, _, query), (kind, _, rows) in pairwise(parts):
            if kind == "expected" and rows:
                asked.update(re.findall(r"\w+", " ".join(with_views(query))))
    assert PUBLIC.keys() - asked == set()
