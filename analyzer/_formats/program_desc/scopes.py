"""Which variable a ProgramDesc name refers to, in a given block."""

from dataclasses import dataclass
from typing import Any

from analyzer._formats.paddle.messages import text
from analyzer._formats.program_desc import syntax
from analyzer._model.builder import Variable
from analyzer._model.errors import UnreadableFile
from analyzer._model.rows import ValueType


@dataclass(slots=True, eq=False, kw_only=True)
class Declared(Variable):
    """A variable with the type and flags of its declaration. `is_declared` is false if the file has none."""

    name: str
    type: ValueType
    stop_gradient: bool | None = None
    persistable: bool | None = None
    is_parameter: bool | None = None
    is_data: bool = False
    is_declared: bool = True


class Scopes:
    """The variables that each block declares, and the look-up of a name through the blocks around it."""

    def __init__(self, blocks: list[Any]) -> None:
        self.blocks = blocks
        self.declared = [{var.name: _declare(var) for var in block.vars} for block in blocks]
        self._search_orders: dict[int, list[int]] = {}

    def find(self, index: int, name: bytes) -> Declared:
        """The variable that a name means in a block. One that nothing declares is added to the root block."""
        found = self.declared[index].get(name) or self.find_outside(index, name)
        if found is None:
            found = Declared(0, name=text(name), type=ValueType(), is_declared=False)
            self.declared[0][name] = found
        return found

    def find_outside(self, index: int, name: bytes) -> Declared | None:
        """The variable that a name means in the blocks around this one, if any."""
        for outer in self.search_order(index):
            if found := self.declared[outer].get(name):
                return found
        return None

    def search_order(self, index: int) -> list[int]:
        """The other blocks in which a block's names are looked up, nearest first.

        A grad block runs in its forward block's scope, so that comes before its parent. The root is last.
        """
        if index not in self._search_orders:
            order = [index]
            for current in order:
                block = self.blocks[current]
                for outer in (block.forward_block_idx, block.parent_idx) if current else ():
                    if 0 < outer < len(self.blocks) and outer not in order and len(order) < 256:
                        order.append(outer)
            self._search_orders[index] = [*order[1:], 0] if index else []
        return self._search_orders[index]


def _declare(var: Any) -> Declared:
    if not (raw_type := var.type):
        raise UnreadableFile(
            "is a ProgramDesc in the layout of early 2018, whose variables have no type. Paddle 2 and 3 refuse it too."
        )
    return Declared(
        0,
        name=text(var.name),
        type=syntax.value_type(raw_type),
        stop_gradient=var.stop_gradient if var.HasField("stop_gradient") else None,
        persistable=var.persistable,
        is_parameter=var.is_parameter if var.HasField("is_parameter") else None,
        is_data=var.need_check_feed,
    )
