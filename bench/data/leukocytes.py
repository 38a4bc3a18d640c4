"""The public leukocyte sets, whose classes are in CSV files."""

import hashlib
from collections import Counter
from pathlib import Path

from bench.core.dataset import SPLITS, Dataset
from bench.core.errors import UserError
from bench.data.collector import Collector
from bench.data.layout import Layout
from bench.data.settings import DatasetSettings
from bench.data.table import read_table

_ZHENG_CLASSES = {"1": "neutrophil", "2": "lymphocyte", "3": "monocyte", "4": "eosinophil", "5": "basophil"}


def read_wbcatt(path: Path, layout: Layout, settings: DatasetSettings) -> Dataset:
    """PBC (Acevedo et al. 2020; reported as CC BY 4.0) in the split of WBCAtt (Tsutsui et al. 2023; MIT).

    `per_class` keeps each class's first images in order of the SHA-256 of their names.
    """
    collector = Collector(path, settings.class_names)
    for split in SPLITS:
        file = path / f"pbc_attr_v1_{split}.csv"
        rows = read_table(file, {"path": ["path"], "label": ["label"]})
        taken: Counter[int] = Counter()
        for number, row in sorted(rows, key=lambda row: hashlib.sha256(Path(row[1]["path"]).name.encode()).digest()):
            label = collector.class_index(row["label"], f"{file}, line {number}")
            taken[label] += 1
            if not settings.per_class or taken[label] <= settings.per_class[split]:
                image = path / row["path"]
                collector.add(layout.sample(image, id=image.name, labels=label, split=split))
    return collector.finish(settings.name, "classification")


def read_zheng(path: Path, layout: Layout, settings: DatasetSettings) -> Dataset:
    """Two labs' leukocytes (Zheng et al., Micron 2018; GPL-3.0). Each image has its mask beside it, as a PNG."""
    collector = Collector(path, settings.class_names)
    for lab in (1, 2):
        file = path / f"Class Labels of Dataset {lab}.csv"
        for number, row in read_table(file, {"image": ["image ID"], "class": ["class label", "class"]}):
            if row["class"] not in _ZHENG_CLASSES:
                raise UserError(f"{file}, line {number}: class {row['class']!r} is not one of 1…5. Correct it.")
            label = collector.class_index(_ZHENG_CLASSES[row["class"]], file)
            image = path / f"Dataset {lab}" / f"{row['image'].zfill(3)}.bmp"
            collector.add(layout.sample(image, labels=label, domain=f"set{lab}"))
    return collector.finish(settings.name, "classification")
