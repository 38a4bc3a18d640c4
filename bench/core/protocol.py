"""The rules of an evaluation, which no model chooses for itself."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated, Literal

import msgspec
import numpy as np

from bench.core.names import loose


class Thresholds(msgspec.Struct, frozen=True):
    """The confidences from which detections count."""

    pooled: float
    by_class: dict[str, float] = {}  # in place of that

    def of(self, classes: Sequence[str]) -> np.ndarray:
        by_spelling = {loose(name): threshold for name, threshold in self.by_class.items()}
        return np.array([by_spelling.get(loose(name), self.pooled) for name in classes])

    def describe(self, classes: Sequence[str]) -> str:
        sharing = defaultdict(list)
        for name, threshold in zip(classes, self.of(classes), strict=True):
            sharing[f"{threshold:.3f}"].append(name)
        if len(sharing) == 1:
            return next(iter(sharing))
        return "; ".join(f"{threshold} for {', '.join(names)}" for threshold, names in sharing.items())


class Protocol(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    version: Literal[1, 2] = 2  # 1 has one threshold for all classes
    iou: float = 0.5  # for precision, recall and F1
    score_floor: Annotated[float, msgspec.Meta(ge=0, lt=1)] = 0.001
    fixed_threshold: float = 0.5  # where there are no validation predictions
    resamples: Annotated[int, msgspec.Meta(ge=0, le=100_000)] = 1000

    def __post_init__(self) -> None:
        if self.iou not in {step / 20 for step in range(10, 20)}:
            raise ValueError("iou must be one of 0.5, 0.55, … 0.95")

    def without_intervals(self) -> Protocol:
        return msgspec.structs.replace(self, resamples=0)
