"""A detection dataset's cells as a classification dataset."""

import math
from collections.abc import Iterator
from dataclasses import replace

from bench.core.dataset import Dataset, Sample
from bench.core.errors import UserError

_MARGIN = 0.15  # of the cell's long side, on each side


def cell_crops(dataset: Dataset) -> Dataset:
    if dataset.task != "detection":
        raise UserError(f"dataset.crops=true needs boxes, but {dataset.name} is a classification dataset.")
    crops = tuple(crop for sample in dataset.samples for crop in _crops(sample))
    return replace(dataset, name=f"{dataset.name}_crops", task="classification", samples=crops)


def _crops(sample: Sample) -> Iterator[Sample]:
    """Square where the image allows. A crop inherits its image's split, group and domain."""
    width, height = sample.size
    cells = sample.boxes.cells
    for number, (label, (x1, y1, x2, y2)) in enumerate(zip(cells.classes.tolist(), cells.xyxy.tolist(), strict=True)):
        side = math.ceil(max(x2 - x1, y2 - y1) * (1 + 2 * _MARGIN))
        left = max(0, min(round((x1 + x2 - side) / 2), width - side))
        top = max(0, min(round((y1 + y2 - side) / 2), height - side))
        image = replace(sample.image, region=(left, top, min(left + side, width), min(top + side, height)))
        yield replace(sample, id=f"{sample.id}#{number}", image=image, labels=label, parent=sample.id, source_id=None)
