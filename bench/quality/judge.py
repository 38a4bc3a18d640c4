"""Comparing a batch's feature distributions with each reference's. docs/quality.md gives the reasons."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from bench.core.errors import counted, listed
from bench.quality.nuclei import FEATURES, Scale
from bench.quality.reference import Reference
from bench.quality.wording import differences

Values = Sequence[np.ndarray]  # for each field, (nuclei, features)

LEAST_BATCH_NUCLEI = 10
PASS_MARK = 0.5
DONT_RELY = "Don't rely"
USUAL_BATCH = 30

_GRID, _REACH = 64, 16  # points, and spreads to either side, on which distributions are compared
_DRAWS = 200
_SIZES = (1, 2, 3, 5, 8, 12, 16, 20, 26, USUAL_BATCH)  # of batch, that are calibrated for
_LEAST_SHIFT = 0.35  # of a feature's spread: a smaller one is no change of preparation, however sure
_LEAST_SPREAD = np.array([4.0] * 9 + [0.1, 0.02, 0.02, 1.0, 0.03])
_LEAST_GROUP_FIELDS, _LEAST_GROUPS = 4, 3
_WORST_FEATURES, _UNSELECTED_WEIGHT, _APART = 3, 0.7, 1.5
_MARGIN = 1.3


class Blame(msgspec.Struct, frozen=True):
    feature: str
    excess: float  # its distance, in multiples of what the reference's own batches reach
    batch_median: float
    reference_median: float


class Verdict(msgspec.Struct, frozen=True):
    verdict: Literal["accepted", "outside", "cannot tell"]
    accepted: bool
    nearest: str | None
    quality: float | None  # 1 is the same distributions, and 0.5 the limit
    blamed: list[Blame]
    qualities: dict[str, float]  # by reference
    nuclei: int
    images: int
    differences: list[str] = []  # from the nearest reference, such as "darker"
    other_differences: dict[str, list[str]] = {}  # by reference: a spoilt batch may lie nearest to a foreign one

    def __str__(self) -> str:
        if self.quality is None:
            return f"cannot tell: {self.reason}"
        causes = "" if self.accepted else f": {self.reason}"
        return f"{'like' if self.accepted else 'outside'} {self.nearest} (quality {self.quality:.2f}){causes}"

    @property
    def reason(self) -> str:
        if self.verdict == "cannot tell":
            found = f"{self.nuclei} of the {LEAST_BATCH_NUCLEI} nuclei that it takes"
            return f"{counted(self.images, 'image')} gave {found}, perhaps being empty or out of focus"
        return "" if self.accepted else listed(self.differences)

    def warning(self, result: str, pictures: str = "photos") -> str | None:
        if self.accepted:
            return None
        if self.verdict == "cannot tell":
            return f"The preparation could not be checked: {self.reason}."
        return f"{DONT_RELY} on this {result}: the {pictures} are {self.reason} than those that the model knows."


class Description(msgspec.Struct, frozen=True):
    """Of a reference, among the others."""

    images: int
    nuclei: int
    features: list[str]  # that set it apart
    weight: float
    cannot_be_told_from: list[str]


class _Comparison(NamedTuple):
    quality: float
    protocol: _Protocol
    excess: np.ndarray  # by feature, in multiples of its tolerance
    nuclei: np.ndarray

    def in_words(self) -> list[str]:
        return differences(self.excess, np.median(self.nuclei, axis=0), self.protocol.median)


class _Calibration(NamedTuple):
    tolerance: np.ndarray  # by feature
    selected: np.ndarray
    limit: float
    alike: list[str]  # references that this one cannot be told from


class _Protocol:
    def __init__(self, reference: Reference) -> None:
        self.name, self.scale, self.fields = reference.name, reference.scale, reference.values()
        low, self.median, high = np.percentile(np.vstack(self.fields), [16, 50, 84], axis=0)
        self.spread = np.maximum((high - low) / 2, _LEAST_SPREAD)
        self.curves = self.cumulative(self.fields)
        self.mean_curve = self.curves.mean(axis=0)
        groups = np.array([field.group for field in reference.fields])
        members = [np.flatnonzero(groups == group) for group in np.unique(groups)]
        self.draws = cache(self._draw)
        self.groups = [fields for fields in members if len(fields) >= _LEAST_GROUP_FIELDS]
        if len(self.groups) < _LEAST_GROUPS:  # neighbours by name tend to come from one slide
            self.groups = np.array_split(np.arange(len(groups)), max(2, len(groups) // USUAL_BATCH))

    def cumulative(self, fields: Values) -> np.ndarray:
        """Each field's distribution functions. Fields weigh alike: the nuclei of one are not independent."""
        grid = np.linspace(-_REACH, _REACH, _GRID)
        step = grid[1] - grid[0]
        ramps = np.clip((grid - ((np.vstack(fields) - self.median) / self.spread)[..., None]) / step + 0.5, 0, 1)
        lengths = np.array(list(map(len, fields)))
        return (np.add.reduceat(ramps, np.cumsum(lengths) - lengths) / lengths[:, None, None]).astype(np.float32)

    @staticmethod
    def distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Wasserstein's, in spreads, by feature."""
        return np.abs(first - second).sum(axis=-1) * 2 * _REACH / (_GRID - 1)

    def _draw(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Weights on the fields: batches of one slide's fields or of any, and for each the fields that it leaves."""
        rng, count = np.random.default_rng(0), len(self.fields)
        batch, rest = np.zeros((2, _DRAWS, count), np.float32)
        for draw in range(_DRAWS):
            pool = self.groups[draw // 2 % len(self.groups)] if draw % 2 else rng.permutation(count)[: count // 2]
            batch[draw] = np.bincount(rng.choice(pool, size), minlength=count)
            rest[draw] = batch[draw] == 0
            rest[draw, pool] *= draw % 2 == 0
        return batch / size, rest / rest.sum(axis=1, keepdims=True)


class Judge:
    def __init__(self, references: Sequence[Reference]) -> None:
        self._protocols = [_Protocol(reference) for reference in references]
        self.scales = list(dict.fromkeys(reference.scale for reference in references))
        self._calibration = cache(self._calibrate)
        self._as_seen_by = cache(lambda viewer, other: viewer.cumulative(other.fields))

    def __call__(self, batch: Values | Mapping[Scale, Values]) -> Verdict:
        """References of different scales each need the batch at their own."""
        by_scale = batch if isinstance(batch, Mapping) else dict.fromkeys(self.scales, batch)
        comparisons = list(filter(None, (self._compare(by_scale[known.scale], known) for known in self._protocols)))
        if not comparisons:
            fields = by_scale[self.scales[0]]
            return Verdict("cannot tell", False, None, None, [], {}, sum(map(len, fields)), len(fields))
        quality, nearest, excess, nuclei = max(comparisons, key=lambda comparison: comparison.quality)
        medians = np.median(nuclei, axis=0)
        blamed = [
            Blame(FEATURES[at], *np.round([excess[at], medians[at], nearest.median[at]], 3).tolist())
            for at in np.argsort(-excess)[:_WORST_FEATURES]
        ]
        qualities = {comparison.protocol.name: round(comparison.quality, 4) for comparison in comparisons}
        accepted, images = quality >= PASS_MARK, len(by_scale[nearest.scale])
        verdict: Literal["accepted", "outside"] = "accepted" if accepted else "outside"
        words = {comparison.protocol.name: comparison.in_words() for comparison in comparisons if not accepted}
        of_nearest = words.pop(nearest.name, [])
        return Verdict(
            verdict,
            accepted,
            nearest.name,
            qualities[nearest.name],
            blamed,
            qualities,
            len(nuclei),
            images,
            of_nearest,
            words,
        )

    def describe(self) -> dict[str, Description]:
        descriptions = {}
        for protocol in self._protocols:
            _, selected, limit, alike = self._calibration(protocol, USUAL_BATCH)
            features = [FEATURES[at] for at in np.flatnonzero(selected)]
            nuclei = sum(map(len, protocol.fields))
            descriptions[protocol.name] = Description(
                len(protocol.fields), nuclei, features, round(1 / limit, 4), alike
            )
        return descriptions

    def _compare(self, batch: Values, protocol: _Protocol) -> _Comparison | None:
        fields = [field for field in batch if len(field)]
        if sum(map(len, fields)) < LEAST_BATCH_NUCLEI:
            return None
        calibration = self._calibration(protocol, max(size for size in _SIZES if size <= len(fields)))
        distances = protocol.distances(protocol.cumulative(fields).mean(axis=0), protocol.mean_curve)
        excess = distances / calibration.tolerance
        quality = PASS_MARK ** float(_aggregate(excess, calibration.selected) / calibration.limit)
        return _Comparison(quality, protocol, excess, np.vstack(fields))

    def _calibrate(self, protocol: _Protocol, size: int) -> _Calibration:
        """From held-out batches of this size, of its own protocol and of the others."""
        batch, rest = protocol.draws(size)
        within = protocol.distances(np.tensordot(batch, protocol.curves, 1), np.tensordot(rest, protocol.curves, 1))
        tolerance = np.hypot(np.percentile(within, 95, axis=0), _LEAST_SHIFT)
        foreign = {
            other.name: protocol.distances(
                np.tensordot(other.draws(size)[0], self._as_seen_by(protocol, other), 1), protocol.mean_curve
            )
            / tolerance
            for other in self._protocols
            if other is not protocol and other.scale == protocol.scale
        }
        # In units of its tolerance, a feature that is unsteady within the protocol sets it apart from nothing.
        selected = np.any([np.median(excess, axis=0) >= _APART for excess in foreign.values()], axis=0)
        selected = selected if np.count_nonzero(selected) >= _WORST_FEATURES else np.ones(len(FEATURES), bool)
        reach = max(1.0, float(np.percentile(_aggregate(within / tolerance, selected), 99)))
        nearest = {name: float(np.percentile(_aggregate(excess, selected), 5)) for name, excess in foreign.items()}
        apart = [distance for distance in nearest.values() if distance > reach]
        limit = min(_MARGIN * reach, np.sqrt(reach * min(apart, default=np.inf)))
        return _Calibration(tolerance, selected, float(limit), [name for name in nearest if nearest[name] <= reach])


class RunJudge:
    """For a run, a batch need only be like one of the sources that it learnt from."""

    def __init__(self, reference: Reference) -> None:
        self._judges = [Judge([source]) for source in reference.sources()]

    def __call__(self, batch: Values) -> Verdict:
        return max((judge(batch) for judge in self._judges), key=lambda verdict: verdict.quality or 0)


def _aggregate(excess: np.ndarray, selected: np.ndarray) -> np.ndarray:
    """The root mean square of the worst few. The other features still count, for a change that no reference shows."""
    worst = np.sort(excess * np.where(selected, 1, _UNSELECTED_WEIGHT), axis=-1)[..., -_WORST_FEATURES:]
    return np.sqrt((worst**2).mean(axis=-1))
