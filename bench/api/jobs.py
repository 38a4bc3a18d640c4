"""From an invocation to a result. Each job imports only what it needs: torch takes seconds."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from bench.api.result import Result
from bench.core.dataset import Dataset
from bench.core.files import to_plain, typed
from bench.core.predictions import Fraction, Predictions
from bench.core.protocol import Protocol
from bench.scoring.scorer import evaluate

if TYPE_CHECKING:
    from bench.config.invocation import Invocation


class _ArraySettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    threshold: Fraction | None = None
    protocol: Protocol = Protocol()


@contextmanager
def resumable(out: str) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt as stop:
        raise KeyboardInterrupt(f"To resume, run the same command with out={out}") from stop


def train(invocation: Invocation) -> Result:
    from bench.config.training import training_settings
    from bench.data.loading import read_dataset, split_dataset

    settings = training_settings(invocation)
    dataset = read_dataset(settings.first)

    # Bad settings and labels have been reported by now.
    from bench.training.preparation import check_task
    from bench.workflows.cross_validate import cross_validate
    from bench.workflows.train_cascade import train_model

    check_task(settings.first, dataset.task)
    with resumable(settings.out):
        if settings.first.cv:
            metrics = cross_validate(settings, dataset, invocation.command_line)
        else:
            dataset = split_dataset(dataset, settings.first.dataset, check_copies=True)
            metrics = train_model(settings, dataset, invocation.command_line)
    return Result.of_scores(settings.out, metrics, invocation.composed.config["model"]["name"], settings.first.metric)


def test(invocation: Invocation) -> Result:
    from bench.workflows.test import TestSettings, score_stored_run

    settings = invocation.settings(TestSettings)
    return Result.of_scores(settings.out, score_stored_run(settings, invocation.command_line), settings.run)


def combine(invocation: Invocation) -> Result:
    from bench.runs.folder import RunFolder
    from bench.workflows import combine

    settings = invocation.settings(combine.CombineSettings)
    metrics = combine.combine(settings, invocation.command_line)
    return Result.of_scores(settings.out, metrics, RunFolder(settings.out).read_spec().name)


def adapt(invocation: Invocation) -> Result:
    from bench.report.adapt_page import adaptation_document
    from bench.runs.adaptation import read_adaptation
    from bench.workflows import adapt

    run = adapt.adapt(invocation.settings(adapt.AdaptSettings), invocation.command_line)
    metrics, adaptation = run.read_metrics(), read_adaptation(run)
    stored = metrics.as_stored() | {"adaptation": to_plain(adaptation)}
    return Result(invocation.out, stored, adaptation_document(metrics, adaptation))


def score(invocation: Invocation) -> Result:
    from bench.workflows import score

    settings = invocation.settings(score.ScoreSettings)
    return Result.of_scores(settings.out, score.score(settings), Path(settings.predictions).name)


def score_arrays(dataset: Dataset, predictions: Predictions, keys: dict[str, Any]) -> Result:
    out = os.fspath(keys.pop("out")) if keys.get("out") else None
    settings = typed({key: value for key, value in keys.items() if value is not None}, _ArraySettings)
    metrics = evaluate(dataset, {"test": predictions}, settings.protocol, settings.threshold).metrics
    if out:
        from bench.workflows.score import scores_folder, write_scores

        write_scores(scores_folder(out), metrics)
    return Result.of_scores(out, metrics, "Predictions")


def compare(invocation: Invocation) -> Result:
    from bench.workflows import compare

    rows, document = compare.compare(invocation.settings(compare.CompareSettings))
    return Result(invocation.out, {"rows": rows}, document)


def audit(invocation: Invocation) -> Result:
    from bench.workflows.audit import AuditSettings, audit_dataset

    summary, document = audit_dataset(invocation.settings(AuditSettings))
    return Result(invocation.out, to_plain(summary), document)
