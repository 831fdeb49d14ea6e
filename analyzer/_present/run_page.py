"""The pages of a run, a comparison and a trace. This packs the data, as page/types.d.ts describes it."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from analyzer._model.paths import without_local_paths
from analyzer._model.table import Row, Table
from analyzer._model.text import counted, first_few
from analyzer._present.page_file import File, packed, page, page_text

Part = dict[str, Any]


class Drawn(NamedTuple):
    """A program whose graph the page draws."""

    file: File
    name: str


class Content(NamedTuple):
    """What such a page shows. `points` are along the depth, and the plot has a line for each of their `values`."""

    headline: str
    tone: str
    lines: list[str]
    plot: Part
    points: list[Part]
    origins: list[Part]
    bars: list[Part]


def render(content: Content, title: str, programs: Sequence[Drawn], graphs: Iterable[tuple[File, str]]) -> str:
    """The page's HTML, with its data, style and script inside it."""
    kept = packed(graphs)
    sides = [
        {"name": each.name, "path": each.file[1], "graph": [*kept].index(each.file) if each.file in kept else None}
        for each in programs
    ]
    return page("run", ["run"], title, _for_json(content._asdict() | {"sides": sides}), kept.values())


def _for_json(item: Any) -> Any:
    """Makes all texts safe to show, and all numbers ones that JSON has."""
    if isinstance(item, dict):
        return {key: _for_json(each) for key, each in item.items()}
    if isinstance(item, list | tuple):
        return list(map(_for_json, item))
    if isinstance(item, float):
        return float(f"{item:.4g}") if math.isfinite(item) else None
    return page_text(item) if isinstance(item, str) else item


def _shareable(text: str) -> str:
    return without_local_paths(text, Path.cwd())


def _point(name: str, about: Row, values: list[float | None], text: str, is_bad: object, places: list[Part]) -> Part:
    """A tensor or a layer in the plot. `places` finds its node in each graph."""
    point = {"name": name, "op": about.get("op_type") or "", "layer": about.get("layer") or "", "values": values}
    return point | {"text": text, "isBad": bool(is_bad), "places": places}


def _place(row: Row) -> list[Part]:
    return [{"opId": row["op_id"], "valueId": row["value_id"]}]


def _bars(title: str, unit: str, series: list[str], rows: Iterable[Row], *columns: str) -> Part:
    """A chart of some columns by layer, the longest bars first."""
    longest_first = sorted(rows, key=lambda row: -max(row[column] or 0 for column in columns))
    bars = [[row["layer"] or "(no layer)", *(row[column] for column in columns)] for row in longest_first]
    return {"title": title, "unit": unit, "series": series, "rows": bars}


def _title(origin: Row, name: str) -> str:
    """An origin's op with its layer. An input or a weight has only its name."""
    return " in ".join(filter(None, [origin["op_type"], (origin["layer"] or "").strip("/")])) or name


def _nan_origin(origin: Row, path: Sequence[str] = ()) -> Part:
    about = {"name": origin["name"], "title": _title(origin, origin["name"]), "path": path}
    return about | {"message": _shareable(origin["message"]), "places": _place(origin)}


# A run


def of_run(
    tensors: Table, stated: Collection[int], masks: Collection[int], spreads: Mapping[int, Sequence[int]]
) -> Content:
    """The page of a run, from its rows by tensor.

    `stated` are the weights and constants, and `spreads` has the values from each origin to an output.
    """
    about, names = tensors.attrs, dict(zip(tensors.column("value_id"), tensors.column("name"), strict=True))
    floats = [row for row in tensors.rows if "float" in (row["dtype"] or "")]
    computed = [row for row in floats if row["value_id"] not in stated or row["is_origin"]]
    points = [
        _point(
            row["name"],
            row,
            [None, None] if row["value_id"] in masks else [row["maximum"], row["minimum"]],
            _numbers_text(row),
            row["value_id"] not in masks and (row["nan_count"] or row["inf_count"]),
            _place(row),
        )
        for row in computed
    ]
    origins = [
        _nan_origin(origin, [names[id_] for id_ in spreads.get(origin["value_id"], ()) if id_ in names])
        for origin in about["origins"]
    ]
    headline = "No NaN or infinity harms an output"
    if origins:
        headline = f"The numbers stop being finite at {first_few([origin['title'] for origin in origins], 2)}"
    inputs = f"{'the feed' if about['is_fed'] else 'seeded inputs'} ({', '.join(about['sizes']) or 'none'})"
    caption = "The largest and the smallest finite number of each tensor of floats that the run computed, in order."
    plot = {
        "title": "Range along the depth",
        "caption": caption + " Masks are left out." * bool(masks),
        "scale": "signed",
        "series": ["largest", "smallest"],
        "bad": "NaN or infinite",
    }
    lines = [f"{about['seconds']:.3g} s in {about['runtime']}, on {inputs}.", *about["notes"]]
    bars = [_bars("Time by layer", "s", ["time"], about["layers"], "seconds")]
    return Content(headline, "error" if origins else "clean", lines, plot, points, origins, bars)


