"""How far the model's mistakes could move a hotspot's mitotic count, and with it the score."""

import msgspec
import numpy as np

from bench.clinical.correction import DRAWS
from bench.clinical.hotspots import mitotic_score
from bench.core.errors import listed
from bench.scoring.error_rates import ErrorRates

_LEAST_MITOSES = 30  # in validation
_TRUST = 10  # looks that validation's precision is worth


class MitoticRange(msgspec.Struct, frozen=True):
    count: int  # the model's, less those that a person has rejected
    score: int | None  # None with too little tissue
    low: int
    high: int | None  # None where the model's misses are unknown
    scores: list[int]  # that a count in this range would get
    doubts: list[str]  # why the score is not settled

    def __str__(self) -> str:
        mitoses = f"at least {self.low}" if self.high is None else f"{self.low} to {self.high}"
        return f"{mitoses}, score {listed(self.scores, 'or')}" if self.scores else mitoses


class HotspotCount(msgspec.Struct, frozen=True, kw_only=True):
    """All that a score needs, so that it can be worked out again as a person goes over the mitoses."""

    found: int
    mm2: float
    cutoffs: tuple[float, float] | None  # None with too little tissue for a score
    classes: list[str]  # that are counted
    errors: ErrorRates | None  # None where validation says nothing of this slide
    next_score: int | None = None  # the highest among the other hotspots
    doubts: list[str] = []  # that no review lifts
    warning: str | None = None  # of the preparation

    def range_after(self, confirmed: int = 0, rejected: int = 0) -> MitoticRange:
        count, doubts = self.found - rejected, list(self.doubts)
        low, high = self._bounds(confirmed, rejected)
        if not self.cutoffs:
            return MitoticRange(count, None, low, high, [], [*filter(None, [self.warning]), *doubts])
        score, lowest = (mitotic_score(mitoses / self.mm2, self.cutoffs) for mitoses in (count, low))
        highest = 3 if high is None else mitotic_score(high / self.mm2, self.cutoffs)
        scores = list(range(lowest, highest + 1))
        if lowest < highest and high is None:
            possible = listed(scores, "or")
            unknown = f"The model's mistakes on such a slide are not known, so the score could be {possible}."
            doubts = [*filter(None, [self.warning]), *doubts, unknown]
        elif lowest < highest:
            others = listed(sorted({*scores} - {score}), "or")
            doubts.append(f"The model's mistakes could change the score to {others}.")
        if (self.next_score or 0) > highest:
            doubts.append(f"Another hotspot, which has not been reviewed, scores {self.next_score}.")
        return MitoticRange(count, score, low, high, scores, doubts)

    def _bounds(self, confirmed: int, rejected: int) -> tuple[int, int | None]:
        """At 95%. They always hold the count as it stands."""
        errors, groups, unreviewed = self.errors, [self.classes], self.found - confirmed - rejected
        if errors is None or errors.cells(groups)[0] < _LEAST_MITOSES:
            return confirmed, None
        rng = np.random.default_rng(0)
        rates = errors.drawn(groups, DRAWS, rng)
        recall, false_alarms = rates.called[:, 0, 0], rates.false_alarms[:, 0]
        precision = recall / (recall + false_alarms)
        if errors.mm2:  # false alarms may follow the mitoses, or the area; half of the draws take each view
            expected = false_alarms * errors.cells(groups)[0] / errors.mm2 * self.mm2
            precision[::2] = np.clip(1 - expected / max(self.found, 1), 0, 1)[::2]
        # The cells that a person picks may be the plain ones, so their answers count for half the draws only.
        judged = (_TRUST * precision + confirmed) / (_TRUST + confirmed + rejected)
        hits = confirmed + rng.binomial(unreviewed, np.where(rng.random(DRAWS) < 0.5, judged, precision))
        low, high = np.quantile(hits + rng.negative_binomial(hits + 0.5, recall), [0.025, 0.975]).round().astype(int)
        return min(int(low), self.found - rejected), max(int(high), self.found - rejected)
