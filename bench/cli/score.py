"""`score`: any tool's predictions through the one scorer."""

from pathlib import Path

from bench.api import jobs
from bench.config.invocation import Invocation
from bench.report.terminal import show


def job(invocation: Invocation) -> None:
    show(jobs.score(invocation).document, f"Scores: {Path(invocation.out, 'metrics.json')}")
