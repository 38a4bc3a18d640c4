"""A photo through an eyepiece: a bright field of view in a black surround."""

from typing import NamedTuple

import cv2
import numpy as np

_UNLIT = 0.36  # of the bare slide's brightness
_LEAST_FIELD, _LEAST_SURROUND = 0.06, 0.004  # shares of the photo
_LEAST_DARK_BORDER = 0.02
_LEAST_FILLED = 0.8  # of its convex hull, for a lit area to be a field of view
_RIM = 0.12  # of the field's diameter: how far in from its edge the light may still be fading
_RIM_STEPS = 24


class View(NamedTuple):
    pixels: np.ndarray  # with the surround painted as bare slide
    inside: np.ndarray | None  # the field of view; None where that is the whole photo


def field_of_view(pixels: np.ndarray) -> View:
    """Models take a black surround for dark cells, so it never reaches them."""
    inside = lit_field(pixels)
    if inside is None:
        return View(pixels, None)
    wholly_lit = cv2.erode(inside.astype(np.uint8), np.ones((3, 3), np.uint8)) > 0
    return View(_painted(pixels, inside), wholly_lit)


def lit_field(pixels: np.ndarray) -> np.ndarray | None:
    """Which pixels lie in the field of view; None where there is no surround."""
    step = max(1, max(pixels.shape[:2]) // 64)
    coarse = _brightness(pixels[::step, ::step])
    unlit = _UNLIT * np.percentile(coarse, 97)
    border = np.concatenate([coarse[0], coarse[-1], coarse[:, 0], coarse[:, -1]])
    if np.mean(border < unlit) < _LEAST_DARK_BORDER:
        return None
    return _lit_hull(_brightness(pixels), unlit)


def field_region(pixels: np.ndarray, size: tuple[int, int]) -> tuple[int, int, int, int] | None:
    """The box around the field of view, in the pixels of the photo of this size that `pixels` is a reduced copy of."""
    inside = lit_field(pixels)
    if inside is None:
        return None
    # With a little of the surround, by which the rim is known again in the cut-out.
    x, y, width, height = cv2.boundingRect(cv2.dilate(inside.astype(np.uint8), np.ones((3, 3), np.uint8)))
    scale_x, scale_y = size[0] / inside.shape[1], size[1] / inside.shape[0]
    return int(x * scale_x), int(y * scale_y), round((x + width) * scale_x), round((y + height) * scale_y)


def _brightness(pixels: np.ndarray) -> np.ndarray:
    red, green, blue = cv2.split(np.ascontiguousarray(pixels))
    return cv2.max(cv2.max(red, green), blue)


def _lit_hull(brightness: np.ndarray, unlit: float) -> np.ndarray | None:
    """The convex hull of the largest lit area, so that neither a dark cell at its edge nor a glint outside matters."""
    lit = cv2.morphologyEx((brightness > unlit).astype(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    outlines = cv2.findContours(lit, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    if not outlines:
        return None
    inside = cv2.fillConvexPoly(np.zeros_like(lit), cv2.convexHull(max(outlines, key=cv2.contourArea)), [1]) > 0
    is_field = _LEAST_FIELD < inside.mean() < 1 - _LEAST_SURROUND and lit[inside].mean() > _LEAST_FILLED
    return inside if is_field and lit[~inside].mean() < 0.1 else None


def _painted(pixels: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Where the light fades towards the edge, the picture fades into bare slide in place of black."""
    depth = cv2.distanceTransform(inside.astype(np.uint8), cv2.DIST_L2, 3)
    ring_width = max(1.0, _RIM * np.sqrt(4 * inside.sum() / np.pi) / _RIM_STEPS)
    step = max(1, max(inside.shape) // 150)
    coarse = np.s_[::step, ::step]
    light = _light_by_ring(depth[coarse] / ring_width, _brightness(pixels[coarse]))
    colours = pixels[coarse][inside[coarse]]
    strength = colours.sum(axis=1, dtype=np.int32)
    slide = np.median(colours[strength >= np.percentile(strength, 85)], axis=0).astype(np.uint8)

    # The light to give back, from a table over the depth in tenths of a ring.
    rings = np.arange(256) / 10
    lost = np.where(rings < _RIM_STEPS, 1 - np.interp(rings - 0.5, np.arange(len(light)), light), 0)
    table = np.clip(lost[:, None, None] * slide, 0, 255).astype(np.uint8)
    tenths = cv2.convertScaleAbs(depth, alpha=10 / ring_width)
    bare = cv2.repeat(slide[None, None], *inside.shape)
    painted = cv2.min(cv2.add(pixels, cv2.LUT(cv2.merge([tenths] * 3), table)), cv2.max(pixels, bare))
    return cv2.copyTo(bare, (depth <= 1.5).astype(np.uint8), painted)  # the edge's own pixels are part black


def _light_by_ring(depth_in_rings: np.ndarray, brightness: np.ndarray) -> np.ndarray:
    """From the field's edge inwards, as a share of the full light."""
    rings = np.minimum(depth_in_rings, _RIM_STEPS).astype(np.uint8)
    levels = np.zeros(_RIM_STEPS + 1)
    for ring in np.unique(rings):
        values = np.sort(brightness[rings == ring])
        levels[ring] = values[int(0.85 * len(values))]
    return np.maximum.accumulate(levels) / levels[1:].max(initial=1)
