"""A comparison as a page, a CSV file, a LaTeX table and vector figures."""

from pathlib import Path
from typing import Any

from bench.core.errors import UserError, counted
from bench.core.files import write_bytes, write_csv, write_text
from bench.report import plots
from bench.report.document import Captioned, Document, Table
from bench.report.gallery import LEGEND, picture, whole_image
from bench.report.latex import latex
from bench.report.wording import data_name, label, label_in_text, number, p_value, seeds_cell, with_interval
from bench.scoring.classification import ClassificationRecords
from bench.scoring.comparison import Comparison, Contender
from bench.scoring.scorer import WITH_INTERVALS

_DOWNLOADS = {
    "LaTeX table": "comparison.tex",
    "CSV": "comparison.csv",
    "Methods": "methods.txt",
    "Scores as PDF": "scores.pdf",
    "Differences as PDF": "differences.pdf",
}
FILES = ("report.html", *_DOWNLOADS.values(), "scores.svg", "differences.svg")
_IMPLIED = {"model.name": "model.family", "augment.name": "augment."}
_OF_A_CLASS = {"detection": ("ap50", "recall"), "classification": ("sensitivity", "specificity", "precision")}


def comparison_document(comparison: Comparison) -> Document:
    reference, *others = comparison.contenders
    main, metrics = reference.scores.main_metric, reference.scores.metrics[0]
    scores = {model.name: (model.scores.mean(main), model.scores.interval(main)) for model in comparison.ranked()}
    gaps = {model.name: model.scores.minus(reference.scores, main) for model in others}
    details = [*_class_tables(comparison), *(_breakdown_table(comparison, noun) for noun in ("domain", "group"))]
    document = Document(
        f"Comparison on {data_name(metrics.dataset, metrics.synthetic)}",
        answer=_answer(comparison),
        lines=_method(comparison),
        tables=[_score_table(comparison), _difference_table(comparison)],
        figures={
            "scores": plots.intervals(scores, f"Test {label_in_text(main)}"),
            "differences": plots.intervals(gaps, f"Difference in {label_in_text(main)}", line=0),
        },
        legend=LEGEND if metrics.task == "detection" else "",
        paired=metrics.task == "detection",
        links=_DOWNLOADS,
    )
    document.tables += [table for table in (*details, _settings_table(comparison)) if table.rows]
    try:
        for other in others:
            document.galleries[f"Where {reference.name} and {other.name} disagree most"] = _pairs(comparison, other)
    except UserError as error:  # labels are enough for everything else
        document.notes.append(f"No pictures: {error}")
    return document


def comparison_rows(comparison: Comparison) -> list[dict[str, Any]]:
    """One for each model and metric."""
    rows, metrics = [], WITH_INTERVALS[comparison.reference.scores.task]
    p_values = {metric: comparison.p_values(metric) for metric in metrics}
    for contender in comparison.ranked():
        scores = contender.scores
        described = {"name": contender.name, "model": contender.model, "seeds": len(scores.tests)}
        for metric in metrics:
            low, high = scores.interval(metric) or (None, None)
            difference, bounds = scores.minus(comparison.reference.scores, metric)
            row = described | {"validation": scores.validation(), "metric": metric, "mean": scores.mean(metric)}
            row |= {"sd": scores.spread(metric), "low": low, "high": high, "difference": difference}
            row |= dict(zip(("difference_low", "difference_high"), bounds or (None, None), strict=True))
            rows.append(
                row | dict(zip(("p", "p_holm"), p_values[metric].get(contender.name, (None, None)), strict=True))
            )
    return rows


def write_comparison(comparison: Comparison, rows: list[dict[str, Any]], document: Document, folder: Path) -> None:
    for name, figure in document.figures.items():
        for kind in ("svg", "pdf"):
            write_bytes(folder / f"{name}.{kind}", plots.render(figure, kind))
    write_csv(folder / "comparison.csv", list(rows[0]), (row.values() for row in rows))
    write_text(folder / "comparison.tex", latex(_paper_panels(comparison)))
    paragraphs = [f"{model.name}. {model.methods}" for model in comparison.contenders if model.methods]
    write_text(folder / "methods.txt", "\n\n".join([*paragraphs, " ".join(document.lines)]) + "\n")
    write_text(folder / "report.html", document.html())


def _metrics(comparison: Comparison) -> list[str]:
    """The one that ranks comes first."""
    scores = comparison.reference.scores
    return list(dict.fromkeys([scores.main_metric, *WITH_INTERVALS[scores.task]]))


def _score_cell(model: Contender, metric: str) -> str:
    return with_interval(model.scores.mean(metric), model.scores.interval(metric))


def _gap_cell(model: Contender, reference: Contender, metric: str) -> str:
    return with_interval(*model.scores.minus(reference.scores, metric))


def _answer(comparison: Comparison) -> list[str]:
    leader, reference = comparison.ranked()[0], comparison.reference
    main = reference.scores.main_metric
    score = _score_cell(leader, main)
    answer = [f"{leader.name} leads, with test {label_in_text(main)} {score}."]
    rival = comparison.ranked()[1] if leader is reference else reference
    corrected = comparison.p_values(main)[(rival if leader is reference else leader).name][1]
    if corrected is not None:
        side = "higher" if (leader.scores.minus(rival.scores, main)[0] or 0) > 0 else "lower"
        relation = "cannot be told from" if corrected >= 0.05 else f"is {side} than"
        answer.append(f"That {relation} {rival.name}'s (p {p_value(corrected, '= ')}).")
    return answer


