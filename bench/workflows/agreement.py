"""`agreement`: the statistics of a reader study."""

from pathlib import Path

import msgspec

from bench.clinical.agreement import agreement
from bench.core.files import write_json, write_text
from bench.data.readings import read_study
from bench.report.agreement_page import agreement_document
from bench.report.document import Document
from bench.runs.results_folder import ResultsFolder


class AgreementSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    source: str
    cutoffs: tuple[float, float]
    out: str


def analyse_study(settings: AgreementSettings) -> Document:
    out = ResultsFolder(settings.out, "agreement", ["agreement.json", "report.html"])
    results = agreement(read_study(Path(settings.source).expanduser()), settings.cutoffs)
    document = agreement_document(results)
    with out.writing(results) as folder:
        write_text(folder / "report.html", document.html())
        write_json(folder / "agreement.json", results)
    return document
