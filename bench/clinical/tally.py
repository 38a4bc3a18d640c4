"""From one patient's photos to a result, with everything that speaks against it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import msgspec
import numpy as np

from bench.clinical.correction import DRAWS, Corrected, ErrorModel, corrected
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
_WIDEST_SHARE = 0.2  # of a settled differential's intervals: that of a manual count of 100 cells
_TO_REVIEW = "review the cells"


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
    def of(result: PhotoResult) -> "PhotoCount":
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
    why_no_errors: str = "the model's mistakes have not been measured"


class Tallied(NamedTuple):
    result: PatientResult
    review_order: list[tuple[int, int]]  # photos and their cells, by position
    wants_photos: bool  # whether to go over whole photos next


class Tally:
    def __init__(self, rules: CountingRules) -> None:
        self.rules, self.roles = rules, Roles(rules.classes, rules.stated_roles)
        roles, errors = self.roles, rules.errors
        others = [name for name in roles.nucleated if name not in roles.plasma]
        self.groups = [roles.plasma, others] if roles.plasma else [[name] for name in roles.counted]
        self._has_shares = bool(roles.plasma or roles.leukocytes)
        self._strata = Strata(self.groups, dict(zip(errors.classes, errors.unsure_below, strict=True)) if errors else {})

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
        reviewed = [ReviewedPhoto(() if at in copies else photo.cells, photo.is_checked) for at, photo in enumerate(photos)]
        evidence, unknowns = self._strata.evidence(counts, reviewed), self._unknowns(quality)
        errors = ErrorModel(None, None, self.rules.has_boxes) if unknowns else self._error_model
        is_corrected = self._has_shares and evidence.cells > 0 and (not unknowns or evidence.looks > 0)
        needs_order = self._has_shares and any(photo.cells for photo in reviewed)
        estimate = corrected(evidence, errors) if is_corrected or needs_order else None
        marrow, shares = self._shares(counts, estimate if is_corrected else None, reviewed, unknowns)
        sampling = marrow.doubts if marrow else _differential_doubts(shares)
        # Once a person's own looks carry the result, it no longer rests on knowing the model.
        unknowns = [] if is_corrected and evidence.looks and not sampling else unknowns
        doubts = [*self._photo_doubts(originals, waiting), *unknowns, *self._role_doubts(counts)]
        advice = [doubt.advice for doubt in doubts]
        wants_photos = bool(is_corrected and estimate and estimate.wants_photos and sampling)
        if set(sampling) - {TOO_FEW_CELLS} and (wants_photos or evidence.unreviewed.any()):
            advice.append("look over whole photos for missed cells" if wants_photos else _TO_REVIEW)
        advice += ["count more cells"] if sampling else []
        unreadable = [photo.name for photo in photos if photo.is_unreadable]
        result = PatientResult(
            photos=len(photos),
            unreadable=unreadable,
            copies={photos[copy].name: photos[original].name for copy, original in copies.items()},
            complete=not unreadable and not waiting,
            counts=counts,
            marrow=marrow and marrow.doubted([doubt.cause for doubt in doubts]),
            differential=shares,
            is_corrected=is_corrected,
            reviewed=evidence.looks,
            quality=quality,
            warning=quality.warning("count") if quality and quality.verdict == "outside" and unknowns else None,
            settled=not advice,
            doubts=[doubt.cause for doubt in doubts] + sampling,
            advice=list(dict.fromkeys(advice)),
        )
        return Tallied(result, self._strata.order(reviewed, estimate), wants_photos)

    @cached_property
    def _error_model(self) -> ErrorModel:
        errors = self.rules.errors
        if not (errors and self._has_shares):
            return ErrorModel(None, None, self.rules.has_boxes)
        drawn = errors.drawn(self.groups, DRAWS, np.random.default_rng(1))
        return ErrorModel(errors.usual(self.groups), drawn, self.rules.has_boxes)

    def _shares(
        self, counts: Mapping[str, int], estimate: Corrected | None, photos: Sequence[ReviewedPhoto], unknowns: list
    ) -> tuple[PlasmaShare | None, dict[str, Share] | None]:
        roles = self.roles
        marrow = PlasmaShare.of_counts(counts, roles) if roles.plasma else None
        if marrow and estimate:
            marrow = marrow.corrected(float(estimate.shares[0]), estimate.intervals[0])
        if not roles.leukocytes:
            return marrow, None
        if marrow and estimate:  # the differential divides the cells in another way
            of_whites = CountingRules(**msgspec.structs.asdict(self.rules) | {"stated_roles": _without_plasma(roles)})
            whites = Tally(of_whites)
            errors = ErrorModel(None, None, self.rules.has_boxes) if unknowns else whites._error_model
            estimate = corrected(whites._strata.evidence(counts, photos), errors)
        return marrow, _differential(counts, roles.leukocytes, estimate)

    def _unknowns(self, quality: Verdict | None) -> list[Doubt]:
        """Why the model's mistakes in validation may say nothing of these photos."""
        doubts, errors = _quality_doubts(quality), self.rules.errors
        if weak := [name for name in self.rules.weak_classes if name in self.roles.counted]:
            doubts.append(Doubt(f"in validation the model missed most of {some(weak)}", "train a better model"))
        cells = errors.cells(self.groups) if errors else None
        if self._has_shares and cells is None:
            doubts.append(Doubt(self.rules.why_no_errors, _TO_REVIEW))
        elif self._has_shares and cells is not None:
            if cells.sum() < LEAST_CELLS or cells.min() < (_LEAST_OF_EACH if self.roles.plasma else 1):
                doubts.append(Doubt("validation had too few cells to measure the model's mistakes", _TO_REVIEW))
        return doubts

    def _photo_doubts(self, photos: Sequence[PhotoCount], waiting: int) -> list[Doubt]:
        doubts, most = [], self.rules.most_cells
        if waiting:
            doubts.append(Doubt("some photos have not been counted yet", "wait for them"))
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


def _without_plasma(roles: Roles) -> dict[str, Role]:
    return {name: "white_cell" if name in roles.leukocytes else "other" for name in roles.classes}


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


def _quality_doubts(quality: Verdict | None) -> list[Doubt]:
    if quality is None or quality.accepted:
        return []
    if quality.verdict == "outside":
        advice = "review the cells, match the training images' stain, light and magnification, or `adapt` the model"
        return [Doubt("the preparation is outside what the model was validated on", advice)]
    return [Doubt("too few nuclei to check the preparation", "add photos with nucleated cells in focus")]


def _differential(counts: Mapping[str, int], classes: Sequence[str], estimate: Corrected | None) -> dict[str, Share]:
    total, shares = sum(counts[name] for name in classes), {}
    for at, name in enumerate(classes if total else ()):
        raw = counts[name] / total
        share, interval = (float(estimate.shares[at]), estimate.intervals[at]) if estimate else (raw, wilson(raw, total))
        shares[name] = Share(counts[name], share, interval, raw)
    return shares


def _differential_doubts(shares: Mapping[str, Share] | None) -> list[str]:
    if shares is None:
        return []
    if sum(share.count for share in shares.values()) < ENOUGH_CELLS:
        return [TOO_FEW_CELLS]
    vague = [name for name, share in shares.items() if share.interval[1] - share.interval[0] > _WIDEST_SHARE]
    return [f"the interval of {some(vague)} is wider than a manual count of 100 cells gives"] if vague else []
