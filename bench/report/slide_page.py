"""A slide's page: the overview, the density of mitoses, and each hotspot's gallery."""

from collections import Counter
from collections.abc import Mapping, Sequence
from urllib.parse import quote

import cv2
import numpy as np

from bench.clinical.hotspots import COUNTING_MM2, HOTSPOT_MM2, Hotspot, radius_of
from bench.clinical.mitotic_count import SlideCount, SlideSummary
from bench.core.errors import counted
from bench.core.geometry import centres
from bench.imaging.decode import resize, scaled_size
from bench.imaging.slide import Slide
from bench.inference.searched import SearchedArea
from bench.quality.judge import DONT_RELY
from bench.report.document import RESEARCH_ONLY, Document, Table, once_each
from bench.report.gallery import heat_overlay
from bench.report.wording import label, number

_SIDE, _DENSITY_SIDE = 1100, 275
_GALLERY, _CLOSE_UP, _CLOSE_UP_MICRONS = 60, 96, 40
_OUTLINE, _MITOSIS, _CIRCLE = (0, 150, 60), (255, 235, 0), (0, 40, 200)

COHORT_COLUMNS = ("mitotic_count", "mitotic_score", "mitoses", "searched_mm2")


def slide_document(slide: Slide, count: SlideCount) -> Document:
    summary, found, doubts = count.summary, count.mitoses, count.top.range_after().doubts
    points, pixels = centres(found.xyxy), resize(count.overview, scaled_size(slide.size, _SIDE))
    document = Document(
        f"Mitoses in {slide.path.name}",
        lines=_method(summary),
        warnings=_warnings(summary),
        answer=_answer(count),
        notes=[RESEARCH_ONLY, summary.learnt_from, *(note for note in summary.notes if note not in doubts)],
        tables=[_hotspot_table(summary.hotspots)],
        facts={"Resolution": f"{slide.mpp:g} µm per pixel", "Preparation": str(summary.quality or "not checked")},
    )
    marked = _marked(pixels, count.area, points, summary.hotspots, slide)
    (density, peak) = _density_map(pixels, points, slide)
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


def cohort_document(summaries: Mapping[str, SlideSummary], problems: list[str], notes: list[str]) -> Document:
    rows = []
    for name, summary in summaries.items():
        count, score, *others = (number(getattr(summary, key)) for key in COHORT_COLUMNS)
        state = "don't rely" if _warnings(summary) else "settled" if summary.settled else "not settled"
        possible = ", ".join(map(str, summary.possible_scores)) or "–"
        preparation = summary.quality.verdict if summary.quality else "not checked"
        rows.append([name, count, score, state, possible, *others, summary.searched, preparation])
    header = ["Slide", "Count", "Score", "Result", "Possible scores", *map(label, COHORT_COLUMNS[2:]), "Searched"]
    links = {name: f"./{quote(name)}/report.html" for name in summaries}
    scores = Counter(summary.mitotic_score for summary in summaries.values())
    by_score = [
        f"{scores[score]:,} with {f'score {score}' if score else 'no score'}"
        for score in (1, 2, 3, None)
        if scores[score]
    ]
    settled = sum(summary.settled for summary in summaries.values())
    warnings = once_each({name: _warnings(summary) for name, summary in summaries.items()}, "slide")
    return Document(
        "Mitotic counts",
        warnings=[*warnings, *([f"{counted(len(problems), 'slide')} could not be counted."] if problems else [])],
        answer=[f"{counted(len(summaries), 'slide')}, {settled:,} settled: {', '.join(by_score) or 'no result'}."],
        lines=["Counts are on 2 mm². Each slide's own page is in the folder of its name."],
        notes=[RESEARCH_ONLY, *{summary.learnt_from for summary in summaries.values()}, *problems, *notes],
        tables=[Table("Slides", [*header, "Preparation"], rows, links=links, alarms=("don't rely", "outside"))],
    )


def _warnings(summary: SlideSummary) -> list[str]:
    return [note for note in summary.notes if note.startswith(DONT_RELY)]


def _answer(count: SlideCount) -> list[str]:
    summary, possible = count.summary, count.top.range_after()
    score = f"Mitotic score: {possible.score}." if possible.score else "No mitotic score."
    doubts = [doubt for doubt in possible.doubts if doubt not in _warnings(summary)]
    return [
        f"Mitotic count on 2 mm²: {possible.count}. {score}",
        *([] if possible.high is None else [f"Allowing for the model's mistakes: {possible}."]),
        " ".join(["Settled." if summary.settled else "Not settled.", *doubts]),
    ]


def _method(summary: SlideSummary) -> list[str]:
    low, high = summary.cutoffs
    lines = [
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
