"""How far a few labels take a model, and how long `adapt` takes.

python perf/adapting.py <data root> leukocytes <PBC classifier's run> [key=value …]
python perf/adapting.py <data root> detector <BCCD detector's run> [key=value …]
python perf/adapting.py <data root> fine-tuning <BCCD detector's run> [key=value …]

The keys go to the command that is measured. Its times include start-up. Scores are of images that it was not given.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import inputs
import numpy as np

import bench
from bench.data.labelled_photos import Label, LabelledPhoto, dataset_files

LABELS_A_CLASS, PHOTOS, OWN_PHOTOS = 10, 20, 19


def timed(*arguments):
    """Of the whole command, as a user types it."""
    start, cpu = time.perf_counter(), sum(os.times()[2:4])
    subprocess.run([sys.executable, "-m", "bench", *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)
    return f"{time.perf_counter() - start:.0f} s ({sum(os.times()[2:4]) - cpu:.0f} s of CPU)"


def write_cells(samples, classes, folder):
    for sample in samples:
        (folder / classes[sample.label]).mkdir(parents=True, exist_ok=True)
        shutil.copy(sample.image.path, folder / classes[sample.label])
    return folder


def write_photos(samples, classes, folder):
    """As `review` leaves photos that were gone over whole."""
    (folder / "images").mkdir(parents=True)
    (folder / "labels").mkdir()
    photos = []
    for sample in samples:
        shutil.copy(sample.image.path, folder / "images")
        boxes = zip(sample.boxes.classes, sample.boxes.xyxy.tolist(), strict=True)
        labels = [Label(classes[k], tuple(box)) for k, box in boxes]
        photos.append(LabelledPhoto(sample.image.path.name, None, sample.size, labels, is_checked=True))
    for name, content in dataset_files(classes, photos):
        (folder / name).write_bytes(content)
    return folder


def drawn(samples, count, rng):
    return [samples[at] for at in rng.permutation(len(samples))[:count]]


def without(samples, taken):
    ids = {sample.id for sample in taken}
    return [sample for sample in samples if sample.id not in ids]


def score(run, metric, folder, **keys):
    return bench.test(run, out=tempfile.mkdtemp(dir=folder), **keys).metrics["test"][metric]


def leukocytes(options, scratch):
    """A class with no more than ten cells in a lab gives no labels, but its cells are still scored."""
    labs, accuracies = inputs.dataset("leukocyte_labs", options.root), []
    for lab in options.labs or sorted({sample.domain for sample in labs.samples}):
        cells, rng = [sample for sample in labs.samples if sample.domain == lab], np.random.default_rng(options.draw)
        by_class = [[cell for cell in cells if cell.label == k] for k in range(len(labs.classes))]
        few = [cell for kind in by_class if len(kind) > LABELS_A_CLASS for cell in drawn(kind, LABELS_A_CLASS, rng)]
        folder = Path(tempfile.mkdtemp(dir=scratch))
        labelled = write_cells(few, labs.classes, folder / "few")
        others = write_cells(without(cells, few), labs.classes, folder / "others")
        took = timed("adapt", f"run={options.run}", f"dataset={labelled}", f"out={folder / 'run'}", *options.keys)
        before, after = (score(run, "accuracy", folder, dataset=others) for run in (options.run, folder / "run"))
        accuracies.append((before, after))
        print(f"{lab}: {len(few)} labels; accuracy {before:.3f} to {after:.3f} in {took}", flush=True)
    print("Mean: {:.3f} to {:.3f}".format(*np.mean(accuracies, axis=0)))


def detector(options, scratch):
    txl, at_home = inputs.dataset("txl_pbc", options.root), {"dataset": "bccd", "data_root": options.root}
    print(f"BCCD: mAP50 {score(options.run, 'map50', scratch, **at_home):.3f}", flush=True)
    for lab in options.labs or sorted({sample.domain for sample in txl.samples} - {"BCCD"}):
        photos, folder = [it for it in txl.samples if it.domain == lab], Path(tempfile.mkdtemp(dir=scratch))
        few = drawn(photos, PHOTOS, np.random.default_rng(options.draw))
        labelled = write_photos(few, txl.classes, folder / "few")
        others = write_photos(without(photos, few), txl.classes, folder / "others")
        took = timed("adapt", f"run={options.run}", f"dataset={labelled}", f"out={folder / 'run'}", *options.keys)
        print(f"{lab}, in {took}; BCCD: {score(folder / 'run', 'map50', folder, **at_home):.3f}")
        for name, run in {"before": options.run, "after": folder / "run"}.items():
            scores = bench.test(run, dataset=others, out=folder / name).metrics["test"]
            by_class = ", ".join(
                f"{k} {row['ap50'] or 0:.3f} of {row['cells']}" for k, row in scores["per_class"].items()
            )
            print(f"  {name}: mAP50 {scores['map50']:.3f} ({by_class})", flush=True)


def fine_tuning(options, scratch):
    """On BCCD's validation photos, once with their published labels and once with the model's own."""
    bccd, at_home = inputs.dataset("bccd", options.root), {"dataset": "bccd", "data_root": options.root}
    few = drawn(bccd.validation(), OWN_PHOTOS, np.random.default_rng(options.draw))
    published, own = write_photos(few, bccd.classes, scratch / "published"), scratch / "own"
    timed("predict", f"run={options.run}", f"source={published / 'images'}", "labels=yolo", f"out={own}")
    (own / "reviewed.csv").unlink()  # it makes one patient of the folder, and training needs three
    print(f"BCCD: mAP50 {score(options.run, 'map50', scratch, **at_home):.3f}", flush=True)
    for labels in (published, own):
        out = scratch / f"tuned on {labels.name}"
        took = timed(f"pretrained={options.run}", f"dataset={labels}", f"out={out}", *options.keys)
        print(f"With {labels.name} labels: {score(out, 'map50', scratch, **at_home):.3f} in {took}", flush=True)


if __name__ == "__main__":
    measures = {"leukocytes": leukocytes, "detector": detector, "fine-tuning": fine_tuning}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("root", type=Path)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("run")
    parser.add_argument("keys", nargs="*")
    parser.add_argument("--labs", nargs="+", help="only these")
    parser.add_argument("--draw", type=int, default=0, help="the seed by which the labelled images are drawn")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measures[options.measure](options, Path(scratch))
