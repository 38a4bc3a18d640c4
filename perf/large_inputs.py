"""Time and peak memory on large generated inputs. Linux only.

python perf/large_inputs.py photos 512 300   # one epoch on 512 photos of 16 megapixels, with cells of 300 px
python perf/large_inputs.py audit 100000
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np


def texture(rng, size):
    return cv2.resize(rng.integers(0, 256, (12, 16, 3), np.uint8), size, interpolation=cv2.INTER_CUBIC)


def photos(folder, rng, count, cell):
    """Sixteen distinct photos under many names: each file is decoded and cached on its own."""
    distinct, side = [], int(cell)
    for _ in range(16):
        pixels, centres = texture(rng, (4608, 3456)), rng.uniform(0.05, 0.95, (12, 2))
        for centre in centres:
            cv2.circle(pixels, (centre * (4608, 3456)).astype(int).tolist(), side // 2, (120, 30, 80), -1)
        rows = "".join(f"0 {x} {y} {side / 4608} {side / 3456}\n" for x, y in centres)
        distinct.append((cv2.imencode(".jpg", pixels)[1].tobytes(), rows))
    for number in range(int(count)):
        split = {0: "val", 1: "test"}.get(number % 16, "train")
        (folder / split).mkdir(exist_ok=True)
        (folder / split / f"{number}.jpg").write_bytes(distinct[number % 16][0])
        (folder / split / f"{number}.txt").write_text(distinct[number % 16][1])
    return ["dataset=yolo", "dataset.classes=[cell]", "pretrained=false", "trainer.max_epochs=1"]


def audit(folder, rng, count):
    """One image in a hundred is a recompressed copy of the one before it."""
    for number in range(int(count)):
        if number % 100 != 1:
            pixels = texture(rng, (160, 120))
        (folder / str(number % 5)).mkdir(exist_ok=True)
        cv2.imwrite(
            str(folder / str(number % 5) / f"{number}.jpg"), pixels, [cv2.IMWRITE_JPEG_QUALITY, 70 + number % 20]
        )
    return ["audit", "dataset=folders"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        (data := Path(scratch, "data")).mkdir()
        keys = {"photos": photos, "audit": audit}[sys.argv[1]](data, np.random.default_rng(0), *sys.argv[2:])
        command = [sys.executable, "-m", "bench", *keys, f"dataset.path={data}", f"out={scratch}/out"]
        started = time.perf_counter()
        subprocess.run(command, env=os.environ | {"BENCH_CACHE": f"{scratch}/cache"}, check=True)
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9
        print(f"{time.perf_counter() - started:.0f} s, peak memory {peak:.2f} GB")
