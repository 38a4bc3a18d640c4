"""What the Python functions return."""

import csv
import os
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

from bench.core.errors import UserError
from bench.core.predictions import Predictions
from bench.report.document import Document
from bench.report.scores_page import scores_document
from bench.report.wording import label
from bench.scoring.metrics import Metrics
from bench.scoring.scorer import HEADLINE


class Result:
    """A finished job. In a notebook it shows its tables and plots, and it can be given wherever a run's path is.

    Attributes:
        path: Its folder; None for arrays that were scored without `out`.
        metrics: The contents of its `metrics.json`. For `audit` it is `audit.json`, and for `compare` it has the rows
            of `comparison.csv` under `rows`.
    """

    def __init__(
        self, path: str | None, metrics: dict[str, Any], document: Document, figures: Callable[[], dict] = dict
    ) -> None:
        self.path, self.metrics = Path(path).expanduser() if path else None, metrics
        self.document, self._figures = document, figures

    @staticmethod
    def of_scores(path: str | None, metrics: Metrics, model: str, ranked_by: str | None = None) -> Result:
        return Result(
            path, metrics.as_stored(), scores_document(metrics, model, ranked_by), lambda: _figures(metrics, path)
        )

    @cached_property
    def predictions(self) -> dict[str, Predictions]:
        """A run's predictions by split. Each has `to_dataframe()`."""
        files = sorted(self.path.glob("predictions/*.json")) if self.path else []
        return {file.stem: Predictions.load(file) for file in files if file.stem in ("val", "test")}

    def __fspath__(self) -> str:
        if not self.path:
            raise UserError("This result has no folder. Give out= to store it.")
        return os.fspath(self.path)

    def __str__(self) -> str:
        from bench.report.terminal import as_text

        return as_text(self.document)

    def __repr__(self) -> str:
        return f"<Result: {self.document.title}, in {self.path}>" if self.path else f"<Result: {self.document.title}>"

    def _repr_html_(self) -> str:
        self.document.figures = self.document.figures or self._figures()
        return self.document.notebook_html()


def _figures(metrics: Metrics, folder: str | None) -> dict[str, Any]:
    from bench.report import plots

    if not metrics.test:
        return {}
    scores = {label(name): (metrics.test[name], metrics.test.interval(name)) for name in HEADLINE[metrics.task]}
    figures = {
        "Test scores": plots.intervals(scores, "Test score"),
        "Confusion": plots.confusion(metrics.test.confusion),
    }
    history = Path(folder or "", "history.csv").expanduser()
    rows = csv.DictReader(history.read_text().splitlines()) if folder and history.exists() else []
    return figures | plots.training_curves([{key: float(text) for key, text in row.items() if text} for row in rows])
