"""A stored program, and the questions that can be asked of it."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from analyzer._analyses.pruning import order, sharding
from analyzer._analyses.pruning.draft import Draft, new_draft
from analyzer._analyses.pruning.slicing import Effects
from analyzer._api import drawing
from analyzer._api.results import Gradients, Slice
from analyzer._handles.graph import Block, Op
from analyzer._handles.program import StoredProgram, Values
from analyzer._model.arguments import listed
from analyzer._model.sizes import DimSizes, InputSizes, Sizes

if TYPE_CHECKING:
    import pandas as pd

    from analyzer._analyses.gradients.gradient_map import GradientMap


class Program(StoredProgram):
    """Get one from `Repository.program`. It never changes, and works as a dict key."""

    __slots__ = ()

    def prune(self, to: Values = (), from_: Values = (), *, effects: Effects = "state") -> Slice:
        """The part of the program that computes the values `to` (by default its outputs) from the values `from_`.

        With `from_`, those values are the only inputs. `effects` chooses the side effects that stay although no
        target needs them: `state` (updates of the weights that the slice reads, except in a training program),
        `all` or `none`.
        """
        return Slice(self._database, self, listed(to), listed(from_), effects)

    def gradients(
        self, loss: Values | None = None, *, sources: Values | None = None, no_gradient: Values = ()
    ) -> Gradients:
        """Predict the backward pass from `loss`, one value or several; by default, the program's loss or its outputs.

        `sources` are the values whose gradients are wanted, by default all that need one. `no_gradient` are treated as
        if they had `stop_gradient`. In these two, a parameter's name means the parameter as loaded, before any update.
        """
        return Gradients(self._database, self, loss, sources, no_gradient)

    def gradient_map(self, loss: Values = ()) -> "GradientMap":
        """Which values and ops of a saved training program are the gradients of which. Each call gives a new map.

        `loss` is needed only where the seed cannot be told from a forward `ones_like`, as in a decomposed backward
        pass.
        """
        from analyzer._analyses.gradients.gradient_map import GradientMap
        from analyzer._analyses.gradients.links import recover

        links = recover(self._database, self.program_id, list(map(self.value, listed(loss))))
        return GradientMap(self._database, self, links, self.blocks[0])

    def draft(self, start: Values | None = None) -> Draft:
        """An editable copy, with the dependencies that sharding tracks from the `start` variables.

        They default to the all-reduced gradients, or else to the gradients of all parameters.
        """
        return new_draft(self._database, self, start)

    def shard_drops(self, unowned: Values, *, start: Values | None = None, reserved: Values = ()) -> "pd.DataFrame":
        """The ops that a shard drops if it does not own these parameters, in program order.

        Columns: `op_id`, `block`, `position`, `op_type`, `writes`, and `is_still_read` if an op that stays reads what
        it wrote. `start` is as for `draft`. Dropping an op leaves `reserved` variables as they are. Names can be globs.
        """
        return sharding.drops(self._database, self, unowned, start, reserved)

    def topological_order(self, ops: Block | Iterable[Op] | None = None, *, reverse: bool = False) -> list[Op]:
        """The ops of the top level, or of a block, or these ops, each after all that it depends on.

        With `reverse`, each comes before them, as in a backward pass. A cycle raises an error that names its ops.
        """
        return order.topological(self._database, self, listed(self.blocks[0] if ops is None else ops), reverse)

    def shapes(self, inputs: InputSizes = None, dims: DimSizes = None) -> "pd.DataFrame":
        """A row for each tensor: `name`, `version`, `dtype`, `dims`, `op_type`, `layer` and `value_id`.

        `dims` is a list of texts such as `"8"` or `"2*h"`, with None for what is unknown. `inputs` gives sizes by the
        name of an input, as in `{"x": ["batch", 3, 224, 224]}`, and `dims` by the name of a dimension.
        """
        from analyzer._analyses.shapes.questions import shapes

        return shapes(self._database, self.program_id, Sizes.of(inputs, dims))

    def accepted_sizes(self) -> list[str]:
        """What the ops demand of the open dimensions, such as `h and w are multiples of 32`."""
        from analyzer._analyses.shapes.questions import accepted_sizes

        return accepted_sizes(self._database, self.program_id)

    def draw(self, highlight: Slice | Gradients | None = None, *, max_boxes: int = 200) -> drawing.Drawing:
        """A picture of the program, in which a slice or a gradient path of it may be coloured.

        A program that needs more than `max_boxes` boxes is folded by layer until it needs about that many.
        """
        return drawing.draw(self._database, self, highlight, max_boxes)

    def _repr_html_(self) -> str:
        return drawing.program_card(self._database, self)
