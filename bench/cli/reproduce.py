"""`reproduce`: a paper's tables beside ours."""

from bench.api.jobs import resumable
from bench.cli.showing import show_report
from bench.config.invocation import Invocation
from bench.config.training import training_settings
from bench.core.files import typed
from bench.reproduce.papers import Paper, reproduce


def job(invocation: Invocation) -> None:
    paper = typed(invocation.composed.config["paper"], Paper)
    settings = training_settings(invocation)
    with resumable(settings.out):
        show_report(reproduce(paper, settings, invocation.command_line), settings.out)
