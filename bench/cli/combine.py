"""`combine`: an ensemble, or a detector with a classifier, as one run."""

from bench.api import jobs
from bench.cli.showing import show_run
from bench.cli.sweep import Row
from bench.config.invocation import Invocation


def job(invocation: Invocation) -> Row:
    return show_run(jobs.combine(invocation), invocation)
