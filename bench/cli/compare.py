"""`compare`: the paired difference of runs or entries."""

from bench.api import jobs
from bench.cli.showing import show_report
from bench.config.invocation import Invocation


def job(invocation: Invocation) -> None:
    show_report(jobs.compare(invocation).document, invocation.out)
