"""`compare`: the paired difference of runs or entries."""

from bench.api import jobs
from bench.cli.launch import launch
from bench.cli.showing import show_report
from bench.config.invocation import Invocation


def main(arguments: list[str]) -> None:
    launch("compare", arguments, _job)


def _job(invocation: Invocation) -> None:
    show_report(jobs.compare(invocation).document, invocation.out)
