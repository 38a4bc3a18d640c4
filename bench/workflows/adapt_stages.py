"""Adapting a run of any kind: each network is tuned and cross-validated, and stays as it was unless it gains."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import msgspec

from bench.core.dataset import Boxes, Dataset, Sample
from bench.core.errors import UserError, say
from bench.core.model import ModelSpec
from bench.core.names import positions_in
from bench.core.parallel import evenly
from bench.core.predictions import Predictions
from bench.core.protocol import Protocol
from bench.data.copies import Signatures
from bench.data.crops import crops_of
from bench.data.few_labels import as_cells, held_out, in_classes, reviewed_only, without_rare_classes
from bench.data.loading import read_dataset
from bench.inference.engines.torch_backend import TorchBackend, load_backend
from bench.inference.loading import predictor_of
from bench.inference.pipelines.base import Pipeline
from bench.inference.pipelines.ensemble import Ensemble, vote_on_all
from bench.inference.pipelines.two_stage import TwoStage, named_classes
from bench.runs.folder import RunFolder
from bench.runs.labels import source_of
from bench.scoring.ranking_metric import MetricName, ranking_metric
from bench.scoring.scorer import validation_scores
from bench.training.settings import TuningSettings
from bench.training.tile_loader import false_alarms
from bench.training.tuning import Tuner
from zoo.base import Model

_LEAST_GAIN = 0.002
_REHEARSED_IMAGES = 80


@dataclass(frozen=True)
class Adapted:
    """A run and what became of it. All predictions are of images that the predicting model has not learnt from."""

    parent: RunFolder
    pipeline: Pipeline  # the parent's
    labels: Dataset  # in its own classes
    metric: str
    before: Predictions
    after: Predictions
    folds: Mapping[str, Pipeline]  # each made `after` for its own images
    scores: tuple[float | None, float | None] = (None, None)  # before, and tuned
    why_kept: str | None = None
    model: Model | None = None  # a network's new weights, from all labels
    rehearsed: int = 0  # how many of its earlier images it went over again
    members: Sequence[Adapted] = ()

    def kept(self, reason: str) -> Adapted:
        members = [member.kept(member.why_kept or "the whole run was no better with it") for member in self.members]
        folds = dict.fromkeys(self.folds, self.pipeline)
        return replace(self, after=self.before, folds=folds, why_kept=reason, model=None, rehearsed=0, members=members)

    def networks(self) -> list[Adapted]:
        return [network for member in self.members for network in member.networks()] or [self]


@dataclass(frozen=True)
class Adapter:
    recipes: Mapping[str, TuningSettings]  # by task
    folds: Sequence[str]
    protocol: Protocol
    trust: bool
    data_root: str | None  # where a detector's earlier images may lie; None does without them

    def adapt(self, run: RunFolder, labels: Dataset, metric: MetricName | None = None) -> Adapted:
        spec = run.read_spec()
        ranked_by = ranking_metric(spec.task, any(sample.radius for sample in labels.samples), metric)
        if spec.kind == "ensemble":
            members = [self.adapt(part, in_classes(labels, part.read_spec().classes), metric) for part in run.members()]
            return self._judged(self._ensemble(run, labels, ranked_by, members))
        if spec.kind == "two_stage":
            return self._judged(self._two_stages(run, labels, ranked_by))
        return self._network(run, labels, ranked_by)

    def _network(self, run: RunFolder, labels: Dataset, metric: str) -> Adapted:
        spec = run.read_spec()
        backend = load_backend(run, spec, self.trust, None, keeps_features=False)
        pipeline = predictor_of(spec, backend)
        before = pipeline.predict(held_out(labels).samples)
        adapted = Adapted(run, pipeline, labels, metric, before, before, dict.fromkeys(self.folds, pipeline))
        if not any(len(sample.class_indices) for sample in held_out(labels).samples):
            return adapted.kept("no confirmed cell is of its classes")
        score = self._score(adapted, before)
        if validation_scores(held_out(labels).samples, before, self.protocol, metric)[metric] > 1 - _LEAST_GAIN:
            return replace(adapted, scores=(score, None)).kept("it already gets these labels right")
        known = _known_images(run, labels, self.data_root) if self.data_root and spec.task == "detection" else []
        tuner, models = Tuner(backend.model, spec, self.recipes[spec.task], known), []
        uncalibrated, folds = msgspec.structs.replace(spec, calibration=None, decision_weights=()), dict(adapted.folds)
        for fold in self.folds:
            say(f"{spec.name}: fold {fold} of {len(self.folds)}")
            if model := tuner.tuned([sample for sample in labels.samples if sample.split != fold]):
                folds[fold] = predictor_of(uncalibrated, TorchBackend(model, uncalibrated, backend.device))
                models.append(model)
        if not models:
            return replace(adapted, scores=(score, None)).kept(_WHY_UNTUNED[spec.task])
        after = self._out_of_fold(labels, lambda fold, samples: folds[fold].predict(samples))
        adapted = self._judged(replace(adapted, after=after, folds=folds))
        if adapted.why_kept:
            return adapted
        return replace(adapted, model=tuner.of_all(labels.samples, models), rehearsed=len(known))

    def _ensemble(self, run: RunFolder, labels: Dataset, metric: str, members: Sequence[Adapted]) -> Adapted:
        spec = run.read_spec()
        unweighted = msgspec.structs.replace(spec, decision_weights=())  # tuned members take all classes as equal
        pipeline = Ensemble(spec, [member.pipeline for member in members])
        folds = {fold: Ensemble(unweighted, [member.folds[fold] for member in members]) for fold in self.folds}
        before = vote_on_all(spec, [member.before for member in members])
        after = vote_on_all(unweighted, [member.after for member in members])
        return Adapted(run, pipeline, labels, metric, before, after, folds, members=members)

    def _two_stages(self, run: RunFolder, labels: Dataset, metric: str) -> Adapted:
        spec, (first, second) = run.read_spec(), run.members()
        named, renamed = named_classes(run), spec.arguments.get("renamed")
        found_as = {name: renamed[0] for name in named if renamed and name not in renamed}
        detector = self.adapt(first, in_classes(labels, first.read_spec().classes, found_as))
        classifier = self.adapt(second, _second_stage_labels(spec, labels, named, detector, second.read_spec()))
        pipeline = TwoStage(spec, detector.pipeline, classifier.pipeline)
        folds = {fold: TwoStage(spec, detector.folds[fold], classifier.folds[fold]) for fold in self.folds}
        before = after = pipeline.examine_all(detector.before, held_out(labels).samples)
        if not (detector.why_kept and classifier.why_kept):
            after = self._out_of_fold(labels, lambda fold, samples: folds[fold].examine_all(detector.after, samples))
        return Adapted(run, pipeline, labels, metric, before, after, folds, members=[detector, classifier])

    def _out_of_fold(self, labels: Dataset, predict: Callable[[str, list[Sample]], Predictions]) -> Predictions:
        tested = {fold: [sample for sample in labels.split(fold) if not sample.leaked] for fold in self.folds}
        return Predictions.joined([predict(fold, samples) for fold, samples in tested.items() if samples])

    def _judged(self, adapted: Adapted) -> Adapted:
        if not held_out(adapted.labels).samples:
            return adapted.kept("no confirmed cell is of its classes")
        before, after = self._score(adapted, adapted.before), self._score(adapted, adapted.after)
        if adapted.members and all(member.why_kept for member in adapted.members):
            return replace(adapted, scores=(before, None)).kept("none of its networks gained")
        adapted = replace(adapted, scores=(before, after))
        return adapted if after >= before + _LEAST_GAIN else adapted.kept("tuning made it no better")

    def _score(self, adapted: Adapted, found: Predictions) -> float:
        samples = without_rare_classes(held_out(adapted.labels))
        found = found.only(sample.id for sample in samples)
        return validation_scores(samples, found, self.protocol, adapted.metric)[adapted.metric]


_WHY_UNTUNED = {
    "classification": "it has labels of too few of its classes",
    "detection": "this model learns only from photos that were reviewed whole",
}


def _known_images(run: RunFolder, labels: Dataset, data_root: str) -> list[Sample]:
    """Some that the run has learnt from, if they are still at hand; but none that has new labels."""
    try:
        dataset = in_classes(reviewed_only(read_dataset(source_of(run, data_root))), labels.classes)
        samples = evenly(dataset.samples, _REHEARSED_IMAGES)
        signatures = Signatures(samples)
    except UserError:
        return []
    known = set(signatures.known_to(run.read_seen())) - set(signatures.known_to(Signatures(labels.samples).as_seen()))
    samples = [sample for sample in samples if sample.id in known]
    return samples if any(len(sample.class_indices) for sample in samples) else []


def _second_stage_labels(
    spec: ModelSpec, labels: Dataset, named: Sequence[str], detector: Adapted, classifier: ModelSpec
) -> Dataset:
    """One that confirms also learns from the detector's false alarms, on photos that were reviewed whole."""
    margin = spec.arguments["margin"]
    cells = in_classes(as_cells(in_classes(labels, named or labels.classes), margin), classifier.classes)
    if named:
        return cells
    background = int(positions_in(spec.classes, classifier.classes).argmin())
    whole = [sample for sample in labels.samples if sample.confirmed is None and not sample.leaked]
    crops: list[Sample] = []
    for sample, wrong in zip(whole, false_alarms(detector.before, whole), strict=True):
        xyxy = wrong.xyxy[wrong.scores >= spec.arguments["proposal_threshold"]]
        cut = crops_of(sample, Boxes.of(xyxy, [background] * len(xyxy)), margin)
        crops += (replace(crop, id=f"{crop.id} false", unlabelled=(), radius=None) for crop in cut)
    return cells.with_samples([*cells.samples, *crops])
