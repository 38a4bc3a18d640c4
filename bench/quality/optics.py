"""The light and the eyepiece, for a model that doesn't correct them. Nuclei alone show a change too late."""

import base64
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bench.core.errors import UserError
from bench.core.model import Colour
from bench.imaging.eyepiece import field_region
from bench.imaging.photo import Photo
from bench.quality.judge import Blame

# How far the logarithm of a channel, and of all three, may lie from a known lamp's. 3% less red can move a count.
_TINT, _BRIGHTNESS = 0.007, 0.02
_FIELD_TOLERANCE = 0.08


def lamp_blame(lamps: Sequence[Colour], known: Sequence[Colour]) -> Blame | None:
    """The channel that differs most, if the batch's usual photo is under none of the known lamps."""
    gaps = np.log(np.array(lamps)[:, None] + 1) - np.log(np.array(known) + 1)
    brightness = gaps.mean(axis=2, keepdims=True)
    excess = np.maximum(np.abs(gaps - brightness).max(axis=2) / _TINT, np.abs(brightness[..., 0]) / _BRIGHTNESS)
    usual = np.argsort(excess.min(axis=1))[len(lamps) // 2]
    nearest = excess[usual].argmin()
    if excess[usual, nearest] <= 1:
        return None
    channel = int(np.abs(gaps[usual, nearest]).argmax())
    feature = f"lamp_{('red', 'green', 'blue')[channel]}"
    return Blame(feature, round(float(excess[usual, nearest]), 3), lamps[usual][channel], known[nearest][channel])


def field_share(pixels: np.ndarray) -> float:
    """How much of the photo's long side its field of view takes up. The cells shrink with it."""
    height, width = pixels.shape[:2]
    x1, y1, x2, y2 = field_region(pixels, (width, height)) or (0, 0, width, height)
    return round(max(x2 - x1, y2 - y1) / max(width, height), 3)


def field_blame(shares: Sequence[float], known: Sequence[float]) -> Blame | None:
    usual = float(np.median(shares))
    nearest = min(known, key=lambda share: abs(share - usual))
    excess = abs(usual - nearest) / nearest / _FIELD_TOLERANCE
    return Blame("field_of_view", round(excess, 3), usual, nearest) if excess > 1 else None


def pictures_in_report(report: Path) -> list[np.ndarray]:
    """A reference of format 1 knows nothing of the optics, but its run's report shows images that it was tested on."""
    pictures = re.findall(rb'src="data:image/jpeg;base64,([\w+/=]+)"', report.read_bytes()) if report.exists() else []
    try:
        return [Photo.of(base64.b64decode(picture)).view(240) for picture in pictures]
    except UserError, ValueError:
        return []
