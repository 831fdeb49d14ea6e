"""Text for pictures and pages."""

import html
import re

from analyzer._model.text import printable

_NOT_XML = re.compile("[\ud800-\udfff\ufffe\uffff]")


def visible(text: str) -> str:
    """The text with control characters, and those that XML forbids, spelled out."""
    return _NOT_XML.sub(lambda match: ascii(match[0]).strip("'"), printable(text))


def markup(text: str) -> str:
    """The text escaped for HTML and XML, as content or as a quoted attribute."""
    return html.escape(visible(text))


def shortened(text: str, limit: int) -> str:
    """Cuts a text down to `limit` characters. Names differ most at their ends, so the middle goes."""
    if len(text) <= limit:
        return text
    head = (limit - 1) // 3
    return f"{text[:head]}…{text[head + 1 - limit :]}"


def byte_size(count: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.1f} TB"
