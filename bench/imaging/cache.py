"""Decoded, reduced images on disk. Workers and other jobs share them through the system's page cache."""

import hashlib
import os
import re
import struct
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from tqdm import tqdm

from bench.core.dataset import ImageRef
from bench.core.errors import UserError
from bench.core.files import private_cache, replacing
from bench.core.parallel import in_threads
from bench.imaging.decode import decode, side_at
from bench.imaging.framing import DETAIL, framed

_DECODER_VERSION = 3
_DEFAULT_LIMIT_GB = 20
_HOUR, _KEPT_SECONDS = 3600, 14 * 24 * 3600
_ENTRY_NAME = re.compile(r"(\.partial-\w+-)?[0-9a-f]{32}\.npy")
_STARTED = time.time() - 1  # file times lag the clock a little


class ImageCache:
    """An image has one entry at each size. The entry ends in a stamp of the file that it was decoded from."""

    def __init__(self, long_side: int, mpp: float | None = None, is_framed: bool = False) -> None:
        """With `mpp`, images come at that resolution and are mapped, so that a tile costs only its own pixels."""
        self.long_side, self.mpp, self.is_framed = long_side, mpp, is_framed

    def __getitem__(self, ref: ImageRef) -> np.ndarray:
        if self._holds(ref):
            with suppress(OSError):  # another job may have pruned it just now
                return np.load(self._entry(ref), mmap_mode="r" if self.mpp else None)
        return self._store([ref])[0]

    def fill(self, refs: Iterable[ImageRef], problems: dict[Path, str] | None = None) -> None:
        """Decode what is missing, on all cores. Given `problems`, it lists unreadable files there and goes on."""
        by_file = defaultdict(list)
        for ref in refs:
            by_file[ref.path].append(ref)

        def store(regions: list[ImageRef]) -> bool:
            try:
                missing = [ref for ref in regions if not self._holds(ref, mark_used=True)]
                return bool(missing and self._store(missing))
            except UserError as error:
                if problems is None:
                    raise
                problems[regions[0].path] = str(error)
                return False

        stored = in_threads(store, by_file.values())
        grown = sum(tqdm(stored, "Decoding", len(by_file), leave=False, unit="image", delay=1, disable=None))
        _prune(private_cache("images"), grown > 0)

    def _holds(self, ref: ImageRef, mark_used: bool = False) -> bool:
        entry, stamp = self._entry(ref), _stamp(ref.path)
        try:
            with entry.open("rb") as file:
                file.seek(-len(stamp), os.SEEK_END)
                current = file.read() == stamp
            if mark_used:
                os.utime(entry)
        except OSError:
            return False
        return current

    def _store(self, refs: Sequence[ImageRef]) -> list[np.ndarray]:
        stamp = _stamp(refs[0].path)
        if self.is_framed:
            pictures = [framed(pixels, self.long_side) for pixels in decode(list(refs), round(DETAIL * self.long_side))]
        else:
            pictures = decode(list(refs), side_at(refs[0], self.mpp) if self.mpp else self.long_side)
        for ref, pixels in zip(refs, pictures, strict=True):
            with replacing(self._entry(ref), durable=False) as partial, partial.open("wb") as file:
                partial.chmod(0o600)
                np.save(file, pixels)
                file.write(stamp)
        return pictures

    def _entry(self, ref: ImageRef) -> Path:
        key = (str(ref.path.absolute()), ref.size, ref.region, ref.shown, self.mpp and ref.mpp)
        folder = f"{self.mpp}um" if self.mpp else f"{self.long_side}{'-framed' if self.is_framed else ''}"
        return private_cache("images").joinpath(folder, f"{hashlib.sha256(repr(key).encode()).hexdigest()[:32]}.npy")


def _stamp(image: Path) -> bytes:
    try:
        stat = image.stat()
    except OSError as error:
        raise UserError(f"{image}: has labels, but the image is missing. Add it, or remove them.") from error
    # The change time moves even when a copy preserves size and modification time.
    return struct.pack("4q", _DECODER_VERSION, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


def _prune(root: Path, grown: bool) -> None:
    """Drops what has lain unused for two weeks, then the least recently used down to the limit; not this job's own."""
    last_pruned = root / ".pruned"
    if not grown and last_pruned.exists() and time.time() - last_pruned.stat().st_mtime < _HOUR:
        return
    last_pruned.touch()
    entries = []
    for path in root.glob("*/*.npy"):
        with suppress(OSError):
            if _ENTRY_NAME.fullmatch(path.name):
                stat = path.stat()
                entries.append((stat.st_mtime, stat.st_size, path))
    excess = sum(size for _, size, _ in entries) - _limit_in_bytes()
    for used, size, path in sorted(entries):
        if used >= _STARTED or (excess <= 0 and time.time() - used < _KEPT_SECONDS):
            break
        with suppress(OSError):
            path.unlink()
        excess -= size


def _limit_in_bytes() -> float:
    try:
        return float(os.environ.get("BENCH_CACHE_GB", _DEFAULT_LIMIT_GB)) * 1e9
    except ValueError as error:
        raise UserError("BENCH_CACHE_GB must be a number of gigabytes, such as 20.") from error
