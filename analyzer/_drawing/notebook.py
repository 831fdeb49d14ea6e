"""How things look in a notebook. Colours are the notebook's own, so light and dark themes both work."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from analyzer._drawing.text import byte_size, counted, markup

if TYPE_CHECKING:
    import pandas as pd

    from analyzer._gradients.prediction import Gradients
    from analyzer._program import Program
    from analyzer._prune.slice import Slice

_ITEMS_SHOWN = 6
_ROWS_SHOWN = 12
_CELL = "padding:2px 14px 2px 0;text-align:left;vertical-align:top;background:none"


def program_card(program: "Program") -> str:
    database, chosen = program._database, {"program": program.program_id}
    ((version, ops, blocks, parameters, size),) = database.all(
        "SELECT version, ops, blocks, parameters, parameter_bytes FROM main.program_summary "
        "WHERE program_id = $program",
        **chosen,
    )
    ends = database.all(
        "SELECT side, concat_ws(' ', name || ':', dtype, _shape_text(shape)) FROM main.interfaces "
        "WHERE program_id = $program ORDER BY position",
        **chosen,
    )
    kinds = database.column(
        "SELECT ops || ' ' || kind FROM op_usage_of([$program]) "
        "WHERE category NOT IN ('input', 'output', 'parameter', 'constant') ORDER BY ops DESC, kind",
        **chosen,
    )
    facts: dict[str, Sequence[str]] = {
        "Inputs": _first_few([text for side, text in ends if side == "input"]),
        "Outputs": _first_few([text for side, text in ends if side == "output"]),
        "Parameters": [f"{counted(parameters, 'tensor')}, {byte_size(size)}"],
        "Ops": [f"{ops:,} in {counted(blocks, 'block')}", ", ".join(_first_few(kinds))],
    }
    return _card(program.name, " ".join(filter(None, (program.format, version, "·", program.sha256[:12]))), facts)


def slice_card(part: "Slice") -> str:
    facts: dict[str, Sequence[str]] = {
        "From": _first_few([str(value) for value in part.inputs]),
        "To": _first_few([str(value) for value in part.outputs]),
        "Notes": part.notes,
    }
    subtitle = f"slice of {counted(len(part.ops), 'op')}"
    return _card(part.program.name, subtitle, facts, part.ops[["op_type", "operands", "results", "layer"]])


def gradients_card(gradients: "Gradients") -> str:
    """The parameters that get no gradient come first."""
    rows = gradients.parameters[["parameter", "gets_gradient", "reason"]].sort_values("gets_gradient", kind="stable")
    facts: dict[str, Sequence[str]] = {
        "Loss": _first_few([str(value) for value in gradients.targets]),
        "Notes": gradients.notes,
    }
    subtitle = f"gradients reach {rows['gets_gradient'].sum():,} of {counted(len(rows), 'parameter')}"
    return _card(gradients.program.name, subtitle, facts, rows)


def _card(title: str, subtitle: str, facts: dict[str, Sequence[str]], rows: "pd.DataFrame | None" = None) -> str:
    """A heading, lines of text under labels, and perhaps the first rows of a table."""
    listed = "".join(
        f'<tr style="background:none"><td style="{_CELL};opacity:.65">{markup(label)}</td>'
        f'<td style="{_CELL}">{"<br>".join(map(markup, lines))}</td></tr>'
        for label, lines in facts.items()
        if lines
    )
    return (
        '<div class="tex2jax_ignore mathjax_ignore" style="display:inline-block;padding:10px 14px;'
        'border:1px solid #8885;border-radius:8px;font:13px/1.45 system-ui,sans-serif">'
        f'<b style="font-size:15px">{markup(title)}</b> <span style="opacity:.65">{markup(subtitle)}</span>'
        f'<table style="margin:6px 0 0;border-collapse:collapse;font:inherit">{listed}</table>'
        f"{'' if rows is None else _table(rows)}</div>"
    )


def _table(frame: "pd.DataFrame") -> str:
    def row(tag: str, cells: Iterable[object]) -> str:
        return "<tr>" + "".join(f'<{tag} style="{_CELL}">{markup(str(cell))}</{tag}>' for cell in cells) + "</tr>"

    shown = frame.head(_ROWS_SHOWN).astype(object)
    body = "".join(row("td", cells) for cells in shown.where(shown.notna(), "").to_numpy())
    rest = f'<div style="opacity:.65">and {len(frame) - len(shown):,} more</div>' * (len(frame) > len(shown))
    style = "margin:10px 0 0;border-collapse:collapse;font:inherit"
    return f'<table style="{style}">{row("th", frame.columns)}{body}</table>{rest}'


def _first_few(items: list[str]) -> list[str]:
    return items[:_ITEMS_SHOWN] + [f"and {len(items) - _ITEMS_SHOWN:,} more"] * (len(items) > _ITEMS_SHOWN)
