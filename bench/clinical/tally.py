"""From one patient's photos to a result, with everything that speaks against it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bench.clinical.counts import Observation, PatientResult, PhotoResult, Share
from bench.clinical.preparation import PreparationCheck
from bench.core.errors import some
from bench.core.roles import Roles
from bench.imaging.signature import show_the_same, similar_pairs, spectra_of
from bench.quality.judge import Verdict
from bench.scoring.bootstrap import wilson
from bench.scoring.marrow import ENOUGH_CELLS, TOO_FEW_CELLS, PlasmaShare

_COUNT_MORE = "count more cells"


class PhotoCount(NamedTuple):
    """All that a patient's result needs of a photo."""

    name: str
    counts: Mapping[str, int]
    is_unreadable: bool = False
    sketch: np.ndarray | None = None
    observation: Observation | None = None

    @staticmethod
    def of(result: PhotoResult) -> "PhotoCount":
        return PhotoCount(result.name, result.counts, bool(result.error), result.sketch, result.observation)


class Doubt(NamedTuple):
    cause: str
    advice: str


class Tally(NamedTuple):
    """The rules by which one model's cells add up."""

    roles: Roles
    check: PreparationCheck | None
    most_cells: int | None  # that the model can return for a photo
    weak_classes: Sequence[str]  # of which it missed most in validation

    def __call__(self, photos: Sequence[PhotoCount], further_cells: Mapping[str, int] | None = None) -> PatientResult:
        copies = find_copies(photos)
        originals = [photo for at, photo in enumerate(photos) if at not in copies]
        totals = Counter(further_cells)
        for photo in originals:
            totals.update(photo.counts)
        counts = {name: totals[name] for name in self.roles.classes}
        observations = [photo.observation for photo in photos if photo.observation]
        quality = self.check.verdict(observations) if self.check else None
        doubts = [*self._photo_doubts(originals), *_quality_doubts(quality), *self._class_doubts(counts)]
        marrow = PlasmaShare.of_counts(counts, self.roles) if self.roles.plasma else None
        shares = _differential(counts, self.roles.leukocytes) if self.roles.leukocytes else None
        if marrow:
            sampling = marrow.doubts
            marrow = marrow.doubted([doubt.cause for doubt in doubts])
        else:
            is_few = shares is not None and sum(share.count for share in shares.values()) < ENOUGH_CELLS
            sampling = [TOO_FEW_CELLS] if is_few else []
        advice = [doubt.advice for doubt in doubts] + ([_COUNT_MORE] if sampling else [])
        unreadable = [photo.name for photo in photos if photo.is_unreadable]
        return PatientResult(
            photos=len(photos),
            unreadable=unreadable,
            copies={photos[copy].name: photos[original].name for copy, original in copies.items()},
            complete=not unreadable,
            counts=counts,
            marrow=marrow,
            differential=shares,
            quality=quality,
            settled=not advice,
            doubts=[doubt.cause for doubt in doubts] + sampling,
            advice=list(dict.fromkeys(advice)),
        )

    def _photo_doubts(self, photos: Sequence[PhotoCount]) -> list[Doubt]:
        doubts = []
        if any(photo.is_unreadable for photo in photos):
            doubts.append(Doubt("a photo could not be read", "mend or replace what could not be read"))
        if self.most_cells and any(sum(photo.counts.values()) >= self.most_cells for photo in photos):
            cause = f"a photo may hold more than the {self.most_cells} cells that the model can return"
            doubts.append(Doubt(cause, "photograph smaller fields"))
        return doubts

    def _class_doubts(self, counts: Mapping[str, int]) -> list[Doubt]:
        roles, doubts = self.roles, []
        present = [name for name in roles.classes if counts[name]]
        if roles.plasma:
            unsure = [name for name in present if name not in roles.stated]
        else:
            unsure = [name for name in present if roles.leukocytes and roles[name] is None]
        if unsure:
            doubts.append(Doubt(f"nobody has stated the role of {some(unsure)}", roles.how_to_state(unsure)))
        if weak := [name for name in self.weak_classes if name in roles.counted]:
            doubts.append(Doubt(f"in validation the model missed most of {some(weak)}", "train a better model"))
        return doubts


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
        advice = "match the stain, light and magnification of the training images, or train on photos like these"
        return [Doubt("the preparation is outside what the model was validated on", advice)]
    return [Doubt("too few nuclei to check the preparation", "add photos with nucleated cells in focus")]


def _differential(counts: Mapping[str, int], classes: Sequence[str]) -> dict[str, Share]:
    total = sum(counts[name] for name in classes)
    if not total:
        return {}
    return {name: Share(counts[name], counts[name] / total, wilson(counts[name] / total, total)) for name in classes}
