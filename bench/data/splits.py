"""Keeping given splits, and making the missing ones without dividing a patient or a set of copies."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import msgspec
import numpy as np

from bench.core.dataset import SPLITS, Dataset, Sample, class_counts
from bench.core.errors import UserError, counted, some
from bench.core.files import read_stored, write_json
from bench.data.name_index import plain
from bench.data.settings import SplitSettings

Links = Sequence[tuple[str, str]]  # ids of images that must stay together
_ATTEMPTS = 8


class Split(msgspec.Struct, frozen=True, omit_defaults=True):
    train: list[str]
    val: list[str]
    test: list[str]
    copies: list[str] = []  # validation and test images that the model has seen in another form

    @staticmethod
    def of(dataset: Dataset) -> Split:
        train, val, test = ([sample.id for sample in dataset.split(name)] for name in SPLITS)
        return Split(train, val, test, [sample.id for sample in dataset.samples if sample.leaked])


class SplitFile(msgspec.Struct, frozen=True):
    """`split.json`: one split, or one per fold of a cross-validation."""

    FORMAT: ClassVar[int] = 1
    format: int
    folds: list[Split]


def pooled(folds: Sequence[Split]) -> Split:
    """What a run is scored on: its one split, or the test images of all its folds."""
    if len(folds) == 1:
        return folds[0]
    copies = [name for fold in folds for name in sorted(set(fold.copies) & set(fold.test))]
    return Split([], [], [name for fold in folds for name in fold.test], copies)


def save_splits(folds: Sequence[Split], path: Path) -> None:
    write_json(path, SplitFile(SplitFile.FORMAT, list(folds)))


def load_splits(path: Path) -> list[Split]:
    return read_stored(path, SplitFile, "a cellbench split file").folds


def apply_split(dataset: Dataset, split: Split, source: object) -> Dataset:
    """Images that the split doesn't name are left out."""
    place = {name: part for part in SPLITS for name in getattr(split, part)}
    if len(place) < len(split.train) + len(split.val) + len(split.test):
        raise UserError(f"{source}: lists an image twice. Each belongs to one of train, val and test.")
    if missing := sorted(place.keys() - {sample.id for sample in dataset.samples}):
        raise UserError(f"{source}: names {counted(len(missing), 'image')} that {dataset.name} lacks: {some(missing)}.")
    copies, named = set(split.copies), [sample for sample in dataset.samples if sample.id in place]
    return dataset.with_samples(replace(sample, split=place[sample.id], leaked=sample.id in copies) for sample in named)


def by_named_groups(samples: Sequence[Sample], settings: SplitSettings) -> list[Sample]:
    """The groups that neither list names are for training."""
    lists = {"val": settings.val_groups, "test": settings.test_groups}
    place = {plain(str(group)): split for split, groups in lists.items() for group in groups}
    if len(place) < len(settings.val_groups) + len(settings.test_groups):
        raise UserError("dataset.val_groups and dataset.test_groups name a group twice. Name each once.")
    if unknown := sorted(place.keys() - {plain(sample.group or "") for sample in samples}):
        raise UserError(f"dataset.val_groups or test_groups names {some(unknown)}, but no image has that patient.")
    return [replace(sample, split=place.get(plain(sample.group or ""), "train")) for sample in samples]


def renamed_split(dataset: Dataset, old: str, new: str) -> Dataset:
    return dataset.with_samples(
        replace(sample, split=new) if sample.split == old else sample for sample in dataset.samples
    )


def is_complete(dataset: Dataset) -> bool:
    return {sample.split for sample in dataset.samples} == set(SPLITS)


def complete_splits(dataset: Dataset, settings: SplitSettings, links: Links) -> Dataset:
    train, val, test = (dataset.split(name) for name in SPLITS)
    shares = {"train": 1 - settings.val_share, "val": settings.val_share}
    if not train or not (val or test):
        pool, kept = list(dataset.samples), []
        shares |= {"train": shares["train"] - settings.test_share, "test": settings.test_share}
        note = "Training, validation and test sets were made"
    elif test:
        pool, kept, note = train, test, "Validation is a part of the given training set, made"
    else:
        pool, kept = train, [replace(sample, split="test") for sample in val]
        note = "The given validation set is the test set. Validation is a part of the given training set, made"
    if shares["train"] <= 0:
        raise UserError("dataset.val_share and dataset.test_share leave nothing to train on. Lower them.")
    parts = partition(pool, list(shares.values()), len(dataset.classes), settings.split_seed, links)
    made = [replace(sample, split=name) for name, part in zip(shares, parts, strict=True) for sample in part]
    samples = sorted((*made, *kept), key=lambda sample: sample.id)
    return dataset.with_samples(samples).noting(f"{note} with seed {settings.split_seed}.")


