"""How scores and shares are named and printed, in pages and in the terminal alike."""

from collections.abc import Sequence

from bench.scoring.metrics import SplitScores

_LABELS = {
    "map50": "mAP50", "map": "mAP50-95", "ap50": "AP50", "ap": "AP50-95", "f1": "F1", "macro_f1": "Macro F1",
    "iou_precision": "Precision by IoU", "iou_recall": "Recall by IoU", "iou_f1": "F1 by IoU",
    "lab_mean": "Mean over labs", "worst_lab": "Worst lab",
    "searched_mm2": "Searched (mm²)", "auroc": "AUROC", "one_vs_rest_accuracy": "Mean one-against-the-rest accuracy",
}  # fmt: skip


def label(metric: str) -> str:
    return _LABELS.get(metric, metric.replace("_", " ").capitalize())


def label_in_text(metric: str) -> str:
    """Inside a sentence, only an abbreviation keeps its capital."""
    text = label(metric)
    return text[0].lower() + text[1:] if text[1:2].islower() else text


def number(value: float | None) -> str:
    if value is None:
        return "–"
    return f"{value:,}" if isinstance(value, int) else f"{value:.3f}"


def with_interval(value: float | None, interval: Sequence[float] | None) -> str:
    return f"{number(value)} [{interval[0]:.3f}, {interval[1]:.3f}]" if interval else number(value)


def p_value(p: float | None, equals: str = "") -> str:
    if p is None:
        return "–"
    return "< 0.001" if p < 0.001 else f"{equals}{p:.3f}"


def score_cell(scores: SplitScores, metric: str) -> str:
    return with_interval(scores[metric], scores.interval(metric))


def percent(share: float | None, interval: Sequence[float] | None = None) -> str:
    if share is None:
        return "–"
    return f"{share:.1%} [{interval[0]:.1%}, {interval[1]:.1%}]" if interval else f"{share:.1%}"


def seeds_cell(count: int, spread: float | None) -> str:
    return str(count) if spread is None else f"{count} (SD {spread:.3f})"


def data_name(name: str, synthetic: bool) -> str:
    return f"{name} (synthetic data)" if synthetic else name


def hit_rule(radius: float | None, iou: float | None) -> str:
    return f"a centre distance of {radius:g} µm" if radius else f"IoU {iou}"
