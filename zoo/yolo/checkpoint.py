"""Ultralytics' .pt files, by our names for the layers."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from torch import Tensor

from zoo.pickled import read_pickled

HUB_REPOSITORY = "Ultralytics/YOLOv8"

# Their numbered layers, by our names. The gaps are layers with no weights.
_LAYERS = {
    0: "backbone.stem",
    **{1 + at: f"backbone.stages.{at // 2}.{at % 2}" for at in range(8)},
    9: "neck.pool",
    12: "neck.down_middle",
    15: "neck.down_fine",
    16: "neck.shrink_fine",
    18: "neck.up_middle",
    19: "neck.shrink_middle",
    21: "neck.up_coarse",
    22: "head",
}
_RENAMES = (
    (r"^head\.dfl\.conv\.weight", "head.bin_distances"),
    (r"^head\.cv2", "head.sides"),
    (r"^head\.cv3", "head.classes"),
    (r"\.m\.(\d+)\.cv1", r".chain.\1.0"),
    (r"\.m\.(\d+)\.cv2", r".chain.\1.1"),
    (r"\.cv1", ".enter"),
    (r"\.cv2", ".fuse"),
    (r"\.conv\.", ".0."),
    (r"\.bn\.", ".1."),
)


def fetch_coco_weights(scale: str) -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(HUB_REPOSITORY, f"yolov8{scale}.pt"))


def read_checkpoint(path: Path) -> tuple[dict[str, Tensor], list[str]]:
    """The weights by our names, and the classes that they were trained on."""
    checkpoint = read_pickled(path, "ultralytics.")
    model = checkpoint.get("ema") or checkpoint["model"]
    state = {}
    for name, tensor in _tensors(model):
        _, layer, rest = name.split(".", 2)
        name = f"{_LAYERS.get(int(layer))}.{rest}"
        for theirs, ours in _RENAMES:
            name = re.sub(theirs, ours, name)
        state[name] = tensor.flatten() if name == "head.bin_distances" else tensor
    names = getattr(model, "names", [])
    return state, list(names.values() if isinstance(names, dict) else names)


def _tensors(module: Any, prefix: str = "") -> Iterator[tuple[str, Tensor]]:
    for name, tensor in (module._parameters | module._buffers).items():
        if tensor is not None:
            yield prefix + name, tensor.detach()
    for name, child in module._modules.items():
        yield from _tensors(child, f"{prefix}{name}.")
