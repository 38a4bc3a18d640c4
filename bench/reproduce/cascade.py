"""The mitosis paper's procedure: a detector, and a classifier of its proposals."""

from pathlib import Path
from typing import Any

from bench.core.errors import UserError
from bench.data.loading import load_dataset
from bench.report import plots
from bench.report.document import Document, Table
from bench.report.scores_page import method_lines
from bench.report.wording import number
from bench.reproduce.papers import Paper, Reproduction
from bench.runs.folder import RunFolder
from bench.scoring.centres import CentreRecords
from bench.scoring.scorer import collect
from bench.training.settings import CascadeSettings, ModelSettings
from bench.workflows.train_cascade import train_model


def reproduce(paper: Paper, settings: ModelSettings, command: str) -> Reproduction:
    if not isinstance(settings, CascadeSettings):
        raise UserError(
            f"paper={paper.name} needs model=cascade. Choose its stages with model.detector= and model.classifier=."
        )
    run = RunFolder(Path(settings.out) / "cascade")
    dataset = load_dataset(settings.first, check_copies=True)
    metrics = train_model(settings.as_child(run.path), dataset, command)
    stages, rows = metrics.tested.breakdowns["stage"], []
    curves: dict[str, Any] = {}
    for (name, ours), folder in zip(stages.items(), (run.members()[0], run), strict=True):
        recall, precision = paper.reported[name]["recall"], paper.reported[name]["precision"]
        theirs = {"recall": recall, "precision": precision, "f1": 2 * recall * precision / (recall + precision)}
        rows.append([name, *(number(whose[metric]) for metric in theirs for whose in (theirs, ours))])
        tested = folder.read_predictions()["test"]
        records = collect(dataset.split("test"), dataset.classes, tested, settings.first.protocol)
        if isinstance(records, CentreRecords):
            curves[name] = records.froc()
    header = ["", *(f"{metric}: {whose}" for metric in ("Recall", "Precision", "F1") for whose in ("paper", "ours"))]
    document = Document(
        paper.title,
        lines=[
            f"Ours is on the test images of {dataset.name}.",
            *method_lines(metrics),
            "The full report is in the folder `cascade`.",
        ],
        notes=[*paper.options["notes"], *metrics.notes],
        tables=[Table("Detection", header, rows)],
        figures={"FROC curves": plots.froc(curves)} if curves else {},
    )
    return Reproduction(document, {"dataset": dataset.name, "ours": stages, "reported": paper.reported})
