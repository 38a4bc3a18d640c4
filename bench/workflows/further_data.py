"""`train_also=`: another dataset that only ever trains, so that the splits and the board stay those of `dataset=`."""

from dataclasses import replace

from bench.core.dataset import Dataset
from bench.core.errors import UserError, counted
from bench.core.names import positions_in
from bench.data.class_map import in_classes_of
from bench.data.copies import Signatures
from bench.data.joining import as_part
from bench.data.loading import read_dataset
from bench.training.settings import TrainSettings


def with_further_training(dataset: Dataset, settings: TrainSettings) -> Dataset:
    """Copies of validation and test images are left out of it."""
    if not settings.train_also:
        return dataset
    further = read_dataset(settings.source(settings.train_also))
    if further.task != dataset.task or (positions_in(dataset.classes, further.classes) < 0).any():
        raise UserError(
            f"train_also={further.name} is for {further.task} of {', '.join(further.classes)}, but {dataset.name} is "
            f"for {dataset.task} of {', '.join(dataset.classes)}. Join them with train_also.class_map."
        )
    samples = as_part(in_classes_of(further, dataset.classes), dataset.classes).samples
    held_out = Signatures([*dataset.split("val"), *dataset.split("test")]).as_seen()
    copies = set(Signatures(samples).known_to(held_out))
    added = [replace(sample, split="train") for sample in samples if sample.image_id not in copies]
    less = f", less {counted(len(copies), 'copy')} of held-out ones" if copies else ""
    note = f"It also trains on {counted(len(added), 'image')} of {further.name}{less}."
    return dataset.with_samples([*dataset.samples, *added]).noting(note)
