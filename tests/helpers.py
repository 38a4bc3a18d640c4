import csv
import json
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from bench.config.invocation import Invocation
from bench.config.overrides import for_hydra
from bench.config.training import training_settings
from bench.core.dataset import Boxes, Dataset, ImageRef, Sample
from bench.core.predictions import Detections, Predictions
from bench.core.protocol import Protocol
from bench.data.loading import load_dataset, read_dataset
from bench.scoring.scorer import evaluate

REPOSITORY = Path(__file__).parents[1]
QUICK = ["pretrained=false", "image_size=64", "trainer.max_epochs=1", "batch_size=4", "trainer.start_scale=1"]
QUICK += ["deployable=false", "augment=flips"]
TINY_CLASSIFIER = [*QUICK, "model=timm", "model.backbone=test_resnet", "image_size=32", "trainer.validations=1"]


def settings(*overrides):
    return training_settings(Invocation("train", for_hydra(["out=unused", *map(str, overrides)])))


def read(kind, path, *overrides):
    return read_dataset(settings(f"dataset={kind}", f"dataset.path={path}", *overrides))


def load(*overrides):
    return load_dataset(settings(*overrides), check_copies=True)


def read_json(path):
    return json.loads(Path(path).read_text())


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if not isinstance(content, str | bytes):
        content = json.dumps(content)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def texture(seed, size=(100, 80)):
    coarse = np.random.default_rng(seed).integers(0, 256, (size[1] // 5, size[0] // 5, 3), np.uint8)
    return Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC)


def write_image(path, seed=0, size=(100, 80), **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    texture(seed, size).save(path, **options)
    return path


def make_yolo(root, splits=(("train", 4), ("val", 2), ("test", 2)), row="0 0.5 0.5 0.2 0.25\n"):
    names = [(split, f"{split}{number}") for split, count in splits for number in range(count)]
    for seed, (split, name) in enumerate(names):
        write_image(root / "images" / split / f"{name}.jpg", seed)
        write(root / "labels" / split / f"{name}.txt", row)
    write(root / "data.yaml", "".join(f"{split}: images/{split}\n" for split, _ in splits) + "names: [a, b]\n")
    return root


def make_cell_folders(root, seed=0, count=16):
    """A small dark nucleus, a large one, or two lobes, each in its cytoplasm, on a mottled slide."""
    rng = np.random.default_rng(seed)
    nuclei = {"small": [(0, 9)], "large": [(0, 17)], "lobed": [(-10, 7), (10, 7)]}
    for name, lobes in nuclei.items():
        (root / name).mkdir(parents=True)
        for number in range(count):
            image = Image.blend(Image.new("RGB", (80, 80), (240, 225, 215)), texture(rng, (80, 80)), 0.06)
            draw, (x, y) = ImageDraw.Draw(image), rng.integers(28, 52, 2).tolist()
            draw.circle((x, y), 22 + rng.uniform(0, 3), fill=(190, 180, 220))
            for offset, radius in lobes:
                draw.circle((x + offset, y), radius + rng.uniform(-1, 1), fill=(80, 30, 120))
            image.save(root / name / f"{name}{number}.png")
    return root


def sample(name, labels, split="test", **fields):
    return Sample(str(name), ImageRef(Path(str(name)), (1000, 1000)), labels, split, **fields)


def score_boxes(truth, found, classes=("a", "b", "c"), threshold=None, resamples=0):
    """Truth is a list of (boxes, classes) per image, and found one of (boxes, scores, classes)."""
    dataset = Dataset("t", "detection", classes, tuple(sample(at, Boxes.of(*each)) for at, each in enumerate(truth)))
    predictions = Predictions("detection", classes, {str(at): Detections.of(*each) for at, each in enumerate(found)})
    return evaluate(dataset, {"test": predictions}, Protocol(resamples=resamples), threshold).metrics.as_stored()


def coco_results(dataset, split, noise=0.0, seed=0):
    """Another tool's predictions: the labels, moved by `noise` of their size."""
    rng, rows = np.random.default_rng(seed), []
    for each in dataset.split(split):
        for (x1, y1, x2, y2), k in zip(each.boxes.xyxy, each.boxes.classes, strict=True):
            bbox = [x1 + noise * (x2 - x1) * rng.normal(), y1, x2 - x1, y2 - y1]
            image = Path(each.id).stem
            rows.append({"image_id": image, "category_id": dataset.classes[k], "bbox": bbox, "score": rng.uniform()})
    return rows


def read_csv(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def folder_of(keys):
    """Where the dataset of these keys lies."""
    return Path(next(key for key in keys if key.startswith("dataset.path=")).partition("=")[2])
