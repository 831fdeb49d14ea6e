"""What a statement does, as far as its name tells: its kind, its effect, and the arguments that it writes."""

import re
from functools import cache
from typing import Any

from analyzer._capture.statements.arguments import Symbol, symbols_in
from analyzer._capture.statements.statement import Statement
from analyzer._model import catalog
from analyzer._model.catalog import OpInfo

# Python's names for what the catalog calls otherwise, after `_spelling`.
_KINDS = {
    "sub": "subtract", "mul": "multiply", "truediv": "divide", "div": "divide", "floordiv": "floor_divide",
    "mod": "remainder", "lt": "less_than", "le": "less_equal", "gt": "greater_than", "ge": "greater_equal",
    "eq": "equal", "ne": "not_equal", "astype": "cast", "setitem": "set_value", "rand": "uniform",
    "randn": "gaussian", "normal": "gaussian", "standardnormal": "gaussian", "dropout2d": "dropout",
    "dropout3d": "dropout", "alphadropout": "dropout", "batchnorm1d": "batch_norm", "batchnorm2d": "batch_norm",
    "batchnorm3d": "batch_norm", "maxpool2d": "pool2d", "avgpool2d": "pool2d", "adaptiveavgpool2d": "pool2d",
}  # fmt: skip
_REFLECTED = re.compile(r"__r(add|sub|mul|truediv|floordiv|mod|pow|matmul)__")

# The places and keywords of the arguments that a function writes, where no trailing underscore says so.
_WRITES = {
    "setitem": [(0, "x")],
    "__setitem__": [(0, "x")],
    "set_value": [(0, "x")],
    "increment": [(0, "x")],
    "assign": [(1, "output")],
    "array_write": [(2, "array")],
    "batch_norm": [(1, "running_mean"), (2, "running_var")],
}
_BATCH_NORM_TRAINING = (5, "training")


def op_info(statement: Statement) -> OpInfo:
    """Look up a statement's kind and effect in the catalog, by its name.

    A statement that the catalog does not know is taken to be a pure function of its arguments, as SOT takes it.
    """
    name = statement.name
    if statement.type == "call":
        return OpInfo(name, "call", "call")
    if statement.type == "ast":
        return OpInfo(name, name, "unknown", "unknown")
    short = _REFLECTED.sub(r"\1", name.rpartition(".")[2])
    spelling = _spelling(short)
    known = _known_ops().get(_spelling(_KINDS.get(spelling, spelling)))
    if known is None:
        return OpInfo(name, short.strip("_").lower() or name, effect="io" if ".distributed." in name else None)
    is_inert = known.effect == "random" and statement._facts.training is False
    return OpInfo(name, known.kind, effect=None if is_inert else known.effect)


def written_symbols(statement: Statement) -> list[Symbol]:
    """The arguments that a statement changes in place."""
    if statement.type not in ("api", "method"):
        return []
    short = re.sub(r"^_(?!_)", "", statement.name.rpartition(".")[2])  # Paddle 3 names `paddle.exp` `_exp`
    if short == "batch_norm" and not _argument(statement, *_BATCH_NORM_TRAINING):
        return []
    places = [(0, "x")] if short.endswith("_") and not short.endswith("__") else _WRITES.get(short, [])
    written = [*(_argument(statement, *place) for place in places), statement.kwargs.get("out")]
    return list(dict.fromkeys(symbols_in(written)))


def _argument(statement: Statement, index: int, keyword: str) -> Any:
    return statement.args[index] if index < len(statement.args) else statement.kwargs.get(keyword)


def _spelling(name: str) -> str:
    """Normalise a name for look-up, so that `LayerNorm` matches `layer_norm`, and `__add__` and `add_` match `add`."""
    return name.replace("_", "").lower()


@cache
def _known_ops() -> dict[str, OpInfo]:
    """The eager catalog, by normalised name.

    An in-place op's effect is the write, which `written_symbols` finds, so the plain op wins.
    """
    infos = sorted(catalog.load("eager").values(), key=lambda info: not info.op_type.endswith("_"))
    return {_spelling(info.op_type): info for info in infos}
