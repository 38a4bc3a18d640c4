"""What `adapt` adds to a run's `metrics.json`, under `adaptation`. The scores after it are the run's `val`."""

from typing import Any

import msgspec

from bench.core.files import decode_json, read_text
from bench.runs.folder import RunFolder


class NetworkOutcome(msgspec.Struct, frozen=True):
    name: str
    metric: str
    before: float | None
    tuned: float | None
    why_kept: str | None  # None where it has new weights
    rehearsed: int  # of the images that it knew before


class Adaptation(msgspec.Struct, frozen=True, kw_only=True):
    parent: str
    metric: str
    changed: bool  # whether any network has new weights
    folds: int
    images: int  # that it learnt from
    cells: int
    before: dict[str, Any]  # the parent's scores on the same images, laid out as `val`
    rare_classes: list[str]  # too rare to count in the choice of weights
    without_them: tuple[float | None, float | None]  # the score before, and tuned
    gain_interval: tuple[float, float] | None
    networks: list[NetworkOutcome]


class _Stored(msgspec.Struct):
    adaptation: Adaptation


def read_adaptation(run: RunFolder) -> Adaptation:
    return decode_json(read_text(run.metrics), _Stored, run.metrics, "the metrics of an adapted run").adaptation
