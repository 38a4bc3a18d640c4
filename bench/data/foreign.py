"""Telling what a file or folder holds when it is not what was asked for."""

import re
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from bench.core.errors import UserError
from bench.data.layout import walk

_FILES_LOOKED_AT, _BYTES_LOOKED_AT = 300, 2**16


class Found(NamedTuple):
    description: str
    advice: str
    readers: tuple[str, ...] = ()


_TO_COCO = "Convert it to COCO JSON, which dataset=coco reads."
_AS_PREDICTIONS = "`score predictions=` reads those; labels need a box around each point."
_AS_TABLE = "Use dataset=csv; or, if it only names patients, give it as dataset.metadata=."
MIDOG_POINTS = Found("MIDOG's points", _AS_PREDICTIONS)
ANY_TABLE = Found("a table (CSV or Excel)", _AS_TABLE, ("csv",))
_COCO = Found("COCO JSON", "Use dataset=coco.", ("coco", "midog"))
_SIGNS = [  # endings, a pattern in the file's start, and what that shows
    (".json", r'"Multiple points"|"points"\s*:\s*\[\s*{\s*"(point|name|prob)', MIDOG_POINTS),
    (".json", r'"shapes"\s*:', Found("LabelMe's JSON", "Use dataset=labelme.", ("labelme",))),
    (".json", r'"from_name"\s*:', Found("Label Studio's own JSON", "Export as COCO or YOLO in its place.")),
    (".json", r'"_via_|"shape_attributes"', Found("VIA's JSON", "Export as COCO in its place.")),
    (".json .geojson", r'"Feature(Collection)?"', Found("GeoJSON outlines", _TO_COCO)),
    (".json", r'"(images|annotations|categories|licenses)"\s*:\s*\[', _COCO),
    (".xml", r"<annotations\b.*<(image|track|version)\b", Found("CVAT's own XML", "Use dataset=cvat.", ("cvat",))),
    (".xml", r"<(\w+:)?annotation\b", Found("Pascal VOC XML", "Use dataset=voc.", ("voc",))),
    (".txt", r"\A\W*\d+([ \t]+[\d.e-]+){4}", Found("YOLO's text files", "Use dataset=yolo.", ("yolo",))),
    (".yaml .yml .data", r"\b(names|train)\s*[:=]", Found("YOLO's settings", "Use dataset=yolo.", ("yolo",))),
    (".csv .tsv", r"x_?(min|1)|bbox|x_?cent", Found("a CSV table of boxes", "Use dataset=csv.", ("csv",))),
    (".csv .tsv .xlsx", r"", ANY_TABLE),
]


def formats_in(path: Path) -> list[Found]:
    """The likeliest first."""
    found: set[Found] = set()
    with suppress(UserError, OSError):
        endings = {ending for sign in _SIGNS for ending in sign[0].split()}
        for file in [path] if path.is_file() else islice(walk(path, endings), _FILES_LOOKED_AT):
            found.update(islice(_formats_of(file), 1))
    return [kind for _, _, kind in _SIGNS if kind in found]


def _formats_of(file: Path) -> list[Found]:
    with file.open("rb") as opened:
        start = opened.read(_BYTES_LOOKED_AT).replace(b"\0", b"").decode(errors="replace")
    return [
        kind
        for endings, pattern, kind in _SIGNS
        if file.suffix.lower() in endings.split() and re.search(pattern, start, re.IGNORECASE | re.DOTALL)
    ]
