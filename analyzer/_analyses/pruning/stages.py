"""Where a program can be cut, and which of its ops go into which stage."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, Literal, NamedTuple, get_args

import duckdb

from analyzer._analyses.pruning.work_graph import Costs, Planner, WorkGraph
from analyzer._analyses.shapes.questions import doubts
from analyzer._analyses.shapes.stored import cursor_with_shapes
from analyzer._handles.graph import Value
from analyzer._handles.program import StoredProgram
from analyzer._model.errors import OpgraphError
from analyzer._model.sizes import Sizes
from analyzer._model.table import Table
from analyzer._model.text import counted, first_few
from analyzer._store.arrow_rows import ArrowRows, incoming
from analyzer._store.database import Database
from analyzer._store.library import query

Balance = Literal["macs", "weights"]
MOST_STAGES = 256
# What can be balanced, each with its words. Where one is not known, the next takes its place.
_MEASURES = {"macs": "MACs", "weights": "bytes of weights", "work": "numbers of ops"}


class Cut(NamedTuple):
    """A place where the program falls into two, with the tensors that cross it and their size."""

    place: int
    value_ids: list[int]
    tensors: list[str]
    bytes: int | None


class Need(NamedTuple):
    """A tensor that a stage reads and does not make."""

    value_id: int
    stage: int | None  # that makes it; None for an input of the program
    shape_op_id: int | None  # the reader, if that takes only its shape


class Stage(NamedTuple):
    """One of the parts of a program that run one after another: its nodes, what it reads and what it costs."""

    nodes: set[int]
    needs: list[Need]
    macs: int | None
    weight_bytes: int


def cuts(database: Database, program: StoredProgram, sizes: Sizes) -> Table:
    """A row for each place where the program can be cut in two, narrowest first."""
    _require_outputs(program)
    with cursor_with_shapes(database, [program.program_id], sizes) as cursor:
        found = Table.of_result(cursor.execute(query("stages.narrowest_first"), {"program": program.program_id}))
        return found.with_attrs(notes=doubts(cursor, [program.program_id]))


def _require_outputs(program: StoredProgram) -> None:
    if not program.outputs:
        raise OpgraphError(f"{program.name} declares no outputs. Write a model that does first, with `prune --to`.")


@contextmanager
def dividing(
    database: Database, program: StoredProgram, sizes: Sizes, refused: Collection[int] = ()
) -> Iterator["Division"]:
    """Give a `Division` of the program at these sizes. `refused` are the ops that a target does not take."""
    _require_outputs(program)
    with cursor_with_shapes(database, [program.program_id], sizes) as cursor:
        yield Division(cursor, program, refused)


class Division:
    """Divides a program into stages: `at` tensors, `into_parts`, `within` a size, or `by_support` of a target.

    `notes` says what its costs leave out.
    """

    def __init__(self, cursor: duckdb.DuckDBPyConnection, program: StoredProgram, refused: Collection[int]) -> None:
        self._cursor, self._program = cursor, program
        self._ids = ids = [program.program_id]
        self.notes = doubts(cursor, ids)
        self._keep("_refused", query("stages.make_refused"), ids=list(refused))
        self._keep("_nodes", query("stages.make_nodes"), ids=ids)
        self._keep("_reads", query("stages.make_reads"), ids=ids)
        self._keep("_all_units", query("stages.make_units"), ids=ids)
        self._keep("_weights", query("stages.make_weights"), ids=ids)
        if not self._all(query("stages.any_work")):
            raise OpgraphError(f"{program.name} computes nothing from its inputs, so there is nothing to split.")

    def _keep(self, table: str, sql: str, **parameters: Any) -> None:
        self._cursor.execute(f"CREATE OR REPLACE TEMP TABLE {table} AS {sql}", parameters)

    def _all(self, sql: str, **parameters: Any) -> list[tuple[Any, ...]]:
        return self._cursor.execute(sql, parameters).fetchall()

    @cached_property
    def _cuts(self) -> list[Cut]:
        sql = query("stages.cuts")
        return sorted(Cut(*row) for row in self._all(sql, ids=self._ids))

    def at(self, groups: Sequence[Sequence[Value]]) -> list[Stage]:
        """Cut at each group of tensors. Tensors that are no listed cut end a stage that has just what they need."""
        ids = [[value.value_id for value in group] for group in groups]
        places = {frozenset(cut.value_ids): cut.place for cut in self._cuts}
        if all(frozenset(cut) in places for cut in ids):
            self._keep("_assigned", query("stages.at_places"), places=sorted({places[frozenset(cut)] for cut in ids}))
            return self._stages()
        made = dict(self._all(query("stages.places_of_read_values")))
        for group in groups:
            if not any(made.get(value.value_id) for value in group):
                raise OpgraphError(
                    f"there is no cut at {first_few(list(map(str, group)))}: a cut is at tensors that are computed "
                    f"from the inputs and then read.{self._nearest(0)}"
                )
        ids.sort(key=lambda cut: max(made.get(value_id) or 0 for value_id in cut))
        stages = [stage for stage, cut in enumerate(ids) for _ in cut]
        self._keep("_assigned", query("stages.up_to_values"), ids=[id_ for cut in ids for id_ in cut], stages=stages)
        for name, place in self._all(query("stages.severed"), program=self._program.program_id)[:1]:
            raise OpgraphError(
                f"that cut would separate {name} from an op that must be with it: it is no plain tensor, or is "
                f"written in place.{self._nearest(place)}"
            )
        return self._stages()

    def _nearest(self, place: int) -> str:
        """A sentence for an error message, which suggests the cut that is nearest to a place."""
        cut = min(self._cuts, key=lambda cut: (abs(cut.place - place), len(cut.tensors)), default=None)
        return f" The nearest cut is --at {','.join(cut.tensors)}." if cut else " The program has no cut."

    def into_parts(self, count: int, balance: Balance) -> list[Stage]:
        """Divides into `count` stages, balanced in MACs or in weights.

        Of the splits whose heaviest stage is within a tenth of the lightest possible, it takes the narrowest.
        """
        if balance not in get_args(Balance):
            raise OpgraphError(f"balance must be macs or weights, not {balance!r}.")
        most = min(self._graph.size, MOST_STAGES)
        if not 1 <= count <= most:
            raise OpgraphError(
                f"{self._program.name} can be split into at most {counted(most, 'stage')}, and not into {count}. "
                f"The nearest is --parts {min(max(count, 1), most)}."
            )
        planner = self._planner(self._balanced_costs(balance))
        return self._planned(planner.narrowest(count, planner.lowest_limit(count) * 11 // 10))

    def _balanced_costs(self, balance: Balance) -> Costs:
        """The costs to balance: those that are asked for, or else with a note the next best that are known."""
        lacking = []
        for measure in list(_MEASURES)[list(_MEASURES).index(balance) :]:
            rows = self._all(query(f"stages.{measure}_by_unit"))
            costs = [cost for _, _, cost in rows]
            if None not in costs and any(costs):
                break
            lacking.append(f"{_MEASURES[measure]} are {'not all known' if None in costs else 'all 0'}")
        if lacking:
            self.notes.append(f"The {' and the '.join(lacking)}, so the stages are balanced by {_MEASURES[measure]}.")
        return self._graph.costs(rows)

    def within(self, max_bytes: int) -> list[Stage]:
        """Divides into the fewest stages that each have at most `max_bytes` of weights, at the narrowest cuts."""
        rows = self._all(query("stages.weights_by_unit"))
        if any(size is None for _, _, size in rows):
            raise OpgraphError(f"{self._program.name} has a weight of unknown size, so no limit on bytes can be kept.")
        planner = self._planner(self._graph.costs(rows))
        count = planner.fewest_stages(max_bytes)
        if count is None or count > MOST_STAGES:
            name, wish = self._program.name, f"at most {max_bytes:,} bytes of weights in each stage"
            verdict = (
                f"no split of {name} has {wish}, as an op, or ops that must stay together, have more."
                if count is None
                else f"no split of {name} into up to {MOST_STAGES} stages was found that has {wish}."
            )
            raise OpgraphError(f"{verdict} The nearest is --max-bytes {planner.lowest_limit(MOST_STAGES)}.")
        return self._planned(planner.narrowest(count, max_bytes))

    @cached_property
    def _graph(self) -> WorkGraph:
        for table in ("work", "needs", "passages"):
            self._keep(f"_{table}", query(f"stages.make_{table}"), ids=self._ids)
        return WorkGraph(self._cursor)

    def _planner(self, costs: Costs) -> Planner:
        from analyzer._analyses.pruning.exact_stages import MOST_GROUPS, ExactPlanner
        from analyzer._analyses.pruning.stage_search import SearchPlanner

        return (ExactPlanner if self._graph.size <= MOST_GROUPS else SearchPlanner)(self._graph, costs)

    def _planned(self, stage_of_groups: list[int]) -> list[Stage]:
        units, groups = zip(*self._graph.group_of.items(), strict=True)
        assigned = {"unit_id": units, "stage": [stage_of_groups[group] for group in groups]}
        with incoming(self._cursor, ArrowRows.of_columns(assigned)):
            self._keep("_assigned", "FROM _incoming")
        return self._stages()

    def by_support(self) -> list[Stage]:
        """Divide into stages that alternate between the ops that the target takes and those that it refuses."""
        counts = {}
        for opening in (False, True):
            self._keep("_assigned", query("stages.by_support"), opening=opening, most=MOST_STAGES)
            ((counts[opening],),) = self._all(query("stages.stage_count"))
        if counts[False] <= counts[True]:
            self._keep("_assigned", query("stages.by_support"), opening=False, most=MOST_STAGES)
        if min(counts.values()) >= MOST_STAGES:
            raise OpgraphError(f"the ops that the target takes and refuses alternate more than {MOST_STAGES} times.")
        return self._stages()

    def _stages(self) -> list[Stage]:
        """Build the stages from the temporary table `_assigned`, which has the stage of each unit."""
        program = self._program.program_id
        self._keep("_assigned", query("stages.stage_of_units"))
        self._keep("_held", query("stages.contents"), program=program)
        totals = self._all(query("stages.totals"), program=program)
        stages = [Stage(set(nodes), [], macs, size) for _, nodes, macs, size in totals]
        for stage, *need in self._all(query("stages.needs")):
            stages[stage].needs.append(Need(*need))
        return stages
