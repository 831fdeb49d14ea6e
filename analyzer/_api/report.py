"""Gathers what the page of an audit shows."""

import html
from collections.abc import Collection
from pathlib import Path
from typing import Any

import pandas as pd

from analyzer._analyses import choosing
from analyzer._ingest.files import inputs
from analyzer._model.errors import OpgraphError
from analyzer._model.findings import SEVERITIES, Finding, records
from analyzer._model.output import write_text
from analyzer._model.paths import PathLike, relative, seen_from, without_local_paths
from analyzer._present.report_page import Content, Place, place, render
from analyzer._store.database import Database
from analyzer._store.library import query

_NEEDED = ["rule", "severity", "program_id", "path", "message"]
# The worst findings come first. Beyond this many places, the page would take long to write and to open.
_MOST_PICTURES = 20_000


class Report:
    """Get one from `Repository.report`. `html` is the whole page, which loads nothing else."""

    def __init__(self, html: str, inputs: Collection[Path] = ()) -> None:
        self.html = html
        self._inputs = inputs

    def save(self, path: PathLike) -> Path:
        """It never replaces the database, a stored model, or another file that the audit read."""
        return write_text(path, self.html, self._inputs)

    def _repr_html_(self) -> str:
        style = "width:100%;height:760px;border:1px solid #8885;border-radius:8px"
        page = html.escape(self.html)
        return f'<iframe title="Audit report" sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'


def build(database: Database, findings: pd.DataFrame, programs: object, rules: pd.DataFrame, title: str) -> Report:
    here = Path.cwd()
    rows = _checked_rows(database, findings, here)
    audited, unreadable = _scope(database, findings, programs)
    files = [(program_id, path and relative(path, here)) for program_id, path in audited]
    notes = 0
    if findings.attrs.get("is_selection") is False:  # a frame of the user's own making is shown whole
        notes = sum(row["severity"] == "note" for row in rows)
        rows = [row for row in rows if row["severity"] != "note"]
    files += [(row["program_id"], row["path"]) for row in rows]
    facts = {program_id: rest for program_id, *rest in database.all(query("pictures.programs"))}
    known = {rule["rule"]: rule for rule in rules.fillna("").to_dict("records")}
    for id_, remedy in findings.attrs.get("remedies", {}).items():
        known[id_] = known.get(id_, {}) | {"remedy": remedy}
    places = [where for where in dict.fromkeys(map(place, rows)) if where[1:] != (None, None)]
    content = Content(
        title,
        rows,
        findings.attrs.get("in_baseline", 0),
        notes,
        {id_: known.get(id_, {}) for id_ in (*(row["rule"] for row in rows), *findings.attrs.get("rules", ()))},
        {file: facts[file[0]] for file in files},
        [without_local_paths(error, here, path) for path, error in unreadable.items()],
        _surroundings(database, places[:_MOST_PICTURES]),
    )
    return Report(render(content), [*inputs(database), *map(Path, findings.attrs.get("inputs", ()))])


def _checked_rows(database: Database, findings: pd.DataFrame, base: Path) -> list[Finding]:
    if missing := [column for column in _NEEDED if column not in findings]:
        raise OpgraphError(f"the findings lack the columns {', '.join(missing)}. Give the frame that `audit` gave.")
    if strange := set(findings["severity"]) - set(SEVERITIES):
        raise OpgraphError(f"{strange.pop()!r} is no severity. Use one of {', '.join(SEVERITIES)}.")
    rows = records(seen_from(base, findings))
    hashes = dict(database.all("SELECT program_id, sha256 FROM main.programs"))
    for row in rows:
        stored = hashes.get(row["program_id"])
        if stored is None or stored != row.get("sha256", stored):
            raise OpgraphError(
                f"a finding is about a program that {database.path} does not hold under the id {row['program_id']}. "
                "Audit this database again."
            )
    return sorted(rows, key=lambda row: SEVERITIES.index(row["severity"]))


def _scope(database: Database, findings: pd.DataFrame, programs: object) -> choosing.Scope:
    """What the page lists: the `programs`, or else what the audit covered."""
    if programs is not None:
        return choosing.named(database, [programs])
    audited = choosing.stored(database)
    if "program_ids" in findings.attrs:
        program_ids, paths = set(findings.attrs["program_ids"]), {None, *findings.attrs["paths"]}
        audited = [item for item in audited if item.program_id in program_ids and item.path in paths]
    return choosing.Scope(audited, findings.attrs.get("unreadable", {}))


def _surroundings(database: Database, places: list[Place]) -> dict[Place, dict[int, list[Any]]]:
    if not places:
        return {}
    program_ids, op_ids, value_ids = map(list, zip(*places, strict=True))
    rows = database.all(
        query("pictures.surroundings"),
        ops=op_ids,
        values=value_ids,
        programs=sorted(set(program_ids)),
    )
    nodes: dict[Place, dict[int, list[Any]]] = {}
    for place_id, node_id, *facts in rows:
        nodes.setdefault(places[place_id], {})[node_id] = facts
    return nodes
