"""Several datasets as one. Each is a part: it keeps its own splits, and its name leads its images' ids."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from bench.core.dataset import Dataset, Sample
from bench.core.errors import UserError, counted, some
from bench.core.names import positions_in
from bench.core.roles import roles_by_class
from bench.data.class_map import join_datasets
from bench.data.copies import Copy


def join_parts(name: str, parts: Sequence[Dataset]) -> Dataset:
    """Classes join by name. A detector's image says which of them its own part doesn't label."""
    if len({part.name for part in parts}) < len(parts):
        raise UserError(f"Two of the datasets of {name} have one name. Give each its own, as in {{name:mine,…}}.")
    if len({part.task for part in parts}) > 1:
        boxed = some(part.name for part in parts if part.task == "detection")
        raise UserError(
            f"{name} mixes boxes ({boxed}) with classified images. To classify all, add dataset.crops=true."
        )
    classes = reduce(join_datasets, (part.with_samples(()) for part in parts)).classes
    named = [as_part(part, classes) for part in parts]
    joined = reduce(join_datasets, named)
    roles = {name: role for part in reversed(parts) for name, role in roles_by_class(classes, part.roles).items()}
    findings = tuple(found for part in named for found in part.findings)
    return replace(joined, name=name, roles=roles, findings=findings, synthetic=any(part.synthetic for part in parts))


def part_of(dataset: Dataset, name: str) -> Dataset:
    """Its samples under their own ids again, with no notes."""
    start = len(name) + 1
    samples = [sample for sample in dataset.samples if _part_name(sample) == name]
    own = (replace(sample, id=sample.id[start:], parent=sample.parent and sample.parent[start:]) for sample in samples)
    return replace(dataset, name=name, notes=()).with_samples(own)


def put_back(dataset: Dataset, parts: Sequence[Dataset]) -> Dataset:
    """With the samples and notes of parts that `part_of` took out."""
    samples = [_with_part_in_id(sample, part.name) for part in parts for sample in part.samples]
    notes = [f"{part.name}: {note}" for part in parts for note in part.notes]
    return dataset.with_samples(sorted(samples, key=lambda sample: sample.id)).noting(*notes)


def without_shared_test_images(dataset: Dataset, copies: Sequence[Copy]) -> Dataset:
    """Public datasets reuse each other's images. One that another part has too is tested once, or not at all."""
    split_of = {sample.image_id: sample.split for sample in dataset.samples}
    shared = set()
    for copy in copies:
        if _part_name(copy.first) != _part_name(copy.second):
            shared.update([name for name in copy.ids if split_of[name] == "test"][-1:])
    if not shared:
        return dataset
    note = (
        f"{counted(len(shared), 'test image')} that another of the datasets has too left out: {some(sorted(shared))}."
    )
    return dataset.with_samples(sample for sample in dataset.samples if sample.image_id not in shared).noting(note)


def _part_name(sample: Sample) -> str:
    return sample.id.partition("/")[0]


def _with_part_in_id(sample: Sample, part: str) -> Sample:
    return replace(sample, id=f"{part}/{sample.id}", parent=sample.parent and f"{part}/{sample.parent}")


def as_part(part: Dataset, all_classes: Sequence[str]) -> Dataset:
    lacking = tuple(name for name in all_classes if positions_in(part.classes, [name])[0] < 0)
    unlabelled = lacking if part.task == "detection" else ()

    def within(name: str | None) -> str:
        return f"{part.name}/{name}" if name else part.name

    samples = [
        replace(
            _with_part_in_id(sample, part.name),
            group=sample.group and within(sample.group),
            domain=within(sample.domain),
            source=within(sample.source),
            source_id=None,
            unlabelled=(*sample.unlabelled, *unlabelled),
        )
        for sample in part.samples
    ]
    notes = [
        *part.notes,
        *([f"It doesn't label {some(unlabelled, 6)}, which neither count nor are learnt there."] if unlabelled else []),
    ]
    findings = tuple(type(found)(found.kind, within(found.id), found.count) for found in part.findings)
    return replace(
        part, samples=tuple(samples), notes=tuple(f"{part.name}: {note}" for note in notes), findings=findings
    )
