"""Training a cascade: a detector, and then a classifier on what that detector gets wrong."""

import math
from collections.abc import Sequence
from dataclasses import replace

import msgspec
import numpy as np

from bench.core.dataset import SPLITS, Boxes, Dataset, Sample
from bench.core.errors import UserError, say
from bench.core.files import to_plain, write_json
from bench.core.geometry import box_iou
from bench.core.model import TwoStageArguments
from bench.core.predictions import Detections, Predictions
from bench.core.protocol import Protocol
from bench.data.crops import crops_of
from bench.inference.loading import Loader
from bench.inference.pipelines.two_stage import TwoStage
from bench.runs.folder import RunFolder
from bench.scoring.detection import DetectionRecords
from bench.scoring.error_rates import as_counted
from bench.scoring.metrics import Metrics, SplitScores
from bench.scoring.scorer import Evaluation, evaluate, validation_records
from bench.training.hardware import device_of
from bench.training.preparation import model_family
from bench.training.settings import CascadeModel, CascadeSettings, ModelSettings, TrainSettings
from bench.training.tile_loader import false_alarms
from bench.workflows.combine import combined_training
from bench.workflows.further_data import with_further_training
from bench.workflows.identity import training_identity
from bench.workflows.publish import Origin, publish, write_errors
from bench.workflows.train import train, with_inherited_leaks

_PROPOSAL_SHARES = (0.25, 0.5, 0.75, 1.0)  # of the detector's own threshold; validation picks among them
_MOST_PROPOSALS_PER_CELL = 30


def train_model(settings: ModelSettings, dataset: Dataset, command: str = "") -> Metrics:
    if isinstance(settings, TrainSettings):
        return train(settings, dataset, command)
    if model_family(settings.second).task != "classification":
        raise UserError(f"model.classifier={settings.model.classifier} is not a classifier. Try mobilenetv2.")
    run = RunFolder(settings.out)
    with run.claim(training_identity(settings, dataset), settings):
        return run.read_metrics() if run.finished else _train_cascade(settings, dataset, run, command)


def _train_cascade(settings: CascadeSettings, dataset: Dataset, run: RunFolder, command: str) -> Metrics:
    """Each stage is a run of its own, so a finished one is kept and the other resumes."""
    first, second = RunFolder(settings.first.out), RunFolder(settings.second.out)
    loader, protocol = Loader(trust=True, device=device_of(settings.first.trainer)), settings.first.protocol
    say("Stage 1 of 2: the detector")
    alone = train(settings.first, dataset, command)
    detector, on_train = loader.load(first), run.predictions("proposals-train")
    say("Stage 2 of 2: the classifier, on the detector's hits and false alarms")
    learnt = with_further_training(dataset, settings.first)
    if not on_train.exists():
        detector.predict(learnt.split("train")).save(on_train)
    proposals = first.read_predictions() | {"train": Predictions.load(on_train)}
    train(settings.second, _proposal_crops(learnt, proposals, settings.model), command)

    dataset = with_inherited_leaks(with_inherited_leaks(dataset, settings.first), settings.second)
    thresholds = _proposal_thresholds(
        float(detector.spec.thresholds().of(dataset.classes).min()), proposals["val"], dataset
    )

    def cascade_from(threshold: float) -> TwoStage:
        arguments = TwoStageArguments(threshold, settings.model.margin, settings.model.classifier_weight)
        parts = {"kind": "two_stage", "members": (first.path.name, second.path.name), "arguments": to_plain(arguments)}
        spec = msgspec.structs.replace(detector.spec, name=settings.model.name, family="", **parts)
        return TwoStage(spec, detector, loader.load(second))

    widest = cascade_from(thresholds[0]).examine_all(proposals["val"], dataset.split("val"))
    chosen = max(thresholds, key=lambda threshold: _best_f1(_proposed_from(widest, threshold), dataset, protocol))
    cascade = cascade_from(chosen)
    predictions = {"val": _proposed_from(widest, chosen)}
    predictions["test"] = cascade.examine_all(proposals["test"], dataset.split("test"))
    dataset = dataset.noting(f"The classifier sees proposals from {chosen:.3f}, so mAP covers only those.")
    evaluation = _beside(alone.tested, evaluate(dataset, predictions, protocol))
    write_json(run.spec, cascade.spec.with_thresholds(evaluation.metrics.tested.thresholds))
    write_errors(run, dataset.validation(), as_counted(predictions["val"], run.read_spec()), dataset.classes)
    stages = [stage.read_record().training for stage in (first, second)]
    name = f"{settings.model.name} of {stages[0].model} and {stages[1].model}"
    training = combined_training(stages, name, command, settings.recipe(), dataset=dataset.name)
    publish(run, Origin(command, settings.first, protocol, training), dataset, predictions, evaluation)
    return evaluation.metrics


