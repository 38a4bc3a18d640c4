"""`agreement`: the statistics of a reader study."""

from pathlib import Path

from bench.config.invocation import Invocation
from bench.report.terminal import show
from bench.workflows.agreement import AgreementSettings, analyse_study


def job(invocation: Invocation) -> None:
    show(analyse_study(invocation.settings(AgreementSettings)), f"Results: {Path(invocation.out, 'agreement.json')}")
