"""How scores and shares are named and printed, in pages and in the terminal alike."""

import re
from collections.abc import Iterable, Sequence
from itertools import takewhile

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


def shortened(name: str, length: int = 34) -> str:
    """In the middle, since long names tend to differ at their ends."""
    return name if len(name) <= length else f"{name[: length // 3]}…{name[-2 * length // 3 :]}"


def short_names(names: Iterable[str], length: int = 34) -> list[str]:
    """Names that differ still do: long ones lose their middle, or else the words that they share, or nothing."""
    names = list(names)
    long = [name for name in set(names) if len(name) > length]
    for cut in ({}, _without_shared_words(long, spared=2), _without_shared_words(long, spared=0)):
        short = [shortened(cut.get(name, name), length) for name in names]
        if len(set(short)) == len(set(names)):
            return short
    return names


def _without_shared_words(names: Sequence[str], spared: int) -> dict[str, str]:
    """Of the words and gaps that all start or end with, `spared` stay on each side."""
    split = [re.findall(r"[^\W_]+|[\W_]+", name) for name in names]
    start, end = (_shared_length(order, spared) for order in (split, [words[::-1] for words in split]))
    before, after = "…" if start else "", "…" if end else ""
    return {name: f"{before}{name[start : len(name) - end]}{after}" for name in names}


def _shared_length(names: Sequence[Sequence[str]], spared: int) -> int:
    """In letters, of the words that they all start with."""
    shared = list(takewhile(lambda words: len(set(words)) == 1, zip(*names, strict=False)))
    return sum(len(words[0]) for words in shared[: -spared or None]) if len(names) > 1 else 0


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
