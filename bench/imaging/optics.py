"""What a cheaper microscope and camera do to a sharp picture of one cell."""

import cv2
import numpy as np

from bench.imaging.stain import with_uneven_stain


def through_cheap_optics(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Without these flaws in training, another lab's mottled lymphocytes pass for basophils."""
    if rng.random() < 0.6:
        pixels = _mottled(pixels, rng)
    if rng.random() < 0.6:
        pixels = cv2.merge([_in_its_own_focus(channel, rng) for channel in cv2.split(pixels)])
    if rng.random() < 0.4:
        halo = rng.uniform(0.2, 1)
        pixels = cv2.addWeighted(pixels, 1 + halo, cv2.GaussianBlur(pixels, (0, 0), rng.uniform(2, 5)), -halo, 0)
    return pixels


def _mottled(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The stain's density varies in patches, mostly in strength and a little in hue."""
    across = rng.integers(8, 48)
    noise = rng.normal(0, rng.uniform(0.02, 0.12), (across, across, 1))
    noise = noise + rng.normal(0, rng.uniform(0, 0.05), (across, across, 3))
    change = cv2.resize(noise.astype(np.float32), pixels.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    return with_uneven_stain(pixels, change)


def _in_its_own_focus(channel: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A plain lens focuses and places each colour a little differently."""
    shift = np.column_stack([np.eye(2), rng.normal(0, 0.5, 2)])
    blurred = cv2.GaussianBlur(channel, (0, 0), rng.uniform(0.2, 1.5))
    return cv2.warpAffine(blurred, shift, channel.shape[::-1], borderMode=cv2.BORDER_REFLECT_101)
