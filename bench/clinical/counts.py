"""What `predict` finds: cells by photo, and counts by patient."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec
import numpy as np

from bench.core.model import Colour
from bench.quality.judge import Verdict
from bench.scoring.bootstrap import Interval
from bench.scoring.marrow import PlasmaShare


class Cell(msgspec.Struct, frozen=True):
    label: str
    score: float
    box: tuple[float, float, float, float] | None = None  # x1, y1, x2, y2 in the photo's pixels; None from a classifier
    probabilities: dict[str, float] | None = None  # of every class, from a classifier


class Observation(NamedTuple):
    """What the quality check keeps of a photo."""

    nuclei: list[list[np.ndarray]]  # their features, by reference and field
    lamp: Colour | None = None
    field_share: float | None = None  # only for a detector that doesn't cut out an eyepiece's field


@dataclass
class PhotoResult:
    name: str
    patient: str | None  # None for a photo that lies beside the patients' folders
    size: tuple[int, int] | None = None
    cells: list[Cell] = field(default_factory=list)
    error: str | None = None  # why it could not be read
    copy_of: str | None = None  # an earlier photo of the same patient, which is counted in its place
    observation: Observation | None = field(default=None, repr=False)
    sketch: np.ndarray | None = field(default=None, repr=False)  # by which its copies are known

    @property
    def counts(self) -> Counter[str]:
        return Counter(cell.label for cell in self.cells)


class Share(msgspec.Struct, frozen=True):
    count: int
    share: float  # corrected for the model's mistakes, where those are known
    interval: Interval  # at 95%
    raw_share: float


class PatientResult(msgspec.Struct, frozen=True, kw_only=True):
    photos: int
    unreadable: list[str]
    copies: dict[str, str]  # the photos that were not counted again, each with the one that was
    complete: bool
    counts: dict[str, int]
    marrow: PlasmaShare | None
    differential: dict[str, Share] | None
    is_corrected: bool  # whether the shares and their intervals carry the model's mistakes
    reviewed: int  # cells that a person has answered for
    quality: Verdict | None
    warning: str | None  # why not to rely on it
    settled: bool  # nothing that is known speaks against the result
    doubts: list[str]
    advice: list[str]

    @property
    def counted(self) -> int:
        """The cells that the share or the differential rests on."""
        if self.marrow:
            return self.marrow.plasma + self.marrow.other
        if self.differential is not None:
            return sum(share.count for share in self.differential.values())
        return sum(self.counts.values())


@dataclass(frozen=True)
class Results:
    photos: list[PhotoResult]
    patients: dict[str, PatientResult]
    notes: list[str]  # what the model learnt from, and what was passed over

    def to_dataframe(self) -> Any:
        """A pandas table with a row for each cell. A classifier's probabilities are the columns `p_<class>`."""
        import pandas

        cells = [(photo, cell) for photo in self.photos for cell in photo.cells]
        rows = [
            (photo.name, photo.patient, photo.copy_of, cell.label, cell.score, *(cell.box or [np.nan] * 4))
            for photo, cell in cells
        ]
        table = pandas.DataFrame(rows, columns=["file", "patient", "copy_of", "class", "score", "x1", "y1", "x2", "y2"])
        return table.join(pandas.DataFrame([cell.probabilities or {} for _, cell in cells]).add_prefix("p_"))