def _beside(detector_alone: SplitScores, evaluation: Evaluation) -> Evaluation:
    stages = {"detector alone": detector_alone, "with the classifier": evaluation.metrics.tested}
    shown = ("precision", "recall", "f1", "threshold")
    rows = {name: {metric: scores[metric] for metric in shown} for name, scores in stages.items()}
    test = evaluation.metrics.tested.with_breakdown("stage", rows)
    return replace(evaluation, metrics=replace(evaluation.metrics, test=test))


def _proposal_crops(dataset: Dataset, proposals: dict[str, Predictions], model: CascadeModel) -> Dataset:
    """The classifier's classes are the detector's, and then the background."""
    crops = [crop for name in SPLITS for crop in _crops(dataset.split(name), proposals[name], model, name)]
    classes = (*dataset.classes, "background" if "background" not in dataset.classes else "no cell")
    return Dataset(f"{dataset.name}_proposals", "classification", classes, tuple(crops), dataset.synthetic)


def _crops(samples: Sequence[Sample], proposals: Predictions, model: CascadeModel, split: str) -> list[Sample]:
    """Every cell, and the best-scored false alarms. Training leaves out the very best: many are unlabelled cells."""
    wrong = false_alarms(proposals, samples)
    scores = Detections.joined(wrong).scores
    count = math.ceil(model.false_per_cell * sum(len(sample.boxes.cells) for sample in samples))
    ranked = np.argsort(-scores, kind="stable")[:count]
    if split == "train":
        if not len(ranked):
            raise UserError("The detector gives no false alarm to learn from. Use it alone, or train it for longer.")
        ranked = ranked[int(model.left_out * len(ranked)) :]
    is_used = np.split(np.isin(np.arange(len(scores)), ranked), np.cumsum([len(found.scores) for found in wrong]))
    crops: list[Sample] = []
    for at, sample in enumerate(samples):
        cells, background = sample.boxes.cells, wrong[at].xyxy[is_used[at]]
        xyxy = np.vstack([_as_proposed(cells, proposals.detections([sample.id])[0]), background])
        labels = [*cells.classes, *[len(proposals.classes)] * len(background)]
        crops += crops_of(sample, Boxes.of(xyxy, labels), model.margin)
    return crops


def _as_proposed(cells: Boxes, found: Detections) -> np.ndarray:
    """The detector's own box on each cell that it found; else the labels' exact framing would give the cells away."""
    xyxy = cells.xyxy.copy()
    for at in range(len(cells)):
        on_it = np.flatnonzero(box_iou(found.xyxy, cells.xyxy[at]) >= 0.5)
        if len(on_it):
            xyxy[at] = found.xyxy[on_it[found.scores[on_it].argmax()]]
    return xyxy


def _proposal_thresholds(detectors: float, validation: Predictions, dataset: Dataset) -> list[float]:
    """Rising. None lets so many through that the classifier would take longer than the detector."""
    samples = dataset.validation()
    scores = np.sort(Detections.joined(validation.detections([sample.id for sample in samples])).scores)[::-1]
    floor = scores[_MOST_PROPOSALS_PER_CELL * sum(len(sample.boxes) for sample in samples) :].max(initial=0)
    return sorted({round(min(detectors, max(share * detectors, float(floor))), 6) for share in _PROPOSAL_SHARES})


def _proposed_from(confirmed: Predictions, threshold: float) -> Predictions:
    images = zip(confirmed.images, confirmed.detections(list(confirmed.images)), strict=True)
    return replace(
        confirmed, images={name: found.where(np.asarray(found.stages)[:, 0] >= threshold) for name, found in images}
    )


def _best_f1(validation: Predictions, dataset: Dataset, protocol: Protocol) -> float:
    records = validation_records(dataset, validation, protocol)
    assert isinstance(records, DetectionRecords)
    return float(records.f1_curve()[1].max(initial=0))
