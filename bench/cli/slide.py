"""`slide`: the mitotic count of a whole slide, or of each in a folder."""

from pathlib import Path

from bench.api.jobs import resumable
from bench.cli.showing import show_report
from bench.cli.sweep import Row
from bench.clinical.mitotic_count import SlideSettings
from bench.config.invocation import Invocation
from bench.core.errors import UserError, counted
from bench.report.slide_page import COHORT_COLUMNS
from bench.workflows.slide import count_slides


def job(invocation: Invocation) -> Row:
    settings = invocation.settings(SlideSettings)
    with resumable(settings.out):
        summaries, document, problems = count_slides(settings)
    show_report(document, settings.out)
    if problems:
        raise UserError(f"{counted(len(problems), 'slide')} could not be counted. {problems[0]}")
    if Path(settings.source).expanduser().is_dir():
        return {"slides": len(summaries)}
    return {key: getattr(summary, key) for summary in summaries.values() for key in COHORT_COLUMNS}
