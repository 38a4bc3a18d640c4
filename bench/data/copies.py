"""Exact and near copies among a dataset's images, and between them and what a model has seen."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import ClassVar, NamedTuple

import msgspec
import numpy as np

from bench.core.dataset import Dataset, Sample
from bench.core.errors import counted, some
from bench.data.splits import linked_groups
from bench.imaging.cache import ImageCache
from bench.imaging.signature import HASH_BYTES, THUMBNAIL, are_among, hashes_of, similar_pairs, sketch_of, spectra_of


class Copy(NamedTuple):
    first: Sample
    second: Sample
    similarity: float
    kind: str  # exact, near, turned or shifted
    shift: tuple[float, float] = (0, 0)  # where the second's corner lies in the first, in shares of its long side

    @property
    def ids(self) -> tuple[str, str]:
        return self.first.id, self.second.id


class Seen(msgspec.Struct, frozen=True, kw_only=True):
    """`seen.json`: the images that a model, or one that it started from, was trained or validated on."""

    FORMAT: ClassVar[int] = 2  # format 1 has no hashes, and so knows only exact copies
    format: int = 2
    digests: list[str] = []
    hashes: list[bytes] = []

    def joined(self, other: Seen) -> Seen:
        return Seen(digests=sorted({*self.digests, *other.digests}), hashes=sorted({*self.hashes, *other.hashes}))


class Signatures:
    """Per image, a digest of its thumbnail and the thumbnail's spatial frequencies."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        self.samples = whole_images(samples)
        cache = ImageCache(THUMBNAIL)
        cache.fill(sample.image for sample in self.samples)
        self.digests, sketches = [], []
        for sample in self.samples:
            thumbnail = cache[sample.image]
            self.digests.append(hashlib.sha256(thumbnail.tobytes()).hexdigest()[:16])
            sketches.append(sketch_of(thumbnail))
        self.spectra = spectra_of(sketches)

    def copies(self) -> list[Copy]:
        copies = []
        for (first, second), (similarity, turned) in sorted(similar_pairs(self.spectra).items()):
            kind = "turned" if turned else "near"
            kind = "exact" if self.digests[first] == self.digests[second] else kind
            copies.append(Copy(self.samples[first], self.samples[second], round(similarity, 3), kind))
        return copies

    def as_seen(self) -> Seen:
        return Seen().joined(Seen(digests=self.digests, hashes=[row.tobytes() for row in hashes_of(self.spectra)]))

    def known_to(self, seen: Seen) -> list[str]:
        """The ids of the images that are copies of seen ones."""
        hashes = np.frombuffer(b"".join(row for row in seen.hashes if len(row) == HASH_BYTES), np.uint8)
        is_near = are_among(self.spectra, hashes.reshape(-1, HASH_BYTES))
        digests = set(seen.digests)
        return [sample.id for at, sample in enumerate(self.samples) if is_near[at] or self.digests[at] in digests]


def whole_images(samples: Sequence[Sample]) -> list[Sample]:
    """The samples, with one whole image in place of its crops."""
    whole = {}
    for sample in samples:
        whole[sample.image_id] = replace(sample, id=sample.image_id, image=replace(sample.image, region=None))
    return list(whole.values())


def with_leaks_marked(dataset: Dataset, copies: Sequence[Copy]) -> Dataset:
    """Copies of training images, and validation images that are copies of test images."""
    split_of = {sample.image_id: sample.split for sample in dataset.samples}
    pairs = _across_splits(dataset, copies)
    if not pairs:
        return dataset
    group_of = linked_groups(list(split_of), [copy.ids for copy in copies])
    splits_in_group = defaultdict(set)
    for name, split in split_of.items():
        splits_in_group[group_of[name]].add(split)
    spoilers = {"val": {"train", "test"}, "test": {"train"}}
    leaked = [
        name for name, split in split_of.items() if spoilers.get(split or "", set()) & splits_in_group[group_of[name]]
    ]
    return marked_as_leaked(dataset, leaked).noting(
        f"Leak: {counted(len(pairs), 'pair')} of copies across splits: {some(pairs, 2)}. "
        "`audit` also finds shifted views of one field."
    )


def marked_as_leaked(dataset: Dataset, image_ids: Collection[str]) -> Dataset:
    leaked = set(image_ids)
    return dataset.with_samples(
        replace(sample, leaked=True) if sample.image_id in leaked else sample for sample in dataset.samples
    )


def overlap_notes(dataset: Dataset, copies_and_views: Sequence[Copy]) -> list[str]:
    pairs = _across_splits(dataset, copies_and_views)
    if not pairs:
        return []
    return [f"Leak: {counted(len(pairs), 'pair')} of copies or overlapping views across splits: {some(pairs, 2)}."]


def _across_splits(dataset: Dataset, copies: Sequence[Copy]) -> list[str]:
    split_of = {sample.image_id: sample.split for sample in dataset.samples}
    return [
        f"{first} ({split_of[first]}) and {second} ({split_of[second]})"
        for first, second in (copy.ids for copy in copies)
        if first in split_of and second in split_of and split_of[first] != split_of[second]
    ]
