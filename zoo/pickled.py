"""Other tools' checkpoints, read without those tools and without running anything that they name."""

from pathlib import Path
from typing import Any

import torch

from bench.core.errors import UserError, some

_USUAL_PACKAGES = ("torch.nn.", "numpy.", "pathlib.", "argparse.")


class _StandIn:
    """Takes the place of every class in the file, and only holds its attributes."""

    def __init__(self, *_: object) -> None: ...

    def __setstate__(self, state: object) -> None:
        vars(self).update(state if isinstance(state, dict) else {})


def read_pickled(path: Path, *own_names: str) -> Any:
    named = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    if foreign := [name for name in named if not name.startswith((*own_names, *_USUAL_PACKAGES))]:
        raise UserError(f"{path}: holds more than weights: it calls {some(foreign)}. Nothing in it was run.")
    with torch.serialization.safe_globals([(_StandIn, name) for name in named]):
        return torch.load(path, map_location="cpu", weights_only=True)
