"""A frozen backbone's features of a dataset's images, worked out once. They lie in the image cache, and go with it."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from bench.core.files import private_cache, replacing
from zoo.base import FittedClassifier


class FeatureCache:
    """An entry is named by the backbone's weights and the very pixels that it saw, so none can be stale."""

    def __init__(self, model: FittedClassifier) -> None:
        self.model, backbone = model, model.staged_backbone()
        self._folder: Path | None = None  # handcrafted features change with the code, so they are not kept
        if backbone:
            digest = hashlib.sha256(repr(backbone).encode())
            for tensor in backbone.state_dict().values():
                digest.update(tensor.cpu().contiguous().numpy().data)
            self._folder = private_cache("images") / f"features-{digest.hexdigest()[:16]}"

    @property
    def is_used(self) -> bool:
        return self._folder is not None

    def __call__(self, images: Tensor) -> Tensor:
        if not self._folder:
            return self.model.features(images)
        entries = [self._folder / f"{_digest(image)}.npy" for image in images.cpu().numpy()]
        rows = {at: row for at, entry in enumerate(entries) if (row := _read(entry)) is not None}
        if missing := [at for at in range(len(entries)) if at not in rows]:
            for at, row in zip(missing, self.model.features(images[missing]).cpu().numpy(), strict=True):
                rows[at] = row
                with replacing(entries[at], durable=False) as partial, partial.open("wb") as file:
                    np.save(file, row)
        return torch.from_numpy(np.stack([rows[at] for at in range(len(entries))])).to(images.device)


def _digest(image: np.ndarray) -> str:
    return hashlib.sha256(repr(image.shape).encode() + image.tobytes(order="A")).hexdigest()[:32]


def _read(entry: Path) -> np.ndarray | None:
    with suppress(OSError, ValueError):
        os.utime(entry)
        return np.load(entry)
    return None
