"""Whichever known format the files are in; with no label files, a folder per class."""

from pathlib import Path

from bench.core.dataset import Dataset
from bench.core.errors import UserError
from bench.data.foreign import formats_in
from bench.data.layout import Layout
from bench.data.settings import DatasetSettings


def read(path: Path, layout: Layout, settings: DatasetSettings) -> Dataset:
    found = formats_in(path)
    readable = [kind for kind in found if kind.readers]
    if found and not readable:
        raise UserError(f"{path}: holds {found[0].description}, which no reader takes. {found[0].advice}")
    settings = settings.replace(format=readable[0].readers[0] if readable else "folders")
    return settings.reader.read(path, layout, settings)
