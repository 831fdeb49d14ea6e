"""A tracer that needs no framework installed: it is told each op, and runs it if it has an executor."""

from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any, Protocol, Self, TypeVar

from analyzer._capture.recording.calls import Call, Slots, Symbol, listed, symbolic_results
from analyzer._capture.recording.events import Observations
from analyzer._capture.recording.framework import LiveFramework
from analyzer._capture.recording.recorder import Recorder
from analyzer._capture.recording.spellings import Spelling, check_operands, in_place_variant
from analyzer._handles.program import StoredProgram
from analyzer._model import catalog
from analyzer._model.errors import NotFound, OpgraphError, close_matches
from analyzer._model.rows import Graph

T = TypeVar("T")
Store = Callable[[Graph, Observations], StoredProgram]


class Executor(Protocol):
    """Runs ops for a `Tracer`. Its tensors have `shape`, `dtype` and `stop_gradient`, and can be held weakly."""

    def run(self, op_type: str, arguments: dict[str, Any], with_gradient: bool) -> dict[str, Any]:
        """Run an op, all in today's names, and give a tensor or a list for each output slot."""

    def fill(self, placeholder: Any, result: Any) -> None:
        """Make the tensor that a caller gave for an output become the result."""


class Tracer:
    """Builds a program from the ops that it is told of with `trace_op`, and runs them if it has an executor.

    Get one from `Repository.tracer`, and use it in a `with` block, at whose end the program is stored. A value is given
    by its name. With an executor it can also be a tensor.
    """

    def __init__(self, name: str, framework: LiveFramework, store: Store, executor: Executor | None = None) -> None:
        self._framework = framework
        self._name = name
        self._store = store
        self._executor = executor
        self._open_recorder: Recorder | None = framework.new_recorder()
        self._named: dict[str, Any] = {}
        self._program: StoredProgram | None = None
        self._is_training = True

    def __enter__(self) -> Self:
        self._recorder  # noqa: B018 (raises if it has ended)
        return self

    def __exit__(self, error_type: type[BaseException] | None, *details: object) -> None:
        self._end({} if error_type is None else None)

    def _end(self, observations: Observations | None) -> None:
        """End the trace and store it. If `observations` is None, nothing is stored."""
        recorder, self._open_recorder = self._recorder, None
        self._named.clear()
        if observations is not None:
            self._program = self._store(recorder.finish(), observations)

    @property
    def program(self) -> StoredProgram:
        """The stored program, once the `with` block has ended."""
        if self._program is None:
            raise OpgraphError(
                f"the trace {self._name!r} is not stored: its `with` block is running, or was broken off."
            )
        return self._program

    def train_mode(self) -> None:
        """Let later ops take part in gradients. A tracer starts in this mode."""
        self._is_training = True

    def eval_mode(self) -> None:
        """Keep later ops out of gradients."""
        self._is_training = False

    def input(
        self, value: T, name: str | None = None, *, dtype: str | None = None, shape: Sequence[int] | None = None
    ) -> T:
        """Declare what a caller feeds: a name, with its `dtype` and `shape` if known, or a tensor and its name."""
        tensor, name = self._declare(value, name, Symbol(True, dtype, shape))
        self._recorder.declare_input(tensor, name)
        return value

    def parameter(
        self,
        value: T,
        name: str | None = None,
        *,
        dtype: str | None = None,
        shape: Sequence[int] | None = None,
        trainable: bool = True,
    ) -> T:
        """Declare a weight, as `input` does. A tensor that has `stop_gradient` set is not trainable."""
        tensor, name = self._declare(value, name, Symbol(not trainable, dtype, shape))
        self._recorder.declare_parameter(tensor, name, trainable and not getattr(tensor, "stop_gradient", False))
        return value

    def output(self, value: T, name: str | None = None) -> T:
        """Declare a result, such as the loss, as the value is now."""
        recorder = self._here()
        if name is None:
            name = value if isinstance(value, str) else f"output_{len(recorder.graph.outputs)}"
        check_name(name, "an output")
        if any(output.name == name for output in recorder.graph.outputs):
            raise OpgraphError(f"the trace {self._name!r} has an output named {name!r} already. Give another name.")
        recorder.declare_output(self._tensor(value), name)
        return value

    def trace_op(
        self,
        type: str,
        inputs: Mapping[str, Any] | None,
        outputs: Mapping[str, Any] | None,
        attrs: Mapping[str, Any] | None = None,
        stop_gradient: bool = False,
        inplace_map: Mapping[str, str] | None = None,
    ) -> dict[str, Any]:
        """Record an op, by its legacy names or today's, and run it if there is an executor.

        A slot takes one value, a list or None. An output is a new name, or an empty tensor to fill. `inplace_map`
        leads from an input slot to the output slot that overwrites it. With `stop_gradient`, the op takes no part
        in gradients. Gives what each output slot now holds: tensors, or names if there is no executor.
        """
        self._here()
        inputs, outputs, attrs, inplace_map = inputs or {}, outputs or {}, attrs or {}, inplace_map or {}
        spelling = self._framework.spelling_of(type, [*inputs, *inplace_map], [*outputs, *inplace_map.values()], attrs)
        operands = {slot: list(map(self._tensor, listed(given))) for slot, given in inputs.items()}
        call = self._framework.call_of(spelling, operands, attrs)
        check_operands(type, spelling, operands, call)
        wanted = self._wanted(type, spelling, outputs)
        pairs = {(spelling.inputs[i] or i, spelling.outputs[o] or o) for i, o in inplace_map.items()}
        if missing := [slot for slot in inplace_map if not operands.get(slot)]:
            raise OpgraphError(f"inplace_map overwrites the input {missing[0]!r} of {type}, which has no value.")
        variant = in_place_variant(call, pairs)
        call.info = variant or call.info
        no_grad = stop_gradient or not self._is_training
        lists = {
            spelling.inputs[slot.name] for slot in spelling.given.inputs if slot.is_list and operands.get(slot.name)
        }
        if self._executor is not None:
            self._framework.check_runnable(spelling, call)
        if variant is None:
            results = self._apply_then_overwrite(call, wanted, no_grad, lists, pairs)
        else:
            results = self._apply(call, wanted, no_grad, lists)
        self._hand_over(wanted, results)
        return {
            slot: self._answer(given, results.get(spelling.outputs[slot] or slot)) for slot, given in outputs.items()
        }

    @property
    def _recorder(self) -> Recorder:
        if self._open_recorder is None:
            raise OpgraphError(f"the trace {self._name!r} has ended. Start a new one.")
        return self._open_recorder

    def _here(self) -> Recorder:
        """The recorder, with its source set to the user's current line."""
        self._recorder.source = self._recorder.sites.user_line()
        return self._recorder

    def _declare(self, value: Any, name: str | None, symbol: Symbol) -> tuple[Any, str]:
        """Register an input or a parameter, and return its tensor and name. `symbol` stands in for a bare name."""
        self._here()
        if isinstance(value, str):
            if self._executor is not None:
                raise OpgraphError(
                    f"a tracer that runs ops needs a tensor for {value!r}: give the tensor, then the name."
                )
            value, name = symbol, value
        else:
            value = self._tensor(value)
        name = check_name(name, "an input or a parameter")
        if name in self._named:
            raise OpgraphError(f"the trace {self._name!r} has a value named {name!r} already. Give another name.")
        self._named[name] = value
        return value, name

    def _tensor(self, value: Any) -> Any:
        if isinstance(value, str):
            if value not in self._named:
                raise NotFound(
                    f"no value named {value!r} in {self._name}: declare it with `input` or `parameter`."
                    + close_matches(value, self._named)
                )
            return self._named[value]
        has_flag = hasattr(value, "stop_gradient") or hasattr(value, "requires_grad")
        if not (has_flag and hasattr(value, "dtype")):
            raise OpgraphError(f"a value must be a name or a tensor, not {value.__class__.__name__}.")
        return value

    def _wanted(self, op_type: str, spelling: Spelling, outputs: Mapping[str, Any]) -> Slots:
        """Check the outputs that the caller asks for, and key them by today's slot names.

        A by-product that today's op lacks, such as `XShape`, is not made.
        """
        single = {slot.name for slot in spelling.today.outputs if not slot.is_list and not slot.variadic}
        wanted = {}
        for slot, given in outputs.items():
            values, today = listed(given), spelling.outputs[slot]
            for value in values:
                if isinstance(value, str) or self._executor is None:
                    check_name(value, f"the output {slot!r} of {op_type}")
                else:
                    self._tensor(value)
            if len(values) > 1 and today in single:
                raise OpgraphError(f"the output {slot!r} of {op_type} takes one value, not {len(values)}.")
            if values and today:
                wanted[today] = values
        return wanted

    def _apply(self, call: Call, wanted: Slots, no_grad: bool, lists: Container[str | None] = ()) -> Slots:
        """Run an op if there is an executor, record it, and return its results.

        `lists` are the slots that take one tensor or a list, and were given the list.
        """
        for tensors in call.inputs.values():
            for tensor in tensors:
                self._recorder.notice(tensor)
        if self._executor is None:
            results = symbolic_results(call, {slot: len(values) for slot, values in wanted.items()}, no_grad)
        else:
            returned = self._executor.run(call.info.op_type, _arguments(call, lists), not no_grad)
            results = {slot: listed(result) for slot, result in returned.items()}
        for slot, values in wanted.items():
            if (made := len(results.get(slot, ()))) and made != len(values):
                raise OpgraphError(f"{call.info.op_type} gives {made} values for {slot!r}, not {len(values)}.")
        self._recorder.record(call, results, no_grad, _new_names(wanted, results))
        return results

    def _apply_then_overwrite(
        self, call: Call, wanted: Slots, no_grad: bool, lists: Container[str | None], pairs: set[tuple[str, str]]
    ) -> Slots:
        """Apply an op that has no in-place form as if it had one.

        It runs on copies of the operands to overwrite, which its gradient may need, and an assignment follows.
        """

        def assign(op_type: str, **operands: Any) -> Any:
            step = Call(
                catalog.lookup(self._framework.dialect, op_type), {slot: [tensor] for slot, tensor in operands.items()}
            )
            return self._apply(step, {"out": [None]}, no_grad)["out"][0]

        targets = {output: call.inputs[slot] for slot, output in sorted(pairs)}
        call.inputs |= {slot: [assign("assign", x=each) for each in call.inputs[slot]] for slot, _ in sorted(pairs)}
        results = self._apply(call, wanted | targets, no_grad, lists)
        for slot, tensors in targets.items():
            for result, target in zip(results.get(slot, ()), tensors, strict=False):
                assign("assign_out_", x=result, output=target)
        return results | targets

    def _hand_over(self, wanted: Slots, results: Slots) -> None:
        """Bind each result to the name that the caller gave for it, or fill the caller's tensor with it."""
        recorder = self._recorder
        for slot, values in wanted.items():
            for value, result in zip(values, results.get(slot, ()), strict=False):
                if isinstance(value, str):
                    self._named[value] = result
                    recorder.add_name(result, value)
                elif value is not result and self._executor is not None:
                    self._executor.fill(value, result)
                    recorder.tensors[value] = recorder.tensors[result]

    def _answer(self, given: Any, results: list[Any] | None) -> Any:
        """What `trace_op` returns for one output slot: one value or a list, as the caller gave it."""
        if not results or given is None:
            return None
        if self._executor is None:
            return given
        return results if isinstance(given, list | tuple) else results[0]


def check_name(name: object, owner: str) -> str:
    if not isinstance(name, str) or not name:
        raise OpgraphError(f"{owner} needs a name that is a non-empty string, not {name!r}.")
    return name


def _new_names(wanted: Slots, results: Slots) -> dict[int, str]:
    return {
        id(result): value
        for slot, values in wanted.items()
        for value, result in zip(values, results.get(slot, ()), strict=False)
        if isinstance(value, str)
    }


def _arguments(call: Call, lists: Container[str | None]) -> dict[str, Any]:
    """The executor's arguments by name: the catalog's defaults, overridden by the call's attributes and operands."""
    slots = {slot.name: slot for slot in (*call.info.inputs, *call.info.attributes)}
    defaults = {name: slot.default for name, slot in slots.items() if slot.default is not None}
    operands = {name: each if slots[name].is_list or name in lists else each[0] for name, each in call.inputs.items()}
    return defaults | call.attributes | operands
