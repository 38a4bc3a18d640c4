"""A result's scores, with what a reader needs beside them in order to trust them."""

from bench.core.errors import counted
from bench.report.document import Document, Table
from bench.report.wording import data_name, hit_rule, label, label_in_text, score_cell, with_interval
from bench.scoring.bootstrap import MIN_GROUPS
from bench.scoring.metrics import Metrics
from bench.scoring.ranking_metric import ranking_metric
from bench.scoring.scorer import HEADLINE, LAB_METRICS

_THRESHOLD_SOURCES = {
    "validation": "chosen on validation",
    "fixed": "fixed, since validation predictions gave none",
    "out-of-fold": "chosen on out-of-fold predictions",
    "given": "as given",
    "frozen": "frozen from the run's own validation",
}
_EXTRAS = (*LAB_METRICS, "auroc", "calibration_error", "one_vs_rest_accuracy", "iou_precision", "iou_recall", "iou_f1")


def scores_document(metrics: Metrics, model: str, ranked_by: str | None = None) -> Document:
    document = Document(f"{model} on {data_name(metrics.dataset, metrics.synthetic)}", notes=list(metrics.notes))
    if metrics.test:
        document.lines, document.tables = method_lines(metrics), _tables(metrics)
        metric = ranking_metric(metrics.task, metrics.test["hit_radius"], ranked_by)
        document.answer = [f"Test {label_in_text(metric)}: {score_cell(metrics.test, metric)}"]
    return document


def method_lines(metrics: Metrics) -> list[str]:
    test, lines = metrics.tested, []
    groups = counted(test.groups, "patient" if test.resampled_by == "group" else "image")
    if test.intervals:
        lines.append(f"Brackets are 95% intervals; for the test they resample {groups}.")
    elif test.groups < MIN_GROUPS:
        lines.append(f"No test intervals: {groups} cannot give an honest one, which takes {MIN_GROUPS}.")
    if "lab_mean" in test.values:
        of_a_lab = label_in_text(ranking_metric(metrics.task, test["hit_radius"]))
        lines.append(f"The mean over labs and the worst lab go by each lab's {of_a_lab}.")
    rule = f"Precision, recall and F1 are at {hit_rule(test['hit_radius'], test['iou'])}"
    if metrics.threshold_source == "per fold":
        lines.append(f"{rule}, at each fold's own validated threshold.")
    elif metrics.threshold_source and test.thresholds:
        confidence = test.thresholds.describe(list(test.breakdowns["class"]))
        lines.append(f"{rule} and confidence {confidence}, {_THRESHOLD_SOURCES[metrics.threshold_source]}.")
    return lines


def _tables(metrics: Metrics) -> list[Table]:
    test, columns = metrics.tested, dict(reversed(metrics.splits.items()))
    if test.without_copies:
        columns["test without copies"] = test.without_copies
    names = [*HEADLINE[metrics.task], *(name for name in _EXTRAS if name in test.values)]
    if len(test.breakdowns["class"]) == 2:  # it is then the accuracy itself
        names = [name for name in names if name != "one_vs_rest_accuracy"]
    rows = [[label(name), *(score_cell(scores, name) for scores in columns.values())] for name in names]
    tables = [Table("Scores", ["", *columns], rows, test.caveats)]
    for noun in ("stage", "class", "domain", "patient", "group", "fold"):
        if parts := test.breakdowns.get(noun):
            keys = list(next(iter(parts.values())))
            intervals = test.class_intervals if noun == "class" else {}
            rows = [
                [name, *(with_interval(row[key], intervals.get(name, {}).get(key)) for key in keys)]
                for name, row in parts.items()
            ]
            tables.append(Table(f"Test, by {noun}", ["", *map(label, keys)], rows))
    return tables
