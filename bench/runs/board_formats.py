"""What a board and its entries store. None of it is a label, and nothing in it is ever run."""

import re
from typing import Annotated, Any, ClassVar, Literal

import msgspec

from bench.core.dataset import Task
from bench.core.errors import UserError
from bench.core.protocol import Protocol
from bench.data.settings import DatasetSettings
from bench.data.splits import Split

Text = Annotated[str, msgspec.Meta(max_length=2000)]
Amount = Annotated[float, msgspec.Meta(ge=0, le=1e13)]


def checked_name(name: str, what: str) -> str:
    """Names become folders and links."""
    if not re.fullmatch(r"[A-Za-z0-9]([A-Za-z0-9._-]{0,62}[A-Za-z0-9])?", name):
        raise UserError(f"{name!r} cannot name {what}. Use up to 64 letters and digits, with . _ or - between them.")
    return name


class Reported(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A figure from elsewhere, which nobody can recompute here."""

    model: str
    figure: str
    source: str


class BoardFile(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    FORMAT: ClassVar[int] = 1
    format: int = 1
    title: str
    description: str = ""
    task: Task
    dataset: DatasetSettings
    trained_on: str | None = None  # for a board that tests models from another dataset
    fingerprints: dict[str, str]  # by split; with none yet, the first entry's data sets them
    protocol: Protocol
    ranked_by: Literal["f1", "balanced_accuracy", "lab_mean"] | None = None  # in place of mAP50 or accuracy
    out_of_fold: bool = False  # validation is all training images, each predicted by a model that left it out
    leaves_labs_out: bool = False  # each lab is tested by a model that learnt from the others
    known_leaks: list[str] = []
    reported: list[Reported] = []

    def accepts_training_on(self, dataset: str | None) -> bool:
        """A dataset's subset counts as that dataset."""
        return self.trained_on is None or dataset in (self.trained_on, f"{self.trained_on}_subset")


class ImageList(msgspec.Struct, frozen=True):
    """The board's split, with the image sizes that YOLO labels need in order to load without their images."""

    FORMAT: ClassVar[int] = 1
    format: int
    split: Split
    sizes: dict[str, tuple[int, int]]
    resolutions: dict[str, float] = {}  # µm per pixel, where the score depends on it


class Latency(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    milliseconds: Annotated[float, msgspec.Meta(gt=0, le=1e7)]
    hardware: Text


class Provenance(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """As the submitter states it. Rescoring proves the arithmetic, not this."""

    origin: Literal["trained", "rescored"]
    model: Text
    command: Text
    licence: Text
    pretraining: Text
    trained_on: Text | None = None
    parameters: Annotated[int, msgspec.Meta(ge=0)] | None = None
    training_seconds: Amount | None = None  # per seed
    hardware: Text | None = None
    latency: Latency | None = None
    config: dict[str, Any] = {}
    versions: dict[str, str] = {}


class Score(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    mean: float | None
    spread: float | None  # the standard deviation over seeds
    interval: tuple[float, float] | None


class PartScore(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    count: int
    score: float | None


class Scores(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    test: dict[str, Score]
    val: float | None
    per_seed: list[dict[str, float | None]]
    per_class: dict[str, PartScore]
    per_domain: dict[str, PartScore]
    per_group: dict[str, PartScore]  # only where the groups are too few for an interval
    images: int
    groups: int
    resampled_by: Literal["image", "group"]


class EntryFile(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    FORMAT: ClassVar[int] = 2  # format 1 claims intervals of an earlier method; the standings' replace them
    format: int = 2
    name: str
    fingerprints: dict[str, str]
    protocol_version: Annotated[int, msgspec.Meta(ge=1)]  # its board's, or an earlier one
    seeds: Annotated[list[Annotated[int, msgspec.Meta(ge=0)]], msgspec.Meta(min_length=1, max_length=20)]
    provenance: Provenance
    scores: Scores  # as claimed; `verify` derives them again


class Rank(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    behind_leader: float | None
    interval: tuple[float, float] | None  # of that difference; None where the groups are too few for one
    score_intervals: dict[str, tuple[float, float] | None] | None = None
    caveats: list[str] = []

    @property
    def level_with_leader(self) -> bool:
        """Only where a paired comparison was made."""
        return self.interval is not None and self.interval[1] >= 0


class Standings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What the pages need beyond the entries, so that they can be rendered without the labels."""

    FORMAT: ClassVar[int] = 2  # format 1 has no score intervals and no caveats
    format: int
    ranks: list[Rank]
