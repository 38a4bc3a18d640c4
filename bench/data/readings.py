"""A reader study's table: one row for each reading of a slide."""

import re
from pathlib import Path
from typing import NamedTuple

from bench.core.errors import UserError, some
from bench.core.names import loose
from bench.data.name_index import plain
from bench.data.table import Row, as_number, read_table

_COLUMNS = {
    "slide": ("slide", "slide id", "case", "case id", "wsi"),
    "reader": ("reader", "investigator", "pathologist", "rater", "observer"),
    "assisted": ("assisted", "assistance", "ai", "with ai", "condition"),
    "count": ("count", "mitotic count", "mitoses", "mc"),
    "score": ("score", "mitotic score", "ms"),
    "consensus": ("consensus", "consensus score", "truth"),
    "subgroup": ("subgroup", "type", "specimen", "specimen type", "sample type"),
    "x": ("x", "zone x"),
    "y": ("y", "zone y"),
    "radius": ("radius", "zone radius"),
}
_YES = {"yes", "y", "true", "1", "with", "withai", "ai", "assisted"}
_NO = {"no", "n", "false", "0", "without", "withoutai", "noai", "unassisted", "alone"}
_MISSING = {"", "na", "n/a", "nan", "-", "–"}
_HOTSPOT_READERS = {"model", "ai", "hotspot"}

Zone = tuple[float, float, float]


class Reading(NamedTuple):
    mitoses: float | None
    score: int | None
    zone: Zone | None


class Study(NamedTuple):
    readings: dict[bool, dict[str, dict[str, Reading]]]  # by assistance, reader and slide
    consensus: dict[str, int]
    subgroups: dict[str, str]
    hotspots: dict[str, list[Zone]]
    notes: list[str]


def read_study(file: Path) -> Study:
    table, unused, _ = read_table(file, _COLUMNS)
    study = Study({}, {}, {}, {}, [f"Columns that were not used: {some(unused, 8)}."] if unused else [])
    columns = table[0][1].keys() if table else set()
    if not ({"slide", "reader"} <= columns and {"count", "score"} & columns):
        raise UserError(
            f"{file}: needs rows under the columns slide and reader, and count or score. {' '.join(study.notes)}"
        )
    spellings: dict[tuple[str, str], str] = {}
    for line, row in table:
        place = f"{file}, line {line}"
        slide, reader, subgroup = (
            spellings.setdefault((key, plain(text := " ".join(row.get(key, "").split()))), text)
            for key in ("slide", "reader", "subgroup")
        )
        if not (slide and reader):
            raise UserError(f"{place}: has no slide or no reader. Fill it in, or remove the row.")
        reading = Reading(_number(row, "count", place), _score(row, "score", place), _zone(row, place))
        consensus = reading.score if loose(reader) == "consensus" else _score(row, "consensus", place)
        if consensus and study.consensus.setdefault(slide, consensus) != consensus:
            raise UserError(f"{place}: gives slide {slide} another consensus than an earlier row. Correct one.")
        if subgroup and study.subgroups.setdefault(slide, subgroup) != subgroup:
            raise UserError(f"{place}: gives slide {slide} another subgroup than an earlier row. Correct one.")
        if loose(reader) in _HOTSPOT_READERS and reading[:2] == (None, None):
            study.hotspots.setdefault(slide, []).extend(filter(None, [reading.zone]))
        elif loose(reader) != "consensus":
            by_slide = study.readings.setdefault(_assisted(row, place), {}).setdefault(reader, {})
            if by_slide.setdefault(slide, reading) is not reading:
                raise UserError(f"{place}: {reader} has read {slide} this way in an earlier row. Keep one of them.")
    if not study.readings:
        raise UserError(f"{file}: holds no reader's rows. Add them.")
    return study


def _assisted(row: Row, place: str) -> bool:
    if (text := loose(row.get("assisted", "no")).removesuffix(".0")) not in _YES | _NO:
        raise UserError(f"{place}: assisted is {row['assisted']!r}. Write yes or no.")
    return text in _YES


def _number(row: Row, key: str, place: str) -> float | None:
    if (text := row.get(key, "")).casefold() in _MISSING:
        return None
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise UserError(
            f"{place}: the comma in {key} {text} may mark thousands or decimals. Write it with none, or with a point."
        )
    value = as_number(text)
    if not abs(value) < 1e12 or (value < 0 and key not in ("x", "y")):
        raise UserError(f"{place}: {key} is {text!r}. Write a plain number from 0 up, or leave it empty.")
    return value


def _score(row: Row, key: str, place: str) -> int | None:
    if (value := _number(row, key, place)) not in (None, 1, 2, 3):
        raise UserError(f"{place}: {key} is {row[key]}, but a mitotic score is 1, 2 or 3. Correct it.")
    return None if value is None else int(value)


def _zone(row: Row, place: str) -> Zone | None:
    x, y, radius = (_number(row, key, place) for key in ("x", "y", "radius"))
    if x is None and y is None:
        return None
    if x is None or y is None or radius is None:
        raise UserError(f"{place}: a counting zone needs x, y and radius, all in one unit. Add what is missing.")
    return x, y, radius
