"""How photos differ from a reference, in a lab's words."""

import numpy as np

from bench.quality.nuclei import COLOUR_FEATURES, FEATURES

_WORDS = {  # for less of a feature, and for more
    "size": ("less magnified", "more magnified"),
    "circularity": ("more irregular in their nuclei", "rounder in their nuclei"),
    "elongation": ("rounder in their nuclei", "more irregular in their nuclei"),
    "texture": ("smoother", "grainier"),
    "sharpness": ("more blurred", "sharper"),
    "lamp_red": ("lit bluer or dimmer", "lit redder or brighter"),
    "lamp_green": ("lit more purple or dimmer", "lit greener or brighter"),
    "lamp_blue": ("lit yellower or dimmer", "lit bluer or brighter"),
    "field_of_view": ("more taken up by the eyepiece's dark surround", "less taken up by a dark surround"),
}
_MOST_WORDS = 3
_LEAST_PART = 0.4  # of the largest difference: a smaller one is often only its side effect


def word_for(feature: str, change: float) -> str:
    return _WORDS[feature][int(change > 0)]


def differences(excess: np.ndarray, medians: np.ndarray, known: np.ndarray) -> list[str]:
    """The plainest first. `excess` is each feature's distance in tolerances, and `known` the reference's medians."""
    words, change = [], medians - known
    for at in np.argsort(-excess):
        if excess[at] >= min(max(1, _LEAST_PART * excess.max()), excess.max()):
            is_colour = FEATURES[at] in COLOUR_FEATURES
            words += _colour_words(medians, known) if is_colour else [word_for(FEATURES[at], change[at])]
    return list(dict.fromkeys(words))[:_MOST_WORDS]


def _colour_words(medians: np.ndarray, known: np.ndarray) -> list[str]:
    """A tint is the change that fading towards white, or dimming towards black, doesn't explain."""
    colour, usual = (values[: len(COLOUR_FEATURES)].reshape(3, 3).mean(axis=1) for values in (medians, known))
    lighter = (colour - usual).mean()
    room = 256 - usual if lighter > 0 else usual + 1
    red, green, blue = colour - usual - lighter * room / room.mean()
    sizes = {
        "paler" if lighter > 0 else "darker": abs(lighter),
        "bluer" if blue > red else "redder": abs(blue - red),
        "greener" if 2 * green > red + blue else "more purple": abs(green - (red + blue) / 2),
    }
    return [word for word in sorted(sizes, key=lambda word: -sizes[word]) if sizes[word] >= 0.6 * max(sizes.values())]


def feature_name(feature: str) -> str:
    colour, _, value = feature.partition("_")
    names = {"min": "the darkest", "mean": "the mean", "max": "the palest"}
    return f"{names[value]} {colour} of nuclei" if value in names else f"{feature} of nuclei"
