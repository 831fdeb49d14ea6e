"""The shape rules: a small function for each `kind` of op. Importing a module here adds its rules to `node.RULES`."""

from analyzer._analyses.shapes.rules import creation, elementwise, indexing, layout, products, sequences, windows

__all__ = ["creation", "elementwise", "indexing", "layout", "products", "sequences", "windows"]
