"""The part of a slide to search, from annotations as QuPath exports them."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from bench.core.errors import UserError
from bench.core.files import decode_json, read_text
from bench.core.names import loose

Polygon = list[np.ndarray]  # its outline, then its holes

TUMOUR_NAMES = {"tumour", "tumor", "carcinoma", "invasivecarcinoma", "cancer", "malignant", "ic"}
_UNCLASSIFIED = "unclassified"


class Regions(NamedTuple):
    layers: list[tuple[Polygon, bool]]  # each lies over those before it, and is searched or not
    searched: dict[str, int]  # annotations by class
    left_out: dict[str, int]


class _Annotation(NamedTuple):
    names: list[str]  # a derived class has several, as in Tumor: Positive
    polygon: Polygon

    @property
    def name(self) -> str:
        return ": ".join(self.names) or _UNCLASSIFIED

    @property
    def is_frame(self) -> bool:
        """`Region*` only marks where someone worked."""
        return [loose(name) for name in self.names] == ["region*"]

    @property
    def is_ignored(self) -> bool:
        return any(name.endswith("*") for name in self.names) and not self.is_frame

    @property
    def area(self) -> float:
        return cv2.contourArea(self.polygon[0].astype(np.float32))


def read_regions(path: Path, wanted_class: str | None = None) -> Regions:
    """The tumour, or else what has no class; less the ignored classes, and other classes that are drawn inside it."""
    try:
        annotations = list(_annotations(decode_json(read_text(path), Any, path, "GeoJSON"), []))  # type: ignore[arg-type]
    except (TypeError, ValueError, KeyError, AttributeError, IndexError, RecursionError) as error:
        raise UserError(f"{path}: a polygon is not a list of x and y. Export it from QuPath again.") from error
    if not annotations:
        raise UserError(f"{path}: holds no polygon. Draw the tumour in QuPath, and export the annotations as GeoJSON.")
    searched = _searched_classes(annotations, wanted_class)
    if not searched:
        classes = ", ".join(dict.fromkeys(annotation.name for annotation in annotations))
        raise UserError(
            f"{path}: has no annotation of the class {wanted_class or 'Tumor'}, only {classes}. "
            "Name the class to search with region_class=."
        )
    deciding = [note for note in annotations if note.name in searched or (note.names and not note.is_frame)]
    deciding.sort(key=lambda note: (note.is_ignored and note.name not in searched, -note.area, note.name in searched))
    counts = Counter(annotation.name for annotation in annotations)
    return Regions(
        [(annotation.polygon, annotation.name in searched) for annotation in deciding],
        {name: count for name, count in counts.items() if name in searched},
        {name: count for name, count in counts.items() if name not in searched},
    )


def _searched_classes(annotations: list[_Annotation], wanted_class: str | None) -> set[str]:
    usable = [annotation for annotation in annotations if not annotation.is_ignored]
    if wanted_class:
        return {note.name for note in usable if loose(wanted_class) in map(loose, [note.name, *note.names[:1]])}
    tumour = {note.name for note in usable if note.names and loose(note.names[0]) in TUMOUR_NAMES}
    return tumour or {note.name for note in usable if not note.names or note.is_frame}


def _annotations(content: Any, names: list[str]) -> Iterator[_Annotation]:
    if isinstance(content, list):
        for item in content:
            yield from _annotations(item, names)
    if not isinstance(content, dict):
        return
    properties = content.get("properties") or {}
    kind = properties.get("objectType") or properties.get("object_type") or "annotation"
    if kind != "annotation" or content.get("id") in ("PathDetectionObject", "PathCellObject", "PathTileObject"):
        return
    names = _class_names(properties.get("classification")) or names
    if content.get("type") in ("Polygon", "MultiPolygon"):
        for rings in [content["coordinates"]] if content["type"] == "Polygon" else content["coordinates"]:
            if polygon := [np.array([(float(x), float(y)) for x, y, *_ in ring]) for ring in rings if ring]:
                yield _Annotation(names, polygon)
    for key in ("features", "geometry", "geometries"):
        yield from _annotations(content.get(key), names)


def _class_names(classification: Any) -> list[str]:
    if isinstance(classification, dict):
        classification = classification.get("names") or classification.get("name")
    parts = classification if isinstance(classification, list) else str(classification or "").split(":")
    return [str(part).strip() for part in parts if str(part).strip()]
