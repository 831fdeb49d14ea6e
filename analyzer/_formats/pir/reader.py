"""Reads PIR JSON into rows."""

from functools import lru_cache
from itertools import count
from typing import NamedTuple

import msgspec

from analyzer._formats.paddle.conventions import leaves_statistics_alone
from analyzer._formats.pir import syntax
from analyzer._formats.pir.memory import Memory
from analyzer._model import catalog
from analyzer._model.builder import Body, GraphBuilder
from analyzer._model.catalog.training import training_role
from analyzer._model.errors import UnreadableFile
from analyzer._model.rows import Attribute, Graph, Input, Op, Output, Parameter, Value


def read(data: bytes) -> Graph:
    try:
        file = syntax.decode_file(syntax.without_bom(data))
        if file.base_code.magic != "pir":
            raise UnreadableFile(f"has the magic {file.base_code.magic!r} where a PIR program has 'pir'.")
        (root,) = file.program.regions[0].blocks
        graph = _read_root(root).graph
    except msgspec.ValidationError as error:
        raise UnreadableFile(f"is JSON but not a well-formed PIR program: {error}.") from None
    except msgspec.DecodeError as error:
        raise UnreadableFile(f"is damaged or cut short: {error}. Export or copy it again.") from None
    except RecursionError:
        raise UnreadableFile("nests its JSON too deeply to be a program.") from None
    except (LookupError, TypeError, ValueError) as error:
        raise UnreadableFile(f"is JSON but not a well-formed PIR program: {error!r}.") from None
    graph.version = None if file.base_code.version is None else str(file.base_code.version)
    return graph


def read_memory(data: bytes) -> Memory:
    """Which ids share memory, in a file that `read` has accepted."""
    return _read_root(syntax.decode_file(syntax.without_bom(data)).program.regions[0].blocks[0]).memory


def _read_root(root: syntax.Block) -> "_Reader":
    """Reads the root block, twice if a loop makes ids share memory.

    Memory that a loop shares late in one round is shared all through the next, which takes a second reading.
    """
    reader = _Reader({})
    reader.read(root)
    if reader.shared_in_loops:
        reader = _Reader(reader.shared_in_loops)
        reader.read(root)
    return reader


class _Signature(NamedTuple):
    """What the catalog says of an op, laid out for the inner loop."""

    info: catalog.OpInfo
    inputs: list[str | None]
    outputs: list[str | None]
    is_plain: bool


_STRUCTURAL = {"input", "output", "pack", "unpack", "stack", "unknown"}


@lru_cache(1 << 12)
def _signature(name: str, operand_count: int, result_count: int) -> _Signature:
    """The signature of an op with so many operands and results. A plain op needs no `_Reader._special`."""
    info = catalog.lookup("pir", syntax.op_type(name))
    aliases = any(slot.writes is not None or slot.shares is not None for slot in info.outputs)
    return _Signature(
        info,
        [info.inputs[i].name if i < len(info.inputs) else None for i in range(operand_count)],
        [info.outputs[i].name if i < len(info.outputs) else None for i in range(result_count)],
        not aliases and info.category not in _STRUCTURAL and training_role(info.kind) != "buffer",
    )


class _Handover(NamedTuple):
    """An operand that is passed into or out of a body."""

    id: int
    use_index: int | None  # its row of `uses`, which a loop's head merges may still redirect; None if it is omitted
    undefined: Value | None = None  # what an omitted one stands for


