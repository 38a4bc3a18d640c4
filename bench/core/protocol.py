"""The rules of an evaluation, which no model chooses for itself."""

from typing import Annotated

import msgspec


class Protocol(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    version: int = 1
    iou: float = 0.5  # for precision, recall and F1
    score_floor: Annotated[float, msgspec.Meta(ge=0, lt=1)] = 0.001
    fixed_threshold: float = 0.5  # where there are no validation predictions
    resamples: Annotated[int, msgspec.Meta(ge=0, le=100_000)] = 1000

    def __post_init__(self) -> None:
        if self.iou not in {step / 20 for step in range(10, 20)}:
            raise ValueError("iou must be one of 0.5, 0.55, … 0.95")

    def without_intervals(self) -> "Protocol":
        return msgspec.structs.replace(self, resamples=0)
