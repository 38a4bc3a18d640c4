"""How a command that is not a training holds its `out`.

Files are written aside, and take their places only when all are whole. A record of their digests tells them from a
user's own or corrected files, which are never replaced.
"""

import hashlib
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import ClassVar

import msgspec

from bench.core.errors import UserError, some
from bench.core.files import RECORDS_FOLDER, digest_of, file_digest, read_stored, write_json
from bench.runs.job import JobFolder, locked


class _Record(msgspec.Struct):
    FORMAT: ClassVar[int] = 1
    format: int
    identity: str
    inputs: list[str]
    files: dict[str, list[str]]  # by name, the digests that are ours; two while one version replaces another


class ResultsFolder:
    def __init__(self, path: Path | str, command: str, names: Iterable[str]) -> None:
        """`names` are the files and folders that it writes; the first, which marks a whole result, goes last."""
        self.path, self.command, self.names = Path(path).expanduser(), command, list(names)
        self._record_file = self.path / RECORDS_FOLDER / f"{command}.json"
        self._staging = self.path / RECORDS_FOLDER / f"{command}.partial"
        self.inputs: list[str] = []
        if JobFolder(self.path).holds_a_run:
            raise UserError(f"out={self.path} holds a run. Choose another.")
        if self.path.is_file():
            raise UserError(f"out={self.path} is a file. Give a folder.")
        self.refuse_to_replace(name for name in self.names if not (self.path / name).is_dir())

    @contextmanager
    def writing(self, identity: object, inputs: Iterable[str] = ()) -> Iterator[Path]:
        """The folder to write into. An earlier result gives way only to one of its identity, on all of its inputs.

        The caller may shorten `self.inputs` to those that it could use, so that the rest can be mended or removed.
        """
        with locked(self.path):
            self.inputs, earlier = list(inputs), self._earlier()
            present = [name for name in earlier.files if (self.path / name).exists()]
            self.refuse_to_replace(present)
            lacks_inputs = set(earlier.inputs) - set(map(_hashed, self.inputs))
            if present and (earlier.identity != _hashed(identity) or lacks_inputs):
                raise UserError(
                    f"out={self.path} holds the results of `{self.command}` on other input or settings. "
                    "Choose another, or remove them."
                )
            shutil.rmtree(self._staging, ignore_errors=True)
            self._staging.mkdir(parents=True)
            try:
                yield self._staging
                self._publish(_Record(_Record.FORMAT, _hashed(identity), list(map(_hashed, self.inputs)), {}), present)
            finally:
                shutil.rmtree(self._staging, ignore_errors=True)

    def _earlier(self) -> _Record:
        if not self._record_file.exists():
            return _Record(_Record.FORMAT, "", [], {})
        record = read_stored(self._record_file, _Record, "a record of results")
        if any(Path(name).is_absolute() or ".." in Path(name).parts for name in record.files):
            raise UserError(f"{self._record_file}: names files outside its folder. Choose another out.")
        return record

    def foreign(self, names: Iterable[str]) -> list[str]:
        """Those that are there, and are not as this command left them."""
        ours = self._earlier().files
        existing = [name for name in names if (self.path / name).exists()]
        return [
            name
            for name in existing
            if (self.path / name).is_dir() or file_digest(self.path / name) not in ours.get(name, [])
        ]

    def refuse_to_replace(self, names: Iterable[str]) -> None:
        if foreign := self.foreign(names):
            whose = "may hold corrections" if foreign[0] in self._earlier().files else f"`{self.command}` didn't write"
            raise UserError(
                f"out={self.path} holds {some(foreign)}, which {whose} and would be overwritten. Choose another."
            )

    def _publish(self, record: _Record, earlier_names: list[str]) -> None:
        staged = [file for file in self._staging.rglob("*") if file.is_file()]
        digests = {file.relative_to(self._staging).as_posix(): [file_digest(file)] for file in staged}
        self.refuse_to_replace({*digests, *earlier_names})
        earlier = self._earlier().files
        record.files = {name: digests.get(name, []) + earlier.get(name, []) for name in [*digests, *earlier_names]}
        write_json(self._record_file, record, indent=-1)
        for name in sorted(earlier_names, key=lambda name: name != self.names[0]):
            (self.path / name).unlink(missing_ok=True)
        for name in sorted(digests, key=lambda name: name == self.names[0]):
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self._staging / name).replace(self.path / name)
        record.files = digests
        write_json(self._record_file, record, indent=-1)


def input_key(path: Path, name: str) -> str:
    """Tells one photo or slide from another without reading all of it."""
    try:
        with path.open("rb") as file:
            return f"{name} {path.stat().st_size} {hashlib.sha256(file.read(2**16)).hexdigest()}"
    except OSError:
        return name


def _hashed(value: object) -> str:
    return digest_of(value)[:16]