def grouping_notes(dataset: Dataset) -> list[str]:
    if all(sample.group is None for sample in dataset.samples):
        return ["Split by image: no patients are named, so one patient may be in both training and test."]
    splits = defaultdict(set)
    for sample in dataset.samples:
        splits[sample.group].add(sample.split)
    notes = []
    if unnamed := splits.pop(None, None):
        notes.append(
            f"Split by image in {' and '.join(name for name in SPLITS if name in unnamed)}: no patients named."
        )
    if shared := sorted(str(group) for group, names in splits.items() if len(names) > 1):
        notes.append(f"Leak: the given splits share {counted(len(shared), 'patient')}: {some(shared)}.")
    return notes


def partition(
    samples: Sequence[Sample], shares: Sequence[float], class_count: int, seed: int, links: Links = ()
) -> list[list[Sample]]:
    """Whole groups into parts, so that each part has its share of the images, of each class and of each diagnosis."""
    block = blocks(samples, links)
    count = len(set(block))
    if count < len(shares):
        noun = "patient" if any(sample.group for sample in samples) else "distinct image"
        raise UserError(
            f"{counted(count, noun)} cannot fill {len(shares)} separate splits. Add data, or give the splits. "
            "`adapt` fits a finished run to so little."
        )
    diagnoses = sorted({sample.diagnosis for sample in samples if sample.diagnosis})
    strata = [[True, *(sample.diagnosis == diagnosis for diagnosis in diagnoses)] for sample in samples]
    load = np.zeros((count, 1 + len(diagnoses) + class_count))
    np.add.at(load, block, np.hstack([strata, class_counts(samples, class_count)]))
    load = load[:, load.any(axis=0)]
    rng = np.random.RandomState(seed)
    attempts = [_deal(load / load.sum(axis=0), np.array(shares), rng) for _ in range(_ATTEMPTS if count < 500 else 1)]
    part = min(attempts, key=lambda attempt: attempt[0])[1][block]
    return [[samples[at] for at in np.flatnonzero(part == number).tolist()] for number in range(len(shares))]


def _deal(load: np.ndarray, shares: np.ndarray, rng: np.random.RandomState) -> tuple[float, np.ndarray]:
    """Each block goes to the part that is furthest from its share of what the block holds; heavy blocks tend first."""
    filled = np.zeros((len(shares), load.shape[1]))
    part = np.zeros(len(load), np.int64)
    order = np.argsort(-load.max(axis=1) * rng.uniform(0.2, 1, len(load)), kind="stable")
    for dealt, block in enumerate(order):
        fullness = (filled + load[block] / 2) @ load[block] / shares
        if np.count_nonzero(empty := filled[:, 0] == 0) == len(load) - dealt:
            fullness[~empty] = np.inf
        part[block] = fullness.argmin()
        filled[part[block]] += load[block]
    return float(((filled - shares[:, None]) ** 2 / shares[:, None]).sum()), part


def blocks(samples: Sequence[Sample], links: Links) -> np.ndarray:
    """A number per sample, shared by all that a group or a chain of links ties together."""
    unit = {sample.image_id: sample.unit for sample in samples}
    unit_links = [(unit[first], unit[second]) for first, second in links if first in unit and second in unit]
    group_of = linked_groups(sorted(set(unit.values())), unit_links)
    return np.array([group_of[sample.unit] for sample in samples])


def linked_groups(names: Sequence[str], links: Links) -> dict[str, int]:
    """A number for each name, shared by those that a chain of links joins. They count up in the names' order."""
    position = {name: at for at, name in enumerate(names)}
    pairs = [(position[first], position[second]) for first, second in links if {first, second} <= position.keys()]
    if not pairs:
        return position
    from scipy.sparse import coo_array, csgraph

    graph = coo_array((np.ones(len(pairs)), np.transpose(pairs)), shape=(len(names), len(names)))
    return dict(zip(names, csgraph.connected_components(graph, directed=False)[1].tolist(), strict=True))
