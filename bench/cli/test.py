"""`test`: a finished run on other data."""

from bench.api import jobs
from bench.cli.showing import show_run
from bench.cli.sweep import Row
from bench.config.invocation import Invocation


def job(invocation: Invocation) -> Row:
    return show_run(jobs.test(invocation), invocation)
