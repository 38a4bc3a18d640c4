"""Every image tested once, by a model that never saw its patient."""

from functools import cache
from typing import Any

from bench.core.dataset import Dataset, Sample
from bench.core.errors import say
from bench.core.files import digest_of, write_json
from bench.core.predictions import Predictions
from bench.data.copies import Signatures, with_leaks_marked
from bench.data.folds import make_folds
from bench.data.splits import apply_split, grouping_notes, load_splits, pooled
from bench.inference.loading import Loader
from bench.runs.folder import RunFolder
from bench.runs.specs import ensemble_spec
from bench.scoring.error_rates import as_counted
from bench.scoring.metrics import Metrics
from bench.scoring.scorer import evaluate_folds
from bench.training.settings import ModelSettings
from bench.workflows.combine import combined_training
from bench.workflows.identity import training_identity
from bench.workflows.publish import Origin, publish, write_errors
from bench.workflows.train_cascade import train_model


def cross_validate(model: ModelSettings, dataset: Dataset, command: str = "") -> Metrics:
    """Each fold is a run of its own in `out/fold-N`, so finished folds are kept and the others resume."""
    settings, copies = model.first, Signatures(dataset.samples).copies()
    assert settings.cv is not None
    folds = make_folds(dataset, settings.cv, settings.dataset.splits, [copy.ids for copy in copies])
    run = RunFolder(model.out)
    whole = apply_split(dataset, pooled(folds), settings.dataset.splits.split_file)
    with run.claim(training_identity(model, whole) | {"folds": digest_of(folds)}, model):
        if run.finished:
            return run.read_metrics()
        children, notes = run.folds(len(folds)), dict.fromkeys(dataset.notes)
        for number, (fold, child) in enumerate(zip(folds, children, strict=True), start=1):
            say(
                f"Fold {number} of {len(folds)}"
                + (f", which leaves out {_lab_of(fold.test, dataset)}" if settings.cv == "domain" else "")
            )
            part = apply_split(dataset, fold, run.split)
            part = with_leaks_marked(part.noting(*grouping_notes(part)), copies)
            notes |= dict.fromkeys(part.notes[len(dataset.notes) :])
            train_model(model.as_child(child.path), part, command)
        whole = whole.noting(
            f"Test pools the {len(folds)} folds; validation is their mean.", *list(notes)[len(dataset.notes) :]
        )
        return _pool(run, children, model, whole, command)


def _lab_of(ids: list[str], dataset: Dataset) -> str:
    return next(str(sample.domain) for sample in dataset.samples if sample.id == ids[0])


def _pool(run: RunFolder, children: list[RunFolder], model: ModelSettings, dataset: Dataset, command: str) -> Metrics:
    """The folder then predicts as the ensemble of its folds."""
    settings, folds = model.first, [load_splits(child.split)[0] for child in children]
    dataset = apply_split(dataset, pooled(folds), run.split)
    predictions = Predictions.joined([child.read_predictions()["test"] for child in children])
    per_fold = [(fold.test, child.read_metrics()) for fold, child in zip(folds, children, strict=True)]
    labs = [_lab_of(fold.test, dataset) for fold in folds] if settings.cv == "domain" else None
    evaluation = evaluate_folds(dataset, predictions, settings.protocol, per_fold, labs)
    write_json(run.spec, ensemble_spec({child.path.name: child.read_spec() for child in children}))
    counted = [as_counted(child.read_predictions()["test"], child.read_spec()) for child in children]
    unseen = [sample for sample in dataset.samples if not sample.leaked]
    write_errors(run, unseen, Predictions.joined(counted), dataset.classes)
    trainings = [child.read_record().training for child in children]
    training = combined_training(trainings, trainings[0].model, command, trainings[0].settings | {"cv": settings.cv})
    origin = Origin(command, settings, settings.protocol, training)
    tested_by = {name: child for fold, child in zip(folds, children, strict=True) for name in fold.test}
    load = cache(Loader(trust=True).load)

    def explain(sample: Sample, called: str, true: str) -> Any:
        return load(tested_by[sample.id]).heat_map(sample, called, true)

    publish(run, origin, dataset, {"test": predictions}, evaluation, folds=folds, explain=explain)
    return evaluation.metrics
