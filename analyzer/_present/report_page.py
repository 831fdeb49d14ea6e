"""The audit as one web page. This packs the data; the files in page/ show it."""

import base64
import hashlib
import json
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from analyzer._model.findings import SEVERITIES, Finding
from analyzer._present.text import markup, shortened, visible

_PAGE = Path(__file__).with_name("page")
_TEXTS = ["message", "op_type", "value", "layer", "source"]
_LONGEST_TEXT = 2000

Place = tuple[int, int | None, int | None]  # a program, an op and a value


class Content(NamedTuple):
    title: str
    findings: list[Finding]
    in_baseline: int
    unlisted_notes: int
    rules: Mapping[str, Mapping[Any, Any]]  # those that ran, by id
    files: Mapping[tuple[int, str | None], Sequence[Any]]  # name, format and number of ops, by program and path
    unreadable: list[str]
    surroundings: Mapping[Place, Mapping[int, Sequence[Any]]]  # the rows of `_surroundings`, by node


def place(finding: Finding) -> Place:
    op_id, value_id = (None if finding.get(key) is None else int(finding[key]) for key in ("op_id", "value_id"))
    return int(finding["program_id"]), op_id, value_id


def render(content: Content) -> str:
    texts, pictures = _Pool(), _Pool()
    rule_numbers = {rule: number for number, rule in enumerate(content.rules)}
    file_numbers = {file: number for number, file in enumerate(content.files)}
    drawn = {where: pictures(_picture(nodes, texts)) for where, nodes in content.surroundings.items()}
    data = {
        "title": visible(content.title),
        "inBaseline": content.in_baseline,
        "unlistedNotes": content.unlisted_notes,
        "rules": [
            {"id": visible(id_)}
            | {key: visible(" ".join(rule.get(key, "").split())) for key in ("title", "remedy", "precision")}
            for id_, rule in content.rules.items()
        ],
        "programs": [
            [visible(name), visible(path or ""), visible(format), ops]
            for (_, path), (name, format, ops) in content.files.items()
        ],
        "unreadable": list(map(visible, content.unreadable)),
        "findings": [
            [
                SEVERITIES.index(row["severity"]),
                rule_numbers[row["rule"]],
                file_numbers[row["program_id"], row["path"]],
                drawn.get(place(row)),
                *(texts.text(row.get(column)) for column in _TEXTS),
            ]
            for row in content.findings
        ],
        "pictures": list(pictures.numbers),
        "texts": list(texts.numbers),
    }
    return _page(content.title, data)


class _Pool:
    """Numbers things by first appearance. Names and pictures repeat from program to program."""

    def __init__(self) -> None:
        self.numbers: dict[Hashable, int] = {}

    def __call__(self, item: Hashable) -> int:
        return self.numbers.setdefault(item, len(self.numbers))

    def text(self, text: object) -> int:
        return self(visible(shortened("" if text is None else str(text), _LONGEST_TEXT)))


def _picture(nodes: Mapping[int, Sequence[Any]], texts: _Pool) -> Hashable:
    """A tuple of nodes: role, title, type, a bit set of marks, and the numbers of the nodes that it reads."""
    numbers = {node_id: number for number, node_id in enumerate(nodes)}
    return tuple(
        (
            *map(texts.text, (role, title, type_)),
            is_centre | is_dead << 1 | more_above << 2 | more_below << 3,
            tuple(numbers[source_id] for source_id in source_ids),
        )
        for is_centre, role, title, type_, is_dead, more_above, more_below, source_ids in nodes.values()
    )


def _page(title: str, data: dict[str, Any]) -> str:
    style = (_PAGE / "report.css").read_text(encoding="utf-8")
    script = "".join((_PAGE / name).read_text(encoding="utf-8") for name in ("dom.js", "graph.js", "report.js"))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return (
        (_PAGE / "report.html")
        .read_text(encoding="utf-8")
        .format(
            title=markup(title),
            style=style,
            script=script,
            digest=digest,
            # With no "<" in it, no name can end the element that holds the data.
            data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
        )
    )
