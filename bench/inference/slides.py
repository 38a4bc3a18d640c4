"""Streaming a slide through a predictor, block by block, in memory that doesn't depend on its size."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from bench.core.geometry import centres, region_size
from bench.core.model import Tiling
from bench.core.parallel import in_threads
from bench.core.predictions import Detections
from bench.imaging.decode import Region
from bench.imaging.photo import Photo
from bench.imaging.slide import Slide
from bench.imaging.stain import Measured, measure
from bench.imaging.tiles import Tile, block_grid, merge_seams, tile_grid
from bench.inference.pipelines.base import Pipeline, SlidePart
from bench.inference.searched import SearchedArea
from bench.quality.nuclei import Scale, slide_fields
from bench.runs.slide_folder import Rows

Log = tuple[Mapping[str, Rows], Callable[[str, Rows], None]]

_PATCH_BLOCK_SIDE = 1700  # in the classifier's pixels
_STAIN_FIELDS = 16
_PALEST_NUCLEUS = 190  # in red, which haematoxylin absorbs and eosin doesn't


class Gate(NamedTuple):
    """A patch classifier that tells tumour from the rest."""

    classifier: Pipeline
    tumour: int  # its class
    mpp: float
    threshold: float


def keep_tumour(slide: Slide, area: SearchedArea, gate: Gate, log: Log) -> None:
    side = gate.classifier.spec.preprocessing.image_size
    patch = max(1, round(side * gate.mpp / slide.mpp))

    def is_tumour(x: int, y: int) -> bool:
        photo = Photo.of(slide.read((x, y, x + patch, y + patch), (side, side)))
        return bool(np.asarray(gate.classifier.find(photo))[gate.tumour] >= gate.threshold)

    def rejected(block: Tile) -> Rows:
        x, y = block.region[:2]
        grid = tile_grid(region_size(block.region), patch, 0, whole_tiles=False)
        patches = [np.add(tile.region, (x, y, x, y)).tolist() for tile in grid]
        return [region for region in patches if area.touches(region) and not is_tumour(*region[:2])]

    grid = tile_grid(slide.size, patch * max(1, _PATCH_BLOCK_SIDE // side), 0, whole_tiles=False)
    for rows in _logged("tumour", rejected, [block for block in grid if area.touches(block.region)], log):
        for region in rows:
            area.drop(region)


def detect(
    slide: Slide, area: SearchedArea, detector: Pipeline, tiling: Tiling, threshold: float, log: Log
) -> Detections:
    """Tiles off the searched area are passed over, and so are those with no nucleus, such as fat or collagen."""
    side, shrink = detector.spec.preprocessing.image_size, tiling.mpp / slide.mpp
    stain = _stain_of(slide, area, detector, tiling.mpp)

    def on_slide(region: Sequence[float]) -> Region:
        x1, y1, x2, y2 = (round(value * shrink) for value in region)
        return x1, y1, x2, y2

    def found_in(block: Tile) -> Rows:
        x, y = block.region[:2]
        pixels = slide.read(on_slide(block.region), region_size(block.region))
        is_nucleus = pixels[::4, ::4, 0] < _PALEST_NUCLEUS

        def is_searched(tile: Region) -> bool:
            x1, y1, x2, y2 = (int(value) // 4 for value in tile)
            has_nucleus = bool(is_nucleus[y1:y2, x1:x2].any())
            return has_nucleus and area.touches(on_slide(np.add(tile, (x, y, x, y)).tolist()))

        found = detector.find(Photo.of(pixels, mpp=tiling.mpp), threshold, SlidePart(is_searched, stain))
        assert isinstance(found, Detections)
        found = block.claims(found.where(found.scores >= threshold))
        return np.column_stack([(found.xyxy * shrink).round(1), found.scores, found.classes]).tolist()

    size = max(1, int(slide.size[0] / shrink)), max(1, int(slide.size[1] / shrink))
    blocks = [block for block in block_grid(size, side, tiling.overlap) if area.touches(on_slide(block.region))]
    tables = [np.reshape(rows, (-1, 6)) for rows in _logged("mitoses", found_in, blocks, log)]
    found = merge_seams([Detections.of(table[:, :4], table[:, 4], table[:, 5]) for table in tables])
    return found.where(area.holds(centres(found.xyxy)))


def _stain_of(slide: Slide, area: SearchedArea, detector: Pipeline, mpp: float) -> Measured | None:
    """Once for the slide, as it is once for each image in training."""
    if not any(stage.run.read_spec().preprocessing.stain for stage in detector.stages()):
        return None
    fields = list(slide_fields(slide, Scale(mpp), _STAIN_FIELDS, area.spots()))
    if not fields:
        return None
    across = int(len(fields) ** 0.5)
    return measure(np.vstack([np.hstack(fields[row * across : (row + 1) * across]) for row in range(across)]))


def _logged(stage: str, work: Callable[[Tile], Rows], blocks: Sequence[Tile], log: Log) -> list[Rows]:
    done, add = log
    keys = [f"{stage} {block.region}" for block in blocks]
    left = {key: block for key, block in zip(keys, blocks, strict=True) if key not in done}
    results = zip(left, in_threads(work, left.values()), strict=True)
    resumed = len(keys) - len(left)
    progress = tqdm(results, f"Finding {stage}", len(keys), initial=resumed, leave=False, unit="block", disable=None)
    for key, rows in progress:
        add(key, rows)
    return [done[key] for key in keys]
