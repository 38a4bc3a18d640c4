"""The rules of an evaluation, which no model chooses for itself."""

import msgspec


class Protocol(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    version: int = 1
    iou: float = 0.5  # for precision, recall and F1
    score_floor: float = 0.001
    fixed_threshold: float = 0.5  # where there are no validation predictions
    resamples: int = 1000
