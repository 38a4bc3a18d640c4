"""`test`: a finished run on other data."""

from bench.api import jobs
from bench.cli.launch import launch
from bench.cli.showing import show_run


def main(arguments: list[str]) -> None:
    launch("test", arguments, lambda invocation: show_run(jobs.test(invocation)))
