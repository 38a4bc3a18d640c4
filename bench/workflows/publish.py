"""The files that end a run, whether it trained, cross-validated, combined or only tested."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from bench.core.dataset import Dataset
from bench.core.files import to_plain, write_json, write_text
from bench.core.predictions import Predictions
from bench.core.protocol import Protocol
from bench.data.settings import DataSource
from bench.data.splits import Split, save_splits
from bench.report.gallery import Captioned
from bench.report.run_page import run_document
from bench.runs.folder import RunFolder
from bench.runs.record import RunRecord, Training, versions
from bench.scoring.scorer import Evaluation


class Origin(NamedTuple):
    command: str
    source: DataSource
    protocol: Protocol
    training: Training


def publish(
    run: RunFolder,
    origin: Origin,
    dataset: Dataset,
    predictions: Mapping[str, Predictions],
    evaluation: Evaluation,
    history: Sequence[dict[str, float]] = (),
    explanations: Sequence[Captioned] = (),
    folds: Sequence[Split] = (),
) -> None:
    record = RunRecord(
        command=origin.command,
        finished=datetime.now(UTC).isoformat(timespec="seconds"),
        versions=versions(),
        protocol=origin.protocol,
        source=to_plain(origin.source.absolute()),
        fingerprints=dataset.fingerprints(),
        training=origin.training,
    )
    for name, found in predictions.items():
        found.save(run.predictions(name))
    save_splits(folds or [Split.of(dataset)], run.split)
    write_json(run.record, record)
    spec = run.read_spec() if run.holds_a_model else None
    write_text(run.report, run_document(record, spec, evaluation, history, explanations).html())
    write_json(run.metrics, evaluation.metrics.as_stored())
