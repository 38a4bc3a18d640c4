"""A search's page: every trial's validation score, and the winner's test scores."""

from collections.abc import Sequence

from bench.report.document import Document, Table
from bench.report.methods import methods_of
from bench.report.scores_page import scores_document
from bench.report.wording import label_in_text, number
from bench.runs.folder import RunFolder
from bench.runs.search_folder import Trial


def search_document(trials: Sequence[Trial], winner: Trial | None, run: RunFolder) -> Document:
    assert winner
    document = scores_document(run.read_metrics(), run.read_record().training.model, winner.metric)
    rows = [
        [str(trial.number + 1), "failed" if trial.error else number(trial.score), *map(str, trial.values.values())]
        for trial in sorted(trials, key=lambda trial: -(trial.score or 0))
    ]
    failures = [f"Trial {trial.number + 1}: {trial.error}" for trial in trials if trial.error]
    header = ["Trial", f"Validation {label_in_text(winner.metric or '')}", *winner.values]
    document.title = f"Search: {document.title}"
    document.answer.insert(0, f"Trial {winner.number + 1} of {len(trials)} wins: {' '.join(winner.overrides)}.")
    document.tables = [Table("Trials", header, rows, failures), *document.tables[:2]]
    document.lines.append("The winner was chosen on validation, which flatters its score there, but not on the test.")
    document.facts = {"Methods": methods_of(run)}
    document.links = {"The winner's report": f"{run.path.name}/report.html"}
    return document
