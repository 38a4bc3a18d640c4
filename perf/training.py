"""YOLOv8n from scratch on BCCD, beside Ultralytics: whole processes, one after the other, on a quiet machine.

python perf/training.py <data root> <out> [--gpu]
"""

import argparse
import csv
import json
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import msgspec
import yaml

from bench.cli.paths import CONF
from bench.data.loading import read_dataset
from bench.data.settings import DataSource

TUNED = {"batch": 4, "nbs": 4, "optimizer": "AdamW", "lr0": 0.003, "rect": True, "cache": "ram", "flipud": 0.5}
FLIPS_ONLY = dict.fromkeys(("mosaic", "hsv_h", "hsv_s", "hsv_v", "translate", "scale"), 0.0)
CPU = {
    "peers": {
        "Ultralytics, default recipe": {"imgsz": 320, "epochs": 60, "device": "cpu"},
        "Ultralytics, tuned": {"imgsz": 320, "epochs": 15, "device": "cpu", **TUNED, **FLIPS_ONLY},
    },
    "ours": [["image_size=320", "trainer.accelerator=cpu", f"seed={seed}"] for seed in range(3)],
}
GPU = {
    # Its check of mixed precision downloads a model, which fails at once with no network.
    "peers": {"Ultralytics, default recipe": {"imgsz": 640, "epochs": 60, "batch": 32, "cache": "ram"}},
    "ours": [["image_size=640", "batch_size=32", "trainer.max_epochs=60", "trainer.start_scale=1"]],
}


def export_yolo(root, folder):
    config = yaml.safe_load((CONF / "dataset" / "bccd.yaml").read_text())
    del config["defaults"]
    dataset = read_dataset(msgspec.convert({"dataset": config, "data_root": str(root)}, DataSource))
    for sample in dataset.samples:
        images, labels = folder / "images" / sample.split, folder / "labels" / sample.split
        images.mkdir(parents=True, exist_ok=True)
        labels.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(sample.image.path, images / sample.image.path.name)
        boxes = zip(sample.boxes.classes, sample.boxes.xyxy / (sample.size * 2), strict=True)
        rows = [f"{k} {(x1 + x2) / 2} {(y1 + y2) / 2} {x2 - x1} {y2 - y1}\n" for k, (x1, y1, x2, y2) in boxes]
        (labels / f"{sample.image.path.stem}.txt").write_text("".join(rows))
    splits = {split: f"images/{split}" for split in ("train", "val", "test")}
    (folder / "data.yaml").write_text(yaml.safe_dump({"path": str(folder), "names": list(dataset.classes), **splits}))
    return folder / "data.yaml"


def timed(*arguments):
    started = time.perf_counter()
    finished = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
    if finished.returncode:
        sys.exit(finished.stderr)
    return time.perf_counter() - started


def show(name, seconds, rates, folder):
    """The rate is the median of the last four epochs, where every recipe is at full size, less validation."""
    map50 = json.loads((folder / "metrics.json").read_text())["test"]["map50"]
    print(f"| {name} | {seconds:.0f} | {statistics.median(rates[-4:]):.1f} | {map50:.3f} |", flush=True)


def main(root, out, plan):
    data, bccd = export_yolo(root, out / "yolo"), ["dataset=bccd", f"data_root={root}"]
    print("| Run | Seconds | Images/s | Test mAP50 |\n|---|---|---|---|")
    for number, (name, options) in enumerate(plan["peers"].items()):
        folder = out / f"peer-{number}"
        seconds = timed(Path(__file__).with_name("ultralytics_peer.py"), data, folder, json.dumps(options))
        timed("-m", "bench", "score", *bccd, f"predictions={folder / 'test.json'}", f"out={folder}")
        show(name, seconds, json.loads((folder / "rates.json").read_text()), folder)
    for number, overrides in enumerate(plan["ours"]):
        folder = out / f"ours-{number}"
        seconds = timed("-m", "bench", *bccd, "model=yolov8n", "pretrained=false", *overrides, f"out={folder}")
        rates = [float(row["images_per_second"]) for row in csv.DictReader((folder / "history.csv").open())]
        show(f"cellbench {' '.join(overrides)}", seconds, rates, folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--gpu", action="store_true")
    options = parser.parse_args()
    options.out.mkdir(parents=True)  # a finished run in it would be timed as taking no time
    main(options.root, options.out.absolute(), GPU if options.gpu else CPU)
