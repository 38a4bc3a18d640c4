"""Crops with one cell at their centre, laid together into images for a detector. The rest of a crop is background."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import batched

import cv2
import numpy as np

from bench.core.dataset import Boxes, Dataset, ImageRef, Sample
from bench.core.errors import UserError
from bench.core.files import digest_of, private_cache, write_bytes
from bench.core.parallel import in_threads
from bench.imaging.decode import decode

_ACROSS = 4
_KEPT = 0.8  # of a crop's side, at a random place, so that the seams don't give the centre away


def mosaics_of(dataset: Dataset, box_side: float) -> Dataset:
    """Only crops of one case, split and size share a mosaic."""
    if dataset.task != "classification":
        raise UserError(f"dataset.mosaic_box needs one cell an image, but {dataset.name} has boxes.")
    alike = defaultdict(list)
    for sample in sorted(dataset.samples, key=lambda sample: sample.id):
        alike[sample.group, sample.split, sample.size].append(sample)
    batches = [batch for crops in alike.values() for batch in batched(crops, _ACROSS**2)]
    return replace(dataset, task="detection").with_samples(in_threads(lambda crops: _mosaic(crops, box_side), batches))


def _mosaic(crops: Sequence[Sample], box_side: float) -> Sample:
    """Too few crops recur, each time mirrored and placed anew."""
    first, rng = crops[0], np.random.RandomState(len(crops))
    size, across = np.array(first.size), max(2, int(np.ceil(len(crops) ** 0.5)))
    kept, slots = (_KEPT * size).astype(int), [crops[at % len(crops)] for at in range(across**2)]
    starts = rng.randint(0, size - kept + 1, (len(slots), 2))
    middles = np.array([(at % across, at // across) for at in range(len(slots))]) * kept + size / 2 - starts
    stamps = [(str(crop.image.path.absolute()), crop.image.path.stat().st_mtime_ns) for crop in crops]
    path = private_cache("mosaics") / f"{digest_of(stamps)}.png"
    if not path.exists():
        pieces = []
        for at, (crop, (x, y)) in enumerate(zip(slots, starts, strict=True)):
            pixels = decode([crop.image], max(crop.size))[0]
            pixels = cv2.flip(pixels, at // len(crops) % 3 - 1) if at >= len(crops) else pixels
            pieces.append(pixels[y : y + kept[1], x : x + kept[0]])
        rows = [np.hstack(row) for row in batched(pieces, across)]
        write_bytes(path, cv2.imencode(".png", np.vstack(rows)[..., ::-1])[1].tobytes())
    boxes = Boxes.of(np.hstack([middles - box_side / 2, middles + box_side / 2]), [crop.label for crop in slots])
    image = ImageRef(path, tuple((across * kept).tolist()), mpp=first.image.mpp)
    return replace(first, id=f"mosaic of {first.id}", image=image, labels=boxes)
