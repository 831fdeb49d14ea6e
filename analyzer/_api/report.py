"""Gathers what the page of an audit shows."""

import html
import json
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from analyzer._analyses import program_selection
from analyzer._audit import rules as rule_files
from analyzer._edit.offers import mendable
from analyzer._ingest.files import inputs
from analyzer._ingest.places import program_name
from analyzer._model.errors import OpgraphError
from analyzer._model.findings import SEVERITIES, Finding, other_format_findings, seen_from, unreadable_findings
from analyzer._model.output import write_text
from analyzer._model.paths import PathLike, absolute, relative, without_local_paths
from analyzer._model.table import Table
from analyzer._model.text import storable
from analyzer._present import audit_summary
from analyzer._present.report_page import Content, File, Program, render
from analyzer._present.sketch import shareable_facts
from analyzer._store.database import Database
from analyzer._store.library import query

_NEEDED = ["rule", "severity", "program_id", "path", "message"]
_GRAPHS_AT_ONCE = 100
_FACTS = -2  # the index of the facts in a node of the query `pictures.graphs`


class Report:
    """An audit as a web page. Get one from `Repository.report`. `html` is the whole page, which loads nothing else."""

    def __init__(self, html: str, inputs: Collection[Path] = ()) -> None:
        self.html = html
        self._inputs = inputs

    def save(self, path: PathLike) -> Path:
        """Write the page to a file.

        It never replaces the database, a stored model, or another file that the audit read.
        """
        return write_text(path, self.html, self._inputs)

    def _repr_html_(self) -> str:
        style = "width:100%;height:760px;border:1px solid #8885;border-radius:8px"
        page = html.escape(self.html)
        return f'<iframe title="Audit report" sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'


def build(database: Database, findings: Table, programs: object, rules: Table, title: str) -> Report:
    """Makes the page for an audit's findings, as `Repository.report` describes it."""
    here = Path.cwd()
    rows = _checked_rows(database, findings, here)
    audited, unreadable, other_formats = _scope(database, findings, programs)
    notes = 0
    if findings.attrs.get("is_selection") is False:  # a frame of the user's own making is shown whole
        notes = sum(row["severity"] == "note" for row in rows)
        rows = [row for row in rows if row["severity"] != "note"]
    listed = [(program_id, path and relative(path, here)) for program_id, path in audited]
    files = _programs(database, listed + [(row["program_id"], row["path"]) for row in rows])
    known = _rules(rules, findings.attrs, rows)
    built_in = {rule.id: rule for rule in rule_files.load()}
    stored = [row | {"path": row["path"] and storable(absolute(here / row["path"]))} for row in rows]
    for row, has_fix in zip(rows, mendable(database, stored), strict=True):
        row["has_fix"] = has_fix
        row["place"] = audit_summary.place(
            dict.fromkeys(("op_type", "block", "position")) | row | {"layer": None, "source": None}
        )
        row["remedy"] = known[row["rule"]].get("remedy")
        if (rule := built_in.get(row["rule"])) and row["remedy"] == rule.remedy_for(()):
            row["remedy"] = rule.remedy_for([(row.get("format"), row.get("framework"))])
    lost = unreadable_findings(_seen_from(here, unreadable)) + other_format_findings(_seen_from(here, other_formats))
    lost = [row | {"program_id": None} for row in lost]
    files |= {(None, row["path"]): Program(row["path"]) for row in lost}
    known |= {row["rule"]: {"title": "The file could not be read, and so was not audited"} for row in lost}
    accepted = [(path and relative(path, here), target) for path, target in findings.attrs.get("accepted_errors", ())]
    content = Content(
        title, [*lost, *rows], known, files, _graphs(database, rows, here), findings.attrs.get("targets", ()), accepted,
        findings.attrs.get("in_baseline", 0), notes,
        {relative(path, here): names for path, names in findings.attrs.get("own_targets", {}).items()},
        findings.attrs.get("group_by", ""),
        {relative(path, here): value for path, value in findings.attrs.get("groups", {}).items()},
    )  # fmt: skip
    return Report(render(content), [*inputs(database), *map(Path, findings.attrs.get("inputs", ()))])


def _seen_from(here: Path, errors: Mapping[str, str]) -> dict[str, str]:
    """The errors by file, with paths made relative to `here` in both the keys and the texts."""
    return {relative(path, here): without_local_paths(text, here, path) for path, text in errors.items()}


