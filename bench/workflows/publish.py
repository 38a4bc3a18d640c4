"""The files that end a run, whether it trained, cross-validated, combined or only tested."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from bench.core.dataset import Dataset, Sample
from bench.core.files import csv_rows, to_plain, write_json, write_text
from bench.core.predictions import Predictions
from bench.core.protocol import Protocol
from bench.data.settings import DataSource
from bench.data.splits import Split, save_splits
from bench.report.gallery import Captioned, Explain, suspect_pictures
from bench.report.methods import methods_paragraph
from bench.report.run_page import run_document
from bench.runs.folder import RunFolder
from bench.runs.record import RunRecord, Training, versions
from bench.scoring.detection import DetectionRecords
from bench.scoring.error_rates import measure_errors
from bench.scoring.scorer import Evaluation, Records
from bench.scoring.suspects import suspect_labels


class Origin(NamedTuple):
    command: str
    source: DataSource
    protocol: Protocol
    training: Training

    def record(self, dataset: Dataset) -> RunRecord:
        return RunRecord(
            command=self.command,
            finished=datetime.now(UTC).isoformat(timespec="seconds"),
            versions=versions(),
            protocol=self.protocol,
            source=to_plain(self.source.absolute()),
            fingerprints=dataset.fingerprints(),
            training=self.training,
        )


def publish(
    run: RunFolder,
    origin: Origin,
    dataset: Dataset,
    predictions: Mapping[str, Predictions],
    evaluation: Evaluation,
    history: Sequence[dict[str, float]] = (),
    galleries: Mapping[str, list[Captioned]] | None = None,
    folds: Sequence[Split] = (),
    explain: Explain | None = None,
) -> None:
    record = origin.record(dataset)
    for name, found in predictions.items():
        found.save(run.predictions(name))
    folds = list(folds) or [Split.of(dataset)]
    save_splits(folds, run.split)
    write_json(run.record, record)
    spec = run.read_spec() if run.holds_a_model else None
    document = run_document(record, spec, evaluation, history, explain)
    document.galleries |= galleries or {}
    if len(folds) > 1:
        document.galleries |= _list_suspect_labels(run, evaluation.records["test"])
    document.facts = {"Methods": methods_paragraph(record, evaluation.metrics, folds)} | document.facts
    write_text(run.path / "methods.txt", document.facts["Methods"] + "\n")
    write_text(run.report, document.html())
    write_json(run.metrics, evaluation.metrics.as_stored())


def write_errors(run: RunFolder, held_out: Sequence[Sample], counted: Predictions, classes: Sequence[str]) -> None:
    """Labels that are still partly a model's, or that lack a class, would hide its mistakes."""
    samples = [sample for sample in held_out if sample.confirmed is None and not sample.unlabelled]
    if samples:
        write_json(run.errors, measure_errors(samples, counted, classes), indent=-1)


def _list_suspect_labels(run: RunFolder, out_of_fold: Records) -> dict[str, list[Captioned]]:
    suspects, name = suspect_labels(out_of_fold), "suspect_labels.csv"
    corners = ["x1", "y1", "x2", "y2"] if isinstance(out_of_fold, DetectionRecords) else []
    with csv_rows(run.path / name, ["file", "label", "suggested", "doubt", *corners]) as add:
        for suspect in suspects:
            add([out_of_fold.samples[suspect.image].id, suspect.label, suspect.suggested, suspect.doubt, *suspect.box])
    return {f"The labels that are most likely wrong; {name} lists all": suspect_pictures(out_of_fold, suspects)}
