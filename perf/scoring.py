"""`score` beside three COCO evaluators: whole processes, from files to scores, on generated detections.

python perf/scoring.py [images]
"""

import csv
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from bench.core.protocol import Protocol
from bench.data.prediction_files import Conventions, PredictionFile
from bench.data.readers.coco import read_truth
from bench.scoring.scorer import evaluate

PEERS = {
    "pycocotools": "from pycocotools.coco import COCO; from pycocotools.cocoeval import COCOeval",
    "faster-coco-eval": "from faster_coco_eval import COCO, COCOeval_faster as COCOeval",
    "hotcoco": "from hotcoco import COCO, COCOeval",
}
EVALUATE = (
    "; truth = COCO('truth.json'); e = COCOeval(truth, truth.loadRes('results.json'), 'bbox')"
    "; e.evaluate(); e.accumulate(); e.summarize(); print(e.stats[0])"
)


def write_case(folder, images, cells=20, detections=100):
    rng, boxes, results = np.random.default_rng(0), [], []
    for image in range(1, images + 1):
        own = np.hstack([rng.uniform(0, 560, (cells, 2)), rng.uniform(20, 80, (cells, 2))]).round(1)
        classes, source = rng.integers(1, 4, cells), rng.integers(cells, size=detections)
        for bbox, k in zip(own.tolist(), classes.tolist(), strict=True):
            ids = {"id": len(boxes) + 1, "image_id": image, "category_id": k}
            boxes.append({**ids, "bbox": bbox, "area": bbox[2] * bbox[3], "iscrowd": 0})
        error = rng.exponential(12, (detections, 1))
        moved = np.abs(own[source] + error * rng.normal(size=(detections, 4))).round(2).tolist()
        scores = (rng.random(detections) / (1 + error[:, 0] / 4)).round(5).tolist()
        for bbox, k, score in zip(moved, classes[source].tolist(), scores, strict=True):
            results.append({"image_id": image, "category_id": k, "bbox": bbox, "score": score})
    listed = [{"id": at, "file_name": f"{at}.jpg", "width": 640, "height": 640} for at in range(1, images + 1)]
    categories = [{"id": k, "name": f"class {k}"} for k in (1, 2, 3)]
    truth = {"info": {}, "images": listed, "annotations": boxes, "categories": categories}
    (folder / "truth.json").write_text(json.dumps(truth))
    (folder / "results.json").write_text(json.dumps(results))


def as_coco_results(detections_csv):
    rows = []
    for row in csv.DictReader(detections_csv.read_text().splitlines()):
        x1, y1, x2, y2, score = (float(row[key]) for key in ("x1", "y1", "x2", "y2", "score"))
        rows.append(
            {"image_id": row["file"], "category_id": row["class"], "bbox": [x1, y1, x2 - x1, y2 - y1], "score": score}
        )
    return rows


def timed(folder, *arguments, repeats=3):
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        printed = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, check=True).stdout
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds), printed


def main(folder, images):
    write_case(folder, images)
    print("| Tool | Seconds | mAP50-95 |\n|---|---|---|")
    for name, imports in PEERS.items():
        seconds, printed = timed(folder, "-c", imports + EVALUATE, repeats=1 if name == "pycocotools" else 3)
        print(f"| {name} | {seconds:.2f} | {float(printed.split()[-1]):.6f} |")
    for resamples in (1000, 0):
        keys = ["predictions=results.json", "truth=truth.json", f"out={resamples}", f"protocol.resamples={resamples}"]
        seconds, _ = timed(folder, "-m", "bench", "score", *keys)
        score = json.loads((folder / f"{resamples}/metrics.json").read_text())["test"]["map"]
        print(f"| `score protocol.resamples={resamples}` | {seconds:.2f} | {score:.6f} |")
        started = time.perf_counter()
        truth = read_truth(folder / "truth.json", "test")
        evaluate(
            truth,
            {"test": PredictionFile(folder / "results.json", truth, "test").joined(Conventions())},
            Protocol(resamples=resamples),
        )
        print(f"| The same, less start-up | {time.perf_counter() - started:.2f} | |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 2000)
