"""The audit as one web page. This packs the data, as page/types.d.ts describes it; the files in page/ show it."""

import base64
import gzip
import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from analyzer._model.findings import Finding
from analyzer._present.text import markup, shortened, visible

_PAGE = Path(__file__).with_name("page")
_LIBRARIES = ("dagre", "panzoom")
# Each comes after those that it imports, so that they can be joined into one script.
_MODULES = ("dom", "data", "view", "filters", "overview", "surroundings", "picture", "detail", "main")
_TEXTS = ("severity", "message", "remedy", "place", "layer", "source", "target", "accepted_by")
_LONGEST_TEXT = 2000
_MOST_GRAPH_BYTES = 15_000_000

File = tuple[int | None, str | None]  # a program and its path


class Program(NamedTuple):
    """What the page lists about one program."""

    name: str
    format: str = ""
    ops: int = 0
    macs: str = ""
    parameters: int | None = None
    family: str = ""


class Content(NamedTuple):
    """All that the page shows."""

    title: str
    findings: list[Finding]  # with their `remedy`, `place` and `has_fix`
    rules: Mapping[str, Mapping[str, Any]]  # by id; one that did not run has why it was `skipped`
    files: Mapping[File, Program]
    graphs: Iterable[tuple[File, str]]  # as JSON, the worst programs first
    targets: Sequence[str] = ()
    accepted: Sequence[tuple[str | None, str | None]] = ()  # the path and the target of each error that is known
    in_baseline: int = 0
    unlisted_notes: int = 0
    own_targets: Mapping[str | None, Sequence[str]] = {}  # by path, for a file to which only some apply
    group_by: str = ""  # the key of a label
    groups: Mapping[str | None, str | None] = {}  # its value, by path


def render(content: Content) -> str:
    """The page's HTML, with its data, style and script inside it."""
    texts: dict[str, int] = {}
    rule_numbers = {rule: number for number, rule in enumerate(content.rules)}
    file_numbers = {file: number for number, file in enumerate(content.files)}
    graphs = _packed(content.graphs)
    findings = [
        [
            rule_numbers[row["rule"]],
            file_numbers[row["program_id"], row["path"]],
            *(None if row.get(key) is None else int(row[key]) for key in ("op_id", "value_id")),
            int(row.get("has_fix", False)),
            *(texts.setdefault(_text(row.get(key)), len(texts)) for key in _TEXTS),
        ]
        for row in content.findings
    ]
    data = {
        "groupBy": _text(content.group_by),
        "inBaseline": content.in_baseline,
        "unlistedNotes": content.unlisted_notes,
        "targets": list(map(_text, content.targets)),
        "rules": [
            {"id": _text(id_)}
            | {key: _text(" ".join(rule.get(key, "").split())) for key in ("title", "precision", "skipped")}
            | {
                "description": "\n\n".join(
                    _text(" ".join(part.split())) for part in rule.get("description", "").split("\n\n")
                )
            }
            for id_, rule in content.rules.items()
        ],
        "programs": _programs(content, {file: number for number, file in enumerate(graphs)}),
        "findings": findings,
        "texts": list(texts),
        "withoutGraph": "This program's graph was left out, to keep the page small. Audit it alone to see it.",
    }
    return _page(content.title, data, " ".join(graphs.values()))


def _text(text: object) -> str:
    return visible(shortened("" if text is None else str(text), _LONGEST_TEXT))


def _programs(content: Content, graph_numbers: Mapping[File, int]) -> list[dict[str, Any]]:
    """The page's entry for each file. Programs that share a name go by their paths."""
    namesakes = Counter(program.name for program in content.files.values())
    accepted: dict[str | None, list[str]] = {}
    for path, target in content.accepted:
        accepted.setdefault(path, []).append(_text(target))
    return [
        {"label": _text(path if path and namesakes[program.name] > 1 else program.name), "path": _text(path)}
        | {key: _text(getattr(program, key)) for key in ("format", "macs", "family")}
        | {"ops": program.ops, "parameters": program.parameters, "graph": graph_numbers.get((program_id, path))}
        | {"group": _text(content.groups.get(path) or "(none)") if content.group_by else ""}
        | {"isUnreadable": program_id is None, "accepted": accepted.get(path, [])}
        | ({"targets": list(map(_text, content.own_targets[path]))} if path in content.own_targets else {})
        for (program_id, path), program in content.files.items()
    ]


def _packed(graphs: Iterable[tuple[File, str]]) -> dict[File, str]:
    """Compresses each graph to base64 text, until the page's room for graphs is used up."""
    packed, room = {}, _MOST_GRAPH_BYTES
    for file, text in graphs:
        encoded = base64.b64encode(gzip.compress(_visible_in_json(text).encode(), 6, mtime=0)).decode()
        if (room := room - len(encoded)) < 0:
            break
        packed[file] = encoded
    return packed


def _visible_in_json(text: str) -> str:
    """Applies `visible` to the strings in a JSON text, without parsing all of it."""

    def spelled(match: re.Match[str]) -> str:
        return json.dumps(visible(json.loads(f'"{match[0]}"')))[1:-1]

    return re.sub(r"\\u[0-9A-Fa-f]{4}|\\.|[^\x00-\x7e]+", spelled, text) if "\\" in text or not text.isascii() else text


def _script() -> str:
    """The vendored libraries and our modules, joined into one script."""

    def read(name: str) -> str:
        return (_PAGE / name).read_text(encoding="utf-8")

    libraries = (f"/*! {read(f'vendor/{name}.LICENSE')} */\n{read(f'vendor/{name}.min.js')}\n" for name in _LIBRARIES)
    our_script = re.sub(r"(?ms)^import .*?;\n|^export ", "", "".join(read(f"{name}.js") for name in _MODULES))
    return f"{''.join(libraries)};(() => {{\n{our_script}}})();".replace("\r", "")


def _page(title: str, data: dict[str, Any], graphs: str) -> str:
    script = _script()
    return (
        (_PAGE / "report.html")
        .read_text(encoding="utf-8")
        .format(
            title=markup(title),
            style=(_PAGE / "report.css").read_text(encoding="utf-8"),
            script=script,
            digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            # With no "<" in it, no name can end the element that holds the data.
            data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
            graphs=graphs,
        )
    )
