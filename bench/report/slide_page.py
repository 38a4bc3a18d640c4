"""A slide's page: the overview, the density of mitoses, and each hotspot's gallery."""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np

from bench.clinical.hotspots import COUNTING_MM2, HOTSPOT_MM2, Hotspot, radius_of
from bench.clinical.mitotic_count import SlideCount, SlideSummary
from bench.core.errors import counted
from bench.core.geometry import centres
from bench.imaging.decode import resize, scaled_size
from bench.imaging.slide import Slide
from bench.inference.searched import SearchedArea
from bench.report.document import RESEARCH_ONLY, Document, Table
from bench.report.gallery import heat_overlay
from bench.report.wording import label, number

_SIDE, _DENSITY_SIDE = 1100, 275
_GALLERY, _CLOSE_UP, _CLOSE_UP_MICRONS = 60, 96, 40
_OUTLINE, _MITOSIS, _CIRCLE = (0, 150, 60), (255, 235, 0), (0, 40, 200)

COHORT_COLUMNS = ("mitotic_count", "mitotic_score", "mitoses", "searched_mm2")


def slide_document(slide: Slide, count: SlideCount) -> Document:
    summary, found = count.summary, count.mitoses
    points, pixels = centres(found.xyxy), resize(count.overview, scaled_size(slide.size, _SIDE))
    document = Document(
        f"Mitoses in {slide.path.name}",
        lines=_method(summary),
        notes=[RESEARCH_ONLY, summary.learnt_from, *summary.notes],
        tables=[_hotspot_table(summary.hotspots)],
        facts={"Resolution": f"{slide.mpp:g} µm per pixel", "Preparation": str(summary.quality or "not checked")},
    )
    marked, (density, peak) = (
        _marked(pixels, count.area, points, summary.hotspots, slide),
        _density_map(pixels, points, slide),
    )
    document.galleries["Overview"] = [
        (marked, "Searched area in green, mitoses in yellow, counting circles in blue"),
        (density, f"Mitoses within 1 mm², from none (clear) to {peak:.0f} (yellow)"),
    ]
    for rank, hotspot in enumerate(summary.hotspots, start=1):
        shown = count.within(hotspot).where(slice(_GALLERY))
        document.galleries[f"Hotspot {rank}: {len(shown.scores)} of its {hotspot.count}, least certain first"] = [
            (slide.square(x, y, _CLOSE_UP_MICRONS, _CLOSE_UP), f"{score:.2f}")
            for (x, y), score in zip(centres(shown.xyxy), shown.scores, strict=True)
        ]
    return document


def cohort_document(summaries: Mapping[str, SlideSummary], notes: list[str]) -> Document:
    rows = []
    for name, summary in summaries.items():
        figures = [number(getattr(summary, key)) for key in COHORT_COLUMNS]
        preparation = summary.quality.verdict if summary.quality else "not checked"
        rows.append([name, *figures, summary.searched, preparation, "yes" if summary.settled else "no: see its page"])
    table = Table("Slides", ["Slide", *map(label, COHORT_COLUMNS), "Searched", "Preparation", "Settled"], rows)
    learnt_from = {summary.learnt_from for summary in summaries.values()}
    lines = ["Each slide's own page is in the folder of its name."]
    return Document("Mitotic counts", lines, [RESEARCH_ONLY, *learnt_from, *notes], [table])


def _method(summary: SlideSummary) -> list[str]:
    low, high = summary.cutoffs
    lines = [
        f"Mitotic count on 2 mm²: {summary.mitotic_count}. Mitotic score: {number(summary.mitotic_score)}.",
        f"The score is 1 up to {low:g} per mm² of tissue, 2 up to {high:g}, and 3 above.",
        f"Searched: {summary.searched}, {summary.searched_mm2:.2f} mm².",
        f"It holds {summary.mitoses:,} of {', '.join(summary.counted_classes)}, from score {summary.threshold:.3f}.",
    ]
    for fate, classes in (("Searched", summary.searched_annotations), ("Not searched", summary.other_annotations)):
        if classes:
            drawn = [f"{name} ({counted(count, 'annotation')})" for name, count in classes.items()]
            lines.append(f"{fate}: {', '.join(drawn)}.")
    return lines


def _hotspot_table(hotspots: Sequence[Hotspot]) -> Table:
    rows = []
    for rank, spot in enumerate(hotspots, start=1):
        figures = spot.count, spot.tissue_mm2, spot.per_mm2, spot.mitotic_score, spot.count_1mm2
        rows.append([str(rank), *map(number, figures), f"{spot.x:.0f}, {spot.y:.0f}"])
    header = ["Hotspot", "Count on 2 mm²", "Tissue (mm²)", "Per mm²", "Score", "Count on 1 mm²", "Centre"]
    return Table("Hotspots", header, rows)


def _marked(
    overview: np.ndarray, area: SearchedArea, points: np.ndarray, hotspots: Sequence[Hotspot], slide: Slide
) -> np.ndarray:
    pixels, scale = np.array(overview), overview.shape[1] / slide.size[0]
    mask = cv2.resize(area.mask.astype(np.uint8), pixels.shape[1::-1], interpolation=cv2.INTER_NEAREST)
    cv2.drawContours(pixels, cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0], -1, _OUTLINE, 2)
    for point in (points * scale).astype(int).tolist():
        cv2.circle(pixels, point, 3, _MITOSIS, -1)
    radius = round(radius_of(COUNTING_MM2, slide.mpp) * scale)
    for rank, hotspot in enumerate(hotspots, start=1):
        middle = round(hotspot.x * scale), round(hotspot.y * scale)
        cv2.circle(pixels, middle, radius, _CIRCLE, 3, cv2.LINE_AA)
        cv2.putText(
            pixels, str(rank), (middle[0] + 8, middle[1] - 8), cv2.FONT_HERSHEY_SIMPLEX, 1.1, _CIRCLE, 3, cv2.LINE_AA
        )
    return pixels


def _density_map(overview: np.ndarray, points: np.ndarray, slide: Slide) -> tuple[np.ndarray, float]:
    width, height = scaled_size(slide.size, _DENSITY_SIDE)
    counts = np.histogram2d(points[:, 1], points[:, 0], (height, width), ((0, slide.size[1]), (0, slide.size[0])))[0]
    side = 2 * min(_DENSITY_SIDE, round(radius_of(HOTSPOT_MM2, slide.mpp) * width / slide.size[0])) + 1
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side)).astype(np.float32)
    within = cv2.filter2D(counts.astype(np.float32), -1, disc, borderType=cv2.BORDER_CONSTANT).round()
    level = cv2.resize(within / max(within.max(), 1), overview.shape[1::-1]).clip(0, 1)
    return heat_overlay(128 + overview // 2, np.sqrt(level)), float(abs(within.max()))
