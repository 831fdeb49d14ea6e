"""The page of an audit. This packs the data, as page/types.d.ts describes it; page/audit.js shows it."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from analyzer._model.findings import Finding
from analyzer._present.page_file import File, packed, page, page_text

_MODULES = ("findings", "filters", "overview", "programs", "detail", "audit")
_TEXTS = ("severity", "message", "remedy", "fix", "place", "layer", "source", "target", "accepted_by")


class Program(NamedTuple):
    """What the page lists about one file."""

    name: str
    format: str = ""
    ops: int = 0
    macs: str | None = None  # a number or a formula
    has_uncounted_ops: bool = False
    parameters: int | None = None
    family: str = ""
    group: str = ""  # its value of the label that the audit is grouped by
    targets: Mapping[str, str] = {}  # those that apply to it, each with the verdict for when it has no finding
    accepted: Sequence[str | None] = ()  # the target of each error that is known
    versions: Sequence[Sequence[Any]] = ()  # of its model, each with its name, parameters, errors and warnings


class Content(NamedTuple):
    """All that the page shows."""

    title: str
    findings: list[Finding]  # with their `remedy`, `place` and the command that is their `fix`
    rules: Mapping[str, Mapping[str, Any]]  # by id; one that did not run has why it was `skipped`
    files: Mapping[File, Program]
    graphs: Iterable[tuple[File, str]]  # as JSON, the worst programs first
    covered: Mapping[str, Any]  # the `attrs` of the audit
    unlisted_notes: int


def render(content: Content) -> str:
    """The page's HTML, with its data, style and script inside it."""
    texts: dict[str, int] = {}
    rule_numbers = {rule: number for number, rule in enumerate(content.rules)}
    file_numbers = {file: number for number, file in enumerate(content.files)}
    graphs, covered = packed(content.graphs), content.covered
    findings = [
        [
            key,
            rule_numbers[row["rule"]],
            file_numbers[row["program_id"], row["path"]],
            *(None if row.get(name) is None else int(row[name]) for name in ("op_id", "value_id")),
            *(texts.setdefault(page_text(row.get(name)), len(texts)) for name in _TEXTS),
        ]
        for key, row in zip(_link_keys(content.findings), content.findings, strict=True)
    ]
    sizes = {name: size for given in covered.get("sizes", {}).values() for name, size in given.items()}
    data = {
        "groupBy": page_text(covered.get("group_by")),
        "inBaseline": covered.get("in_baseline", 0),
        "waived": covered.get("waived", 0),
        "unlistedNotes": content.unlisted_notes,
        "targets": list(map(page_text, covered.get("targets", ()))),
        "sizes": [page_text(f"{name}={_size_text(size)}") for name, size in sizes.items()],
        "rules": [_rule(id_, rule) for id_, rule in content.rules.items()],
        "programs": _programs(content.files, {file: number for number, file in enumerate(graphs)}),
        "findings": findings,
        "texts": list(texts),
    }
    return page("audit", _MODULES, content.title, data, graphs.values())


def _size_text(size: object) -> str:
    return ",".join(map(str, size)) if isinstance(size, tuple | list) else str(size)


def _link_keys(findings: Sequence[Finding]) -> Iterator[str]:
    """Yields the name of each finding in an address. It is the same in a later report, wherever that lists it."""
    seen = Counter[str]()
    for row in findings:
        about = (
            row.get("fingerprint") or (row["rule"], row["message"], row.get("place")),
            row["path"],
            row.get("target"),
        )
        key = hashlib.sha256(repr(about).encode()).hexdigest()[:10]
        seen[key] += 1
        yield f"{key}-{seen[key]}" if seen[key] > 1 else key


def _rule(id_: str, rule: Mapping[str, Any]) -> dict[str, str]:
    def line(text: str) -> str:
        return page_text(" ".join(text.split()))

    description = "\n\n".join(map(line, rule.get("description", "").split("\n\n")))
    lines = {key: line(rule.get(key, "")) for key in ("title", "precision", "skipped")}
    return {"id": page_text(id_), "description": description, **lines}


def _programs(files: Mapping[File, Program], graph_numbers: Mapping[File, int]) -> list[dict[str, Any]]:
    """The page's entry for each file. Programs that share a name go by their paths."""
    namesakes = Counter(program.name for program in files.values())
    return [
        {
            "label": page_text(path if path and namesakes[program.name] > 1 else program.name),
            "path": page_text(path),
            **{key: page_text(getattr(program, key)) for key in ("format", "macs", "family", "group")},
            "hasUncountedOps": program.has_uncounted_ops,
            "ops": program.ops,
            "parameters": program.parameters,
            "graph": graph_numbers.get((program_id, path)),
            "isUnreadable": program_id is None,
            "targets": {page_text(target): verdict for target, verdict in program.targets.items()},
            "accepted": list(map(page_text, program.accepted)),
            "versions": [[page_text(name), *counts] for name, *counts in program.versions],
        }
        for (program_id, path), program in files.items()
    ]
