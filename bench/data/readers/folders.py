"""Classification from a folder per class, with or without train, val and test folders above them."""

from pathlib import Path

from bench.core.dataset import Dataset, Finding
from bench.core.errors import UserError
from bench.data.collector import Collector
from bench.data.foreign import ANY_TABLE, formats_in
from bench.data.layout import Layout, split_called, walk
from bench.data.settings import DatasetSettings


def read(path: Path, layout: Layout, settings: DatasetSettings) -> Dataset:
    if path.is_file():
        raise UserError(
            f"{path}: is a file, but dataset=folders reads a folder per class. Give the folder above those."
        )
    collector = Collector(path, settings.labels.class_names)
    images = {image: image.relative_to(layout.root).parts[:-1] for image in layout.all_images}
    has_splits = any(split_called(folders[0]) for folders in images.values() if folders)
    for image, folders in images.items():
        split = split_called(folders[0]) if has_splits and folders else None
        if len(folders) <= bool(split) or (has_splits and not split):
            shape = "<train|val|test>/<class>/" if has_splits else "<class>/"
            raise UserError(f"{image}: is not in a {shape} folder. Move it into one, or out of the dataset.")
        label = collector.class_index(folders[bool(split)], image.parent)
        collector.add(layout.sample(image, labels=label, split=split))
    others = [file for file in walk(layout.root) if file not in images and file.parent != layout.root]
    collector.findings += [Finding("not_an_image", layout.id_of(file)) for file in others]
    class_folders = {layout.root.joinpath(*folders[: 1 + has_splits]) for folders in images.values()}
    for parent in sorted({folder.parent for folder in class_folders}):
        empty = [folder for folder in sorted(parent.glob("[!._@]*/")) if folder not in class_folders]
        collector.notes += [f"The folder {layout.id_of(folder)} holds no image." for folder in empty]
    dataset = collector.finish(settings.name, "classification", sort_classes=True)
    if len(dataset.classes) == 1 and any(kind.readers and kind != ANY_TABLE for kind in formats_in(path)):
        raise UserError(f"{path}: holds one folder of images, and label files. Choose the dataset= that reads those.")
    return dataset
