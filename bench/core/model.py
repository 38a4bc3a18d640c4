"""What `bench` knows of a model. `zoo.base` holds the classes that implement it."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, NamedTuple

import msgspec
import numpy as np

from bench.core.dataset import Task
from bench.core.predictions import SCORE_DECIMALS, Detections
from bench.core.protocol import Protocol, Thresholds
from bench.core.roles import Role

if TYPE_CHECKING:
    from torch import Tensor

Kind = Literal["whole_image", "tiled", "own_scale", "two_stage", "ensemble"]
FolderName = Annotated[str, msgspec.Meta(pattern=r"^[a-z][a-z0-9-]*\Z")]
Colour = tuple[float, float, float]

CentreCrop = Annotated[float, msgspec.Meta(ge=0.1, le=1)]
_LEAST_LIMITED_SIDE = 640  # by smaller tiles, a block would get more boxes than can be suppressed quickly


class Targets(NamedTuple):
    """A batch's cells in input pixels, padded to one length."""

    boxes: Tensor  # (images, cells, 4)
    classes: Tensor  # (images, cells); −1 is padding


class Limits(msgspec.Struct, frozen=True):
    """Which boxes a detector returns."""

    score_floor: float
    max_detections: int


class Pretraining(msgspec.Struct, frozen=True):
    data: str = "nothing"
    source: str | None = None
    licence: str | None = None

    def __str__(self) -> str:
        return f"{self.data} ({self.source}, licence: {self.licence or 'unknown'})" if self.source else self.data


class StainTarget(msgspec.Struct, frozen=True):
    """The training images' optical density per colour channel, against their own background."""

    density: tuple[float, float, float]


class Tiling(msgspec.Struct, frozen=True):
    mpp: float  # the µm per pixel at which the model sees
    overlap: int  # in those pixels
    source_mpp: float  # that of the training images, which a photo with none of its own is taken to share


class Preprocessing(msgspec.Struct, frozen=True):
    image_size: int  # the long side, or a tile's
    pad_to: int = 32  # both sides are padded to a multiple of this
    stain: StainTarget | None = None
    tiling: Tiling | None = None
    lamp: Colour | None = None  # the bare slide's usual colour, to which each image's is brought
    field_aspect: float | None = None  # of the training fields; an eyepiece's circle is cut out and fitted into that
    frames_cell: bool = False  # a square is cut around the nucleus, and each of its channels is standardised
    centre_crop: CentreCrop = 1.0  # a classifier sees this share of each side, around the middle
    cell_sizes: tuple[float, ...] = ()  # of each class; a photo is brought to the scale at which its cells have them
    any_size: bool = False  # whether tiles may be joined into larger ones, which spares their overlap

    @property
    def kind(self) -> Kind:
        return "tiled" if self.tiling else "own_scale" if self.cell_sizes else "whole_image"

    def padded(self, side: int) -> int:
        return math.ceil(side / self.pad_to) * self.pad_to


class Calibration(msgspec.Struct, frozen=True):
    """Turns a classifier's raw probabilities into ones that held on validation."""

    FLOOR: ClassVar[float] = 1e-5
    power: Annotated[float, msgspec.Meta(gt=0, le=50)]
    factors: tuple[Annotated[float, msgspec.Meta(ge=0)], ...]

    def of(self, probabilities: Any, as_array: Callable[[Any], Any]) -> Any:
        """For NumPy's arrays and torch's alike."""
        scaled = (probabilities + self.FLOOR) ** self.power * as_array(self.factors)
        return scaled / scaled.sum(-1)[..., None]


class TwoStageArguments(msgspec.Struct, frozen=True):
    proposal_threshold: float
    margin: float  # around each proposal, as a share of its long side
    classifier_weight: float  # in the geometric mean of the two scores
    renamed: tuple[str, ...] = ()  # the detector's classes that the classifier names; with none, it confirms all


class ModelSpec(msgspec.Struct, frozen=True, kw_only=True):
    """`model.json`: plain data that is enough to build a pipeline again.

    A run that is made of other runs lists their folders, and repeats the preprocessing and limits of the first.
    """

    FORMAT: ClassVar[int] = 2
    format: int = 2
    name: str
    kind: Kind = "whole_image"
    members: tuple[FolderName, ...] = ()
    family: str = ""
    arguments: dict[str, Any] = {}
    task: Task
    classes: tuple[str, ...]
    preprocessing: Preprocessing
    limits: Limits
    threshold: float | None = None
    class_thresholds: dict[str, float] = {}  # in place of that
    calibration: Calibration | None = None
    decision_weights: tuple[float, ...] = ()  # the class with the highest product of probability and weight is called
    pretraining: Pretraining = Pretraining()
    roles: dict[str, Role] = {}  # of the classes for which the dataset stated one

    def __post_init__(self) -> None:
        lengths = {len(self.decision_weights), len(self.calibration.factors if self.calibration else ())}
        if lengths - {0, len(self.classes)}:
            raise ValueError("its calibration and decision weights need a number for each class")

    def thresholds(self, chosen: float | None = None) -> Thresholds:
        """The confidence that the user has chosen, else the model's own, else the protocol's fixed one."""
        if chosen is not None:
            return Thresholds(chosen)
        pooled = Protocol().fixed_threshold if self.threshold is None else self.threshold
        return Thresholds(pooled, self.class_thresholds)

    @property
    def limited_side(self) -> int:
        """Of the largest square in which a detector returns no more than its `max_detections`."""
        return max(_LEAST_LIMITED_SIDE, self.preprocessing.padded(self.preprocessing.image_size))

    def limits_for(self, height: int, width: int) -> Limits:
        """A block that is larger than the model's own images may hold that many more boxes."""
        if not self.preprocessing.any_size:
            return self.limits
        # Rounded up by plain arithmetic, which an exported graph repeats for each input.
        squares = 1 + (height * width - 1) // self.limited_side**2
        return Limits(self.limits.score_floor, squares * self.limits.max_detections)

    def confidence(self, found: Detections) -> np.ndarray:
        """How sure it is that each box holds a cell of its class. A named cell's score says only that it is a cell."""
        if self.kind == "two_stage" and self.arguments.get("renamed") and found.stages is not None:
            return found.stages.prod(axis=1).round(SCORE_DECIMALS)
        return found.scores

    def with_thresholds(self, thresholds: Thresholds | None) -> ModelSpec:
        if thresholds is None:
            return self
        return msgspec.structs.replace(self, threshold=thresholds.pooled, class_thresholds=thresholds.by_class)
