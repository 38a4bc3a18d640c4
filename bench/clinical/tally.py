"""From one patient's photos to a result, with everything that speaks against it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import msgspec
import numpy as np

from bench.clinical.correction import DRAWS, Corrected, ErrorModel, Evidence, corrected
from bench.clinical.counts import Observation, PatientResult, PhotoResult, Share
from bench.clinical.review import ReviewedPhoto, ShownCell, Strata
from bench.core.errors import some
from bench.core.roles import Role, Roles
from bench.imaging.signature import show_the_same, similar_pairs, spectra_of
from bench.quality.judge import Verdict
from bench.scoring.bootstrap import wilson
from bench.scoring.error_rates import LEAST_CELLS, ErrorRates
from bench.scoring.marrow import ENOUGH_CELLS, TOO_FEW_CELLS, PlasmaShare

_LEAST_OF_EACH = 10  # plasma and other cells in validation
_LEAST_LOOKS = 20  # that can settle a count by a model whose mistakes are unknown
_WIDEST_SHARE = 0.2  # of a settled differential's intervals: that of a manual count of 100 cells
_TO_REVIEW = "review the cells"
_NOT_MEASURED = "the model's mistakes have not been measured"


class PhotoCount(NamedTuple):
    """All that a patient's result needs of a photo."""

    name: str
    counts: Mapping[str, int]
    is_unreadable: bool = False
    sketch: np.ndarray | None = None
    observation: Observation | None = None
    cells: Sequence[ShownCell] = ()  # where it is being reviewed
    is_checked: bool = False

    @staticmethod
    def of(result: PhotoResult) -> PhotoCount:
        return PhotoCount(result.name, result.counts, bool(result.error), result.sketch, result.observation)


class Doubt(NamedTuple):
    cause: str
    advice: str


class CountingRules(msgspec.Struct, frozen=True, kw_only=True):
    """All that adding up needs of a model, so that a count can be reviewed without it."""

    classes: list[str]
    stated_roles: dict[str, Role]
    has_boxes: bool
    most_cells: int | None = None  # that the model can return for a photo
    weak_classes: list[str] = []  # of which it missed most in validation
    errors: ErrorRates | None = None
    why_errors_may_differ: str = ""  # then they only say which cells to review first


class Tallied(NamedTuple):
    result: PatientResult
    review_order: list[tuple[int, int]]  # photos and their cells, by position
    wants_photos: bool  # whether to go over whole photos next


@dataclass
class _Shares:
    is_corrected: bool = False
    looks: int = 0
    has_unreviewed: bool = False
    review_order: list[tuple[int, int]] = field(default_factory=list)
    wants_photos: bool = False
    marrow: PlasmaShare | None = None
    differential: dict[str, Share] | None = None

    @property
    def doubts(self) -> list[str]:
        """Those that the number of cells and the intervals raise."""
        if self.marrow or self.differential is None:
            return self.marrow.doubts if self.marrow else []
        if sum(share.count for share in self.differential.values()) < ENOUGH_CELLS:
            return [TOO_FEW_CELLS]
        vague = [name for name, share in self.differential.items() if np.ptp(share.interval) > _WIDEST_SHARE]
        return [f"the interval of {some(vague)} is wider than a manual count of 100 cells gives"] if vague else []

    def advice(self) -> list[str]:
        """Review narrows only the part of an interval that the model's mistakes make; more cells narrow the rest."""
        advice = []
        if set(self.doubts) - {TOO_FEW_CELLS} and (self.wants_photos or self.has_unreviewed):
            advice.append("look over whole photos for missed cells" if self.wants_photos else _TO_REVIEW)
        too_few = TOO_FEW_CELLS in self.doubts or (self.marrow and not self.marrow.would_settle_without_mistakes())
        return [*advice, "count more cells"] if self.doubts and (too_few or not advice) else advice


