"""The main job: train, test and report."""

from bench.api import jobs
from bench.cli.showing import show_run
from bench.cli.sweep import Row
from bench.config.invocation import Invocation


def job(invocation: Invocation) -> Row:
    return show_run(jobs.train(invocation), invocation)
