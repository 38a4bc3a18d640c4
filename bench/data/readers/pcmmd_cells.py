"""PCMMD's segmented cells: one cell an image.

Andrade et al., Scientific Data 2025; doi 10.17632/3v2nrxpr9s.1; CC BY 4.0.
"""

import re
from pathlib import Path

from bench.core.dataset import Dataset
from bench.core.errors import UserError
from bench.core.names import nfc
from bench.data.collector import Collector
from bench.data.layout import Layout
from bench.data.settings import DatasetSettings

_FOLDERS = {"plasma_cell": "plasma cells", "non_plasma_cell": "non-plasma cells"}


def read(path: Path, layout: Layout, settings: DatasetSettings) -> Dataset:
    """The cells of one photo stay together in a split. The release doesn't say whose photos they are."""
    collector = Collector(path, _FOLDERS)
    root = path.parent / "segmentation" if path.name == "detection" else path
    for label, folder in enumerate(_FOLDERS.values()):
        images = layout.images_under(root / folder / "images")
        if not images:
            homepage = settings.release.homepage
            raise UserError(f"{root / folder}: holds no images. Unpack the whole release from {homepage}.")
        for image in images:
            photo = re.sub(r"_[a-z]+_\d+$", "", nfc(image.stem))
            collector.add(layout.sample(image, id=nfc(f"{folder}/{image.name}"), labels=label, group=photo))
    collector.notes.append("Groups are photos, not patients: one patient may be in both training and test.")
    return collector.finish(settings.name, "classification")
