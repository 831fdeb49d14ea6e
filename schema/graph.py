"""The graph of each program. Rows are stored in program order, so a filter on `program_id` skips the rest."""

from sqlalchemy import ARRAY, BigInteger, Table

from ._columns import column, flag, identity, integer, metadata, program_id, reference, text

blocks = Table(
    "blocks",
    metadata,
    program_id(),
    identity("block_id", "Unique in the database. A block's id is greater than that of each block around it."),
    reference(
        "parent_op_id",
        "ops.op_id",
        "The op whose body this is; NULL for the root and for unattached blocks.",
        null=True,
    ),
    integer("position", "The block's index in the file; 0 is the root."),
    integer("body_index", "Which of its parent's bodies it is: 0 for then, 1 for else.", null=True),
    comment="The root block of each program, and the bodies of its branches and loops.",
)

ops = Table(
    "ops",
    metadata,
    program_id(),
    identity("op_id", "Unique in the database. Rises in program order, with a body's ops after their parent."),
    reference("block_id", "blocks.block_id", "The block that holds the op."),
    integer("position", "Place in its block, from 0."),
    text("dialect", "With `op_type`, the key into `op_catalog`."),
    text("op_type", "The framework's own name: `pd_op.matmul`, `matmul_v2`, `MatMul`."),
    text(
        "kind",
        "The op's name across formats: `conv2d`, `matmul`. To find all of a sort, use `family`: a depthwise "
        "convolution may be a `conv2d` with `groups`.",
    ),
    text("category", "As in `op_catalog`; `unknown` for an op that the catalog lacks."),
    text("effect", "`io`, `state` (it changes a weight), `random` or `unknown`; NULL if pure.", null=True),
    text(
        "role",
        "`forward`, `loss`, `seed`, `backward`, `optimize`, `schedule` or `distributed`, if the file says.",
        null=True,
    ),
    identity("attribute_set_id", "Its attributes; the `attributes` view resolves them."),
    text("layer", "Path of the layer that made the op, such as `/Encoder/Linear/`.", null=True),
    text("source", "`file:line` of the user's code that made the op.", null=True),
    text("own_effect", "`state` if this very op writes a weight. With the catalog it decides `effect`.", null=True),
    text(
        "family",
        "Coarser than `kind`, with fused and quantized ops: `convolution`, `matmul`, `attention`, `recurrent`, "
        "`normalization`, `pooling`, `activation`, `softmax`, `elementwise`, `layout` and so on; else the category.",
        null=True,
    ),
    comment="One row for each op in the file, no more.",
)

attribute_sets = Table(
    "_attribute_sets",
    metadata,
    program_id(),
    reference(
        "attribute_set_id", "ops.attribute_set_id", "Shared by the ops of one program that have the same attributes."
    ),
    text("name", "The attribute's name."),
    text("type", "The type that the file stores it as."),
    text("value", "JSON text."),
    schema="_internal",
    comment="Each distinct set of attributes of a program, once. Read it through the `attributes` view.",
)

ssa_values = Table(
    "ssa_values",
    metadata,
    program_id(),
    identity("value_id", "Unique in the database."),
    reference("op_id", "ops.op_id", "The op that writes it; NULL if it enters a block from outside.", null=True),
    reference("block_id", "blocks.block_id", "The block where it comes to be."),
    text("name", "The variable's name; in PIR `%12`, as numbered in the file."),
    integer("version", "Which write of that name, from 0."),
    text(
        "origin",
        "`result` (its op computes it), `merge` (control flow picks among its `flows`), `alias` (another "
        "name's write shows through), `argument` (of a body), `initial` (there before the run) or `undefined`.",
    ),
    text("slot", "Name of the op's result slot.", null=True),
    integer("slot_index", "Place within that slot.", null=True),
    integer("position", "Place among the results or arguments that the file lists, if it does.", null=True),
    text("kind", "`tensor`, `tensor_array`, `vector`, `stack`, `scope`, `none` and so on.", null=True),
    text("dtype", "Element type, such as `float32`.", null=True),
    column("shape", ARRAY(BigInteger()), "Dimensions; -1 is dynamic.", null=True),
    flag("stop_gradient", "NULL where the file does not say.", null=True),
    flag("persistable", "Whether it outlives a run.", null=True),
    comment="One row for each write. A name that is written twice has two rows.",
)

