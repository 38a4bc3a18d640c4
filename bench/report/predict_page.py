"""`predict`'s page: what not to rely on, each patient's result, and the cells that it rests on."""

from collections import Counter
from collections.abc import Mapping

from bench.clinical.counter import CellCounter
from bench.clinical.counts import PatientResult
from bench.core.errors import counted, some
from bench.core.roles import Roles
from bench.report.count_wording import CALLS, as_counted, call_of, headline, method_of, settledness, status_of
from bench.report.document import RESEARCH_ONLY, Document, Section, Table, links_to, once_each
from bench.report.least_certain import LeastCertain
from bench.report.wording import number, percent

Patients = Mapping[str, PatientResult]

_PREPARATIONS = {"accepted": "as validated", "outside": "OUTSIDE", "cannot tell": "cannot tell"}
_UNRELIABLE, _INCOMPLETE = "don't rely", "incomplete"
_ALARMS = (_UNRELIABLE, _INCOMPLETE, _PREPARATIONS["outside"])
_MOST_CAUSES = 6


def prediction_document(counter: CellCounter, patients: Patients, cells: LeastCertain, notes: list[str]) -> Document:
    roles, is_alone = counter.roles, len(patients) == 1
    sections = [_section(name, patient, cells, is_alone) for name, patient in patients.items()]
    document = Document(
        _title(roles),
        lines=_method(counter, patients),
        notes=[RESEARCH_ONLY, counter.learnt_from, *notes],
        tables=[_patient_table(roles, patients)._replace(links=links_to(sections))],
        facts={"Run": " and ".join(run.name for run in counter.runs), "Model": counter.spec.name},
        sections=sections,
    )
    if not is_alone:
        document.warnings = once_each({name: _warnings(patient) for name, patient in patients.items()}, "patient")
        doubted = {name: [] if it.settled else [f"{status_of(it)}."] for name, it in patients.items()}
        document.answer = [_overview(roles, patients)]
        document.notes[:0] = once_each(doubted, "patient", _MOST_CAUSES)
        return document
    (patient,) = patients.values()
    document.warnings, document.answer = _warnings(patient), _answer(patient)
    if patient.differential:
        document.tables.insert(0, _differential_table(patient))
    return document


def _title(roles: Roles) -> str:
    if roles.plasma:
        return "Plasma cells"
    return "Differential count" if roles.leukocytes else "Cell counts"


def _warnings(patient: PatientResult) -> list[str]:
    warnings = [patient.warning] if patient.warning else []
    return warnings if patient.complete else [*warnings, "The count is incomplete: not every photo could be read."]


def _answer(patient: PatientResult) -> list[str]:
    result = headline(patient)
    if not (patient.marrow or patient.differential) and patient.counted:
        result += f": {some((f'{count:,} {name}' for name, count in patient.counts.items() if count), 8)}"
    raw = f" As counted: {as_counted(patient.marrow)}." if patient.marrow and patient.is_corrected else ""
    return [f"{result}.", f"{status_of(patient)}.{raw}"]


def _overview(roles: Roles, patients: Patients) -> str:
    calls = Counter(call_of(patient.marrow) for patient in patients.values() if patient.marrow)
    by_call = "; ".join(f"{call} for {calls[call]:,}" for call in CALLS.values() if calls[call])
    settled = sum(patient.settled for patient in patients.values())
    if roles.plasma:
        return f"{counted(len(patients), 'patient')}, {settled:,} settled. Plasma cells: {by_call}."
    cells = counted(sum(patient.counted for patient in patients.values()), "white cell" if roles.leukocytes else "cell")
    return f"{counted(len(patients), 'patient')}, {settled:,} complete. {cells} in all."


def _section(name: str, patient: PatientResult, cells: LeastCertain, is_alone: bool) -> Section:
    notes, quality = [], patient.quality
    unchecked = [str(quality.warning("count"))] if quality and quality.verdict == "cannot tell" else []
    if patient.copies:
        pairs = some(f"{copy} of {original}" for copy, original in patient.copies.items())
        notes.append(f"{counted(len(patient.copies), 'photo')} not counted again, being a copy: {pairs}.")
    galleries = {
        f"{label}: {len(shown):,} of {patient.counts[label]:,}, least certain first": shown
        for label in cells.classes
        if (shown := cells.of(name, label, but_photos=patient.copies))
    }
    if is_alone:
        return Section(name, [*unchecked, *notes], galleries)
    tables = [_differential_table(patient)] if patient.differential else []
    return Section(name, notes, galleries, _warnings(patient), [*_answer(patient), *unchecked], tables)


def _patient_table(roles: Roles, patients: Patients) -> Table:
    """What matters most stands on the left, where a phone shows it."""
    rows = [_patient_row(name, patient, roles, len(patients) > 1) for name, patient in patients.items()]
    header = [heading for heading, _ in rows[0]] if rows else ["Patient"]
    return Table("Patients", header, [[text for _, text in row] for row in rows], alarms=_ALARMS)


def _patient_row(name: str, patient: PatientResult, roles: Roles, with_differential: bool) -> list[tuple[str, str]]:
    marrow, used = patient.marrow, patient.photos - len(patient.unreadable) - len(patient.copies)
    row, shown = [("Patient", name)], roles.leukocytes
    if marrow:
        call = f"{call_of(marrow)}, {_state(patient)}"  # in one cell, so that no screen shows the first alone
        row += [
            ("Plasma share", percent(marrow.share, marrow.interval)),
            ("Call", call),
            ("As counted", as_counted(marrow)),
        ]
        shown = shown or (roles.nucleated if len(roles.nucleated) == 2 else [])
    else:
        row.append(("Count", _state(patient)))
    for label in roles.leukocytes if with_differential else ():
        share = (patient.differential or {}).get(label)
        row.append((label, f"{percent(share.share, share.interval)} n={share.count:,}" if share else "–"))
    row += [(label, number(count)) for label, count in patient.counts.items() if label not in shown]
    row.append(("Photos", f"{used:,}" if used == patient.photos else f"{used:,} of {patient.photos:,}"))
    return [*row, ("Preparation", _PREPARATIONS[patient.quality.verdict] if patient.quality else "not checked")]


def _state(patient: PatientResult) -> str:
    if patient.warning or not patient.complete:
        return _UNRELIABLE if patient.warning else _INCOMPLETE
    return settledness(patient) if patient.settled else "not settled"


def _differential_table(patient: PatientResult) -> Table:
    rows = [
        [name, percent(share.share, share.interval), f"{share.count:,} ({percent(share.raw_share)})"]
        for name, share in sorted((patient.differential or {}).items(), key=lambda item: -item[1].share)
    ]
    return Table("Differential", ["Cell", "Share", "As counted"], rows)


def _method(counter: CellCounter, patients: Patients) -> list[str]:
    roles, tiling = counter.roles, counter.spec.preprocessing.tiling
    has_shares = roles.plasma or roles.leukocytes
    methods = {name: [method_of(patient)] for name, patient in patients.items() if has_shares and patient.counted}
    lines = once_each(methods, "patient")
    if roles.having("plasma_cell") and not (roles.plasma or roles.leukocytes):
        lines.append("No plasma share: the run knows no other nucleated cell.")
    if counter.spec.task == "detection":
        lines.append(f"Cells count from confidence {counter.thresholds.describe(counter.classes)}.")
    lines.append(f"Roles: {roles}.")
    if tiling and not counter.mpp:
        lines.append(
            f"A photo that states no resolution is taken at {tiling.source_mpp:g} µm per pixel, as in training."
        )
    return lines
