"""A preparation protocol, as the features of a sample of its nuclei. It holds no image, file name or patient."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, ClassVar

import msgspec
import numpy as np

from bench.core.errors import UserError
from bench.core.files import read_stored, write_json
from bench.core.model import Colour
from bench.quality.nuclei import FEATURES, Field, Scale

REFERENCE_FIELDS = 160  # that are sampled for one
LEAST_FIELDS, LEAST_NUCLEI = 8, 20


class TooFewNucleiError(UserError):
    """Not enough to describe a protocol."""


class _Field(msgspec.Struct, frozen=True):
    group: int  # fields of one slide or patient share it
    nuclei: Annotated[list[list[float]], msgspec.Meta(min_length=1, max_length=100)]


class Reference(msgspec.Struct, frozen=True, kw_only=True):
    FORMAT: ClassVar[int] = 2  # format 1 has no lamps, and a scale that corrects nothing
    format: int = 2
    name: str
    scale: Scale
    features: tuple[str, ...] = FEATURES
    fields: Annotated[list[_Field], msgspec.Meta(min_length=LEAST_FIELDS, max_length=2000)]
    lamps: list[Colour] = []  # the bare slide's colours, for a run that depends on them
    other_sources: list[Reference] = []  # of a run that learnt from several; each is a protocol of its own

    @staticmethod
    def of(name: str, scale: Scale, fields: Sequence[Field], groups: Sequence[object]) -> Reference:
        numbers = {group: number for number, group in enumerate(dict.fromkeys(groups))}
        pairs = zip(fields, groups, strict=True)
        kept = [_Field(numbers[group], field.values.round(3).tolist()) for field, group in pairs if len(field.values)]
        if len(kept) < LEAST_FIELDS or sum(len(field.nuclei) for field in kept) < LEAST_NUCLEI:
            raise TooFewNucleiError(
                f"Reference {name} has nuclei in only {len(kept)} of its images. It needs {LEAST_NUCLEI} nuclei, in "
                f"{LEAST_FIELDS} images or more."
            )
        return Reference(name=name, scale=scale, fields=kept)

    @staticmethod
    def load(path: Path) -> Reference:
        stored = read_stored(path, Reference, "a cellbench quality reference")
        widths = {len(nucleus) for source in stored.sources() for field in source.fields for nucleus in field.nuclei}
        if stored.features != FEATURES or widths != {len(FEATURES)}:
            raise UserError(f"{path}: doesn't hold the features {', '.join(FEATURES)}. Build it again from its images.")
        return stored

    def save(self, path: Path) -> None:
        write_json(path, self, indent=-1)

    def sources(self) -> list[Reference]:
        return [self, *self.other_sources]

    def values(self) -> list[np.ndarray]:
        return [np.array(field.nuclei) for field in self.fields]
