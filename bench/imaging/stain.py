"""Stain in optical density, where dyes add up and their strength is a factor (Beer–Lambert)."""

from collections.abc import Iterable

import cv2
import numpy as np

from bench.core.model import Colour, StainTarget

_LEVELS = np.arange(256, dtype=np.float32)
_DENSITY = -np.log((_LEVELS + 1) / 256)
_DARK_FRAME = 30  # the black surround of a photo taken through an eyepiece
_DIMMEST_LAMP, _STRONGEST_TINT = 90, 0.5  # its brightest channel; its weakest, as a share of that
_NUCLEUS_TO_SLIDE = np.linspace(-3, 1.5, 5)  # brightness in a framed cell, in standard deviations from its mean

Measured = tuple[np.ndarray, np.ndarray]


def _sampled(pixels: np.ndarray) -> np.ndarray:
    """Optical densities on a coarse grid, from the brightest pixel to the darkest."""
    step = max(1, max(pixels.shape[:2]) // 64)
    colours = pixels[::step, ::step].reshape(-1, 3)
    lit = colours[colours.max(axis=1) > _DARK_FRAME]
    densities = _DENSITY[lit if len(lit) else colours]
    return densities[np.argsort(densities.sum(axis=1), kind="stable")]


def measure(pixels: np.ndarray) -> Measured:
    """The density of the bare slide, and that of the darkest stain (the nuclei) above it."""
    densities = _sampled(pixels)
    share = max(1, len(densities) // 10)
    background = np.median(densities[:share], axis=0)
    return background, densities[-max(1, share // 3) :].mean(axis=0) - background


def bare_slide(pixels: np.ndarray) -> np.ndarray:
    """Its density, from few pixels: enough for augmentation, and many times quicker than `measure`."""
    step = max(1, max(pixels.shape[:2]) // 20)
    densities = _sampled(pixels[::step, ::step])
    return densities[: max(1, len(densities) // 10)].mean(axis=0)


def fit_target(pictures: Iterable[np.ndarray]) -> StainTarget:
    red, green, blue = np.median([measure(pixels)[1] for pixels in pictures], axis=0).tolist()
    return StainTarget((round(red, 4), round(green, 4), round(blue, 4)))


def lamp_of(pixels: np.ndarray) -> Colour:
    """The bare slide's colour."""
    red, green, blue = _to_bytes(measure(pixels)[0]).tolist()
    return red, green, blue


def fit_lamp(pictures: Iterable[np.ndarray]) -> Colour | None:
    """The bare slide's usual colour. None where the images show no bare slide under a lamp, as in fluorescence."""
    colours = np.array([lamp_of(pixels) for pixels in pictures], float)
    brightest = colours.max(axis=1)
    if np.mean((brightest > _DIMMEST_LAMP) & (colours.min(axis=1) > _STRONGEST_TINT * brightest)) < 0.9:
        return None
    red, green, blue = np.median(colours, axis=0).tolist()
    return red, green, blue


def under_lamp(pixels: np.ndarray, lamp: Colour) -> np.ndarray:
    """As if the bare slide had this colour."""
    shift = -np.log((np.array(lamp) + 1) / 256) - measure(pixels)[0]
    return cv2.LUT(pixels, _to_bytes(_DENSITY[:, None] + shift)[None])


def normalise(pixels: np.ndarray, target: StainTarget, measured: Measured | None = None) -> np.ndarray:
    """Make the background white, and the darkest stain as strong as the target's in each channel.

    For a part of an image, `measured` is that of the whole.
    """
    background, stain = measured or measure(pixels)
    gain = np.clip(np.array(target.density) / np.maximum(stain, 1e-3), 1 / 3, 3)  # a blank field stays blank
    table = _to_bytes(((_DENSITY[:, None] - background) * gain).astype(np.float32))
    return cv2.LUT(pixels, table[None])


def restain(pixels: np.ndarray, rng: np.random.Generator, strength: float) -> np.ndarray:
    """Another lab's look: stronger or weaker dyes of another hue, under another light."""
    background = bare_slide(pixels)
    gain = np.exp(strength * (rng.uniform(-1, 1) + rng.uniform(-0.5, 0.5, 3)))
    mixing = gain[:, None] * (np.eye(3) + strength * rng.uniform(-0.25, 0.25, (3, 3)))
    light = background * (1 + np.clip(strength * rng.uniform(-2, 2), -1, 1)) + strength * rng.uniform(-0.1, 0.3, 3)
    affine = np.column_stack([mixing, light - mixing @ background])
    return _to_bytes(cv2.transform(cv2.LUT(pixels, _DENSITY), affine))


def restain_by_part(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """In another lab's Romanowsky stain, nuclei, blue cytoplasm and red cells each change in a way of their own."""

    def gain(weakest: float, strongest: float, tint: float, in_red: tuple[float, float] = (0, 0)) -> np.ndarray:
        logarithms = rng.uniform(weakest, strongest) + rng.uniform(-tint, tint, 3) + (rng.uniform(*in_red), 0, 0)
        return np.exp(logarithms).astype(np.float32)

    background = bare_slide(pixels)
    density = cv2.LUT(pixels, _DENSITY) - background
    red, green, blue = cv2.split(cv2.GaussianBlur(density, (0, 0), max(pixels.shape) / 80))
    is_nucleus = np.clip(3.3 * green / (np.percentile(green[::4, ::4], 96) + 0.01) - 1.7, 0, 1)
    is_eosin = np.clip(5 * (blue - red) / (np.abs(red + green + blue) + 0.05) + 0.5, 0, 1) * (1 - is_nucleus)
    parts = cv2.merge([is_nucleus, is_eosin, 1 - is_nucleus - is_eosin])
    gains = [gain(-0.7, 0.1, 0.3, (-0.8, 0.1)), gain(-0.6, 0.8, 0.15, (-0.2, 0.8)), gain(-1.4, 0.2, 0.25)]
    return _to_bytes(density * cv2.transform(parts, np.transpose(gains)) + background)


def with_uneven_stain(pixels: np.ndarray, change: np.ndarray) -> np.ndarray:
    """`change` is the share by which each pixel's stain grows. Even the bare slide changes a little."""
    density = cv2.LUT(pixels, _DENSITY)
    return _to_bytes(density + change * (density - bare_slide(pixels) + 0.1))


def with_any_hues(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The green channel's picture in random colours. Parts still differ in hue, but no hue means anything."""
    mean, spread = (values.ravel().astype(np.float32) for values in cv2.meanStdDev(pixels))
    red, green, blue = cv2.split((pixels - mean) / (spread + 5))
    saturation = rng.uniform(0, 1.3)

    def any_channel() -> np.ndarray:
        of_red, of_blue = rng.normal(0, 0.8, 2)
        by_brightness = np.interp(green, _NUCLEUS_TO_SLIDE, rng.normal(0, 0.45, len(_NUCLEUS_TO_SLIDE)))
        return green + saturation * (of_red * (red - green) + of_blue * (blue - green) + by_brightness)

    return np.clip(170 + 40 * np.dstack([any_channel(), green, any_channel()]), 0, 255).astype(np.uint8)


def relit(pixels: np.ndarray, gain: np.ndarray) -> np.ndarray:
    """Under a lamp that is this many times as bright in each channel. What passes white is lost, as in a camera."""
    return cv2.LUT(pixels, np.clip(_LEVELS[:, None] * gain + 0.5, 0, 255).astype(np.uint8)[None])


def with_gamma(pixels: np.ndarray, gamma: float) -> np.ndarray:
    return cv2.LUT(pixels, (255 * (_LEVELS / 255) ** gamma + 0.5).astype(np.uint8))


def drifted(pixels: np.ndarray, gain: np.ndarray) -> np.ndarray:
    """With the dyes this many times as strong in each channel, under the same light."""
    background, _ = measure(pixels)
    return cv2.LUT(pixels, _to_bytes((_DENSITY[:, None] - background) * gain + background)[None])


def _to_bytes(density: np.ndarray) -> np.ndarray:
    return np.clip(256 * np.exp(-density) - 0.5, 0, 255).astype(np.uint8)
