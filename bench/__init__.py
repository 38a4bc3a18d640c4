"""cellbench: a benchmark harness for finding and classifying cells in microscope images.

run = bench.train(dataset="bccd", experiment="quick")
results = bench.load(run).predict("photos/")
scores = bench.score(predictions=probabilities, truth=labels, groups=patients)
"""

import importlib
from typing import TYPE_CHECKING, Any

from bench.core.errors import UserError

if TYPE_CHECKING:
    from bench.api.functions import Result, adapt, audit, combine, compare, load, score, test, train

__all__ = ["Result", "UserError", "adapt", "audit", "combine", "compare", "load", "score", "test", "train"]
__version__ = "0.3.0"


def __getattr__(name: str) -> Any:
    """On first use, so that `--help` imports nothing heavy."""
    if name not in __all__:
        raise AttributeError(f"module 'bench' has no attribute {name!r}")
    return getattr(importlib.import_module("bench.api.functions"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
