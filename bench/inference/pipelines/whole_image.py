"""A detector or classifier that sees each image at once."""

from collections.abc import Sequence
from itertools import batched
from typing import Any

import numpy as np

from bench.core.dataset import Sample
from bench.core.names import positions_in
from bench.core.predictions import Prediction, rounded
from bench.imaging.decode import Region
from bench.imaging.photo import Photo
from bench.inference.pipelines.base import SlidePart
from bench.inference.predictor import Predictor, restored

_CROPS_AT_A_TIME = 256


class WholeImage(Predictor):
    def batches(self, samples: Sequence[Sample]) -> list[list[Sample]]:
        sizes = [self.preprocessor.input_size(sample.size) for sample in samples]
        return [[samples[at] for at in batch] for batch in self.batched(sizes)]

    def predict_batch(self, samples: Sequence[Sample]) -> dict[str, Prediction]:
        pictures = [self.preprocessor.of_file(sample.image) for sample in samples]
        outputs = self.run([picture.pixels for picture in pictures])
        return dict(zip((sample.id for sample in samples), map(restored, outputs, pictures, strict=True), strict=True))

    def find(self, photo: Photo, least_score: float = 0, part: SlidePart | None = None) -> Prediction:
        picture = self.preprocessor.of_photo(photo)
        return restored(self.run([picture.pixels])[0], picture)

    def classify(self, photo: Photo, regions: Sequence[Region]) -> np.ndarray:
        rows: list[Any] = []
        for some_regions in batched(regions, _CROPS_AT_A_TIME):
            rows += map(rounded, self.run(self.preprocessor.of_cells(photo, some_regions)))
        return np.array(rows).reshape(len(regions), len(self.spec.classes))

    def heat_map(self, sample: Sample, called: str, true: str) -> tuple[np.ndarray, np.ndarray] | None:
        labels, backend = positions_in(self.spec.classes, [called, true]).tolist(), self.backend
        if min(labels) < 0 or not hasattr(backend, "heat_map"):
            return None
        pixels = self.preprocessor.of_file(sample.image).pixels
        batch = self.preprocessor.stacked([pixels])
        heat = backend.heat_map(batch, *labels)
        if heat is None:
            return None
        return pixels, heat[: len(pixels), : pixels.shape[1]]

    @property
    def splits_at_features(self) -> bool:
        return bool(getattr(self.backend, "splits_at_features", False))

    def features(self, photo: Photo) -> np.ndarray:
        backend: Any = self.backend
        return backend.features(self.preprocessor.stacked([self.preprocessor.of_photo(photo).pixels]))[0]

    def features_of(self, samples: Sequence[Sample]) -> np.ndarray:
        """A row for each of a dataset's images. It takes the torch engine."""
        self.prepare_for(samples)
        backend: Any = self.backend
        rows: dict[str, np.ndarray] = {}
        for batch in self.batches(samples):
            pictures = [self.preprocessor.of_file(sample.image).pixels for sample in batch]
            found = backend.features(self.preprocessor.stacked(pictures))
            rows.update(zip((sample.id for sample in batch), found, strict=True))
        return np.stack([rows[sample.id] for sample in samples])

    def from_features(self, features: np.ndarray) -> Prediction:
        if not self.splits_at_features:
            return super().from_features(features)
        backend: Any = self.backend
        return rounded(backend.from_features(features[None])[0])