def _programs(database: Database, files: list[tuple[int, str | None]]) -> dict[File, Program]:
    """What the page says of the program in each file."""
    rows = database.all(query("pictures.programs"), ids=sorted({program_id for program_id, _ in files}))
    stored = {program_id: Program(*facts) for program_id, *facts in rows}
    return {
        (id_, path): stored[id_]._replace(name=program_name(absolute(path))) if path else stored[id_]
        for id_, path in files
    }


def _rules(listed: Table, covered: Mapping[Any, Any], rows: list[Finding]) -> dict[str, dict[str, Any]]:
    """What the page says of each rule, by id, with why it was skipped if it was."""
    known: dict[str, Any] = {
        rule["rule"]: {key: "" if fact is None else fact for key, fact in rule.items()} for rule in listed.rows
    }
    run = [*(row["rule"] for row in rows), *covered.get("rules", ())]
    for id_ in known.keys() - run if "rules" in covered else ():
        lacks = (needs := known[id_].get("needs")) and not (needs == "target" and covered.get("targets"))
        known[id_]["skipped"] = f"It needs `--{needs}`." if lacks else "It was not selected, or was ignored."
    return {id_: known.get(id_, {}) for id_ in (*run, *(id_ for id_, rule in known.items() if "skipped" in rule))}


def _graphs(database: Database, rows: list[Finding], here: Path) -> Iterator[tuple[File, str]]:
    """Yields the graph, as JSON, of each file that has a finding at an op or a value."""
    placed = (row for row in rows if row.get("op_id") is not None or row.get("value_id") is not None)
    files = list(dict.fromkeys((row["program_id"], row["path"]) for row in placed))
    on_gradients = rule_files.tagged("gradient path")
    training = {row["program_id"] for row in rows if row["rule"] in on_gradients}
    for start in range(0, len(files), _GRAPHS_AT_ONCE):
        batch = {
            (id_, path and storable(absolute(here / path))): (id_, path)
            for id_, path in files[start : start + _GRAPHS_AT_ONCE]
        }
        ids, paths = map(list, zip(*batch, strict=True))
        found = database.all(
            query("pictures.graphs"), ids=ids, paths=paths, training=sorted(training.intersection(ids))
        )
        texts = {(id_, path): text for id_, path, text in found}
        yield from ((file, _without_local_paths(texts[key], here)) for key, file in batch.items() if key in texts)


def _without_local_paths(graph: str, here: Path) -> str:
    """Takes this machine's paths out of each node's facts in a graph's JSON, such as its source line.

    The node's names stay, as commands must find them.
    """
    if not any(json.dumps(str(folder), ensure_ascii=False)[1:-1] in graph for folder in (here, Path.home())):
        return graph
    nodes = json.loads(graph)
    for node in nodes:
        node[_FACTS] = shareable_facts(node[_FACTS], here)
    return json.dumps(nodes, ensure_ascii=False, separators=(",", ":"))


def _checked_rows(database: Database, findings: Table, base: Path) -> list[Finding]:
    """Checks that the findings are about this database, and returns them worst first, with accepted ones last."""
    if missing := [column for column in _NEEDED if column not in findings.columns]:
        raise OpgraphError(f"the findings lack the columns {', '.join(missing)}. Give the frame that `audit` gave.")
    if strange := set(findings.column("severity")) - set(SEVERITIES):
        raise OpgraphError(f"{strange.pop()!r} is no severity. Use one of {', '.join(SEVERITIES)}.")
    rows = seen_from(base, findings).rows
    hashes = dict(database.all(query("pictures.program_hashes")))
    for row in rows:
        stored = hashes.get(row["program_id"])
        if stored is None or stored != row.get("sha256", stored):
            raise OpgraphError(
                f"a finding is about a program that {database.path} does not hold under the id {row['program_id']}. "
                "Audit this database again."
            )
    return sorted(rows, key=lambda row: (bool(row.get("accepted_by")), SEVERITIES.index(row["severity"])))


def _scope(database: Database, findings: Table, programs: object) -> program_selection.Scope:
    """What the page lists: the `programs`, or else what the audit covered."""
    if programs is not None:
        return program_selection.named(database, [programs])
    audited = program_selection.stored(database)
    if "program_ids" in findings.attrs:
        program_ids, paths = set(findings.attrs["program_ids"]), {None, *findings.attrs["paths"]}
        audited = [item for item in audited if item.program_id in program_ids and item.path in paths]
    return program_selection.Scope(
        audited, findings.attrs.get("unreadable", {}), findings.attrs.get("other_formats", {})
    )