uses = Table(
    "uses",
    metadata,
    program_id(),
    reference("op_id", "ops.op_id", "The op that reads."),
    reference("value_id", "ssa_values.value_id", "The write that it sees."),
    text("slot", "Name of the operand slot.", null=True),
    integer("slot_index", "Place within that slot."),
    integer("position", "Place among all the op's operands. An omitted operand leaves a gap."),
    flag("is_forwarded", "The op only hands the value on to or from a body, and does not need it itself."),
    comment="The operands that the file lists.",
)

implicit_uses = Table(
    "implicit_uses",
    metadata,
    program_id(),
    reference("op_id", "ops.op_id", "The op that reads."),
    reference("value_id", "ssa_values.value_id", "The write that it sees."),
    text(
        "kind",
        "`attribute` (one that names a variable), `previous` (what a partial write keeps), `condition` (of a "
        "loop's next round), `element` (of a vector operand), `weight` (of a layer that a statement calls), `body` "
        "(written by a body that is kept whole) or `annotation` (the scale or zero point stated for a tensor).",
    ),
    comment="What ops read without listing it as an operand.",
)

flows = Table(
    "flows",
    metadata,
    program_id(),
    reference("value_id", "ssa_values.value_id", "The value that receives."),
    reference("source_id", "ssa_values.value_id", "The value that flows into it."),
    text(
        "kind",
        "`enter` (into a body), `repeat` (into the next round), `yield` (out of a body), `bypass` (the write "
        "may not happen), `alias` (the same tensor), `view` (maybe the same memory), `rebase` (a write through "
        "another view, whose gradient it shares) or `stack` (push to pop).",
    ),
    comment="Which value becomes which without being computed: control flow and aliasing.",
)

inputs = Table(
    "inputs",
    metadata,
    program_id(),
    integer("position", "Place among the inputs, from 0."),
    text("name", "The name that it is fed by."),
    reference("value_id", "ssa_values.value_id", "The fed value."),
    comment="What a caller feeds.",
)

outputs = Table(
    "outputs",
    metadata,
    program_id(),
    integer("position", "Place among the outputs, from 0."),
    text("name", "The name that it is fetched by."),
    reference("value_id", "ssa_values.value_id", "The fetched value."),
    reference("op_id", "ops.op_id", "The op that fetches it, in formats that have one.", null=True),
    comment="What a caller gets back.",
)

parameters = Table(
    "parameters",
    metadata,
    program_id(),
    text("name", "Its name among the weights."),
    reference("value_id", "ssa_values.value_id", "The value as loaded, before any write."),
    flag("is_parameter", "False for other state, such as optimizer moments; NULL if unknown.", null=True),
    flag("trainable", "NULL if neither the file nor its sidecar says.", null=True),
    text("structured_name", "Its key in the layer's state dict, from the sidecar.", null=True),
    text("value", "JSON text, if the program's own file fixes it and it is a setting, such as a shape.", null=True),
    comment="Every tensor that a program loads from its weights.",
)

defects = Table(
    "defects",
    metadata,
    program_id(),
    reference("op_id", "ops.op_id", "NULL for a fault of the whole file.", null=True),
    text("kind", "Which rule of the format is broken, such as `operand type`."),
    flag(
        "is_fatal", "Whether the usual runtime refuses it too, and not only strict tools. NULL if unchecked.", null=True
    ),
    text("problem", "The cause and the way out."),
    comment="Where a file breaks the rules of its own format. Only ONNX has a definition to check against.",
)

defect_checks = Table(
    "_defect_checks",
    metadata,
    program_id(),
    text("checker", "Its name and version, such as `onnx 1.20.0`."),
    schema="_internal",
    comment="Which tool found a program's `defects`. With another installed, an ingest or an audit looks again.",
)

dimension_names = Table(
    "dimension_names",
    metadata,
    program_id(),
    reference("value_id", "ssa_values.value_id", "An input or an output."),
    integer("axis", "From 0."),
    text("name", "As the file has it."),
    comment="The names that a file gives to open dimensions. Only ONNX has them.",
)
