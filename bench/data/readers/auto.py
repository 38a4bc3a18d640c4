"""Whichever known format the files are in; with no label files, a folder per class."""

from pathlib import Path

from bench.core.dataset import Dataset
from bench.core.errors import UserError
from bench.data.foreign import ANY_TABLE, formats_in
from bench.data.layout import Layout
from bench.data.readers import csv
from bench.data.settings import DatasetSettings

Options = csv.Options


def read(path: Path, layout: Layout, settings: DatasetSettings) -> Dataset:
    if settings.options.images or any((settings.options.columns or {}).values()):
        return csv.read(path, layout, settings)
    found = formats_in(path)
    if path.is_dir() and settings.groups.metadata and ANY_TABLE in found:  # that table names patients
        found.remove(ANY_TABLE)
    readers = [reader for kind in found for reader in kind.readers]
    if found and not readers:
        raise UserError(f"{path}: holds {found[0].description}, which no reader takes. {found[0].advice}")
    shared_keys = {key: value for key, value in settings.as_stored().items() if key not in Options.__struct_fields__}
    settings = DatasetSettings(**shared_keys | {"format": readers[0] if readers else "folders"})
    return settings.reader.read(path, layout, settings)
