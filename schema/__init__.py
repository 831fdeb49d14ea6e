"""The tables, as SQLAlchemy Core metadata. `migrations/` creates them, and a test holds the two equal.

Keys are declared here, but only small tables have them in the database: an index on a large one makes loading several
times slower and the file several times larger. `opgraph check` verifies their integrity with a query instead.
"""

from . import dependencies, history, runs
from ._columns import metadata
from .auditing import audit_coverage, audits, findings
from .catalog import dialects, op_catalog, op_slots
from .gradients import gradient_map_ops, gradient_map_values, gradient_maps
from .graph import (
    attribute_sets,
    blocks,
    defect_checks,
    defects,
    dimension_names,
    flows,
    implicit_uses,
    inputs,
    ops,
    outputs,
    parameters,
    ssa_values,
    uses,
)
from .shapes import inferences, op_costs, shapes, size_limits
from .statement_ir import statement_counter, statement_programs, statement_runtime_cache, statements
from .steps import event_errors, memory_versions, observed_gradients, observed_parameters
from .store import files, library, next_ids, program_properties, programs, sidecar_globals, written_files
from .weights import weight_scans, weights

__all__ = [
    "attribute_sets",
    "audit_coverage",
    "audits",
    "blocks",
    "defect_checks",
    "defects",
    "dependencies",
    "dialects",
    "dimension_names",
    "event_errors",
    "files",
    "findings",
    "flows",
    "gradient_map_ops",
    "gradient_map_values",
    "gradient_maps",
    "history",
    "implicit_uses",
    "inferences",
    "inputs",
    "library",
    "memory_versions",
    "metadata",
    "next_ids",
    "observed_gradients",
    "observed_parameters",
    "op_catalog",
    "op_costs",
    "op_slots",
    "ops",
    "outputs",
    "parameters",
    "program_properties",
    "programs",
    "runs",
    "shapes",
    "sidecar_globals",
    "size_limits",
    "ssa_values",
    "statement_counter",
    "statement_programs",
    "statement_runtime_cache",
    "statements",
    "uses",
    "weight_scans",
    "weights",
    "written_files",
]
