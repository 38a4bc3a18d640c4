"""PCMMD: phone photos of marrow smears, with five official folds and ten test patients.

Andrade et al., Scientific Data 2025; doi 10.17632/3v2nrxpr9s.1; CC BY 4.0.
"""

from pathlib import Path

from bench.core.dataset import Dataset
from bench.core.errors import UserError
from bench.data.collector import Collector
from bench.data.layout import Layout
from bench.data.metadata import from_pattern, from_table
from bench.data.readers.yolo import read_image_list
from bench.data.settings import DatasetSettings
from bench.data.yolo_labels import add_images

FOLDS = range(1, 6)


def read(path: Path, layout: Layout, settings: DatasetSettings) -> Dataset:
    if settings.splits.fold not in FOLDS:
        raise UserError(f"fold={settings.splits.fold}: PCMMD's folds are 1 to 5.")
    folds = {fold: read_image_list(path / f"split_{fold}.txt", layout, [path]) for fold in FOLDS}
    validation, patients = folds.pop(settings.splits.fold), layout.images_under(path / "patients")
    if not patients:
        homepage = settings.release.homepage
        raise UserError(f"{path / 'patients'}: holds no images. Unpack the whole release from {homepage}.")
    collector = Collector(path, settings.labels.class_names)
    training = [image for images in folds.values() for image in images]
    add_images(collector, layout, {"train": training, "val": validation, "test": patients})
    dataset = collector.finish(settings.name, "detection")
    # Only the diagnosis is taken from the table: some of its counts disagree with the boxes.
    tested, _ = from_table(from_pattern(dataset.split("test"), r"/patient (\d+)/"), path / "patients" / "diagnosis.csv")
    return dataset.with_samples([*dataset.split("train"), *dataset.split("val"), *tested])
