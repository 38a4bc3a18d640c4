"""How often the 95% intervals hold the truth, on simulated patients who differ in size and in difficulty.

python perf/interval_coverage.py
"""

from functools import cache
from pathlib import Path

import numpy as np

from bench.core.dataset import Boxes, ImageRef, Sample
from bench.core.predictions import Detections
from bench.core.protocol import Protocol
from bench.scoring.bootstrap import Resampling
from bench.scoring.classification import ClassificationRecords
from bench.scoring.detection import DetectionRecords

IMAGE = ImageRef(Path(), (1, 1))


def classified(rng, patients):
    group = np.repeat(np.arange(patients), rng.integers(10, 40, patients))
    true = rng.integers(2, size=len(group))
    right = rng.random(len(group)) < 1 / (1 + np.exp(-rng.normal(1.8, 0.8, patients)[group]))
    samples = [Sample(str(at), IMAGE, int(true[at]), group=str(patient)) for at, patient in enumerate(group)]
    return ClassificationRecords(samples, np.eye(2)[np.where(right, true, 1 - true)], "ab")


def detected(rng, patients):
    samples, found = [], []
    for patient, (count, skill) in enumerate(
        zip(rng.integers(20, 60, patients), rng.normal(1, 0.7, patients), strict=True)
    ):
        boxes, classes = 50.0 * np.arange(count)[:, None] + [0, 0, 20, 20], rng.integers(2, size=count)
        samples.append(Sample(str(patient), IMAGE, Boxes.of(boxes, classes), group=str(patient)))
        logits = np.concatenate([rng.normal(skill, 1, count), rng.normal(-skill, 1, count)])
        near = boxes + rng.normal(0, 1.5, boxes.shape)
        found.append(Detections.of(np.vstack([near, boxes + 25]), 1 / (1 + np.exp(-logits)), np.tile(classes, 2)))
    return DetectionRecords(samples, found, "ab", Protocol())


@cache
def population_scores(simulate, patients):
    return simulate(np.random.default_rng(0), patients).scores()


def coverage(simulate, patients, trials, resamples=400, population=30_000):
    """By metric: the share of our intervals, and of plain percentile ones, that hold the population's score."""
    rng, truth = np.random.default_rng(patients), population_scores(simulate, population)
    held = {name: np.zeros(2) for name in truth}
    for _ in range(trials):
        records = simulate(rng, patients)
        resampling, scores = Resampling(records.samples, resamples), records.scores()
        for name, weighted in records.weighted(resampling.weights, resampling.group).overall.items():
            ours = resampling.interval(scores[name], weighted, records.trials().get(name))
            held[name] += [
                low <= truth[name] <= high for low, high in (ours, np.nanpercentile(weighted[1:], [2.5, 97.5]))
            ]
    return {name: count / trials for name, count in held.items()}


if __name__ == "__main__":
    for patients in (8, 10, 20, 50):
        shares = coverage(classified, patients, 1000) | coverage(detected, patients, 1000)
        print(
            patients,
            "patients:",
            ", ".join(f"{name} {ours:.1%} ({plain:.1%})" for name, (ours, plain) in shares.items()),
        )
