"""Makes one HTML file of a page's data and graphs, and of the template, style and modules in page/."""

import base64
import gzip
import hashlib
import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from analyzer._present.text import markup, shortened, visible

_PAGE = Path(__file__).with_name("page")
_LIBRARIES = ("dagre", "panzoom", "uplot")
# Each comes after those that it imports, so that they can be joined into one script.
_SHARED_MODULES = ("dom", "view", "graph", "surroundings", "picture", "explorer", "plots")
_LONGEST_TEXT = 2000
_MOST_GRAPH_BYTES = 15_000_000

File = tuple[int | None, str | None]  # a program and its path


def page_text(text: object) -> str:
    """A user's text as a page shows it. None is empty."""
    return visible(shortened("" if text is None else str(text), _LONGEST_TEXT))


def packed(graphs: Iterable[tuple[File, str]]) -> dict[File, str]:
    """Compresses each graph's JSON to base64 text, until the page's room for graphs is used up."""
    kept, room = {}, _MOST_GRAPH_BYTES
    for file, text in graphs:
        encoded = base64.b64encode(gzip.compress(_visible_in_json(text).encode(), 6, mtime=0)).decode()
        if (room := room - len(encoded)) < 0:
            break
        kept[file] = encoded
    return kept


def _visible_in_json(text: str) -> str:
    """Applies `visible` to the strings in a JSON text, without parsing all of it."""

    def spelled(match: re.Match[str]) -> str:
        return json.dumps(visible(json.loads(f'"{match[0]}"')))[1:-1]

    return re.sub(r"\\u[0-9A-Fa-f]{4}|\\.|[^\x00-\x7e]+", spelled, text) if "\\" in text or not text.isascii() else text


def page(body: str, modules: Sequence[str], title: str, data: dict[str, Any], graphs: Iterable[str]) -> str:
    """The whole page. `body` names its own template, and `modules` its own modules, in the order of their imports."""
    script = _script([*_SHARED_MODULES, *modules])
    return _read("frame.html").format(
        title=markup(title),
        style=_read("vendor/uplot.min.css") + _read("page.css"),
        body=_read(f"{body}.html").format(title=markup(title)),
        script=script,
        digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        # With no "<" in it, no name can end the element that holds the data.
        data=json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"),
        graphs=" ".join(graphs),
    )


def _script(modules: Sequence[str]) -> str:
    """The vendored libraries and our modules, joined into one script."""
    libraries = (f"/*! {_read(f'vendor/{name}.LICENSE')} */\n{_read(f'vendor/{name}.min.js')}\n" for name in _LIBRARIES)
    our_script = re.sub(r"(?ms)^import .*?;\n|^export ", "", "".join(_read(f"{name}.js") for name in modules))
    return f"{''.join(libraries)};(() => {{\n{our_script}}})();".replace("\r", "")


def _read(name: str) -> str:
    return (_PAGE / name).read_text(encoding="utf-8")
