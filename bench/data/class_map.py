"""Renaming, merging and ignoring classes, in labels and in predictions alike."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from bench.core.dataset import Dataset
from bench.core.errors import UserError, some
from bench.core.names import loose, positions_in
from bench.core.predictions import SCORE_DECIMALS, Detections, Prediction, Predictions
from bench.core.protocol import Thresholds
from bench.core.roles import roles_by_class
from bench.data.collector import relabelled

ClassMap = Mapping[str | int, str | None]


def check_names(key: str, named: Iterable[str | int], classes: Iterable[str]) -> None:
    known = {loose(name): name for name in classes}
    if unknown := [name for name in named if loose(str(name)) not in known]:
        raise UserError(f"{key} names {some(unknown)}, but the classes are {list(known.values())}. Correct it.")


def map_labels(dataset: Dataset, class_map: ClassMap) -> Dataset:
    classes, new_index = map_classes(dataset.classes, class_map)
    new_name = {old: classes[index] for old, index in zip(dataset.classes, new_index, strict=True) if index >= 0}
    by_spelling = {loose(old): new for old, new in new_name.items()}
    numberings = {id(sample.source_classes): sample.source_classes or {} for sample in dataset.samples}
    renumbered = {
        key: {number: by_spelling.get(loose(name), name) for number, name in numbering.items()}
        for key, numbering in numberings.items()
    }
    samples = [
        replace(relabelled(sample, new_index), source_classes=renumbered[id(sample.source_classes)])
        for sample in dataset.samples
    ]
    roles_of = {new: {dataset.roles.get(old) for old in new_name if new_name[old] == new} for new in classes}
    roles = {name: role for name, merged in roles_of.items() if len(merged) == 1 and (role := merged.pop())}
    return replace(dataset, classes=classes, roles=roles).with_samples(s for s in samples if s.labels is not None)


def join_datasets(first: Dataset, second: Dataset) -> Dataset:
    """The samples of both, with their classes joined by name."""
    classes, new_index = map_classes((*first.classes, *second.classes), {})
    added = (relabelled(sample, new_index[len(first.classes) :]) for sample in second.samples)
    return replace(first, classes=classes, samples=(*first.samples, *added), notes=(*first.notes, *second.notes))


def map_predictions(predictions: Predictions, class_map: ClassMap) -> Predictions:
    classes, new_index = map_classes(predictions.classes, class_map)

    def mapped(found: Prediction) -> Prediction:
        if isinstance(found, Detections):
            found = found._replace(classes=new_index[found.classes])
            return found.where(found.classes >= 0)
        summed = np.bincount(new_index[new_index >= 0], found[new_index >= 0], len(classes)) + 1e-12
        return (summed / summed.sum()).round(SCORE_DECIMALS)

    images = {name: mapped(found) for name, found in predictions.images.items()}
    calls = {name: int(new_index[old]) for name, old in predictions.calls.items() if new_index[old] >= 0}
    return Predictions(predictions.task, classes, images, calls)


def map_thresholds(thresholds: Thresholds, class_map: ClassMap) -> Thresholds:
    """Classes that are merged take the mean of theirs."""
    targets = {loose(str(name)): target for name, target in class_map.items()}
    merged = defaultdict(list)
    for name, threshold in thresholds.by_class.items():
        merged[targets.get(loose(name), name)].append(threshold)
    return Thresholds(thresholds.pooled, {name: float(np.mean(values)) for name, values in merged.items() if name})


def in_classes_of(dataset: Dataset, classes: Sequence[str]) -> Dataset:
    """With exactly these classes, which include its own. Its boxes say nothing of a class that it lacks."""
    new_index = positions_in(classes, dataset.classes)
    lacking = tuple(name for at, name in enumerate(classes) if at not in new_index and dataset.task == "detection")
    samples = [relabelled(sample, new_index) for sample in dataset.samples]
    samples = [replace(sample, unlabelled=(*sample.unlabelled, *lacking)) for sample in samples]
    return replace(dataset, classes=tuple(classes), roles=roles_by_class(classes, dataset.roles)).with_samples(samples)


def map_classes(classes: Sequence[str], class_map: ClassMap) -> tuple[tuple[str, ...], np.ndarray]:
    """The new names, and each old class's index among them; −1 is ignored."""
    targets = {loose(str(name)): target for name, target in class_map.items()}
    wanted = [targets.get(loose(name), name) for name in classes]
    names: dict[str, str] = {}
    for name in filter(None, wanted):
        names.setdefault(loose(name), name)
    if not names:
        raise UserError("class_map ignores every class. Keep at least one.")
    return tuple(names.values()), np.array([list(names).index(loose(name)) if name else -1 for name in wanted])
