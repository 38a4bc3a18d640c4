"""The 500 leukocytes of Raabin-WBC (Kouzehkanan et al. 2022) that TXL-PBC reuses.

TXL-PBC names no kinds of white cell, but its table lists these in five blocks of a hundred, in the alphabetical order
of their classes. That is our inference from the pictures; its authors don't state it.
"""

from pathlib import Path

from bench.core.dataset import Dataset
from bench.core.errors import UserError
from bench.data.collector import Collector
from bench.data.layout import Layout, split_in
from bench.data.settings import DatasetSettings
from bench.data.table import read_table

_TABLE = "metadata_file.xlsx"
_CLASSES = ("basophil", "eosinophil", "lymphocyte", "monocyte", "neutrophil")
_BLOCK = 100


def read(path: Path, layout: Layout, settings: DatasetSettings) -> Dataset:
    table = read_table(path / _TABLE, {"file": ["new image name"], "source": ["source dataset"]})
    names = [row["file"] for _, row in table.rows if row["source"] == "Raabin-WBC"]
    images = {image.name: image for image in layout.all_images}
    if len(names) != _BLOCK * len(_CLASSES) or not images.keys() >= set(names):
        raise UserError(f"{path}: lacks some of TXL-PBC's 500 images from Raabin-WBC. Get the whole release.")
    collector = Collector(path, _CLASSES)
    for row, name in enumerate(names):
        split = split_in(Path(layout.id_of(images[name].parent)))
        collector.add(layout.sample(images[name], labels=row // _BLOCK, split=split))
    return collector.finish(settings.name, "classification")
