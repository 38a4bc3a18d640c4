"""Vector figures. They use no pyplot, so they need no display and leave no global state."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bench.report.wording import label, short_names
from bench.scoring.detection import RECALL_LEVELS, DetectionRecords
from bench.scoring.metrics import Confusion

_STYLE: Any = {
    "text.parse_math": False,  # a class may be named with a $
    "svg.fonttype": "none",
    "svg.hashsalt": "cellbench",
    "font.family": "sans-serif",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
_MOST_LEGEND_ROWS = 12

styled = matplotlib.rc_context(_STYLE)  # a decorator for whatever draws


@styled
def render(figure: Figure, kind: str = "svg") -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format=kind, metadata={"Date" if kind == "svg" else "CreationDate": None})
    return file.getvalue()


def new_axes(size: tuple[float, float] = (4.4, 3.6), **settings: Any) -> tuple[Figure, Axes]:
    figure = Figure(figsize=size, layout="constrained")
    axes = figure.add_subplot()
    axes.set(**settings)
    return figure, axes


def legend(axes: Axes) -> None:
    """Under the axes, where it covers nothing."""
    handles, names = axes.get_legend_handles_labels()
    if 0 < len(names) <= _MOST_LEGEND_ROWS:
        columns = 2 if max(map(len, names)) <= 26 else 1
        axes.figure.legend(handles, short_names(names, 50), loc="outside lower center", ncols=columns)  # type: ignore[attr-defined]


def training_curves(rows: Sequence[dict[str, float]]) -> dict[str, Figure]:
    if len(rows) < 2:
        return {}
    return {
        "Loss by epoch": _by_epoch(rows, "loss/", "Training loss"),
        "Validation scores by epoch": _by_epoch(rows, "val/", "Validation"),
    }


@styled
def _by_epoch(rows: Sequence[dict[str, float]], prefix: str, title: str) -> Figure:
    figure, axes = new_axes(title=title, xlabel="Epoch", xlim=(0.5, len(rows) + 0.5))
    axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    for key in (key for key in max(rows, key=len) if key.startswith(prefix)):
        epochs, values = zip(*((row["epoch"], row[key]) for row in rows if key in row), strict=True)
        axes.plot(epochs, values, marker=".", label=label(key.removeprefix(prefix)))
    legend(axes)
    return figure


@styled
def precision_recall(records: DetectionRecords) -> Figure:
    figure, axes = new_axes(title="Test, at IoU 0.5", xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(0, 1.02))
    for name, curve in zip(records.classes, records.precision_curves()[0], strict=True):
        if not np.isnan(curve[0]):
            axes.plot(RECALL_LEVELS, curve, label=f"{name} (AP {curve.mean():.3f})")
    legend(axes)
    return figure


@styled
def f1_curves(splits: Mapping[str, Any], threshold: float | None) -> Figure:
    figure, axes = new_axes(title="Pooled F1", xlabel="Confidence threshold", ylabel="F1", xlim=(0, 1), ylim=(0, 1.02))
    for name, records in splits.items():
        scores, f1 = records.f1_curve()
        shown = np.unique(scores.round(3), return_index=True)[1]
        axes.plot(scores[shown], f1[shown], label=name)
    if threshold is not None:
        axes.axvline(threshold, color="grey", linestyle="--", label=f"threshold {threshold:.3f}")
    legend(axes)
    return figure


@styled
def froc(curves: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> Figure:
    figure, axes = new_axes(title="FROC, test", xlabel="False alarms per mm²", ylabel="Sensitivity", ylim=(0, 1.02))
    for name, (false_alarms, sensitivity) in curves.items():
        shown = np.unique(sensitivity.round(3), return_index=True)[1]
        axes.step(
            [*false_alarms[shown], *false_alarms[-1:]],
            [*sensitivity[shown], *sensitivity[-1:]],
            where="post",
            label=name,
        )
    axes.set_xscale("symlog", linthresh=1)
    axes.set_xlim(0, 64)
    axes.set_xticks(ticks := [0, 1, 2, 4, 8, 16, 32, 64], map(str, ticks))
    legend(axes)
    return figure


@styled
def confusion(counts: Confusion) -> Figure:
    classes, table = counts.classes, np.array(counts.true_by_predicted)
    side = max(3.2, 0.36 * len(classes) + 1.2)
    figure, axes = new_axes((side + 1.2, side), title="Test confusion", xlabel="Predicted", ylabel="True")
    shares = table / np.maximum(table.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
    axes.set_xticks(range(len(classes)), short_names(classes, 20), rotation=30, ha="right")
    axes.set_yticks(range(len(classes)), short_names(classes, 20))
    for row, column in np.argwhere(table):
        colour = "white" if shares[row, column] > 0.6 else "black"
        axes.text(column, row, f"{table[row, column]:,}", ha="center", va="center", color=colour)
    return figure


@styled
def intervals(points: Mapping[str, tuple[float | None, Any]], xlabel: str, line: float | None = None) -> Figure:
    """A dot and its interval for each name."""
    figure, axes = new_axes((5.5, 0.9 + 0.28 * len(points)), xlabel=xlabel, ylim=(len(points) - 0.5, -0.5))
    for row, (value, bounds) in enumerate(points.values()):
        if bounds:
            axes.plot(bounds, (row, row), color="C0")
        axes.plot(np.array([value], float), row, "o", color="C0")
    if line is not None:
        axes.axvline(line, color="grey", linestyle="--")
    axes.set_yticks(range(len(points)), short_names(points))
    return figure


@styled
def against_latency(spots: Sequence[tuple[str, float, Any, str]], ylabel: str) -> Figure:
    """Each spot is a name, milliseconds, a score and the hardware that it was timed on."""
    machines = sorted({spot[3] for spot in spots})
    xlabel = "Milliseconds per image" + (f" ({machines[0]})" if len(machines) == 1 else "")
    figure, axes = new_axes((5.5, max(2.8, 0.21 * len(spots))), xlabel=xlabel, ylabel=ylabel, xscale="log")
    for at, (name, milliseconds, score, machine) in enumerate(spots):
        named = name if len(machines) == 1 else f"{name} ({machine})"
        axes.plot([milliseconds], [score], "osD^v"[at // 10 % 5], label=named)
    for set_formatter in (axes.xaxis.set_major_formatter, axes.xaxis.set_minor_formatter):
        set_formatter(lambda value, _: f"{value:g}" if f"{value:e}"[0] in "1235" else "")
    axes.margins(0.15)
    figure.legend(loc="outside right upper", fontsize=8)
    return figure


@styled
def histograms(values: Mapping[str, np.ndarray], xlabel: str) -> Figure:
    figure, axes = new_axes(xlabel=xlabel, ylabel="Share of the class")
    edges = np.histogram_bin_edges(np.concatenate(list(values.values())), 40)
    for name, sizes in values.items():
        axes.stairs(np.histogram(sizes, edges)[0] / len(sizes), edges, label=name)
    legend(axes)
    return figure
