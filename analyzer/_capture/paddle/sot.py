"""Watches Paddle's symbolic opcode translator (SOT). All that depends on its internals is here."""

import dataclasses
import os
import re
import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from types import CodeType
from typing import Any
from unittest.mock import patch

from analyzer._capture.paddle.installed import release, require_paddle
from analyzer._capture.statements.arguments import Symbol, TensorMeta, meta_of, without_addresses
from analyzer._capture.statements.capture import Break, Capture
from analyzer._capture.statements.ir import StatementIR
from analyzer._capture.statements.statement import make_statement
from analyzer._model.errors import OpgraphError
from analyzer._model.text import storable

# The methods of OpcodeExecutor that end a subgraph early, in Paddle 2 and 3.
_BREAKS = {
    "_break_graph_in_jump": "branch",
    "_break_graph_when_if": "branch",
    "_break_graph_in_call": "call",
    "_break_graph_when_call": "call",
    "_break_graph_in_for_loop": "loop",
    "_break_graph_when_for_loop": "loop",
}
_REASONS = {"branch": "the condition is a tensor", "call": "it cannot be simulated", "loop": "it cannot be unrolled"}
_CONTEXTS = {"NoGradContext": "no_grad"}
_RESUMED = re.compile(r"(?:\$resume_\d+@)+(.*?)(?:_[0-9a-f]{5})*$")
_THRESHOLD = "MIN_GRAPH_SIZE"


@contextmanager
def watch(capture: Capture, min_graph_size: int | None) -> Iterator[None]:
    """Tell `capture` what SOT translates and runs, and then leave Paddle as it was."""
    if min_graph_size is not None and (type(min_graph_size) is not int or min_graph_size < 0):
        raise OpgraphError(f"min_graph_size must be None or a whole number from 0, not {min_graph_size!r}.")
    watcher = _Watcher(require_paddle(), capture)
    with ExitStack() as undo:
        if min_graph_size is not None:
            undo.callback(_set_threshold, os.environ.get(_THRESHOLD))
            _set_threshold(str(min_graph_size))
        watcher.install(undo)
        yield


