"""`submit`: add an entry to a board."""

from bench.cli.launch import Config, launch, settings_of
from bench.cli.terminal import show
from bench.leaderboard.submission import SubmitSettings
from bench.leaderboard.submit import submit
from bench.leaderboard.view import BoardView
from bench.scoring.scorer import cut_notes


def main(arguments: list[str]) -> None:
    launch("submit", arguments, _job)


def _job(config: Config, command: str) -> None:
    settings = settings_of(config, SubmitSettings)
    entry, scored = submit(settings)
    view = BoardView(entry.board)
    notes = [f"Note: {note}" for note in cut_notes(scored.seeds.records[0]) if settings.predictions]
    show(view.definition.title, [view.ranking()], [view.method, *notes, f"Entry: {entry.path}"])
