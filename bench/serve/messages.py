"""What the service takes and gives. FastAPI derives its OpenAPI description from these."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from bench.clinical.review import ShownCell
from bench.imaging.signature import SKETCH_BYTES
from bench.quality.nuclei import FEATURES

Number = Annotated[float, Field(allow_inf_nan=False, ge=-1e9, le=1e9)]
_Nucleus = Annotated[list[Number], Field(min_length=len(FEATURES), max_length=len(FEATURES))]
_Fields = Annotated[list[Annotated[list[_Nucleus], Field(max_length=20)]], Field(max_length=8)]
Nuclei = Annotated[list[_Fields], Field(max_length=2)]  # one photo's, by reference and field
_Level = Annotated[float, Field(ge=0, le=255)]
_Count = Annotated[int, Field(ge=0, le=10**9)]
_Sketch = Annotated[
    str, Field(pattern=r"^[A-Za-z0-9+/]*$", min_length=SKETCH_BYTES // 3 * 4, max_length=SKETCH_BYTES // 3 * 4)
]


class Health(BaseModel):
    status: str = "ok"


class ModelInfo(BaseModel):
    name: str
    digest: str = Field(description="The same for the same weights, classes and threshold")
    classes: list[str]
    roles: dict[str, str] = {}
    learnt_from: str = ""
    colours: list[str]
    long_side: int | None = Field(description="A photo may be shrunk to this; null where its resolution matters")
    takes_features: bool


class FoundCell(BaseModel):
    label: str
    score: float
    box: tuple[float, float, float, float] | None = Field(
        description="x1, y1, x2, y2 in the photo's pixels; null from a classifier"
    )
    probabilities: dict[str, float] | None = Field(default=None, description="Of every class, from a classifier")


class CountedPhoto(BaseModel):
    counts: dict[str, _Count]
    nuclei: Nuclei = Field(default=[], description="Features of some nuclei, for the quality check")
    lamp: tuple[_Level, _Level, _Level] | None = Field(default=None, description="The bare slide's colour, likewise")
    field_share: float | None = Field(default=None, gt=0, le=1, description="Of the photo's long side, likewise")
    sketch: _Sketch | None = Field(default=None, description="A grey thumbnail, by which a photo's copies are known")


class Found(CountedPhoto):
    size: tuple[int, int] | None = None
    cells: list[FoundCell]
    seconds: float = Field(description="That the server spent on it")
    model: str | None = Field(default=None, description="The digest of the model that answered")
    preview: str | None = Field(default=None, description="With ?preview=true, the photo as a JPEG in base64")


class ReviewedCell(BaseModel):
    label: str = Field(description="A class, or 'not a cell'")
    score: Number | None = Field(description="Null for a cell that the model missed")
    box: tuple[Number, Number, Number, Number] | None = None
    predicted: str | None = Field(default=None, description="The model's own label, once a person has answered")
    review: Literal["asked", "picked"] | None = Field(
        default=None, description="Whether it came next in the review order, or the person chose it"
    )

    def shown(self) -> ShownCell:
        return ShownCell(**self.model_dump())


class Answers(BaseModel):
    cells: list[ReviewedCell] = []
    is_checked: bool = Field(default=False, description="A person has gone over all of it, for missed cells too")


class TalliedPhoto(CountedPhoto, Answers):
    name: str | None = Field(default=None, max_length=1000)


class Features(BaseModel):
    features: list[Number] = Field(max_length=10_000)


class Counts(BaseModel):
    photos: list[TalliedPhoto] = Field(
        [], max_length=5000, description="As /predict gave them, with a person's answers; a copy counts once"
    )
    counts: dict[str, _Count] = Field({}, description="Further cells, of no photo in particular")
    nuclei: list[Nuclei] = Field([], max_length=200, description="Of those cells' photos, one list for each")
    missing: int = Field(0, ge=0, le=10**5, description="Photos that could not be counted")
    waiting: int = Field(0, ge=0, le=10**5, description="Photos that have yet to be counted")
    model: str | None = Field(None, description="The digest of the model that found the cells; 409 if it is another")


class Row(BaseModel):
    name: str
    count: int
    share: float | None = None
    interval: tuple[float, float] | None = None
    raw_share: float | None = None


class Summary(BaseModel):
    counted: int
    wanted: int
    lines: list[str]
    warning: str | None
    learnt_from: str
    result: dict[str, Any] = Field(description="A patient, as in the summary.json of `predict`")
    headline: str
    settled: bool
    status: str = Field(description="Whether it is settled, and if not, what to do")
    reasons: str = Field(description="What speaks against it")
    rows: list[Row] = Field(description="Each class's count, and its share where it has one")
    method: str = Field(description="What the intervals cover")
    review_order: list[tuple[int, int]] = Field(
        default=[], description="Photo and cell by position; the look that narrows the shares most comes first"
    )
    wants_photos: bool = Field(default=False, description="Whether going over whole photos is worth more than those")
