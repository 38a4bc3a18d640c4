"""What every kind of run can do. Predictions are in original pixels, and rounded as they will be stored."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from bench.core.dataset import Sample
from bench.core.errors import UserError
from bench.core.model import ModelSpec
from bench.core.predictions import Prediction, Predictions
from bench.imaging.decode import Region
from bench.imaging.photo import Photo
from bench.imaging.stain import Measured
from bench.runs.folder import RunFolder


class SlidePart(NamedTuple):
    """What is known of the slide that a picture was read from."""

    is_searched: Callable[[Region], bool]  # of a region in the picture's pixels
    stain: Measured | None


class Stage(NamedTuple):
    """A trained run in a pipeline, and what it looks at: the photo, or the cut-out cells of some classes."""

    run: RunFolder
    margin: float | None = None
    cut_classes: tuple[str, ...] = ()


class Pipeline(ABC):
    def __init__(self, spec: ModelSpec) -> None:
        self.spec = spec

    @abstractmethod
    def predict(self, samples: Sequence[Sample]) -> Predictions:
        """A dataset's images, by way of the disk cache."""

    @abstractmethod
    def find(self, photo: Photo, least_score: float = 0, part: SlidePart | None = None) -> Prediction:
        """One photo, which never enters the cache. Boxes below `least_score` may be left out."""

    @abstractmethod
    def stages(self) -> list[Stage]:
        """Every run whose weights it uses."""

    def classify(self, photo: Photo, regions: Sequence[Region]) -> np.ndarray:
        """A classifier's probabilities for each region."""
        raise UserError(f"{self.spec.name} is not a classifier.")

    def heat_map(self, sample: Sample, called: str, true: str) -> tuple[np.ndarray, np.ndarray] | None:
        """What a classifier sees of the image, and its evidence there for the one class against the other."""
        return None

    @property
    def splits_at_features(self) -> bool:
        """Whether features can be extracted on one machine and classified on another."""
        return False

    def features(self, photo: Photo) -> np.ndarray:
        raise UserError(f"{self.spec.name} has no features to send.")

    def from_features(self, features: np.ndarray) -> Prediction:
        raise UserError(f"{self.spec.name} doesn't classify features. Send the image.")
