"""Reads pickles by their opcodes. Nothing is imported or called: any object but plain data stays opaque."""

import pickletools
import warnings
from dataclasses import dataclass, field
from typing import IO, Any

from analyzer._model.text import storable

_OPAQUE = object()
_LITERAL_TYPES = {"int", "int_or_bool", "float", "str", "bytes_or_str"}
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}


@dataclass
class Scan:
    globals: dict[str, None] = field(default_factory=dict)  # what loading would import, in order
    data: Any = None  # the first pickle in the file, as far as it is dicts of plain values
    error: str | None = None


def scan(file: IO[bytes]) -> Scan:
    found = Scan()
    try:
        with warnings.catch_warnings(action="ignore"):  # of odd escapes in a damaged file's strings
            found.data = _Machine(found).run(file)
            # Paddle reads some files with several loads in a row.
            while file.read(1) == b"\x80":
                file.seek(-1, 1)
                _Machine(found).run(file)
    except (ValueError, LookupError, TypeError, OverflowError, MemoryError) as error:
        found.error = f"not a well-formed pickle: {error!r}"
    return found


class _Machine:
    """Pickle's stack machine, with values only for strings, numbers and dicts."""

    def __init__(self, found: Scan) -> None:
        self.found = found
        self.stack: list[Any] = []
        self.below_marks: list[list[Any]] = []
        self.memo: dict[int, Any] = {}

    def run(self, file: IO[bytes]) -> Any:
        for opcode, argument, _ in pickletools.genops(file):
            if opcode.name == "STOP":
                break
            self._step(opcode, argument)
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
            self._note_global(name, argument, operands)
            if opcode.stack_after:
                self.stack.append(_result(opcode, argument, operands))

    def _pop_operands(self, opcode: pickletools.OpcodeInfo) -> list[Any]:
        count, operands = len(opcode.stack_before), []
        if pickletools.markobject in opcode.stack_before:
            count = opcode.stack_before.index(pickletools.markobject)
            operands, self.stack = self.stack, self.below_marks.pop()
        return [self.stack.pop() for _ in range(count)][::-1] + operands

    def _note_global(self, name: str, argument: Any, operands: list[Any]) -> None:
        if name in ("GLOBAL", "INST"):
            parts = argument.split(" ", 1)
        elif name == "STACK_GLOBAL":
            parts = [part if isinstance(part, str) else "<computed>" for part in operands]
        elif name.startswith("EXT"):
            parts = ["<extension>", str(argument)]
        else:
            return
        self.found.globals[storable(".".join(parts))] = None


def _result(opcode: pickletools.OpcodeInfo, argument: Any, operands: list[Any]) -> Any:
    if opcode.name in ("EMPTY_DICT", "DICT", "SETITEM", "SETITEMS"):
        target, *items = operands if opcode.name.startswith("SET") else [{}, *operands]
        if isinstance(target, dict):
            target.update((k, v) for k, v in zip(items[::2], items[1::2], strict=True) if isinstance(k, str))
        return target
    if opcode.name in _CONSTANTS:
        return _CONSTANTS[opcode.name]
    return argument if opcode.stack_after[0].name in _LITERAL_TYPES else _OPAQUE
