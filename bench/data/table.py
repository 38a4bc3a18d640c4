"""CSV files as spreadsheets save them."""

import csv
import io
from collections.abc import Mapping, Sequence
from pathlib import Path

from bench.core.errors import UserError
from bench.core.files import read_text
from bench.core.names import loose, nfc

Row = dict[str, str]


def read_table(file: Path, columns: Mapping[str, Sequence[str]]) -> list[tuple[int, Row]]:
    """Numbered rows, keyed like `columns`, which lists each column's headings from the likeliest down.

    The header is the first row with two known headings, under whichever separator gives one.
    """
    text = read_text(file)
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
        try:
            rows = [(reader.line_num, [nfc(cell.strip()) for cell in cells]) for cells in reader]
        except csv.Error as error:
            raise UserError(f"{file}, line {reader.line_num}: is not valid CSV ({error}). Save it again.") from error
        rows = [(number, cells) for number, cells in rows if any(cells)]
        for at, (_, header) in enumerate(rows[:50]):
            if len(positions := _positions(header, columns)) >= 2:
                return [
                    (number, {key: cells[column] if column < len(cells) else "" for key, column in positions.items()})
                    for number, cells in rows[at + 1 :]
                    if cells != header
                ]
    headings = ", ".join(names[0] for names in columns.values())
    raise UserError(f"{file}: has no header row. It needs at least two of these columns: {headings}.")


def _positions(header: list[str], columns: Mapping[str, Sequence[str]]) -> dict[str, int]:
    cells = [loose(cell) for cell in header]
    found = {
        key: [cells.index(loose(name)) for name in names if loose(name) in cells] for key, names in columns.items()
    }
    return {key: positions[0] for key, positions in found.items() if positions}
