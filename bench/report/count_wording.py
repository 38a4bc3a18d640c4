"""A patient's result in words, for the terminal, the report and the phone alike."""

import shlex
from pathlib import Path

from bench.clinical.counts import PatientResult
from bench.core.errors import counted
from bench.report.wording import percent
from bench.scoring.marrow import CALL_PERCENT, PlasmaShare

CALLS = {"diseased": f"{CALL_PERCENT}% or more", "normal": f"below {CALL_PERCENT}%", None: "no call"}


def call_of(marrow: PlasmaShare) -> str:
    return CALLS[marrow.call]


def settledness(patient: PatientResult) -> str:
    if not patient.settled:
        return f"not settled ({'; '.join(patient.doubts)}): {'; '.join(patient.advice)}"
    return "settled" if patient.marrow else "complete"


def status_of(patient: PatientResult) -> str:
    """As a sentence."""
    status = settledness(patient)
    return status[0].upper() + status[1:]


def headline(patient: PatientResult) -> str:
    if patient.marrow and patient.marrow.share is not None:
        return f"Plasma cells {percent(patient.marrow.share, patient.marrow.interval)}: {call_of(patient.marrow)}"
    if patient.differential:
        return f"Differential of {counted(patient.counted, 'white cell')}"
    return counted(sum(patient.counts.values()), "cell")


def as_counted(marrow: PlasmaShare) -> str:
    return f"{marrow.plasma:,} of {marrow.plasma + marrow.other:,} ({percent(marrow.raw_share)})"


def how_to_review(folder: Path) -> str:
    return f"To review the cells: cellbench review {shlex.quote(f'source={folder}')}"


def method_of(patient: PatientResult) -> str:
    if not (patient.marrow or patient.differential):
        return "The counts are the model's, with any corrections that a person has made."
    if patient.is_corrected:
        return "Shares are corrected for the model's mistakes. Their 95% intervals cover those and the sampling."
    return "Shares are as counted. Their 95% intervals cover the sampling of cells, not the model's mistakes."
