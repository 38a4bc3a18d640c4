"""One network between pictures and predictions: for validation and the test, and for photos, slides and uploads."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import numpy as np

from bench.core.dataset import Sample
from bench.core.errors import UserError
from bench.core.geometry import centres
from bench.core.model import ModelSpec
from bench.core.predictions import Detections, Prediction, Predictions, rounded
from bench.imaging.batching import Prepared, Preprocessor
from bench.inference.pipelines.base import Pipeline, Stage
from bench.runs.folder import RunFolder


class Backend(Protocol):
    """From 8-bit (images, height, width, 3) to predictions in those pixels. Several threads may call it."""

    pixels_per_batch: int

    def __call__(self, batch: np.ndarray) -> Sequence[Prediction]: ...


class Predictor(Pipeline):
    """What the pipelines of one network share. During training it has no `folder` yet."""

    def __init__(self, spec: ModelSpec, backend: Backend, folder: RunFolder | None = None) -> None:
        super().__init__(spec)
        self.backend, self.folder = backend, folder
        self.preprocessor = Preprocessor(spec.preprocessing, spec.task)

    def stages(self) -> list[Stage]:
        return [Stage(self.folder)] if self.folder else []

    def predict(self, samples: Sequence[Sample]) -> Predictions:
        self.prepare_for(samples)
        found: dict[str, Prediction] = {}
        for batch in self.batches(samples):
            found |= self.predict_batch(batch)
        images = {sample.id: found[sample.id] for sample in samples}
        return Predictions(self.spec.task, self.spec.classes, images).decided(self.spec.decision_weights)

    def prepare_for(self, samples: Sequence[Sample]) -> None:
        self.preprocessor.fill(sample.image for sample in samples)

    def batches(self, samples: Sequence[Sample]) -> list[list[Sample]]:
        raise NotImplementedError

    def predict_batch(self, samples: Sequence[Sample]) -> dict[str, Prediction]:
        raise NotImplementedError

    def run(self, pictures: Sequence[np.ndarray]) -> list[Any]:
        """Prepared pictures to predictions in their own pixels."""
        outputs: dict[int, Prediction] = {}
        for batch in self.batched([self.preprocessor.padded(pixels.shape[1::-1]) for pixels in pictures]):
            found = self.backend(self.preprocessor.stacked([pictures[at] for at in batch]))
            outputs.update(zip(batch, found, strict=True))
        if not all(map(_is_finite, outputs.values())):
            raise UserError("The model's output is not finite. Train with a lower trainer.lr.")
        return [outputs[at] for at in range(len(pictures))]

    def batched(self, sizes: Sequence[tuple[int, int]]) -> Iterator[Sequence[int]]:
        """Only images of one padded size share a batch, so that no result depends on its neighbours."""
        by_size = defaultdict(list)
        for at, size in enumerate(sizes):
            by_size[size].append(at)
        for (width, height), alike in by_size.items():
            yield from itertools.batched(alike, max(1, self.backend.pixels_per_batch // (width * height)))


def restored(found: Prediction, seen: Prepared) -> Prediction:
    return restored_boxes(found, seen) if isinstance(found, Detections) else rounded(found)


def restored_boxes(found: Detections, seen: Prepared) -> Detections:
    """In the image's own pixels, without the boxes in the padding or outside the field of view."""
    height, width = seen.pixels.shape[:2]
    xyxy = np.clip(found.xyxy, 0, (width, height) * 2)
    keep = (xyxy[:, 2:] > xyxy[:, :2]).all(axis=1)
    if seen.inside is not None:
        x, y = np.minimum(centres(xyxy), (width - 1, height - 1)).astype(int).T
        keep &= seen.inside[y, x]
    return found._replace(xyxy=xyxy / seen.scale + seen.origin).where(keep).rounded()


def _is_finite(output: Prediction) -> bool:
    parts = [output.xyxy, output.scores] if isinstance(output, Detections) else [output]
    return all(np.isfinite(part).all() for part in parts)
