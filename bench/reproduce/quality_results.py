"""The tables and figures of the quality-control experiments."""

from collections.abc import Mapping
from typing import Any

from matplotlib.figure import Figure

from bench.quality.judge import PASS_MARK, USUAL_BATCH
from bench.report import plots
from bench.report.document import Document, Table
from bench.report.wording import label, number

Results = Mapping[str, Any]

_WATCHED = ("accuracy", "confidence", "quality", "alarms")
_SOUNDING = 0.95  # the share of batches that must alarm, for the alarm to count as sounding


def quality_document(title: str, results: Results, seeds: int) -> Document:
    columns = list(results["protocols"]["pooled"])
    protocols = [[name, *(number(row[key]) for key in columns)] for name, row in results["protocols"].items()]
    drifted = {f"{kind} {row['strength']:g}": row for kind, steps in results["drifts"].items() for row in steps}
    watched = drifted | results["other_labs"]
    rows = [[name, *(number(row[key]) for key in _WATCHED), row["blamed"] or "–"] for name, row in watched.items()]
    return Document(
        title,
        lines=[
            f"Batches of {USUAL_BATCH} images that built no reference, over {seeds} seeds.",
            *(_warning_line(*pair) for pair in results["drifts"].items()),
        ],
        tables=[
            Table("Telling protocols apart", ["", *map(label, columns)], protocols),
            Table("Quality against a classifier's accuracy", ["", *map(label, _WATCHED), "Most blamed"], rows),
        ],
        figures=_figures(results),
    )


def _warning_line(kind: str, steps: list[Results]) -> str:
    best = steps[0]["accuracy"]
    lost = 100 * (best - min((row["accuracy"] for row in steps if row["alarms"] < _SOUNDING), default=best))
    return f"Under {kind}, accuracy falls by at most {lost:.1f} points before {_SOUNDING:.0%} of batches alarm."


@plots.styled
def _figures(results: Results) -> dict[str, Figure]:
    figures = {}
    for key, errors in results["errors"].items():
        figures[f"Error against the number of {key}"], axes = plots.new_axes(
            xlabel=f"{key.capitalize()} in a batch", ylabel="Wrong protocol, alarm, or cannot tell", ylim=(-0.02, 1)
        )
        axes.plot([int(size) for size in errors], list(errors.values()), marker="o")
    for metric in ("accuracy", "confidence"):
        figures[f"Quality against {metric}"], axes = plots.new_axes(
            xlabel="Quality", ylabel=f"The classifier's {metric}", xlim=(1, -0.03), ylim=(0, 1.02)
        )
        for kind, steps in results["drifts"].items():
            axes.plot([row["quality"] for row in steps], [row[metric] for row in steps], marker=".", label=kind)
        for name, row in results["other_labs"].items():
            axes.plot([row["quality"]], [row[metric]], "*", markersize=9, label=name)
        axes.axvline(PASS_MARK, color="grey", linestyle="--")
        plots.legend(axes)
    return figures
