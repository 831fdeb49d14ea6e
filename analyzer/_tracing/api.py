"""Methods of Repository."""

from functools import partial
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from analyzer._repository import Repository
    from analyzer._tracing.trace import Trace
    from analyzer._tracing.tracer import Executor, Tracer


def tracer(repository: "Repository", name: str, executor: "Executor | None" = None) -> "Tracer":
    """Record ops one by one with `trace_op`, in a `with` block. It needs no framework.

    With an executor, such as `PaddleExecutor()`, each op is also run.
    """
    from analyzer._tracing.storing import store_trace
    from analyzer._tracing.tracer import Tracer, check_name

    check_name(name, "a trace")
    with repository._database.transaction():
        pass  # a database that cannot be written says so before the model runs
    return Tracer(name, partial(store_trace, repository._database, name), executor)


def trace(repository: "Repository", name: str, model: Any = None) -> "Trace":
    """Record each op that Paddle runs eagerly in a `with` block, and store them as a program at its end.

    `model` is a `paddle.nn.Layer`, which gives parameters and layers their names.
    """
    from analyzer._tracing.trace import Trace

    return Trace(tracer(repository, name), model)
