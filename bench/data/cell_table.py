"""A table with a row for each cell: its image, its class, and perhaps its box. Labels and predictions share it."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from bench.core.errors import UserError, some
from bench.core.names import loose
from bench.data.metadata import FILE_HEADINGS, GROUP_HEADINGS
from bench.data.table import Row, Table, as_number, read_table

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".ods")
HEADINGS: dict[str, Sequence[str]] = {
    "file": (*FILE_HEADINGS[:-2], "file path", "image path", "image file", "img", "photo", *FILE_HEADINGS[-2:]),
    "label": ("label", "class", "class name", "label name", "category", "cell type", "labels", "target", "type"),
    "patient": GROUP_HEADINGS["group"],
    "lab": GROUP_HEADINGS["domain"],
    "diagnosis": GROUP_HEADINGS["diagnosis"],
    "split": ("split", "subset", "set", "partition"),
    "x1": ("x1", "xmin", "xtl", "left"),
    "y1": ("y1", "ymin", "ytl", "top"),
    "x2": ("x2", "xmax", "xbr", "right"),
    "y2": ("y2", "ymax", "ybr", "bottom"),
    "x": ("bbox x", "x"),
    "y": ("bbox y", "y"),
    "x_center": ("x center", "x centre", "center x", "centre x", "cx", "xc"),
    "y_center": ("y center", "y centre", "center y", "centre y", "cy", "yc"),
    "width": ("bbox width", "box width", "w", "width"),
    "height": ("bbox height", "box height", "h", "height"),
    "bbox": ("bbox",),
}
_BOX_LAYOUTS = (  # the first that the table has; beside corners, width and height are the image's
    ("x1", "y1", "x2", "y2"),
    ("bbox",),
    ("x_center", "y_center", "width", "height"),
    ("x1", "y1", "width", "height"),
    ("x", "y", "width", "height"),
)
_PLACEHOLDER = re.compile(r"\{([^{}:]+)(?::0?(\d+)d)?\}")
_NOTHING = {"", "na", "n/a", "nan", "null", "#n/a"}


def read_cell_table(
    file: Path, named: Mapping[str, str], further: Mapping[str, Sequence[str]] | None = None, advice: str = ""
) -> Table:
    """`named` gives some columns' headings, or templates of headings in braces."""
    templates = {key: text if _PLACEHOLDER.search(text) else f"{{{text}}}" for key, text in named.items()}
    headings = {found[1] for template in templates.values() for found in _PLACEHOLDER.finditer(template)}
    taken = {loose(text) for text in named.values()}
    known = {**HEADINGS, **(further or {})}
    columns = {key: [name for name in names if loose(name) not in taken] for key, names in known.items()}
    columns = {key: names for key, names in columns.items() if key not in named and names}
    table = read_table(file, {f"{{{heading}}}": [heading] for heading in sorted(headings)} | columns, advice)
    if not table.rows:
        raise UserError(f"{file}: has no rows under its header. Add one for each cell.")
    if missing := [heading for heading in sorted(headings) if f"{{{heading}}}" not in table.rows[0][1]]:
        raise UserError(
            f"{file}: has no column {some(missing)}, which dataset.columns names. "
            f"Its headings are {some(table.headings, 12)}."
        )
    for _, row in table.rows:
        row |= {key: _filled(template, row) for key, template in templates.items()}
    return table


def _filled(template: str, row: Row) -> str:
    """Empty if any of its parts is."""
    if not all(row[f"{{{found[1]}}}"] for found in _PLACEHOLDER.finditer(template)):
        return ""
    return _PLACEHOLDER.sub(lambda found: whole(row[f"{{{found[1]}}}"]).zfill(int(found[2] or 0)), template)


def whole(text: str) -> str:
    """A column of whole numbers that has gaps is often saved with decimals."""
    return re.sub(r"^(\d+)[.,]0$", r"\1", text)


def is_blank(text: str) -> bool:
    return text.casefold() in _NOTHING


def box_layout(table: Table, file: Path) -> tuple[str, ...]:
    """The columns that give a box; none for a table of classes."""
    present = table.rows[0][1].keys()
    layout = next((keys for keys in _BOX_LAYOUTS if present >= set(keys)), ())
    if not layout and present & set(_BOX_LAYOUTS[0]):
        lacking = some((key for key in _BOX_LAYOUTS[0] if key not in present), 4)
        raise UserError(f"{file}: has only a part of a box's columns, and lacks {lacking}. Add or rename them.")
    return layout


def corners_in(table: Table, layout: tuple[str, ...], file: Path) -> np.ndarray:
    """x1, y1, x2, y2 for each row; NaN where a row has no box."""
    values = np.full((len(table.rows), 4), np.nan)
    for at, (line, row) in enumerate(table.rows):
        texts = re.split(r"[\s,;]+", row["bbox"].strip("[]() ")) if layout == ("bbox",) else list(map(row.get, layout))
        if all(is_blank(text or "") for text in texts):
            continue
        if len(texts) != 4:
            raise UserError(f"{file}, line {line}: bbox is {row['bbox']!r}. Give [x, y, width, height].")
        values[at] = [number_in(text or "", f"{file}, line {line}") for text in texts]
    start, rest = values[:, :2], values[:, 2:]
    if layout == _BOX_LAYOUTS[0]:
        return np.hstack([np.minimum(start, rest), np.maximum(start, rest)])
    if len(negative := np.flatnonzero((rest < 0).any(axis=1))):
        raise UserError(f"{file}, line {table.rows[negative[0]][0]}: the box has a negative size. Correct it.")
    start = start - rest / 2 if "x_center" in layout else start
    return np.hstack([start, start + rest])


def are_shares(corners: np.ndarray) -> bool:
    """Whether the boxes are given from 0 to 1, and not in pixels."""
    return bool(np.nanmax(np.abs(corners), initial=0) <= 1.25)


def number_in(text: str, place: str) -> float:
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise UserError(f"{place}: the comma in {text} may mark thousands or decimals. Write it with a point, or none.")
    digits = re.sub(r"(?<=\d)[,.\s'](?=\d{3}[,.]\d+$)", "", text)  # before a decimal mark, another marks thousands
    value = as_number(digits.removesuffix("%").replace("−", "-"))
    if not np.isfinite(value):
        raise UserError(f"{place}: {text!r} should be a number. Correct it, or remove the row.")
    return value / 100 if text.endswith("%") else value
