"""Training as a function: from settings and a dataset to a finished run."""

import shutil
from dataclasses import replace
from typing import Any

import numpy as np

from bench.core.dataset import SPLITS, Dataset
from bench.core.errors import counted, say, some
from bench.core.files import replacing, to_plain, write_json
from bench.core.memory import keep_freed_memory
from bench.core.model import ModelSpec
from bench.core.names import flatten
from bench.core.predictions import Predictions
from bench.data.copies import Seen, Signatures, marked_as_leaked
from bench.data.splits import renamed_split
from bench.imaging.batching import Preprocessor
from bench.inference.engines.devices import describe_device
from bench.inference.loading import Loader
from bench.inference.pipelines.base import Pipeline
from bench.report.gallery import Captioned, example_pictures
from bench.runs.folder import RunFolder
from bench.runs.record import Training
from bench.scoring.error_rates import as_counted
from bench.scoring.metrics import Metrics
from bench.scoring.scorer import Evaluation, evaluate, validation_scores
from bench.training.core_sharing import restoring_threads
from bench.training.fine_tuning import in_parents_order, kept_spec, made_gentle, parent_network
from bench.training.hardware import device_of
from bench.training.loop import Fitted, fit
from bench.training.optimise import optimiser_of
from bench.training.preparation import check_task, check_trainable, choose_geometry, make_model
from bench.training.settings import TrainSettings
from bench.training.tracking import tracking
from bench.workflows.calibrate import as_calibrated, calibrated
from bench.workflows.deploy import make_deployable
from bench.workflows.further_data import with_further_training
from bench.workflows.identity import training_identity
from bench.workflows.publish import Origin, publish, write_errors
from zoo.base import Classifier, FittedClassifier, Model

_EXPLAINED_PER_CLASS = 3
_THOROUGH_STEPS = 1500


def train(
    settings: TrainSettings, dataset: Dataset, command: str = "", out_of_fold: Predictions | None = None
) -> Metrics:
    """Trains, tests and reports into `settings.out`. It resumes an unfinished run there, and keeps a finished one.

    Given `out_of_fold` predictions of the validation images, it trains on those images, and chooses the threshold on
    those predictions.
    """
    check_task(settings, dataset.task)
    run = RunFolder(settings.out)
    with run.claim(training_identity(settings, dataset), settings):
        if run.finished:
            say(f"{run.path} is already finished; nothing was changed.")
            return run.read_metrics()
        with restoring_threads(), tracking(settings, run) as logger:
            dataset = in_parents_order(with_inherited_leaks(dataset, settings), settings)
            evaluation = _train(made_gentle(settings, dataset), dataset, run, command, logger, out_of_fold)
            if logger:
                _log_results(logger, evaluation)
        return evaluation.metrics


def with_inherited_leaks(dataset: Dataset, settings: TrainSettings) -> Dataset:
    """Marks the images that the run which it starts from has seen."""
    parent = settings.parent_run()
    if not parent:
        return dataset
    seen = parent.read_seen()
    tested, validated = (Signatures(dataset.split(name)).known_to(seen) for name in ("test", "val"))
    if tested:
        dataset = marked_as_leaked(dataset, tested).noting(
            f"Leak: the run that it starts from has learnt from {counted(len(tested), 'test image')}: {some(tested)}."
        )
    if 2 * len(validated) > len({sample.image_id for sample in dataset.split("val")}):
        return dataset.noting("The run that it starts from was trained or validated on most validation images.")
    return marked_as_leaked(dataset, validated)


def _train(
    settings: TrainSettings,
    dataset: Dataset,
    run: RunFolder,
    command: str,
    logger: Any,
    out_of_fold: Predictions | None,
) -> Evaluation:
    keep_freed_memory()
    learnt = renamed_split(dataset, "val", "train") if out_of_fold else dataset
    device = device_of(settings.trainer)
    learnt = with_further_training(learnt, settings)
    notes = check_trainable(learnt, ("train", "test") if out_of_fold else SPLITS)
    geometry = choose_geometry(settings, learnt)
    dataset = replace(dataset, notes=learnt.notes).noting(*notes, *geometry.notes)
    _announce_data(learnt, dataset.notes)
    model, spec = make_model(settings, learnt, geometry)
    say(
        f"{spec.name} at {spec.preprocessing.image_size} px on {describe_device(device)}. "
        f"Pretrained on: {spec.pretraining}."
    )
    if settings.trainer.gentle:
        say(f"Fine-tuning gently, at trainer.lr={settings.trainer.lr:g}. trainer.gentle=null trains as usual.")
    elif device == "cuda" and not settings.trainer.max_epochs and settings.trainer.steps < _THOROUGH_STEPS:
        say("This recipe is short, to suit a CPU. With this GPU, experiment=thorough trains for the best score.")
    say(f"{'Resuming' if run.last_checkpoint.exists() else 'Writing to'} out={run.path}")
    if spec.kind != "own_scale":  # an unreadable image is named now, not after the training
        Preprocessor(spec.preprocessing, spec.task).cache.fill(sample.image for sample in dataset.samples)

    to_beat = _parents_score(spec, learnt, settings)
    fitted, best = fit(model, spec, learnt, settings, run, logger), run.best_checkpoint
    if to_beat > fitted.history.best_score and (parent := parent_network(settings, dataset)):
        best, fitted.history.best_epoch, fitted.history.best_predictions = parent.weights, 0, None
        dataset = dataset.noting("On validation no epoch matched the run that it starts from, so it keeps its weights.")
    with replacing(run.weights) as partial:
        shutil.copyfile(best, partial)
    write_json(run.spec, spec)
    loader = Loader(trust=True, device=device, keeps_features=True)
    pipeline = loader.load(run)
    validated = out_of_fold or _validation_predictions(pipeline, dataset, fitted)
    spec = calibrated(spec, dataset.validation(), validated, settings.ranking_metric(dataset.task))
    if spec.calibration:  # the test is then that of the stored run, to the last digit
        write_json(run.spec, spec)
        pipeline = loader.load(run)
    predictions = {"val": as_calibrated(validated, spec), "test": pipeline.predict(dataset.split("test"))}
    evaluation = evaluate(dataset, predictions, settings.protocol, source="out-of-fold" if out_of_fold else None)
    spec = spec.with_thresholds(evaluation.metrics.tested.thresholds)
    write_json(run.spec, spec)
    if settings.deployable:
        evaluation = evaluation.noting(*make_deployable(run, spec, learnt, predictions["val"]))
    write_errors(run, dataset.validation(), as_counted(predictions["val"], spec), dataset.classes)
    run.write_seen(_seen(learnt, settings))
    training = _training_record(settings, dataset, spec, model, fitted, command)
    origin = Origin(command, settings, settings.protocol, training)
    galleries, history = _segmentations(model, spec, dataset), fitted.history.rows
    publish(run, origin, dataset, predictions, evaluation, history, galleries, explain=pipeline.heat_map)
    return evaluation


