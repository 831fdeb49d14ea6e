"""The names of the tables that hold the graphs of earlier versions."""

# The tables whose rows move to a twin, `_kept_NAME`, when no file holds their program any more. A program's attribute
# sets stay where they are, since nothing reaches them but through its ops.
KEPT_PREFIX = "_kept_"
KEPT_TABLES = (
    "programs", "program_properties", "blocks", "ops", "ssa_values", "uses", "implicit_uses", "flows", "inputs",
    "outputs", "parameters", "dimension_names", "defects",
)  # fmt: skip
