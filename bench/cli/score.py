"""`score`: any tool's predictions through the one scorer."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

from bench.cli.launch import Config, launch, settings_of
from bench.cli.terminal import show_scores
from bench.core.dataset import Dataset
from bench.core.errors import UserError
from bench.core.files import write_json
from bench.core.predictions import Fraction
from bench.core.protocol import Protocol
from bench.data.class_map import join_datasets
from bench.data.coco import read_truth
from bench.data.results import read_predictions
from bench.data.settings import DataRoot, DatasetSettings
from bench.runs.folder import RunFolder, free_folder
from bench.scoring.scorer import cut_notes, evaluate


class ScoreSettings(DataRoot, frozen=True, kw_only=True, forbid_unknown_fields=True):
    predictions: str
    val_predictions: str | None
    truth: str | None
    val_truth: str | None
    dataset: DatasetSettings | None = None
    split: Literal["val", "test", "all"]
    first_class_id: Literal[0, 1] | None
    threshold: Fraction | None
    protocol: Protocol
    out: str


def main(arguments: list[str]) -> None:
    launch("score", arguments, _job)


def _job(config: Config, command: str) -> None:
    settings = settings_of(config, ScoreSettings)
    out = RunFolder(free_folder(settings.out))
    files = {"val": settings.val_predictions, "test": settings.predictions}
    labels = _labels(settings)
    predictions = {
        split: read_predictions(Path(file).expanduser(), labels[split], split, settings.first_class_id)
        for split, file in files.items()
        if file
    }
    dataset = join_datasets(labels["test"], labels["val"]) if settings.val_truth else labels["test"]
    evaluation = evaluate(dataset, predictions, settings.protocol, settings.threshold)
    evaluation.metrics["notes"] += cut_notes(evaluation.records["test"])
    write_json(out.metrics, evaluation.metrics)
    show_scores(evaluation.metrics, Path(settings.predictions).name, f"Scores: {out.metrics}")


def _labels(settings: ScoreSettings) -> dict[str, Dataset]:
    """The dataset in which each split's predictions are looked up."""
    if bool(settings.truth or settings.val_truth) == bool(settings.dataset) or not (settings.truth or settings.dataset):
        raise UserError("`score` needs the labels from one of truth=<COCO file> and dataset=<name>.")
    if settings.truth:
        if bool(settings.val_predictions) != bool(settings.val_truth):
            raise UserError("To choose the threshold on validation, give both val_predictions= and val_truth=.")
        files = {"test": settings.truth, "val": settings.val_truth}
        return {split: read_truth(Path(file).expanduser(), split) for split, file in files.items() if file}
    from bench.data.loading import load_dataset, only_tested, read_dataset

    assert settings.dataset
    source = settings.source(settings.dataset)
    if settings.split != "test" and settings.val_predictions:
        raise UserError(
            f"val_predictions is for split=test. With split={settings.split}, give threshold= in its place."
        )
    if settings.val_predictions:
        dataset = load_dataset(source)
    elif settings.split == "val":
        dataset = load_dataset(source)
        notes = (*dataset.notes, "These are validation scores, though they stand under `test`.")
        dataset = only_tested(replace(dataset, samples=tuple(dataset.split("val")), notes=notes), source.dataset, True)
    else:
        dataset = only_tested(read_dataset(source), source.dataset, whole=settings.split == "all")
    return {"test": dataset, "val": dataset}
