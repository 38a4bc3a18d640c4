"""The scorer, inside the loop."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from bench.core.dataset import Sample
from bench.core.model import ModelSpec
from bench.core.predictions import Detections, Prediction, Predictions
from bench.core.protocol import Protocol
from bench.scoring.scorer import validation_scores


class ScorerMetric(Metric):
    """Its state is a table that torchmetrics joins across processes. A sample that two of them took counts once."""

    full_state_update = False
    predictions: Predictions | None = None  # that it last scored
    rows: list[torch.Tensor]  # of every image in turn: one for each box, or one of probabilities
    images: list[torch.Tensor]  # each image's position among the samples, and its number of rows

    def __init__(self, samples: Sequence[Sample], spec: ModelSpec, protocol: Protocol, ranked_by: str) -> None:
        super().__init__()
        self.samples, self.spec, self.protocol, self.ranked_by = samples, spec, protocol, ranked_by
        self._positions = {sample.id: at for at, sample in enumerate(samples)}
        self.add_state("rows", [], dist_reduce_fx="cat")
        self.add_state("images", [], dist_reduce_fx="cat")

    def update(self, predictions: Mapping[str, Prediction]) -> None:
        for name, found in predictions.items():
            rows = np.column_stack(found[:3]) if isinstance(found, Detections) else found[None]
            self.rows.append(torch.tensor(rows, dtype=torch.float32, device=self.device))
            self.images.append(torch.tensor([[self._positions[name], len(rows)]], device=self.device))

    def compute(self) -> dict[str, float]:
        positions, lengths = dim_zero_cat(self.images).cpu().numpy().T
        tables = np.split(dim_zero_cat(self.rows).cpu().numpy(), lengths.cumsum()[:-1])
        found = {self.samples[at].id: self._prediction(table) for at, table in zip(positions, tables, strict=True)}
        self.predictions = Predictions(self.spec.task, self.spec.classes, found).rounded()
        return validation_scores(self.samples, self.predictions, self.protocol, self.ranked_by)

    def _prediction(self, table: np.ndarray) -> Prediction:
        return Detections.of(table[:, :4], table[:, 4], table[:, 5]) if self.spec.task == "detection" else table[0]
