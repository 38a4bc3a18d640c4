"""How far the model's mistakes could move a hotspot's mitotic count, and with it the score."""

from collections.abc import Sequence

import msgspec
import numpy as np

from bench.clinical.correction import DRAWS
from bench.clinical.hotspots import mitotic_score
from bench.scoring.error_rates import ErrorRates

_LEAST_MITOSES = 30  # in validation
_TRUST = 10  # looks that validation's precision is worth


class MitoticRange(msgspec.Struct, frozen=True):
    low: int
    high: int | None  # None where the model's misses are unknown
    scores: list[int]  # that a count in this range would get

    def doubt(self) -> str | None:
        if len(self.scores) < 2:
            return None
        scores = " or ".join(map(str, self.scores))
        if self.high is None:
            return f"The model's mistakes on such a slide are not known, so the score could be {scores}."
        return f"The model's mistakes could change the score: {self.low} to {self.high} mitoses, score {scores}."


class MitosisRules(msgspec.Struct, frozen=True):
    classes: Sequence[str]  # that are counted
    cutoffs: tuple[float, float]
    errors: ErrorRates | None

    def range_of(self, mm2: float, unreviewed: int, confirmed: int = 0, rejected: int = 0) -> MitoticRange:
        errors, groups = self.errors, [self.classes]
        if errors is None or errors.cells(groups)[0] < _LEAST_MITOSES:
            return MitoticRange(confirmed, None, list(range(mitotic_score(confirmed / mm2, self.cutoffs), 4)))
        rng = np.random.default_rng(0)
        rates = errors.drawn(groups, DRAWS, rng)
        recall, false_alarms = rates.called[:, 0, 0], rates.false_alarms[:, 0]
        precision = recall / (recall + false_alarms)
        if errors.mm2:  # false alarms may follow the mitoses, or the area; half of the draws take each view
            expected = false_alarms * errors.cells(groups)[0] / errors.mm2 * mm2
            precision[::2] = np.clip(1 - expected / max(unreviewed + confirmed + rejected, 1), 0, 1)[::2]
        # The cells that a person picks may be the plain ones, so their answers count for half the draws only.
        judged = (_TRUST * precision + confirmed) / (_TRUST + confirmed + rejected)
        hits = confirmed + rng.binomial(unreviewed, np.where(rng.random(DRAWS) < 0.5, judged, precision))
        low, high = np.quantile(hits + rng.negative_binomial(hits + 0.5, recall), [0.025, 0.975]).round().astype(int)
        lowest, highest = (mitotic_score(count / mm2, self.cutoffs) for count in (low, high))
        return MitoticRange(int(low), int(high), list(range(lowest, highest + 1)))
