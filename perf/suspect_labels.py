"""Plants 5% wrong labels in `pbc_subset`, and counts how many a cross-validation lists in its top 10%.

python perf/suspect_labels.py <out>
"""

import csv
import sys
from pathlib import Path

import numpy as np

import bench
from bench.config.keys import invocation_of
from bench.config.training import training_settings
from bench.core.files import csv_rows
from bench.data.loading import read_dataset

out, rng = Path(sys.argv[1]), np.random.default_rng(0)
dataset = read_dataset(training_settings(invocation_of("train", {"dataset": "pbc_subset"})))
names, classes = [sample.image.path.name for sample in dataset.samples], dataset.classes
labels = np.array([sample.label for sample in dataset.samples])
planted = rng.choice(len(labels), len(labels) // 20, replace=False)
labels[planted] = (labels[planted] + rng.integers(1, len(classes), len(planted))) % len(classes)
with csv_rows(out / "labels.csv", ["file", "label"]) as add:
    for name, label in zip(names, labels, strict=True):
        add([name, classes[label]])

table = {"format": "csv", "path": out / "labels.csv", "images": dataset.samples[0].image.path.absolute().parents[1]}
probe = {"name": "linear_probe", "backbone": "vit_small_patch14_dinov2.lvd142m"}
run = bench.train(dataset=table, model=probe, image_size=112, cv=3, deployable=False, out=out / "run")
with (run.path / "suspect_labels.csv").open(encoding="utf-8") as file:
    top = {row["file"] for row in list(csv.DictReader(file))[: len(names) // 10]}
print(f"{sum(names[at] in top for at in planted)} of {len(planted)} wrong labels are among the first {len(top)}.")
