"""A statement program, and the methods that build one."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from types import MappingProxyType
from typing import Any, Protocol

from analyzer._capture.statements.arguments import Symbol, TensorMeta, meta_of, require_name
from analyzer._capture.statements.statement import Statement, make_statement
from analyzer._handles.program import StoredProgram
from analyzer._model.errors import OpgraphError
from analyzer._model.text import printable


class Owner(Protocol):
    """What a `StatementIR` needs from the collection that stores it."""

    def _changing(self, ir: "StatementIR") -> AbstractContextManager[None]: ...

    def _free_inputs(self, ir: "StatementIR") -> list[Symbol]: ...

    def _program_of(self, ir: "StatementIR") -> StoredProgram: ...


Keywords = Mapping[str, Any] | None


class StatementIR:
    """A named list of statements. Get one from `repo.statements`, which saves every change to it.

    The `call_` methods append a statement. Their `outputs` are symbols or names, alone or nested, and their
    `stack` is traceback lines or `file:line`, outermost first.
    """

    def __init__(self, owner: Owner, name: str) -> None:
        self._owner = owner
        self._name = require_name(name, "a statement program")
        self._inputs: list[Symbol] = []
        self._outputs: list[Symbol] = []
        self._statements: list[Statement] = []
        self._metas: dict[str, TensorMeta] = {}
        self._properties: list[tuple[str, str]] = []

    @property
    def name(self) -> str:
        return self._name

    @property
    def inputs(self) -> tuple[Symbol, ...]:
        """The declared inputs, which a `call` binds its arguments to. With none, it binds the free inputs."""
        return tuple(self._inputs)

    @inputs.setter
    def inputs(self, symbols: Iterable[Symbol | str]) -> None:
        checked = _symbols(symbols)
        with self._owner._changing(self):
            self._inputs = checked

    @property
    def outputs(self) -> tuple[Symbol, ...]:
        return tuple(self._outputs)

    @outputs.setter
    def outputs(self, symbols: Iterable[Symbol | str]) -> None:
        checked = _symbols(symbols)
        with self._owner._changing(self):
            self._outputs = checked

    @property
    def statements(self) -> tuple[Statement, ...]:
        return tuple(self._statements)

    @statements.setter
    def statements(self, statements: Iterable[Statement]) -> None:
        checked = [_statement(statement) for statement in statements]
        with self._owner._changing(self):
            self._statements = checked

    @property
    def metas(self) -> Mapping[str, TensorMeta]:
        """What is known of each symbol's tensor, as it is first read or written."""
        return MappingProxyType(self._metas)

    @property
    def program(self) -> StoredProgram:
        """The stored program, to query or slice. It is valid until this program or a callee changes."""
        return self._owner._program_of(self)

    def add_input(self, symbol: Symbol | str) -> None:
        checked = _symbols([symbol])
        with self._owner._changing(self):
            self._inputs += checked

    def add_output(self, symbol: Symbol | str) -> None:
        checked = _symbols([symbol])
        with self._owner._changing(self):
            self._outputs += checked

    def add_statement(self, statement: Statement) -> Statement:
        """Append a statement that a `call_` method made, here or in another program."""
        checked = [_statement(statement)]
        with self._owner._changing(self):
            self._statements += checked
        return statement

    def set_meta(self, symbol: Symbol | str, meta: Any) -> None:
        """Set what is known of a symbol's tensor. `meta` is a `TensorMeta` or a Paddle tensor."""
        if not all(hasattr(meta, name) for name in ("shape", "dtype", "stop_gradient")):
            raise OpgraphError(f"the metadata of {symbol} must be a TensorMeta or a Paddle tensor, not {meta!r}.")
        described = meta if isinstance(meta, TensorMeta) else meta_of(meta)
        (checked,) = _symbols([symbol])
        with self._owner._changing(self):
            self._metas[checked.name] = described

    def call_api(
        self,
        api: Callable[..., Any] | str,
        args: Sequence[Any] = (),
        kwargs: Keywords = None,
        *,
        outputs: Any = None,
        stack: Iterable[str] = (),
    ) -> Statement:
        """Append a call of a function. `api` is the function or its name."""
        return self.add_statement(make_statement("api", _function_name(api), args, kwargs, outputs, stack))

    def call_method(
        self, name: str, args: Sequence[Any], kwargs: Keywords = None, *, outputs: Any = None, stack: Iterable[str] = ()
    ) -> Statement:
        """Append a call of the tensor method `name` on `args[0]`."""
        return self.add_statement(make_statement("method", name, args, kwargs, outputs, stack))

    def call_layer(
        self,
        layer: Any,
        args: Sequence[Any] = (),
        kwargs: Keywords = None,
        *,
        outputs: Any = None,
        stack: Iterable[str] = (),
    ) -> Statement:
        """Append a call of a layer. `layer` is the layer, which is held weakly, or the name of its class."""
        if layer is None:
            raise OpgraphError("None cannot be held weakly. Pass a layer, or its name.")
        name, live = (layer, None) if isinstance(layer, str) else (type(layer).__name__, layer)
        return self.add_statement(make_statement("layer", name, args, kwargs, outputs, stack, layer=live))

    def call_program(
        self, callee: "StatementIR | str", args: Sequence[Any] = (), *, outputs: Any = None, stack: Iterable[str] = ()
    ) -> Statement:
        """Append a call of whichever program has the callee's name, now or later."""
        name = callee.name if isinstance(callee, StatementIR) else callee
        return self.add_statement(make_statement("call", name, args, None, outputs, stack))

    def analyse_inputs(self) -> list[Symbol]:
        """The symbols that are read before any statement writes them, sorted as text."""
        return self._owner._free_inputs(self)

    def graph_size(self) -> int:
        """The number of statements, with each layer counted twice, as in Paddle 2.6."""
        return len(self) + sum(statement.type == "layer" for statement in self._statements)

    def copy(self, name: str | None = None) -> "StatementIR":
        """Make a copy that shares the statements but not the lists.

        It is saved only once `repo.statements.update` takes it.
        """
        other = StatementIR(self._owner, self._name if name is None else name)
        other._inputs, other._outputs = list(self._inputs), list(self._outputs)
        other._statements, other._metas = list(self._statements), dict(self._metas)
        other._properties = list(self._properties) if other._name == self._name else []
        return other

    def __copy__(self) -> "StatementIR":
        return self.copy()

    def __deepcopy__(self, memo: object) -> "StatementIR":
        return self.copy()

    def __len__(self) -> int:
        return len(self._statements)

    def __repr__(self) -> str:
        lines = [f"{self._name}({', '.join(map(self._typed, self._inputs))}):"]
        for statement in self._statements:
            notes = ", ".join(filter(None, [*statement.contexts, statement.source]))
            lines.append(f"    {statement}{notes and '  # ' + printable(notes)}")
        lines.append(f"    return {', '.join(map(self._typed, self._outputs))}".rstrip())
        return "\n".join(lines)

    def _typed(self, symbol: Symbol) -> str:
        meta = self._metas.get(symbol.name, TensorMeta())
        type_ = (meta.dtype or "") + ("" if meta.shape is None else str(list(meta.shape)))
        return f"{symbol}: {type_}" if type_ else symbol.name


def _symbols(symbols: Iterable[Symbol | str]) -> list[Symbol]:
    listed = [symbols] if isinstance(symbols, Symbol | str) else symbols
    return [symbol if isinstance(symbol, Symbol) else Symbol(symbol) for symbol in listed]


def _statement(statement: object) -> Statement:
    if not isinstance(statement, Statement):
        raise OpgraphError(f"{statement!r} is no Statement. Make one with a `call_` method.")
    return statement


def _function_name(api: Callable[..., Any] | str) -> str:
    if isinstance(api, str):
        return api
    if not callable(api):
        raise OpgraphError(f"an api statement takes a function or its name, not {api!r}.")
    return ".".join(filter(None, [getattr(api, "__module__", None), getattr(api, "__name__", type(api).__name__)]))
