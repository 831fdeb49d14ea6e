"""Turns a statement program into the rows of a graph. A callee becomes the body of the op that calls it."""

from dataclasses import dataclass, field
from typing import Any

from analyzer._capture.statements import statement_effects
from analyzer._capture.statements.arguments import Symbol, TensorMeta, symbols_in
from analyzer._capture.statements.calls import Callee, Linker, unbound_symbols
from analyzer._capture.statements.ir import StatementIR
from analyzer._capture.statements.statement import Statement
from analyzer._model.builder import GraphBuilder, Variable
from analyzer._model.catalog import OpInfo
from analyzer._model.rows import Attribute, Graph, Input, Op, Output, Parameter, Property, Value, ValueType
from analyzer._model.text import storable

FORMAT = "statements"
UNRESOLVED_CALL = "unresolved_call"

_UNKNOWN = TensorMeta()


@dataclass
class _Scope:
    """The symbols of one run of a program."""

    ir: StatementIR
    prefix: str
    callers: list[str]  # the names on the call stack, this program's last
    variables: dict[Symbol, Variable] = field(default_factory=dict)
    given: set[Variable] = field(default_factory=set)  # the memory of these belongs to whoever runs the program

    def meta(self, symbol: Symbol) -> TensorMeta:
        """A symbol's metadata. It describes only the first mention, so it is unknown once the symbol is bound."""
        return _UNKNOWN if symbol in self.variables else self.ir._metas.get(symbol.name, _UNKNOWN)


