"""Tells the causes of a difference from its consequences, by replaying the new model on the old one's tensors.

A pair is a suspect if its own error is more than its precision explains. Each replay also makes the pairs better, since
it takes away the drift that hides counterparts. A suspect that is left then is an origin, unless it is cleared.
"""

from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise

from analyzer._running.comparison.explanations import Explanation
from analyzer._running.comparison.pairing import Pairing, Segment
from analyzer._running.comparison.precision import FLOAT32, INT8
from analyzer._running.comparison.sides import Sample
from analyzer._running.comparison.watchers import Keeper, Replayer

_MOST_ROUNDS = 6
_STEPS_TO_CANCEL = 6  # the pairs within which a difference that is no fault must vanish again
_MOST_FUSED_OPS = 8  # that one op of an optimized model usually stands for
_MOST_MAGNIFIED = 30  # how many times its tolerance an error can be that is only magnified rounding
_MOST_COARSENESS = 3  # the same for sound codes


class OriginSearch:
    """Searches one pair of models, whose tensors `old` and `new` have kept. `run` gives the origins.

    `tolerance` is the error that the narrower precision explains, and `most_error` the most at which tensors pair.
    """

    def __init__(
        self, pairing: Pairing, old: Keeper, new: Keeper, samples: Sequence[Sample], tolerance: float, most_error: float
    ) -> None:
        self._pairing, self._old, self._new, self._samples = pairing, old, new, samples
        self._tolerance, self._most_error = tolerance, most_error
        self._is_quantized = tolerance >= INT8.own_error
        self._irreplaceable = set(pairing.new.irreplaceable())

    def run(self) -> list[int]:
        """The new values of the pairs that are origins, in order. After it, `pairs` and `own_errors` are final."""
        self._pairing.by_numbers(self._most_error)
        self._settle_pairs()
        if harmless := self._harmless(self._causes()):
            self._pairing.refute(harmless)
            self._measure()
        causes = self._causes()
        origins = sorted(causes - self._magnified_rounding(causes), reverse=True)
        return sorted({self._segments[origin].op_id: origin for origin in origins}.values())  # one result of each op

    @property
    def own_errors(self) -> Mapping[int, float]:
        return self._replayed.errors

    def tolerance(self, new_id: int) -> float:
        """The own error that a pair may have. The same float32 ops on both sides leave no room for more."""
        seen = self._old.seen.get(self.pairs[new_id].old_id), self._new.seen.get(new_id)
        is_exact = self._segments[new_id].is_alike and all(each and each.dtype == "float32" for each in seen)
        return FLOAT32.own_error if is_exact else self._tolerance

    def sources(self, new_id: int) -> list[int]:
        """The pairs at which a pair's segment starts."""
        return self._segments[new_id].sources

    def explanation(self, new_id: int) -> Explanation:
        tensors = self._old.files.load(self.pairs[new_id].old_id), self._new.files.load(new_id)
        return Explanation(self._pairing, new_id, tensors, self.tolerance(new_id))

    def _replay(self, held_back: Collection[int] = (), jitters: bool = False) -> Replayer:
        new, held_back = self._new, {*held_back, *self._irreplaceable}
        replayer = Replayer(new.first_value, new.wanted, new.codings, self._old.files, self.pairs, held_back, jitters)
        return self._pairing.new.watch(self._samples, replayer)

    def _measure(self) -> None:
        self.pairs, self._segments = self._pairing.pairs(), self._pairing.segments()
        self._replayed = self._replay()
        self._suspects = set(filter(self._is_suspect, self.own_errors))

    def _settle_pairs(self) -> None:
        """Replays and pairs again, until nothing changes."""
        self._measure()
        for round_ in range(_MOST_ROUNDS):
            if not self._suspects and (round_ or not self._is_quantized):  # only codes drift enough to hide pairs
                return
            # After a replay, a sound tensor is close to its counterpart. A faulty one may be close to any.
            self._pairing.by_numbers(min(self._most_error, max(10 * self._tolerance, 1e-3)), self._replayed.seen)
            self._pairing.refute(self._misleading_pairs() | self._slipped_pairs())
            if self._suspects:
                self._pairing.segments()
                self._pairing.by_structure(self._suspects)
            if self._pairing.pairs() == self.pairs:
                return
            self._measure()

    def _is_suspect(self, new_id: int) -> bool:
        """Whether a pair's own error is too large.

        Sound codes can be coarse: for a weight with an outlier, or where the processor's sums saturate. So a quantized
        segment that is not far off is a suspect only if something in it differs.
        """
        error, tolerance = self.own_errors[new_id], self.tolerance(new_id)
        if INT8.own_error <= tolerance < error < _MOST_COARSENESS * tolerance:
            return bool(self.explanation(new_id).differences())
        return error > tolerance

    def _causes(self) -> set[int]:
        """The suspects, without those that read one which could not be replaced, or follow from another size."""
        passed_on, resized = self._suspects & self._replayed.unreplaced, self._replayed.resized
        after_resizing = range(min(resized, default=0) + 1, max(resized, default=0) + 1)
        independent = (new_id for new_id in self._suspects if passed_on.isdisjoint(self._segments[new_id].sources))
        return {new_id for new_id in independent if new_id not in after_resizing}

    def _misleading_pairs(self) -> set[int]:
        """The doubtful pairs just before the last of a row of suspects, if its ops differ between the models.

        A faulty tensor can be nearest to the wrong old one, such as its own operand. What reads it is then off too.
        """
        causes = self._causes()
        read_by_causes = {source for cause in causes for source in self._segments[cause].sources}
        misled = [segment for cause in causes - read_by_causes if not (segment := self._segments[cause]).is_alike]
        doubtful, pairs = {row["new_id"]: row for row in self._pairing.rows("doubtful")}, self._pairing.pairs()

        def is_misleading(source: int, segment: Segment) -> bool:
            doubt = doubtful.get(source)
            # A guess may only be off because of another wrong one, which the numbers have just mended.
            if pairs != self.pairs if doubt and doubt["is_guess"] else pairs.get(source) != self.pairs[source]:
                return False
            if source in causes:
                return bool(doubt) or segment.old_surplus > _MOST_FUSED_OPS
            return bool(doubt and doubt["is_odd"] and segment.old_surplus > 0)

        return {source for segment in misled for source in segment.sources if is_misleading(source, segment)}

    def _slipped_pairs(self) -> set[int]:
        """The pairs between two suspects, if one of those lacks many ops and the other has as many to spare.

        A faulty tensor can be nearest to one of another layer, and that layer's ops then fall into the wrong segment.
        """
        surpluses = [(suspect, self._segments[suspect].old_surplus) for suspect in sorted(self._suspects)]
        uneven = [(suspect, surplus) for suspect, surplus in surpluses if abs(surplus) > _MOST_FUSED_OPS]
        spans = [range(first, last) for (first, surplus), (last, other) in pairwise(uneven) if surplus == -other]
        return {new_id for new_id in self.pairs if any(new_id in span for span in spans)}

    def _harmless(self, causes: set[int]) -> set[int]:
        """The pairs that only look like faults: if they are left as they are, the difference soon vanishes again.

        One exporter scales a product, and another each factor. One subtracts the maximum before a softmax.
        """
        near = [row for row in self._pairing.onward(causes, _STEPS_TO_CANCEL) if len(row["new_ids"]) > 1]
        if not near:
            return set()
        held_back = {new_id for row in near for new_id in row["new_ids"]}
        errors = self._replay(held_back).errors
        floats = (new_id for new_id in errors if new_id in self._new.seen and self._new.seen[new_id].is_float)
        sound = [new_id for new_id in floats if errors[new_id] <= self._error_without_fault(new_id)]
        spreads = self._pairing.onward(causes & held_back, _STEPS_TO_CANCEL + 1, barriers=sound)
        enclosed = (row["new_ids"] for row in spreads if row["dies_out"] and held_back >= set(row["new_ids"]))
        return set().union(*enclosed)

    def _error_without_fault(self, new_id: int) -> float:
        """The error that a pair can have from the rounding of a few segments. Codes hide too much to allow any."""
        drift = 0 if self._is_quantized else self._tolerance / (10 if self._tolerance == FLOAT32.own_error else 2)
        return max(drift, min(1.2 * self.own_errors.get(new_id, 0), self.tolerance(new_id)))

    def _magnified_rounding(self, causes: set[int]) -> set[int]:
        """The suspects whose error grows with the rounding of their operands, as that of a large exponent does."""
        floats = (cause for cause in causes if self.tolerance(cause) < INT8.own_error)
        near = {cause for cause in floats if self.own_errors[cause] < _MOST_MAGNIFIED * self.tolerance(cause)}
        errors = self._replay(jitters=True).errors if near else {}
        return {cause for cause in near if errors.get(cause, 0) > 2 * self.own_errors[cause]}
