"""A detector that goes over an image tile by tile, at a set resolution."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bench.core.dataset import Sample
from bench.core.geometry import region_size
from bench.core.model import Tiling
from bench.core.predictions import Detections, Prediction
from bench.imaging.batching import Prepared
from bench.imaging.decode import side_at
from bench.imaging.photo import Photo
from bench.imaging.tiles import Tile, block_grid, merge_seams, tile_grid
from bench.inference.pipelines.base import SlidePart
from bench.inference.predictor import Predictor, restored_boxes

_DOUBTFUL = 0.05  # boxes below this score may be lost to the model's limit on their number


class Tiled(Predictor):
    @property
    def tiling(self) -> Tiling:
        assert self.spec.preprocessing.tiling
        return self.spec.preprocessing.tiling

    @property
    def overlap(self) -> int:
        return self.tiling.overlap

    def batches(self, samples: Sequence[Sample]) -> list[list[Sample]]:
        return [[sample] for sample in samples]

    def predict_batch(self, samples: Sequence[Sample]) -> dict[str, Prediction]:
        return {sample.id: self._search(self.preprocessor.of_file(sample.image)) for sample in samples}

    def find(self, photo: Photo, least_score: float = 0, part: SlidePart | None = None) -> Prediction:
        ref = replace(photo.ref, mpp=photo.ref.mpp or self.tiling.source_mpp)
        pixels, region = photo.view(side_at(ref, self.tiling.mpp)), (0, 0, *photo.size)
        if part is None:
            return self._search(self.preprocessor.prepare(pixels, region), least_score)
        return self._search(Prepared(self.preprocessor.normalised(pixels, part.stain), region), least_score, part)

    def _search(self, picture: Prepared, least_score: float = 0, part: SlidePart | None = None) -> Detections:
        """In blocks, where the model allows it and that takes fewer pixels. A block that it fills up is done again."""
        grid = picture.pixels.shape[1::-1], self.spec.preprocessing.image_size, self.overlap

        def searched(pieces: list[Tile]) -> list[Tile]:
            return [piece for piece in pieces if not part or part.is_searched(tuple(piece.region / picture.scale))]

        def look_at(pieces: list[Tile]) -> list[Detections]:
            return self.run([picture.pixels[y1:y2, x1:x2] for (x1, y1, x2, y2), _ in pieces])

        def is_full(block: Tile, found: Detections) -> bool:
            most = self.spec.limits_for(*region_size(block.region)).max_detections
            return int(np.count_nonzero(found.scores > max(least_score, _DOUBTFUL) - 1e-5)) >= most

        tiles, blocks = searched(tile_grid(*grid)), searched(block_grid(*grid))
        pieces = blocks if self.spec.preprocessing.any_size and _pixels(blocks) < _pixels(tiles) else tiles
        outputs = look_at(pieces)
        if pieces is blocks and any(map(is_full, blocks, outputs, strict=True)):
            pieces, outputs = tiles, look_at(tiles)
        claimed = [piece.claims(found) for piece, found in zip(pieces, outputs, strict=True)]
        return restored_boxes(merge_seams(claimed), picture)


def _pixels(pieces: Sequence[Tile]) -> int:
    return sum(math.prod(region_size(piece.region)) for piece in pieces)
