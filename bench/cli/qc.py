"""`qc`: whether batches were prepared like a reference."""

from bench.cli.showing import show_report
from bench.config.invocation import Invocation
from bench.core.errors import UserError, counted
from bench.workflows.qc import QcSettings, check_batches


def job(invocation: Invocation) -> None:
    document, problems = check_batches(invocation.settings(QcSettings))
    show_report(document, invocation.out)
    if problems:
        raise UserError(f"{counted(len(problems), 'file')} could not be read; the notes above name them.")
