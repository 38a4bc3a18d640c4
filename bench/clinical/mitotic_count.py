"""From a whole slide to its mitoses, hotspots and mitotic score."""

import hashlib
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np

from bench.clinical.hotspots import Hotspot, HotspotSettings, find_hotspots
from bench.clinical.mitotic_range import HotspotCount
from bench.clinical.provenance import learnt_from, stored_errors, weak_classes, why_errors_may_differ
from bench.core.errors import UserError, some
from bench.core.geometry import centres
from bench.core.model import ModelSpec, Tiling
from bench.core.names import loose, positions_in
from bench.core.parallel import in_threads, thread_count
from bench.core.predictions import Detections, Fraction
from bench.core.roles import Role, stated_roles
from bench.data.regions import TUMOUR_NAMES, Regions
from bench.data.settings import Microns
from bench.imaging.slide import Slide
from bench.inference.loading import Engine, Loader, engine_for
from bench.inference.precision import Precision
from bench.inference.searched import SearchedArea
from bench.inference.slides import Gate, Log, detect, keep_tumour
from bench.quality.judge import RunJudge, Verdict
from bench.quality.nuclei import describe_nuclei, slide_fields
from bench.quality.reference import Reference
from bench.runs.folder import RunFolder
from bench.scoring.matching import counted_cells

_FIELDS_PER_MM2, _FIELDS = 4, (6, 30)  # for the quality check


class SlideSettings(HotspotSettings, frozen=True, kw_only=True, forbid_unknown_fields=True):
    run: str
    source: str
    out: str
    mpp: Microns | None
    model_mpp: Microns | None
    threshold: Fraction | None
    roles: dict[str | int, Role] | None
    region: str | None
    region_class: str | None
    tumour: str | None
    tumour_class: str | None
    tumour_mpp: Microns | None
    tumour_threshold: Fraction
    overlap: Annotated[int, msgspec.Meta(ge=0)] | None
    qc: bool
    engine: Engine
    precision: Precision
    trust: bool


class SlideSummary(msgspec.Struct, frozen=True, kw_only=True):
    """`summary.json`."""

    format: int = 1
    slide: str
    mpp: float
    searched: str
    searched_annotations: dict[str, int]  # by class
    other_annotations: dict[str, int]
    tissue_mm2: float
    searched_mm2: float
    threshold: float
    counted_classes: list[str]
    mitoses: int
    mitotic_count: int
    mitotic_score: int | None
    count_range: tuple[int, int | None]  # at 95%, with the model's mistakes; open where its misses are unknown
    possible_scores: list[int]
    cutoffs: tuple[float, float]
    hotspots: list[Hotspot]
    quality: Verdict | None
    learnt_from: str
    settled: bool
    notes: list[str]


class SlideCount(NamedTuple):
    summary: SlideSummary
    mitoses: Detections
    area: SearchedArea
    overview: np.ndarray
    top: HotspotCount

    def within(self, hotspot: Hotspot) -> Detections:
        """The mitoses of its counting circle, least certain first."""
        distances = np.linalg.norm(centres(self.mitoses.xyxy) - (hotspot.x, hotspot.y), axis=1)
        nearest = np.argsort(distances, kind="stable")[: hotspot.count]
        return self.mitoses.where(nearest[np.argsort(self.mitoses.scores[nearest], kind="stable")])


