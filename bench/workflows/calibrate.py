"""A classifier's calibration and decision rule, from its predictions of held-out images."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec
import numpy as np

from bench.core.dataset import Sample
from bench.core.model import ModelSpec
from bench.core.predictions import Predictions
from bench.scoring.calibration import choose_decision_weights, fit_calibration, usual_shares


def calibrated(spec: ModelSpec, samples: Sequence[Sample], raw: Predictions, metric: str) -> ModelSpec:
    """The samples have the model's classes, and `raw` is what it says of them with no calibration."""
    if spec.task != "classification":
        return spec
    probabilities = np.array([raw.images[sample.id] for sample in samples])
    labels = np.array([sample.label for sample in samples])
    shares = usual_shares(labels, len(spec.classes))
    calibration = fit_calibration(probabilities, labels, shares)
    weights = choose_decision_weights(samples, calibration.of(probabilities, np.array), shares, metric)
    return msgspec.structs.replace(spec, calibration=calibration, decision_weights=weights)


def as_calibrated(raw: Predictions, spec: ModelSpec) -> Predictions:
    if not spec.calibration:
        return raw
    images = {name: spec.calibration.of(row, np.array) for name, row in raw.images.items()}
    return replace(raw, images=images).rounded().decided(spec.decision_weights)
