"""`audit`: check data before training."""

from bench.api import jobs
from bench.cli.showing import show_report
from bench.config.invocation import Invocation


def job(invocation: Invocation) -> None:
    show_report(jobs.audit(invocation).document, invocation.out)
