"""A finished run's labels, read again from where the run found them."""

from pathlib import Path

import msgspec

from bench.core.dataset import Dataset
from bench.core.errors import UserError
from bench.core.files import from_plain
from bench.data.loading import read_dataset
from bench.data.locating import locate
from bench.data.settings import DataSource
from bench.data.splits import apply_split, load_splits, pooled
from bench.runs.folder import RunFolder


def source_of(run: RunFolder, data_root: str) -> DataSource:
    """Where the data has moved, `data_root` is tried in place of the recorded folders."""
    try:
        source = from_plain(run.read_record().source | {"download": False}, DataSource)
    except msgspec.ValidationError as error:
        raise UserError(f"{run.record}: doesn't describe a dataset: {error}.") from error
    try:
        for part in source.dataset.parts or [source.dataset]:
            locate(source.source(part))
    except UserError:
        moved = source.dataset.with_each_part(lambda part: part.replace(path=part.path and Path(part.path).name))
        return DataSource(dataset=moved, data_root=data_root, download=False)
    return source


def labels_of(run: RunFolder, data_root: str) -> Dataset:
    dataset = apply_split(read_dataset(source_of(run, data_root)), pooled(load_splits(run.split)), run.split)
    if dataset.fingerprints() != run.read_record().fingerprints:
        raise UserError(
            f"The labels of {dataset.name} have changed since {run.path} was made. Restore them, or run again."
        )
    return dataset
