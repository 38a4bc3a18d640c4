"""Two labs' leukocytes (Zheng et al., Micron 2018; GPL-3.0). Each image has its mask beside it, as a PNG."""

from pathlib import Path

from bench.core.dataset import Dataset
from bench.core.errors import UserError
from bench.data.collector import Collector
from bench.data.layout import Layout
from bench.data.settings import DatasetSettings
from bench.data.table import read_table

_CLASSES = {"1": "neutrophil", "2": "lymphocyte", "3": "monocyte", "4": "eosinophil", "5": "basophil"}


def read(path: Path, layout: Layout, settings: DatasetSettings) -> Dataset:
    collector = Collector(path, settings.labels.class_names)
    for lab in (1, 2):
        file = path / f"Class Labels of Dataset {lab}.csv"
        for number, row in read_table(file, {"image": ["image ID"], "class": ["class label", "class"]}).rows:
            if row["class"] not in _CLASSES:
                raise UserError(f"{file}, line {number}: class {row['class']!r} is not one of 1…5. Correct it.")
            label = collector.class_index(_CLASSES[row["class"]], file)
            image = path / f"Dataset {lab}" / f"{row['image'].zfill(3)}.bmp"
            collector.add(layout.sample(image, labels=label, domain=f"set{lab}"))
    return collector.finish(settings.name, "classification")
