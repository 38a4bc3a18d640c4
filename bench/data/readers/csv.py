"""A table of classes or boxes, as CSV or .xlsx: one file, or one for each split."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from bench.core.dataset import Boxes, Dataset, Finding, Sample
from bench.core.errors import UserError, some
from bench.data.cell_table import (
    HEADINGS,
    TABLE_SUFFIXES,
    are_shares,
    box_layout,
    corners_in,
    is_blank,
    read_cell_table,
    whole,
)
from bench.data.collector import Collector
from bench.data.labelled_photos import LABEL_FILES
from bench.data.layout import Layout, ListedLayout, is_clutter, split_called, split_in, typed_path
from bench.data.metadata import spelt_alike
from bench.data.name_index import NameIndex, plain
from bench.data.reviewed import REVIEW_TABLES, REVIEWED
from bench.data.settings import DatasetSettings
from bench.data.table import Row, Table

_GROUP_FIELDS = {"patient": "group", "lab": "domain", "diagnosis": "diagnosis"}
_EXAMPLE = "'dataset.columns={file:{dataset}_{uid}.png,label:atypical,patient:case}'"


class Options(msgspec.Struct, frozen=True):
    images: str | None = None
    columns: dict[str, str | int | None] | None = None

    def __post_init__(self) -> None:
        if unknown := (self.columns or {}).keys() - HEADINGS.keys():
            raise ValueError(f"columns has no key {some(sorted(unknown))}; it has {', '.join(HEADINGS)}")


def read(path: Path, layout: Layout, settings: DatasetSettings) -> Dataset:
    named = {key: str(text) for key, text in (settings.options.columns or {}).items() if text is not None}
    collector, has_boxes = Collector(path, settings.labels.class_names), set()
    images = _layout_of_images(layout, settings.options.images)
    for file, split in _tables(path, settings).items():
        table = read_cell_table(file, named, advice=f" Or name its columns, as in {_EXAMPLE}.")
        columns = box_layout(table, file)
        has_boxes.add(bool(columns))
        _require_columns(table, file, needs_label=not columns)
        corners = corners_in(table, columns, file) if columns else None
        for sample in _samples(file, table, corners, images, collector):
            collector.add(replace(sample, split=sample.split or split))
        if table.unused and not settings.release.folders:
            collector.notes.append(f"Columns of {file.name} that were not used: {some(table.unused, 8)}.")
    if len(has_boxes) > 1:
        raise UserError(f"{path}: only some of its tables have boxes. Give them all the same columns.")
    dataset = collector.finish(settings.name, "detection" if any(has_boxes) else "classification", sort_classes=True)
    return dataset.with_samples(spelt_alike(dataset.samples))


def _tables(path: Path, settings: DatasetSettings) -> dict[Path, str | None]:
    """Each with the split that its name gives."""
    if path.is_file() or settings.release.marker:
        return {path if path.is_file() else path / str(settings.release.marker): None}
    if (path / REVIEWED).exists() and (path / LABEL_FILES["csv"]).exists():  # beside `predict`'s other tables
        return {path / LABEL_FILES["csv"]: None}
    files = [file for file in sorted(path.iterdir()) if file.suffix.lower() in TABLE_SUFFIXES]
    files = [file for file in files if not is_clutter(file.name) and file.name not in REVIEW_TABLES]
    by_split = {file: split for file in files if (split := split_in(Path(), file.name))}
    if not by_split and len(files) != 1:
        found = some(file.name for file in files) or "no CSV or .xlsx file"
        raise UserError(f"{path}: holds {found}. Set dataset.path to the table of labels.")
    return dict(by_split) or {files[0]: None}


def _layout_of_images(layout: Layout, folder: str | None) -> Layout:
    if not folder or isinstance(layout, ListedLayout):
        return layout
    for place in (Path(folder).expanduser(), layout.root / folder):
        if place.is_dir():
            return type(layout)(place, layout.shown)
    raise UserError(f"dataset.images={folder}: there is no such folder.")


def _require_columns(table: Table, file: Path, needs_label: bool) -> None:
    for key in ("file", "label") if needs_label else ("file",):
        if key not in table.rows[0][1]:
            raise UserError(
                f"{file}: none of its headings ({some(table.headings, 12)}) says that it is the {key}. "
                f"Name its columns, as in {_EXAMPLE}."
            )


def _images_named(names: dict[str, str], layout: Layout) -> dict[str, Path]:
    """`names` gives the place where each is first written."""
    files = layout.all_images
    index, found = NameIndex(list(map(layout.id_of, files)), names), {}
    for name, place in names.items():
        matches = [files[at] for at in index.matches(name)]
        if len(matches) != 1 and (direct := layout.image(layout.root / typed_path(name))):
            matches = [direct]
        if len(matches) > 1:
            raise UserError(f"{place}: {name} could be {some(matches)}. Add its folder, or set dataset.images=.")
        if not matches:
            like = f" Those there are named like {files[0].name}." if files else ""
            raise UserError(
                f"{place}: there is no image {name} under {layout.root}.{like} Correct the row, give their "
                f"folder with dataset.images=, or their names' template, as in {_EXAMPLE}."
            )
        found[name] = matches[0]
    return found


def _samples(
    file: Path, table: Table, corners: np.ndarray | None, images: Layout, collector: Collector
) -> Iterator[Sample]:
    places = [f"{file}, line {line}" for line, _ in table.rows]
    rows = [row for _, row in table.rows]
    if nameless := [place for place, row in zip(places, rows, strict=True) if not row["file"]]:
        raise UserError(f"{nameless[0]}: names no image. Fill it in, or remove the row.")
    paths = _images_named({rows[at]["file"]: places[at] for at in reversed(range(len(rows)))}, images)
    rows_of = defaultdict(list)
    for at, row in enumerate(rows):
        rows_of[paths[row["file"]]].append(at)
    # Folders are often named by class, and an id must not give the label away.
    has_unique_names = len({path.name for path in images.all_images}) == len(images.all_images)
    in_shares = corners is not None and are_shares(corners)
    for path, positions in rows_of.items():
        first, *others = positions
        fields = _fields(rows[first], places[first])
        for at in others:
            if _comparable(_fields(rows[at], places[at])) != _comparable(fields):
                raise UserError(f"{places[at]}: gives {path.name} another patient, lab or split than line "
                                f"{table.rows[first][0]} does. Correct one.")  # fmt: skip
        sample = images.sample(path, id=path.name if has_unique_names else None, **fields)
        labels = {at: whole(rows[at].get("label", "cell")) for at in positions}
        if corners is None:
            named = {collector.class_index(name, places[at]): at for at, name in labels.items() if not is_blank(name)}
            if len(named) > 1:
                raise UserError(f"{places[max(named.values())]}: gives {path.name} a second class. Keep one row.")
            if named:
                yield replace(sample, labels=next(iter(named)))
            else:
                collector.findings.append(Finding("unlabelled", sample.id))
            continue
        boxed = [at for at in positions if not np.isnan(corners[at, 0])]
        if unnamed := [at for at in boxed if is_blank(labels[at])]:
            raise UserError(f"{places[unnamed[0]]}: the box has no class. Fill it in, or remove the row.")
        classes = [collector.class_index(labels[at], places[at]) for at in boxed]
        yield replace(
            sample, labels=Boxes.of((corners[boxed] * (sample.size * 2 if in_shares else 1)).round(6), classes)
        )


def _fields(row: Row, place: str) -> dict[str, Any]:
    if is_blank(row.get("patient", "known")):
        raise UserError(f"{place}: {row['file']} has no patient. Fill it in.")
    if "split" in row and not split_called(row["split"]):
        raise UserError(f"{place}: its split {row['split']!r} is not train, val or test. Correct or rename the column.")
    fields = {field: " ".join(whole(row.get(key, "")).split()) or None for key, field in _GROUP_FIELDS.items()}
    return fields | {"split": split_called(row.get("split", ""))}


def _comparable(fields: dict[str, str | None]) -> list[str]:
    return [plain(value or "") for value in fields.values()]
