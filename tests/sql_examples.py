"""Runs the SQL examples of the guides. `python -m tests.sql_examples` pins their answers: read the difference.

The examples of the generated reference are only run. Their queries have cases of their own in tests/queries/.
"""

import re
import textwrap

from analyzer import Repository, Symbol
from tests.conftest import EXAMPLES, ROOT
from tests.docs import code_blocks

PINNED = ROOT / "tests/sql_answers.txt"
_ROWS_SHOWN = 12


def answers(repo):
    repo.ingest(EXAMPLES)
    repo.cost()
    repo.lineage()
    repo.program("detached_parameter").gradient_map().save("recovered")
    statements = repo.statements.create("sine")
    statements.call_api("paddle.sin", [Symbol("x")], outputs="y")
    lines = []
    for page in sorted(ROOT.glob("docs/**/*.md")):
        for query in code_blocks(page, "sql"):
            for _, rows in repo.stream(query):
                texts = sorted(" | ".join(map(str, row)).replace(f"{ROOT}/", "") for row in rows)
                if page != ROOT / "docs/reference/sql.md":
                    # Where nothing breaks a tie, a LIMIT or a list may differ from run to run.
                    is_settled = not re.search(r"LIMIT|list\(\w+\)", query) or page.name == "cookbook.md"
                    lines += [f"{page.name}: {textwrap.shorten(query, 100)} ({len(texts)} rows)"]
                    lines += [f"  {text}"[:160] for text in texts[: _ROWS_SHOWN * is_settled]]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    with Repository(":memory:") as repository:
        PINNED.write_text(answers(repository))
