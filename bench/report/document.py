"""A result as tables, figures and pictures: for a self-contained page, a notebook or the terminal."""

import base64
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from bench.core.errors import counted, some
from bench.report.wording import short_names

RESEARCH_ONLY = "This is research software, not a diagnosis."

Captioned = tuple[np.ndarray, str]


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    caveats: Sequence[str] = ()  # shown right under it
    links: Mapping[str, str] = {}  # by a row's first cell
    alarms: tuple[str, ...] = ()  # cells that end in one of these texts stand out

    def wordy_columns(self) -> list[int]:
        """Those of sentences or long names, which read better from the left."""
        columns = enumerate(zip(*self.rows, strict=False))
        return [at for at, cells in columns if at and any(len(cell) > 32 and "[" not in cell for cell in cells)]

    def phone_names(self) -> list[str]:
        """A row's link leads to its whole name, so on a narrow screen it can be short."""
        names = [row[0] for row in self.rows]
        return short_names(names, 22) if len(names) > 1 else names


class Section(NamedTuple):
    """The details of a table's row. Of several, the page shows only the one that was linked to: see `links_to`."""

    title: str
    notes: list[str]
    galleries: dict[str, list[Captioned]]
    warnings: Sequence[str] = ()  # these three repeat what the top of the page says, so the terminal leaves them out
    answer: Sequence[str] = ()
    tables: Sequence[Table] = ()


def links_to(sections: Sequence[Section]) -> dict[str, str]:
    """For a table whose rows start with the titles of the document's sections."""
    return {section.title: f"#part-{number}" for number, section in enumerate(sections, start=1)}


def once_each(texts: Mapping[str, Sequence[str]], noun: str, most: int = 2) -> list[str]:
    """Each text once, after the names of those that it is about; or alone, if it is about all of them."""
    about = defaultdict(list)
    for name, own in texts.items():
        for text in own:
            about[text].append(name)
    commonest = sorted(about, key=lambda text: -len(about[text]))
    short = dict(zip(texts, short_names(texts), strict=True))
    names = {text: some(map(short.get, about[text]), 2) for text in commonest[:most]}
    lines = [text if len(about[text]) == len(texts) else f"{whose}: {text}" for text, whose in names.items()]
    if others := list(dict.fromkeys(name for text in commonest[most:] for name in about[text])):
        lines.append(f"There is more on {counted(len(others), noun)}: see the table.")
    return lines


@dataclass
class Document:
    title: str
    lines: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    figures: dict[str, Any] = field(default_factory=dict)  # by their alternative text
    details: list[Table] = field(default_factory=list)  # after the figures, and only on the page
    galleries: dict[str, list[Captioned]] = field(default_factory=dict)  # by their heading
    legend: str = ""  # of the galleries
    paired: bool = False  # whether their pictures come two by two
    facts: dict[str, str] = field(default_factory=dict)
    facts_title: str = "Record"
    links: dict[str, str] = field(default_factory=dict)
    sortable: bool = False
    warnings: list[str] = field(default_factory=list)  # first of all
    answer: list[str] = field(default_factory=list)  # the result in a line or two, before any table
    sections: list[Section] = field(default_factory=list)

    def html(self) -> str:
        return self._rendered("page.html")

    def notebook_html(self) -> str:
        """Only the tables and figures, with no styles that would leak into the notebook."""
        return self._rendered("notebook.html")

    def _rendered(self, template: str) -> str:
        """Everything that a template is handed is escaped."""
        import jinja2

        environment = jinja2.Environment(
            loader=jinja2.PackageLoader("bench.report"),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters |= {"figure_uri": _figure_uri, "picture_uri": _picture_uri}
        return environment.get_template(template).render(vars(self))


def _figure_uri(figure: Any) -> str:
    from bench.report.plots import render  # matplotlib takes longer to import than a photo to predict

    return f"data:image/svg+xml;base64,{base64.b64encode(render(figure)).decode()}"


def _picture_uri(pixels: np.ndarray) -> str:
    import cv2

    options = [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444, cv2.IMWRITE_JPEG_QUALITY, 85]
    encoded = cv2.imencode(".jpg", pixels[..., ::-1], options)[1].tobytes()
    return f"data:image/jpeg;base64,{base64.b64encode(encoded).decode()}"
