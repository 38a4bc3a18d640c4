"""`combine`: an ensemble, or a detector with a classifier, as one run."""

from bench.api import jobs
from bench.cli.launch import launch
from bench.cli.showing import show_run


def main(arguments: list[str]) -> None:
    launch("combine", arguments, lambda invocation: show_run(jobs.combine(invocation)))
