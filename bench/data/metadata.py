"""Patients, labs and diagnoses, from a CSV file or a file-name pattern."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from bench.core.dataset import Sample
from bench.core.errors import UserError, counted, some
from bench.core.names import nfc
from bench.data.name_index import NameIndex, plain
from bench.data.table import Row, read_table

GROUP_HEADINGS = {
    "group": ("patient", "patient id", "case", "case id", "slide", "slide id", "group"),
    "domain": ("lab", "scanner", "site", "domain"),
    "diagnosis": ("diagnosis",),
}
_SOURCE = ("source dataset", "source", "dataset")
FILE_HEADINGS = ("file", "file name", "image", "image name", "image id", "path", "name", "id")
_METADATA = {"file": FILE_HEADINGS, **GROUP_HEADINGS}


def from_pattern(samples: Sequence[Sample], pattern: str) -> list[Sample]:
    """A regular expression on the file's name, or on its whole id if the pattern holds a slash."""
    try:
        expression = re.compile(nfc(pattern), re.IGNORECASE)
    except re.error as error:
        raise UserError(f"dataset.pattern={pattern} is not a regular expression: {error}.") from error
    fields = {name: field for field, names in GROUP_HEADINGS.items() for name in names}
    if not expression.groups or expression.groupindex.keys() - fields.keys():
        raise UserError(
            f"dataset.pattern={pattern} must capture patient, lab or diagnosis, as in '(?P<patient>[^_]+)_'."
        )
    captures: dict[str, int] = {fields[name]: at for name, at in expression.groupindex.items()} or {"group": 1}
    whole_id = "/" in pattern
    found = [expression.search(sample.id if whole_id else Path(sample.id).name) for sample in samples]
    rows = [{field: hit[at] or "" for field, at in captures.items()} if hit else None for hit in found]
    return _applied(samples, rows, f"dataset.pattern={pattern}", "Widen the pattern, or rename them")


def with_sources(samples: Sequence[Sample], file: Path) -> list[Sample]:
    """The dataset that each image was drawn from is its lab, unless it has one."""
    named, _ = from_table(samples, file, {"file": ("new image name", *FILE_HEADINGS), "source": _SOURCE})
    return [replace(sample, domain=sample.domain or sample.source) for sample in named]


def from_table(
    samples: Sequence[Sample], file: Path, columns: Mapping[str, Sequence[str]] = _METADATA
) -> tuple[list[Sample], list[str]]:
    """Rows by file, or by patient where the patients are already known. Also returns notes."""
    table = read_table(file, columns)
    key = "file" if table.rows and "file" in table.rows[0][1] else "group"
    rows = [(number, row) for number, row in table.rows if row.get(key)]
    index = NameIndex([sample.id for sample in samples], [row[key] for _, row in rows])
    of_group = defaultdict(list)
    for at, sample in enumerate(samples):
        of_group[plain(sample.group or "")].append(at)
    found: dict[int, tuple[int, Row]] = {}
    for number, row in rows:
        values = {field: " ".join(text.split()) for field, text in row.items() if field != key}
        for field, noun in (("group", "patient"), ("source", "source")):
            if values.get(field) == "":
                raise UserError(f"{file}, line {number}: {row[key]} has no {noun}. Fill it in.")
        positions = index.matches(row[key]) if key == "file" else of_group[plain(row[key])]
        if key == "file" and len({Path(samples[at].id).parent for at in positions}) > 1:
            candidates = some(samples[at].id for at in positions)
            raise UserError(f"{file}, line {number}: {row[key]} could be {candidates}. Add its folder to its name.")
        for at in positions:
            earlier_line, earlier = found.setdefault(at, (number, values))
            if earlier != values:
                raise UserError(f"{file}, lines {earlier_line} and {number}: disagree on {samples[at].id}. Keep one.")
    matched = [found[at][1] if at in found else None for at in range(len(samples))]
    notes = [f"Columns of {file.name} that were not used: {some(table.unused, 8)}."] if table.unused else []
    return _applied(samples, matched, str(file), "Add a row for each"), notes


def _applied(samples: Sequence[Sample], rows: Sequence[Row | None], source: str, fix: str) -> list[Sample]:
    if unmatched := [sample.id for sample, row in zip(samples, rows, strict=True) if row is None]:
        raise UserError(f"{source}: matches nothing for {counted(len(unmatched), 'image')}: {some(unmatched)}. {fix}.")
    given: list[dict[str, Any]] = [{field: value for field, value in (row or {}).items() if value} for row in rows]
    return spelt_alike([replace(sample, **fields) for sample, fields in zip(samples, given, strict=True)])


def spelt_alike(samples: Sequence[Sample]) -> list[Sample]:
    """'P01' and 'p01' are one patient; as two, they could land on both sides of a split."""
    spellings: dict[tuple[str, str], str] = {}

    def fields_of(sample: Sample) -> dict[str, Any]:
        values = {field: value for field in (*GROUP_HEADINGS, "source") if (value := getattr(sample, field))}
        return {field: spellings.setdefault((field, plain(value)), value) for field, value in values.items()}

    return [replace(sample, **fields_of(sample)) for sample in samples]
