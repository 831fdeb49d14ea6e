"""What was observed when models ran or were compared. Read it through the views of queries/runs/.

These rows name a program by its hash, and a tensor or an op as the file does. So a merge or a new reading, which
change ids, leave them as they are.
"""

from sqlalchemy import ARRAY, BigInteger, DateTime, Double, Table, Text

from ._columns import big, column, flag, integer, metadata, text

runs = Table(
    "_runs",
    metadata,
    text("run", "Its id, which is the same in every database."),
    text("sha256", "Its program, as in `programs`."),
    text("weights_sha256", "Its weights, as in `_versions`; NULL for a trace.", null=True),
    column("ran_at", DateTime(), "As in `runs`.", null=True),
    *(text(name, "As in `runs`.", null=True) for name in ("runtime", "provider")),
    flag("is_fed", "As in `runs`."),
    column("sizes", ARRAY(Text), "As in `runs`.", null=True),
    text("inputs_sha256", "As in `runs`.", null=True),
    column("seconds", Double(), "As in `runs`.", null=True),
    schema="_internal",
    comment="One row for each time that a saved model was run, or a step was traced.",
)

_COUNTS = "times elements nan_count inf_count negative_inf_count zero_count minimum_count maximum_count level_count"
_FIGURES = "error cosine old_paired new_paired"

run_tensors = Table(
    "_run_tensors",
    metadata,
    text("run", "As in `_runs`."),
    text("name", "As in `ssa_values`."),
    integer("version", "As in `ssa_values`."),
    integer("event", "For a gradient, the position of its backward pass among the ops; else NULL.", null=True),
    text("dtype", "As in `run_tensors`.", null=True),
    *(column(name, ARRAY(BigInteger), "As in `run_tensors`.", null=True) for name in ("shape", "inferred_shape")),
    *(column(name, Double(), "As in `run_tensors`.", null=True) for name in ("minimum", "maximum", "mean")),
    column("norm", Double(), "As in `run_gradients`.", null=True),
    *(big(name, "As in `run_tensors`.", null=True) for name in _COUNTS.split()),
    big("first_nan_step", "When it first held NaN, on a clock that counts the tensors of its run.", null=True),
    big("first_inf_step", "When it first held an infinity, on that clock.", null=True),
    big("first_positive_inf_step", "When it first held a positive one.", null=True),
    flag("depends_on_inputs", "As in `run_tensors`.", null=True),
    schema="_internal",
    comment="The facts on each tensor and gradient of a run.",
)

run_ops = Table(
    "_run_ops",
    metadata,
    text("run", "As in `_runs`."),
    integer("block", "The position of the op's block."),
    integer("position", "The op's position in that block."),
    column("seconds", Double(), "As in `run_ops`."),
    big("macs", "As in `run_ops`.", null=True),
    text("kernel", "As in `run_ops`.", null=True),
    schema="_internal",
    comment="The time of each op of a run.",
)

comparisons = Table(
    "_comparisons",
    metadata,
    text("run", "Its id, which is the same in every database."),
    column("ran_at", DateTime(), "As in `comparisons`."),
    *(text(name, "As in `comparisons`.") for name in ("old", "new", "old_sha256", "new_sha256")),
    *(
        text(f"{side}_weights_sha256", "As in `_versions`; NULL for a live model.", null=True)
        for side in ("old", "new")
    ),
    *(flag(name, "As in `comparisons`.") for name in ("agree", "is_fed")),
    column("sizes", ARRAY(Text), "As in `comparisons`.", null=True),
    *(column(name, Double(), "As in `comparisons`.", null=True) for name in _FIGURES.split()),
    schema="_internal",
    comment="One row for each time that two models were compared.",
)

compared_tensors = Table(
    "_compared_tensors",
    metadata,
    text("run", "As in `_comparisons`."),
    integer("position", "As in `compared_tensors`."),
    *(text(name, "As in `compared_tensors`.") for name in ("old", "new", "paired_by")),
    *(text(name, "As in `compared_tensors`.", null=True) for name in ("op_type", "layer", "source", "message")),
    *(column(name, Double(), "As in `compared_tensors`.", null=True) for name in ("error", "own_error")),
    flag("is_origin", "As in `compared_tensors`."),
    schema="_internal",
    comment="The errors of each pair of tensors in a comparison.",
)
