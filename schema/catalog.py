"""What is known of each op type. The rows ship with opgraph and are refreshed with the SQL library."""

from sqlalchemy import ARRAY, Table, Text

from ._columns import column, flag, integer, metadata, text

op_catalog = Table(
    "op_catalog",
    metadata,
    text("dialect", "`pir`, `program_desc`, `onnx`, `eager` (Paddle's traces) or `aten` (PyTorch's)."),
    text("op_type", "The framework's own name."),
    text("kind", "One name across formats."),
    text("category", "Its job: `compute`, `constant`, `input`, `loop`, `gradient`, `optimizer` and so on."),
    text("effect", "`io`, `state` or `random`; NULL if pure.", null=True),
    flag("has_gradient", "Whether the framework has a gradient rule for it.", null=True),
    flag("forward_only", "It has no gradient on purpose, so the backward pass stops there without an error."),
    flag("decomposes", "The framework can rewrite it into simpler ops."),
    flag("has_decomposed_gradient", "Its gradient can be built from simpler ops."),
    flag("dynamic_shape_vjp", "Paddle 3.x decomposes its gradient even with a dynamic dimension."),
    text("gradient_op", "The op type that computes its gradient.", null=True),
    text("forward_op", "For a gradient op, the op type that it differentiates.", null=True),
    column("versions", ARRAY(Text()), "Framework versions that are known to have it."),
    text("family", "As in `ops`.", null=True),
    text(
        "training_role",
        "Its part in distributed or mixed-precision training: `order`, `broadcast`, `reduce`, `all-reduce`, "
        "`exchange`, `send`, `receive`, `buffer` or `loss-scaling`.",
        null=True,
    ),
    comment="One row for each known op type.",
)

op_slots = Table(
    "op_slots",
    metadata,
    text("dialect", "As in `op_catalog`."),
    text("op_type", "As in `op_catalog`."),
    text("direction", "`input`, `output` or `attribute`."),
    integer("position", "Place among the op's slots of that direction."),
    text("name", "The name in this dialect."),
    text("canonical", "One name across formats; NULL if there is no counterpart.", null=True),
    flag("takes_gradient", "Whether an input gets a gradient from this op.", null=True),
    flag("is_list", "It holds several tensors."),
    flag("is_optional", "It may be left out."),
    flag("is_auxiliary", "An output that only the gradient op reads."),
    flag("is_saved", "The gradient op reads its data."),
    integer("writes", "The input that this output overwrites in place.", null=True),
    text("default_value", "An attribute's default, as JSON text.", null=True),
    text("role", "An input's name in `operands`, and an attribute's in `constant_arguments`.", null=True),
    text(
        "form",
        "What `constant_arguments` makes of it: `flag`, `single`, `paddings`, `ones by axis` or `axes in turn`.",
        null=True,
    ),
    flag("is_variadic", "It stands for all operands or results from its place on.", null=True),
    comment="The inputs, outputs and attributes of each known op type.",
)

dialects = Table(
    "dialects",
    metadata,
    text("dialect", "As in `op_catalog`, and as `programs.format` for the formats of files."),
    flag("has_named_slots", "An op lists its operands under names, and a branch or a loop lists all that it touches."),
    flag("has_gradient_rules", "Its ops say how they are differentiated."),
    column("zero_filling", ARRAY(Text()), "The categories of op that give all they capture a gradient, if of zeros."),
    flag("sums_gradients_by_name", "All writes of a name share one gradient."),
    flag("sends_gradients_by_id", "A gradient goes to the op that made an id, past later writes to it."),
    text("newest_version", "The newest `programs.version` whose ops the catalog has.", null=True),
    text(
        "framework",
        "The framework that it belongs to, such as `Paddle`. Its formats share their kinds of op.",
        null=True,
    ),
    flag("is_compared_by_layers", "Its ops match no other's one for one, so `diff` pairs weighted layers.", null=True),
    comment="What a query needs to know of a format, so that it need not name one. Others have none of these traits.",
)
