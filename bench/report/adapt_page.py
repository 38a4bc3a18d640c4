"""What `adapt` did: whether the run got better, and by how much."""

from bench.core.errors import counted
from bench.report.document import Document, Table
from bench.report.wording import data_name, label, number, score_cell
from bench.runs.adaptation import Adaptation
from bench.scoring.metrics import Metrics, SplitScores
from bench.scoring.scorer import HEADLINE


def adaptation_document(metrics: Metrics, adaptation: Adaptation) -> Document:
    before, after, metric = SplitScores.from_stored(adaptation.before), metrics.splits["val"], adaptation.metric
    document = Document(f"{adaptation.parent} adapted to {data_name(metrics.dataset, metrics.synthetic)}")
    document.answer = _answer(adaptation, before[metric], after[metric])
    document.notes = list(metrics.notes)
    scores = [[label(name), score_cell(before, name), score_cell(after, name)] for name in HEADLINE[metrics.task]]
    by_class = "f1" if metrics.task == "detection" else "sensitivity"
    classes = [
        [name, number(row["cells"]), number(before.breakdowns["class"][name][by_class]), number(row[by_class])]
        for name, row in after.breakdowns["class"].items()
        if row["cells"]
    ]
    networks, why_kept = [], []
    for network in adaptation.networks:
        title = f"{network.name}, by {label(network.metric)}"
        weights = "old" if network.why_kept else "new"
        networks.append([title, number(network.before), number(network.tuned), weights])
        if network.why_kept:
            why_kept.append(f"The {network.name} keeps its weights: {network.why_kept}.")
    heading = "Cross-validation, with the rare classes too" if adaptation.rare_classes else "Cross-validation"
    document.tables = [
        Table(heading, ["", "before", "after"], scores),
        Table(f"{label(by_class)}, by class", ["", "Cells", "before", "after"], classes),
        Table("Networks", ["", "before", "tuned", "Weights"], networks, why_kept),
    ]
    groups = counted(after.groups, "patient" if after.resampled_by == "group" else "image")
    document.lines = [
        f"{groups} in {adaptation.folds} folds: each was scored by a model that had not learnt from it. The run itself "
        f"has learnt from all {counted(adaptation.cells, 'confirmed cell')}.",
        "These are not test scores, as the weights to keep and any thresholds were chosen on them. For a test score, "
        "run `test` on other labelled images.",
        *(["Brackets are 95% intervals."] if after.intervals else []),
    ]
    return document


def _answer(adaptation: Adaptation, before: float | None, after: float | None) -> list[str]:
    name = label(adaptation.metric)
    if adaptation.rare_classes:
        name = f"Without {', '.join(adaptation.rare_classes)}, of which there are too few to judge by, {name}"
        before, after = adaptation.without_them
    if not adaptation.changed:
        return [f"The old model is kept, as adapting made it no better. {name} in cross-validation: {number(before)}."]
    answer = [f"Adapted. {name} in cross-validation rose from {number(before)} to {number(after)}."]
    if not adaptation.gain_interval or adaptation.gain_interval[0] <= 0:
        answer.append("With so few labels, that gain could be chance.")
    return answer