def _score_table(comparison: Comparison) -> Table:
    metrics, rows, caveats = _metrics(comparison), [], []
    for model in comparison.ranked():
        cells = [_score_cell(model, metric) for metric in metrics]
        seeds = seeds_cell(len(model.scores.tests), model.scores.spread(metrics[0]))
        rows.append([model.name, *cells, seeds, number(model.scores.validation())])
        caveats += [f"{model.name}: {caveat}" for caveat in model.scores.caveats]
    return Table(
        "Test scores", ["", *map(label, metrics), "Seeds", f"Validation {label_in_text(metrics[0])}"], rows, caveats
    )


def _difference_table(comparison: Comparison) -> Table:
    reference, *others = comparison.contenders
    metrics, rows = _metrics(comparison), []
    p_values = comparison.p_values(metrics[0])
    for model in others:
        main, *rest = (_gap_cell(model, reference, metric) for metric in metrics)
        rows.append([model.name, _verdict(comparison, model), main, *map(p_value, p_values[model.name]), *rest])
    header = ["", "Verdict", label(metrics[0]), "p", "p (Holm)", *map(label, metrics[1:])]
    return Table(f"Paired difference from {reference.name}", header, rows)


def _class_tables(comparison: Comparison) -> list[Table]:
    models = comparison.ranked()
    scores = [(model.scores.breakdown("class"), model.scores.class_intervals()) for model in models]
    classes = [name for name, row in scores[0][0].items() if row["cells"]]
    return [
        Table(
            f"{label(metric)} by class",
            ["", *(model.name for model in models)],
            [
                [
                    name,
                    *(with_interval(means[name][metric], bounds.get(name, {}).get(metric)) for means, bounds in scores),
                ]
                for name in classes
            ],
        )
        for metric in _OF_A_CLASS[comparison.reference.scores.task]
    ]


def _paper_panels(comparison: Comparison) -> list[Table]:
    """A column for each model."""
    models = comparison.ranked()
    reference = comparison.reference
    metrics = _metrics(comparison)
    header, scores, differences = ["", *(model.name for model in models)], [], []
    for metric in metrics:
        name, p_values = label(metric), comparison.p_values(metric)
        scores.append([name, *(_score_cell(model, metric) for model in models)])
        gaps = ("–" if model is reference else _gap_cell(model, reference, metric) for model in models)
        differences.append([name, *gaps])
        differences.append(["p (Holm)", *(p_value(p_values.get(model.name, (None, None))[1]) for model in models)])
    panels = [Table(f"Test score [95% interval, resampling {_resampled(comparison)}]", header, scores)]
    return [*panels, Table(f"Paired difference from {reference.name}", header, differences), *_class_tables(comparison)]


def _breakdown_table(comparison: Comparison, noun: str) -> Table:
    main = comparison.reference.scores.main_metric
    columns = {model.name: model.scores.breakdown(noun) for model in comparison.contenders}
    parts = columns[comparison.reference.name]
    rows = [[part, *(number(column[part][main]) for column in columns.values())] for part in parts]
    return Table(f"{label(main)} by {noun}", ["", *columns], rows)


def _settings_table(comparison: Comparison) -> Table:
    """Another model or augmentation goes by its name, without all that follows from it."""
    differences = comparison.differences()
    implied = tuple(keys for name, keys in _IMPLIED.items() if name in differences)
    rows = [
        [key, *("–" if value is None else str(value) for value in values)]
        for key, values in differences.items()
        if key in _IMPLIED or not key.startswith(implied)
    ]
    return Table("What else differs", ["", *(model.name for model in comparison.contenders)], rows)


def _resampled(comparison: Comparison) -> str:
    resampling = comparison.reference.scores.resampling
    return counted(resampling.group_count, "patient" if resampling.unit == "group" else "image")


def _method(comparison: Comparison) -> list[str]:
    groups, seeds = _resampled(comparison), comparison.over_seeds
    if comparison.reference.scores.resampling.possible:
        lines = [
            f"Brackets are 95% intervals from resampling {groups}; those of differences add the seeds' spread.",
            "The p-values are two-sided, from the same paired resamples, with Holm's correction over the models.",
        ]
    else:
        lines = [f"No intervals or p-values: {groups} cannot give honest ones."]
    lines.append("Settings of one model are ranked on validation.")
    if seeds:
        mean = number(seeds.mean(seeds.main_metric))
        spread = number(seeds.spread(seeds.main_metric))
        lines.append(f"These differ in seed only: {label_in_text(seeds.main_metric)} has mean {mean} and SD {spread}.")
    return lines


def _verdict(comparison: Comparison, contender: Contender) -> str:
    reference = comparison.reference.scores
    corrected = comparison.p_values(reference.main_metric)[contender.name][1]
    if corrected is None:
        return "not tested"
    if corrected >= 0.05:
        return "cannot tell"
    return "higher" if (contender.scores.minus(reference, reference.main_metric)[0] or 0) > 0 else "lower"


def _pairs(comparison: Comparison, other: Contender) -> list[Captioned]:
    """Two detectors each get a picture with their boxes. Two classifiers share one."""
    pictures = []
    for image in comparison.disagreements(other):
        calls = []
        for model in (comparison.reference, other):
            records = model.scores.records[0]
            if isinstance(records, ClassificationRecords):
                calls.append(f"{model.name}: {records.classes[records.predicted[image]]}")
                continue
            pixels, caption = whole_image(records, image)
            pictures.append((pixels, f"{model.name}: {counted(records.errors_per_image()[image], 'error')}\n{caption}"))
        if calls:
            sample = records.samples[image]
            caption = "\n".join([f"Label: {records.classes[sample.label]}", *calls, sample.id])
            pictures.append((picture(sample), caption))
    return pictures
