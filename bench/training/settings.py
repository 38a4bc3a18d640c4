"""`conf/train.yaml`, typed."""

from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from bench.core.dataset import Task
from bench.core.files import to_plain
from bench.core.model import CentreCrop
from bench.core.protocol import Protocol
from bench.data.settings import DatasetSettings, DataSource
from bench.runs.folder import RunFolder
from bench.runs.ready import run_path
from bench.scoring.ranking_metric import MetricName, ranking_metric

Count = Annotated[int, msgspec.Meta(ge=1)]
NonNegative = Annotated[float, msgspec.Meta(ge=0)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]


class AugmentSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    transforms: dict[str, dict[str, Any]] = {}  # albumentations' classes and their arguments
    detail: Annotated[int, msgspec.Meta(ge=1, le=4)] = 1  # the multiple of the size to work at, so that zooms are sharp
    lamp: Annotated[float, msgspec.Meta(ge=0, lt=1)] = 0.0
    mosaic: Share = 0.0
    eyepiece: Share = 0.0
    stain: Annotated[float, msgspec.Meta(ge=0, le=2)] = 0.0
    stain_by_part: Share = 0.0
    any_hues: Share = 0.0
    cheap_optics: bool = False
    gamma: Annotated[float, msgspec.Meta(ge=0, le=2)] = 0.0
    blur: Annotated[float, msgspec.Meta(ge=0, le=10)] = 0.0
    sharpen: Annotated[float, msgspec.Meta(ge=0, le=5)] = 0.0


class TrainerSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    max_epochs: Count | None
    steps: Count
    min_epochs: Count
    optimizer: Literal["auto", "adamw", "adam", "sgd", "muon"]
    lr: NonNegative
    pretrained_lr_scale: NonNegative
    freeze: Annotated[int, msgspec.Meta(ge=0)] | Literal["all"]
    freeze_after: Share
    lora: Annotated[int, msgspec.Meta(ge=0, le=512)]
    weight_decay: NonNegative
    warmup: Share
    final_lr_scale: Share
    lr_drops: list[Share] | None
    gradient_clip: NonNegative
    ema: Annotated[float, msgspec.Meta(ge=0, lt=1)]
    start_scale: Annotated[float, msgspec.Meta(gt=0, le=1)]
    validations: Count | None
    patience: Count
    accumulate_grad_batches: Count
    accelerator: Literal["auto", "cpu", "gpu", "cuda", "mps"]
    precision: Literal["auto", "32-true", "bf16-mixed", "16-mixed", 32]
    cuda_graphs: bool
    devices: Count
    workers: Annotated[int, msgspec.Meta(ge=0)] | None
    freeze_norms: bool = False
    gentle: dict[str, Any] | None = None


class TileSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    side: Annotated[int, msgspec.Meta(ge=32)]
    overlap: Annotated[int, msgspec.Meta(ge=0)] | None
    per_cell: Annotated[float, msgspec.Meta(gt=0)]
    cell_share: Share
    hard_share: Share
    hard_negatives: bool
    mine_at: list[Share]
    zoom: Share

    def __post_init__(self) -> None:
        if self.cell_share + self.hard_share > 1:
            raise ValueError("cell_share and hard_share add up to more than 1")


class LoggerSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: Literal["csv", "wandb"]
    project: str | None = None
    entity: str | None = None
    offline: bool = False


class TrainSettings(DataSource, frozen=True, kw_only=True, forbid_unknown_fields=True):
    model: dict[str, Any]  # name, family, and the family's arguments
    augment: AugmentSettings
    trainer: TrainerSettings
    tiles: TileSettings
    logger: LoggerSettings
    protocol: Protocol
    out: str
    seed: Annotated[int, msgspec.Meta(ge=0, lt=2**32)]
    cv: Annotated[int, msgspec.Meta(ge=2)] | Literal["domain"] | None
    pretrained: bool | str | None
    image_size: Annotated[int, msgspec.Meta(ge=32, le=4096)] | None
    batch_size: Count | None
    train_also: DatasetSettings | None = None
    metric: MetricName | None
    balance: bool
    correct_lamp: bool | None
    normalise_stain: bool
    frame_cell: bool | None
    centre_crop: CentreCrop = 1.0
    cell_size: Annotated[int, msgspec.Meta(ge=12, le=256)] | None
    deployable: bool

    @property
    def first(self) -> TrainSettings:
        """A plain model is its own first stage."""
        return self

    def ranking_metric(self, task: Task) -> str:
        return ranking_metric(task, self.dataset.resolution.hit_radius, self.metric)

    def as_child(self, out: Path) -> TrainSettings:
        return msgspec.structs.replace(self, out=str(out), cv=None)

    def parent_run(self) -> RunFolder | None:
        """The run that `pretrained` names, by its folder or by its weights."""
        if not isinstance(self.pretrained, str):
            return None
        path = run_path(self.pretrained)
        if path.is_dir():
            return RunFolder.of_finished(path)
        return RunFolder.of_finished(path.parent) if path == RunFolder(path.parent).weights else None

    def recipe(self) -> dict[str, Any]:
        """What decides the result. Paths, workers, the device and the logger don't; the data has its fingerprint."""
        settings = to_plain(self)
        for key in ("workers", "accelerator", "precision", "devices", "cuda_graphs"):
            del settings["trainer"][key]
        for key in ("out", "data_root", "download", "logger", "dataset", "fold", "deployable", "tiles"):
            del settings[key]
        if not isinstance(self.pretrained, str):
            del settings["trainer"]["gentle"]
        if self.centre_crop == 1:  # so that a run from before this key still resumes
            del settings["centre_crop"]
        settings["train_also"] = self.train_also and self.train_also.name
        if mpp := self.dataset.resolution.tile_mpp:
            settings["tiles"] = to_plain(self.tiles) | {"mpp": mpp}
        return settings


class TuningSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """How `adapt` tunes one network."""

    steps: Annotated[int, msgspec.Meta(ge=0)]
    batch_size: Count
    lr: NonNegative
    freeze: Annotated[int, msgspec.Meta(ge=0)]
    augment: AugmentSettings
    seed: Annotated[int, msgspec.Meta(ge=0, lt=2**32)]


class CascadeModel(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    detector: str
    classifier: str
    first: dict[str, Any]  # keys for the detector alone
    second: dict[str, Any]
    false_per_cell: Annotated[float, msgspec.Meta(gt=0)]
    left_out: Annotated[float, msgspec.Meta(ge=0, lt=1)]
    margin: NonNegative
    classifier_weight: Share


class CascadeSettings(msgspec.Struct, frozen=True):
    out: str
    model: CascadeModel
    first: TrainSettings
    second: TrainSettings

    def as_child(self, out: Path) -> CascadeSettings:
        stages = self.first.as_child(out / "detector"), self.second.as_child(out / "classifier")
        return CascadeSettings(str(out), self.model, *stages)

    def recipe(self) -> dict[str, Any]:
        cascade = {
            key: value for key, value in msgspec.to_builtins(self.model).items() if key not in ("first", "second")
        }
        second = {key: value for key, value in self.second.recipe().items() if key != "seed"}
        return self.first.recipe() | {"cascade": cascade, "second": second}


ModelSettings = TrainSettings | CascadeSettings
