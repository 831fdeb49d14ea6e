"""Saves findings, and tells new ones from those of a baseline."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from analyzer._analyses.program_selection import Scope
from analyzer._audit import baseline_files
from analyzer._audit.rules import Rule
from analyzer._ingest.places import home_of
from analyzer._model import archives
from analyzer._model.errors import NotFound, OpgraphError, close_matches
from analyzer._model.findings import UNREADABLE, Finding, unreadable_findings
from analyzer._model.paths import absolute, relative, without_local_paths
from analyzer._model.table import Table
from analyzer._model.text import printable
from analyzer._store.arrow_rows import ArrowRows
from analyzer._store.database import Database
from analyzer._store.library import query

if TYPE_CHECKING:
    import pandas as pd

LAST = "last"
# A saved finding has no fields for these facts, so they are read from its message, as released baselines word it.
_POINTER = "is a Git LFS pointer"
_HOLDS_NAN = "There is NaN in"
_SPOILED = re.compile(r"\(([\d,]+) of ([\d,]+) numbers\)\.$")  # as `weights-not-finite` ends its message


class Baseline(NamedTuple):
    """The known findings, which an audit does not report again."""

    findings: list[Finding]
    audit: str | None = None  # the name that it is saved under
    bases: tuple[Path, ...] = ()  # of a file: the folders that its paths may start from, likeliest first


def save(
    database: Database, name: str, findings: Table, scope: Scope, rules: Sequence[Rule], named: Sequence[Path]
) -> None:
    """Saves findings under a name, replacing those that the same rules gave for the same files.

    What was saved under the name for other files, or by other rules, stays, unless its file is gone from a `named`
    folder.
    """
    if not name.strip():
        raise OpgraphError("findings cannot be saved under an empty name.")
    covered = {*(path for _, path in scope.audited if path), *scope.unreadable}
    saved = database.column(query("audits.saved_paths"), name=name)
    lost = [path for path in set(saved) - covered if any(map(Path(path).is_relative_to, named)) and not _is_there(path)]
    with database.transaction():
        database.execute(query("audits.delete_saved"), name=name)
        database.execute(query("audits.insert_saved"), name=name)
        for statement in ("forget_findings", "save_coverage", "forget_coverage"):
            database.execute(
                query(f"audits.{statement}"),
                name=name,
                rules=[UNREADABLE, *(rule.id for rule in rules)],
                paths=[*covered, *lost],
                ids=[program_id for program_id, path in scope.audited if not path],
            )
        if findings.rows:
            with database.incoming(ArrowRows.of_dicts(findings.rows)):
                database.execute(query("audits.save_findings"), name=name)


def _is_there(path: str) -> bool:
    with suppress(OSError):
        return archives.located(path).is_file()
    return True  # in a damaged archive, or a folder that cannot be read


def load(database: Database, baseline: "str | os.PathLike[str] | pd.DataFrame | None") -> Baseline:
    """Loads a baseline from a frame, a file or the name of a saved audit."""
    if baseline is None:
        return Baseline([])
    if not isinstance(baseline, str | os.PathLike):
        if not {"fingerprint", "path"} <= set(baseline.columns):
            raise OpgraphError("a baseline needs the columns `fingerprint` and `path`, as `audit` gives them.")
        return Baseline(Table.of_frame(baseline).rows + unreadable_findings(baseline.attrs.get("unreadable", {})))
    name = os.fspath(baseline)
    if (path := absolute(name)).is_file():
        findings, base = baseline_files.read(path)
        return Baseline(findings, bases=(base, Path.cwd(), *path.parents))
    names = database.column(query("audits.saved_names"))
    if name not in (*names, LAST):
        hint = close_matches(name, names) or " Save one with `opgraph audit --save NAME`."
        raise NotFound(f"the baseline {name!r} is neither a file nor a saved audit.{hint}")
    return Baseline(database.table(query("audits.saved_findings"), name=name).rows, audit=name)


def excused(found: list[Finding], baseline: Baseline) -> list[bool]:
    """For each finding, whether the baseline has it.

    Each known finding excuses one at the same place in the same file. A version in a folder of its own, which the
    baseline does not know, is held to the last version of its model that it does know.
    """
    is_known = [False] * len(found)
    if not baseline.findings:
        return is_known
    paths = _paths_now(baseline, found)
    known_in, rows_in = defaultdict(list), defaultdict(list)
    for known in baseline.findings:
        known_in[paths.get(known["path"])].append(known)
    for row, finding in enumerate(found):
        rows_in[finding["path"]].append(row)
    last_known = {home_of(path)[0]: path for path in sorted(filter(None, known_in), key=_numbers_in)}
    for path, rows in rows_in.items():
        stand_in = path if path in known_in or not path else last_known.get(home_of(path)[0], "")
        for place in _matched([found[row] for row in rows], known_in.get(stand_in, []), stand_in != path):
            is_known[rows[place]] = True
    return is_known


def _matched(found: list[Finding], known: list[Finding], is_other_version: bool) -> set[int]:
    """The places in `found` of those findings of one file that are `known`."""
    matched: set[int] = set()
    unused = {n: each for n, each in enumerate(known) if not (is_other_version and _is_of_one_file(each))}
    # Equal findings are numbered in their fingerprints, so a new one ahead of an old one changes the old one's.
    # What the fingerprints leave unmatched is therefore matched by its wording.
    for of_known, of_found in ((_fingerprint, _fingerprint), (_fingerprint, _former_fingerprint), (_wording, _wording)):
        candidates = defaultdict(list)
        for number, each in unused.items():
            candidates[of_known(each)].append(number)
        for place, finding in enumerate(found):
            numbers = [] if place in matched else candidates[of_found(finding)]
            fitting = (n for n in numbers if _is_same_place(unused[n], finding) and not _is_worse(finding, unused[n]))
            if (match := next(fitting, None)) is not None:
                numbers.remove(match)
                del unused[match]
                matched.add(place)
    return matched


def _is_of_one_file(known: Finding) -> bool:
    """Whether a finding is about a version's own bytes, so that accepting it says nothing of another version."""
    return known.get("rule") == UNREADABLE or (known.get("message") or "").startswith(_HOLDS_NAN)


