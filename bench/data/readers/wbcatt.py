"""PBC (Acevedo et al. 2020; reported as CC BY 4.0) in the split of WBCAtt (Tsutsui et al. 2023; MIT)."""

import hashlib
from collections import Counter
from pathlib import Path

import msgspec

from bench.core.dataset import SPLITS, Dataset
from bench.data.collector import Collector
from bench.data.layout import Layout
from bench.data.settings import DatasetSettings
from bench.data.table import read_table


class Options(msgspec.Struct, frozen=True):
    per_class: dict[str, int] | None = None  # by split: each class's first images, by the SHA-256 of their names


def read(path: Path, layout: Layout, settings: DatasetSettings) -> Dataset:
    collector, per_class = Collector(path, settings.labels.class_names), settings.options.per_class
    for split in SPLITS:
        file = path / f"pbc_attr_v1_{split}.csv"
        rows = read_table(file, {"path": ["path"], "label": ["label"]}).rows
        taken: Counter[int] = Counter()
        for number, row in sorted(rows, key=lambda row: hashlib.sha256(Path(row[1]["path"]).name.encode()).digest()):
            label = collector.class_index(row["label"], f"{file}, line {number}")
            taken[label] += 1
            if not per_class or taken[label] <= per_class[split]:
                image = path / row["path"]
                collector.add(layout.sample(image, id=image.name, labels=label, split=split))
    return collector.finish(settings.name, "classification")
