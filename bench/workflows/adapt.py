"""`adapt`: a finished run, fitted to a few labels from the user's own lab."""

from dataclasses import replace
from typing import Annotated, Any

import msgspec

from bench.core.dataset import Dataset
from bench.core.errors import UserError, counted, say, some
from bench.core.files import to_plain
from bench.core.model import ModelSpec
from bench.core.names import loose
from bench.core.protocol import Protocol
from bench.core.roles import roles_by_class
from bench.data.few_labels import as_cells, classes_lacked, in_classes, in_folds, reviewed_only
from bench.data.loading import read_dataset
from bench.data.settings import DataSource
from bench.inference.pipelines.two_stage import margin_of, named_classes
from bench.runs.folder import RunFolder
from bench.scoring.ranking_metric import MetricName, ranking_metric
from bench.training.settings import TuningSettings
from bench.workflows.identity import images_digest


class AdaptSettings(DataSource, frozen=True, kw_only=True, forbid_unknown_fields=True):
    run: str
    folds: Annotated[int, msgspec.Meta(ge=2, le=20)]
    metric: MetricName | None
    rehearse: bool
    detector: TuningSettings
    classifier: TuningSettings
    seed: Annotated[int, msgspec.Meta(ge=0, lt=2**32)]
    trust: bool
    protocol: Protocol
    out: str

    def recipe(self) -> dict[str, Any]:
        keys = ("folds", "metric", "rehearse", "detector", "classifier", "protocol")
        return to_plain({key: getattr(self, key) for key in keys})


def adapt(settings: AdaptSettings, command: str = "") -> RunFolder:
    parent, run = RunFolder.of_finished(settings.run), RunFolder(settings.out)
    if run.path.resolve().is_relative_to(parent.path.resolve()):
        raise UserError(f"out={run.path} lies in the run to adapt, which stays as it is. Choose another.")
    ranking_metric(parent.read_spec().task, None, settings.metric)
    settings = _with_resolution_of(parent, settings)
    labels = in_folds(_labels_for(parent, settings), parent.read_seen(), settings.folds, settings.seed)
    as_one_split = labels.with_samples(replace(sample, split="train") for sample in labels.samples)
    confirmed = [len(sample.confirmed) for sample in labels.samples if sample.confirmed is not None]
    data = {"labels": as_one_split.fingerprints(), "confirmed": sum(confirmed), "images": images_digest(labels)}
    with run.claim(settings.recipe() | {"adapted run": parent.digest(), "data": data}, settings):
        if run.finished:
            say(f"{run.path} is already finished; nothing was changed.")
            return run
        say(f"Adapting {parent.name} to {counted(len(labels.samples), 'image')} of {labels.name}; out={run.path}")

        # Bad settings and labels have been reported by now; torch takes seconds to import.
        from bench.workflows.adapt_stages import Adapter
        from bench.workflows.adapted_run import write_adapted

        folds = sorted({sample.split for sample in labels.samples if sample.split}, key=int)
        recipes = {"detection": settings.detector, "classification": settings.classifier}
        data_root = settings.data_root if settings.rehearse else None
        adapter = Adapter(recipes, folds, settings.protocol, settings.trust, data_root)
        write_adapted(adapter.adapt(parent, labels, settings.metric), run, settings, command)
        return run


def _with_resolution_of(parent: RunFolder, settings: AdaptSettings) -> AdaptSettings:
    """A tiled run needs each image's resolution, and is scored by the rule that it was trained for."""
    tiling, given = parent.read_spec().preprocessing.tiling, settings.dataset.resolution
    if not tiling:
        return settings
    radius = given.hit_radius or parent.read_record().source["dataset"].get("hit_radius")
    dataset = settings.dataset.with_each_part(lambda part: part.replace(tile_mpp=tiling.mpp, hit_radius=radius))
    return msgspec.structs.replace(settings, dataset=dataset)


def _labels_for(parent: RunFolder, settings: AdaptSettings) -> Dataset:
    """In the run's classes. For a classifier, boxes are cut out here, where it is known which were confirmed."""
    spec = parent.read_spec()
    dataset = reviewed_only(read_dataset(settings.source(settings.dataset.replace(crops=False))))
    if (spec.task, dataset.task) == ("detection", "classification"):
        advice = _advice_on_stages(parent, dataset)
        raise UserError(f"{parent.name} finds cells in photos, but {dataset.name} has no boxes.{advice}")
    _check_classes(parent, spec, dataset)
    if spec.task != dataset.task:
        dataset = as_cells(dataset, margin_of(parent))
    dataset = in_classes(dataset, spec.classes)
    named = set(named_classes(parent))
    # Whoever has named the white cells has named them all, even if the label files lack a kind.
    samples = [
        sample if named <= set(sample.unlabelled) else replace(sample, unlabelled=tuple({*sample.unlabelled} - named))
        for sample in dataset.samples
    ]
    return replace(dataset, roles=roles_by_class(spec.classes, spec.roles) | dataset.roles).with_samples(samples)


def _check_classes(parent: RunFolder, spec: ModelSpec, dataset: Dataset) -> None:
    if lacked := classes_lacked(dataset, spec.classes):
        ignored = ",".join(f"{loose(name)}:null" for name in lacked)
        raise UserError(
            f"{dataset.name} has cells of {some(lacked, 6)}, but {parent.name} knows only {', '.join(spec.classes)}, "
            f"and `adapt` adds no class. Leave those cells out with 'dataset.class_map={{{ignored}}}', or put one of "
            f"the run's classes in place of a null. To learn a new class, train with pretrained={_typed(parent)}."
            + _advice_on_stages(parent, dataset)
        )


def _advice_on_stages(parent: RunFolder, dataset: Dataset) -> str:
    for stage in parent.members() if parent.read_spec().kind == "two_stage" else []:
        spec = stage.read_spec()
        if spec.task == dataset.task and not classes_lacked(dataset, spec.classes):
            return f" These labels fit its {stage.path.name}: adapt run={stage.path}, and `combine` the stages again."
    return ""


def _typed(run: RunFolder) -> str:
    return run.name if run.name.startswith("zoo:") else str(run.path)
