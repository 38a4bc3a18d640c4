"""`adapt`: fit a run to a few labels from the user's own lab."""

from bench.api import jobs
from bench.cli.showing import show_report, validation_row
from bench.cli.sweep import Row
from bench.config.invocation import Invocation


def job(invocation: Invocation) -> Row:
    result = jobs.adapt(invocation)
    show_report(result.document, result.path)
    return validation_row(result, result.metrics["adaptation"]["metric"])