class _Grouping(Strata):
    """One way to divide the cells into shares: plasma cells and the others, or the kinds of white cell."""

    def __init__(self, groups: list[list[str]], rules: CountingRules) -> None:
        errors = rules.errors
        super().__init__(groups, dict(zip(errors.classes, errors.unsure_below, strict=True)) if errors else {})
        self.names, self._rules = groups, rules

    def estimate(self, evidence: Evidence, knows_model: bool) -> Corrected:
        return corrected(evidence, self._measured if knows_model else ErrorModel(self._rules.has_boxes))

    @cached_property
    def _measured(self) -> ErrorModel:
        errors = self._rules.errors
        assert errors
        drawn = errors.drawn(self.names, DRAWS, np.random.default_rng(1))
        return ErrorModel(self._rules.has_boxes, errors.usual(self.names), drawn)


class Tally:
    def __init__(self, rules: CountingRules) -> None:
        self.rules, self.roles = rules, Roles(rules.classes, rules.stated_roles)
        plasma, others = self.roles.plasma, [name for name in self.roles.nucleated if name not in self.roles.plasma]
        self._of_marrow = _Grouping([plasma, others], rules) if plasma else None
        self._of_blood = _Grouping([[name] for name in self.roles.leukocytes], rules) if self.roles.leukocytes else None
        self._main = self._of_marrow or self._of_blood

    def __call__(
        self,
        photos: Sequence[PhotoCount],
        quality: Verdict | None = None,
        further_cells: Mapping[str, int] | None = None,
        waiting: int = 0,
    ) -> Tallied:
        """`waiting` photos have not been counted yet."""
        copies = find_copies(photos)
        originals = [photo for at, photo in enumerate(photos) if at not in copies]
        totals = Counter(further_cells)
        for photo in originals:
            totals.update(photo.counts)
        counts = {name: totals[name] for name in self.roles.classes}
        reviewed = [
            ReviewedPhoto(() if at in copies else photo.cells, photo.is_checked) for at, photo in enumerate(photos)
        ]
        unknowns = self._unknowns(quality)
        shares = self._shares(counts, reviewed, knows_model=not unknowns)
        if shares.looks >= _LEAST_LOOKS and not shares.doubts:  # the result now rests on a person's looks alone
            unknowns = []
        doubts = [*self._photo_doubts(originals, waiting), *unknowns, *self._role_doubts(counts)]
        unreadable = [photo.name for photo in photos if photo.is_unreadable]
        result = PatientResult(
            photos=len(photos),
            unreadable=unreadable,
            copies={photos[copy].name: photos[original].name for copy, original in copies.items()},
            complete=not unreadable and not waiting,
            counts=counts,
            marrow=shares.marrow and shares.marrow.doubted([doubt.cause for doubt in doubts]),
            differential=shares.differential,
            is_corrected=shares.is_corrected,
            reviewed=shares.looks,
            quality=quality,
            warning=quality.warning("count") if quality and quality.verdict == "outside" and unknowns else None,
            settled=not doubts and not shares.doubts,
            doubts=[*(doubt.cause for doubt in doubts), *shares.doubts],
            advice=_without_repeats([*(doubt.advice for doubt in doubts), *shares.advice()]),
        )
        return Tallied(result, shares.review_order, shares.wants_photos)

    def _shares(self, counts: Mapping[str, int], photos: Sequence[ReviewedPhoto], knows_model: bool) -> _Shares:
        """With an unknown model and no review, they are as counted."""
        if not self._main:
            return _Shares()
        evidence = self._main.evidence(counts, photos)
        is_corrected = evidence.cells > 0 and (knows_model or evidence.looks > 0)
        is_needed = is_corrected or any(photo.cells for photo in photos)
        estimate = self._main.estimate(evidence, knows_model) if is_needed else None
        shares = _Shares(
            is_corrected, evidence.looks, bool(evidence.unreviewed.any()), self._main.order(photos, estimate)
        )
        if self._of_marrow:
            shares.marrow = PlasmaShare.of_counts(counts, self.roles)
            if estimate and is_corrected:
                shares.marrow = shares.marrow.corrected(float(estimate.shares[0]), estimate.intervals[0])
        if blood := self._of_blood:
            of_blood = estimate if is_corrected else None
            if of_blood and self._of_marrow:
                of_blood = blood.estimate(blood.evidence(counts, photos), knows_model)
            shares.differential = _differential(counts, self.roles.leukocytes, of_blood)
        shares.wants_photos = bool(is_corrected and estimate and estimate.wants_photos and shares.doubts)
        return shares

    def _unknowns(self, quality: Verdict | None) -> list[Doubt]:
        """Why the model's mistakes in validation may say nothing of these photos."""
        doubts, errors = _quality_doubts(quality, can_review=bool(self._main)), self.rules.errors
        if weak := [name for name in self.rules.weak_classes if name in self.roles.counted]:
            doubts.append(Doubt(f"in validation the model missed most of {some(weak)}", "train a better model"))
        if self._main and (self.rules.why_errors_may_differ or not errors):
            doubts.append(Doubt(self.rules.why_errors_may_differ or _NOT_MEASURED, _TO_REVIEW))
        elif self._main and errors:
            cells = errors.cells(self._main.names)
            if cells.sum() < LEAST_CELLS or cells.min() < (_LEAST_OF_EACH if self.roles.plasma else 1):
                doubts.append(Doubt("validation had too few cells to measure the model's mistakes", _TO_REVIEW))
        return doubts

    def _photo_doubts(self, photos: Sequence[PhotoCount], waiting: int) -> list[Doubt]:
        doubts, most = [], self.rules.most_cells
        if waiting:
            doubts.append(Doubt("some photos have not been counted yet", "wait for the remaining photos"))
        if any(photo.is_unreadable for photo in photos):
            doubts.append(Doubt("a photo could not be read", "mend or replace what could not be read"))
        if most and any(sum(photo.counts.values()) >= most for photo in photos if not photo.is_checked):
            cause = f"a photo may hold more than the {most} cells that the model can return"
            doubts.append(Doubt(cause, "photograph smaller fields"))
        return doubts

    def _role_doubts(self, counts: Mapping[str, int]) -> list[Doubt]:
        roles = self.roles
        present = [name for name in roles.classes if counts[name]]
        if roles.plasma:
            unsure = [name for name in present if name not in roles.stated]
        else:
            unsure = [name for name in present if roles.leukocytes and roles[name] is None]
        return [Doubt(f"nobody has stated the role of {some(unsure)}", roles.how_to_state(unsure))] if unsure else []