def _numbers_text(tensor: Row) -> str:
    parts = [f"{tensor['minimum']:.4g} to {tensor['maximum']:.4g}"] if tensor["minimum"] is not None else []
    parts += [
        f"{tensor[key]:,} {word}" for key, word in (("nan_count", "NaN"), ("inf_count", "infinite")) if tensor[key]
    ]
    return ", ".join(parts) or "empty"


# A comparison


def of_comparison(pairs: Table, about: Mapping[str, Any]) -> Content:
    """The page of a comparison, from its stored pairs and the `attrs` of its answer."""

    def text(row: Row) -> str:
        figures = ((name, row[name.replace(" ", "_")]) for name in ("error", "own error"))
        return ", ".join(f"{name} {figure:.2g}" for name, figure in figures if figure is not None)

    def places(row: Row) -> list[Part]:
        return [
            {"value": row[side], "opIds": [op["op_id"] for op in row.get(f"{side}_ops", ())]}
            | {"valueId": row.get(f"{side}_value_id")}
            for side in ("old", "new")
        ]

    points = [
        _point(row["old"], row, [row["error"], row["own_error"]], text(row), False, places(row)) for row in pairs.rows
    ]
    origins: list[Part] = [
        {"name": row["old"], "title": _title(row, row["old"]), "message": _shareable(row["message"])}
        | {"path": [], "places": places(row)}
        for row in about["origins"]
    ]
    headline = "The models agree" if about["agree"] else "The models part"
    if origins and not about["agree"]:
        headline += f" at {first_few([origin['title'] for origin in origins], 2)}"
    plot = {
        "title": "Error along the depth",
        "caption": "The relative error of each pair of tensors, and the error that its own ops make on exact inputs.",
        "scale": "log",
        "series": ["error", "own error"],
        "dotted": "own error",
        "bad": "",
    }
    lines = [_shareable(line[0].upper() + line[1:]) for line in about["summary"] if not line.startswith("origin: ")]
    lines += [
        f"{row['old']} has an error of {row['error']:.2g}, and a cosine of {row['cosine']:.4f}."
        for row in about["outputs"][:3]
        if row["agrees"] and None not in (row["error"], row["cosine"])
    ]
    layers = about["layers"]
    bars = [
        _bars("Own error by layer", "", ["own error"], layers, "own_error"),
        _bars("Time by layer", "s", ["old", "new"], layers, "old_seconds", "new_seconds"),
    ]
    return Content(headline, "clean" if about["agree"] else "error", lines, plot, points, origins, bars * bool(layers))


# A trace


def of_trace(parameters: Table, nan_origins: Sequence[Row]) -> Content:
    """The page of a trace, from the rows of `Gradients.parameters`."""
    by_layer: dict[str, list[Row]] = defaultdict(list)
    lost: dict[tuple[int | None, str], list[Row]] = defaultdict(list)
    trained = [row for row in parameters.rows if row["reason"] != "frozen"]
    for row in trained:
        by_layer[_layer_of(row)].append(row)
        if row["observed"] == "none":
            lost[row["op_id"], row["detail"] or row["reason"] or "The backward pass gave none."].append(row)
    points = []
    for layer, rows in by_layer.items():
        norms = [row["gradient_norm"] for row in rows if row["gradient_norm"] is not None]
        norm = math.hypot(*norms) if norms else None
        is_bad = norm is None or not math.isfinite(norm)
        text = "no gradient" if norm is None else f"gradient norm {norm:.3g}"
        points.append(_point(layer, {}, [norm], text, is_bad, [{"valueId": rows[0]["value_id"]}]))
    origins = [_nan_origin(origin) for origin in nan_origins] + [
        {"name": _layer_of(rows[0]), "title": rows[0]["op_type"] or rows[0]["parameter"], "path": []}
        | {"message": _lost_text(rows, cause), "places": _place(rows[0])}
        for (_, cause), rows in lost.items()
    ]
    reached = len(trained) - sum(map(len, lost.values()))
    headline = f"Gradients reach {reached:,} of {counted(len(trained), 'trainable parameter')}"
    plot = {
        "title": "Gradient norm along the depth",
        "caption": "The norm of the gradients of each layer's own parameters, in the model's order.",
        "scale": "log",
        "series": ["gradient norm"],
        "bad": "none, or not finite",
    }
    norms_by_layer = [{"layer": point["name"], "norm": point["values"][0]} for point in points if not point["isBad"]]
    bars = [_bars("Gradient norm by layer", "", ["norm"], norms_by_layer, "norm")]
    lines = ["Some numbers are not finite."] * bool(nan_origins)
    return Content(headline, "error" if origins else "clean", lines, plot, points, origins, bars)


def _layer_of(parameter: Row) -> str:
    name: str = parameter["structured_name"] or parameter["parameter"]
    return name.rpartition(".")[0] or name


def _lost_text(parameters: list[Row], cause: str) -> str:
    source = f" ({parameters[0]['source']})" if parameters[0]["source"] else ""
    return _shareable(f"No gradient for {first_few([row['parameter'] for row in parameters], 4)}. {cause}{source}")
