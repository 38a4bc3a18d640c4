"""MIDOG's rule: each labelled cell, in file order, takes its nearest unused prediction within a radius."""

from collections import defaultdict
from collections.abc import Sequence
from copy import copy

import msgspec
import numpy as np

from bench.core.dataset import Sample
from bench.core.geometry import centres
from bench.core.predictions import Detections
from bench.core.protocol import Protocol
from bench.scoring.detection import DetectionRecords
from bench.scoring.matching import Pairs, centres_inside, claim
from bench.scoring.metrics import Froc, SplitScores
from bench.scoring.ratios import ratio, stored

FROC_POINTS = (0.5, 1, 2, 4, 8, 16, 32)  # false alarms per mm²


class CentreRecords(DetectionRecords):
    """Precision, recall and F1 go by the centres. AP stays COCO's."""

    def __init__(
        self, samples: Sequence[Sample], predicted: Sequence[Detections], classes: Sequence[str], protocol: Protocol
    ) -> None:
        super().__init__(samples, predicted, classes, protocol)
        self._by_iou = copy(self)  # with the gains that IoU gives
        self._near = self._near_pairs()
        self.gain, self.ignored = self._gains(), np.zeros(len(self.gain), bool)

    def details(self) -> SplitScores:
        self._by_iou.thresholds, first = self.thresholds, self.samples[0]
        by_iou, (false_alarms, sensitivity) = self._by_iou.scores(), self.froc()
        reached = [stored(sensitivity[false_alarms <= point].max(initial=0)) for point in FROC_POINTS]
        details = super().details()
        values = details.values | {"hit_radius": round((first.radius or 0) * (first.image.mpp or 0), 6)}
        values |= {f"iou_{name}": by_iou[name] for name in ("precision", "recall", "f1")}
        return msgspec.structs.replace(details, values=values, froc=Froc(list(FROC_POINTS), reached))

    def froc(self) -> tuple[np.ndarray, np.ndarray]:
        """False alarms per mm², and sensitivity, as the threshold falls."""
        _, hits, found, cells = self.running_counts()
        area = sum(sample.size[0] * sample.size[1] * (sample.image.mpp or 0) ** 2 for sample in self.samples) / 1e6
        return (found - hits) / area, ratio(hits, np.array(cells))

    def _near_pairs(self) -> Pairs:
        """Of one class, by cell and then by distance, which stands in the place of IoU."""
        matches = self.matches
        points = centres(matches.found.xyxy)
        radius = np.array([sample.radius for sample in self.samples], float)[matches.found_image, None]
        reach = np.hstack([points - radius, points + radius])
        chunks = centres_inside(reach, matches.found_image, matches.cells.xyxy, matches.cell_image)
        detection, cell = (np.concatenate(column) for column in zip(*chunks, strict=True))
        distance = np.linalg.norm(points[detection] - centres(matches.cells.xyxy[cell]), axis=1)
        alike = matches.found.classes[detection] == matches.cells.classes[cell]
        pairs = Pairs(detection, cell, distance).where(alike & (distance <= radius[detection, 0]))
        return pairs.where(np.lexsort((pairs.detection, pairs.iou, pairs.cell)))

    def _gains(self) -> np.ndarray:
        """The rule ignores scores, so it is run again as each detection joins: a newcomer may displace another.

        A cell that shares no detection with a neighbour simply gains its best-scored one.
        """
        pairs, gain = self._near, np.zeros(len(self.matches.found_image), np.int64)
        shared = np.bincount(pairs.detection, minlength=len(gain))[pairs.detection] > 1
        contested = np.isin(pairs.cell, pairs.cell[shared])
        alone = pairs.where(~contested)
        if len(alone.cell):
            gain[np.minimum.reduceat(alone.detection, np.flatnonzero(np.diff(alone.cell, prepend=-1)))] = 1
        for cluster in _clusters(pairs.where(contested)):
            before = 0
            for detection in np.unique(cluster.detection):
                hits = len(_taken(cluster.where(cluster.detection <= detection)))
                gain[detection], before = hits - before, hits
        return gain

    def _assign(self, kept: np.ndarray) -> np.ndarray:
        pairs, cell = self._near.where(kept[self._near.detection]), np.full(len(kept), -1)
        taken = claim(Pairs(pairs.cell, pairs.detection, pairs.iou), len(self.matches.cells), len(kept))
        cell[taken[taken >= 0]] = np.flatnonzero(taken >= 0)
        return cell


def _taken(pairs: Pairs) -> set[int]:
    served, taken = set(), set()
    for cell, detection in zip(pairs.cell.tolist(), pairs.detection.tolist(), strict=True):
        if cell not in served and detection not in taken:
            served.add(cell)
            taken.add(detection)
    return taken


def _clusters(pairs: Pairs) -> list[Pairs]:
    """The pairs of cells that detections link to each other."""
    if not len(pairs.cell):
        return []
    from scipy.sparse import coo_array, csgraph

    offset = pairs.cell.max() + 1
    nodes = offset + pairs.detection.max() + 1
    links = coo_array((np.ones(len(pairs.cell)), (pairs.cell, offset + pairs.detection)), shape=(nodes, nodes))
    members = defaultdict(list)
    for at, cluster in enumerate(csgraph.connected_components(links, directed=False)[1][pairs.cell].tolist()):
        members[cluster].append(at)
    return [pairs.where(np.array(rows)) for rows in members.values()]
