"""Reads a user's list of ops."""

import re
from pathlib import Path

from analyzer._model import catalog
from analyzer._model.errors import OpgraphError
from analyzer._model.text_files import read_text

# Names are set apart by any of these, so a list pasted from Python or JSON reads too.
_SEPARATORS = re.compile(r"""[\s,;|，、'"“”‘’`\[\]{}()\u200b\ufeff]+""")
_NAME = re.compile(r"[\w*?][\w.:*?-]*")
_PATTERN_OR_DOMAIN = re.compile(r"[*?]|[a-z]\.[a-z]|::")
_FLAT_LIST = re.compile(r"[\[{(][^\[\]{}():]*[\]})]")
_VERDICTS = {"no", "false", "0", "unsupported"}
_BULLETS = {"-", "*", "•"}


def read(path: Path) -> list[str]:
    """The names and glob patterns in the file, in lower case."""
    names = []
    text = read_text(path)
    is_literal = bool(_FLAT_LIST.fullmatch(re.sub("#.*", "", text).strip()))
    known = {
        name for dialect in catalog.dialects() for info in catalog.load(dialect).values() for name in spellings(info)
    }
    for number, line in enumerate(text.splitlines(), 1):
        if number == 1 and line.startswith("sep="):  # a spreadsheet's own header
            continue
        words = [word for word in _SEPARATORS.split(line.partition("#")[0].lower()) if word]
        words = words[len(words) > 1 and words[0] in _BULLETS :]
        for word in words:
            if not _NAME.fullmatch(word):
                raise OpgraphError(f"{path}, line {number}: {word[:60]!r} is no op name. Put one name on each line.")
        # Beside an op, a word that is none may say that it is not supported, and must not be read past.
        others = [word for word in words if word not in known and not _PATTERN_OR_DOMAIN.search(word)]
        if len(words) > 1 and others and (not is_literal or _VERDICTS.intersection(others)):
            raise OpgraphError(
                f"{path}, line {number}: {others[0]!r} is no known op and shares its line, so this looks like a "
                "table. Keep only the names of the supported ops, one on each line, and start a comment with #."
            )
        names += words
    if not names:
        raise OpgraphError(f"{path} lists no op. Put one name on each line.")
    return names


def spellings(info: catalog.OpInfo) -> set[str]:
    """The names by which a list may mention an op, in lower case.

    `pd_op.relu_` is also `relu_` and `relu`, and `matmul_v2` is also its kind, `matmul`.
    """
    full = info.op_type.lower()
    bare = full.removeprefix("pd_op.").removeprefix("custom_op.")
    return {full, bare, bare.rstrip("_"), info.kind.lower()}
