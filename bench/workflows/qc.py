"""`qc`: whether batches were prepared like a reference."""

from typing import Annotated

import msgspec

from bench.core.errors import UserError
from bench.core.files import write_json, write_text
from bench.data.settings import Microns
from bench.quality.batches import inspect
from bench.report.document import Document
from bench.report.quality_page import quality_document
from bench.runs.ready import run_path
from bench.runs.results_folder import ResultsFolder

QC_FORMAT = 1


class QcSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    references: list[str] | str
    source: str
    images: Annotated[int, msgspec.Meta(ge=1, le=1000)]
    mpp: Microns | None
    out: str


def check_batches(settings: QcSettings) -> tuple[Document, list[str]]:
    """The page, and the files that could not be read."""
    out = ResultsFolder(settings.out, "qc", ["qc.json", "report.html"])
    references = [settings.references] if isinstance(settings.references, str) else settings.references
    if not references:
        raise UserError("`qc` needs at least one of references=.")
    found = inspect(list(map(run_path, references)), settings.source, settings.images, settings.mpp, out.path)
    document = quality_document(found)
    results = {"format": QC_FORMAT, "batches": found.verdicts, "references": found.described, "notes": document.notes}
    # A batch that was judged stays as it is; more may join it.
    judged = [f"{name} {verdict.qualities}" for name, verdict in found.verdicts.items() if verdict.qualities]
    with out.writing(found.described, judged) as folder:
        for reference in found.references:
            if reference.name in found.reference_fields:
                reference.save(folder / "references" / f"{reference.name}.json")
        write_text(folder / "report.html", document.html())
        write_json(folder / "qc.json", results)
    return document, found.problems