class _Reader:
    """Makes one pass over a PIR program, and builds its rows."""

    def __init__(self, shared_in_loops: dict[int, list[list[int]]]) -> None:
        self.shared_in_loops = shared_in_loops  # by op, the groups of ids that may share memory in any round
        self.builder = GraphBuilder("pir", "pir")
        self.graph = self.builder.graph
        self.memory = Memory(self.builder)
        self.parameter_info = catalog.lookup("pir", "builtin.parameter")
        self.pushed: dict[object, list[Value]] = {}

    def read(self, root: syntax.Block) -> None:
        arguments = self._arguments(root, "initial")
        self._ops(root)
        self.memory.finish()
        graph = self.graph
        graph.inputs += [Input(0, v.name, v.value_id) for v in arguments + self.memory.keyword_arguments]
        self.builder.number_interface()

    def _arguments(self, block: syntax.Block, origin: str) -> list[Value]:
        values = []
        for position, argument in enumerate(block.args):
            type_ = syntax.value_type(bytes(argument.type))
            value = self.builder.value(f"%{argument.id}", origin, None, type_, position=position)
            self.memory.defined[argument.id] = value
            values.append(value)
        return values

    def _ops(self, block: syntax.Block) -> None:
        builder, memory = self.builder, self.memory
        for saved in block.ops:
            results = saved.results
            if isinstance(results, syntax.Result):
                self._parameter(saved, results)
                continue
            signature = _signature(saved.name, len(saved.operands), len(results))
            attributes = syntax.attributes(bytes(saved.attributes))
            op = builder.op(signature.info, attributes.rows, attributes.layer, None, attributes.role)
            first_use = len(self.graph.uses) if saved.regions else 0
            for position, operand in enumerate(saved.operands):
                if id_ := operand.id:  # 0 is an omitted optional operand
                    builder.use(op, memory.read(id_), signature.inputs[position], 0, position)
                    if id_ in memory.elements:
                        memory.read_elements(op, id_)
            if saved.regions:
                self._control_flow(op, saved, results, signature, range(first_use, len(self.graph.uses)))
                continue
            values = self._results(op, saved, results, signature, "result")
            if not signature.is_plain:
                self._special(op, saved, [result.id for result in results], values, attributes)

    def _results(
        self, op: Op, saved: syntax.Op, results: tuple[syntax.Result, ...], signature: _Signature, origin: str
    ) -> list[Value]:
        flags = syntax.result_flags(bytes(saved.flags), len(results))
        values = []
        for position, result in enumerate(results):
            stop_gradient, persistable = flags[position]
            value = self.memory.defined[result.id] = self.builder.value(
                f"%{result.id}", origin, op.op_id, syntax.value_type(bytes(result.type)),
                stop_gradient, persistable, signature.outputs[position], 0, position,
            )  # fmt: skip
            values.append(value)
        return values

    def _parameter(self, saved: syntax.Op, result: syntax.Result) -> None:
        """Reads a `builtin.parameter` op, which the file stores in a compact layout of its own."""
        declared = syntax.decode_parameter(saved.attributes)
        persistable, stop_gradient, trainable = syntax.parameter_flags(bytes(saved.flags))
        layer = syntax.attributes(bytes(saved.parameter_attributes)).layer
        op = self.builder.op(self.parameter_info, _name_attribute(declared.name), layer)
        type_ = syntax.value_type(bytes(result.type))
        value = self.memory.defined[result.id] = self.builder.value(
            f"%{result.id}", "result", op.op_id, type_, stop_gradient, persistable, None, 0, 0
        )
        self.graph.parameters.append(Parameter(declared.name, value.value_id, bool(declared.is_parameter), trainable))

    def _special(
        self, op: Op, saved: syntax.Op, results: list[int], values: list[Value], attributes: syntax.Attributes
    ) -> None:
        """Records what an op does beyond computing: inputs, outputs, vectors, stacks, in-place writes and views."""
        memory, graph = self.memory, self.graph
        operands = [operand.id for operand in saved.operands]
        named = attributes.values
        if op.category == "input":
            name = str(named["name"])
            if values[0].persistable:
                graph.parameters.append(Parameter(name, values[0].value_id, False, False))
            else:
                graph.inputs.append(Input(int(named.get("col", op.op_id)), name, values[0].value_id))
        elif op.category == "output":
            name = str(named.get("name", named.get("output_name")))
            fetched = memory.read(operands[0]).value_id
            graph.outputs.append(Output(int(named.get("col", op.op_id)), name, fetched, op.op_id))
        elif op.category == "pack":
            memory.elements[results[0]] = list(filter(None, operands))
        elif op.category == "unpack":
            self._unpack(operands[0], results, named.get("index"))
        elif op.category == "stack":
            self._stack(op, operands, results, values)
        elif op.category == "unknown":
            if op.op_type.endswith("_"):  # in place, but on which operand is not known
                for operand in dict.fromkeys(filter(None, operands)):
                    memory.overwrite_silently(op, operand)
                    for result in results:
                        memory.share(operand, result)
        elif not leaves_statistics_alone(op.kind, attributes.rows):
            slots = catalog.lookup("pir", op.op_type).outputs
            for slot, result, value in zip(slots, results, values, strict=False):
                if slot.writes is not None and any(target := operands[slot.writes : slot.writes + 1]):
                    memory.overwrite(op, target[0], value, result)
                elif slot.shares is not None:
                    memory.share(operands[slot.shares], result)
            if training_role(op.kind) == "buffer":
                memory.place_vector_in(buffer=results[1], vector=results[0])

    def _unpack(self, vector: int, results: list[int], index: int | None) -> None:
        """Ties the results of an op that unpacks a vector to that vector's elements."""
        elements = self.memory.elements.get(vector)
        if elements is not None:
            for element, result in zip(elements[index:], results, strict=False):
                self.memory.share(element, result)
        elif index is None:
            self.memory.elements[vector] = results
        if elements is None:
            self.memory.place_elements(vector, results)

    def _stack(self, op: Op, operands: list[int], results: list[int], values: list[Value]) -> None:
        """Reads an op that makes a stack, pushes to it or pops from it.

        A stack, its inlet and its outlet are one object, which each push and pop overwrites.
        """
        memory = self.memory
        if op.op_type == "cf.stack_create":
            for result in results[1:]:
                memory.variables[result] = memory.variable(results[0])
        elif op.op_type == "cf.tuple_push":
            self.pushed[memory.variable(operands[0])] = [memory.read(id_) for id_ in operands[1:]]
            memory.overwrite_silently(op, operands[0])
        elif op.op_type == "cf.tuple_pop":
            for popped, pushed in zip(values, self.pushed.get(memory.variable(operands[0]), ()), strict=False):
                self.builder.flow(popped, pushed, "stack")
            memory.overwrite_silently(op, operands[0])

    def _control_flow(
        self,
        op: Op,
        saved: syntax.Op,
        results: tuple[syntax.Result, ...],
        signature: _Signature,
        uses: range,
    ) -> None:
        """Reads an op's bodies, and connects what they yield to its results."""
        blocks = [block for region in saved.regions for block in region.blocks]
        if op.category == "loop" and len(blocks) == 1 and len(uses) == len(blocks[0].args) + 1:
            bypassing, yields = self._loop(op, blocks[0], [operand.id for operand in saved.operands], uses)
            yielded = [yields]
        elif op.category in ("branch", "call"):
            read = [self._body(op, index, block) for index, block in enumerate(blocks)]
            exhaustive = op.category == "call" or len(blocks) > 1
            self.builder.merge_branches(op, [body for body, _ in read], exhaustive)
            bypassing, yielded = [], [yields for _, yields in read]
        else:
            # Nothing is known of how the op runs its bodies, so it needs all that they yield.
            for index, block in enumerate(blocks):
                self.builder.merge_loop(op, self._body(op, index, block)[0])
            self._results(op, saved, results, signature, "result")
            return
        values = self._results(op, saved, results, signature, "merge")
        for kind, sources in (("bypass", bypassing), *(("yield", yields) for yields in yielded)):
            for result, value, source in zip(results, values, sources, strict=False):
                self.builder.flow(value, self._forward(source), kind)
                self.memory.share(result.id, source.id)

    def _body(self, op: Op, index: int, block: syntax.Block) -> tuple[Body, list[_Handover]]:
        with self.builder.body(op, index) as body:
            self._arguments(block, "argument")
            self._ops(block)
            return body, self._yields(block)

    def _loop(
        self, op: Op, block: syntax.Block, operands: list[int], uses: range
    ) -> tuple[list[_Handover], list[_Handover]]:
        """Reads a loop's body, and returns the initial and the yielded values of its variables.

        Operand k+1, argument k, yield operand k+1 and result k are one loop variable.
        """
        builder, memory = self.builder, self.memory
        initial = [_Handover(*pair) for pair in zip(operands[1:], uses[1:], strict=True)]
        with builder.body(op, 0) as body:
            arguments = self._arguments(block, "argument")
            for argument, start in zip(block.args, initial, strict=True):
                memory.share(argument.id, start.id)
            for first, *others in self.shared_in_loops.get(op.op_id, ()):
                for other in others:
                    memory.share(first, other)
            shares_before = len(memory.share_log)
            self._ops(block)
            condition, *yields = self._yields(block)
            for argument, following in zip(block.args, yields, strict=False):
                memory.share(argument.id, following.id)
        if body.last_writes:
            groups = memory.lasting_sharers(shares_before, [argument.id for argument in block.args])
            # An argument and its first value share memory from the start.
            if news := [group for group in groups if len(set(group) - set(operands)) > 1]:
                self.shared_in_loops[op.op_id] = news
        builder.merge_loop(op, body)
        builder.implicit_use(op, self._forward(condition), "condition")
        for value, start, following in zip(arguments, initial, yields, strict=False):
            builder.flow(value, self._value_of(start), "enter")
            builder.flow(value, self._value_of(following), "repeat")
        return initial, yields

    def _yields(self, block: syntax.Block) -> list[_Handover]:
        """The operands of the `cf.yield` that ends a block, if any. Call it right after the block's ops were read."""
        if not block.ops or syntax.op_type(block.ops[-1].name) != "cf.yield":
            return []
        ids = [operand.id for operand in block.ops[-1].operands]
        uses = count(len(self.graph.uses) - len(list(filter(None, ids))))
        # An omitted operand still takes up a result, which then has no definition.
        return [_Handover(id_, next(uses)) if id_ else _Handover(id_, None, self.memory.read(0)) for id_ in ids]

    def _value_of(self, operand: _Handover) -> Value | None:
        if operand.use_index is None:
            return operand.undefined
        return self.graph.ssa_values[self.graph.uses[operand.use_index].value_id]

    def _forward(self, operand: _Handover) -> Value | None:
        """Marks an operand as one that its op only hands on, and returns its value."""
        if operand.use_index is not None:
            self.graph.uses.update(operand.use_index, is_forwarded=True)
        return self._value_of(operand)


@lru_cache(1 << 14)
def _name_attribute(name: str) -> tuple[Attribute, ...]:
    return (Attribute.of("parameter_name", "string", name),)