def _parents_score(spec: ModelSpec, dataset: Dataset, settings: TrainSettings) -> float:
    """On validation, where the model is still its parent to the last weight; else −1."""
    parent = parent_network(settings, dataset)
    kept = kept_spec(settings, dataset)
    samples = dataset.validation()
    if not (parent and kept and samples and to_plain(kept.arguments) == to_plain(spec.arguments)):
        return -1
    found = Loader(trust=True, device=device_of(settings.trainer), keeps_features=True).load(parent).predict(samples)
    metric = settings.ranking_metric(spec.task)
    return round(validation_scores(samples, found, settings.protocol, metric)[metric], 3)


def _validation_predictions(pipeline: Pipeline, dataset: Dataset, fitted: Fitted) -> Predictions:
    """The loop has made those of the best epoch already, but for the copies that it leaves out."""
    validated = fitted.history.best_predictions or pipeline.predict(dataset.validation())
    copies = pipeline.predict([sample for sample in dataset.split("val") if sample.leaked])
    return Predictions.joined([validated, copies]).only(sample.id for sample in dataset.split("val"))


def _announce_data(dataset: Dataset, notes: tuple[str, ...]) -> None:
    counts = ", ".join(f"{len(dataset.split(name)):,} {name}" for name in SPLITS)
    name = f"{dataset.name} (synthetic)" if dataset.synthetic else dataset.name
    say(f"{name}: {counts} images; {', '.join(dataset.classes)}.")
    for note in notes:
        say(f"Note: {note}")


def _seen(dataset: Dataset, settings: TrainSettings) -> Seen:
    seen = Signatures([*dataset.split("train"), *dataset.validation()]).as_seen()
    parent = settings.parent_run()
    return seen.joined(parent.read_seen()) if parent else seen


def _training_record(
    settings: TrainSettings, dataset: Dataset, spec: ModelSpec, model: Model, fitted: Fitted, command: str
) -> Training:
    return Training(
        model=spec.name,
        dataset=dataset.name,
        also=settings.train_also.name if settings.train_also else None,
        command=command,
        seed=settings.seed,
        pretraining=spec.pretraining,
        image_size=spec.preprocessing.image_size,
        augment=settings.augment.name,
        parameters=model.size(),
        epochs=len(fitted.history.rows),
        best_epoch=fitted.history.best_epoch,
        steps=fitted.steps,
        seconds=fitted.history.seconds,
        hardware=describe_device(device_of(settings.trainer)),
        settings=settings.recipe() | {"batch_size": fitted.batch_size},
        precision=fitted.precision,
        optimiser=None if isinstance(model, FittedClassifier) else optimiser_of(settings.trainer, spec.pretraining),
        citations=list(dict.fromkeys(text for part in model.modules() for text in getattr(part, "citations", ()))),
    )


def _log_results(logger: Any, evaluation: Evaluation) -> None:
    scores = flatten({"test": evaluation.metrics.tested.as_stored()})
    logger.experiment.summary.update({key: value for key, value in scores.items() if np.isscalar(value)})
    pictures, captions = zip(*example_pictures(evaluation.records["test"]), strict=True)
    logger.log_image("examples", list(pictures), caption=list(captions))


def _segmentations(model: Model, spec: ModelSpec, dataset: Dataset) -> dict[str, list[Captioned]]:
    if not isinstance(model, Classifier):
        return {}
    preprocessor, pictures = Preprocessor(spec.preprocessing, spec.task), []
    for label, name in enumerate(dataset.classes):
        for sample in [sample for sample in dataset.split("test") if sample.label == label][:_EXPLAINED_PER_CLASS]:
            pixels = model.explain(preprocessor.of_file(sample.image).pixels)
            if pixels is not None:
                pictures.append((pixels, f"{name}: {sample.id}"))
    return {"Segmentations: nucleus in yellow, cell in cyan": pictures} if pictures else {}
