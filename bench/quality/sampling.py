"""Fields from the photos and slides in a folder, or from a dataset's training images."""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec

from bench.core.dataset import Sample
from bench.core.errors import UserError
from bench.core.model import Colour, Preprocessing
from bench.core.parallel import evenly, in_threads
from bench.data.layout import SLIDE_SUFFIXES
from bench.data.sources import could_be_slide
from bench.imaging.photo import Photo
from bench.imaging.stain import lamp_of
from bench.quality.nuclei import Field, Scale, describe_nuclei, field_of, slide_fields
from bench.quality.reference import REFERENCE_FIELDS, Reference, TooFewNucleiError


class Sampled(NamedTuple):
    fields: list[Field]
    groups: list[Path]  # each field's slide, or its photo's folder
    problems: list[str]


def scale_of(settings: Preprocessing) -> Scale:
    if settings.tiling:
        return Scale(settings.tiling.mpp, settings.tiling.source_mpp, settings.lamp)
    framed_side = settings.image_size if settings.frames_cell else None
    return Scale(lamp=settings.lamp, field_aspect=settings.field_aspect, framed_side=framed_side)


def reference_of_run(name: str, samples: Sequence[Sample], scale: Scale) -> Reference:
    """Each source with enough nuclei is described apart: the mixture of several labs is like none of them."""
    references = []
    for source in sorted({sample.source for sample in samples if sample.source}):
        with suppress(TooFewNucleiError):
            own = [sample for sample in samples if sample.source == source]
            references.append(reference_of_samples(source, own, scale))
    if not references:
        return reference_of_samples(name, samples, scale)
    return msgspec.structs.replace(references[0], other_sources=references[1:])


def reference_of_samples(name: str, samples: Sequence[Sample], scale: Scale) -> Reference:
    chosen = evenly(sorted(samples, key=lambda sample: (sample.group or "", sample.id)), REFERENCE_FIELDS)

    def described(sample: Sample) -> tuple[Field, Colour]:
        pixels = field_of(Photo(sample.image), scale)
        return describe_nuclei(pixels), lamp_of(pixels)

    fields, lamps = zip(*in_threads(described, chosen), strict=True)
    reference = Reference.of(name, scale, fields, [sample.group for sample in chosen])
    return reference if scale.lamp else msgspec.structs.replace(reference, lamps=sorted(set(lamps)))


def sample_files(files: Sequence[Path], scale: Scale, count: int, mpp: float | None) -> Sampled:
    """About `count` fields, however many and however large the files are."""
    chosen, sampled = evenly(files, count), Sampled([], [], [])
    if not chosen:
        return sampled
    read = partial(_fields, scale=scale, per_slide=math.ceil(count / len(chosen)), mpp=mpp)
    for path, found in zip(chosen, in_threads(read, chosen), strict=True):
        if isinstance(found, str):
            sampled.problems.append(found)
        else:
            sampled.fields.extend(found)
            is_slide = path.suffix.lower() in SLIDE_SUFFIXES or len(found) > 1
            sampled.groups.extend([path if is_slide else path.parent] * len(found))
    return sampled


def _fields(path: Path, scale: Scale, per_slide: int, mpp: float | None) -> list[Field] | str:
    try:
        if could_be_slide(path):
            from bench.imaging.slide import Slide

            pictures = list(slide_fields(Slide(path, mpp), scale, per_slide))
        else:
            pictures = [field_of(Photo.of(path, mpp=mpp), scale)]
    except UserError as error:
        return str(error)
    return [describe_nuclei(pixels, with_thumbnails=True) for pixels in pictures]
