"""The photos or slides that a `source=` names, and whose they are. Whatever is not used is named."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from bench.core.errors import UserError, counted, some
from bench.core.files import RECORDS_FOLDER
from bench.core.names import nfc
from bench.data.layout import IMAGE_SUFFIXES, OTHER_PICTURE_SUFFIXES, SLIDE_SUFFIXES, is_clutter

PHOTO_SUFFIXES = IMAGE_SUFFIXES | OTHER_PICTURE_SUFFIXES
TIFF_SUFFIXES = frozenset({".tif", ".tiff"})

COPIES_MARKER = ".copies"  # in a folder of photos that `predict labels=` has copied

_NO_ONES = re.compile(
    r"images?|imgs?|photos?|pictures?|dcim|camera|\d{3}(apple|andro|canon|media|nikon)", re.IGNORECASE
)
_NOT_PHOTOS = re.compile(r"labels?|annotations?|masks?", re.IGNORECASE)
_OUTPUT_MARKERS = {RECORDS_FOLDER, ".predict"}
_OUTPUTS = {
    "overlays", "labels", "references", "report.html", "summary.json", "qc.json", "detections.csv", "classes.csv",
    "counts.csv", "patients.csv", "routes.csv", "cells.jsonl", "counting.json", "corrections", "data.yaml",
    "reviewed.csv", "labels.csv",
}  # fmt: skip


class Source(NamedTuple):
    path: Path
    name: str  # below the folder that was given
    group: str | None  # a patient or a batch; None for a file that lies beside their folders
    problem: str | None = None  # why it cannot be read, where that is known without opening it


class Listing(NamedTuple):
    sources: list[Source]
    notes: list[str]  # on what was passed over, and on what belongs to no group


def list_sources(
    given: Path | str, suffixes: Collection[str], noun: str, out: Path | None = None, grouped: bool = True
) -> Listing:
    """In natural order, so that batch 10 follows batch 9. Each first-level folder is a group; else the folder is."""
    root = Path(given).expanduser()
    if root.is_file():
        return Listing([Source(root, _text(root.name), _text(root.stem))], [])
    if not root.is_dir():
        raise UserError(f"{root}: there is no such file or folder.")
    scan = _Scan(root, suffixes, noun, out)
    sources = scan.grouped() if grouped else scan.sources_in(scan.top, "")
    if not any(source.problem is None for source in sources):
        problems = [source.problem for source in sources] or scan.notes()
        raise UserError(f"{root}: holds no {noun}. Give one, or a folder of them. {some(problems)}".strip())
    sources.sort(key=lambda source: (_natural(source.group or ""), source.group or "", _natural(source.name)))
    return Listing(sources, scan.notes())


def could_be_slide(path: Path) -> bool:
    """A TIFF is a slide if OpenSlide takes it for one."""
    if path.suffix.lower() not in TIFF_SUFFIXES:
        return path.suffix.lower() in SLIDE_SUFFIXES
    from bench.imaging.slide import is_slide

    return is_slide(path)


@dataclass
class _Folder:
    path: Path
    files: list[Path] = field(default_factory=list)
    broken: dict[Path, str] = field(default_factory=dict)  # what may be a folder, but cannot be entered
    subfolders: list[_Folder] = field(default_factory=list)
    is_output: bool = False

    def holds_files(self) -> bool:
        return bool(self.files) or any(folder.holds_files() for folder in self.subfolders)

    def is_only_output(self) -> bool:
        """One of our own results, or a folder of them such as `runs`."""
        inner = [folder.is_only_output() for folder in self.subfolders]
        return not self.holds_files() and (self.is_output or (bool(inner) and all(inner)))


class _Scan:
    def __init__(self, root: Path, suffixes: Collection[str], noun: str, out: Path | None) -> None:
        self.root, self.suffixes, self.noun, self.out = root, suffixes, noun, out and out.resolve()
        self.passed_over: list[str] = []
        self.strays: list[str] = []
        self.top = self._read(root, ())

    def grouped(self) -> list[Source]:
        loose = _Folder(self.root)
        folders = self._group_folders(self.top, loose)
        if loose.files and not any(folder.holds_files() for folder in folders):
            name = next((part for part in reversed(self.root.resolve().parts) if not _NO_ONES.fullmatch(part)), "")
            self.passed_over += [f"{self._name(folder.path)}/" for folder in folders if not folder.broken]
            loose.subfolders = folders
            return self.sources_in(loose, _text(name))
        self.strays = list(map(self._name, loose.files))
        sources = [Source(file, self._name(file), None, _file_problem(file)) for file in loose.files]
        sources += [Source(path, self._name(path), _text(path.name), why) for path, why in loose.broken.items()]
        for folder in folders:
            group = _text(folder.path.name)
            empty = Source(folder.path, self._name(folder.path), group, f"{folder.path}: holds no {self.noun}.")
            sources += self.sources_in(folder, group) or [empty]
        return sources

    def notes(self) -> list[str]:
        notes = []
        if self.passed_over:
            items = counted(len(self.passed_over), "item")
            notes.append(f"Passed over {items}, being no {self.noun}: {some(self.passed_over, 8)}.")
        if self.strays:
            strays = counted(len(self.strays), self.noun)
            notes.append(f"Outside every subfolder, and so in nobody's result: {strays} ({some(self.strays, 8)}).")
        return notes

    def _group_folders(self, folder: _Folder, loose: _Folder) -> list[_Folder]:
        """Looks through folders such as `images`, and gathers in `loose` what lies outside every group."""
        loose.files += folder.files
        loose.broken |= folder.broken
        groups = []
        for inner in folder.subfolders:
            if _NO_ONES.fullmatch(inner.path.name):
                groups += self._group_folders(inner, loose)
            elif not inner.is_only_output() and (inner.holds_files() or not _NOT_PHOTOS.fullmatch(inner.path.name)):
                groups.append(inner)
        return groups

    def sources_in(self, folder: _Folder, group: str) -> list[Source]:
        sources = [Source(file, self._name(file), group, _file_problem(file)) for file in folder.files]
        sources += [Source(path, self._name(path), group, why) for path, why in folder.broken.items()]
        return sources + [source for inner in folder.subfolders for source in self.sources_in(inner, group)]

    def _read(self, path: Path, above: tuple[Path, ...]) -> _Folder:
        real = path.resolve()
        folder = _Folder(path, is_output=real == self.out)
        try:
            with os.scandir(path) as scan:
                entries = {entry.name: entry for entry in scan}
            if "identity.json" in entries and "config.yaml" in entries:  # a run, in which all is ours
                return _Folder(path, is_output=True)
            if COPIES_MARKER in entries and above:
                return _Folder(path, is_output=True)
            if _OUTPUT_MARKERS & entries.keys():
                folder.is_output = True
                entries = {name: entry for name, entry in entries.items() if name not in _OUTPUTS}
            mirax_data = {Path(name).stem for name in entries if name.lower().endswith(".mrxs")}
            for name in sorted(entries.keys() - mirax_data):
                self._add(entries[name], folder, (*above, real))
        except OSError as error:
            folder.broken[path] = f"{path}: cannot be read ({error.strerror}). Mend its permissions."
        return folder

    def _add(self, entry: os.DirEntry[str], folder: _Folder, above: tuple[Path, ...]) -> None:
        # iCloud leaves .name.icloud in the place of a file that is not on this computer.
        is_placeholder = entry.name.startswith(".") and entry.name.endswith(".icloud")
        path = folder.path / (entry.name[1:].removesuffix(".icloud") if is_placeholder else entry.name)
        if is_clutter(path.name):
            return
        is_dangling = entry.is_symlink() and not path.exists()
        if not is_dangling and entry.is_dir():
            if path.resolve() not in above:  # else it is a link back up
                folder.subfolders.append(self._read(path, above))
        elif path.suffix.lower() in self.suffixes:
            folder.files.append(path)
        elif is_dangling:
            folder.broken[path] = f"{path}: is a link to something that is not there. Mend or remove it."
        else:
            self.passed_over.append(self._name(path))

    def _name(self, path: Path) -> str:
        return _text(path.relative_to(self.root).as_posix())


def _file_problem(file: Path) -> str | None:
    if file.is_file():
        return None
    return f"{file}: is not on this computer, or is a link to something that is not there. Fetch or remove it."


def _text(name: str) -> str:
    return nfc(name.encode(errors="replace").decode())


def _natural(name: str) -> list[str | int]:
    return [int(part) if at % 2 else part.casefold() for at, part in enumerate(re.split(r"([0-9]+)", name))]
