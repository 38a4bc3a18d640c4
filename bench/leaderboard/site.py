"""The boards as a static site with no outside assets."""

from pathlib import Path

from matplotlib.figure import Figure

from bench.core.files import write_text
from bench.leaderboard.board import boards_in
from bench.leaderboard.pages import INTRODUCTION
from bench.leaderboard.view import BoardView, overview
from bench.report import plots
from bench.report.pages import page
from bench.report.wording import label


def write_site(folder: Path, site: Path) -> None:
    views = [BoardView(board) for board in boards_in(folder)]
    index = page("boards.html", title="cellbench leaderboards", introduction=INTRODUCTION, table=overview(views))
    write_text(site / "index.html", index)
    for view in views:
        text = page("board.html", title=view.definition.title, view=view, figures=_figures(view))
        write_text(site / view.name / "index.html", text)


def _figures(view: BoardView) -> dict[str, Figure]:
    metric, figures = f"Test {label(view.main_metric)}", {}
    if scores := {row.entry.name: row.score(view.main_metric) for row in view.rows}:
        points = {name: (score.mean, score.interval) for name, score in scores.items()}
        figures["Scores with their intervals"] = plots.intervals(points, metric)
    timed = [(row.entry.name, latency) for row in view.rows if (latency := row.entry.provenance.latency)]
    if timed:
        spots = [(name, latency.milliseconds, scores[name].mean, latency.hardware) for name, latency in timed]
        figures["Score against latency"] = plots.against_latency(spots, metric)
    return figures
