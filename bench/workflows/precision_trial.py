"""The test that lets a run predict in bfloat16 by default. docs/predicting.md states it."""

from collections.abc import Sequence

import numpy as np

from bench.core.dataset import Sample
from bench.core.files import write_json
from bench.core.model import ModelSpec
from bench.core.parallel import evenly, in_threads, thread_count
from bench.core.predictions import Detections, Predictions
from bench.core.protocol import Protocol
from bench.inference.engines.openvino_backend import OpenVinoBackend, has_bf16, source_digest
from bench.inference.loading import predictor_of
from bench.inference.precision import PrecisionTrial
from bench.runs.folder import RunFolder
from bench.scoring.matching import counted_cells
from bench.scoring.scorer import validation_scores

_MOST_IMAGES, _LEAST_CELLS = 200, 50
_MOST_LOSS = 0.005  # of any threshold-free score
_MOST_MISCOUNT = 0.01  # of any class's count; one cell is always allowed


def try_bf16(run: RunFolder, spec: ModelSpec, validation: Sequence[Sample], exact: Predictions) -> None:
    """`exact` are the predictions in 32 bits. A CPU with no bfloat16 cannot tell, and stores nothing."""
    digest, samples = source_digest(spec, run.weights), evenly(validation, _MOST_IMAGES)
    backend = OpenVinoBackend.of_file(run.graph, digest, thread_count(), bf16=True) if has_bf16() else None
    if not backend or sum(len(sample.class_indices) for sample in samples) < _LEAST_CELLS:
        return
    predictor = predictor_of(spec, backend)
    parts = in_threads(predictor.predict_batch, [[sample] for sample in samples])
    quick = Predictions(spec.task, spec.classes, {name: found for part in parts for name, found in part.items()})
    exact, quick = exact.only(quick.images), quick.decided(spec.decision_weights)
    scores, quick_scores = (validation_scores(samples, found, Protocol()) for found in (exact, quick))
    counts, quick_counts = (_counts(spec, found) for found in (exact, quick))
    keeps_scores = all(scores[name] - quick_scores[name] <= _MOST_LOSS + 1e-9 for name in scores)
    keeps_counts = bool((np.abs(counts - quick_counts) <= np.maximum(1, _MOST_MISCOUNT * counts)).all())
    trial = PrecisionTrial(
        graph=digest,
        images=len(samples),
        scores={name: (scores[name], quick_scores[name]) for name in scores},
        counts={name: (int(counts[at]), int(quick_counts[at])) for at, name in enumerate(spec.classes)},
        passed=keeps_scores and keeps_counts,
    )
    write_json(run.precision_trial, trial)


def _counts(spec: ModelSpec, predictions: Predictions) -> np.ndarray:
    thresholds = spec.thresholds().of(spec.classes)
    labels = [
        counted_cells(found, thresholds).classes if isinstance(found, Detections) else [predictions.call(name)]
        for name, found in predictions.images.items()
    ]
    return np.bincount(np.concatenate(labels), minlength=len(spec.classes))
