"""`export features=true`: what a classifier's backbone makes of each image, for use elsewhere."""

from pathlib import Path

import numpy as np

from bench.core.dataset import Dataset
from bench.core.errors import UserError
from bench.inference.loading import Loader
from bench.inference.pipelines.whole_image import WholeImage
from bench.runs.folder import RunFolder
from bench.runs.results_folder import ResultsFolder

_FILE = "features.npz"


def export_features(run: RunFolder, dataset: Dataset, out: Path, trust: bool) -> str:
    """Returns a line on the file."""
    results = ResultsFolder(out, "export", [_FILE])
    pipeline = Loader(trust, keeps_features=True).load(run)
    if not isinstance(pipeline, WholeImage) or pipeline.spec.task != "classification":
        raise UserError(f"{run.path}: is not one classifier, so it has no features. Give a classifier's run.")
    if dataset.task != "classification":
        raise UserError(f"{dataset.name} has boxes. For the features of its cells, add dataset.crops=true.")
    samples = dataset.samples
    with results.writing([run.digest(), dataset.fingerprints(), dataset.name]) as folder:
        features = pipeline.features_of(samples)
        np.savez(
            folder / _FILE,
            features=features,
            ids=[sample.id for sample in samples],
            labels=[dataset.classes[sample.label] for sample in samples],
            splits=[sample.split or "" for sample in samples],
            groups=[sample.group or "" for sample in samples],
            domains=[sample.domain or "" for sample in samples],
        )
    return f"{out / _FILE}: {features.shape[1]:,} features of each of {len(samples):,} images."
