"""Reading users' files with clear errors, and writing ours so that no half-written file is ever seen."""

import csv
import functools
import gzip
import hashlib
import io
import json
import os
import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
import platformdirs
import yaml
from bs4 import UnicodeDammit

from bench.core.errors import UserError

MAX_FILE_BYTES = 2**30
RECORDS_FOLDER = ".cellbench"  # in an `out`: which files are a command's own
_GZIP = zlib.MAX_WBITS | 16


def cache_root() -> Path:
    return Path(os.environ.get("BENCH_CACHE") or platformdirs.user_cache_dir("cellbench"))


def private_cache(name: str) -> Path:
    """A folder of the cache that only this user can open."""
    return _private_folder(os.environ.get("BENCH_CACHE"), name)


@functools.cache
def _private_folder(setting: str | None, name: str) -> Path:
    folder = cache_root() / name
    try:
        folder.mkdir(parents=True, exist_ok=True)
        folder.chmod(0o700)
    except OSError as error:
        raise UserError(
            f"{folder}: cannot hold the cache ({error.strerror}). Set BENCH_CACHE to your own folder."
        ) from error
    return folder


def _as_stored(value: Any) -> Any:
    """A class whose stored form differs from its fields has `as_stored` and `from_stored`."""
    return value.as_stored()


def _from_stored(kind: Any, stored: Any) -> Any:
    try:
        return stored if isinstance(stored, kind) else kind.from_stored(stored)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$.")
        raise ValueError(f"{place.rstrip('`')}: {problem}".removeprefix(": ")) from error


def to_plain(value: object) -> Any:
    """As the dicts, lists and numbers that its JSON would hold."""
    return msgspec.json.decode(msgspec.json.encode(value, enc_hook=_as_stored))


def from_plain[T](plain: object, kind: type[T]) -> T:
    return msgspec.convert(plain, kind, dec_hook=_from_stored)


def typed[T](config: object, kind: type[T]) -> T:
    """The user's settings."""
    try:
        return from_plain(config, kind)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$.")
        raise UserError(f"{place.rstrip('`') or 'The settings'}: {problem}. --cfg job shows the settings.") from error


def digest_of(value: object) -> str:
    """Of anything that can be stored as JSON."""
    return hashlib.sha256(msgspec.json.encode(value, enc_hook=_as_stored)).hexdigest()[:32]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def read_bytes(path: Path) -> bytes:
    """A label, prediction or settings file, unpacked if its name ends in .gz."""
    try:
        size = path.stat().st_size
        content = path.read_bytes() if size <= MAX_FILE_BYTES else b""
        if path.suffix == ".gz":
            content = zlib.decompressobj(_GZIP).decompress(content, MAX_FILE_BYTES + 1)
    except (OSError, zlib.error) as error:
        raise UserError(f"{path}: cannot be read ({getattr(error, 'strerror', None) or error}).") from error
    if max(size, len(content)) > MAX_FILE_BYTES:
        raise UserError(f"{path}: is larger than the limit of 1 GiB. Split it into smaller files.")
    return content


def read_text(path: Path) -> str:
    """By its byte-order mark, else as UTF-8, else as Excel's Windows-1252."""
    content = read_bytes(path)  # of an empty file, the library would log that it is undecodable
    return (content and UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup) or ""


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Numbered lines, stripped, without the empty ones and # comments."""
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        if (line := line.strip()) and not line.startswith("#"):
            yield number, line


def read_yaml(path: Path) -> dict[str, Any]:
    """Every value stays text, so that a class named `no` or `010` keeps its name."""
    try:
        content = yaml.load(read_text(path), yaml.BaseLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f", line {mark.line + 1}" if mark else ""
        raise UserError(f"{path}{place}: is not valid YAML ({getattr(error, 'problem', error)}).") from error
    if not isinstance(content, dict):
        raise UserError(f"{path}: should hold `key: value` lines.")
    return content


def decode_json[T](text: str, kind: type[T], path: Path, expected: str) -> T:
    try:
        return msgspec.json.decode(text, type=kind, strict=False, dec_hook=_from_stored)
    except (msgspec.ValidationError, RecursionError) as error:
        raise UserError(f"{path}: is not {expected}: {error}.") from error
    except msgspec.DecodeError as error:
        raise UserError(f"{path}{_json_fault(text) or f': {error}'}. Export the file again as plain JSON.") from error


def _json_fault(text: str) -> str | None:
    """The standard parser is slower, but it knows line numbers and NaN."""

    def refuse(constant: str) -> None:
        raise json.JSONDecodeError(f"{constant} is not a number", text, text.index(constant))

    try:
        json.loads(text, parse_constant=refuse)
    except json.JSONDecodeError as error:
        return f", line {error.lineno}, column {error.colno}: is not valid JSON ({error.msg})"
    return None


class _Versioned(msgspec.Struct):
    format: int


def decode_stored[T](text: str, kind: type[T], path: Path, expected: str) -> T:
    """One of our own JSON files; `kind.FORMAT` is the newest version that this release knows."""
    version = decode_json(text, _Versioned, path, expected).format
    if version > kind.FORMAT:  # type: ignore[attr-defined]
        raise UserError(f"{path}: has format {version}, from a newer cellbench. Upgrade cellbench to read it.")
    return decode_json(text, kind, path, expected)


def read_stored[T](path: Path, kind: type[T], expected: str) -> T:
    return decode_stored(read_text(path), kind, path, expected)


@contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[Path]:
    """A temporary path that takes the place of `path` once the block has finished."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        yield partial
        if durable:
            with partial.open("r+b") as file:
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(gzip.compress(content, mtime=0) if path.suffix == ".gz" else content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_json(path: Path, content: object, indent: int = 1) -> None:
    write_bytes(path, msgspec.json.format(msgspec.json.encode(content, enc_hook=_as_stored), indent=indent) + b"\n")


@contextmanager
def csv_rows(path: Path, header: Sequence[str]) -> Iterator[Callable[[Iterable[object]], object]]:
    """A function that adds a row."""
    with replacing(path) as partial, partial.open("w", encoding="utf-8", errors="replace", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(_as_text, header))
        yield lambda row: writer.writerow(map(_as_text, row))


def csv_bytes(header: Sequence[str], rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_as_text, row) for row in [header, *rows])
    return text.getvalue().encode(errors="replace")


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    write_bytes(path, csv_bytes(header, rows))


def _as_text(cell: object) -> object:
    """Text that starts like a formula is marked, so that no spreadsheet runs it."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@")) else cell
