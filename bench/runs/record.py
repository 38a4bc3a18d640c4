"""`run.json`: what produced a run."""

import platform
import re
from importlib import metadata
from pathlib import Path
from typing import Any, ClassVar

import msgspec

import bench
from bench.core.model import Pretraining
from bench.core.protocol import Protocol

_LIBRARIES = ("torch", "torchvision", "pytorch-lightning", "timm", "albumentations", "scikit-learn", "numpy")


class Training(msgspec.Struct, frozen=True):
    """How the model was made. A run that only tests it, and a board entry, carry this along."""

    model: str
    dataset: str
    command: str
    seed: int
    pretraining: Pretraining
    image_size: int
    augment: str
    parameters: int
    epochs: int
    best_epoch: int
    steps: int
    seconds: float
    hardware: str
    settings: dict[str, Any]
    precision: str = "32-true"
    optimiser: tuple[str, float] | None = None  # with its highest learning rate
    citations: list[str] = []
    also: str | None = None  # a further dataset that it was trained on
    members: dict[str, Training] = {}  # of a run that `combine` made, by their folders

    @property
    def other_data(self) -> str:
        """All that it has learnt from, beside its dataset."""
        before = [self.pretraining.data] if self.pretraining.source or not self.also else []
        return ", and ".join([*before, *filter(None, [self.also])])

    def config(self) -> dict[str, Any]:
        """The settings, with what their defaults came to."""
        return self.settings | {"image_size": self.image_size, "epochs": self.epochs, "steps": self.steps}


class RunRecord(msgspec.Struct, frozen=True, kw_only=True):
    FORMAT: ClassVar[int] = 1
    format: int = 1
    command: str
    finished: str
    versions: dict[str, str]
    protocol: Protocol
    source: dict[str, Any]  # the settings that read the dataset, with full paths
    fingerprints: dict[str, str]  # by split
    training: Training


def versions() -> dict[str, str]:
    libraries = {name: metadata.version(name) for name in _LIBRARIES}
    return {"cellbench": bench.__version__, "python": platform.python_version(), **libraries}


def processor() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    return named[1] if named else platform.processor() or platform.machine()
