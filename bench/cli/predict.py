"""`predict`: photos to cells and counts."""

from bench.cli.showing import show_report
from bench.config.invocation import Invocation
from bench.core.errors import UserError, counted, some
from bench.workflows.predict import Counted, PredictSettings, predict


def job(invocation: Invocation) -> None:
    finish(predict(invocation.settings(PredictSettings)), invocation.out)


def finish(count: Counted, out: str) -> None:
    show_report(count.document, out)
    if count.unreadable:
        problem = f"{counted(len(count.unreadable), 'photo')} could not be read: {some(count.unreadable)}"
        kept = " The others' results are kept." if len(count.unreadable) < count.photos else ""
        raise UserError(f"The count is incomplete: {problem}.{kept}")
