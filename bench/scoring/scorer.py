"""From predictions and labels to the contents of `metrics.json`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import msgspec
import numpy as np

from bench.core.dataset import Dataset, Sample, Task
from bench.core.errors import UserError, counted, some
from bench.core.names import loose, positions_in
from bench.core.predictions import Predictions
from bench.core.protocol import Protocol, Thresholds
from bench.core.roles import Roles, StatedRoles
from bench.scoring.bootstrap import MIN_GROUPS, Resampled, Resampling
from bench.scoring.caveats import caveats, class_notes
from bench.scoring.centres import CentreRecords
from bench.scoring.classification import ClassificationRecords
from bench.scoring.detection import DetectionRecords
from bench.scoring.marrow import patient_scores
from bench.scoring.metrics import Breakdown, Metrics, SplitScores, ThresholdSource
from bench.scoring.ranking_metric import ranking_metric
from bench.scoring.ratios import mean_of_known

HEADLINE = {"detection": DetectionRecords.headline, "classification": ClassificationRecords.headline}
WITH_INTERVALS = HEADLINE | {"classification": (*ClassificationRecords.headline, "auroc")}
LAB_METRICS = ("lab_mean", "worst_lab")

Records = DetectionRecords | ClassificationRecords


@dataclass(frozen=True)
class Evaluation:
    records: dict[str, Records]  # by split
    metrics: Metrics

    def noting(self, *notes: str) -> Evaluation:
        return replace(self, metrics=self.metrics.noting(*notes))


def evaluate(
    dataset: Dataset,
    predictions: Mapping[str, Predictions],
    protocol: Protocol,
    threshold: float | Thresholds | list[Thresholds] | None = None,
    source: ThresholdSource | None = None,
) -> Evaluation:
    """Score each split that has predictions, at the given thresholds or else at those that validation chooses."""
    records = {
        name: collect(dataset.split(name), dataset.classes, found, protocol) for name, found in predictions.items()
    }
    if "val" in records and len(dataset.validation()) < len(dataset.split("val")):
        records["val"] = validation_records(dataset, predictions["val"], protocol)
    if threshold is None:
        validation = records.get("val")
        threshold = validation.best_thresholds() if isinstance(validation, DetectionRecords) else None
        source = "fixed" if threshold is None else source or "validation"
    threshold = Thresholds(threshold) if isinstance(threshold, int | float) else threshold
    for split_records in records.values():
        if isinstance(split_records, DetectionRecords) and threshold is not None:
            split_records.thresholds = threshold if isinstance(threshold, list) else [threshold]
    scores = {name: summarise(split_records, protocol, dataset.roles) for name, split_records in records.items()}
    notes = [*dataset.notes, *_copy_notes(dataset)]
    if "test" in scores:
        scores["test"] = _with_scores_without_copies(scores["test"], records["test"], predictions["test"], protocol)
        notes += class_notes(scores["test"])
    source = (source or "given") if dataset.task == "detection" else None
    metrics = Metrics(
        dataset.task, dataset.name, dataset.synthetic, scores.get("val"), scores.get("test"), source, notes
    )
    return Evaluation(records, metrics)


def evaluate_folds(
    dataset: Dataset,
    predictions: Predictions,
    protocol: Protocol,
    folds: Sequence[tuple[Sequence[str], Metrics]],
    labs: Sequence[str] | None = None,
) -> Evaluation:
    """Pool out-of-fold predictions. Each fold comes as its test ids and its own metrics, and keeps its threshold."""
    of_image = {name: metrics.tested.thresholds for ids, metrics in folds for name in ids}
    thresholds = [of_image[sample.id] or Thresholds(protocol.fixed_threshold) for sample in dataset.split("test")]
    evaluation = evaluate(dataset, {"test": predictions}, protocol, thresholds, "per fold")
    shown = [*WITH_INTERVALS[dataset.task], *(["threshold"] if dataset.task == "detection" else [])]
    per_fold: Breakdown = {
        f"{number}: {labs[number - 1]}" if labs else str(number): {"images": metrics.tested.images}
        | {name: metrics.tested[name] for name in shown}
        for number, (_, metrics) in enumerate(folds, start=1)
    }
    means = {name: mean_of_known([metrics.val[name] for _, metrics in folds if metrics.val]) for name in shown}
    test = evaluation.metrics.tested.with_breakdown("fold", per_fold)
    return replace(evaluation, metrics=replace(evaluation.metrics, val=SplitScores(values=means), test=test))


def collect(samples: Sequence[Sample], classes: Sequence[str], predictions: Predictions, protocol: Protocol) -> Records:
    """Join predictions to samples by id and to classes by name, and match them."""
    ids = [sample.id for sample in samples]
    if missing := [name for name in ids if name not in predictions.images]:
        raise UserError(f"The predictions lack {counted(len(missing), 'image')} of this split: {some(missing)}.")
    if extra := sorted(predictions.images.keys() - set(ids)):
        raise UserError(f"The predictions hold {counted(len(extra), 'image')} from outside this split: {some(extra)}.")
    by_spelling = {loose(name): name for name in classes}
    for name in predictions.classes:
        by_spelling.setdefault(loose(name), name)
    names = list(by_spelling.values())
    joined = positions_in(names, predictions.classes)
    if predictions.task == "detection":
        found = [image._replace(classes=joined[image.classes]) for image in predictions.detections(ids)]
        for at, sample in enumerate(samples):
            if sample.unlabelled:  # nobody knows whether those are right
                found[at] = found[at].where(~np.isin(found[at].classes, positions_in(names, sample.unlabelled)))
        kind = CentreRecords if samples and samples[0].radius else DetectionRecords
        return kind(samples, found, names, protocol)
    probabilities = np.array([predictions.images[name] for name in ids]) @ np.eye(len(names))[joined]
    called = joined[list(map(predictions.call, ids))] if predictions.calls else None
    return ClassificationRecords(samples, probabilities, names, called)


def validation_scores(
    samples: Sequence[Sample], predictions: Predictions, protocol: Protocol, *further: str
) -> dict[str, float]:
    """Those that need no threshold, and any further ones at their best. The samples have the predictions' classes."""
    records = collect(samples, predictions.classes, predictions, protocol)
    if "f1" in further and isinstance(records, DetectionRecords) and (best := records.best_thresholds()):
        records.thresholds = [best]
    scores = records.scores()
    return {name: scores[name] or 0.0 for name in (*records.threshold_free, *further)}


