"""How a command ends in the terminal."""

from pathlib import Path

from bench.api.result import Result
from bench.cli.sweep import Row
from bench.report.document import Document
from bench.report.terminal import show
from bench.scoring.scorer import HEADLINE


def show_report(document: Document, out: str | Path | None) -> None:
    show(document, f"Report: {Path(out or '', 'report.html')}")


def show_run(result: Result) -> Row:
    """Returns its row in a sweep's table."""
    show_report(result.document, result.path)
    names, val, test = HEADLINE[result.metrics["task"]], result.metrics["val"] or {}, result.metrics["test"] or {}
    return {f"val {names[0]}": val.get(names[0]), **{name: test.get(name) for name in names}}
