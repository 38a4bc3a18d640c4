"""YOLO: a data.yaml or Darknet's obj.data with folders or list files, Roboflow's export, or plain folders."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench.core.dataset import Dataset
from bench.core.errors import UserError, some
from bench.core.files import read_lines, read_yaml
from bench.core.names import loose
from bench.data.collector import Collector
from bench.data.layout import IMAGE_SUFFIXES, Layout, fold_name, is_clutter, split_called, split_in, typed_path, walk
from bench.data.settings import DatasetSettings
from bench.data.yolo_labels import CLASS_LISTS, add_images

Config = dict[str, Any]
Images = dict[str | None, list[Path]]  # by split

_NOTHING = ("", "~", "null", "Null", "NULL")


def read(path: Path, layout: Layout, settings: DatasetSettings) -> Dataset:
    config_path = path if path.is_file() else _find_config(path)
    config = _read_config(config_path) if config_path else _list_files(path)
    source = config_path or path
    names = settings.labels.class_names or _class_names(config, source, layout)
    collector = Collector(source, names)
    images = _listed_images(config, source, layout, collector) or _images_by_folder(layout)
    if not config_path:  # a list file speaks only for its own split
        listed = {image for paths in images.values() for image in paths}
        for split, paths in _images_by_folder(layout).items():
            if split and split not in images:
                images[split] = [image for image in paths if image not in listed]
    label_folders = add_images(collector, layout, images, keypoints="kpt_shape" in config)
    if not settings.labels.class_names:
        _require_one_order(names, source, {layout.root, *label_folders, *(folder.parent for folder in label_folders)})
    return collector.finish(settings.name, "detection")


def read_image_list(file: Path, layout: Layout, bases: list[Path]) -> list[Path]:
    images = []
    for number, line in read_lines(file):
        image = next(filter(None, map(layout.image, _candidates(line, [file.parent, *bases]))), None)
        if image is None:
            raise UserError(f"{file}, line {number}: there is no image {line}. Correct or remove the line.")
        images.append(image)
    return images


def _files_in(folder: Path, *suffixes: str) -> list[Path]:
    return [file for file in sorted(folder.iterdir()) if file.suffix.lower() in suffixes and not is_clutter(file.name)]


def _find_config(folder: Path) -> Path | None:
    files = _files_in(folder, ".yaml", ".yml") or _files_in(folder, ".data")
    files = [file for file in files if file.stem.lower() in ("data", "dataset", "obj")] or files
    if len(files) > 1:
        raise UserError(f"{folder}: holds {some(file.name for file in files)}. Set dataset.path to the one to use.")
    return files[0] if files else None


def _read_config(file: Path) -> Config:
    if file.suffix.lower() == ".data":
        keys: Config = {line.partition("=")[0]: line.partition("=")[2].strip() for _, line in read_lines(file)}
    else:
        keys = read_yaml(file)
    return {key.strip().lower(): value for key, value in keys.items() if value and value not in _NOTHING}


def _list_files(folder: Path) -> Config:
    """With no settings file, a train.txt and its like may still list the images."""
    lists = [file for file in _files_in(folder, ".txt") if split_called(file.stem)]
    return {
        file.stem.lower(): file.name
        for file in lists
        if any(typed_path(line).suffix.lower() in IMAGE_SUFFIXES for _, line in read_lines(file))
    }


def _class_names(config: Config, source: Path, layout: Layout) -> list[str]:
    names = config.get("names")
    if isinstance(names, dict):
        if names.keys() != {str(index) for index in range(len(names))}:
            raise UserError(f"{source}: the keys of `names` must count from 0 with no gaps.")
        names = [names[str(index)] for index in range(len(names))]
    if isinstance(names, list):
        for index, name in enumerate(names):
            if not isinstance(name, str) or name.strip() in _NOTHING:
                raise UserError(f"{source}: class {index} of `names` has no name. Give it one.")
        return names
    named = filter(None, map(layout.existing, _candidates(names, [layout.root]))) if names else ()
    usual = (file for file in walk(layout.root, {".txt", ".names"}) if fold_name(file.name) in CLASS_LISTS)
    for files in (named, usual):
        if listed := next(filter(None, map(_read_class_list, files)), None):
            return listed
    if str(config.get("nc")).isdecimal() and int(config["nc"]) <= 1000:
        return [f"class_{index}" for index in range(int(config["nc"]))]
    raise UserError(f"{source}: names no classes. Add a `names:` list or a classes.txt, or set dataset.classes=[a,b].")


def _read_class_list(file: Path) -> list[str]:
    lines = [line for _, line in read_lines(file)]
    numbered = [re.fullmatch(rf"{index}[\s:,]+(.+)", line) for index, line in enumerate(lines)]
    return [found[1] for found in numbered if found] if all(numbered) else lines


def _require_one_order(names: list[str], source: Path, folders: set[Path]) -> None:
    """A labelling tool numbers the classes by the list beside its labels."""
    spellings = [loose(name) for name in names]
    for folder in sorted(folders):
        for file in (file for file in _files_in(folder, ".txt", ".names") if fold_name(file.name) in CLASS_LISTS):
            listed = _read_class_list(file)
            if any(loose(name) in spellings and spellings.index(loose(name)) != at for at, name in enumerate(listed)):
                raise UserError(
                    f"{file}: orders the classes {listed}, but {source} has {names}. Correct or remove the wrong "
                    "list, or give the right order with dataset.classes=[a,b]."
                )


def _listed_images(config: Config, source: Path, layout: Layout, collector: Collector) -> Images:
    top = typed_path(str(config.get("path", ".")))
    # Ultralytics looks for a relative `path` in a folder `datasets`, which is in or beside the project.
    elsewhere = [layout.root / "datasets", layout.root / ".." / "datasets"] if top != Path() else []
    bases = [*(parent / top for parent in (layout.root, *elsewhere)), layout.root]
    images: Images = {}
    for key, entries in config.items():
        split = split_called(key)
        for entry in map(str, entries if isinstance(entries, list) else [entries]) if split else ():
            # Roboflow writes ../train/images for a folder beside the file, and names a test folder even with none.
            entry = entry.removeprefix("../") if "roboflow" in config else entry
            if found := next(filter(None, _entry_images(entry, layout, bases)), None):
                images.setdefault(split, []).extend(found)
            elif split == "test" and "roboflow" in config:
                collector.notes.append(f"{source.name} names a test folder that the export doesn't hold.")
            else:
                raise UserError(f"{source}: `{key}: {entry}` leads to no images. Give it relative to this file.")
    return images


def _entry_images(entry: str, layout: Layout, bases: list[Path]) -> Iterator[list[Path]]:
    for path in _candidates(entry, bases):
        file = layout.existing(path)
        if file and file.is_file():
            yield read_image_list(file, layout, bases)
        else:
            yield layout.images_under(path / "images") or layout.images_under(path)


def _candidates(entry: str, bases: list[Path]) -> Iterator[Path]:
    """Where an entry may point, also after the folder has moved from the machine on which it was written."""
    path = typed_path(entry)
    yield from (base / path for base in bases)
    if re.match(r"/|[A-Za-z]:/|data/|\.\./", path.as_posix()):
        # A bare name is only looked for where it names a list, or is all that is left.
        bare_name_too = path.suffix.lower() not in ("", *IMAGE_SUFFIXES) or len(path.parts) == 2
        starts = range(1, len(path.parts) if bare_name_too else len(path.parts) - 1)
        yield from (bases[-1].joinpath(*path.parts[start:]) for start in starts)


def _images_by_folder(layout: Layout) -> Images:
    images: Images = {}
    for path in layout.all_images:
        images.setdefault(split_in(path.parent.relative_to(layout.root)), []).append(path)
    return images
