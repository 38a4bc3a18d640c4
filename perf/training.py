"""Training beside Ultralytics: whole processes, one after the other, on a quiet machine.

python perf/training.py <data root> <out> [--dataset bccd] [--plan quick|scratch|gpu|graphs] [--seeds 3]
"""

import argparse
import csv
import json
import shutil
import statistics
import subprocess
import sys
import time
from itertools import product
from pathlib import Path

import inputs
import yaml

TUNED = {"batch": 4, "nbs": 4, "optimizer": "AdamW", "lr0": 0.003, "rect": True, "cache": "ram", "flipud": 0.5}
FLIPS_ONLY = dict.fromkeys(("mosaic", "hsv_h", "hsv_s", "hsv_v", "translate", "scale"), 0.0)
TUNED_PEER = {"Ultralytics, tuned": {"imgsz": 320, "epochs": 15, "device": "cpu", **TUNED, **FLIPS_ONLY}}
FROM_SCRATCH = ["model=yolov8n", "pretrained=false"]
QUICK = {"peers": TUNED_PEER, "ours": {"`experiment=quick`": ["experiment=quick", "trainer.accelerator=cpu"]}}
SCRATCH = {
    "peers": {"Ultralytics, default recipe": {"imgsz": 320, "epochs": 60, "device": "cpu"}, **TUNED_PEER},
    "ours": {"default recipe": [*FROM_SCRATCH, "image_size=320", "trainer.accelerator=cpu"]},
}
AT_640 = [*FROM_SCRATCH, "image_size=640", "batch_size=32", "trainer.max_epochs=60", "trainer.start_scale=1"]
GPU = {
    # Its check of mixed precision downloads a model, which fails at once with no network.
    "peers": {"Ultralytics, default recipe": {"imgsz": 640, "epochs": 60, "batch": 32, "cache": "ram"}},
    "ours": {"eager": AT_640},
}
GRAPHS = {"peers": {}, "ours": {"CUDA graphs": [*AT_640, "trainer.cuda_graphs=true"]}}


def export_yolo(dataset, folder):
    """In our split, so that both tools see the same images."""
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
    """The rate is the median of the last three epochs, where every recipe is at full size, less validation."""
    map50 = json.loads((folder / "metrics.json").read_text())["test"]["map50"]
    cells = f"{seconds:.0f} s, {60 * len(rates) / seconds:.1f} epochs/min, {statistics.median(rates[-3:]):.1f} images/s"
    print(f"| {name} | {cells} | test mAP50 {map50:.3f} |", flush=True)


def main(root, out, name, plan, seeds):
    out.mkdir(parents=True)  # a finished run in it would be timed as taking no time
    data, keys = export_yolo(inputs.dataset(name, root), out / "yolo"), [f"dataset={name}", f"data_root={root}"]
    for number, (peer, options) in enumerate(plan["peers"].items()):
        folder = out / f"peer-{number}"
        seconds = timed(Path(__file__).with_name("ultralytics_peer.py"), data, folder, json.dumps(options))
        found = [f"predictions={folder / 'test.json'}", f"val_predictions={folder / 'val.json'}"]
        timed("-m", "bench", "score", *keys, *found, f"out={folder}")
        show(f"{name} | {peer}", seconds, json.loads((folder / "rates.json").read_text()), folder)
    for number, ((recipe, overrides), seed) in enumerate(product(plan["ours"].items(), range(seeds))):
        folder = out / f"ours-{number}"
        seconds = timed("-m", "bench", *keys, *overrides, f"seed={seed}", f"out={folder}")
        rates = [float(row["images_per_second"]) for row in csv.DictReader((folder / "history.csv").open())]
        show(f"{name} | cellbench, {recipe}, seed {seed}", seconds, rates, folder)


if __name__ == "__main__":
    plans = {"quick": QUICK, "scratch": SCRATCH, "gpu": GPU, "graphs": GRAPHS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--dataset", default="bccd")
    parser.add_argument("--plan", choices=plans, default="quick")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    main(options.root.absolute(), options.out.absolute(), options.dataset, plans[options.plan], options.seeds)
