"""Saved gradient maps. They hold a user's edits, so they name things in ways that outlast a new reading."""

from sqlalchemy import Table

from ._columns import flag, integer, metadata, text

gradient_maps = Table(
    "gradient_maps",
    metadata,
    text("name", "The name that the map was saved under. Unique."),
    text("sha256", "Its program, as in `programs`. The map is kept when the program is removed."),
    integer("block", "The position of the block that the map is bound to; 0 is the root."),
    comment="One row for each saved gradient map.",
)

gradient_map_values = Table(
    "gradient_map_values",
    metadata,
    text("map_name", "As in `gradient_maps`."),
    text("name", "The forward value's name."),
    integer("version", "The forward value's version."),
    text("gradient_name", "The gradient's name."),
    integer("gradient_version", "The gradient's version."),
    flag("is_partial", "As in `value_gradients`.", null=True),
    flag("is_final", "As in `value_gradients`.", null=True),
    integer("sum_block", "The position of the block of an op that adds the gradient to others.", null=True),
    integer("sum_position", "That op's position. A term of several sums has a row for each.", null=True),
    comment="The links between values in saved gradient maps.",
)

gradient_map_ops = Table(
    "gradient_map_ops",
    metadata,
    text("map_name", "As in `gradient_maps`."),
    integer("block", "The position of the forward op's block; NULL if there is no forward op.", null=True),
    integer("position", "The forward op's position in it.", null=True),
    integer("gradient_block", "The position of the backward op's block."),
    integer("gradient_position", "The backward op's position in it."),
    text("role", "As in `op_gradients`, or `unknown` or `removed`."),
    text("reason", "Why the op is unknown.", null=True),
    comment="The backward ops in saved gradient maps.",
)
