"""`audit`: check data before training."""

from bench.cli.launch import Config, launch, settings_of
from bench.cli.terminal import show
from bench.core.files import write_json, write_text
from bench.data.audit import audit
from bench.data.settings import DatasetSettings, DataSource
from bench.report.audit_page import audit_page, audit_tables, audit_title
from bench.runs.folder import free_folder


class AuditSettings(DataSource, frozen=True, kw_only=True, forbid_unknown_fields=True):
    against: DatasetSettings | None = None
    out: str


def main(arguments: list[str]) -> None:
    # Hydra's own spelling for a second choice from one group is not one that users would guess.
    launch("audit", [f"dataset@{each}" if each.startswith("against=") else each for each in arguments], _job)


def _job(config: Config, command: str) -> None:
    settings = settings_of(config, AuditSettings)
    out = free_folder(settings.out)
    found = audit(settings, settings.source(settings.against) if settings.against else None)
    write_text(out / "report.html", audit_page(found))
    write_json(out / "audit.json", found.summary)
    notes = (f"Note: {note}" for note in found.dataset.notes)
    show(audit_title(found), audit_tables(found), [*notes, f"Report: {out / 'report.html'}"])
