"""A comparison as a page, a CSV file, a LaTeX table and vector figures."""

from pathlib import Path
from typing import Any

from bench.core.errors import UserError, counted
from bench.core.files import csv_rows, write_bytes, write_text
from bench.report import plots
from bench.report.document import Captioned, Document, Table
from bench.report.gallery import LEGEND, whole_image
from bench.report.wording import data_name, label, number, seeds_cell, with_interval
from bench.scoring.comparison import Comparison, Contender
from bench.scoring.scorer import HEADLINE

FILES = (
    "report.html",
    "comparison.csv",
    "comparison.tex",
    "scores.svg",
    "scores.pdf",
    "differences.svg",
    "differences.pdf",
)
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "–": "--"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "\n": " "},
}


def comparison_document(comparison: Comparison) -> Document:
    reference, *others = comparison.contenders
    main, metrics = reference.scores.main_metric, reference.scores.metrics[0]
    scores = {model.name: (model.scores.mean(main), model.scores.interval(main)) for model in comparison.ranked()}
    gaps = {model.name: model.scores.minus(reference.scores, main) for model in others}
    document = Document(
        f"Comparison on {data_name(metrics.dataset, metrics.synthetic)}",
        lines=_method(comparison),
        tables=[table for table in _tables(comparison) if table.rows],
        figures={
            "scores": plots.intervals(scores, f"Test {label(main)}"),
            "differences": plots.intervals(gaps, f"{label(main)} less that of {reference.name}", line=0),
        },
        legend=LEGEND if metrics.task == "detection" else "",
        paired=True,
    )
    try:
        for other in others:
            document.galleries[f"Where {reference.name} and {other.name} disagree most"] = _pairs(comparison, other)
    except UserError as error:  # labels are enough for everything else
        document.notes.append(f"No pictures: {error}")
    return document


def comparison_rows(comparison: Comparison) -> list[dict[str, Any]]:
    """One for each model and metric."""
    rows = []
    for contender in comparison.ranked():
        scores = contender.scores
        described = {"name": contender.name, "model": contender.model, "seeds": len(scores.tests)}
        for metric in HEADLINE[scores.task]:
            low, high = scores.interval(metric) or (None, None)
            difference, bounds = scores.minus(comparison.reference.scores, metric)
            row = described | {"validation": scores.validation(), "metric": metric, "mean": scores.mean(metric)}
            row |= {"sd": scores.spread(metric), "low": low, "high": high, "difference": difference}
            rows.append(row | dict(zip(("difference_low", "difference_high"), bounds or (None, None), strict=True)))
    return rows


def write_comparison(rows: list[dict[str, Any]], document: Document, folder: Path) -> None:
    for name, figure in document.figures.items():
        for kind in ("svg", "pdf"):
            write_bytes(folder / f"{name}.{kind}", plots.render(figure, kind))
    with csv_rows(folder / "comparison.csv", list(rows[0])) as add:
        for row in rows:
            add(row.values())
    write_text(folder / "comparison.tex", _latex(document.tables[0]))
    write_text(folder / "report.html", document.html())


def _tables(comparison: Comparison) -> list[Table]:
    reference, *others = comparison.contenders
    metrics, main = HEADLINE[reference.scores.task], reference.scores.main_metric
    names, scores, caveats = [model.name for model in comparison.contenders], [], []
    for model in comparison.ranked():
        cells = [with_interval(model.scores.mean(metric), model.scores.interval(metric)) for metric in metrics]
        seeds = seeds_cell(len(model.scores.tests), model.scores.spread(main))
        scores.append([model.name, seeds, number(model.scores.validation()), *cells])
        caveats += [f"{model.name}: {caveat}" for caveat in model.scores.caveats]
    paired = []
    for model in others:
        cells = [with_interval(*model.scores.minus(reference.scores, metric)) for metric in metrics]
        paired.append([model.name, _verdict(model, reference), *cells])
    differing = [
        [key, *("–" if value is None else str(value) for value in values)]
        for key, values in comparison.differences().items()
    ]
    return [
        Table("Test scores", ["", "Seeds", f"Validation {label(main)}", *map(label, metrics)], scores, caveats),
        Table(f"Paired difference from {reference.name}", ["", f"{label(main)} is", *map(label, metrics)], paired),
        *(_breakdown_table(comparison, noun) for noun in ("domain", "group")),
        Table("What else differs", ["", *names], differing),
    ]


def _breakdown_table(comparison: Comparison, noun: str) -> Table:
    main = comparison.reference.scores.main_metric
    columns = {model.name: model.scores.breakdown(noun) for model in comparison.contenders}
    parts = columns[comparison.reference.name]
    rows = [[part, *(number(column[part][main]) for column in columns.values())] for part in parts]
    return Table(f"{label(main)} by {noun}", ["", *columns], rows)


def _method(comparison: Comparison) -> list[str]:
    resampling, seeds = comparison.reference.scores.resampling, comparison.over_seeds
    groups = counted(resampling.group_count, "patient" if resampling.unit == "group" else "image")
    if resampling.possible:
        lines = [f"Brackets are 95% intervals from resampling {groups}; those of differences add the seeds' spread."]
    else:
        lines = [f"No intervals: {groups} cannot give an honest one."]
    lines.append("Settings of one model are ranked on validation.")
    if seeds:
        mean, spread = number(seeds.mean(seeds.main_metric)), number(seeds.spread(seeds.main_metric))
        lines.append(f"These differ in seed only: {label(seeds.main_metric)} has mean {mean} and SD {spread}.")
    return lines


def _verdict(contender: Contender, reference: Contender) -> str:
    _, interval = contender.scores.minus(reference.scores, reference.scores.main_metric)
    if interval is None:
        return "not tested"
    if interval[0] <= 0 <= interval[1]:
        return "cannot tell"
    return "higher" if interval[0] > 0 else "lower"


def _pairs(comparison: Comparison, other: Contender) -> list[Captioned]:
    pictures = []
    for image in comparison.disagreements(other):
        for model in (comparison.reference, other):
            records = model.scores.records[0]
            pixels, caption = whole_image(records, image)
            pictures.append((pixels, f"{model.name}: {counted(records.errors_per_image()[image], 'error')}\n{caption}"))
    return pictures


def _latex(table: Table) -> str:
    escapes = str.maketrans(_LATEX)
    header, *rows = (
        " & ".join(cell.translate(escapes) for cell in row) + r" \\" for row in (table.header, *table.rows)
    )
    begin = rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}"
    lines = ["% Needs booktabs.", begin, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}"]
    return "\n".join(lines) + "\n"
