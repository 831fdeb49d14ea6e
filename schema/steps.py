"""What was seen while a trace ran. It is of the latest run, and no part of the hash. `_runs` has every run."""

from sqlalchemy import Double, Table

from ._columns import column, flag, integer, metadata, program_id, reference, text

event_errors = Table(
    "event_errors",
    metadata,
    program_id(),
    reference("op_id", "ops.op_id", "The `backward` or `grad` op."),
    text("error", "The framework's message, in one line."),
    comment="The backward passes of traces that raised. All others succeeded.",
)

observed_gradients = Table(
    "observed_gradients",
    metadata,
    program_id(),
    reference("op_id", "ops.op_id", "A `backward` op, or an `optimizer_step`."),
    reference("value_id", "ssa_values.value_id", "A parameter, or another tensor that collects a gradient."),
    flag("has_gradient", "Whether this backward pass gave it one, or this optimizer found one."),
    column(
        "gradient_norm",
        Double(),
        "The L2 norm of its `.grad` after a pass that gave it one: 0 if all zero, and not finite if an element is not.",
        null=True,
    ),
    flag("was_clear", "Whether its `.grad` was empty or zero before a pass that follows an optimizer step.", null=True),
    flag("is_changed", "Whether the optimizer changed it.", null=True),
    comment="What each backward pass and optimizer step did to each tensor that collects gradients.",
)

observed_parameters = Table(
    "observed_parameters",
    metadata,
    program_id(),
    reference("value_id", "ssa_values.value_id", "As in `parameters`."),
    flag(
        "is_owned", "Whether the traced model lists it; NULL without a model, or if it is read outside it.", null=True
    ),
    flag("is_held", "Whether any optimizer holds it, stepped or not; NULL if that did not matter.", null=True),
    flag("in_eval", "Whether its layer ran in evaluation mode. False for statistics that no mode decides about."),
    comment="How each parameter of a trace stood to the model and the optimizers.",
)

memory_versions = Table(
    "memory_versions",
    metadata,
    program_id(),
    reference("value_id", "ssa_values.value_id", "A value, or a view of one."),
    reference("memory_id", "ssa_values.value_id", "The first value in the same memory."),
    integer("write_count", "The writes to that memory that the framework had counted by then."),
    comment="The values of traces whose memory was written in place. A backward pass compares these counts.",
)
