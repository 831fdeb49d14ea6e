"""A stamp must be raised when the code that it covers changes. Comments, docstrings and layout do not count.

After raising one, run `python -m tests.project.test_stamps`. If the code has changed and its rows have not, give that
stamp's name as an argument instead.
"""

import ast
import hashlib
import json
import re
import sys

import pytest

from analyzer._model import stamps
from tests.conftest import ROOT

pytestmark = pytest.mark.quick
PINNED = ROOT / "tests/releases/stamps.json"
_CATALOG = "analyzer/_model/catalog/*.*"
_READING = "reader syntax scopes roles memory attributes constants control_flow provenance conventions sidecars"
COVERED = {
    "READER_VERSION": ["analyzer/_model/builder.py", *(f"analyzer/_formats/*/{name}.py" for name in _READING.split())],
    "SHAPES_VERSION": ["analyzer/_analyses/shapes/**/*.py", _CATALOG],
    "WEIGHT_SCAN_VERSION": ["analyzer/_analyses/weights/*.py", "analyzer/_formats/*/weights.py"],
    "LIBRARY_EDITION": ["queries/[!c]*/**/*.sql", "schema/*.py", _CATALOG],
}


def code_of(path):
    """The words of a file, without its comments and docstrings."""
    text = path.read_text(encoding="utf-8")
    if path.suffix == ".py":
        docstrings = (node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Expr))
        lines = text.splitlines()
        for docstring in (node for node in docstrings if isinstance(node.value, ast.Constant)):
            lines[docstring.lineno - 1 : docstring.end_lineno] = [""] * (docstring.end_lineno - docstring.lineno + 1)
        text = "\n".join(lines)
    return re.findall(r"\w+|[^\s\w,]", re.sub(r"--.*" if path.suffix == ".sql" else r"(?m)(^|\s)# .*", "", text))


def current(name):
    files = sorted(path for pattern in COVERED[name] for path in ROOT.glob(pattern))
    digest = hashlib.sha256(json.dumps(list(map(code_of, files))).encode()).hexdigest()[:16]
    return {"number": getattr(stamps, name), "code": digest}


@pytest.mark.parametrize("name", COVERED)
def test_a_stamp_was_raised_with_its_code(name):
    assert current(name) == json.loads(PINNED.read_text())[name], f"{name} or its code has changed. {__doc__}"


def test_every_stamp_is_covered():
    assert {name for name in vars(stamps) if name.isupper()} == COVERED.keys()


def test_a_comment_is_no_code(tmp_path):
    (plain := tmp_path / "plain.py").write_text("def f():\n    return 1\n")
    (explained := tmp_path / "explained.py").write_text('def f():\n    """One."""\n    return 1  # why\n')
    (other := tmp_path / "other.py").write_text("def f():\n    return 2\n")
    assert code_of(plain) == code_of(explained) != code_of(other)


if __name__ == "__main__":
    pinned, now = json.loads(PINNED.read_text()), {name: current(name) for name in COVERED}
    for name, before in pinned.items():
        if now[name] != before and now[name]["number"] <= before["number"] and name not in sys.argv:
            sys.exit(f"The code of {name} has changed. Raise it, or name it here if its rows are the same.")
    PINNED.write_text(json.dumps(now, indent=2) + "\n")
