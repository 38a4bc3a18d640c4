"""Whether the photos of a count were prepared like the images that its models learnt from."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import msgspec
import numpy as np

from bench.clinical.counts import Cell, Observation
from bench.core.geometry import squares_around
from bench.core.model import Colour
from bench.core.parallel import evenly
from bench.imaging.photo import Photo
from bench.imaging.stain import lamp_of
from bench.inference.pipelines.base import Pipeline, Stage
from bench.quality.judge import PASS_MARK, Blame, RunJudge, Verdict
from bench.quality.nuclei import FIELD_SIDE, cell_field, describe_nuclei, field_of
from bench.quality.optics import field_blame, field_share, lamp_blame, pictures_in_report
from bench.quality.reference import Reference
from bench.quality.wording import word_for

CHECKED_PHOTOS = 16  # of each patient
_CHECKED_CELLS = 4  # of each of those, for a classifier that names them


class _Check(NamedTuple):
    reference: Reference
    stage: Stage


class PreparationCheck:
    """The photos against the first stage's reference, and the cells that a classifier names against its own."""

    def __init__(self, pipeline: Pipeline) -> None:
        stages = [stage for stage in pipeline.stages() if stage.run.reference.exists()]
        of_photos = [stage for stage in stages if stage.margin is None]
        of_cells = [stage for stage in stages if stage.cut_classes]
        self._checks = [_Check(Reference.load(stage.run.reference), stage) for stage in of_photos[:1] + of_cells[:1]]

    def observe(self, photo: Photo, cells: Sequence[Cell]) -> Observation:
        nuclei, lamp = [], None
        for reference, stage in self._checks:
            if stage.margin is None:
                fields = [field_of(photo, reference.scale)]
                lamp = lamp_of(fields[0])
            else:
                boxes = evenly([cell.box for cell in cells if cell.label in stage.cut_classes], _CHECKED_CELLS)
                regions = squares_around(np.array(boxes).reshape(-1, 4), photo.size, stage.margin)
                fields = [cell_field(pixels, reference.scale) for pixels in photo.previews(regions, FIELD_SIDE)]
            nuclei.append([describe_nuclei(pixels).values for pixels in fields])
        return Observation(nuclei, lamp, field_share(photo.thumbnail(FIELD_SIDE)) if self._known_fields else None)

    def verdict(self, observations: Sequence[Observation]) -> Verdict | None:
        """The worst of the references' verdicts; None where there is no reference."""
        verdicts = []
        for at, judge in enumerate(self._judges):
            verdicts.append(judge([field for seen in observations if seen.nuclei[at:] for field in seen.nuclei[at]]))
        if blame := self._optics_blame(observations):
            of_nuclei = [] if verdicts[0].accepted else verdicts[0].differences[:2]
            verdicts[0] = msgspec.structs.replace(
                verdicts[0],
                verdict="outside",
                accepted=False,
                nearest=self._checks[0].reference.name,
                quality=min(verdicts[0].quality or 1, round(PASS_MARK**blame.excess, 4)),
                blamed=[blame, *verdicts[0].blamed[:2]],
                differences=[word_for(blame.feature, blame.batch_median - blame.reference_median), *of_nuclei],
            )
        return min(verdicts, key=lambda verdict: (verdict.accepted, verdict.verdict != "outside"), default=None)

    def _optics_blame(self, observations: Sequence[Observation]) -> Blame | None:
        lamps = [seen.lamp for seen in observations if seen.lamp]
        if lamps and self._known_lamps and (blame := lamp_blame(lamps, self._known_lamps)):
            return blame
        shares = [seen.field_share for seen in observations if seen.field_share]
        return field_blame(shares, self._known_fields) if shares and self._known_fields else None

    @cached_property
    def _judges(self) -> list[RunJudge]:
        return [RunJudge(check.reference) for check in self._checks]

    @cached_property
    def _known_lamps(self) -> list[Colour]:
        """Empty for a model that doesn't depend on the lamp, and for tissue, which shows no bare slide."""
        reference, stage = self._checks[0]
        preprocessing = stage.run.read_spec().preprocessing
        if preprocessing.lamp or preprocessing.stain or preprocessing.tiling or preprocessing.frames_cell:
            return []
        if reference.format == 1:
            return list(map(lamp_of, self._reported_pictures))
        return [lamp for source in reference.sources() for lamp in source.lamps]

    @cached_property
    def _known_fields(self) -> list[float]:
        """Empty for a model whose cells keep their size, however much surround a photo has."""
        specs = [check.stage.run.read_spec() for check in self._checks[:1]]
        if not specs or specs[0].task != "detection":
            return []
        if specs[0].preprocessing.field_aspect or specs[0].kind != "whole_image":
            return []
        return list(map(field_share, self._reported_pictures))

    @cached_property
    def _reported_pictures(self) -> list[np.ndarray]:
        return pictures_in_report(self._checks[0].stage.run.report)
