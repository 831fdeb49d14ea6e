"""Runs a tracer's ops on Paddle, and knows how Paddle's op functions take arguments and give results."""

from functools import cache
from typing import Any

from analyzer._capture.paddle.installed import require_paddle
from analyzer._model import catalog
from analyzer._model.catalog import OpInfo
from analyzer._model.errors import OpgraphError


class PaddleExecutor:
    """Runs each traced op with Paddle, on real tensors and with real gradients. Give it to `Repository.tracer`."""

    def __init__(self) -> None:
        self._paddle = require_paddle()

    def run(self, op_type: str, arguments: dict[str, Any], with_gradient: bool) -> dict[str, Any]:
        paddle = self._paddle
        if not paddle.in_dynamic_mode():
            raise OpgraphError("ops run only in Paddle's eager mode. Call `paddle.disable_static()` first.")
        info = catalog.lookup("eager", op_type)
        function, names = getattr(paddle._C_ops, op_type, None), argument_names(op_type)
        if function is None or not names:
            raise OpgraphError(f"Paddle {paddle.__version__} cannot run {op_type} eagerly.")
        slots = {slot.name: slot for slot in (*info.inputs, *info.attributes)}
        for name, value in arguments.items():
            if name not in names and value != slots[name].default:
                raise OpgraphError(f"{op_type} of Paddle {paddle.__version__} does not take {name!r}.")
        for name in names:
            is_optional = name == "place" or name.endswith("dtype") or (name in slots and slots[name].optional)
            if name not in arguments and not is_optional:
                raise OpgraphError(f"{op_type} needs a value for {name!r}.")
        try:
            with paddle.set_grad_enabled(with_gradient and paddle.is_grad_enabled()):
                returned = function(*(self._argument(name, arguments.get(name)) for name in names))
        except Exception as error:  # Paddle raises nearly every built-in type
            raise OpgraphError(f"Paddle cannot run {op_type}: {error}") from error
        return results_by_slot(info, returned)

    def fill(self, placeholder: Any, result: Any) -> None:
        placeholder.reconstruct_from_(result, False)

    def _argument(self, name: str, value: Any) -> Any:
        if name.endswith("dtype") and isinstance(value, str):
            return getattr(self._paddle, value)
        if name == "place" and not value:
            return self._paddle.framework._current_expected_place()
        return value


@cache
def argument_names(op_type: str) -> tuple[str, ...]:
    """The catalog's names for the arguments of `paddle._C_ops.<op_type>`, as the installed Paddle takes them."""
    info = catalog.lookup("eager", op_type)
    known = info.arguments or tuple(slot.name for slot in (*info.inputs, *info.attributes))
    stated = tuple(_stated_arguments().get(op_type, ()))
    if not stated or op_type in _MISSTATED:
        return known
    # Where a name has changed since this release, its place has not.
    if len(stated) == len(known):
        return tuple(name if name in known else today for name, today in zip(stated, known, strict=True))
    return stated


# Paddle's table lists a sparse op's arguments under the name of its dense namesake, and leaves out some dtypes.
_MISSTATED = frozenset({"cast", "conv3d", "empty", "empty_like", "full_like", "matmul", "slice"})


@cache
def _stated_arguments() -> dict[str, list[str]]:
    return dict(require_paddle().base.core.eager.ops.get_core_ops_args_info())


def results_by_slot(info: OpInfo, returned: Any) -> dict[str, Any]:
    """Key an op function's results by output slot. Some releases return an op's by-products, and others do not."""
    results = returned if isinstance(returned, tuple) else (returned,)
    names = [slot.name for slot in info.outputs if len(results) >= len(info.outputs) or not slot.auxiliary]
    names += [f"out_{position}" if position else "out" for position in range(len(names), len(results))]
    return dict(zip(names, results, strict=False))
