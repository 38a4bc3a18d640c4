"""`submit`: add an entry to a board."""

from bench.config.invocation import Invocation
from bench.leaderboard.submission import SubmitSettings
from bench.leaderboard.submit import submit
from bench.leaderboard.view import BoardView
from bench.report.document import Document
from bench.report.terminal import show
from bench.scoring.caveats import outside_notes


def job(invocation: Invocation) -> None:
    settings = invocation.settings(SubmitSettings)
    entry, scores = submit(settings)
    view = BoardView(entry.board)
    notes = outside_notes(scores.records[0]) if settings.predictions else []
    show(Document(view.definition.title, [view.method], notes, [view.ranking()]), f"Entry: {entry.path}")
