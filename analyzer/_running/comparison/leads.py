"""Where to look next when two models part, and their origins do not say why."""

from collections.abc import Iterator, Mapping

from analyzer._model.table import Row
from analyzer._running.comparison.origins import OriginSearch
from analyzer._running.comparison.pairing import Pairing
from analyzer._running.comparison.segment_weights import SegmentWeights

_SEGMENTS_SEARCHED = 12  # for coarse weights, back from where the error shows
_MOST_WEIGHTS = 3


def leads(pairing: Pairing, search: OriginSearch, rows: Mapping[int, Row], is_quantized: bool) -> Iterator[str]:
    """Yields notes on where the error grows, and on what may cause that. `rows` are the pairs, by their new values."""

    def error_before(new_id: int) -> float:
        return max((rows[source]["error"] or 0 for source in search.sources(new_id)), default=0)

    def growth(new_id: int) -> float:  # past 1, a tensor has nothing in common with its counterpart any more
        return min(rows[new_id]["error"] or 0, 1) - min(error_before(new_id), 1)

    origins = [new_id for new_id, row in rows.items() if row["is_origin"]]
    shows_at = min(origins) if origins else max(rows, key=growth)
    if not origins:
        row = rows[shows_at]
        yield (
            "No segment has more error than its precision explains, so small errors add up or are magnified. "
            f"The error grows most at {row['old']}, from {error_before(shows_at):.2g} to {row['error'] or 0:.2g}."
        )
    if is_quantized:
        nearest = sorted((new_id for new_id in rows if new_id <= shows_at), reverse=True)[:_SEGMENTS_SEARCHED]
        coarse = (sentence for new_id in nearest for sentence in SegmentWeights(pairing, new_id).coarse_channels())
        yield from list(dict.fromkeys(coarse))[:_MOST_WEIGHTS]
        yield "`opgraph run NEW --feed FILE` lists the quantizers whose range does not fit your inputs."
