"""The record that a repair of sizes keeps of each op, by which the op's literals are judged afterwards."""

import json
from typing import Any, NamedTuple

from analyzer._analyses.shapes.node import Shape, Tensor
from analyzer._analyses.shapes.signatures import Attributes, Outcome
from analyzer._model.rows import Op

# Of these, only the first operand gives elements to the result. The others are arguments, such as a shape.
_MOVING = {"reshape", "expand", "tile", "squeeze", "unsqueeze", "slice", "strided_slice", "pad", "pad3d", "split"}


class Operand(NamedTuple):
    """One operand of a Step, with its role and what is known of its tensor."""

    value_id: int
    role: str
    tensor: Tensor
    is_repaired: bool  # the op will read it repeated to the new size


class Step(NamedTuple):
    """One run of an op, with a name in place of each changed size. Lists of operands are unpacked."""

    op: Op
    outcome: Outcome
    operands: list[Operand]
    results: dict[int, Tensor]  # by value
    attributes: Attributes

    def attribute(self, name: str) -> Any:
        """The value of an attribute, or None if the op does not state it."""
        return json.loads(dict(self.attributes).get(name, "null"))

    @property
    def keeps_elements(self) -> bool:
        """Whether each element of its result is one of its operands'."""
        return bool(self.operands) and (self.op.family in ("layout", "dropout") or self.op.kind == "cast")

    @property
    def shape(self) -> Shape:
        """The shape of its first result, which is empty if it is unknown."""
        return next(iter(self.results.values()), Tensor()).shape or ()

    @property
    def data_operands(self) -> list[Operand]:
        """The operands whose elements make up the result, as opposed to those that give a shape, an axis or a bound."""
        if self.op.kind in ("shape", "shape64", "numel", "full", "full_with_tensor", "full_like"):
            return []
        if self.op.kind in _MOVING or self.op.family in ("reduction", "resize", "pooling"):
            main = [operand for operand in self.operands if operand.role in ("x", "input", "data")]
            return (main or self.operands)[:1]
        return [operand for operand in self.operands if operand.role != "axis"]
