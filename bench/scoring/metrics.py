"""The contents of `metrics.json`, typed."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal

import msgspec

from bench.core.dataset import Task
from bench.core.protocol import Thresholds
from bench.scoring.bootstrap import Interval

Values = dict[str, float | None]  # by metric; None is undefined
Breakdown = dict[str, Values]  # by class, patient, domain or the like
ThresholdSource = Literal["validation", "fixed", "out-of-fold", "given", "frozen", "per fold"]


class Confusion(msgspec.Struct, frozen=True):
    classes: list[str]
    true_by_predicted: list[list[int]]


class Froc(msgspec.Struct, frozen=True):
    false_alarms_per_mm2: list[float]
    sensitivity: list[float | None]


class SplitScores(msgspec.Struct, frozen=True, kw_only=True):
    """In the file, `values` stand beside the other fields, and each breakdown under `per_<its name>`."""

    values: Values  # the scores, and the threshold and matching rule that they were taken at
    intervals: dict[str, Interval | None] | None = None
    breakdowns: dict[str, Breakdown] = {}
    class_intervals: dict[str, dict[str, Interval | None]] = {}
    class_thresholds: dict[str, float] = {}  # of the classes that have their own
    images: int = 0
    groups: int = 0
    resampled_by: Literal["image", "group"] = "image"
    confusion: Confusion = msgspec.field(default_factory=lambda: Confusion([], []))
    froc: Froc | None = None
    caveats: list[str] = []  # what the headline scores hide
    without_copies: SplitScores | None = None

    def __getitem__(self, metric: str) -> float | None:
        return self.values.get(metric)

    def interval(self, metric: str) -> Interval | None:
        return (self.intervals or {}).get(metric)

    @property
    def thresholds(self) -> Thresholds | None:
        pooled = self["threshold"]
        return None if pooled is None else Thresholds(pooled, self.class_thresholds)

    def with_breakdown(self, name: str, rows: Breakdown) -> SplitScores:
        return msgspec.structs.replace(self, breakdowns=self.breakdowns | {name: rows})

    def as_stored(self) -> dict[str, Any]:
        plain = msgspec.json.decode(msgspec.json.encode(self))
        stored = plain.pop("values") | {"intervals": plain.pop("intervals")}
        stored |= {f"per_{name}": rows for name, rows in plain.pop("breakdowns").items()}
        plain["without_copies"] = self.without_copies and self.without_copies.as_stored()
        plain["confusion"] = self.confusion.classes and plain["confusion"]
        return stored | {key: value for key, value in plain.items() if value}

    @staticmethod
    def from_stored(stored: dict[str, Any]) -> SplitScores:
        fields = {key: value for key, value in stored.items() if key in SplitScores.__struct_fields__}
        breakdowns = {key.removeprefix("per_"): rows for key, rows in stored.items() if key.startswith("per_")}
        values = {key: value for key, value in stored.items() if key not in fields and not key.startswith("per_")}
        clean = fields.pop("without_copies", None)
        typed = msgspec.convert(fields | {"values": {}}, SplitScores)
        # Put in afterwards, so that counts stay whole numbers.
        return msgspec.structs.replace(
            typed, values=values, breakdowns=breakdowns, without_copies=clean and SplitScores.from_stored(clean)
        )


@dataclass(frozen=True)
class Metrics:
    """A run that was combined from others may have no scores of its own."""

    FORMAT: ClassVar[int] = 1
    task: Task
    dataset: str
    synthetic: bool
    val: SplitScores | None = None
    test: SplitScores | None = None
    threshold_source: ThresholdSource | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def tested(self) -> SplitScores:
        assert self.test
        return self.test

    @property
    def splits(self) -> dict[str, SplitScores]:
        return {name: scores for name, scores in (("val", self.val), ("test", self.test)) if scores}

    def noting(self, *notes: str) -> Metrics:
        return replace(self, notes=[*self.notes, *notes])

    def as_stored(self) -> dict[str, Any]:
        stored: dict[str, Any] = {"format": self.FORMAT, "val": None, "test": None}
        stored |= {name: scores.as_stored() for name, scores in self.splits.items()}
        if self.threshold_source:
            stored["threshold_source"] = self.threshold_source
        return stored | {"task": self.task, "dataset": self.dataset, "synthetic": self.synthetic, "notes": self.notes}

    @staticmethod
    def from_stored(stored: dict[str, Any]) -> Metrics:
        val, test = (stored.get(name) and SplitScores.from_stored(stored[name]) for name in ("val", "test"))
        return replace(msgspec.convert(stored | {"val": None, "test": None}, Metrics), val=val, test=test)
