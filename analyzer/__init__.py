"""opgraph: saved deep-learning programs as DuckDB tables, analysed with recursive SQL.

The public Python API is the names in `__all__`, with their members that do not start with an underscore.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from analyzer._drawing.drawing import Drawing
    from analyzer._drawing.report import Report
    from analyzer._errors import (
        DatabaseError,
        NotFound,
        OpgraphError,
        ReadOnlyError,
        StaleWarning,
        UnreadableFile,
        UnreadableWarning,
    )
    from analyzer._gradient_maps.gradient_map import GradientMap
    from analyzer._gradient_maps.saved import GradientMaps
    from analyzer._gradients.prediction import Gradients
    from analyzer._handles import Block, Op, Value
    from analyzer._program import Program
    from analyzer._prune.saving import SavedModel
    from analyzer._prune.slice import Slice
    from analyzer._repository import Repository
    from analyzer._scale.shards import ShardedRepository
    from analyzer._sharding.draft import Draft
    from analyzer._statements.arguments import Opaque, Symbol, TensorMeta
    from analyzer._statements.ir import StatementIR
    from analyzer._statements.named import NamedPrograms
    from analyzer._statements.runtime_cache import RuntimeCache
    from analyzer._statements.statement import Statement
    from analyzer._store.database import Rows
    from analyzer._tracing.paddle_executor import PaddleExecutor
    from analyzer._tracing.trace import Trace
    from analyzer._tracing.tracer import Executor, Tracer

# Imported on first use, so that `opgraph --help` and worker processes do not load DuckDB.
_HOMES = {
    "_drawing.drawing": ("Drawing",),
    "_drawing.report": ("Report",),
    "_errors": (
        "DatabaseError",
        "NotFound",
        "OpgraphError",
        "ReadOnlyError",
        "StaleWarning",
        "UnreadableFile",
        "UnreadableWarning",
    ),
    "_gradient_maps.gradient_map": ("GradientMap",),
    "_gradient_maps.saved": ("GradientMaps",),
    "_gradients.prediction": ("Gradients",),
    "_handles": ("Block", "Op", "Value"),
    "_program": ("Program",),
    "_prune.saving": ("SavedModel",),
    "_prune.slice": ("Slice",),
    "_repository": ("Repository",),
    "_scale.shards": ("ShardedRepository",),
    "_sharding.draft": ("Draft",),
    "_statements.arguments": ("Opaque", "Symbol", "TensorMeta"),
    "_statements.ir": ("StatementIR",),
    "_statements.named": ("NamedPrograms",),
    "_statements.runtime_cache": ("RuntimeCache",),
    "_statements.statement": ("Statement",),
    "_store.database": ("Rows",),
    "_tracing.paddle_executor": ("PaddleExecutor",),
    "_tracing.trace": ("Trace",),
    "_tracing.tracer": ("Executor", "Tracer"),
}

__all__ = [
    "Block",
    "DatabaseError",
    "Draft",
    "Drawing",
    "Executor",
    "GradientMap",
    "GradientMaps",
    "Gradients",
    "NamedPrograms",
    "NotFound",
    "Op",
    "Opaque",
    "OpgraphError",
    "PaddleExecutor",
    "Program",
    "ReadOnlyError",
    "Report",
    "Repository",
    "Rows",
    "RuntimeCache",
    "SavedModel",
    "ShardedRepository",
    "Slice",
    "StaleWarning",
    "Statement",
    "StatementIR",
    "Symbol",
    "TensorMeta",
    "Trace",
    "Tracer",
    "UnreadableFile",
    "UnreadableWarning",
    "Value",
]


def __getattr__(name: str) -> object:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