def _without_repeats(advice: list[str]) -> list[str]:
    return [one for one in dict.fromkeys(advice) if not any(one != other and one in other for other in advice)]


def find_copies(photos: Sequence[PhotoCount]) -> dict[int, int]:
    """The position of each photo that repeats an earlier one, with that of the earliest."""
    sketches = {at: photo.sketch for at, photo in enumerate(photos) if photo.sketch is not None}
    positions = list(sketches)
    copies: dict[int, int] = {}
    for pair in sorted(similar_pairs(spectra_of(list(sketches.values())))):
        first, second = positions[pair[0]], positions[pair[1]]
        if second not in copies and show_the_same(sketches[first], sketches[second]):
            copies[second] = copies.get(first, first)
    return copies


def _quality_doubts(quality: Verdict | None, can_review: bool) -> list[Doubt]:
    if quality is None or quality.accepted:
        return []
    if quality.verdict == "outside":
        advice = "match the training images' stain, light and magnification, or `adapt` the model"
        advice = f"{_TO_REVIEW}, {advice}" if can_review else advice
        return [Doubt("the preparation is outside what the model was validated on", advice)]
    return [Doubt("too few nuclei to check the preparation", "add photos with nucleated cells in focus")]


def _differential(counts: Mapping[str, int], classes: Sequence[str], estimate: Corrected | None) -> dict[str, Share]:
    total, shares = sum(counts[name] for name in classes), {}
    for at, name in enumerate(classes if total else ()):
        raw = counts[name] / total
        share, interval = (
            (float(estimate.shares[at]), estimate.intervals[at]) if estimate else (raw, wilson(raw, total))
        )
        shares[name] = Share(counts[name], share, interval, raw)
    return shares
