"""Nucleus Dice on Zheng's masks, and the rate of feature extraction.

python perf/nucleus_dice.py <data root>
"""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from bench.core.dataset import ImageRef, Sample
from bench.imaging.decode import decode, describe, resize
from bench.imaging.features import cell_features
from bench.imaging.nuclei import segment
from bench.scoring.bootstrap import Resampling, Trials

SIZE = 224


def picture(file):
    return decode([describe(file)], SIZE)[0]


def dice(file):
    truth = np.asarray(Image.open(file.with_suffix(".png")).convert("L")) > 191
    found = resize(segment(picture(file)).nucleus.astype(np.float32), truth.shape[::-1]) > 0.5
    return 2 * (found & truth).sum() / (found.sum() + truth.sum())


def features(file):
    pixels = picture(file)
    return cell_features(pixels, segment(pixels))


def main(root):
    for folder in sorted(root.glob("zheng_wbc/Dataset ?")):
        files = sorted(folder.glob("*.bmp"))
        scores = np.array([dice(file) for file in files])
        resampling = Resampling([Sample(file.name, ImageRef(file, (1, 1))) for file in files], 1000)
        resampled = resampling.weights[:, resampling.group] @ scores / len(files)
        low, high = resampling.interval(scores.mean(), resampled, Trials(len(files), is_share=False))
        print(
            f"{folder.name}: Dice {scores.mean():.3f} [{low:.3f}, {high:.3f}]; even-numbered {scores[1::2].mean():.3f}"
        )
    files = sorted(root.glob("pbc_subset/*/*/[!.]*.jpg"))[::4]
    started = time.perf_counter()
    with ThreadPoolExecutor(os.cpu_count()) as pool:  # as the classifiers do
        list(pool.map(features, files))
    print(f"From files to features: {len(files) / (time.perf_counter() - started):.0f} cells/s")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
