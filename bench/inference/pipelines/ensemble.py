"""Several runs that vote: classifiers by the mean of their probabilities, detectors by fusing their boxes."""

from collections.abc import Sequence

import numpy as np

from bench.core.dataset import Sample
from bench.core.model import ModelSpec
from bench.core.names import positions_in
from bench.core.predictions import Detections, Prediction, Predictions, rounded
from bench.imaging.decode import Region
from bench.imaging.photo import Photo
from bench.inference.pipelines.base import Pipeline, SlidePart, Stage
from bench.scoring.matching import claim, overlapping_pairs


class Ensemble(Pipeline):
    def __init__(self, spec: ModelSpec, members: Sequence[Pipeline]) -> None:
        super().__init__(spec)
        self.members = members

    def stages(self) -> list[Stage]:
        return [stage for member in self.members for stage in member.stages()]

    def predict(self, samples: Sequence[Sample]) -> Predictions:
        return vote_on_all(self.spec, [member.predict(samples) for member in self.members])

    def find(self, photo: Photo, least_score: float = 0, part: SlidePart | None = None) -> Prediction:
        votes = [(member.spec.classes, member.find(photo, part=part)) for member in self.members]
        return vote(self.spec.classes, votes)

    def heat_map(self, sample: Sample, called: str, true: str) -> tuple[np.ndarray, np.ndarray] | None:
        """That of the first member which has one."""
        return next(filter(None, (member.heat_map(sample, called, true) for member in self.members)), None)

    def classify(self, photo: Photo, regions: Sequence[Region]) -> np.ndarray:
        votes = [(member.spec.classes, member.classify(photo, regions)) for member in self.members]
        return np.asarray(vote(self.spec.classes, votes))


def vote_on_all(spec: ModelSpec, members: Sequence[Predictions]) -> Predictions:
    images = {
        name: vote(spec.classes, [(member.classes, member.images[name]) for member in members])
        for name in members[0].images
    }
    return Predictions(spec.task, spec.classes, images).decided(spec.decision_weights)


def vote(classes: Sequence[str], votes: Sequence[tuple[Sequence[str], Prediction]]) -> Prediction:
    """Each vote comes with its member's classes, which may be in another order."""
    boxes = [
        Detections(found.xyxy, found.scores, positions_in(classes, names)[found.classes])
        for names, found in votes
        if isinstance(found, Detections)
    ]
    if boxes:
        return rounded(fuse(boxes))
    return rounded(np.mean([np.asarray(found)[..., positions_in(names, classes)] for names, found in votes], axis=0))


def fuse(members: Sequence[Detections]) -> Detections:
    """Weighted boxes fusion (Solovyev et al. 2021): a member that misses a cell gives it a score of 0."""
    fused = Detections.of()
    for found in members:
        found = found.where(np.argsort(-found.scores, kind="stable"))
        partner = _partners(found, fused)
        joining, joined = found.where(partner >= 0), partner[partner >= 0]
        share = (joining.scores / np.maximum(joining.scores + fused.scores[joined], 1e-12))[:, None]
        fused.xyxy[joined] += share * (joining.xyxy - fused.xyxy[joined])
        fused.scores[joined] += joining.scores
        fused = Detections.joined([fused, found.where(partner < 0)])
    return fused._replace(scores=fused.scores / len(members)).where(np.argsort(-fused.scores, kind="stable"))


def _partners(found: Detections, fused: Detections) -> np.ndarray:
    """For each new box, best first, the best-scored free box of its class that it overlaps by half; or −1."""
    pairs = overlapping_pairs(found.xyxy, np.zeros(len(found.scores)), fused.xyxy, np.zeros(len(fused.scores)))
    pairs = pairs.where(found.classes[pairs.detection] == fused.classes[pairs.cell])
    pairs = pairs.where(np.lexsort((-fused.scores[pairs.cell], pairs.detection)))
    return claim(pairs, len(found.scores), len(fused.scores))
