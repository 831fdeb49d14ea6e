"""Runs trials on several draws of the inputs, and says of each output whether it stayed the same."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from analyzer._model.table import TEXT, Table
from analyzer._running import sample_inputs
from analyzer._running.agreement import RELATIVE_TOLERANCES, Agreement, Answers, Tolerance, agreement, are_identical
from analyzer._running.inside_child import Failure
from analyzer._running.runtime_process import Array, CannotRun, Chain, execute, runtime_of
from analyzer._running.sample_inputs import ADVICE, Sampler, Style
from analyzer._running.trials import Trial, WholeTrial
from analyzer._saving.original import Original
from analyzer._store.library import query

COLUMNS = {
    "output": TEXT,
    "largest_difference": "float64",
    "is_same": "boolean",
    "compared_at": "object",
    "only_run_at": "object",
    "reason": TEXT,
}
_SEED, _OTHER_SEED = 1, 2


@dataclass
class _Evidence:
    """What the runs of one trial have shown."""

    trial: Trial
    answers: dict[int, list[Answers]] = field(default_factory=lambda: defaultdict(list))  # by output
    has_run: bool = False  # whether both sides got through some draw
    original_failure: Failure | None = None
    result_failure: Failure | None = None  # on a draw that the original did not fail on
    # The outputs that another seed changes.
    random_in_original: set[int] = field(default_factory=set)
    random_in_result: set[int] = field(default_factory=set)


def verdicts(
    original: Original, trials: Sequence[Trial], outputs: Mapping[str, int], sampler: Sampler, tolerance: Tolerance
) -> Table:
    """Run the trials, and give a row for each of the result's `outputs` that says whether it stayed the same.

    `outputs` maps names to value ids. If one is undecided and none differs, further styles of input are tried.
    """
    judge = _Judge(original, trials, outputs, sampler, tolerance)
    judge.run([sample_inputs.FED_STYLES if trial.is_fed else sample_inputs.SEEDED_STYLES for trial in trials])
    if None in (states := [judge.row(name)[2] for name in outputs]) and False not in states:
        judge.run([sample_inputs.FURTHER_STYLES] * len(trials))
    judge.require_a_run_of_the_original()
    return Table.of_tuples(COLUMNS, map(judge.row, outputs))


def outputs_that_must_vary(original: Original, outputs: Sequence[int]) -> set[int]:
    """Those of some values that should change with the inputs' numbers.

    One that no input's elements reach, such as a shape, need not. But a model that has only such has lost its inputs.
    """
    fed = original.database.column(
        query("pruning.fed_values"),
        program=original.program.program_id,
        values=list(map(original.ids.stored_value, outputs)),
    )
    return set(map(original.ids.graph_value, fed)) or set(outputs)


class _Judge:
    """Runs trials, collects what they show, and makes a verdict on each output from it."""

    def __init__(
        self,
        original: Original,
        trials: Sequence[Trial],
        outputs: Mapping[str, int],
        sampler: Sampler,
        tolerance: Tolerance,
    ) -> None:
        graph = original.graph
        self._original, self._outputs, self._sampler = original, outputs, sampler
        self._evidence = list(map(_Evidence, trials))
        dtypes = {value.type.dtype or "" for value in graph.ssa_values}
        self._tolerance = tolerance._replace(
            model_rtol=max((RELATIVE_TOLERANCES.get(dtype, 0) for dtype in dtypes - {"float32"}), default=0)
        )
        self._may_be_random = any(op.effect == "random" for op in graph.ops)
        self._must_vary = outputs_that_must_vary(original, list(outputs.values()))

    def run(self, styles: Sequence[Sequence[Style]]) -> None:
        """Run each trial on one draw for each of its styles, all in one process, and add to the evidence."""
        given: dict[str, Array] = {}
        chains: list[Chain] = []
        draws: list[tuple[_Evidence, str, int, range]] = []  # with a name, a seed, and the numbers of its chains
        for evidence, own_styles in zip(self._evidence, styles, strict=True):
            trial = evidence.trial
            for style in own_styles:
                arrays = self._sampler.draw(style, trial.shapes)
                for seed in (_SEED, _OTHER_SEED)[: 1 + (self._may_be_random and style == own_styles[0])]:
                    draw, first = f"{len(draws)}", len(chains)
                    given |= trial.given(draw, arrays)
                    chains += [*trial.original_chains(draw, seed), trial.result_chain(draw, seed)]
                    draws.append((evidence, draw, seed, range(first, len(chains))))
        made, failures = execute(self._original, chains, given)
        before: dict[int, Answers] = {}
        for evidence, draw, seed, (*original_chains, result_chain) in draws:
            if failure := next((failures[number] for number in original_chains if number in failures), None):
                evidence.original_failure, before = evidence.original_failure or failure, {}
            elif failure := failures.get(result_chain):
                evidence.result_failure, before = evidence.result_failure or failure, {}
            else:
                found = {id_: evidence.trial.answers(draw, id_, made) for id_ in self._outputs.values()}
                now = {value_id: answers for value_id, answers in found.items() if answers is not None}
                if seed == _SEED:
                    _note(evidence, now)
                else:
                    _note_chance(evidence, before, now)
                before = now

    def require_a_run_of_the_original(self) -> None:
        """Raise if the original failed on every draw of some trial."""
        failed = [evidence for evidence in self._evidence if evidence.original_failure and not evidence.has_run]
        for evidence in (evidence for evidence in failed if not evidence.result_failure):
            failure, runtime = evidence.original_failure, runtime_of(self._original).module
            assert failure
            if not failure.is_loaded:
                raise CannotRun(f"{runtime} cannot load the original: {failure.cause}")
            inputs, advice = "seeded inputs", ADVICE
            if evidence.trial.is_fed:
                inputs, advice = "the feed", "Give a feed that it takes."
            raise CannotRun(
                f"the original refuses {inputs} of {evidence.trial.describe()}. {advice} "
                f"{runtime} says: {failure.cause}"
            )

    def row(self, name: str) -> tuple[str, float | None, bool | None, list[str], list[str], str | None]:
        """One output's verdict over all trials, as a row of `COLUMNS`."""
        found = [(evidence, self._agreement(evidence, self._outputs[name])) for evidence in self._evidence]
        judged = [
            (evidence.trial.describe(), agreed) for evidence, agreed in found if agreed and agreed.is_same is not None
        ]
        only_run = [
            e.trial.describe() for e, agreed in found if e.has_run and (agreed is None or agreed.is_same is None)
        ]
        compared = [sizes for sizes, _ in judged]
        largest = max((agreed.largest_difference or 0 for _, agreed in judged), default=None)
        for sizes, differing in ((sizes, agreed) for sizes, agreed in judged if not agreed.is_same):
            return name, largest, False, compared, only_run, f"at {sizes}, {differing.reason}"
        for evidence in (evidence for evidence, _ in found if evidence.result_failure and not evidence.has_run):
            return name, largest, None, compared, only_run, f"at {evidence.trial.describe()}, {_failing(evidence)}"
        reasons = [agreed.reason for _, agreed in found if agreed] or ["the original has no answer to compare it with"]
        return (
            (name, largest, True, compared, only_run, None) if judged else (name, None, None, [], only_run, reasons[0])
        )

    def _agreement(self, evidence: _Evidence, output: int) -> Agreement | None:
        """One trial's verdict on one output; None if there was nothing to compare."""
        if evidence.result_failure and self._is_to_blame(evidence):
            return Agreement(False, np.inf, _failing(evidence))
        if not (draws := evidence.answers[output]):
            return None
        is_random = output in evidence.random_in_original
        found = agreement(draws, self._tolerance, must_vary=output in self._must_vary and not is_random)
        is_chance = is_random and output in evidence.random_in_result and found.largest_difference != np.inf
        if found.is_same is False and is_chance:
            whole = isinstance(evidence.trial, WholeTrial)
            return Agreement(None, None, "it is random" + ", and the two do not draw the same numbers" * whole)
        return found

    def _is_to_blame(self, evidence: _Evidence) -> bool:
        """Whether the result's failure cannot lie with the inputs, as the original takes the like of them."""
        assert evidence.result_failure
        if type(evidence.trial) is not Trial or not evidence.result_failure.is_loaded:
            return True
        return not evidence.has_run and any(other.has_run for other in self._evidence)


def _note(evidence: _Evidence, answers: Mapping[int, Answers]) -> None:
    evidence.has_run = True
    for output, pair in answers.items():
        evidence.answers[output].append(pair)


def _note_chance(evidence: _Evidence, first: Mapping[int, Answers], second: Mapping[int, Answers]) -> None:
    """Note which outputs are random, from two runs on the same inputs with different seeds."""
    for output in first.keys() & second.keys():
        sides = evidence.random_in_original, evidence.random_in_result
        for random, a, b in zip(sides, first[output], second[output], strict=True):
            if not are_identical(a, b):
                random.add(output)


def _failing(evidence: _Evidence) -> str:
    assert evidence.result_failure
    return f"{evidence.result_failure.path.name} fails: {evidence.result_failure.cause}"
