"""How a command ends in the terminal."""

from pathlib import Path

from bench.api.result import Result
from bench.cli.sweep import Row
from bench.config.invocation import Invocation
from bench.report.document import Document
from bench.report.terminal import show
from bench.scoring.ranking_metric import ranking_metric
from bench.scoring.scorer import HEADLINE


def show_report(document: Document, out: str | Path | None) -> None:
    show(document, f"Report: {Path(out or '', 'report.html')}")


def show_run(result: Result, invocation: Invocation) -> Row:
    """Returns its row in a sweep's table."""
    show_report(result.document, result.path)
    metric, test = ranked_by(result, invocation), result.metrics["test"] or {}
    test_scores = {name: test.get(name) for name in (metric, *HEADLINE[result.metrics["task"]])}
    return validation_row(result, metric) | test_scores


def ranked_by(result: Result, invocation: Invocation) -> str:
    by_centres = (result.metrics["test"] or {}).get("hit_radius")
    return ranking_metric(result.metrics["task"], by_centres, invocation.composed.config.get("metric"))


def validation_row(result: Result, metric: str) -> Row:
    return {f"val {metric}": (result.metrics["val"] or {}).get(metric)}
