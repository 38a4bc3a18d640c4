"""The one way from images to predictions: for validation, for the test, and for a saved run."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from bench.core.dataset import Sample
from bench.core.errors import UserError
from bench.core.model import ModelSpec
from bench.core.predictions import Detections, Prediction, Predictions, rounded
from bench.imaging.batching import Preprocessor, stack

Backend = Callable[[np.ndarray], Sequence[Prediction]]  # from 8-bit (images, height, width, 3), in those pixels

_PIXELS_PER_BATCH = 2**19


class Predictor:
    def __init__(self, spec: ModelSpec, backend: Backend) -> None:
        self.spec, self.backend = spec, backend
        self.preprocessor = Preprocessor(spec.preprocessing)

    def predict(self, samples: Sequence[Sample]) -> Predictions:
        self.preprocessor.cache.fill(sample.image for sample in samples)
        found = {name: each for batch in self.batches(samples) for name, each in self.predict_batch(batch).items()}
        return Predictions(self.spec.task, self.spec.classes, {sample.id: found[sample.id] for sample in samples})

    def batches(self, samples: Sequence[Sample]) -> list[list[Sample]]:
        """Only images of one padded size share a batch, so that no result depends on its neighbours."""
        by_size = defaultdict(list)
        for sample in samples:
            by_size[self.preprocessor.input_size(sample.size)].append(sample)
        batches = []
        for (width, height), alike in by_size.items():
            length = max(1, _PIXELS_PER_BATCH // (width * height))
            batches += [alike[start : start + length] for start in range(0, len(alike), length)]
        return batches

    def predict_batch(self, samples: Sequence[Sample]) -> dict[str, Prediction]:
        """In original pixels."""
        pictures = [self.preprocessor(sample.image) for sample in samples]
        outputs = self.backend(stack(pictures, self.preprocessor.input_size(samples[0].size)))
        predictions: dict[str, Prediction] = {}
        for sample, pixels, output in zip(samples, pictures, outputs, strict=True):
            if not all(np.isfinite(part).all() for part in (output if isinstance(output, Detections) else [output])):
                raise UserError(f"The model's output for {sample.id} is not finite. Train with a lower trainer.lr.")
            if isinstance(output, Detections):
                output = _restored(output, pixels.shape[1::-1], sample.size)
            predictions[sample.id] = rounded(output)
        return predictions


def _restored(found: Detections, seen: tuple[int, ...], original: tuple[int, int]) -> Detections:
    xyxy = np.clip(found.xyxy * np.tile(np.divide(original, seen), 2), 0, original * 2)
    return found._replace(xyxy=xyxy).where(
        (xyxy[:, 2:] > xyxy[:, :2]).all(axis=1)
    )  # none is left of one in the padding
