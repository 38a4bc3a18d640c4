"""The light that a model was trained under, for one that doesn't correct it. Nuclei alone show a change too late."""

import base64
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bench.core.errors import UserError
from bench.core.model import Colour
from bench.imaging.photo import Photo
from bench.imaging.stain import lamp_of
from bench.quality.judge import Blame

_TINT, _BRIGHTNESS = 0.02, 0.05  # how far the logarithm of a channel, and of all three, may lie from a known lamp's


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


def lamps_in_report(report: Path) -> list[Colour]:
    """A reference of format 1 holds no lamps, but its run's report shows images that the model was tested on."""
    pictures = re.findall(rb'src="data:image/jpeg;base64,([\w+/=]+)"', report.read_bytes()) if report.exists() else []
    try:
        return [lamp_of(Photo.of(base64.b64decode(picture)).view(240)) for picture in pictures]
    except (UserError, ValueError):
        return []
