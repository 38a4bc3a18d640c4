"""Tables as spreadsheets save them: CSV with any separator, or .xlsx."""

import csv
import io
import math
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from bench.core.errors import UserError, some
from bench.core.files import read_bytes, read_text
from bench.core.names import loose, nfc
from bench.data.layout import IMAGE_SUFFIXES

Row = dict[str, str]
Lines = list[tuple[int, list[str]]]

_MOST_TITLE_ROWS = 50
_UNIT = re.compile(r"[(\[].*?[)\]]|\s(?:per|on|in)\s.*|/.*|[.:?#*]+$", re.IGNORECASE | re.DOTALL)


class Table(NamedTuple):
    rows: list[tuple[int, Row]]  # with their line numbers
    unused: list[str]  # headings that were not understood
    headings: list[str]


def read_table(file: Path, columns: Mapping[str, Sequence[str]], advice: str = "") -> Table:
    """Rows are keyed like `columns`, which lists each column's headings from the likeliest down.

    The header is the first row with two known headings, in whichever sheet or under whichever separator has one.
    """
    widest: list[str] = []
    for lines in _sheets(file) if file.suffix.lower() in (".xlsx", ".xlsm", ".xls", ".ods") else _separations(file):
        lines = [(number, cells) for number, cells in lines if any(cells)]
        for at, (_, header) in enumerate(lines[:_MOST_TITLE_ROWS]):
            positions = _positions(header, columns, file)
            if len(set(positions.values())) >= 2:
                rows = [(number, _keyed(cells, positions)) for number, cells in lines[at + 1 :] if cells != header]
                used = set(positions.values())
                unused = [heading for column, heading in enumerate(header) if heading and column not in used]
                return Table(rows, unused, list(filter(None, header)))
            widest = max(widest, list(filter(None, header)), key=len)
    wanted = some((names[0] for names in columns.values()), 10)
    if not widest or any(cell.isdecimal() or Path(cell).suffix.lower() in IMAGE_SUFFIXES for cell in widest):
        raise UserError(f"{file}: has no header row. It needs at least two of these columns: {wanted}.")
    raise UserError(
        f"{file}: its headings are {some(widest, 12)}. Rename at least two of them to one of: {wanted}.{advice}"
    )


def as_number(text: str) -> float:
    """With a decimal point or comma; NaN if it is no number."""
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return math.nan


def _separations(file: Path) -> Iterator[Lines]:
    text = read_text(file)
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
        try:
            yield [(reader.line_num, [nfc(cell.strip()) for cell in cells]) for cells in reader]
        except csv.Error as error:
            raise UserError(f"{file}, line {reader.line_num}: is not valid CSV ({error}). Save it again.") from error


def _sheets(file: Path) -> Iterator[Lines]:
    import openpyxl

    try:
        for sheet in openpyxl.load_workbook(io.BytesIO(read_bytes(file)), read_only=True, data_only=True):
            rows = enumerate(sheet.iter_rows(values_only=True), start=1)
            yield [(number, ["" if cell is None else nfc(str(cell).strip()) for cell in row]) for number, row in rows]
    except (zipfile.BadZipFile, KeyError, ValueError, OSError, SyntaxError) as error:
        raise UserError(f"{file}: is not an .xlsx workbook. Save it as .xlsx or as CSV.") from error


def _positions(header: list[str], columns: Mapping[str, Sequence[str]], file: Path) -> dict[str, int]:
    """A heading as it stands wins over one with a unit or remark, such as 'Count (2 mm²)'."""
    positions = {}
    for headings in (header, [_UNIT.sub("", heading) for heading in header]):
        spellings = [loose(heading) for heading in headings]
        for key, names in columns.items():
            name = next((loose(name) for name in names if loose(name) in spellings), None)
            if name is None or key in positions:
                continue
            positions[key] = spellings.index(name)
            rivals = [heading for heading, spelling in zip(header, spellings, strict=True) if spelling == name]
            if len(set(rivals)) > 1:
                raise UserError(f"{file}: the columns {' and '.join(rivals)} could each be the {key}. Rename one.")
    return positions


def _keyed(cells: list[str], positions: Mapping[str, int]) -> Row:
    return {key: cells[column] if column < len(cells) else "" for key, column in positions.items()}
