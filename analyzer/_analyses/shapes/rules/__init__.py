"""The shape rules: a small function for each `kind` of op. None of them knows which dialect an op is from.

A function marked with `@rule` reads its arguments from the node. Where dialects mean different things by an argument,
the function takes it as a parameter instead, and each dialect's module in `translations/` works it out.
"""

from analyzer._analyses.shapes.rules import (
    attention,
    creation,
    elementwise,
    indexing,
    layout,
    products,
    sequences,
    windows,
)

__all__ = ["attention", "creation", "elementwise", "indexing", "layout", "products", "sequences", "windows"]
