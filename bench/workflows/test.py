"""A finished run on other data. Nothing is chosen on that data: the threshold stays the run's own."""

from dataclasses import replace
from typing import Literal

import msgspec

from bench.core.dataset import Dataset
from bench.core.errors import UserError, counted, some
from bench.core.names import loose
from bench.core.protocol import Protocol
from bench.core.roles import roles_by_class
from bench.data.class_map import check_names, map_classes, map_labels, map_predictions, map_thresholds
from bench.data.copies import Signatures, marked_as_leaked
from bench.data.loading import only_tested, read_dataset
from bench.data.settings import DataSource
from bench.inference.loading import Loader
from bench.runs.folder import RunFolder
from bench.scoring.metrics import Metrics
from bench.scoring.scorer import evaluate
from bench.workflows.identity import images_digest
from bench.workflows.publish import Origin, publish


class TestSettings(DataSource, frozen=True, kw_only=True, forbid_unknown_fields=True):
    run: str
    out: str
    split: Literal["auto", "test", "all"]
    class_map: dict[str | int, str | None] | None
    trust: bool
    protocol: Protocol


def score_stored_run(settings: TestSettings, command: str = "") -> Metrics:
    trained, class_map = RunFolder.of_finished(settings.run), settings.class_map or {}
    spec, training = trained.read_spec(), trained.read_record().training
    dataset = read_dataset(settings)
    if spec.task != dataset.task:
        fix = " To classify its cells, add dataset.crops=true." if dataset.task == "detection" else ""
        raise UserError(f"{trained.path} is for {spec.task}, but {dataset.name} is for {dataset.task}.{fix}")
    check_names("class_map", class_map, (*spec.classes, *dataset.classes))
    source = _with_class_map(settings, dataset)
    dataset = _test_images(map_labels(dataset, class_map), settings, trained)
    dataset = replace(dataset, roles=roles_by_class(dataset.classes, spec.roles) | dataset.roles)
    dataset = dataset.noting(*_class_notes(map_classes(spec.classes, class_map)[0], dataset))
    if trained.read_metrics().synthetic and not dataset.synthetic:
        dataset = dataset.noting(f"The model learnt from {training.dataset}, which is synthetic.")

    run = RunFolder(settings.out)
    identity = {"run": training, "weights": trained.digest(), "class_map": class_map, "protocol": settings.protocol}
    with run.claim(identity | {"data": dataset.fingerprints(), "images": images_digest(dataset)}, settings):
        if run.finished:
            return run.read_metrics()
        pipeline = Loader(settings.trust, keeps_features=True).load(trained)
        found = pipeline.predict(dataset.samples)
        predictions = {"test": map_predictions(found, class_map) if class_map else found}
        thresholds = map_thresholds(spec.thresholds(), class_map)
        evaluation = evaluate(dataset, predictions, settings.protocol, thresholds, "frozen")
        origin = Origin(command, source, settings.protocol, training)
        publish(run, origin, dataset, predictions, evaluation, explain=pipeline.heat_map)
        return evaluation.metrics


def _with_class_map(settings: TestSettings, dataset: Dataset) -> DataSource:
    """Settings that read the labels already mapped, which is how `compare` and `submit` will need them."""
    if not settings.class_map:
        return settings
    if settings.dataset.labels.class_map:
        raise UserError("Give either class_map or dataset.class_map. The first applies to the labels too.")
    labelled = {loose(name) for name in dataset.classes}
    of_labels = {old: new for old, new in settings.class_map.items() if loose(str(old)) in labelled}
    return msgspec.structs.replace(settings, dataset=settings.dataset.replace(class_map=of_labels))


def _test_images(dataset: Dataset, settings: TestSettings, trained: RunFolder) -> Dataset:
    """A given test split stays whole, to be comparable. Otherwise, what the run has learnt from is left out."""
    has_split = settings.dataset.splits.split_file or any(sample.split in ("val", "test") for sample in dataset.samples)
    whole = settings.split == "all" or (settings.split == "auto" and not has_split)
    dataset = only_tested(dataset, settings.dataset, whole)
    known = Signatures(dataset.samples).known_to(trained.read_seen())
    if not known:
        return dataset
    dataset = marked_as_leaked(dataset, known)
    # Folds and `adapt` learn from a given test split too.
    if (
        not whole
        and trained.read_spec().kind != "ensemble"
        and "adapted" not in trained.read_record().training.settings
    ):
        return dataset.noting(f"Leak: the run has learnt from {counted(len(known), 'test image')}: {some(known)}.")
    unseen = [sample for sample in dataset.samples if not sample.leaked]
    if not unseen:
        raise UserError(f"The run was trained or validated on every image of {dataset.name}. Test it on other data.")
    note = f"{counted(len(known), 'image')} that the run was trained or validated on left out."
    return dataset.with_samples(unseen).noting(note)


def _class_notes(known: tuple[str, ...], dataset: Dataset) -> list[str]:
    spellings = {loose(name) for name in known}
    unknown = [name for name in dataset.classes if loose(name) not in spellings]
    if len(unknown) == len(dataset.classes):
        raise UserError(
            f"The run's classes {list(known)} and the dataset's {unknown} share no name. "
            f"Join them, as in 'class_map={{{loose(unknown[0])}:{loose(known[0])}}}'."
        )
    return (
        [f"The run doesn't know {some(unknown, 6)}, so those cells count as missed. See class_map."] if unknown else []
    )
