"""Reads rules from their SQL files, and chooses among them."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from analyzer._formats.registry import FORMATS
from analyzer._model import catalog
from analyzer._model.errors import NotFound, OpgraphError, close_matches
from analyzer._model.findings import SEVERITIES, Finding
from analyzer._model.table import TEXT, Table
from analyzer._model.text_files import read_text
from analyzer._store.library import QUERIES

BUILT_IN = QUERIES / "audits"

_REQUIRED = ("id", "severity", "precision", "title", "remedy")
_CHOICES = {
    "severity": SEVERITIES[:3],
    "precision": ("very-high", "high", "medium", "low"),
    "needs": ("target", "against", "ranks"),
    "only for": (
        "training", "runs", "non-finite runs", "dead code", "training modes", "float64", "float16 or infinities",
        "non-finite weights",
    ),
    "fix changes": ("interface", "answers"),
}  # fmt: skip
_HEADER = re.compile(r"(?:[ \t]*(?:--.*)?\n)*")
_FIELD = re.compile(
    rf"({'|'.join(_REQUIRED)}|needs|tags|only for|yields to|fix|fix changes|remedy for \w+|remedy if [\w ]*\w)\s*:(.*)",
    re.IGNORECASE,
)
_ID = re.compile(r"[a-z0-9]+([-_./][a-z0-9]+)*")


@dataclass(frozen=True)
class Rule:
    """An audit rule: its SQL, and the fields in the comment at the top of its file."""

    id: str
    severity: str
    precision: str
    title: str
    remedy: str
    description: str
    sql: str
    path: Path
    needs: str | None = None
    only_for: str | None = None  # it need not run unless the programs have this subject of calls/subjects.sql
    yields_to: str | None = None  # the rule whose finding at the same op makes this one's needless
    remedies: Mapping[str, str] = field(default_factory=dict)  # in one framework's or format's own words
    case_remedies: Mapping[str, str] = field(default_factory=dict)  # by words of a finding's message
    tags: tuple[str, ...] = ()  # by which other code finds rules, so that it need not know their ids
    fix: str | None = None  # what its repair does. The SQL for that has the rule's file name, in `fixes`
    fix_changes: str | None = None  # what callers would notice, which keeps it out of `--fix all`

    @property
    def fix_text(self) -> str | None:
        caveat = f" It changes the {self.fix_changes}, so it is not part of `--fix all`." * bool(self.fix_changes)
        return self.fix and self.fix + caveat

    def remedy_for(self, places: Iterable[tuple[str | None, str | None]]) -> str:
        """The remedy for findings in these places, each a format and a framework. With none, all its remedies."""
        keys = {self._remedy_key(*place) for place in places} or {"", *self.remedies}
        if len(keys) == 1:
            return self.remedies.get(keys.pop(), self.remedy)
        titles = _remedy_titles()
        special = [f"For {titles[key]}: {text}" for key, text in self.remedies.items() if key in keys]
        return " ".join([self.remedy, *special] if "" in keys else special)

    def remedy_of(self, finding: Finding) -> str:
        """The one remedy that fits a finding best."""
        cases = (text for words, text in self.case_remedies.items() if words in finding["message"].lower())
        return next(cases, None) or self.remedy_for([(finding.get("format"), finding.get("framework"))])

    def _remedy_key(self, format: str | None, framework: str | None) -> str:
        """The key of `remedies` that fits best, or an empty one for the general remedy."""
        return next((key for key in (format, (framework or "").lower()) if key and key in self.remedies), "")

    @property
    def reads_target(self) -> bool:
        return self.needs == "target" or "_target" in re.findall(r"\b_target", self.sql)

    @property
    def can_give_errors(self) -> bool:
        return self.severity == "error" or "'error'" in self.sql

    @property
    def is_built_in(self) -> bool:
        return self.path.parent == BUILT_IN


def load(sources: Iterable[str | os.PathLike[str]] = ()) -> list[Rule]:
    """The built-in rules, and those in the user's folders and files, in order of id."""
    by_id: dict[str, Rule] = {}
    users_files = [path for source in sources for path in _rule_files(Path(source).expanduser())]
    for path in (*sorted(BUILT_IN.glob("*.sql")), *dict.fromkeys(users_files)):
        rule = _parse(path)
        if (first := by_id.setdefault(rule.id, rule)) is not rule:
            owner = "a built-in rule" if first.is_built_in else first.path
            raise OpgraphError(f"{path} has the id {rule.id!r}, which belongs to {owner}. Give it another.")
    return [by_id[id_] for id_ in sorted(by_id)]


def tagged(tag: str) -> list[str]:
    """The ids of the built-in rules that have this tag."""
    return [rule.id for rule in load() if tag in rule.tags]


def _remedy_titles() -> dict[str, str]:
    """What can follow `remedy for`, each with its name for people: the frameworks and the formats."""
    frameworks = filter(None, (traits.framework for traits in catalog.stated_traits().values()))
    return {name.lower(): name for name in frameworks} | {name: format.title for name, format in FORMATS.items()}