class Lowering:
    """Converts a statement program, with all that it calls, into a graph.

    `graph` is the result, and `programs` are those that went into it, by name.
    """

    def __init__(self, ir: StatementIR, linker: Linker) -> None:
        self._linker = linker
        self._builder = GraphBuilder(FORMAT, FORMAT)
        self._weights: dict[str, Variable] = {}
        self._free_variables: dict[str, Variable] = {}
        self._fed: set[Variable] = set()
        self.graph: Graph = self._builder.graph
        self.programs = {ir.name: ir}

        scope = _Scope(ir, "", [ir.name])
        for symbol in (*ir._inputs, *unbound_symbols(ir)):
            self._variable(scope, symbol)
        self._run(scope)
        for position, symbol in enumerate(ir._outputs):
            self.graph.outputs.append(Output(position, symbol.name, self._read(scope, symbol).value_id))
        self.graph.program_properties += [Property(*pair) for pair in ir._properties]

    def _run(self, scope: _Scope) -> None:
        """Add the ops for all of a scope's statements."""
        statements = scope.ir._statements
        last_mention = {s: index for index, statement in enumerate(statements) for s in statement.reads}
        last_mention |= dict.fromkeys(scope.ir._outputs, len(statements))
        for index, statement in enumerate(statements):
            if statement.type == "call":
                self._call(scope, statement)
            else:
                self._compute(scope, statement, statement_effects.op_info(statement))
            # A chain of in-place calls shares one memory, and each write would renew every name in it.
            for symbol in (*statement.reads, *statement.writes):
                if last_mention.get(symbol, -1) <= index and scope.variables[symbol] not in scope.given:
                    _stop_sharing(scope.variables[symbol])

    def _compute(self, scope: _Scope, statement: Statement, info: OpInfo) -> None:
        """Add a statement as one op without a body, with its results, its writes in place and its layer's weights."""
        builder = self._builder
        op = self._op(scope, statement, info, is_forwarded=False)
        targets = {symbol: scope.variables[symbol] for symbol in statement_effects.written_symbols(statement)}
        for position, symbol in enumerate(statement.writes):
            if symbol in targets:
                self._overwrite(op, targets.pop(symbol), position)
            else:
                value = self._value(scope.prefix + symbol.name, "result", op, scope.meta(symbol), position)
                self._define(scope, symbol, value)
        for target in targets.values():
            self._overwrite(op, target)
        if len(targets) == 1 and statement.writes:
            builder.share(targets.popitem()[1], scope.variables[statement.writes[0]])
        for meta, is_updated in statement._facts.weights:
            weight = self._weight(meta.parameter or "", meta)
            builder.implicit_use(op, weight.value, "weight")
            if is_updated:
                self._overwrite(op, weight)

    def _call(self, scope: _Scope, statement: Statement) -> None:
        """Add a `call` statement. One that cannot be resolved becomes an unknown op, and the reason is recorded."""
        callee = self._linker.resolve(statement, scope.callers, len(self.graph.ops))
        if isinstance(callee, Callee):
            self._expand(scope, statement, callee)
            return
        problem = f"the call of {statement.name!r} in {scope.ir.name!r} {callee}."
        self.graph.program_properties.append(Property(UNRESOLVED_CALL, problem))
        self._compute(scope, statement, OpInfo(statement.name, "call", "unknown", "unknown"))

    def _expand(self, scope: _Scope, statement: Statement, callee: Callee) -> None:
        """Add a call as an op whose body is a copy of the callee."""
        builder = self._builder
        op = self._op(scope, statement, statement_effects.op_info(statement), is_forwarded=True)
        self.programs[callee.ir.name] = callee.ir
        inner = _Scope(callee.ir, f"{callee.ir.name}/", [*scope.callers, callee.ir.name])
        with builder.body(op, 0) as body:
            for position, (symbol, argument) in enumerate(zip(callee.parameters, statement.args, strict=True)):
                value = self._value(inner.prefix + symbol.name, "argument", None, inner.meta(symbol), position)
                variable = self._define(inner, symbol, value)
                inner.given.add(variable)
                for passed in symbols_in(argument):
                    builder.flow(value, self._read(scope, passed), "enter")
                    builder.share(scope.variables[passed], variable)
            self._run(inner)
            returned = [self._variable(inner, symbol) for symbol in callee.ir._outputs]
            yielded = [variable.value for variable in returned]
        builder.merge_branches(op, [body], exhaustive=True)
        for position, symbol in enumerate(statement.writes):
            value = self._value(scope.prefix + symbol.name, "merge", op, scope.meta(symbol), position)
            source = yielded[position]
            builder.flow(value, source, "yield")
            if source and value.type == ValueType("tensor"):
                value = self.graph.ssa_values.update(value.value_id, type=source.type)
            builder.share(returned[position], self._define(scope, symbol, value))
        for variable in (*inner.given, *inner.variables.values()):
            if not body.is_outer(variable):
                _stop_sharing(variable)

    def _op(self, scope: _Scope, statement: Statement, info: OpInfo, is_forwarded: bool) -> Op:
        """Add a statement's op, with its symbols as operands and its other arguments as attributes."""
        arguments = [*((str(i), value) for i, value in enumerate(statement.args)), *statement.kwargs.items()]
        facts = statement._facts
        attributes = [Attribute.of(k, type(v).__name__, _plain(v)) for k, v in arguments if not isinstance(v, Symbol)]
        attributes += [Attribute.of(context, "context", True) for context in statement.contexts]
        if facts.training is not None and "training" not in statement.kwargs:
            attributes.append(Attribute.of("training", "bool", facts.training))
        op = self._builder.op(info, tuple(attributes), facts.name and f"/{facts.name}/", statement.source)
        operands = [(slot, *found) for slot, value in arguments for found in enumerate(symbols_in(value))]
        for position, (slot, index, symbol) in enumerate(operands):
            self._builder.use(op, self._read(scope, symbol), slot, index, position, is_forwarded)
        return op

    def _value(self, name: str, origin: str, op: Op | None, meta: TensorMeta, position: int | None = None) -> Value:
        type_ = ValueType("tensor", meta.dtype, meta.shape)
        return self._builder.value(name, origin, op.op_id if op else None, type_, meta.stop_gradient, position=position)

    def _define(self, scope: _Scope, symbol: Symbol, value: Value) -> Variable:
        """Bind a symbol to a new variable. Assigning to a name leaves the tensor that had it as it was."""
        old = scope.variables.get(symbol)
        if old and old not in scope.given:
            _stop_sharing(old)
        variable = scope.variables[symbol] = Variable(value.block_id, value)
        return variable

    def _overwrite(self, op: Op, variable: Variable, position: int | None = None) -> None:
        """Add an in-place write to a variable. If its memory comes from outside, the op changes state."""
        assert variable.value is not None
        value = self._builder.next_version(variable.value, "result", op.op_id)
        value = self.graph.ssa_values.update(value.value_id, position=position, stop_gradient=None)
        self._builder.write(variable, value)
        if not self._fed.isdisjoint(variable.sharers or [variable]):
            self._builder.changes_state(op)

    def _read(self, scope: _Scope, symbol: Symbol) -> Value:
        value = self._variable(scope, symbol).value
        assert value is not None
        return value

    def _variable(self, scope: _Scope, symbol: Symbol) -> Variable:
        """The variable of a symbol. One that nothing has written becomes an input or a weight.

        As in Paddle, a callee does not see its caller's symbols.
        """
        if symbol not in scope.variables:
            name, meta = scope.prefix + symbol.name, scope.meta(symbol)
            if meta.parameter:
                variable = self._weight(name, meta)
            elif name in self._free_variables:
                variable = self._free_variables[name]
            else:
                value = self._initial(name, meta)
                variable = self._free_variables[name] = self._outside(value)
                self.graph.inputs.append(Input(len(self.graph.inputs), name, value.value_id))
            scope.variables[symbol] = variable
            scope.given.add(variable)
        return scope.variables[symbol]

    def _weight(self, name: str, meta: TensorMeta) -> Variable:
        assert meta.parameter
        if meta.parameter not in self._weights:
            value = self.graph.ssa_values.update(self._initial(name, meta).value_id, persistable=True)
            trainable = None if meta.stop_gradient is None else not meta.stop_gradient
            self.graph.parameters.append(Parameter(meta.parameter, value.value_id, trainable or None, trainable))
            self._weights[meta.parameter] = self._outside(value)
        return self._weights[meta.parameter]

    def _initial(self, name: str, meta: TensorMeta) -> Value:
        return self.graph.ssa_values.update(self._value(name, "initial", None, meta).value_id, block_id=0)

    def _outside(self, value: Value) -> Variable:
        """Make the variable for an input or a weight, whose memory outlives the run."""
        variable = Variable(0, value)
        self._fed.add(variable)
        return variable


def _stop_sharing(variable: Variable) -> None:
    if variable.sharers:
        variable.sharers.remove(variable)
        variable.sharers = None


def _plain(value: Any) -> Any:
    """Convert an argument to JSON data for an attribute.

    Symbols become a placeholder: they are operands, and their names would make equal programs differ.
    """
    if isinstance(value, Symbol):
        return "<tensor>"
    if isinstance(value, slice):
        return _plain({"start": value.start, "stop": value.stop, "step": value.step})
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {_plain(str(key)): _plain(item) for key, item in value.items()}
    if value is None or isinstance(value, int | float):
        return value
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    return storable(value)
