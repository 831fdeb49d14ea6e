"""The audit as one web page. Python gathers the data; the files in page/ show it."""

import base64
import hashlib
import html
import json
from collections.abc import Collection, Hashable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from analyzer._audit import choosing
from analyzer._drawing.text import markup, shortened, visible
from analyzer._errors import OpgraphError
from analyzer._ingest.files import inputs
from analyzer._output import write_text
from analyzer._paths import PathLike, relative, seen_from, without_local_paths

if TYPE_CHECKING:
    from analyzer._repository import ProgramLike, Repository
    from analyzer._store.database import Database

_PAGE = Path(__file__).with_name("page")
_SEVERITIES = ["error", "warning", "note", "not-checked"]
_NEEDED = ["rule", "severity", "program_id", "path", "message"]
_TEXTS = ["message", "op_type", "value", "layer", "source"]
_LONGEST_TEXT = 2000
# The worst findings come first. Beyond this many places, the page would take long to write and to open.
_MOST_PICTURES = 20_000

_Place = tuple[int, int | None, int | None]
_File = tuple[int, str | None]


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


class _Pool:
    """Numbers things by first appearance. Names and pictures repeat from program to program."""

    def __init__(self) -> None:
        self.numbers: dict[Hashable, int] = {}

    def __call__(self, item: Hashable) -> int:
        return self.numbers.setdefault(item, len(self.numbers))

    def text(self, text: object) -> int:
        return self(visible(shortened("" if text is None else str(text), _LONGEST_TEXT)))


def build(
    repository: "Repository",
    findings: pd.DataFrame | None,
    programs: "pd.DataFrame | Iterable[ProgramLike] | None",
    rules: pd.DataFrame | None,
    title: str,
) -> Report:
    database = repository._database
    if findings is None:
        findings = repository.audit() if programs is None else repository.audit(programs)
    here = Path.cwd()
    rows = _checked_rows(database, findings, here)
    audited, unreadable = _scope(repository, findings, programs)
    listed = [(program_id, path and relative(path, here)) for program_id, path in audited]
    files = list(dict.fromkeys(listed + [(row["program_id"], row["path"]) for row in rows]))
    rule_ids = [*dict.fromkeys([*(row["rule"] for row in rows), *findings.attrs.get("rules", ())])]
    texts, pictures, rule_numbers = _Pool(), _Pool(), {rule: number for number, rule in enumerate(rule_ids)}
    file_numbers = {file: number for number, file in enumerate(files)}
    places = [place for place in dict.fromkeys(map(_place, rows)) if place[1:] != (None, None)]
    drawn = {place: pictures(nodes) for place, nodes in _surroundings(database, places[:_MOST_PICTURES], texts)}
    data = {
        "title": visible(title),
        "inBaseline": findings.attrs.get("in_baseline", 0),
        "rules": _rules(repository.rules() if rules is None else rules, rule_ids),
        "programs": _programs(database, files),
        "unreadable": [visible(without_local_paths(error, here, path)) for path, error in unreadable.items()],
        "findings": [
            [
                _SEVERITIES.index(row["severity"]),
                rule_numbers[row["rule"]],
                file_numbers[row["program_id"], row["path"]],
                drawn.get(_place(row)),
                *(texts.text(row.get(column)) for column in _TEXTS),
            ]
            for row in rows
        ],
        "pictures": list(pictures.numbers),
        "texts": list(texts.numbers),
    }
    return Report(_page(title, data), [*inputs(database), *map(Path, findings.attrs.get("inputs", ()))])


