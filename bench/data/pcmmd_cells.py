"""The AnyLabeling outlines of PCMMD's segmented cells."""

import msgspec
import numpy as np

from bench.core.dataset import Sample
from bench.core.files import decode_json, read_text
from bench.data.layout import Layout


class _Shape(msgspec.Struct):
    points: list[tuple[float, float]]
    shape_type: str = "polygon"


class _Outlines(msgspec.Struct):
    shapes: list[_Shape]


def read_mask(sample: Sample) -> np.ndarray | None:
    """The cell's pixels; None where it has no outline."""
    from PIL import Image, ImageDraw

    image = sample.image.path
    file = Layout(image.parents[1]).existing(image.parents[1] / "masks" / f"{image.stem}.json")
    shapes = decode_json(read_text(file), _Outlines, file, "an AnyLabeling file").shapes if file else []
    mask = Image.new("1", sample.size)
    for shape in shapes:
        if shape.shape_type == "rectangle" and shape.points:
            ImageDraw.Draw(mask).rectangle([*np.min(shape.points, axis=0), *np.max(shape.points, axis=0)], fill=1)
        elif len(shape.points) > 2:
            ImageDraw.Draw(mask).polygon(shape.points, fill=1)
    return np.asarray(mask) if mask.getbbox() else None
