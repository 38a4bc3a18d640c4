"""`audit`: check data before training."""

from typing import Any

from bench.core.files import write_json, write_text
from bench.data.audit.checks import audit
from bench.data.settings import DatasetSettings, DataSource
from bench.report.audit_page import audit_document
from bench.report.document import Document
from bench.runs.results_folder import ResultsFolder


class AuditSettings(DataSource, frozen=True, kw_only=True, forbid_unknown_fields=True):
    against: DatasetSettings | None = None
    out: str


def audit_dataset(settings: AuditSettings) -> tuple[dict[str, Any], Document]:
    """The contents of `audit.json`, and the page."""
    out = ResultsFolder(settings.out, "audit", ["audit.json", "report.html"])
    found = audit(settings, settings.source(settings.against) if settings.against else None)
    document = audit_document(found)
    with out.writing(found.summary) as folder:
        write_text(folder / "report.html", document.html())
        write_json(folder / "audit.json", found.summary)
    return found.summary, document
