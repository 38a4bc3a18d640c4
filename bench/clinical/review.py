"""What a person has said of a model's cells, and which to show them next."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from bench.clinical.correction import Corrected, Evidence

NOT_A_CELL = "not a cell"


class ShownCell(msgspec.Struct, frozen=True, omit_defaults=True):
    label: str
    score: float | None  # None for one that the model missed
    box: tuple[float, float, float, float] | None = None
    predicted: str | None = None  # the model's own label, once a person has answered
    review: Literal["asked", "picked"] | None = None  # whether the page or the person chose it


class ReviewedPhoto(NamedTuple):
    cells: Sequence[ShownCell]
    is_checked: bool  # a person has gone over all of it, for missed cells too


def _turn(cell: ShownCell) -> int:
    """As good as random, and the same in every process, since Python salts only the hashes of text."""
    return hash((cell.box, cell.score))


class Strata:
    def __init__(self, groups: Sequence[Sequence[str]], unsure_below: Mapping[str, float]) -> None:
        self.group_of = {name: at for at, names in enumerate(groups) for name in names}
        self.groups, self.unsure_below = len(groups), unsure_below

    def of(self, cell: ShownCell) -> tuple[int, int] | None:
        """Where the model put it; None if in no group."""
        called = cell.predicted or cell.label
        if cell.score is None or called not in self.group_of:
            return None
        return self.group_of[called], int(cell.score >= self.unsure_below.get(called, 0))

    def evidence(self, counts: Mapping[str, int], photos: Sequence[ReviewedPhoto]) -> Evidence:
        """`counts` are of all cells as they are labelled now; the photos list some or all of them."""
        evidence, unlisted = Evidence.none(self.groups), np.zeros(self.groups + 1)
        passed = self._passed(photos)
        for name, count in counts.items():
            unlisted[self.group_of.get(name, -1)] += count
        for photo in photos:
            for cell in photo.cells:
                unlisted[self.group_of.get(cell.label, -1)] -= 1
                self._add(evidence, cell, photo.is_checked, passed)
        evidence.unreviewed[:, 1] += np.maximum(unlisted[:-1], 0)
        return evidence

    def _passed(self, photos: Sequence[ReviewedPhoto]) -> set[ShownCell]:
        """Picked cells whose turn has come. Without them, the sample would lack the mistakes that were mended first."""
        cells = [cell for photo in photos if not photo.is_checked for cell in photo.cells]
        if not any(cell.review == "picked" and self.of(cell) for cell in cells):
            return set()
        passed: set[ShownCell] = set()
        pending, ended = defaultdict(list), set()
        for cell in sorted(cells, key=_turn):
            stratum = self.of(cell)
            if not cell.review:
                ended.add(stratum)
            elif cell.review == "picked" and stratum not in ended:
                pending[stratum].append(cell)
            elif cell.review == "asked":
                passed.update(pending.pop(stratum, ()))
        return passed

    def _add(self, evidence: Evidence, cell: ShownCell, is_checked: bool, passed: set[ShownCell]) -> None:
        stratum, answer = self.of(cell), self.group_of.get(cell.label, self.groups)
        if stratum is None:
            if answer < self.groups:
                (evidence.checked_missed if is_checked else evidence.added)[answer] += 1
        elif is_checked or cell.review == "asked" or (cell.review and cell in passed):
            evidence.sampled[(*stratum, answer)] += 1
            if is_checked and answer < self.groups:
                evidence.checked_found[answer] += 1
        elif cell.review:
            evidence.picked[(*stratum, answer)] += 1
        else:
            evidence.unreviewed[stratum] += 1

    def order(self, photos: Sequence[ReviewedPhoto], estimate: Corrected | None) -> list[tuple[int, int]]:
        """The photo and position of each unreviewed cell, by what a look at it is worth.

        Within a stratum the order is as good as random, so that those which are looked at stand for the rest.
        """
        waiting = [
            (_turn(cell), stratum, number, at)
            for number, photo in enumerate(photos)
            for at, cell in enumerate(photo.cells)
            if not (photo.is_checked or cell.review) and (stratum := self.of(cell))
        ]
        waiting.sort()
        worth, by_stratum = np.zeros(len(waiting)), defaultdict(list)
        for at, (_, stratum, _, _) in enumerate(waiting):
            by_stratum[stratum].append(at)
        for stratum, members in by_stratum.items():
            first, trust = (estimate.worth[stratum], estimate.trust[stratum]) if estimate else (1 - stratum[1], 1)
            worth[members] = first * (trust / (trust + np.arange(len(members)))) ** 2  # each look tells less
        return [waiting[at][2:] for at in np.argsort(-worth, kind="stable").tolist()]
