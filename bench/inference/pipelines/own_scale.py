"""A detector that finds the cells' scale in each photo, and then searches the photo at the scale that it knows."""

import math
from collections.abc import Sequence

import numpy as np

from bench.core.dataset import Sample
from bench.core.geometry import area, centres, magnification, region_size, squares_around
from bench.core.predictions import Detections, Prediction
from bench.imaging.batching import Prepared
from bench.imaging.decode import MAX_PIXELS, Region
from bench.imaging.eyepiece import field_region
from bench.imaging.photo import Photo
from bench.inference.pipelines.base import SlidePart
from bench.inference.pipelines.tiled import Tiled

_FIRST_VIEW = 2000  # one decoding then serves the probes, the search and a second stage, in most photos
_PROBE_SIDE = 256
_PROBE_STEP = 2.5  # from one probe's magnification to the next
_LEAST_PROBED = 160  # of the photo's own pixels
_LEAST_SCORE = 0.3
_CONVINCING = 0.08  # share of a probe that sure cells cover
_WELL_SEEN = 0.6  # from this multiple of its usual size, a cell's size is measured well
_NEAR_ENOUGH = 1.25
_MOST_ENLARGED = 3


class OwnScale(Tiled):
    @property
    def overlap(self) -> int:
        preprocessing = self.spec.preprocessing
        return min(preprocessing.image_size // 2, 16 * math.ceil(1.5 * max(preprocessing.cell_sizes) / 16))

    def prepare_for(self, samples: Sequence[Sample]) -> None:
        """Each photo has its own scale, so the cache is of no use."""

    def predict_batch(self, samples: Sequence[Sample]) -> dict[str, Prediction]:
        return {sample.id: self.find(Photo(sample.image)) for sample in samples}

    def find(self, photo: Photo, least_score: float = 0, part: SlidePart | None = None) -> Prediction:
        photo.decode_for(_FIRST_VIEW)
        field = field_region(photo.view(_PROBE_SIDE), photo.size) or (0, 0, *photo.size)
        scale = self._probed_scale(photo, field)
        found = self._search(self._picture(photo, field, scale), least_score)
        # The whole photo is better evidence than its middle was.
        measured = self._scale_for(found)
        if measured and not 1 / _NEAR_ENOUGH < measured / scale < _NEAR_ENOUGH:
            return self._search(self._picture(photo, field, measured), least_score)
        return found

    def _probed_scale(self, photo: Photo, field: Region) -> float:
        """From the whole field to ever smaller parts of its middle, until the cells are plain to see."""
        side = float(min(region_size(field)))
        middle = centres(np.array(field))
        best_cover, best_scale = 0.0, _PROBE_SIDE / side
        while True:
            square = squares_around(np.hstack([middle - side / 2, middle + side / 2])[None], photo.size, 0)[0]
            found = self.run([self.preprocessor.prepare(photo.crops([square], _PROBE_SIDE)[0], square).pixels])[0]
            found = found.where(found.scores >= _LEAST_SCORE)
            cover = float(area(found.xyxy) @ found.scores**2) / _PROBE_SIDE**2
            wanted = self._scale_for(found)
            if wanted and cover > best_cover:
                best_cover, best_scale = cover, wanted * _PROBE_SIDE / side
            is_plain = wanted and cover >= _CONVINCING and 1 / wanted >= _WELL_SEEN
            side /= _PROBE_STEP
            if is_plain or side < _LEAST_PROBED:
                return best_scale

    def _scale_for(self, found: Detections) -> float | None:
        """The factor that would bring these cells to their usual sizes."""
        found = found.where(found.scores >= _LEAST_SCORE)
        if not len(found.scores):
            return None
        return 1 / magnification(found.xyxy, found.classes, self.spec.preprocessing.cell_sizes)

    def _picture(self, photo: Photo, field: Region, scale: float) -> Prepared:
        width, height = region_size(field)
        scale = min(scale, _MOST_ENLARGED, math.sqrt(MAX_PIXELS / (width * height)))
        pixels = photo.crops([field], max(_PROBE_SIDE // 8, round(scale * max(width, height))))[0]
        return self.preprocessor.prepare(pixels, field)
