"""A document's tables and notes as text."""

from rich import box
from rich.console import Console
from rich.table import Column
from rich.table import Table as RichTable

from bench.report.document import Document, Table, once_each

_WIDTH_IN_FILES = 200
_MOST_NOTES = 20  # on single rows


def show(document: Document, *last_lines: str) -> None:
    _print(_console(), document, last_lines)


def as_text(document: Document) -> str:
    console = _console()
    with console.capture() as captured:
        _print(console, document, ())
    return captured.get()


def _console() -> Console:
    console = Console(markup=False, emoji=False, highlight=False, force_jupyter=False)
    if not console.is_terminal:
        console.width = _WIDTH_IN_FILES
    return console


def _print(console: Console, document: Document, last_lines: tuple[str, ...]) -> None:
    console.print(f"\n{document.title}", style="bold")
    for warning in document.warnings:
        console.print(warning, style="bold red", soft_wrap=True)
    for line in document.answer:
        console.print(line, soft_wrap=True)
    for table in document.tables:
        if table.header[0] and len(document.tables) > 1:
            console.print(table.title, style="bold")
        console.print(_drawn(table))
        for caveat in table.caveats:
            console.print(caveat, style="bold", soft_wrap=True)
        console.print()
    notes = [*document.notes, *once_each({part.title: part.notes for part in document.sections}, "row", _MOST_NOTES)]
    for line in (*document.lines, *(f"Note: {note}" for note in notes), *last_lines):
        console.print(line, soft_wrap=True)


def _drawn(table: Table) -> RichTable:
    first = Column(table.header[0] or table.title, overflow="fold")
    rest = (Column(name, justify="right", overflow="fold") for name in table.header[1:])
    drawn = RichTable(first, *rest, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for row in table.rows:
        drawn.add_row(*row)
    return drawn
