"""A program divided into stages."""

from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from analyzer._analyses.program_selection import Audited
from analyzer._analyses.pruning.stages import Balance, dividing
from analyzer._handles.graph import Value
from analyzer._handles.program import StoredProgram, Values
from analyzer._model.arguments import Progress, listed
from analyzer._model.errors import NotFound, OpgraphError
from analyzer._model.paths import PathLike
from analyzer._model.sizes import Sizes, byte_count
from analyzer._model.table import TEXT, Table, as_frame
from analyzer._model.text import first_few
from analyzer._store.database import Database
from analyzer._store.library import query

if TYPE_CHECKING:
    import pandas as pd

    from analyzer._model.edit import Edit
    from analyzer._running.sample_inputs import Feed
    from analyzer._saving.model_files import SavedModel
    from analyzer._saving.original import Original


class Split:
    """A program divided into stages that run one after another.

    Get one from `Program.split`. `notes` says what was assumed or could not be counted.
    """

    def __init__(
        self,
        database: Database,
        program: StoredProgram,
        sizes: Sizes,
        at: Iterable[Values],
        parts: int | None,
        balance: Balance,
        max_bytes: int | str | None,
        target: list[PathLike],
    ) -> None:
        from analyzer._analyses.shapes.engine_runs import sample_data_sizes, sample_sizes
        from analyzer._audit.single_program import rows_of
        from analyzer._store.programs import stored_graph

        self.program, self._database, self._sizes = program, database, sizes
        self._saved: tuple[Original, list[Edit], list[SavedModel]] | None = None
        groups = [self._values(group) for group in ([at] if isinstance(at, str | Value) else at)]
        if sum(map(bool, (groups, parts is not None, max_bytes is not None, target))) != 1:
            raise OpgraphError("say how to split, with one of --at, --parts, --max-bytes and --target.")
        limit = None if max_bytes is None else byte_count(max_bytes)
        is_weighed = parts is not None or limit is not None
        assumed: dict[str, int] = {}
        if is_weighed:
            assumed = sample_sizes(graph := stored_graph(database, program.program_id), sizes)
            assumed |= sample_data_sizes(graph, sizes.with_dims(assumed))
        audited = [Audited(program.program_id, program.path)]
        refusals = rows_of(database, audited, query("audits.refused_ops"), target) if target else []
        refused = {row["op_id"] for row in refusals}
        with dividing(database, program, sizes.with_dims(assumed), refused) as division:
            if groups:
                self._stages = division.at(groups)
            elif parts is not None:
                self._stages = division.into_parts(parts, balance)
            elif limit is not None:
                self._stages = division.within(limit)
            else:
                self._stages = division.by_support()
        self._facts: list[dict[str, Any]] = [
            {"macs": None if assumed else stage.macs, "weight_bytes": stage.weight_bytes}
            | ({"is_supported": refused.isdisjoint(stage.nodes)} if target else {})
            for stage in self._stages
        ]
        words = first_few([f"{name}={size}" for name, size in assumed.items()])
        self.notes = [f"The cuts were weighed at {words}. Give the real sizes with --dim or --input."] * bool(assumed)
        self.notes += division.notes

    def _values(self, group: Values) -> list[Value]:
        """The values that one cut names.

        A name may have a comma in it, so a text is split at commas only if no value has it as its name.
        """
        from analyzer._analyses.pruning.ends import at_top_level

        def found(names: Iterable[str | Value]) -> list[Value]:
            return [value for name in names for value in at_top_level(self._database, self.program, name)]

        try:
            return found(listed(group))
        except NotFound:
            if not isinstance(group, str) or "," not in group:
                raise
            return found(filter(None, map(str.strip, group.split(","))))

    def __repr__(self) -> str:
        return f"<Split of {self.program.name} into {len(self._stages)}>"

    @property
    def stages(self) -> "pd.DataFrame":
        """A row for each stage: `stage`, `macs`, `weight_bytes`, and for a target `is_supported`."""
        return self._stage_table().frame()

    def _stage_table(self) -> Table:
        dtypes = {"stage": "int64", "macs": "Int64", "weight_bytes": "int64", "is_supported": "bool"}
        rows = [{"stage": number} | facts for number, facts in enumerate(self._facts)]
        return Table({name: dtypes[name] for name in rows[0]}, rows)

    @as_frame
    def save(self, folder: PathLike, *, weights: PathLike | None = None, progress: Progress | None = None) -> Table:
        """Write `stage_0`, `stage_1` and so on as `Slice.save` would, and `manifest.json`.

        Gives `stages`, with the `path`, `inputs` and `outputs` of each.
        """
        from analyzer._edit import stage_files

        original, edits = self._edits(weights)
        saved = stage_files.save(original, edits, self._facts, Path(folder), progress)
        self._saved = original, edits, saved
        stages = self._stage_table()
        written = (
            stages.with_column("path", [str(model.files[0]) for model in saved], TEXT)
            .with_column("inputs", [model.inputs for model in saved], "object")
            .with_column("outputs", [model.outputs for model in saved], "object")
            .select("stage", "path", "inputs", "outputs", *stages.columns[1:])
        )
        return written.with_attrs(notes=self.notes + list(dict.fromkeys(note for each in saved for note in each.notes)))

    @as_frame
    def verify(
        self,
        *,
        feed: "Feed" = None,
        rtol: float | None = None,
        atol: float | None = None,
        weights: PathLike | None = None,
    ) -> Table:
        """Chain the stages, and compare them with the program as `Slice.verify` does, before or after `save`."""
        from analyzer._edit import verification
        from analyzer._running.agreement import Tolerance
        from analyzer._saving import model_files

        tolerance = Tolerance(rtol, atol).checked()
        original, edits = self._saved[:2] if self._saved else self._edits(weights)
        with nullcontext(self._saved[2]) if self._saved else model_files.temporary_models(original, edits) as saved:
            return verification.of_parts(original, list(zip(edits, saved, strict=True)), self._sizes, feed, tolerance)

    def _edits(self, weights: PathLike | None) -> "tuple[Original, list[Edit]]":
        from analyzer._edit.stage_edits import edits_of
        from analyzer._saving.original import Original

        original = Original(self._database, self.program, weights)
        return original, edits_of(original, self._stages)
