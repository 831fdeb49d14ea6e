"""What the shape engine inferred, at the sizes that each file declares. `audit`, `shapes` and `cost` fill these."""

from sqlalchemy import ARRAY, Table, Text

from ._columns import big, column, integer, metadata, program_id, reference, text

inferences = Table(
    "inferences",
    metadata,
    program_id(),
    text("stamp", "What made the rows. They are made again when that changes."),
    text("macs_formula", "The sum of its ops' formulas."),
    integer("unsure_bodies", "Live branches that may or may not run, and loops of unknown length. Each counts once."),
    comment="One row for each program whose shapes are inferred. One without a row has not been looked at.",
)

shapes = Table(
    "shapes",
    metadata,
    program_id(),
    reference("value_id", "ssa_values.value_id", "A tensor."),
    text("inferred_dtype", "That of the file, or else the one that follows from the op.", null=True),
    column(
        "dims",
        ARRAY(Text),
        "Each a number or an expression, such as `2*h`; NULL if unknown, and the whole list if the rank is. A name "
        "such as `nonzero__1` is a size that depends on data.",
        null=True,
    ),
    big("elements", "NULL unless all dimensions are numbers.", null=True),
    comment="The shape of each tensor.",
)

op_costs = Table(
    "op_costs",
    metadata,
    program_id(),
    reference(
        "op_id", "ops.op_id", "A live convolution, matrix product, attention or recurrent op, or an unknown one."
    ),
    big("macs", "Multiply-accumulates, without biases. NULL while they depend on an open dimension.", null=True),
    text("formula", "The same as an expression. NULL if the op could not be counted.", null=True),
    comment="What each costly op computes in one run of its program.",
)

size_limits = Table(
    "size_limits",
    metadata,
    program_id(),
    reference("op_id", "ops.op_id", "The op that is the cause."),
    text(
        "verdict",
        "`limit` for a plain fact; else `frozen`, `fails`, `mixes batch`, `mixes open batch`, or `contradicts file` "
        "where the file states another shape than was inferred.",
    ),
    text("statement", "In words."),
    text("subject", "The dimension, or the target of a reshape."),
    comment="What the ops demand of the sizes of the inputs.",
)
