"""Sampling nuclei from photos and slides, and describing each by features that a lab worker can read."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import cv2
import msgspec
import numpy as np

from bench.core.geometry import squares_around
from bench.core.model import Colour
from bench.core.parallel import evenly
from bench.imaging.batching import filled_share
from bench.imaging.decode import cut
from bench.imaging.eyepiece import field_of_view, field_region
from bench.imaging.framing import framed
from bench.imaging.nuclei import all_nuclei
from bench.imaging.photo import Photo
from bench.imaging.shapes import shape
from bench.imaging.stain import under_lamp

if TYPE_CHECKING:
    from bench.imaging.slide import Slide

COLOUR_FEATURES = tuple(f"{colour}_{value}" for colour in ("red", "green", "blue") for value in ("min", "mean", "max"))
FEATURES = (*COLOUR_FEATURES, "size", "circularity", "elongation", "texture", "sharpness")
FIELD_SIDE = 256
SLIDE_MPP = 0.5  # of a slide's fields, where the reference has no resolution of its own

_NUCLEI_PER_FIELD = 8
_LEAST_AREA, _SPECK_SHARE, _LARGEST_SHARE = 14, 0.15, 0.4  # in pixels; of a large nucleus; of the field
_LEAST_SOLIDITY, _LEAST_CONTRAST, _PALE_SHARE = 0.45, 20, 0.6
_THUMBNAIL, _PREVIEW = 72, 160
_PROBES_PER_FIELD, _LEAST_TISSUE, _MOST_OVERVIEW_PIXELS = 10, 0.3, 2**25


class Scale(msgspec.Struct, frozen=True):
    """A field is the whole photo, or else its middle at `mpp`, for a model that works at a set resolution."""

    mpp: float | None = None
    source_mpp: float | None = None  # for a photo that states none
    # What the model corrects is corrected here too, so that it raises no alarm.
    lamp: Colour | None = None
    field_aspect: float | None = None
    framed_side: int | None = None


class Field(NamedTuple):
    values: np.ndarray  # (nuclei, features)
    thumbnails: Sequence[np.ndarray] = ()
    preview: np.ndarray | None = None  # of the whole field


def field_of(photo: Photo, scale: Scale) -> np.ndarray:
    region, mpp = photo.ref.extent, photo.ref.mpp or scale.source_mpp
    if scale.mpp and mpp:
        middle = np.tile(np.reshape(region, (2, 2)).mean(axis=0), 2)
        square = middle + np.array([-1, -1, 1, 1]) * FIELD_SIDE * scale.mpp / mpp / 2
        region = squares_around(square[None], photo.size, 0)[0]
    pixels = photo.crops([region], FIELD_SIDE)[0]
    if scale.framed_side:
        return cell_field(pixels, scale)
    if scale.field_aspect and (lit := field_region(pixels, photo.size)):
        pixels = photo.crops([lit], round(FIELD_SIDE * filled_share(lit, scale.field_aspect)))[0]
    return levelled(field_of_view(pixels).pixels, scale)


def cell_field(pixels: np.ndarray, scale: Scale) -> np.ndarray:
    """A picture of one cell, as the classifier sees it."""
    return levelled(framed(pixels, scale.framed_side) if scale.framed_side else pixels, scale)


def levelled(pixels: np.ndarray, scale: Scale) -> np.ndarray:
    return under_lamp(pixels, scale.lamp) if scale.lamp else pixels


def slide_fields(slide: Slide, scale: Scale, count: int, spots: np.ndarray | None = None) -> Iterator[np.ndarray]:
    """Random fields of tissue, at a cost that doesn't depend on the slide's size. `spots` are places to choose from."""
    from bench.imaging.slide import stained

    rng, probes = np.random.default_rng(0), _PROBES_PER_FIELD * count
    if spots is None and slide.coarsest_pixels <= _MOST_OVERVIEW_PIXELS:
        tissue = stained(slide.overview(512))
        spots = (np.argwhere(tissue)[:, ::-1] + 0.5) * slide.size[0] / tissue.shape[1]
    for x, y in rng.random((probes, 2)) * slide.size if spots is None else rng.permutation(spots)[:probes]:
        pixels = slide.square(x, y, FIELD_SIDE * (scale.mpp or SLIDE_MPP), FIELD_SIDE)
        if stained(pixels).mean() >= _LEAST_TISSUE:
            yield levelled(pixels, scale)
            count -= 1
        if not count:
            return


def describe_nuclei(pixels: np.ndarray, with_thumbnails: bool = False) -> Field:
    """Debris is left out: specks, sheets, threads, and what the field's edge cuts or barely differs from the slide."""
    pieces, stats = all_nuclei(pixels)
    (height, width), (x, y, w, h, area) = pieces.shape, stats.T
    whole = (x > 0) & (y > 0) & (x + w < width) & (y + h < height) & (area < _LARGEST_SHARE * pieces.size)
    least = max(_LEAST_AREA, _SPECK_SHARE * np.percentile(area[whole], 90, method="higher")) if whole.any() else 0
    green, rows, boxes = np.ascontiguousarray(pixels[..., 1]), [], []
    slide_level = np.percentile(green[::4, ::4], 90)
    contrast = slide_level - np.bincount(pieces.ravel(), green.ravel())[1:] / area
    # Where nuclei are few, red cells can join their colour cluster.
    palest = max(_LEAST_CONTRAST, _PALE_SHARE * contrast[area >= least].max(initial=0))
    for at in evenly(np.flatnonzero(whole & (area >= least) & (contrast >= palest)).tolist(), _NUCLEI_PER_FIELD):
        window = np.s_[max(0, y[at] - 6) : y[at] + h[at] + 6, max(0, x[at] - 6) : x[at] + w[at] + 6]
        mask = pieces[window] == at + 1
        outline = shape(mask, FIELD_SIDE)
        colours = np.sort(np.ascontiguousarray(pixels[window][mask].T), axis=1)
        if outline["solidity"] < _LEAST_SOLIDITY:
            continue
        trim = len(colours[0]) // 50  # one stray pixel should not be the minimum
        extremes = np.column_stack([colours[:, trim], colours.mean(axis=1), colours[:, -1 - trim]]).ravel()
        size = 200 * outline["size"]  # the diameter, in percent of the field's side
        texture = 100 * colours[1].std() / contrast[at]
        sharpness = _sharpness(green[window], mask)
        rows.append([*extremes, size, outline["circularity"], 1 - outline["elongation"], texture, sharpness])
        boxes.append((x[at], y[at], x[at] + w[at], y[at] + h[at]))
    regions = squares_around(np.reshape(boxes, (-1, 4)), (width, height), 0.4) if with_thumbnails else []
    preview = cut(pixels, (width, height), [(0, 0, width, height)], _PREVIEW)[0] if with_thumbnails else None
    return Field(np.reshape(rows, (-1, len(FEATURES))), cut(pixels, (width, height), regions, _THUMBNAIL), preview)


def _sharpness(green: np.ndarray, mask: np.ndarray) -> float:
    """The log of fine detail against coarse, in and around the nucleus, so that the stain's strength cancels."""
    near = cv2.dilate(mask.astype(np.uint8), np.ones((5, 5), np.uint8))
    grey = green.astype(np.float32)
    fine, middle, coarse = (cv2.GaussianBlur(grey, (0, 0), sigma) for sigma in (0.5, 1, 3))
    detail, structure = (cv2.mean(cv2.absdiff(*pair), near)[0] + 1e-3 for pair in ((fine, middle), (middle, coarse)))
    return float(np.log2(detail / structure))
