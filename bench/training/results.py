"""The files that end a run, whether it trained, cross-validated or only tested."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec

from bench.core.dataset import Dataset
from bench.core.files import write_json, write_text
from bench.core.predictions import Predictions
from bench.core.protocol import Protocol
from bench.data.settings import DataSource
from bench.data.splits import Split, save_splits
from bench.report.gallery import Captioned
from bench.report.run_page import run_page
from bench.runs.folder import RunFolder
from bench.runs.record import RunRecord, Training, versions
from bench.scoring.scorer import Evaluation


class Job(NamedTuple):
    command: str
    source: DataSource
    protocol: Protocol
    training: Training


def publish(
    run: RunFolder,
    job: Job,
    dataset: Dataset,
    predictions: Mapping[str, Predictions],
    evaluation: Evaluation,
    history: Sequence[dict[str, float]] = (),
    explanations: Sequence[Captioned] = (),
    folds: Sequence[Split] = (),
) -> None:
    record = RunRecord(
        command=job.command,
        finished=datetime.now(UTC).isoformat(timespec="seconds"),
        versions=versions(),
        protocol=job.protocol,
        source=msgspec.to_builtins(job.source.absolute()),
        fingerprints=dataset.fingerprints(),
        training=job.training,
    )
    for name, found in predictions.items():
        found.save(run.predictions(name))
    save_splits(folds or [Split.of(dataset)], run.split)
    write_json(run.record, record)
    write_text(run.report, run_page(record, evaluation, history, explanations))
    write_json(run.metrics, evaluation.metrics)
