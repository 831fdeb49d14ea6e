"""Statement programs as they were written, and their runtime cache. Their graphs are in the usual tables."""

from sqlalchemy import ARRAY, Table, Text

from ._columns import big, column, integer, metadata, program_id, text

statement_programs = Table(
    "_statement_programs",
    metadata,
    program_id(),
    text("name", "What `repo.statements` and `call` statements know it by."),
    column("inputs", ARRAY(Text()), "The declared input symbols."),
    column("outputs", ARRAY(Text()), "The returned symbols."),
    text("metas", "JSON text: what is known of each symbol's tensor."),
    schema="_internal",
    comment="One row for each statement program. Read it through the `statement_programs` view.",
)

statements = Table(
    "_statements",
    metadata,
    program_id(),
    integer("position", "Place in the program, from 0; that of its op in the root block."),
    text("type", "`api`, `method`, `layer`, `call` or `ast`."),
    text("name", "The function, method, layer class or program that it calls."),
    text("args", "JSON text."),
    text("kwargs", "JSON text."),
    text("outputs", "JSON text."),
    column("reads", ARRAY(Text()), "The symbols in `args` and `kwargs`."),
    column("writes", ARRAY(Text()), "The symbols in `outputs`."),
    column("stack", ARRAY(Text()), "Source frames, outermost first."),
    column("contexts", ARRAY(Text()), "What it runs under, such as `no_grad`."),
    text("layer", "JSON text: the layer's name, mode and weights.", null=True),
    schema="_internal",
    comment="The statements of each program, without those of its callees. Read it through the `statements` view.",
)

statement_counter = Table(
    "_statement_counter",
    metadata,
    big("next_number", "The n of the next generated name, `SIR_n`."),
    schema="_internal",
    comment="At most one row.",
)

statement_runtime_cache = Table(
    "statement_runtime_cache",
    metadata,
    text("name", "The name of a statement program, which need not exist.", key=True),
    text("origin_inputs", "JSON text; NULL if never set.", null=True),
    text("origin_outputs", "JSON text; NULL if never set.", null=True),
    text("free_vars", "JSON text; NULL if never set.", null=True),
    comment="What `repo.statements.runtime_cache` holds. An entry outlives the program of its name.",
)
