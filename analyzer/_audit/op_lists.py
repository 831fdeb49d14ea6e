"""Reads a user's list of ops."""

import re
from pathlib import Path

from analyzer import catalog
from analyzer._audit.text_files import read_text
from analyzer._errors import OpgraphError

# Names are set apart by any of these, so a list pasted from Python or JSON reads too.
_SEPARATORS = re.compile(r"""[\s,;|，、'"“”‘’`\[\]{}()\u200b\ufeff]+""")
_NAME = re.compile(r"[\w*?][\w.:*?-]*")
_BULLETS = {"-", "*", "•"}


def read(path: Path) -> list[str]:
    """The names and glob patterns in the file, in lower case."""
    names, mixed_lines = [], []
    known = {
        name for dialect in catalog.dialects() for info in catalog.load(dialect).values() for name in spellings(info)
    }
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if number == 1 and line.startswith("sep="):  # a spreadsheet's own header
            continue
        words = [word for word in _SEPARATORS.split(line.partition("#")[0].lower()) if word]
        words = words[len(words) > 1 and words[0] in _BULLETS :]
        for word in words:
            if not _NAME.fullmatch(word):
                raise OpgraphError(f"{path}, line {number}: {word[:60]!r} is no op name. Put one name on each line.")
        if words and words[0] in known and len(words) > 1 and known.isdisjoint(words[1:]):
            mixed_lines.append((number, words))
        names += words
    # A second column may say that an op is not supported, and must not be read past.
    if len(mixed_lines) > 1:
        number, words = mixed_lines[0]
        raise OpgraphError(
            f"{path}, line {number}: {words[1]!r} follows the op {words[0]!r}, so this looks like a table. "
            "Keep only the names of the supported ops, one on each line, and start a comment with #."
        )
    if not names:
        raise OpgraphError(f"{path} lists no op. Put one name on each line.")
    return names


def spellings(info: catalog.OpInfo) -> set[str]:
    """`pd_op.relu_` is also `relu_` and `relu`, and `matmul_v2` is also its kind, `matmul`."""
    full = info.op_type.lower()
    bare = full.removeprefix("pd_op.").removeprefix("custom_op.")
    return {full, bare, bare.rstrip("_"), info.kind.lower()}
