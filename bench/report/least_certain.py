"""The cells that `predict`'s page shows: a fixed number, however many photos pass."""

import heapq
from collections import defaultdict
from collections.abc import Collection
from itertools import count
from typing import NamedTuple

import numpy as np

from bench.clinical.counts import Cell, PhotoResult
from bench.core.geometry import squares_around
from bench.core.roles import Roles
from bench.imaging.photo import Photo
from bench.report.document import Captioned
from bench.report.wording import shortened

Shown = tuple[Cell, np.ndarray]

_THUMBNAIL = 88
_MOST_CELLS, _MOST_PER_PATIENT = 2400, 500


class _Kept(NamedTuple):
    """A heap of these has the most certain cell on top."""

    doubt: float
    order: int
    pixels: np.ndarray
    caption: str
    photo: str


class LeastCertain:
    """Each class of each patient has the same room, so that a common class doesn't crowd out a rare one."""

    def __init__(self, roles: Roles, patients: int) -> None:
        self.classes = sorted(roles.counted, key=lambda name: name not in roles.plasma)
        self._room = min(_MOST_PER_PATIENT, _MOST_CELLS // patients) // len(self.classes)
        self._heaps: dict[tuple[str | None, str], list[_Kept]] = defaultdict(list)
        self._order = count(0, -1)

    def pictures(self, photo: Photo, result: PhotoResult) -> list[Shown]:
        """Only of cells that may still get a place."""
        if result.patient is None or not self._room:
            return []
        cells = [cell for cell in result.cells if cell.label in self.classes and self._has_place(result.patient, cell)]
        boxes = np.reshape([cell.box or (0, 0, *photo.size) for cell in cells], (-1, 4))
        return list(zip(cells, photo.previews(squares_around(boxes, photo.size, 0.2), _THUMBNAIL), strict=True))

    def add(self, result: PhotoResult, shown: list[Shown]) -> None:
        folder, slash, rest = result.name.partition("/")  # the patient's whole name stands above the gallery
        name = f"{shortened(folder, 14)}/{rest}" if slash else result.name
        for cell, pixels in shown:
            place = f"\nx {sum(cell.box[::2]) / 2:.0f}, y {sum(cell.box[1::2]) / 2:.0f}" if cell.box else ""
            heap, caption = self._heaps[result.patient, cell.label], f"{cell.score:.2f}\n{name}{place}"
            heapq.heappush(heap, _Kept(-cell.score, next(self._order), np.array(pixels), caption, result.name))
            if len(heap) > self._room:
                heapq.heappop(heap)

    def of(self, patient: str, name: str, but_photos: Collection[str]) -> list[Captioned]:
        """Least certain first."""
        kept = sorted(self._heaps[patient, name], reverse=True)
        return [(cell.pixels, cell.caption) for cell in kept if cell.photo not in but_photos]

    def _has_place(self, patient: str, cell: Cell) -> bool:
        heap = self._heaps.get((patient, cell.label), [])
        return len(heap) < self._room or cell.score < -heap[0].doubt
