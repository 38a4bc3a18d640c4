"""A stained cell's nucleus by colour k-means, and its cytoplasm around that."""

from typing import NamedTuple

import cv2
import numpy as np

_CLUSTERS, _ITERATIONS, _SAMPLED_PIXELS = 3, 8, 2500


class Cell(NamedTuple):
    nucleus: np.ndarray
    whole: np.ndarray
    distance: np.ndarray  # from the nucleus, in pixels
    background: np.ndarray  # the bare slide's colour


def segment(pixels: np.ndarray) -> Cell:
    """The one leukocyte that an image is centred on."""
    unit = max(pixels.shape[:2]) / 100
    smooth = cv2.GaussianBlur(pixels, (0, 0), 0.6 * unit)
    nucleus = central_nucleus(smooth)
    distance = cv2.distanceTransform((~nucleus).astype(np.uint8), cv2.DIST_L2, 3)
    sampled = _sample(smooth)
    background = np.median(sampled[sampled[:, 1] >= np.percentile(sampled[:, 1], 90)], axis=0)
    half = np.s_[::2, ::2]  # the cell's outline needs no more
    whole = _whole_cell(optical_density(smooth[half], background), nucleus[half], distance[half] < 18 * unit, unit / 2)
    return Cell(nucleus, (cv2.resize(whole, nucleus.shape[::-1]) > 127) | nucleus, distance, background)


def central_nucleus(pixels: np.ndarray) -> np.ndarray:
    """In a picture that is smoothed, or small enough to need no smoothing."""
    unit = max(pixels.shape[:2]) / 100
    return _central(_cleaned(stained_darkest(pixels), unit), unit)


def all_nuclei(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every deeply stained piece in a field, numbered from 1, and OpenCV's box and area of each."""
    smooth = cv2.GaussianBlur(pixels, (0, 0), 1)
    _, pieces, stats, _ = cv2.connectedComponentsWithStats(_cleaned(stained_darkest(smooth), 1))
    return pieces, stats[1:]


def optical_density(pixels: np.ndarray, background: np.ndarray) -> np.ndarray:
    """Against the bare slide, so that it doesn't depend on the lamp."""
    table = np.log((background + 1) / np.arange(1, 257)[:, None]).astype(np.float32)
    return cv2.LUT(np.ascontiguousarray(pixels), table[None])


def stained_darkest(pixels: np.ndarray) -> np.ndarray:
    """The darkest of three colour clusters: slide, cytoplasm with red cells, and nuclei."""
    mask = _darkest_cluster(pixels, _sample(pixels), _CLUSTERS)
    # Deeply stained cytoplasm can join that cluster, so the colours in and around it are divided once more.
    near = cv2.dilate(mask.astype(np.uint8), _disc(max(pixels.shape[:2]) / 60)) > 0
    return _darkest_cluster(pixels, _sample(pixels[near]), 2) & near if near.any() else mask


def _sample(pixels: np.ndarray) -> np.ndarray:
    colours = pixels.reshape(-1, 3)
    return colours[:: len(colours) // _SAMPLED_PIXELS | 1].astype(np.float32)


def _k_means(colours: np.ndarray, count: int) -> np.ndarray:
    """Centres from dark to light. They start evenly spread over the green channel, where stains absorb most."""
    green = colours[:, 1]
    # The 1st and 99th percentiles; NumPy's own function takes longer than the clustering.
    low, high = np.interp(np.array([0.01, 0.99]) * (len(green) - 1), np.arange(len(green)), np.sort(green))
    start = np.clip((green - low) / max(high - low, 1) * count, 0, count - 1).astype(np.int32)
    if len(colours) < count:
        return np.repeat(colours[:1], count, axis=0)
    stop = (cv2.TERM_CRITERIA_MAX_ITER, _ITERATIONS, 0)
    centres = cv2.kmeans(colours, count, start[:, None], stop, 1, cv2.KMEANS_USE_INITIAL_LABELS)[2]
    return centres[np.argsort(centres[:, 1])]


def _darkest_cluster(pixels: np.ndarray, colours: np.ndarray, count: int) -> np.ndarray:
    darkest, second = _k_means(colours, count)[:2]
    return pixels @ (second - darkest) < (second @ second - darkest @ darkest) / 2


def _disc(radius: float) -> np.ndarray:
    side = 2 * max(1, round(radius)) + 1
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))


def _cleaned(mask: np.ndarray, unit: float) -> np.ndarray:
    """Opening removes granules and specks; closing mends the gaps in the chromatin."""
    opened = cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_OPEN, _disc(unit))
    return cv2.morphologyEx(opened, cv2.MORPH_CLOSE, _disc(unit))


def _central(mask: np.ndarray, unit: float) -> np.ndarray:
    """The large piece nearest the centre, with the lobes beside it; not platelets or neighbouring cells."""
    count, pieces, stats, centres = cv2.connectedComponentsWithStats(mask)
    if count < 2:
        return mask > 0
    area, centres = stats[1:, cv2.CC_STAT_AREA], centres[1:]
    off_centre = np.linalg.norm(centres - np.array(mask.shape[::-1]) / 2, axis=1) / (100 * unit)
    main = int(np.argmax(np.log(area) - 20 * off_centre**2))
    near = np.linalg.norm(centres - centres[main], axis=1) < 3.5 * np.sqrt(area[main] / np.pi) + 5 * unit
    lobes = near & (area > 0.08 * area[main]) & (off_centre <= max(0.33, off_centre[main]))
    return np.append(False, lobes).take(np.asarray(pieces, np.int32))


def _whole_cell(density: np.ndarray, nucleus: np.ndarray, reach: np.ndarray, unit: float) -> np.ndarray:
    """255 for what touches the nucleus, and is neither bare slide nor the colour of the red cells further out."""
    strength = np.sqrt(np.einsum("yxc,yxc->yx", density, density))
    stained = strength > 0.12
    red_cells = density[~reach & (strength > 0.25)]
    if len(red_cells) > 0.03 * nucleus.size:
        hue = np.median(_sample(red_cells), axis=0)
        along = density @ (hue / np.linalg.norm(hue))
        stained &= (strength**2 - along**2 > (0.012 + 0.04 * strength) ** 2) | (along > 1.8 * np.linalg.norm(hue))
    mask = cv2.morphologyEx((stained & reach | nucleus).astype(np.uint8), cv2.MORPH_CLOSE, _disc(unit))
    mask = cv2.morphologyEx(mask, cv2.MORPH_OPEN, _disc(3 * unit)) | nucleus
    pieces = cv2.connectedComponents(mask)[1]
    return cv2.fillPoly(np.zeros_like(mask), outlines(np.isin(pieces, np.unique(pieces[nucleus]))), [255])


def outlines(mask: np.ndarray) -> list[np.ndarray]:
    return list(cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0])


def outlined(pixels: np.ndarray, cell: Cell) -> np.ndarray:
    """The picture with the cell in cyan and its nucleus in yellow."""
    drawn = np.array(pixels)
    for mask, colour in ((cell.whole, (0, 220, 255)), (cell.nucleus, (255, 230, 0))):
        cv2.drawContours(drawn, outlines(mask), -1, colour, 1)
    return drawn