def validation_records(dataset: Dataset, predictions: Predictions, protocol: Protocol) -> Records:
    """Of the validation images that choices may rest on."""
    samples = dataset.validation()
    if not samples:
        raise UserError(f"Every validation image of {dataset.name} is a copy of a training or test image. Give others.")
    return collect(samples, dataset.classes, predictions.only(sample.id for sample in samples), protocol)


def summarise(records: Records, protocol: Protocol, roles: StatedRoles | None = None) -> SplitScores:
    samples = records.samples
    headline = records.scores()
    details = records.details()
    resampling = Resampling(samples, protocol.resamples)
    breakdowns = dict(details.breakdowns)
    intervals = None
    if resampling.possible:
        resampled, trials = records.weighted(resampling.weights, resampling.group), records.trials()
        intervals = {
            name: resampling.interval(headline[name], resampled.overall[name], trials[name]) for name in trials
        }
        by_class = class_intervals(records, breakdowns["class"], resampled, resampling)
        details = msgspec.structs.replace(details, class_intervals=by_class)
    elif resampling.group_count < MIN_GROUPS:
        breakdowns["group"] = _breakdown(records, [sample.group or sample.image_id for sample in samples])
    if isinstance(records, DetectionRecords) and (patients := patient_scores(records, Roles(records.classes, roles))):
        breakdowns["patient"] = patients
    if any(sample.domain for sample in samples):
        breakdowns["domain"] = _breakdown(records, [sample.domain or "unknown" for sample in samples])
        by_lab = [score for row in breakdowns["domain"].values() if (score := row[lab_metric(records)]) is not None]
        if len(by_lab) > 1:
            headline |= {"lab_mean": mean_of_known(by_lab), "worst_lab": min(by_lab)}
    return msgspec.structs.replace(
        details,
        values=headline | details.values,
        intervals=intervals,
        breakdowns=breakdowns,
        images=len(samples),
        groups=resampling.group_count,
        resampled_by=resampling.unit,
        caveats=caveats(details),
    )


def class_intervals(records: Records, scores: Breakdown, resampled: Resampled, resampling: Resampling) -> dict:
    return {
        name: {
            metric: resampling.interval(scores[name][metric], resampled.by_class[metric][:, k], trials)
            for metric, trials in records.class_trials(k).items()
        }
        for k, name in enumerate(records.classes)
        if name in scores
    }


def lab_metric(records: Records) -> str:
    """The score that `lab_mean` and `worst_lab` go by."""
    task: Task = "classification" if isinstance(records, ClassificationRecords) else "detection"
    return ranking_metric(task, isinstance(records, CentreRecords))


def _breakdown(records: Records, keys: list[str]) -> Breakdown:
    masks = {key: np.array(keys) == key for key in sorted(set(keys))}
    return {key: {"images": int(mask.sum()), **records.scores(mask)} for key, mask in masks.items()}


def _with_scores_without_copies(
    scores: SplitScores, records: Records, predictions: Predictions, protocol: Protocol
) -> SplitScores:
    is_new = np.array([not sample.leaked for sample in records.samples])
    if is_new.all():
        return scores
    leaked = counted(int(np.count_nonzero(~is_new)), "test image")
    caveat = f"The model has seen {leaked} in some form"
    if not is_new.any():
        return msgspec.structs.replace(scores, caveats=[f"{caveat}, which is all of them.", *scores.caveats])
    samples = [sample for sample in records.samples if not sample.leaked]
    clean = collect(samples, records.classes, predictions.only(sample.id for sample in samples), protocol)
    if isinstance(clean, DetectionRecords) and isinstance(records, DetectionRecords):
        clean.thresholds = list(compress(records.thresholds, is_new)) if records.thresholds[1:] else records.thresholds
    without_copies = msgspec.structs.replace(summarise(clean, protocol), breakdowns={}, class_intervals={})
    all_caveats = [f"{caveat}. Go by the scores without copies.", *scores.caveats]
    return msgspec.structs.replace(scores, without_copies=without_copies, caveats=all_caveats)


def _copy_notes(dataset: Dataset) -> list[str]:
    if left_out := len(dataset.split("val")) - len(dataset.validation()):
        return [f"Left out of validation, and so of every choice: {counted(left_out, 'copy')} of other splits' images."]
    return []
