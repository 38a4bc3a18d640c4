"""`qc`'s page: quality over the batches, and for the worst of them, what differs."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from bench.core.errors import some
from bench.quality.batches import Inspection
from bench.quality.judge import PASS_MARK, Verdict
from bench.quality.nuclei import FEATURES, Field
from bench.report.document import Document, Table
from bench.report.plots import legend, new_axes, styled
from bench.report.wording import number

_EXPLAINED_BATCHES, _TYPICAL_NUCLEI, _NAMED_TICKS = 4, 6, 40


def quality_document(found: Inspection) -> Document:
    rows, known = [], []
    for name, batch in found.verdicts.items():
        blamed = "" if batch.accepted else some(batch.blamed)
        rows.append([name, batch.verdict, batch.nearest or "–", number(batch.quality), number(batch.nuclei), blamed])
    described = found.described
    for name, protocol in described.items():
        known.append(
            [name, *map(number, (protocol.images, protocol.nuclei, protocol.weight)), some(protocol.features, 5)]
        )
    alike = {tuple(sorted((name, other))) for name in described for other in described[name].cannot_be_told_from}
    document = Document(
        "Preparation quality",
        lines=[f"Quality is 1 for nuclei just like a reference's. From {PASS_MARK} up, a batch is accepted."],
        notes=[
            *(f"References {a} and {b} cannot be told apart." for a, b in sorted(alike)),
            *found.problems,
            *found.notes,
        ],
        tables=[
            Table("Batches", ["Batch", "Verdict", "Nearest", "Quality", "Nuclei", "Most to blame"], rows),
        ],
        details=[
            Table("References", ["Reference", "Images", "Nuclei", "Weight", "Selected features"], known),
        ],
        figures={"Quality of each batch": _over_batches(found.verdicts, list(described))},
    )
    judged = [(batch.quality, name) for name, batch in found.verdicts.items() if batch.quality is not None]
    for at, (_, name) in enumerate(sorted(judged)[:_EXPLAINED_BATCHES]):
        if not at or not found.verdicts[name].accepted:
            _explain(document, found, name)
    return document


def _explain(document: Document, found: Inspection, name: str) -> None:
    verdict, fields = found.verdicts[name], found.batch_fields[name]
    reference = next(known for known in found.references if known.name == verdict.nearest)
    nuclei = {
        f"batch {name}": np.vstack([field.values for field in fields]),
        f"reference {reference.name}": np.vstack(reference.values()),
    }
    for blame in verdict.blamed[:2]:
        columns = {whose: values[:, FEATURES.index(blame.feature)] for whose, values in nuclei.items()}
        document.figures[f"{blame.feature} in {name}"] = _densities(columns, blame.feature)
    feature = verdict.blamed[0].feature
    shown = {name: fields, f"{reference.name} (reference)": found.reference_fields.get(reference.name, [])}
    strips = [(_typical(sampled, FEATURES.index(feature)), whose) for whose, sampled in shown.items() if sampled]
    document.galleries[f"Nuclei of median {feature}: {' beside '.join(whose for _, whose in strips)}"] = strips


def _typical(fields: Sequence[Field], column: int) -> np.ndarray:
    values = np.concatenate([field.values[:, column] for field in fields])
    thumbnails = [pixels for field in fields for pixels in field.thumbnails]
    chosen = [thumbnails[at] for at in np.argsort(np.abs(values - np.median(values)))[:_TYPICAL_NUCLEI]]
    height = min(len(pixels) for pixels in chosen)
    return np.hstack([np.pad(pixels[:height], ((0, 0), (0, 2), (0, 0)), constant_values=255) for pixels in chosen])


@styled
def _over_batches(verdicts: Mapping[str, Verdict], references: Sequence[str]) -> Figure:
    figure, axes = new_axes(title="Quality against each reference", ylabel="Quality", ylim=(0, 1))
    for name in references:
        axes.plot([batch.qualities.get(name, np.nan) for batch in verdicts.values()], marker="o", label=name)
    axes.axhline(PASS_MARK, color="grey", linestyle="--")
    step = -(-len(verdicts) // _NAMED_TICKS)
    axes.set_xticks(range(0, len(verdicts), step), [name[:24] for name in verdicts][::step], rotation=45, ha="right")
    legend(axes)
    return figure


@styled
def _densities(values: Mapping[str, np.ndarray], feature: str) -> Figure:
    """Gaussian kernels, of Silverman's width."""
    figure, axes = new_axes(xlabel=feature, ylabel="Density", yticks=[])
    low, high = np.percentile(np.concatenate(list(values.values())), [0.2, 99.8])
    grid = np.linspace(low - 0.15 * (high - low), high + 0.15 * (high - low), 160)
    for name, column in values.items():
        width = max(1.06 * column.std() * len(column) ** -0.2, (high - low) / 100, 1e-6)
        axes.plot(grid, np.exp(-(((grid[:, None] - column) / width) ** 2) / 2).mean(axis=1) / width, label=name)
    legend(axes)
    return figure
