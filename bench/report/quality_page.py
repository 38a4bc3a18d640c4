"""`qc`'s page: which batches differ from the references, how, and what they look like."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from bench.core.errors import counted, listed, some
from bench.core.parallel import evenly
from bench.quality.batches import Inspection
from bench.quality.judge import PASS_MARK, Verdict
from bench.quality.nuclei import FEATURES, Field
from bench.quality.wording import feature_name
from bench.report.document import Captioned, Document, Section, Table, links_to, once_each
from bench.report.plots import legend, new_axes, styled
from bench.report.wording import number, short_names

_PLOTTED_BATCHES, _PICTURED_BATCHES, _NAMED_BATCHES = 3, 60, 30
_TYPICAL_NUCLEI, _SHOWN_FIELDS = 6, 4


def quality_document(found: Inspection) -> Document:
    verdicts, described = found.verdicts, found.described
    worst_first = sorted(verdicts, key=lambda name: verdicts[name].quality or PASS_MARK / 2)
    sections = [_section(found, name) for name in worst_first[:_PICTURED_BATCHES]]
    rows = [
        [name, batch.verdict, number(batch.quality), batch.reason or "–", batch.nearest or "–", number(batch.nuclei)]
        for name, batch in verdicts.items()
    ]
    known = [
        [name, *map(number, (one.images, one.nuclei, one.weight)), some(map(feature_name, one.features), 3)]
        for name, one in described.items()
    ]
    alike = {tuple(sorted((name, other))) for name in described for other in described[name].cannot_be_told_from}
    header = ["Batch", "Verdict", "Quality", "Against the nearest", "Nearest", "Nuclei"]
    document = Document(
        "Preparation quality",
        warnings=once_each({name: _warnings(batch) for name, batch in verdicts.items()}, "batch"),
        answer=[_answer(verdicts)],
        lines=[f"Quality is 1 for nuclei just like a reference's. From {PASS_MARK} up, a batch is accepted."],
        notes=[
            *(f"References {a} and {b} cannot be told apart." for a, b in sorted(alike)),
            *found.problems,
            *found.notes,
        ],
        tables=[Table("Batches", header, rows, links=links_to(sections), alarms=("outside",))],
        details=[Table("References", ["Reference", "Images", "Nuclei", "Weight", "Told apart by"], known)],
        figures={"Quality of each batch": _over_batches(verdicts, list(described))},
        sections=sections,
    )
    for name in [name for name in worst_first if verdicts[name].verdict == "outside"][:_PLOTTED_BATCHES]:
        feature = verdicts[name].blamed[0].feature
        document.figures[f"{feature_name(feature)} in {name}"] = _densities(found, name, feature)
    return document


def _warnings(batch: Verdict) -> list[str]:
    if batch.verdict != "outside":
        return []
    if len(batch.qualities) > 1:  # which of them it was meant to be like, only the lab knows
        return ["The images are like none of the references."]
    return [f"The images are {batch.reason} than those of the reference."]


def _answer(verdicts: Mapping[str, Verdict]) -> str:
    counts = Counter(batch.verdict for batch in verdicts.values())
    names = {"accepted": "accepted", "outside": "outside", "cannot tell": "with too few nuclei to tell"}
    by_verdict = ", ".join(f"{count:,} {names[verdict]}" for verdict, count in sorted(counts.items()))
    return f"{counted(len(verdicts), 'batch')}: {by_verdict}."


def _section(found: Inspection, name: str) -> Section:
    batch, fields = found.verdicts[name], found.batch_fields[name]
    known = found.reference_fields.get(batch.nearest or found.references[0].name, [])
    galleries = {"Some of its fields": _previews(fields), "Some of the reference's": _previews(known)}
    if batch.blamed:
        feature = batch.blamed[0].feature
        shown = {"this batch": fields, f"the reference, {batch.nearest}": known}
        strips = [(_typical(sampled, FEATURES.index(feature)), whose) for whose, sampled in shown.items() if sampled]
        galleries[f"Typical in what differs most: {feature_name(feature)}"] = strips
    answer = [str(batch)[0].upper() + str(batch)[1:] + "."]
    if batch.verdict == "outside":
        figures = (
            f"{feature_name(blame.feature)}, {blame.batch_median:.3g} against {blame.reference_median:.3g}"
            for blame in batch.blamed
        )
        answer += [f"Against {other}: {listed(words)}." for other, words in batch.other_differences.items()]
        answer.append(f"Medians against the nearest: {'; '.join(figures)}.")
    return Section(name, [], {heading: pictures for heading, pictures in galleries.items() if pictures}, answer=answer)


def _previews(fields: Sequence[Field]) -> list[Captioned]:
    shown = [field for field in evenly(fields, _SHOWN_FIELDS) if field.preview is not None]
    return [(np.asarray(field.preview), f"nuclei measured: {len(field.values)}") for field in shown]


def _typical(fields: Sequence[Field], column: int) -> np.ndarray:
    values = np.concatenate([field.values[:, column] for field in fields])
    thumbnails = [pixels for field in fields for pixels in field.thumbnails]
    chosen = [thumbnails[at] for at in np.argsort(np.abs(values - np.median(values)))[:_TYPICAL_NUCLEI]]
    height = min(len(pixels) for pixels in chosen)
    return np.hstack([np.pad(pixels[:height], ((0, 0), (0, 2), (0, 0)), constant_values=255) for pixels in chosen])


@styled
def _over_batches(verdicts: Mapping[str, Verdict], references: Sequence[str]) -> Figure:
    rows, is_named = range(1, len(verdicts) + 1), len(verdicts) <= _NAMED_BATCHES
    height = 1.3 + 0.2 * (min(len(verdicts), _NAMED_BATCHES) + len(references))
    figure, axes = new_axes((4.4, height), xlabel="Quality", xlim=(-0.03, 1), ylim=(len(verdicts) + 0.5, 0.5))
    for name in references:
        qualities = [batch.qualities.get(name, np.nan) for batch in verdicts.values()]
        axes.plot(qualities, rows, "o" if is_named else ".", label=f"against {name}")
    axes.axvline(PASS_MARK, color="grey", linestyle="--")
    if is_named:
        axes.set_yticks(rows, short_names(verdicts, 24))
    else:
        axes.set_ylabel("Batch, in the table's order")
    legend(axes)
    return figure


@styled
def _densities(found: Inspection, name: str, feature: str) -> Figure:
    """Gaussian kernels, of Silverman's width."""
    reference = next(known for known in found.references if known.name == found.verdicts[name].nearest)
    nuclei = {f"batch {name}": [field.values for field in found.batch_fields[name]]}
    nuclei[f"reference {reference.name}"] = reference.values()
    values = {whose: np.vstack(fields)[:, FEATURES.index(feature)] for whose, fields in nuclei.items()}
    figure, axes = new_axes(xlabel=feature_name(feature).capitalize(), ylabel="Density", yticks=[])
    low, high = np.percentile(np.concatenate(list(values.values())), [0.2, 99.8])
    grid = np.linspace(low - 0.15 * (high - low), high + 0.15 * (high - low), 160)
    for whose, column in values.items():
        width = max(1.06 * column.std() * len(column) ** -0.2, (high - low) / 100, 1e-6)
        axes.plot(grid, np.exp(-(((grid[:, None] - column) / width) ** 2) / 2).mean(axis=1) / width, label=whose)
    legend(axes)
    return figure
