"""How a model errs on validation, patient by patient; and from that, how it may err on the next patient."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, ClassVar, NamedTuple

import msgspec
import numpy as np

from bench.core.dataset import Sample
from bench.core.model import ModelSpec
from bench.core.names import positions_in
from bench.core.predictions import Detections, Predictions
from bench.core.protocol import Protocol
from bench.scoring.detection import DetectionRecords
from bench.scoring.matching import counted_cells
from bench.scoring.ratios import count_table
from bench.scoring.scorer import Records, collect

Count = Annotated[int, msgspec.Meta(ge=0, le=10**9)]

UNSURE_SHARE = 0.2  # of each class's calls in validation, the least confident
LEAST_CELLS = 100
_LEAST_PATIENTS = 5  # with fewer, their spread is assumed
# The variance of an error rate between patients, over its squared mean.
_LEAST_SPREAD, _ASSUMED_SPREAD, _MOST_SPREAD = 0.12, 0.5, 2.0


class Rates(NamedTuple):
    """The first axis is the draw."""

    called: np.ndarray  # the chance that a cell of each group is called each group; the rest is missed
    false_alarms: np.ndarray  # of each group, for each true cell
    in_unsure: np.ndarray  # the share of the wrong calls that are among the unsure ones


class ErrorRates(msgspec.Struct, frozen=True, kw_only=True):
    """`errors.json`. It names no patient."""

    FORMAT: ClassVar[int] = 1
    format: int = 1
    classes: tuple[str, ...]
    has_boxes: bool
    by_patient: bool  # else there is a table for each lab, or one for all
    tables: list[list[list[Count]]]  # true by predicted; the last row holds false alarms, and the last column misses
    unsure_below: list[float]  # a confidence for each class
    wrong_calls: tuple[Count, Count]  # among the unsure calls, and among the others
    mm2: float | None = None  # that was searched
    from_other_labs: bool = False  # a ready model's, which say nothing sure of its user's photos

    def __post_init__(self) -> None:
        side = len(self.classes) + 1
        if np.shape(self.tables)[1:] != (side, side) or len(self.unsure_below) != side - 1:
            raise ValueError("its tables don't fit its classes")

    def for_other_labs(self) -> ErrorRates:
        """To publish: one table of totals, from which no patient's labels can be read."""
        totals = np.sum(self.tables, axis=0, keepdims=True).tolist()
        return msgspec.structs.replace(self, tables=totals, by_patient=False, from_other_labs=True)

    def grouped(self, groups: Sequence[Sequence[str]]) -> np.ndarray:
        """The tables by these groups of classes. Any other class is background."""
        member = np.zeros((len(self.classes) + 1, len(groups) + 1), np.int64)
        for column, names in enumerate(groups):
            positions = positions_in(self.classes, names)
            member[positions[positions >= 0], column] = 1
        member[:, -1] = 1 - member.sum(axis=1)
        tables = member.T @ np.array(self.tables) @ member
        tables[:, -1, -1] = 0
        return tables

    def after(self, detector: ErrorRates, found_as: Sequence[str]) -> ErrorRates:
        """A classifier's mistakes, when it names the cells that a detector has found as one of these classes.

        The detector's misses and false alarms are shared out over the classes by their size.
        """
        (hits, misses), (false_alarms, _) = detector.grouped([found_as]).sum(axis=0)
        tables = np.array(self.tables, float)
        cells = tables[:, :-1].sum(axis=2)
        tables[:, :-1, -1] += cells * (misses + 1) / (hits + 1)
        tables[:, -1, :-1] += cells * (false_alarms + 1) / (hits + 1)
        # A named cell's confidence is the product of both stages'.
        found_unsure = min(detector.unsure_below[at] for at in positions_in(detector.classes, found_as))
        return msgspec.structs.replace(
            self,
            has_boxes=True,
            by_patient=False,
            from_other_labs=self.from_other_labs or detector.from_other_labs,
            tables=tables.round().astype(int).tolist(),
            unsure_below=[round(cut * found_unsure, 5) for cut in self.unsure_below],
        )

    def cells(self, groups: Sequence[Sequence[str]]) -> np.ndarray:
        return self.grouped(groups)[:, :-1].sum(axis=(0, 2))

    def usual(self, groups: Sequence[Sequence[str]]) -> Rates:
        """As one draw."""
        errors, chances = self._errors_and_chances(groups)
        in_unsure = (self.wrong_calls[0] + 2 * UNSURE_SHARE) / (sum(self.wrong_calls) + 2)
        return _as_rates((errors.sum(axis=0) / np.maximum(chances.sum(axis=0), 1))[None], np.array([in_unsure]))

    def drawn(self, groups: Sequence[Sequence[str]], count: int, rng: np.random.Generator) -> Rates:
        """For a new patient: each mean rate is uncertain, and patients vary about it."""
        errors, chances = self._errors_and_chances(groups)
        total, shape = np.maximum(chances.sum(axis=0), 1), (count, *errors.shape[1:])
        mean = (errors.sum(axis=0) + 0.5 / len(groups)) / total
        spread = self._drawn_spread(errors, chances, mean, rng, shape)
        # Errors that come in bunches tell as much as fewer that come singly.
        bunching = 1 + spread * mean * (chances**2).sum(axis=0) / total
        means = rng.gamma(mean * total / bunching) * bunching / total
        variance = np.log1p(spread)
        rates = means * np.exp(rng.normal(-variance / 2, np.sqrt(variance)))
        if not self.has_boxes:
            rates[:, -1], rates[:, :, -1] = rates[:, -1] * errors[:, -1].any(), rates[:, :, -1] * errors[..., -1].any()
        unsure, sure = self.wrong_calls
        return _as_rates(rates, rng.beta(unsure / 4 + 2 * UNSURE_SHARE, sure / 4 + 2 - 2 * UNSURE_SHARE, count))

    def _errors_and_chances(self, groups: Sequence[Sequence[str]]) -> tuple[np.ndarray, np.ndarray]:
        """Each kind of error by patient, and the number of cells that it is a rate of."""
        tables = self.grouped(groups).astype(float)
        cells = tables[:, :-1].sum(axis=2)
        chances = np.column_stack([cells, cells.sum(axis=1)])[..., None]
        return tables * (1 - np.eye(len(groups) + 1)), chances

    def _drawn_spread(
        self, errors: np.ndarray, chances: np.ndarray, mean: np.ndarray, rng: np.random.Generator, shape: tuple
    ) -> np.ndarray:
        """From how far Pearson's statistic exceeds what chance alone would give."""
        freedom = np.maximum(np.count_nonzero(chances, axis=0) - 1, 1)
        total = np.maximum(chances.sum(axis=0), 1)
        pearson = ((errors - chances * mean) ** 2 / np.maximum(chances * mean, 1e-9) * (chances > 0)).sum(axis=0)
        excess = pearson * freedom / rng.chisquare(freedom, shape) - freedom
        spread = excess / np.maximum(mean * (total - (chances**2).sum(axis=0) / total), 1e-9)
        is_measured = self.by_patient and len(errors) >= _LEAST_PATIENTS
        return np.clip(spread, _LEAST_SPREAD if is_measured else _ASSUMED_SPREAD, _MOST_SPREAD)