def _numbers_in(path: str) -> list[int]:
    return list(map(int, re.findall(r"\d+", home_of(path)[1] or "")))


def _former_fingerprint(finding: Finding) -> object:
    return finding.get("former_fingerprint", "")


def _fingerprint(finding: Finding) -> object:
    return finding["fingerprint"]


def _wording(finding: Finding) -> object:
    """Identifies a finding by its rule, severity and message, for when its fingerprint has changed."""
    path = finding["path"] and str(absolute(finding["path"]))
    message = printable(without_local_paths(finding.get("message") or "", Path.cwd(), path))
    return finding.get("rule"), finding.get("severity"), message, None if path else finding.get("program")


def _is_same_place(known: Finding, found: Finding) -> bool:
    """Whether two findings agree in target, op type, layer and value, as far as the baseline records those.

    A new export renumbers temporaries, so the digits in a value's name do not count.
    """
    if known.get("target") and found.get("target") and known["target"] != found["target"]:
        return False
    if any(
        printable(known[key] or "") != printable(found.get(key) or "") for key in ("op_type", "layer") if key in known
    ):
        return False
    return (
        not known.get("value")
        or len({re.sub(r"\d+", "", printable(f.get("value") or "")) for f in (known, found)}) == 1
    )


def _is_worse(found: Finding, known: Finding) -> bool:
    """Whether a finding counts more non-finite weights than the known one, or is of a model that was only a pointer.

    A baseline that does not say how many excuses up to half.
    """
    if found["rule"] == UNREADABLE and _POINTER in (known.get("message") or ""):
        return _POINTER not in found["message"]
    now, before = (_SPOILED.search(finding.get("message") or "") for finding in (found, known))
    if not now:
        return False
    count, total = (int(text.replace(",", "")) for text in now.groups())
    return count > int(before[1].replace(",", "")) if before else 2 * count > total > 1


def _paths_now(baseline: Baseline, found: list[Finding]) -> dict[str, str]:
    """The audited file that each path of the baseline means, or else the path itself."""
    audited = {finding["path"]: finding["sha256"] for finding in found if finding["path"]}
    stated = {known["path"]: known.get("sha256") for known in baseline.findings if known["path"]}
    here = Path.cwd()
    base = next((base for base in baseline.bases if any((base / path).exists() for path in stated)), here)
    now = {path: str(absolute(base / path)) for path in stated}
    if baseline.bases and all(Path(path).is_absolute() and not Path(path).is_relative_to(here) for path in stated):
        now |= _in_this_checkout([path for path in stated if path not in audited], audited.keys() - stated.keys())
    newcomers = defaultdict(list)
    for path in sorted(audited.keys() - now.values()):
        newcomers[audited[path]].append(path)
    for path, sha256 in stated.items():
        if sha256 and newcomers[sha256] and not archives.exists(now[path]):  # moved, and otherwise the same
            now[path] = newcomers[sha256].pop(0)
    return now


def _in_this_checkout(stated: list[str], audited: set[str]) -> dict[str, str]:
    """Maps a baseline's paths from another checkout to the audited files of this one.

    Absolute paths from another checkout end in what are paths from the working folder here.
    """
    by_tail = {Path(relative(path, Path.cwd())).parts: path for path in audited}
    roots: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
    for path in stated:
        parts = Path(path).parts
        for cut in range(1, len(parts)):
            if parts[cut:] in by_tail:
                roots[parts[:cut]][path] = by_tail[parts[cut:]]
    return max(roots.values(), key=len, default={})
