"""The boards as a static site with no outside assets."""

from pathlib import Path

from matplotlib.figure import Figure

from bench.core.files import write_text
from bench.leaderboard.pages import INTRODUCTION
from bench.leaderboard.view import BoardView, overview
from bench.report import plots
from bench.report.document import Document
from bench.report.wording import label
from bench.runs.board import boards_in
from bench.runs.results_folder import ResultsFolder


def write_site(boards: Path, site: Path) -> None:
    views = [BoardView(board) for board in boards_in(boards)]
    leaders = overview(views)._replace(links={view.name: f"{view.name}/index.html" for view in views})
    with ResultsFolder(site, "verify", ["index.html"]).writing("site") as folder:
        write_text(folder / "index.html", Document("cellbench leaderboards", [INTRODUCTION], tables=[leaders]).html())
        for view in views:
            write_text(folder / view.name / "index.html", _board_document(view).html())


def _board_document(view: BoardView) -> Document:
    definition, tables = view.definition, view.tables()
    return Document(
        definition.title,
        answer=[view.answer],
        notes=definition.known_leaks,
        lines=[definition.description, view.credit, view.method, "Select a heading to sort."],
        tables=tables[:1],
        figures=_figures(view),
        details=tables[1:],
        facts={row.entry.name: row.command for row in view.rows},
        facts_title="Commands",
        links={"All boards": "../index.html"},
        sortable=True,
    )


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
