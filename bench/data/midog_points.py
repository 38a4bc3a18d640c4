"""Predictions as the MIDOG challenge takes them: points, in millimetres or in pixels."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from bench.core.dataset import Dataset
from bench.core.errors import UserError, counted, some
from bench.core.files import decode_json, read_text
from bench.core.names import loose
from bench.core.predictions import Detections, Fraction, Prediction, Predictions
from bench.data.layout import walk
from bench.data.table_predictions import samples_named

_POINT_MICRONS = 12.5  # the side of the box around a point, where the labels show none
_MOST_MILLIMETRES = 1.02  # of the image's extent


class _Point(msgspec.Struct):
    point: list[float]
    probability: Fraction = 1.0
    name: str = ""


class _Points(msgspec.Struct):
    points: list[_Point]


def read_midog_points(path: Path, dataset: Dataset, split: str) -> Predictions:
    """Points that are named as not mitotic are left out, as in the challenge's F1."""
    samples = dataset.split(split)
    if dataset.task != "detection" or not all(sample.radius for sample in samples):
        raise UserError(f"{path}: holds points, which need labels with a hit radius. Give those as dataset=midog.")
    listed = list(_point_lists(path))
    owners = samples_named([name for name, _, _ in listed], [str(file) for _, _, file in listed], samples, split)
    if missing := [sample.id for at, sample in enumerate(samples) if at not in set(owners)]:
        raise UserError(f"{path}: lacks {counted(len(missing), f'{split} image')}: {some(missing)}. Add their points.")
    if twice := [samples[at].id for at, times in Counter(owners).items() if times > 1]:
        raise UserError(f"{path}: gives the points of {some(twice)} twice. Keep one list for each image.")
    kept = [[point for point in points if not loose(point.name).startswith(("non", "not"))] for _, points, _ in listed]
    if any(len(point.point) < 2 for points in kept for point in points):
        raise UserError(f"{path}: a point lacks its x or y. Write the predictions again.")
    places = [np.reshape([point.point[:2] for point in points], (-1, 2)) for points in kept]
    extents = [max(samples[at].size) * (samples[at].image.mpp or 0) / 1000 for at in owners]
    in_millimetres = all((xy <= _MOST_MILLIMETRES * extent).all() for xy, extent in zip(places, extents, strict=True))
    images: dict[str, Prediction] = {}
    for at, points, xy in zip(owners, kept, places, strict=True):
        sample, mpp = samples[at], samples[at].image.mpp or 1
        sides = sample.boxes.xyxy[:, 2:] - sample.boxes.xyxy[:, :2]
        half = (np.median(sides) if len(sides) else _POINT_MICRONS / mpp) / 2
        xy = xy * (1000 / mpp if in_millimetres else 1)
        images[sample.id] = Detections.of(
            np.hstack([xy - half, xy + half]), [p.probability for p in points], [0] * len(xy)
        )
    return Predictions("detection", dataset.classes[:1], images)


def _point_lists(path: Path) -> Iterator[tuple[str, list[_Point], Path]]:
    """By image: from a file or a folder named after each, from one mapping, or from Grand Challenge's list of jobs."""
    for file in walk(path, {".json"}) if path.is_dir() else [path]:
        content: Any = decode_json(read_text(file), Any, file, "MIDOG's points")  # type: ignore[arg-type]
        try:
            if isinstance(content, list):
                by_image = {job["inputs"][0]["image"]["name"]: job["outputs"][0]["value"] for job in content}
            elif "points" in content:
                is_generic = loose(file.stem) == "mitoticfigures"
                by_image = {
                    next(p for p in reversed(file.parts[:-1]) if p != "output") if is_generic else file.stem: content
                }
            else:
                by_image = content
            yield from ((name, msgspec.convert(points, _Points).points, file) for name, points in by_image.items())
        except (msgspec.ValidationError, LookupError, TypeError, AttributeError, StopIteration) as error:
            raise UserError(f"{file}: doesn't give MIDOG's points for each image by its name ({error}).") from error
