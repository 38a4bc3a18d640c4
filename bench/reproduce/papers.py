"""A paper's config names a procedure; the procedure turns training settings into a page."""

import importlib
from typing import Any, Literal, NamedTuple

import msgspec

from bench.core.files import write_json, write_text
from bench.report.document import Document
from bench.runs.results_folder import ResultsFolder
from bench.training.settings import CascadeSettings, TrainSettings

REPRODUCTION_FORMAT = 1


class Paper(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    title: str
    procedure: Literal["patients", "classifiers", "cascade", "quality"]  # a module of this package
    reported: dict[str, Any] = {}  # the paper's own figures
    options: dict[str, Any] = {}  # the procedure's


class Reproduction(NamedTuple):
    document: Document
    results: dict[str, Any]


def reproduce(paper: Paper, settings: TrainSettings | CascadeSettings, command: str) -> Document:
    """Its runs are folders in `out`, so the same command resumes it."""
    out = ResultsFolder(settings.out, "reproduce", ["reproduction.json", "report.html"])
    procedure = importlib.import_module(f"bench.reproduce.{paper.procedure}")
    with out.writing([paper, settings.first.dataset.name, settings.recipe()]) as folder:
        document, results = procedure.reproduce(paper, settings, command)
        document.facts = {"Command": command, **document.facts}
        write_text(folder / "report.html", document.html())
        write_json(folder / "reproduction.json", {"format": REPRODUCTION_FORMAT, "paper": paper.name, **results})
    return document
