"""Which file a table, a list or a label file means, where many folders reuse the same file names."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from bench.data.layout import IMAGE_SUFFIXES, fold_name, typed_path

_ENDINGS = IMAGE_SUFFIXES | {".xml", ".txt"}
_SAYS_NOTHING = re.compile(r"(jpeg)?(images?|imgs?|photos?)|labels?|annotations?|xmls?|imagesets|main|\.\.|/")


def plain(name: str) -> str:
    """Spreadsheets drop a number's leading zeros."""
    return str(int(name)) if name.isdecimal() else fold_name(unicodedata.normalize("NFKC", name))


class _Name(NamedTuple):
    folders: tuple[str, ...]
    stem: str
    file: str

    @staticmethod
    def of(text: str) -> _Name:
        path = typed_path(text)
        stem = path.stem if path.suffix.lower() in _ENDINGS else path.name
        return _Name(tuple(map(fold_name, path.parent.parts)), plain(stem), fold_name(path.name))

    @property
    def telling_folders(self) -> set[str]:
        return {folder for folder in self.folders if not _SAYS_NOTHING.fullmatch(folder)}


class NameIndex:
    """A name means a file of its stem, if they agree on every folder name that both sides use anywhere."""

    def __init__(self, files: Sequence[str], written: Iterable[str]) -> None:
        self._files = [_Name.of(file) for file in files]
        written_folders = {folder for text in written for folder in _Name.of(text).telling_folders}
        self._vocabulary = written_folders & {folder for file in self._files for folder in file.folders}
        self._by_path, self._by_key, self._by_folder = defaultdict(list), defaultdict(list), defaultdict(list)
        for at, file in enumerate(self._files):
            self._by_path[file.folders, file.stem].append(at)
            self._by_key[self._known_folders(file), file.stem].append(at)
            for folder in ("", *self._known_folders(file)):
                self._by_folder[folder, file.stem].append(at)

    def matches(self, text: str) -> list[int]:
        """The positions of the files that it may mean."""
        name = _Name.of(text)
        found = self._by_whole_path(name) or self._by_key.get((self._known_folders(name), name.stem))
        found = found or self._with_more_folders(name)
        if len(found) < 2:
            return found
        for fits in (self._ends_alike, self._is_spelt_alike):
            found = [at for at in found if fits(self._files[at], name)] or found
        return found

    def _known_folders(self, name: _Name) -> frozenset[str]:
        return frozenset(self._vocabulary.intersection(name.folders))

    def _by_whole_path(self, name: _Name) -> list[int]:
        """It may have been written in full, on another machine."""
        tails = (name.folders[start:] for start in range(len(name.folders)))
        return next(filter(None, (self._by_path.get((tail, name.stem)) for tail in tails)), [])

    def _with_more_folders(self, name: _Name) -> list[int]:
        """A name may leave folders out, but not have others in their place."""
        folders = name.telling_folders
        candidates = min((self._by_folder.get((folder, name.stem), []) for folder in ("", *folders)), key=len)
        return [at for at in candidates if folders <= set(self._files[at].folders)]

    @staticmethod
    def _ends_alike(file: _Name, name: _Name) -> bool:
        return file.folders[len(file.folders) - len(name.folders) :] == name.folders

    @staticmethod
    def _is_spelt_alike(file: _Name, name: _Name) -> bool:
        return name.file in (file.file, file.file.rpartition(".")[0])
