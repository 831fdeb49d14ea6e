"""A stored program, and the questions that can be asked of it."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from analyzer._analyses.pruning import order, shard_drops, stages
from analyzer._analyses.pruning.draft import Draft, edits_of, new_draft
from analyzer._analyses.pruning.slice_nodes import Effects
from analyzer._api import picture
from analyzer._api.edited import Edited
from analyzer._api.results import RENAME_USAGE, Gradients, Slice
from analyzer._api.split import Split
from analyzer._handles.graph import Block, Op
from analyzer._handles.program import StoredProgram, Values
from analyzer._model.arguments import listed
from analyzer._model.paths import PathLike
from analyzer._model.sizes import DimSizes, InputSizes, Pairs, Sizes, pairs
from analyzer._model.table import Table, as_frame

if TYPE_CHECKING:
    from analyzer._analyses.gradients.gradient_map import GradientMap


class Program(StoredProgram):
    """A stored program, which can be analysed, cut, edited and drawn.

    Get one from `Repository.program`. It never changes, and works as a dict key.
    """

    __slots__ = ()

    def prune(
        self, to: Values = (), from_: Values = (), *, effects: Effects = "state", complete: bool = False
    ) -> Slice:
        """The part of the program that computes the values `to` (by default its outputs) from the values `from_`.

        With `from_`, those values are the only inputs. `effects` chooses the side effects that stay although no
        target needs them: `state` (updates of the weights that the slice reads, except in a training program),
        `all` or `none`. With `complete`, the fewest values that the cut still lacks become inputs too. A name that no
        value has may be a glob pattern, or `layer:` and a layer's path.
        """
        return Slice(self._database, self, listed(to), listed(from_), effects, complete)

    @as_frame
    def cuts(self, inputs: InputSizes = None, dims: DimSizes = None) -> Table:
        """A row for each place where the program falls into two, narrowest first. The sizes are as for `shapes`.

        Columns: the `tensors` and `bytes` that cross; `macs_before`, `weight_bytes_before`, `macs_after` and
        `weight_bytes_after`; and the `op_type`, `layer` and `op_id` of the last op before the cut. `attrs` has `notes`.
        """
        return stages.cuts(self._database, self, Sizes.of(inputs, dims))

    def split(
        self,
        *,
        at: Iterable[Values] = (),
        parts: int | None = None,
        balance: stages.Balance = "macs",
        max_bytes: int | str | None = None,
        target: PathLike | Iterable[PathLike] = (),
        inputs: InputSizes = None,
        dims: DimSizes = None,
    ) -> Split:
        """Divide the program into stages that run one after another, in one of four ways.

        `at` has the tensors of each cut. `parts` are balanced by `macs` or `weights`. `max_bytes` bounds the weights of
        a stage, as in `"2GB"`. With a `target`, the ops that it takes and those that it does not are kept apart.
        """
        return Split(self._database, self, Sizes.of(inputs, dims), at, parts, balance, max_bytes, listed(target))

    def edit(
        self,
        *,
        inputs: InputSizes = None,
        dims: DimSizes = None,
        rename: Pairs = None,
        fix: str | Iterable[str] = (),
        target: PathLike | Iterable[PathLike] = (),
        weights: PathLike | None = None,
        keep: str | int | Op | Iterable[str | int | Op] = (),
    ) -> Edited:
        """Give it other sizes (as for `shapes`), `rename` inputs, outputs and dimensions, and `fix` findings.

        `fix` takes rule ids or `all`, and `target` is for the rules that need one. `weights` is as for `Slice.save`.
        New sizes are refused where a literal may depend on an old one, unless its op is among those to `keep`: by its
        number, its type or the name of its result.
        """
        from analyzer._edit.whole_program import planned
        from analyzer._saving.original import Original

        sizes, names, targets = Sizes.of(inputs, dims), dict(pairs(rename, RENAME_USAGE)), listed(target)
        fixes = [name for text in listed(fix) for name in text.lower().replace(",", " ").split()]
        original = Original(self._database, self, weights)
        return Edited(*planned(original, sizes, names, fixes, targets, listed(keep)), targets)

    def with_draft(self, draft: Draft, *, weights: PathLike | None = None) -> Edited:
        """The program with a draft's edits, to be saved as a file. What only its removed ops needed goes too."""
        from analyzer._edit.shard_edit import changes_of
        from analyzer._saving.original import Original

        return Edited(changes_of(Original(self._database, self, weights), edits_of(draft, self)))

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

    @as_frame
    def shard_drops(self, unowned: Values, *, start: Values | None = None, reserved: Values = ()) -> Table:
        """The ops that a shard drops if it does not own these parameters, in program order.

        Columns: `op_id`, `block`, `position`, `op_type`, `writes`, and `is_still_read` if an op that stays reads what
        it wrote. `start` is as for `draft`. Dropping an op leaves `reserved` variables as they are. Names can be globs.
        """
        return shard_drops.drops(self._database, self, unowned, start, reserved)

    def topological_order(self, ops: Block | Iterable[Op] | None = None, *, reverse: bool = False) -> list[Op]:
        """The ops of the top level, or of a block, or these ops, each after all that it depends on.

        With `reverse`, each comes before them, as in a backward pass. A cycle raises an error that names its ops.
        """
        return order.topological(self._database, self, listed(self.blocks[0] if ops is None else ops), reverse)

    @as_frame
    def shapes(self, inputs: InputSizes = None, dims: DimSizes = None) -> Table:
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

    def draw(self, highlight: picture.Highlight = None, *, max_boxes: int = 200) -> picture.Drawing:
        """A picture of the program, in which a slice, a gradient path, or the stages in a split's folder are coloured.

        A program that needs more than `max_boxes` boxes is folded by layer until it needs about that many.
        """
        return picture.draw(self._database, self, highlight, max_boxes)

    def model_explorer(
        self, highlight: picture.Highlight = None, *, against: "Program | PathLike | int | None" = None
    ) -> picture.ExplorerGraph:
        """The whole graph for Model Explorer. Each op has its findings, its cost, and how it differs from `against`."""
        return picture.explorer_graph(self._database, self, highlight, against)

    def _repr_html_(self) -> str:
        return picture.program_card(self._database, self)
