"""Finding files as people really name and arrange them."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from bench.core.dataset import ImageRef, Sample
from bench.core.errors import UserError
from bench.core.files import RECORDS_FOLDER
from bench.core.names import nfc

IMAGE_SUFFIXES = frozenset({
    ".jpg", ".jpeg", ".jfif", ".jpe", ".mpo", ".png", ".bmp", ".tif", ".tiff", ".webp", ".heic", ".heif", ".hif",
    ".avif", ".gif",
})  # fmt: skip
SLIDE_SUFFIXES = frozenset({".svs", ".mrxs", ".ndpi", ".dcm", ".vms", ".vmu", ".scn", ".bif", ".svslide", ".czi"})
# Pictures that cannot be decoded here. They are named wherever they are met, never passed over in silence.
OTHER_PICTURE_SUFFIXES = frozenset({
    ".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raf", ".rw2", ".jp2", ".jxl", ".ppm", ".pgm", ".psd", ".nd2",
    ".lif", ".oir", ".vsi", ".zvi", ".lsm",
})  # fmt: skip
_SPLIT_WORDS = {
    "train": "train", "training": "train", "trainval": "train",
    "val": "val", "valid": "val", "validation": "val",
    "test": "test", "testing": "test",
}  # fmt: skip
_FOLDER_FILLER = re.compile(r"images?|imgs?|labels?|annotations?|^obj|data|set|[\s_-]", re.IGNORECASE)
_CLUTTER = {"__macosx", "@eadir", "thumbs.db", "desktop.ini", "$recycle.bin", "system volume information", "icon\r"}


def fold_name(name: str) -> str:
    """File names compare as they do on Windows and macOS, and whether or not a web tool has percent-encoded them."""
    return nfc(unquote(name)).casefold()


def typed_path(text: str) -> Path:
    return Path(text.strip().strip("\"'").replace("\\", "/"))


def split_called(name: str) -> str | None:
    """The split that a folder or key stands for, such as 'Valid' or 'train2017'."""
    return _SPLIT_WORDS.get(name.strip().casefold().rstrip("0123456789"))


def split_in(folder: Path, file_name: str = "") -> str | None:
    """The split that a relative folder stands for, as 'images/val' and 'train_images' do but 'blood test' doesn't.

    Failing that, any word of the file's name counts, as in 'instances_val2017.json'.
    """
    parts = [_FOLDER_FILLER.sub("", part) for part in folder.parts]
    return next(filter(None, map(split_called, [*parts, *re.findall(r"[^\W\d_]+", file_name)])), None)


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name.casefold() in _CLUTTER


def walk(folder: Path, suffixes: Collection[str] | None = None, above: tuple[str, ...] = ()) -> Iterator[Path]:
    """Files with these endings at any depth: each folder's own in name order, then those of its subfolders."""
    real = os.path.realpath(folder)
    if real in above or not folder.is_dir():  # a link back up
        return
    try:
        with os.scandir(folder) as scan:
            entries = sorted((entry for entry in scan if not is_clutter(entry.name)), key=lambda entry: entry.name)
        subfolders = [entry for entry in entries if entry.is_dir()]
        if (folder / RECORDS_FOLDER).is_dir():  # a result of ours, whose pictures have boxes drawn on them
            subfolders = [entry for entry in subfolders if entry.name not in ("overlays", "corrections")]
    except OSError as error:
        raise UserError(f"{folder}: cannot be read ({error.strerror}). Mend its permissions, or move it.") from error
    for entry in entries:
        suffix = Path(entry.name).suffix.lower()
        if entry.is_symlink() and not suffix and not Path(entry).exists():
            raise UserError(f"{entry.path}: is a link to something that is not there. Mend or remove it.")
        if not entry.is_dir() and (suffixes is None or suffix in suffixes):
            yield folder / entry.name
    for entry in subfolders:
        yield from walk(folder / entry.name, suffixes, (*above, real))


class Layout:
    """A dataset's folder. Readers reach images only through it, so labels can also load without them."""

    def __init__(self, root: Path, shown: bool = True) -> None:
        self.root, self.shown = root, shown
        self._listings: dict[Path, dict[str, str]] = {}

    def existing(self, path: Path) -> Path | None:
        """The path as the disk spells it, whatever its letter case and Unicode form."""
        if path.exists():
            return path
        parent = None if path.parent == path else self.existing(path.parent)
        if not parent or not parent.is_dir():
            return None
        if (parent / path.name).exists():
            return parent / path.name
        if parent not in self._listings:
            self._listings[parent] = {fold_name(child.name): child.name for child in parent.iterdir()}
        name = self._listings[parent].get(fold_name(path.name))
        return parent / name if name else None

    def images_under(self, folder: Path) -> list[Path]:
        found = self.existing(folder)
        return list(walk(found, IMAGE_SUFFIXES)) if found else []

    @cached_property
    def all_images(self) -> list[Path]:
        return self.images_under(self.root)

    def image(self, path: Path) -> Path | None:
        found = self.existing(path)
        return found if found and found.is_file() else None

    def id_of(self, path: Path) -> str:
        return nfc(Path(os.path.relpath(path, self.root)).as_posix())

    def sample(self, path: Path, size: tuple[int, int] | None = None, **fields: Any) -> Sample:
        name = fields.pop("id", None) or self.id_of(path)
        return Sample(name, ImageRef(path, size or self._size(path, name), shown=self.shown), **fields)

    def _size(self, path: Path, name: str) -> tuple[int, int]:
        from bench.imaging.decode import describe  # scoring COCO files needs no image library

        return describe(path, shown=self.shown).size

    def resolution(self, sample: Sample) -> float | None:
        """The µm per pixel that its file states."""
        from bench.imaging.decode import describe

        path = sample.image.path
        return describe(path).mpp if path.suffix.lower() in (".tif", ".tiff") and path.exists() else None


class ListedImages(NamedTuple):
    """By their ids."""

    sizes: Mapping[str, tuple[int, int]]
    resolutions: Mapping[str, float]

    def of_part(self, name: str) -> ListedImages:
        prefix = f"{name}/"
        return ListedImages(
            {key.removeprefix(prefix): size for key, size in self.sizes.items() if key.startswith(prefix)},
            {key.removeprefix(prefix): mpp for key, mpp in self.resolutions.items() if key.startswith(prefix)},
        )


class ListedLayout(Layout):
    """Takes the images and their sizes from a list, such as a board's, in place of the disk."""

    def __init__(self, root: Path, shown: bool, images: ListedImages) -> None:
        super().__init__(root, shown)
        self._sizes, self._resolutions = images
        self._ids = {fold_name(name): name for name in images.sizes}

    def images_under(self, folder: Path) -> list[Path]:
        prefix = f"{fold_name(self.id_of(folder))}/".removeprefix("./")
        return [self.root / name for folded, name in self._ids.items() if folded.startswith(prefix)]

    def image(self, path: Path) -> Path | None:
        name = self._ids.get(fold_name(self.id_of(path)))
        return self.root / name if name else None

    def _size(self, path: Path, name: str) -> tuple[int, int]:
        return self._sizes.get(name, (0, 0))

    def resolution(self, sample: Sample) -> float | None:
        return self._resolutions.get(sample.id)