def _as_rates(rates: np.ndarray, in_unsure: np.ndarray) -> Rates:
    groups = rates.shape[1] - 1
    wrong = rates[:, :-1] * (1 - np.eye(groups, groups + 1))
    wrong = wrong / np.maximum(1, wrong.sum(axis=2, keepdims=True) / 0.98)
    called = wrong[..., :-1] + np.eye(groups) * (1 - wrong.sum(axis=2, keepdims=True))
    return Rates(called, rates[:, -1, :-1], in_unsure)


def measure_errors(samples: Sequence[Sample], counted: Predictions, classes: Sequence[str]) -> ErrorRates:
    """`counted` holds what a count would take: see `as_counted`. The samples have these classes."""
    records = counted_records(samples, counted, classes)
    image, true, said, confidence = records.calls_and_misses()
    by_patient, side = all(sample.group for sample in samples), len(records.classes) + 1
    units = np.unique([str(sample.group if by_patient else sample.domain) for sample in samples], return_inverse=True)
    tables = count_table(units[1][image], true * side + said, (len(units[0]), side * side)).reshape(-1, side, side)
    cuts = [np.quantile(confidence[said == k], UNSURE_SHARE) if k in said else 0 for k in range(side - 1)]
    is_wrong, is_unsure = (true != said) & (said < side - 1), confidence < np.append(cuts, 0)[said]
    mm2 = sum(sample.size[0] * sample.size[1] * (sample.image.mpp or 0) ** 2 for sample in samples) / 1e6
    return ErrorRates(
        classes=tuple(records.classes),
        has_boxes=isinstance(records, DetectionRecords),
        by_patient=by_patient,
        tables=tables.tolist(),
        unsure_below=np.round(cuts, 5).tolist(),
        wrong_calls=(int((is_wrong & is_unsure).sum()), int((is_wrong & ~is_unsure).sum())),
        mm2=round(mm2, 4) or None,
    )


def counted_records(samples: Sequence[Sample], counted: Predictions, classes: Sequence[str]) -> Records:
    return collect(samples, classes, counted.only(sample.id for sample in samples), Protocol(fixed_threshold=0))


def as_counted(predictions: Predictions, spec: ModelSpec) -> Predictions:
    """Only the boxes that pass their threshold, one on each cell, with the confidence that a count shows."""
    if predictions.task != "detection":
        return predictions
    thresholds, images = spec.thresholds().of(predictions.classes), dict(predictions.images)
    for name, found in zip(images, predictions.detections(list(images)), strict=True):
        found = counted_cells(found, thresholds)
        images[name] = Detections(found.xyxy, spec.confidence(found), found.classes)
    return replace(predictions, images=images)
