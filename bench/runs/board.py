"""A board's folder: its definition, its labels and its entries."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

from bench.core.dataset import Dataset
from bench.core.errors import UserError, some
from bench.core.files import read_stored
from bench.core.predictions import Predictions
from bench.data.layout import ListedImages, is_clutter
from bench.data.loading import read_dataset
from bench.data.settings import DataSource
from bench.data.splits import apply_split
from bench.runs.board_formats import BoardFile, EntryFile, ImageList, Standings, checked_name


class Board:
    def __init__(self, path: Path) -> None:
        self.path, self.name = path, checked_name(path.name, "a board")
        self.definition_file = path / "board.json"
        self.images_file = path / "images.json.gz"
        self.standings_file = path / "standings.json"

    @cached_property
    def definition(self) -> BoardFile:
        return read_stored(self.definition_file, BoardFile, "a board's definition")

    @property
    def scored_splits(self) -> list[str]:
        return [split for split in ("val", "test") if split in self.definition.fingerprints]

    def standings(self) -> Standings:
        return read_stored(self.standings_file, Standings, "a board's standings")

    def image_list(self) -> ImageList:
        return read_stored(self.images_file, ImageList, "a board's list of images")

    def entries(self) -> list[Entry]:
        for old in self.path.glob("entries/.old-*"):  # a replacement was killed between its two renames
            replaced = old.with_name(old.name.removeprefix(".old-"))
            if not replaced.exists():
                old.rename(replaced)
        return [Entry(path, self) for path in sorted(self.path.glob("entries/*")) if not is_clutter(path.name)]

    def labels(self, data_root: str, download: bool | None = False) -> Dataset:
        """The board's split of the dataset, read without its images and checked against the fingerprints."""
        settings = self.definition.dataset
        for part in settings.parts or [settings]:
            for folder in part.release.folders[:1]:  # where a download would be unpacked
                checked_name(folder, "a dataset's folder")
        images = self.image_list()
        source = DataSource(dataset=settings, data_root=data_root, download=download)
        listed = ListedImages(images.sizes, images.resolutions)
        dataset = apply_split(read_dataset(source, listed), images.split, self.images_file)
        self.check_fingerprints(dataset.fingerprints(), f"The labels of {settings.name} that were found")
        return replace(dataset, notes=())

    def check_fingerprints(self, fingerprints: dict[str, str], whose: str) -> None:
        fixed = self.definition.fingerprints
        if differing := [split for split in fixed | fingerprints if fixed.get(split) != fingerprints.get(split)]:
            raise UserError(
                f"{whose} are not those of board {self.name}: the images or labels differ in {some(differing)}. "
                "Use the board's data and split, or another board."
            )


class Entry:
    def __init__(self, path: Path, board: Board) -> None:
        self.path, self.board = path, board
        self.file = path / "entry.json"

    @cached_property
    def stored(self) -> EntryFile:
        checked_name(self.path.name, "an entry")
        if links := [path.name for path in (self.path, *self.path.glob("*")) if path.is_symlink()]:
            raise UserError(f"{self.path}: {some(links)} is a link. An entry holds plain files only.")
        stored = read_stored(self.file, EntryFile, "a board entry")
        if stored.name != self.path.name:
            raise UserError(f"{self.file}: is named {stored.name!r}, unlike its folder. Submit it again.")
        return stored

    def predictions_file(self, split: str, seed: int) -> Path:
        return self.path / f"{split}-{seed}.json.gz"

    def predictions(self) -> list[dict[str, Predictions]]:
        """By seed, then by split. Whatever doesn't belong to the board or to an entry is refused."""
        stored, splits = self.stored, self.board.scored_splits
        self.board.check_fingerprints(stored.fingerprints, "The entry's data")
        if stored.protocol_version > self.board.definition.protocol.version:
            raise UserError(f"{self.file}: follows protocol {stored.protocol_version}, unlike its board. Submit again.")
        if len(set(stored.seeds)) < len(stored.seeds):
            raise UserError(f"{self.file}: lists a seed twice. Submit it again.")
        expected = {self.file, *(self.predictions_file(split, seed) for split in splits for seed in stored.seeds)}
        if strays := [path.name for path in self.path.iterdir() if path not in expected and not is_clutter(path.name)]:
            raise UserError(f"{self.path}: {some(strays)} is no part of an entry. Remove it.")
        return [
            {split: Predictions.load(self.predictions_file(split, seed)) for split in splits} for seed in stored.seeds
        ]


def boards_in(folder: Path) -> list[Board]:
    return [Board(path) for path in sorted(folder.glob("*")) if path.is_dir() and not is_clutter(path.name)]
