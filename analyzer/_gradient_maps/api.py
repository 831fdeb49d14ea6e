"""Methods of Program and Repository."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from analyzer._gradient_maps.gradient_map import GradientMap
from analyzer._gradient_maps.links import recover
from analyzer._gradient_maps.saved import GradientMaps
from analyzer._handles import Value

if TYPE_CHECKING:
    from analyzer._program import Program
    from analyzer._repository import Repository


def gradient_map(program: "Program", loss: str | Value | Iterable[str | Value] = ()) -> GradientMap:
    """Which values and ops of a saved training program are the gradients of which. Each call gives a new map.

    `loss` is needed only where the seed cannot be told from a forward `ones_like`, as in a decomposed backward pass.
    """
    losses = [program.value(one) for one in ([loss] if isinstance(loss, str | Value) else loss)]
    return GradientMap(program, recover(program, losses), program.blocks[0])


def gradient_maps(repository: "Repository") -> GradientMaps:
    """The saved gradient maps, by name."""
    return GradientMaps(repository)
