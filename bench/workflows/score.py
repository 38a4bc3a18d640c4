"""`score`: any tool's predictions through the one scorer."""

from pathlib import Path
from typing import Literal

from bench.core.dataset import Dataset
from bench.core.errors import UserError
from bench.core.files import write_json
from bench.core.memory import keep_freed_memory
from bench.core.predictions import Fraction
from bench.core.protocol import Protocol
from bench.data.class_map import join_datasets
from bench.data.prediction_files import BoxFormat, Conventions, ImageIds
from bench.data.readers.coco import read_truth
from bench.data.settings import DataRoot, DatasetSettings
from bench.runs.results_folder import ResultsFolder
from bench.scoring.caveats import outside_notes
from bench.scoring.metrics import Metrics
from bench.scoring.scorer import evaluate
from bench.workflows.outside_predictions import are_midog_points, read_outside_predictions


class ScoreSettings(DataRoot, frozen=True, kw_only=True, forbid_unknown_fields=True):
    predictions: str
    val_predictions: str | None
    truth: str | None
    val_truth: str | None
    dataset: DatasetSettings | None = None
    split: Literal["val", "test", "all"]
    first_class_id: Literal[0, 1] | None
    image_ids: ImageIds | None
    box_format: BoxFormat | None
    threshold: Fraction | None
    protocol: Protocol
    out: str


def score(settings: ScoreSettings) -> Metrics:
    keep_freed_memory()
    out, labels = scores_folder(settings.out), _labels(settings)
    conventions = Conventions(settings.first_class_id, settings.image_ids, settings.box_format)
    files = {"val": settings.val_predictions, "test": settings.predictions}
    predictions = {
        split: read_outside_predictions(file, labels[split], split, conventions)
        for split, file in files.items()
        if file
    }
    dataset = join_datasets(labels["test"], labels["val"]) if settings.val_truth else labels["test"]
    # The challenge counts every point that is named a mitosis.
    is_decided = settings.threshold is None and not settings.val_predictions and are_midog_points(settings.predictions)
    evaluation = evaluate(dataset, predictions, settings.protocol, 0.0 if is_decided else settings.threshold)
    metrics = evaluation.metrics.noting(*outside_notes(evaluation.records["test"]))
    write_scores(out, metrics)
    return metrics


def scores_folder(out: str) -> ResultsFolder:
    return ResultsFolder(out, "score", ["metrics.json"])


def write_scores(out: ResultsFolder, metrics: Metrics) -> None:
    stored = metrics.as_stored()
    with out.writing(stored) as folder:
        write_json(folder / "metrics.json", stored)


def _labels(settings: ScoreSettings) -> dict[str, Dataset]:
    """The dataset in which each split's predictions are looked up."""
    if settings.dataset and not (settings.truth or settings.val_truth):
        dataset = _dataset(settings, settings.dataset)
        return {"test": dataset, "val": dataset}
    if settings.dataset or not settings.truth:
        raise UserError("`score` needs the labels from one of truth=<COCO file> and dataset=<name>.")
    if bool(settings.val_predictions) != bool(settings.val_truth):
        raise UserError("To choose the threshold on validation, give both val_predictions= and val_truth=.")
    files = {"test": settings.truth, "val": settings.val_truth}
    return {split: read_truth(Path(file).expanduser(), split) for split, file in files.items() if file}


def _dataset(settings: ScoreSettings, options: DatasetSettings) -> Dataset:
    from bench.data.loading import only_tested, read_dataset, split_dataset  # they bring the image libraries

    if settings.split != "test" and settings.val_predictions:
        raise UserError(
            f"val_predictions is for split=test. With split={settings.split}, give threshold= in its place."
        )
    dataset = read_dataset(settings.source(options))
    if settings.val_predictions:  # copies must not choose the threshold, but only the images can show them
        return split_dataset(dataset, options, all(sample.image.path.exists() for sample in dataset.samples))
    if settings.split == "val":
        dataset = split_dataset(dataset, options).noting("These are validation scores, though they stand under `test`.")
        return only_tested(dataset.with_samples(dataset.split("val")), options, whole=True)
    return only_tested(dataset, options, whole=settings.split == "all")