def _checked_rows(database: "Database", findings: pd.DataFrame, base: Path) -> list[dict[Any, Any]]:
    if missing := [column for column in _NEEDED if column not in findings]:
        raise OpgraphError(f"the findings lack the columns {', '.join(missing)}. Give the frame that `audit` gave.")
    if strange := set(findings["severity"]) - set(_SEVERITIES):
        raise OpgraphError(f"{strange.pop()!r} is no severity. Use one of {', '.join(_SEVERITIES)}.")
    findings = seen_from(base, findings)
    rows = findings.astype(object).where(findings.notna(), None).to_dict("records")
    hashes = dict(database.all("SELECT program_id, sha256 FROM main.programs"))
    for row in rows:
        stored = hashes.get(row["program_id"])
        if stored is None or stored != row.get("sha256", stored):
            raise OpgraphError(
                f"a finding is about a program that {database.path} does not hold under the id {row['program_id']}. "
                "Audit this database again."
            )
    return sorted(rows, key=lambda row: _SEVERITIES.index(row["severity"]))


def _scope(repository: "Repository", findings: pd.DataFrame, programs: object) -> choosing.Scope:
    """What the page lists: the `programs`, or else what the audit covered."""
    if programs is not None:
        return choosing.named(repository, [programs])
    audited = choosing.stored(repository._database)
    if "program_ids" in findings.attrs:
        program_ids, paths = set(findings.attrs["program_ids"]), {None, *findings.attrs["paths"]}
        audited = [item for item in audited if item.program_id in program_ids and item.path in paths]
    return choosing.Scope(audited, findings.attrs.get("unreadable", {}))


def _programs(database: "Database", files: list[_File]) -> list[list[object]]:
    facts = {
        program_id: rest
        for program_id, *rest in database.all(
            "SELECT program_id, name, concat_ws(' ', format, version), count(op_id) "
            "FROM main.programs LEFT JOIN main.ops USING (program_id) GROUP BY ALL"
        )
    }
    return [
        [visible(name), visible(path or ""), visible(format), ops]
        for program_id, path in files
        for name, format, ops in [facts[program_id]]
    ]


def _rules(rules: pd.DataFrame, ids: list[str]) -> list[dict[str, str]]:
    known = {row["rule"]: row for row in rules.fillna("").to_dict("records")}
    return [
        {"id": visible(id_)}
        | {key: visible(" ".join(known.get(id_, {}).get(key, "").split())) for key in ("title", "remedy", "precision")}
        for id_ in ids
    ]


def _place(row: dict[Any, Any]) -> _Place:
    op_id, value_id = (None if row.get(key) is None else int(row[key]) for key in ("op_id", "value_id"))
    return int(row["program_id"]), op_id, value_id


def _surroundings(database: "Database", places: list[_Place], texts: _Pool) -> list[tuple[_Place, Hashable]]:
    """A picture is a tuple of nodes: role, title, type, a bit set of marks, and the numbers of the nodes it reads."""
    if not places:
        return []
    program_ids, op_ids, value_ids = map(list, zip(*places, strict=True))
    rows = database.all(
        """
        WITH _places AS MATERIALIZED (
            SELECT
                generate_subscripts($ops::BIGINT[], 1) - 1 AS place_id,
                unnest($ops::BIGINT[]) AS op_id,
                unnest($values::BIGINT[]) AS value_id
        )
        FROM _surroundings('_places', $programs)
        """,
        ops=op_ids,
        values=value_ids,
        programs=sorted(set(program_ids)),
    )
    nodes: dict[int, dict[int, list[Any]]] = {}
    for place_id, node_id, *facts in rows:
        nodes.setdefault(place_id, {})[node_id] = facts
    pictures: list[tuple[_Place, Hashable]] = []
    for place_id, members in nodes.items():
        numbers = {node_id: number for number, node_id in enumerate(members)}
        picture = tuple(
            (
                *map(texts.text, (role, title, type_)),
                is_centre | is_dead << 1 | more_above << 2 | more_below << 3,
                tuple(numbers[source_id] for source_id in source_ids),
            )
            for is_centre, role, title, type_, is_dead, more_above, more_below, source_ids in members.values()
        )
        pictures.append((places[place_id], picture))
    return pictures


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
