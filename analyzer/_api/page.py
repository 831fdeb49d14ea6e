"""`Report`, and the graphs that every kind of page draws from."""

import html
import json
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import duckdb

from analyzer._model.output import write_text
from analyzer._model.paths import PathLike, absolute
from analyzer._model.text import storable
from analyzer._present.page_file import File
from analyzer._present.sketch import shareable_facts
from analyzer._store.library import query

_GRAPHS_AT_ONCE = 100
_FACTS = -2  # the index of the facts in a node of the query `page.graphs`


class Report:
    """A web page. Get one from `Repository.report`. `html` is the whole page, which loads nothing else."""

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
        return f'<iframe title="opgraph report" sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'


def stored_path(path: str | None) -> str | None:
    """A path that a page shows, as the database has it."""
    return path and storable(absolute(path))


def graphs(
    cursor: duckdb.DuckDBPyConnection, files: Sequence[File], training: Collection[int] = ()
) -> Iterator[tuple[File, str]]:
    """Yields the graph of each file as JSON. Those of the `training` programs mark the gradients that are lost."""
    for start in range(0, len(files), _GRAPHS_AT_ONCE):
        batch = {(id_, stored_path(path)): (id_, path) for id_, path in files[start : start + _GRAPHS_AT_ONCE]}
        ids, paths = map(list, zip(*batch, strict=True))
        arguments = {"ids": ids, "paths": paths, "training": sorted(set(training).intersection(ids))}
        texts = {(id_, path): text for id_, path, text in cursor.execute(query("page.graphs"), arguments).fetchall()}
        yield from ((file, _without_local_paths(texts[key])) for key, file in batch.items() if key in texts)


def _without_local_paths(graph: str) -> str:
    """Takes this machine's paths out of each node's facts in a graph's JSON, such as its source line.

    The node's names stay, as commands must find them.
    """
    here = Path.cwd()
    if not any(json.dumps(str(folder), ensure_ascii=False)[1:-1] in graph for folder in (here, Path.home())):
        return graph
    nodes = json.loads(graph)
    for node in nodes:
        node[_FACTS] = shareable_facts(node[_FACTS], here)
    return json.dumps(nodes, ensure_ascii=False, separators=(",", ":"))
