"""Runs every SQL example of the docs. `python -m tests.sql_examples` pins the answers: read the difference."""

import hashlib
import re
import textwrap

from analyzer import Repository, Symbol
from tests.conftest import EXAMPLES, ROOT
from tests.docs import code_blocks

PINNED = ROOT / "tests/sql_answers.txt"


def answers(repo):
    repo.ingest(EXAMPLES)
    repo.program("detached_parameter").gradient_map().save("recovered")
    statements = repo.statements.create("sine")
    statements.call_api("paddle.sin", [Symbol("x")], outputs="y")
    lines = []
    for page in sorted(ROOT.glob("docs/**/*.md")):
        for query in code_blocks(page, "sql"):
            for columns, rows in repo.stream(query):
                texts = sorted(repr(row).replace(str(ROOT), "") for row in rows)
                # Where nothing breaks a tie, a LIMIT or a list may differ from run to run.
                is_settled = not re.search(r"LIMIT|list\(\w+\)", query) or page.name == "cookbook.md"
                digest = hashlib.sha256("".join(texts).encode()).hexdigest()[:8]
                content = f" {digest}: {' '.join(texts[:3])}" * is_settled
                lines += [
                    f"{page.name}: {textwrap.shorten(query, 100)}",
                    f"  {len(texts)} x {len(columns)}{content}"[:160],
                ]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    with Repository(":memory:") as repository:
        PINNED.write_text(answers(repository))