def choose(rules: list[Rule], select: Iterable[str], ignore: Iterable[str], given: set[str]) -> list[Rule]:
    """The rules that `select` and `ignore` leave to run.

    A rule whose `needs` is not among the `given` options is left out, unless it was asked for by name.
    """
    select, ignore = _patterns(select), _patterns(ignore)
    wanted = (_matching(rules, select) if select else {rule.id for rule in rules}) - _matching(rules, ignore)
    chosen = []
    for rule in rules:
        if rule.id in wanted and rule.needs in (None, *given):
            chosen.append(rule)
        elif rule.id in wanted and rule.id in select:
            raise OpgraphError(f"the rule {rule.id} cannot run without --{rule.needs}.")
    if not chosen:
        raise OpgraphError("--select and --ignore leave no rule that can run. `opgraph rules` lists them.")
    return chosen


def _patterns(texts: Iterable[str]) -> list[str]:
    return [pattern for text in texts for pattern in text.lower().replace(",", " ").split()]


def _matching(rules: list[Rule], patterns: list[str]) -> set[str]:
    ids, found = [rule.id for rule in rules], set()
    for pattern in patterns:
        if not (matches := [id_ for id_ in ids if fnmatchcase(id_, pattern)]):
            hint = close_matches(pattern, ids) or " `opgraph rules` lists them."
            raise NotFound(f"there is no rule named {pattern!r}.{hint}")
        found.update(matches)
    return found


def _rule_files(source: Path) -> list[Path]:
    if not source.exists():
        raise OpgraphError(f"there is no rule file or folder at {source}.")
    if not source.is_dir():
        return [source.absolute()]
    # Editors and macOS leave hidden twins, such as `._rule.sql`.
    found = sorted(path.absolute() for path in source.rglob("[!.]*.[sS][qQ][lL]"))
    if not found:
        raise OpgraphError(f"{source} holds no rule. A rule is a file whose name ends in .sql.")
    return found


def _parse(path: Path) -> Rule:
    """Reads a rule's file.

    In the comment at its top, `name: text` lines are fields, and the rest is the description.
    """
    sql = read_text(path)
    header = _HEADER.match(sql + "\n")
    assert header
    fields: dict[str, str] = {}
    description, current = [], None
    for line in header[0].splitlines():
        text = line.strip().removeprefix("--").strip()
        if (named := _FIELD.match(text)) and named[1].lower() not in fields:
            current = named[1].lower()
            fields[current] = named[2].strip()
        elif text and current and current.startswith(("title", "remedy", "fix")):
            fields[current] = f"{fields[current]} {text}".strip()
        else:
            current = None
            description.append(text)
    _check(path, fields)
    remedies = {name.split()[-1]: fields.pop(name) for name in list(fields) if name.startswith("remedy for")}
    cases = {name.removeprefix("remedy if "): fields.pop(name) for name in list(fields) if name.startswith("remedy if")}
    if unknown := sorted(remedies.keys() - _remedy_titles().keys()):
        known = ", ".join(_remedy_titles())
        raise OpgraphError(f"the rule {path} has a remedy for {unknown[0]!r}. The frameworks and formats are: {known}.")
    if "fix" in fields and path.parent != BUILT_IN:
        raise OpgraphError(f"the rule {path} has a `fix:` line. Only built-in rules can have a fix.")
    tags = tuple(filter(None, map(str.strip, fields.pop("tags", "").lower().split(","))))
    named_fields = {name.replace(" ", "_"): text for name, text in fields.items()}
    return Rule(
        **named_fields,
        remedies=remedies,
        case_remedies=cases,
        tags=tags,
        description="\n".join(description).strip(),
        sql=sql,
        path=path,
    )


def _check(path: Path, fields: dict[str, str]) -> None:
    """Validates a rule's fields, and puts its id and those with fixed choices in lower case."""
    if missing := [name for name in _REQUIRED if not fields.get(name)]:
        lines = ", ".join(f"`-- {name}: ...`" for name in missing)
        raise OpgraphError(f"the rule {path} lacks {lines} in the comment at its top.")
    for name in fields.keys() & {"id", *_CHOICES}:
        fields[name] = fields[name].lower()
    if not _ID.fullmatch(fields["id"]):
        raise OpgraphError(f"the rule {path} has the id {fields['id']!r}. Use letters, digits and hyphens.")
    for name, choices in _CHOICES.items():
        if fields.get(name, choices[0]) not in choices:
            raise OpgraphError(f"the rule {path} has `{name}: {fields[name]}`. Use one of: {', '.join(choices)}.")


def listing(sources: Iterable[str | os.PathLike[str]]) -> Table:
    """The rows that `Repository.rules` gives."""
    rows = [
        {
            "rule": rule.id,
            "severity": rule.severity,
            "precision": rule.precision,
            "title": rule.title,
            "remedy": rule.remedy_for(()),
            "description": rule.description,
            "needs": rule.needs,
            "path": str(rule.path),
            "fix": rule.fix_text,
            "fix_changes": rule.fix_changes,
        }
        for rule in load(sources)
    ]
    return Table(dict.fromkeys(rows[0], TEXT), rows)