class _Watcher:
    """Patches SOT's internals to report its subgraphs and graph breaks to a `Capture`.

    Each hook takes the method that it wraps as `original`.
    """

    def __init__(self, paddle: Any, capture: Capture) -> None:
        self._paddle = paddle
        self._capture = capture
        self._is_paddle3 = release(paddle) >= (3,)
        self._paddle_folder = f"{Path(paddle.__file__).parent}{os.sep}"
        self._ir = _sot("symbolic.statement_ir")
        self._executor = _sot("opcode_translator.executor.opcode_executor").OpcodeExecutor
        self._stacks: weakref.WeakKeyDictionary[Any, list[str]] = weakref.WeakKeyDictionary()
        self._metas: dict[str, TensorMeta] = {}
        self._resumed_at: dict[CodeType, int] = {}

    def install(self, undo: ExitStack) -> None:
        """Patch the hooks in, and register their removal with `undo`."""

        def wrap(owner: type, name: str, hook: Callable[..., Any]) -> None:
            original = getattr(owner, name)
            # Otherwise SOT would translate the hook as if it were the user's code.
            undo.enter_context(patch.object(owner, name, _sot("utils").no_eval_frame(partial(hook, original))))

        # Stacks, metadata and breaks exist only while Paddle translates, so it must not reuse earlier translations.
        translations = _sot("opcode_translator.executor.executor_cache").OpcodeExecutorCache()
        for name in vars(translations).keys() & {"cache", "code_symbolic_inputs"}:
            undo.enter_context(patch.object(translations, name, {}))
        wrap(_sot("symbolic.compile_cache").FallbackWrapper, "__call__", self._run)
        wrap(self._ir.StatementIR, "add_statement", self._add_statement)
        wrap(self._executor, "transform", self._transform)
        for name in vars(self._executor).keys() & _BREAKS.keys():
            wrap(self._executor, name, partial(self._break, _BREAKS[name]))
        if self._is_paddle3:
            for name in ("lookup", "generate"):
                wrap(_sot("opcode_translator.executor.pycode_generator").ResumeFunctionCreator, name, self._resume)
        for variable in vars(_sot("opcode_translator.executor.variables.basic")).values():
            if isinstance(variable, type) and "get_symbol" in vars(variable):
                wrap(variable, "get_symbol", self._get_symbol)

    def _run(self, original: Any, wrapper: Any, inputs: Any) -> Any:
        """Run a compiled subgraph, and report the run."""
        outputs = original(wrapper, inputs)
        self._capture.ran(wrapper.SIR.name, partial(self._describe, wrapper.SIR), inputs, outputs)
        return outputs

    def _add_statement(self, original: Any, sir: Any, statement: Any) -> None:
        """Note the user's call stack for a new statement.

        Paddle fills `stmt_stack` only when it logs, and then with one frame.
        """
        frames = [self._place(executor) for executor in self._executor.call_stack]
        self._stacks[statement] = [
            f'File "{code.co_filename}", line {line}, in {_function_name(code)}'
            for code, line in frames
            if not code.co_filename.startswith(self._paddle_folder)
        ]
        original(sir, statement)

    def _get_symbol(self, original: Any, variable: Any) -> Any:
        """Note a variable's tensor metadata the first time that SOT asks for its symbol."""
        meta = variable.meta.meta if hasattr(variable.meta, "is_null") else variable.meta
        if meta is not None and variable.var_name not in self._metas:
            self._metas[variable.var_name] = meta_of(meta)
        return original(variable)

    def _break(self, kind: str, original: Any, executor: Any, *args: Any, **kwargs: Any) -> Any:
        """Report a graph break, with its line, its reason and the subgraph that it ends."""
        error = sys.exception()  # Paddle breaks at a call or a loop while it handles the error that says why
        is_cause = kind != "branch" and isinstance(error, _sot("utils").BreakGraphError)
        reason = _one_line(error) if is_cause else ""
        source = self._source(executor)
        result = original(executor, *args, **kwargs)
        graph = executor._graph
        sir = graph.sir_builder.current_sir if self._is_paddle3 else graph.sir_ctx.TOS
        self._capture.breaks.append(Break(kind, source, reason or _REASONS[kind], sir.name))
        return result

    def _resume(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        """Note the line at which a function resumes after a break.

        Paddle 3 gives the rest of the line that broke the number of the function's first line.
        """
        function = original(*args, **kwargs)
        if function is not None:
            self._resumed_at[function.__code__] = self._place(self._executor.call_stack[0])[1]
        return function

    def _transform(self, original: Any, executor: Any, *args: Any) -> Any:
        """Translate a function, and report a `fallback` break if SOT gives up on it."""
        try:
            return original(executor, *args)
        except _sot("utils").FallbackError as error:
            self._capture.breaks.append(Break("fallback", self._source(executor), _one_line(error), None))
            raise

    def _place(self, executor: Any) -> tuple[CodeType, int]:
        """The code object and the line that an executor is at.

        Paddle's own `_current_line` is stale where a function resumes after a break.
        """
        if self._is_paddle3:
            code, following = executor.vframe.code, executor.vframe.lasti
        else:
            code, following = executor._code, executor._lasti
        lines = (executor._instructions[index].starts_line for index in reversed(range(following)))
        line = next(filter(None, lines), code.co_firstlineno)
        return code, self._resumed_at.get(code, line) if line == code.co_firstlineno else line

    def _source(self, executor: Any) -> str:
        code, line = self._place(executor)
        return storable(f"{code.co_filename}:{line}")

    def _describe(self, sir: Any, ir: StatementIR) -> None:
        """Fill `ir` with the inputs, outputs, statements and tensor metadata of Paddle's subgraph `sir`."""
        ir.inputs, ir.outputs = self._translate(sir.inputs), self._translate(sir.outputs)
        for statement in sir.statements:
            layer = statement.layer() if statement.type == "layer" else None
            name = self._public_name(statement) if layer is None else type(layer).__name__
            args, kwargs = self._translate(statement.inputs)
            contexts = [type(context).__name__ for context in getattr(statement, "contexts", ())]
            ir.add_statement(
                make_statement(
                    statement.type.lower(), name, args, kwargs, self._translate(statement.outputs),
                    self._stacks.get(statement, ()), [_CONTEXTS.get(context, context) for context in contexts], layer,
                )
            )  # fmt: skip
        for statement in ir.statements:
            for symbol in (*statement.reads, *statement.writes):
                if symbol.name in self._metas:
                    ir.set_meta(symbol, self._metas[symbol.name])

    def _public_name(self, statement: Any) -> str:
        """The name by which users know a statement's function.

        Paddle 3 names `paddle.exp` after the private `_exp` of a generated module.
        """
        name: str = statement.name
        _, is_private, short = name.rpartition("._")
        is_alias = is_private and statement.type == "api" and getattr(self._paddle, short, None) is statement.api
        return f"paddle.{short}" if is_alias else name

    def _translate(self, value: Any) -> Any:
        """Copy a nested structure, with our symbols in place of Paddle's."""
        if isinstance(value, self._ir.Symbol):
            return Symbol(value.name)
        if isinstance(value, list | tuple):
            return (list if isinstance(value, list) else tuple)(map(self._translate, value))
        if isinstance(value, dict):
            return {key: self._translate(item) for key, item in value.items()}
        if isinstance(value, slice):
            return slice(*self._translate((value.start, value.stop, value.step)))
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            return {field.name: self._translate(getattr(value, field.name)) for field in dataclasses.fields(value)}
        return value


def _sot(module: str) -> Any:
    return import_module(f"paddle.jit.sot.{module}")


def _function_name(code: CodeType) -> str:
    """The name of the user's function that a code object comes from.

    The rest of `forward` after a break is a function with a name like `$resume_0@forward_8b59f`.
    """
    return _RESUMED.sub(r"\1", code.co_name)


def _set_threshold(value: str | None) -> None:
    if value is None:
        os.environ.pop(_THRESHOLD, None)
    else:
        os.environ[_THRESHOLD] = value


def _one_line(error: BaseException | None) -> str:
    return storable(without_addresses(" ".join(str(error).split())))
