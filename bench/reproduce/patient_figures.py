"""The PCMMD paper's Figures 5–7."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from bench.core.dataset import Dataset
from bench.core.geometry import centres
from bench.report import plots
from bench.scoring.detection import DetectionRecords
from bench.scoring.metrics import Confusion


@plots.styled
def figures(
    whole: Dataset, test: DetectionRecords, out_of_fold: DetectionRecords, reported: Mapping[str, Any]
) -> dict[str, Figure]:
    """`test` is at the threshold of the paper's protocol."""
    samples = whole.split("val")
    boxes = np.vstack([sample.boxes.xyxy / (sample.size * 2) for sample in samples])
    counts, axes = plots.new_axes(ylabel="Cells")
    cells = np.bincount(out_of_fold.matches.cells.classes, minlength=len(whole.classes))
    axes.bar_label(axes.bar(whole.classes, cells))
    f1 = plots.f1_curves({"test patients": test, "out of fold": out_of_fold}, test.thresholds[0].pooled)
    f1.axes[0].plot(reported["threshold"], reported["f1"], "k*", label="paper")
    plots.legend(f1.axes[0])
    named = [*whole.classes, "background"]
    sizes = _cloud(boxes[:, 2:] - boxes[:, :2], "Width", "Height", (0, None))
    theirs = Confusion(named, [*reported["confusion"], [0] * len(named)])
    titled = {
        "Figure 5a. Training cells by label": counts,
        "Figure 5b. Their centres in the photo": _cloud(centres(boxes), "x", "y", (1, 0)),
        "Figure 5c. Their sizes, as shares of the photo": sizes,
        "Figure 6a. F1 against the threshold": f1,
        f"Figure 6b. Precision and recall (paper: mAP50 {reported['map50']})": plots.precision_recall(test),
        "Figure 7. Ours, by the paper's protocol": plots.confusion(Confusion(named, test.confusion().tolist())),
        "Figure 7. The paper's; it gives no false alarms": plots.confusion(theirs),
    }
    for title, figure in titled.items():
        figure.axes[0].set_title(title, fontsize=9)
    return titled


def _cloud(points: np.ndarray, xlabel: str, ylabel: str, ylim: tuple[float, float | None]) -> Figure:
    figure, axes = plots.new_axes(xlabel=xlabel, ylabel=ylabel)
    axes.hist2d(points[:, 0], points[:, 1], bins=30, cmap="Blues", cmin=1, vmin=0, rasterized=True)
    axes.set_ylim(*ylim)
    return figure
