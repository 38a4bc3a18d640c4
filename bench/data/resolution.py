"""Each image's µm per pixel, and the radius within which a prediction counts as a hit."""

import math
from dataclasses import replace

from bench.core.dataset import Dataset, Sample
from bench.core.errors import UserError, counted, some
from bench.data.layout import Layout
from bench.data.settings import ResolutionSettings


def with_resolutions(dataset: Dataset, layout: Layout, settings: ResolutionSettings) -> Dataset:
    """From the settings, else from each TIFF, else from the area that the set's images are known to cover."""
    if not (settings.mpp or settings.tile_mpp or settings.hit_radius):
        return dataset
    stated = {sample.id: settings.mpp or layout.resolution(sample) for sample in dataset.samples}
    notes = dataset.notes
    if unknown := [name for name, mpp in stated.items() if not mpp]:
        if not settings.image_mm2:
            raise UserError(f"{some(unknown)}: no resolution is stated. Give the µm per pixel with dataset.mpp=…")
        notes += (
            f"The resolution of {counted(len(unknown), 'image')} is taken from the area of {settings.image_mm2:g} mm².",
        )

    def resolved(sample: Sample) -> Sample:
        mpp = stated[sample.id] or 1000 * math.sqrt((settings.image_mm2 or 0) / math.prod(sample.size))
        radius = settings.hit_radius and settings.hit_radius / mpp
        return replace(sample, image=replace(sample.image, mpp=mpp), radius=radius)

    return replace(dataset, samples=tuple(map(resolved, dataset.samples)), notes=notes)