class MitosisCounter:
    """The models, loaded once for any number of slides."""

    def __init__(self, settings: SlideSettings) -> None:
        self.settings, run = settings, RunFolder.of_finished(settings.run)
        spec = run.read_spec()
        if spec.task != "detection":
            raise UserError(f"{run.path}: is a classifier. `slide` needs a detector; a classifier can be its tumour=.")
        self.tiling, self.thresholds = self._tiling_for(spec), spec.thresholds(settings.threshold)
        self.threshold = float(self.thresholds.of(spec.classes).min())
        self.classes, self.counted_classes, self._doubts = spec.classes, *_counted_classes(spec, settings)
        if weak := [name for name in weak_classes([run]) if name in self.counted_classes]:
            self._doubts.append(f"In validation the model missed most of {some(weak)}, so this count is too low.")
        self._errors = stored_errors(spec, [run])
        has_own_resolution = self.tiling.mpp == (spec.preprocessing.tiling or self.tiling).mpp
        if why_errors_may_differ(self._errors, [run], self.thresholds == spec.thresholds()) or not has_own_resolution:
            self._errors = None
        engine = engine_for(settings.engine, much_work=True)
        loader = Loader(
            settings.trust, engine, callers=thread_count(), tiling=self._tiling_for, precision=settings.precision
        )
        self.detector = loader.load(run)
        first = self.detector.stages()[0].run
        self.reference = Reference.load(first.reference) if settings.qc and first.reference.exists() else None
        self.identity: dict[str, Any] = {"model": run.digest(), "threshold": self.threshold, "tiling": self.tiling}
        self.gate = self._gate(RunFolder.of_finished(settings.tumour), loader) if settings.tumour else None

    def identity_on(self, slide: Slide, regions: Regions | None) -> dict[str, Any]:
        """What the search depends on. Hotspots and scores are worked out afresh, so their settings may change."""
        drawn = hashlib.sha256()
        for polygon, is_searched in regions.layers if regions else []:
            drawn.update(b"".join(ring.tobytes() for ring in polygon) + (b"" if is_searched else b"-"))
        return {
            "slide": [slide.path.name, slide.digest, slide.size, slide.mpp, drawn.hexdigest()[:16]],
            **self.identity,
        }

    def count(self, slide: Slide, regions: Regions | None, log: Log) -> SlideCount:
        area, overview = SearchedArea.of_tissue(slide)
        tissue_mm2 = area.mm2
        if regions:
            area.keep_within(regions)
            if tissue_mm2 and not area.mm2:
                raise UserError(
                    f"The region covers no tissue of {slide.path.name}. Export it from QuPath for this slide."
                )
        if self.gate:
            keep_tumour(slide, area, self.gate, log)
        found = detect(slide, area, self.detector, self.tiling, self.threshold, log)
        found = counted_cells(found, self.thresholds.of(self.classes))
        found = found.where(np.isin(found.classes, positions_in(self.classes, self.counted_classes)))
        hotspots = find_hotspots(centres(found.xyxy), area, self.settings)
        quality = self._quality(slide, area)
        top = self._top_count(hotspots, quality)
        possible = top.range_after()
        limits = {"the drawn region": regions, "the classifier's tumour": self.gate}
        searched = " and ".join(name for name, limit in limits.items() if limit)
        unlimited = [] if searched else ["All tissue was searched, not tumour alone. Limit it with region= or tumour=."]
        summary = SlideSummary(
            slide=slide.path.name,
            mpp=slide.mpp,
            searched=searched or "all tissue",
            searched_annotations=regions.searched if regions else {},
            other_annotations=regions.left_out if regions else {},
            tissue_mm2=round(tissue_mm2, 4),
            searched_mm2=round(area.mm2, 4),
            threshold=float(self.thresholds.of(self.counted_classes).min()),
            counted_classes=self.counted_classes,
            mitoses=len(found.scores),
            mitotic_count=hotspots[0].count,
            mitotic_score=hotspots[0].mitotic_score,
            count_range=(possible.low, possible.high),
            possible_scores=possible.scores,
            cutoffs=self.settings.cutoffs,
            hotspots=hotspots if len(found.scores) else [],
            quality=quality,
            learnt_from=learnt_from(self.detector),
            settled=not possible.doubts,
            notes=[*unlimited, *possible.doubts],
        )
        return SlideCount(summary, found, area, overview, top)

    def _tiling_for(self, spec: ModelSpec) -> Tiling:
        trained, side, overlap = spec.preprocessing.tiling, spec.preprocessing.image_size, self.settings.overlap
        mpp = self.settings.model_mpp or (trained.mpp if trained else None)
        if not mpp:
            run = self.settings.run
            raise UserError(f"{run}: was trained on whole images. Give the µm per pixel that it sees with model_mpp=.")
        if overlap is None:
            overlap = trained.overlap if trained else side // 8
        if 2 * overlap > side:
            raise UserError(f"overlap={overlap} is more than half of the run's tile of {side} px.")
        return Tiling(mpp, overlap, mpp)

    def _gate(self, run: RunFolder, loader: Loader) -> Gate:
        settings, spec = self.settings, run.read_spec()
        wanted = {loose(settings.tumour_class)} if settings.tumour_class else TUMOUR_NAMES
        named = [at for at, name in enumerate(spec.classes) if loose(name) in wanted]
        if spec.task != "classification" or not named:
            classes = ", ".join(spec.classes)
            raise UserError(f"tumour={run.path} must be a classifier, with tumour_class= one of {classes}.")
        gate = Gate(loader.load(run), named[0], settings.tumour_mpp or self.tiling.mpp, settings.tumour_threshold)
        self.identity["tumour"] = [run.digest(), *gate[1:]]
        return gate

    def _quality(self, slide: Slide, area: SearchedArea) -> Verdict | None:
        if not self.reference:
            return None
        count = int(np.clip(_FIELDS_PER_MM2 * area.mm2, *_FIELDS))
        fields = slide_fields(slide, self.reference.scale, count, area.spots())
        return RunJudge(self.reference)([field.values for field in in_threads(describe_nuclei, fields)])

    def _top_count(self, hotspots: list[Hotspot], quality: Verdict | None) -> HotspotCount:
        top, doubts = hotspots[0], list(self._doubts)
        if top.mitotic_score is None:
            doubts.append(
                f"No mitotic score: the counting circle holds {top.tissue_mm2:.2f} mm² of tissue, "
                f"and a score takes {self.settings.least_tissue:g}."
            )
        warning = quality.warning("count", "slide's fields") if quality else None
        return HotspotCount(
            found=top.count,
            mm2=top.tissue_mm2,
            cutoffs=self.settings.cutoffs if top.mitotic_score else None,
            classes=self.counted_classes,
            errors=None if warning else self._errors,
            next_score=max(filter(None, (spot.mitotic_score for spot in hotspots[1:])), default=None),
            doubts=doubts,
            warning=warning,
        )


def _counted_classes(spec: ModelSpec, settings: SlideSettings) -> tuple[list[str], list[str]]:
    """The classes that are mitoses, and doubts about that."""
    roles = stated_roles(spec.classes, spec.roles, settings.roles or {})
    counted = roles.having("mitosis") or [name for name in spec.classes if roles[name] != "other"]
    if not roles.having("mitosis"):
        return counted, [f"No class is known to be a mitosis, so it counted {some(counted)}. To choose, set roles=."]
    unsure = [name for name in spec.classes if name not in roles.stated] if len(spec.classes) > 1 else []
    if unsure:
        return counted, [
            f"Only {some(counted)} was counted, going by the names. To confirm, {roles.how_to_state(unsure)}."
        ]
    return counted, []
