"""How things look in a notebook. Colours are the notebook's own, so light and dark themes both work."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from analyzer._present.text import markup

if TYPE_CHECKING:
    import pandas as pd

_ITEMS_SHOWN = 6
_ROWS_SHOWN = 12
_CELL = "padding:2px 14px 2px 0;text-align:left;vertical-align:top;background:none"


def card(title: str, subtitle: str, facts: Mapping[str, Sequence[str]], rows: "pd.DataFrame | None" = None) -> str:
    """An HTML card with a heading, lines of text under labels, and perhaps the first rows of a table."""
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


def first_lines(items: Sequence[object]) -> list[str]:
    """The first few items as text, and a line that counts the rest."""
    return [*map(str, items[:_ITEMS_SHOWN]), *[f"and {len(items) - _ITEMS_SHOWN:,} more"] * (len(items) > _ITEMS_SHOWN)]
