"""The one score by which epochs, sweeps, searches and `compare` rank."""

from typing import Literal

from bench.core.dataset import Task
from bench.core.errors import UserError

MetricName = Literal["map50", "map", "f1", "balanced_accuracy", "accuracy", "macro_f1", "auroc"]

_CHOICES: dict[Task, tuple[str, ...]] = {  # the default first: a mean over classes, so that ignoring one costs dearly
    "detection": ("map50", "map", "f1"),
    "classification": ("balanced_accuracy", "accuracy", "macro_f1", "auroc"),
}


def ranking_metric(task: Task, by_centres: object, chosen: str | None = None) -> str:
    """Where hits go by the distance of centres, the boxes' overlap says nothing, so F1 is the default."""
    if chosen is None:
        return "f1" if by_centres and task == "detection" else _CHOICES[task][0]
    if chosen not in _CHOICES[task]:
        raise UserError(f"metric={chosen} is not for {task}. Choose from: {', '.join(_CHOICES[task])}.")
    return chosen
