"""`slide` as a function: the mitotic count of a whole slide, or of each in a folder."""

from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from bench.clinical.counts import Cell
from bench.clinical.hotspots import COUNTING_MM2, radius_of
from bench.clinical.mitotic_count import MitosisCounter, SlideCount, SlideSettings, SlideSummary
from bench.clinical.stored_counts import HOTSPOT, StoredHotspot, stored_path
from bench.core.errors import UserError, say
from bench.core.files import write_json, write_text
from bench.data.layout import SLIDE_SUFFIXES, Layout
from bench.data.regions import Regions, read_regions
from bench.data.sources import TIFF_SUFFIXES, Listing, Source, list_sources
from bench.imaging.slide import Slide
from bench.report.count_wording import how_to_review
from bench.report.document import Document
from bench.report.slide_page import cohort_document, slide_document
from bench.runs.results_folder import ResultsFolder, input_key
from bench.runs.slide_folder import SlideFolder

_CIRCLE_POINTS = 72
_MITOSIS_COLOUR, _HOTSPOT_COLOUR = (255, 200, 0), (0, 40, 200)  # QuPath refuses a class with no colour


class CountedSlides(NamedTuple):
    summaries: dict[str, SlideSummary]
    document: Document
    problems: list[str]


def count_slides(settings: SlideSettings) -> CountedSlides:
    source, out = Path(settings.source).expanduser(), Path(settings.out).expanduser()
    listing = list_sources(source, SLIDE_SUFFIXES | TIFF_SUFFIXES, "slide", out, grouped=False)
    if source.is_dir():
        return _count_cohort(settings, listing, ResultsFolder(out, "slide", ["summary.json", "report.html"]))
    slide = Slide(source, settings.mpp)
    regions = _regions_of(settings, listing.sources[0], alone=True)
    summary, document = _count_one(MitosisCounter(settings), slide, regions, SlideFolder(out))
    return CountedSlides({source.name: summary}, document, [])


def _count_one(
    counter: MitosisCounter, slide: Slide, regions: Regions | None, folder: SlideFolder
) -> tuple[SlideSummary, Document]:
    with folder.claim(counter.identity_on(slide, regions), counter.settings):
        with folder.log() as log:
            count = counter.count(slide, regions, log)
        document = slide_document(slide, count)
        if count.top.found and not count.summary.settled:
            document.notes.append(how_to_review(folder.path))
        write_json(folder.geojson, _geojson(count, counter.classes), indent=-1)
        write_json(folder.path / HOTSPOT, _top_hotspot(slide, count, counter.classes), indent=-1)
        write_text(folder.report, document.html())
        write_json(folder.summary, count.summary)
    return count.summary, document


def _count_cohort(settings: SlideSettings, listing: Listing, out: ResultsFolder) -> CountedSlides:
    """Each slide has a folder of its own. One that fails doesn't stop the others."""
    counter = MitosisCounter(settings)
    summaries = {}
    series = set()
    problems = [source.problem for source in listing.sources if source.problem]
    keys = {source.name: input_key(source.path, source.name) for source in listing.sources}
    with out.writing(counter.identity, keys.values()) as folder:
        for source in (source for source in listing.sources if not source.problem):
            try:
                slide = Slide(source.path, settings.mpp)
                if slide.series is None or slide.series not in series:
                    series.add(slide.series)
                    say(source.name)
                    regions = _regions_of(settings, source, alone=len(listing.sources) == 1)
                    summaries[source.name], _ = _count_one(counter, slide, regions, SlideFolder(out.path / source.name))
            except UserError as error:
                problems.append(str(error))
        out.inputs = [keys[name] for name in summaries]
        document = cohort_document(summaries, problems, listing.notes)
        write_text(folder / "report.html", document.html())
        write_json(folder / "summary.json", {"format": 1, "slides": summaries, "failed": problems})
    return CountedSlides(summaries, document, problems)


def _regions_of(settings: SlideSettings, source: Source, alone: bool) -> Regions | None:
    if not settings.region:
        return None
    path = Path(settings.region).expanduser()
    if path.is_dir():
        names = [path / f"{name}.geojson" for name in (Path(source.name).with_suffix(""), source.name)]
        path = next(filter(None, map(Layout(path).existing, names)), names[0])
    elif not alone:
        raise UserError(f"region={path} fits one slide. For several, give a folder with <slide>.geojson for each.")
    return read_regions(path, settings.region_class)


def _top_hotspot(slide: Slide, count: SlideCount, classes: tuple[str, ...]) -> StoredHotspot:
    summary = count.summary
    found = count.within(summary.hotspots[0]) if summary.hotspots else count.mitoses
    rows = zip(found.classes, found.scores.tolist(), found.xyxy.tolist(), strict=True)
    return StoredHotspot(
        path=stored_path(slide.path),
        mpp=slide.mpp,
        learnt_from=summary.learnt_from,
        mitoses=[Cell(classes[label], score, tuple(box)) for label, score, box in rows],
        count=count.top,
    )


def _geojson(count: SlideCount, classes: tuple[str, ...]) -> dict[str, Any]:
    found, features = count.mitoses, []
    for (x1, y1, x2, y2), score, label in zip(found.xyxy.tolist(), found.scores.tolist(), found.classes, strict=True):
        ring = [[x1, y1], [x2, y1], [x2, y2], [x1, y2]]
        features.append(_feature("detection", classes[label], _MITOSIS_COLOUR, ring, {"score": score}))
    turns = np.linspace(0, 2 * np.pi, _CIRCLE_POINTS, endpoint=False)
    circle = radius_of(COUNTING_MM2, count.summary.mpp) * np.column_stack([np.cos(turns), np.sin(turns)])
    for rank, hotspot in enumerate(count.summary.hotspots, start=1):
        ring = np.add(circle, (hotspot.x, hotspot.y)).round(1).tolist()
        measurements = {"rank": rank, **msgspec.structs.asdict(hotspot)}
        features.append(_feature("annotation", "Hotspot", _HOTSPOT_COLOUR, ring, measurements))
    return {"type": "FeatureCollection", "features": features}


def _feature(kind: str, name: str, colour: tuple, ring: list, measurements: dict[str, Any]) -> dict[str, Any]:
    return {
        "type": "Feature",
        "geometry": {"type": "Polygon", "coordinates": [[*ring, ring[0]]]},
        "properties": {
            "objectType": kind,
            "classification": {"name": name, "color": colour},
            "measurements": {key: value for key, value in measurements.items() if value is not None},
        },
    }
