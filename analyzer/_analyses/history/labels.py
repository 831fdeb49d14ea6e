"""Gives labels to models and versions, and chooses files by them."""

import csv
import io
import os
import warnings
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from analyzer._analyses.history.version_list import find_model
from analyzer._ingest.history import versions
from analyzer._ingest.history.model_lookup import Models
from analyzer._ingest.places import Home, home_of
from analyzer._model.arguments import listed
from analyzer._model.errors import NotFound, OpgraphError, StaleWarning, close_matches
from analyzer._model.paths import PathLike, absolute
from analyzer._model.table import Table
from analyzer._model.text import storable
from analyzer._model.text_files import read_text
from analyzer._store.database import Database
from analyzer._store.library import query
from analyzer._store.programs import insert_rows

LabelPairs = Mapping[str, Any] | str | Iterable[str] | None


class Label(NamedTuple):
    """A label to give to `MODEL` or `MODEL@VERSION`. An empty value removes it."""

    model: str
    key: str
    value: str


def pairs(given: LabelPairs) -> Iterator[tuple[str, str]]:
    """The keys and values in a mapping, or in texts `KEY=VALUE`. A value in a mapping may be a list of several."""
    if isinstance(given, Mapping):
        stated = [(key, value) for key, values in given.items() for value in listed(values) or [None]]
    else:
        if strays := [text for text in listed(given) if "=" not in text]:
            raise OpgraphError(f"a label is written KEY=VALUE, and got {strays[0]!r}.")
        stated = [tuple(text.split("=", 1)) for text in listed(given)]
    for key, value in stated:
        if not _text(key):
            raise OpgraphError(f"the label {_text(value)!r} has no key. Write KEY=VALUE.")
        yield _text(key), _text(value)


def _text(cell: object) -> str:
    """A cell as text. pandas turns whole numbers into floats in a column with gaps, so 3.0 is `3`."""
    whole = int(cell) if isinstance(cell, float) and cell.is_integer() else cell
    return "" if cell is None or cell != cell else storable(str(whole).strip())


def of_csv(path: PathLike) -> list[Label]:
    """The labels in a CSV file with a header, whose columns are as `of_table` takes them."""
    text = read_text(absolute(path))
    delimiter = max(",;\t", key=text.partition("\n")[0].count)  # spreadsheets save all three as CSV
    try:
        header, *rows = [row for row in csv.reader(io.StringIO(text), delimiter=delimiter, strict=True) if any(row)]
    except (csv.Error, ValueError) as error:
        raise OpgraphError(f"{path} is no table of labels: {'it is empty' if not text.strip() else error}.") from None
    if longer := [row for row in rows if any(row[len(header) :])]:
        raise OpgraphError(f"in {path}, the row of {longer[0][0]!r} has more cells than the header. Quote its commas.")
    return of_table(header, rows, os.fspath(path))


def of_table(columns: Iterable[object], rows: Iterable[Iterable[object]], name: str) -> list[Label]:
    """The labels in a table with a column `model`, and optionally `version`.

    It has either `key` and `value`, as the view `labels` does, or a column for each key, in which a gap says nothing.
    """
    special = ("model", "version", "key", "value")
    header = [text.lower() if text.lower() in special else text for text in map(_text, columns)]
    if "model" not in header:
        raise OpgraphError(f"{name} needs a column `model`. It has: {', '.join(header)}.")
    if repeated := [column for column in header if column and header.count(column) > 1]:
        raise OpgraphError(f"{name} has the column {repeated[0]!r} twice.")
    labels = []
    for row in (dict(zip(header, map(_text, cells), strict=False)) for cells in rows):
        if not row.get("model"):
            raise OpgraphError(f"{name} has a row without a model: {', '.join(row.values())}.")
        model = "@".join(filter(None, (row.pop("model"), row.pop("version", ""))))
        is_long = {"key", "value"} <= set(header)
        stated = {row.get("key", ""): row.get("value")} if is_long else {k: v for k, v in row.items() if k and v}
        labels += [Label(model, *pair) for pair in pairs(stated)]
    return labels


def give(database: Database, labels: Collection[Label], also_listed: Iterable[str] = ()) -> Table:
    """Sets all the labels or none, and returns those that their models, and the ones `also_listed`, then have."""
    known = Models(database)
    texts = dict.fromkeys([*(label.model for label in labels), *also_listed])
    named = {text: find_model(database, text, known) for text in texts}
    values: dict[tuple[str, str | None, str], str] = {}
    for text, key, value in labels:
        model, chosen = named[text].versions[0], named[text].chosen
        place = model.model_key, chosen.version_key if chosen else None, key
        if values.setdefault(place, value) != value:
            raise OpgraphError(f"{text} is given two values for {key}: {values[place]!r} and {value!r}.")
    if values:
        columns, time = ("model_key", "version_key", "key", "value", "set_at"), versions.now()
        rows = [dict(zip(columns, (*place, value or None, time), strict=True)) for place, value in values.items()]
        with database.transaction():
            insert_rows(database, "_labels", rows)
            database.execute(query("history.drop_outdated_labels"))
    return database.table(query("history.labels"), models=[each.versions[0].model for each in named.values()])


class FileLabels:
    """The labels that hold for any path, be it stored, unreadable or in a shard."""

    def __init__(self, database: Database) -> None:
        self._by_place: dict[Home | str, dict[str, str]] = defaultdict(dict)
        for before, after, path, key, value in database.all(query("history.labels_by_place")):
            self._by_place[path or Home(before, after)][key] = value
        self._overwritten: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)  # by path and MODEL@VERSION
        for path, version, key, value in database.all(query("history.labels_of_overwritten")):
            self._overwritten[path, version][key] = value

    def of(self, path: str | None) -> dict[str, str]:
        return self._by_place.get(home_of(path)[0], {}) | self._by_place.get(path, {}) if path else {}

    def require_key(self, key: str) -> None:
        every = (*self._by_place.values(), *self._overwritten.values())
        if key not in (keys := {known for labels in every for known in labels}):
            hint = close_matches(key, keys) or " `opgraph label MODEL KEY=VALUE` gives one."
            raise NotFound(f"no model has a label named {key!r}.{hint}")

    def matcher(self, where: LabelPairs) -> Callable[[str | None], bool]:
        """A test of whether a path has one of the wanted values for each key. An empty value stands for having none."""
        matches = self._test(where)
        return lambda path: matches(self.of(path))

    def gate(self, where: LabelPairs) -> Callable[[str | None], bool]:
        """Like `matcher`, but for an audit, which must not pass a file just because a matching version was overwritten.

        A version's folder is what gets deployed, so its new file is audited too. A model without such folders has moved
        on to its next version, which only gets a warning.
        """
        matches, inherited = self._test(where), set()
        for (path, version), labels in self._overwritten.items():
            home, folder = home_of(path)
            if matches(self._by_place.get(home, {}) | labels) and not matches(self.of(path)):
                inherited.update([path] if folder else [])
                outcome = "That file is audited in its place" if folder else "It is not audited"
                message = f"{version} has the labels that were asked for, and {path} was overwritten since. {outcome}."
                warnings.warn(StaleWarning(message), stacklevel=7)
        return lambda path: path in inherited or matches(self.of(path))

    def _test(self, where: LabelPairs) -> Callable[[Mapping[str, str]], bool]:
        """A test of whether some labels are the wanted ones."""
        wanted = defaultdict(set)
        for key, value in pairs(where):
            self.require_key(key)
            wanted[key].add(value)
        return lambda labels: all(labels.get(key, "") in values for key, values in wanted.items())
