"""Runs the examples of a page of the manual."""

import contextlib
import re
import shutil

from tests.conftest import EXAMPLES, ROOT


def code_blocks(page, language, section=None):
    """The page's blocks in that language, or only those under the heading `## section`."""
    text = (ROOT / page).read_text()
    if section:
        text = text.split(f"\n## {section}\n")[1].split("\n## ")[0]
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def run_examples(page, tmp_path):
    """Run the page's Python blocks in order, beside a copy of examples/, and give the names that they set."""
    blocks = [
        block for block in code_blocks(page, "python") if "import torch" not in block
    ]  # torch's oracle runs those
    assert blocks, f"{page} has no Python examples"
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    names = {}
    with contextlib.chdir(tmp_path):
        for block in blocks:
            exec(compile(block, str(page), "exec"), names)
    return names
