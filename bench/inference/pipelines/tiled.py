"""A detector that goes over an image tile by tile, at a set resolution."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bench.core.dataset import Sample
from bench.core.model import Tiling
from bench.core.predictions import Prediction
from bench.imaging.batching import Prepared
from bench.imaging.decode import side_at
from bench.imaging.photo import Photo
from bench.imaging.tiles import merge_seams, tile_grid
from bench.inference.pipelines.base import SlidePart
from bench.inference.predictor import Predictor, restored


class Tiled(Predictor):
    @property
    def tiling(self) -> Tiling:
        assert self.spec.preprocessing.tiling
        return self.spec.preprocessing.tiling

    def batches(self, samples: Sequence[Sample]) -> list[list[Sample]]:
        return [[sample] for sample in samples]

    def predict_batch(self, samples: Sequence[Sample]) -> dict[str, Prediction]:
        return {sample.id: self._search(self.preprocessor.of_file(sample.image)) for sample in samples}

    def find(self, photo: Photo, least_score: float = 0, part: SlidePart | None = None) -> Prediction:
        ref = replace(photo.ref, mpp=photo.ref.mpp or self.tiling.source_mpp)
        pixels, region = photo.view(side_at(ref, self.tiling.mpp)), (0, 0, *photo.size)
        if part is None:
            return self._search(self.preprocessor.prepare(pixels, region))
        return self._search(Prepared(self.preprocessor.normalised(pixels, part.stain), region), part)

    def _search(self, picture: Prepared, part: SlidePart | None = None) -> Prediction:
        height, width = picture.pixels.shape[:2]
        tiles = tile_grid((width, height), self.spec.preprocessing.image_size, self.tiling.overlap)
        if part:
            tiles = [tile for tile in tiles if part.is_searched(tuple(np.divide(tile.region, picture.scale)))]
        outputs = self.run([picture.pixels[y1:y2, x1:x2] for (x1, y1, x2, y2), _ in tiles])
        return restored(merge_seams([tile.claims(found) for tile, found in zip(tiles, outputs, strict=True)]), picture)
