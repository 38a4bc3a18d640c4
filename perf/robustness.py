"""What a lamp, an eyepiece or a small batch does to a run's results, on its own test images.

python perf/robustness.py <run> [more runs]
"""

import itertools
import os
import sys
from collections import Counter

import numpy as np
from PIL import Image

import bench
from bench.clinical.tally import PhotoCount
from bench.core.predictions import Predictions
from bench.core.protocol import Protocol
from bench.imaging.photo import Photo
from bench.runs.folder import RunFolder
from bench.runs.labels import labels_of
from bench.scoring.scorer import HEADLINE, evaluate

LAMPS = [gains for gains in itertools.product((0.8, 1, 1.2), repeat=3) if gains != (1, 1, 1)]


def under_lamp(pixels, gains):
    """What is brighter than white is clipped, as a sensor would."""
    return np.clip(pixels * np.array(gains), 0, 255).round().astype(np.uint8)


def through_eyepiece(pixels):
    """The largest circle of the photo, on a black canvas of twice its area. Also its middle, radius and offset."""
    height, width = pixels.shape[:2]
    radius, middle = min(height, width) / 2, np.array([width, height]) / 2
    lit = np.hypot(np.arange(width) - middle[0], np.arange(height)[:, None] - middle[1]) < radius
    offset = np.maximum(0, radius * np.array([1.45, 1.09]) - middle).astype(int)
    canvas = np.pad(pixels * lit[..., None], [[offset[1]] * 2, [offset[0]] * 2, [0, 0]])
    noise = np.random.default_rng(0).integers(0, 12, canvas.shape, np.uint8)
    return np.maximum(canvas, noise), middle, radius, offset


def cells_in_circle(cells, middle, radius):
    """How many have their centre well inside, and how many outside. The rim cuts those between."""
    boxes = np.reshape([cell.box for cell in cells], (-1, 2, 2))
    distance, reach = np.hypot(*(boxes.mean(axis=1) - middle).T), np.ptp(boxes, axis=1).max(axis=1) / 2
    return np.array([(distance + reach < radius).sum(), (distance > radius).sum()])


def score_under(model, dataset, pictures, gains):
    found = {name: model.pipeline.find(Photo.of(under_lamp(pixels, gains)), 0) for name, pixels in pictures.items()}
    predictions = Predictions(dataset.task, tuple(model.classes), found)
    scores = evaluate(dataset, {"test": predictions}, Protocol(resamples=0), model.thresholds).metrics.tested
    counts = Counter(cell.label for prediction in found.values() for cell in model.cells_of(prediction))
    return scores[HEADLINE[dataset.task][0]], 100 * counts["plasma_cell"] / max(1, counts.total())


def outside_share(model, samples, batches=200):
    """Of batches of twelve: drawn at random, and neighbours by name, which tend to share a slide."""
    photos = [PhotoCount.of(model.examine(Photo(sample.image), sample.id)) for sample in samples]
    rng = np.random.default_rng(0)
    drawn = [rng.choice(len(photos), 12, replace=False) for _ in range(batches)]
    neighbours = [range(start, start + 12) for start in range(len(photos) - 11)]
    return [
        np.mean([model.add_up([photos[at] for at in batch]).quality.verdict == "outside" for batch in kind])
        for kind in (drawn, neighbours)
    ]


def report(run):
    model, dataset = bench.load(run), labels_of(RunFolder(run), os.environ.get("BENCH_DATA", "data"))
    held_out = [*dataset.split("val"), *dataset.split("test")]
    print(
        run, "- batches called outside: {:.1%} at random, {:.1%} of neighbours".format(*outside_share(model, held_out))
    )
    pictures = {sample.id: np.asarray(Image.open(sample.image.path).convert("RGB")) for sample in dataset.split("test")}
    plain = score_under(model, dataset, pictures, (1, 1, 1))
    moved = np.array([score_under(model, dataset, pictures, gains) for gains in LAMPS]) - plain
    worst = np.abs(moved).argmax(axis=0)
    print(
        f"  score {plain[0]:.3f}; moved by {moved[:, 0].mean():+.4f} on average, {moved[worst[0], 0]:+.4f} at",
        LAMPS[worst[0]],
    )
    print(f"  plasma share {plain[1]:.1f}%; moved by at most {moved[worst[1], 1]:+.2f} points at", LAMPS[worst[1]])
    if dataset.task != "detection":
        return
    before, after = np.zeros((2, 2), int)
    for pixels in (np.asarray(Image.open(sample.image.path).convert("RGB")) for sample in held_out):
        if pixels[0, 0].max() > 60:  # else it has a surround already
            masked, middle, radius, offset = through_eyepiece(pixels)
            plain_photo, masked_photo = model.predict([pixels, masked]).photos
            before += cells_in_circle(plain_photo.cells, middle, radius)
            after += cells_in_circle(masked_photo.cells, middle + offset, radius)
    print(f"  eyepiece: {after[1]} cells in the surround; {after[0]} inside, against {before[0]} in the plain photos")


if __name__ == "__main__":
    for run in sys.argv[1:]:
        report(run)
