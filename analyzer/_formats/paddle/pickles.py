"""Reads pickles by their opcodes. Nothing is imported or called: a call stays a description of one."""

import io
import pickletools
from dataclasses import dataclass, field
from typing import IO, Any, NamedTuple

from analyzer._model.text import storable

_OPAQUE = object()
_OPCODES = {opcode.code.encode("latin-1"): opcode for opcode in pickletools.opcodes}
_LITERAL_TYPES = {"int", "int_or_bool", "float", "str", "bytes_or_str", "bytes"}
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
# The width of the length field, in each opcode that can hold an array's numbers.
_LENGTH_BYTES = {"BINBYTES": 4, "BINBYTES8": 8, "BINSTRING": 4, "BINUNICODE": 4, "BINUNICODE8": 8}
_LONGEST_LITERAL = 4096


class Span(NamedTuple):
    """Where a long string lies in the file. Text is in UTF-8."""

    offset: int
    length: int
    is_text: bool


class Global(NamedTuple):
    """A class or a function that the pickle would import, by its dotted name."""

    name: str


@dataclass
class Call:
    """A call that the pickle would make, and the state that it would give the result."""

    function: str
    arguments: Any
    state: Any = None


@dataclass
class Scan:
    """What a pickle file holds and would import, and why it could not be read to its end, if so."""

    globals: dict[str, None] = field(default_factory=dict)  # what loading would import, in order
    data: Any = None  # the first pickle in the file, as far as it is dicts, tuples, calls and plain values
    error: str | None = None


def scan(file: IO[bytes]) -> Scan:
    """Reads the pickles in a file without running them. Damage is reported in `error`, and not raised."""
    found = Scan()
    try:
        found.data = _Machine(found).run(file)
        # Paddle reads some files with several loads in a row.
        while file.read(1) == b"\x80":
            file.seek(-1, 1)
            _Machine(found).run(file)
    # An odd escape in a string gives a DeprecationWarning, which `-W error` raises. It is not filtered, because scans
    # run in threads, and there `catch_warnings` can leave its filter in place for the whole process.
    except (ValueError, LookupError, TypeError, OverflowError, MemoryError, OSError, DeprecationWarning) as error:
        is_cut = isinstance(error, KeyError) and error.args == (b"",)
        found.error = "it ends too early" if is_cut else f"not a well-formed pickle: {error!r}"
    return found


class _Machine:
    """Pickle's stack machine, which here notes imports and describes calls instead of making them."""

    def __init__(self, found: Scan) -> None:
        self.found = found
        self.stack: list[Any] = []
        self.below_marks: list[list[Any]] = []
        self.memo: dict[int, Any] = {}

    def run(self, file: IO[bytes]) -> Any:
        while (opcode := _OPCODES[file.read(1)]).name != "STOP":
            self._step(opcode, _argument(opcode, file))
        return self.stack.pop()

    def _step(self, opcode: pickletools.OpcodeInfo, argument: Any) -> None:
        name = opcode.name
        if name == "MARK":
            self.below_marks.append(self.stack)
            self.stack = []
        elif name == "POP" and not self.stack:
            self.stack = self.below_marks.pop()
        elif name == "MEMOIZE" or name.endswith("PUT"):
            self.memo[len(self.memo) if argument is None else argument] = self.stack[-1]
        elif name.endswith("GET"):
            self.stack.append(self.memo[argument])
        elif name == "DUP":
            self.stack.append(self.stack[-1])
        else:
            operands = self._pop_operands(opcode)
            if imported := _global(name, argument, operands):
                self.found.globals[imported] = None
            if opcode.stack_after:
                is_global = imported and name != "INST"
                self.stack.append(Global(imported or "") if is_global else _result(opcode, argument, operands))

    def _pop_operands(self, opcode: pickletools.OpcodeInfo) -> list[Any]:
        count, operands = len(opcode.stack_before), []
        if pickletools.markobject in opcode.stack_before:
            count = opcode.stack_before.index(pickletools.markobject)
            operands, self.stack = self.stack, self.below_marks.pop()
        return [self.stack.pop() for _ in range(count)][::-1] + operands


def _argument(opcode: pickletools.OpcodeInfo, file: IO[bytes]) -> Any:
    """Reads an opcode's argument. A long string is skipped, and given as a `Span`."""
    if width := _LENGTH_BYTES.get(opcode.name):
        length = int.from_bytes(file.read(width), "little")
        if length > _LONGEST_LITERAL:
            return Span(file.seek(length, io.SEEK_CUR) - length, length, "UNICODE" in opcode.name)
        data = file.read(length)
        return data.decode(errors="surrogatepass") if "UNICODE" in opcode.name else data
    return opcode.arg and opcode.arg.reader(file)


def _global(name: str, argument: Any, operands: list[Any]) -> str | None:
    """The dotted name that an opcode would import, or None if it imports nothing."""
    if name in ("GLOBAL", "INST"):
        parts = argument.split(" ", 1)
    elif name == "STACK_GLOBAL":
        parts = [part if isinstance(part, str) else "<computed>" for part in operands]
    elif name.startswith("EXT"):
        parts = ["<extension>", str(argument)]
    else:
        return None
    return storable(".".join(parts))


def _result(opcode: pickletools.OpcodeInfo, argument: Any, operands: list[Any]) -> Any:
    """What an opcode pushes: a dict, a tuple, a `Call` or a plain value, and `_OPAQUE` for anything else."""
    match opcode.name, operands:
        case "EMPTY_DICT" | "DICT" | "SETITEM" | "SETITEMS", _:
            target, *items = operands if opcode.name.startswith("SET") else [{}, *operands]
            if isinstance(target, dict):
                target.update((k, v) for k, v in zip(items[::2], items[1::2], strict=True) if isinstance(k, str))
            return target
        case "REDUCE", [Global("collections.OrderedDict"), ()]:
            return {}
        case "REDUCE", [Global(function), arguments]:
            return Call(function, arguments)
        case "BUILD", [target, state]:
            if isinstance(target, Call):
                target.state = state
            return target
        case name, _ if "TUPLE" in name:
            return tuple(operands)
        case name, _ if name in _CONSTANTS:
            return _CONSTANTS[name]
    return argument if opcode.stack_after[0].name in _LITERAL_TYPES else _OPAQUE
