"""MIDOG's JSON dialect: like COCO, but boxes are x1, y1, x2, y2, and category 2 marks look-alikes.

MIDOG 2021 and MIDOG++: Aubreville et al. 2023; doi 10.6084/m9.figshare.c.6615571; CC0.
"""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np

from bench.core.dataset import Boxes, Dataset, Finding
from bench.core.errors import UserError
from bench.core.files import decode_json, read_text
from bench.data.collector import Collector
from bench.data.layout import Layout, split_called
from bench.data.readers.coco import CocoFile, annotation_files, find_images
from bench.data.settings import DatasetSettings
from bench.data.table import Row, read_table

_MITOSIS, _HARD_NEGATIVE = "1", "2"
_SPLIT_TABLE = "datasets_xvalidation.csv"
_COLUMNS = {"image": ["Slide"], "split": ["Dataset"], "scanner": ["Scanner"], "tumour": ["Tumor"]}
_SPELLINGS = {"Hamammatsu XR": "Hamamatsu XR", "canine lymphoma": "canine lymphosarcoma"}
_FILE_IDS = "Setup.ipynb"  # the only list of MIDOG++'s files; it is read as text, never run


class Options(msgspec.Struct, frozen=True):
    last_image: int | None = None  # the highest image id that belongs to the set
    domains: Literal["scanner", "tumour"] = "scanner"

    def includes(self, image_id: str) -> bool:
        return not (self.last_image and image_id.isdecimal() and int(image_id) > self.last_image)


def image_addresses(folder: Path, settings: DatasetSettings) -> dict[str, str]:
    """By file name. A copy that was made by hand has no list of them."""
    listing = read_text(folder / _FILE_IDS) if (folder / _FILE_IDS).exists() else ""
    return {
        f"{number}.tiff": str(settings.release.image_address).format(file_id)
        for file_id, number in re.findall(r"'(\d+)': '(\d+)\.tiff'", listing)
        if settings.options.includes(number)
    }


def read(path: Path, layout: Layout, settings: DatasetSettings) -> Dataset:
    """Boxes that cross the image's edge stay as they are: clipping would move their centres."""
    (file, text), *others = annotation_files(path).items()
    if others:
        raise UserError(f"{path}: holds both {file.name} and {others[0][0].name}. Set dataset.path to one of them.")
    content = decode_json(text, CocoFile, file, "a MIDOG file with images and annotations")
    boxes, table = _boxes(content, file), _split_table(layout)
    collector = Collector(file, settings.labels.class_names[:1] or ["mitosis"])
    for image, image_file in zip(content.images, find_images(content.images, file, None, layout), strict=True):
        key = str(image.id)
        if not settings.options.includes(key):
            continue
        if table and key not in table:  # images 151–200 were released with no labels; they are not negatives
            collector.findings.append(Finding("unlabelled", image.file_name))
            continue
        row, mitoses = table.get(key, {}), boxes[key, _MITOSIS]
        domain = row.get(settings.options.domains)
        sample = layout.sample(
            image_file,
            image.size,
            id=image.file_name,
            labels=Boxes.of(mitoses, [0] * len(mitoses)),
            hard_negatives=np.array(boxes[key, _HARD_NEGATIVE], float).reshape(-1, 4),
            split=split_called(row.get("split", "")),
            group=key if table else None,  # one image a case
            domain=_SPELLINGS.get(domain, domain) if domain else None,
            source_id=image.id,
        )
        collector.add(sample, clip=False)
    dataset = collector.finish(settings.name, "detection")
    return replace(dataset, roles={dataset.classes[0]: "mitosis"})


def _boxes(content: CocoFile, file: Path) -> dict[tuple[str, str], list[tuple[float, float, float, float]]]:
    """By image and category, in file order, on which the official rule depends."""
    known, boxes = {str(image.id) for image in content.images}, defaultdict(list)
    for number, box in enumerate(content.annotations, start=1):
        image = str(box.image_id)
        category = str(box.category_id)
        (x1, y1, x2, y2) = box.bbox
        if image not in known or category not in (_MITOSIS, _HARD_NEGATIVE):
            raise UserError(f"{file}, box {number}: needs a listed image_id, and category_id 1 (mitosis) or 2 (not).")
        if not (x2 > x1 and y2 > y1):
            raise UserError(
                f"{file}, box {number}: {box.bbox} is not x1, y1, x2, y2. For COCO's boxes, use dataset=coco."
            )
        boxes[image, category].append(box.bbox)
    return boxes


def _split_table(layout: Layout) -> dict[str, Row]:
    file = layout.existing(layout.root / _SPLIT_TABLE)
    rows = read_table(file, _COLUMNS).rows if file else []
    for number, row in rows:
        if not (row.get("image", "").isdecimal() and split_called(row.get("split", ""))):
            raise UserError(
                f"{file}, line {number}: needs an image's number under Slide, and train or test under Dataset."
            )
    return {str(int(row["image"])): row for _, row in rows}
