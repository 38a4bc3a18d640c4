"""Classification from a folder per class, with or without train, val and test folders above them."""

from pathlib import Path

from bench.core.dataset import Dataset
from bench.core.errors import UserError
from bench.data.collector import Collector
from bench.data.layout import Layout, split_called
from bench.data.settings import DatasetSettings


def read_folders(path: Path, layout: Layout, settings: DatasetSettings) -> Dataset:
    collector = Collector(path, settings.class_names)
    images = {image: image.relative_to(layout.root).parts[:-1] for image in layout.images_under(layout.root)}
    has_splits = any(split_called(folders[0]) for folders in images.values() if folders)
    for image, folders in images.items():
        split = split_called(folders[0]) if has_splits and folders else None
        if len(folders) <= bool(split) or (has_splits and not split):
            shape = "<train|val|test>/<class>/" if has_splits else "<class>/"
            raise UserError(f"{image}: is not in a {shape} folder. Move it into one, or out of the dataset.")
        label = collector.class_index(folders[bool(split)], image.parent)
        collector.add(layout.sample(image, labels=label, split=split))
    return collector.finish(settings.name, "classification", sort_classes=True)
