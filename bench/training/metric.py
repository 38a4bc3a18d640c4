"""The scorer, inside the loop."""

from collections.abc import Mapping, Sequence

import msgspec
import torch.distributed as distributed
from torchmetrics import Metric

from bench.core.dataset import Sample
from bench.core.model import ModelSpec
from bench.core.predictions import Prediction, Predictions
from bench.core.protocol import Protocol
from bench.scoring.scorer import collect


class ScorerMetric(Metric):
    """Gathers predictions by id, so that a sample which pads another process's share still counts once."""

    full_state_update = False

    def __init__(self, samples: Sequence[Sample], spec: ModelSpec, protocol: Protocol) -> None:
        super().__init__(sync_on_compute=False, compute_with_cache=False)
        self.samples, self.spec, self.protocol = samples, spec, msgspec.structs.replace(protocol, resamples=0)
        self.found: dict[str, Prediction] = {}

    def update(self, predictions: Mapping[str, Prediction]) -> None:
        self.found.update(predictions)

    def compute(self) -> dict[str, float]:
        shares = [self.found]
        if distributed.is_available() and distributed.is_initialized():
            shares *= distributed.get_world_size()
            distributed.all_gather_object(shares, self.found)
        found = {name: each for share in shares for name, each in share.items()}
        predictions = Predictions(self.spec.task, self.spec.classes, found)
        records = collect(self.samples, self.spec.classes, predictions, self.protocol)
        scores = records.scores()
        return {name: scores[name] or 0.0 for name in records.threshold_free}

    def reset(self) -> None:
        super().reset()
        self.found = {}
