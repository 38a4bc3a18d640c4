"""A zoo model behind the predictor, and its weights on disk."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch

from bench.core.errors import UserError
from bench.core.files import write_bytes
from bench.core.memory import keep_freed_memory
from bench.core.model import ModelSpec
from bench.core.predictions import Detections, Prediction
from bench.inference.engines.devices import usable_gpu
from bench.inference.engines.feature_cache import FeatureCache
from bench.inference.engines.heat_maps import heat_map
from bench.inference.engines.model_input import as_input, as_output
from bench.runs.folder import RunFolder
from zoo.base import Classifier, Detector, Model
from zoo.registry import build, family_class
from zoo.shallow import ShallowClassifier

# One call at a time, whatever the model: torch spreads each over the cores, and its precision is set for all threads.
_TURN = threading.RLock()


def channels_last(model: Model) -> Model:
    return model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """By default a GPU would convolve in TF32, which keeps ten bits of each number."""
    convolutions, products = torch.backends.cudnn.conv, torch.backends.cuda.matmul  # type: ignore[attr-defined]
    with _TURN, torch.no_grad(), torch.autocast(device.type, enabled=False):
        before = convolutions.fp32_precision, products.fp32_precision
        convolutions.fp32_precision = products.fp32_precision = "ieee"
        try:
            yield
        finally:
            convolutions.fp32_precision, products.fp32_precision = before


class TorchBackend:
    """Always in 32 bits, so that scores barely depend on the device."""

    def __init__(self, model: Model, spec: ModelSpec, device: torch.device, keeps_features: bool = False) -> None:
        self.model, self.spec, self.device = model, spec, device
        self.pixels_per_batch = 2**23 if device.type == "cuda" else 2**19
        self.splits_at_features = isinstance(model, ShallowClassifier)
        self._cache = FeatureCache(model) if keeps_features and isinstance(model, ShallowClassifier) else None

    def __call__(self, batch: np.ndarray) -> list[Prediction]:
        model = self.model.eval()
        with full_precision(self.device):
            if isinstance(model, Detector):
                found = model.predict(self._images(batch), self.spec.limits_for(*batch.shape[1:3]))
                return [Detections.of(*(column.cpu().numpy() for column in image)) for image in found]
            assert isinstance(model, Classifier)
            if self._cache and self._cache.is_used:
                return list(self.from_features(self.features(batch)))
            return list(as_output(model.predict(self._images(batch)), self.spec.calibration).cpu().numpy())

    def features(self, batch: np.ndarray) -> np.ndarray:
        model = self.model.eval()
        assert isinstance(model, Classifier)
        with full_precision(self.device):
            return (self._cache or model.features)(self._images(batch)).cpu().numpy()

    @torch.no_grad()
    def from_features(self, features: np.ndarray) -> np.ndarray:
        head: Any = self.model.head
        if features.shape[1] != len(head.mean):
            raise UserError(f"The model takes {len(head.mean)} features, not {features.shape[1]}.")
        probabilities = head(torch.from_numpy(features).to(self.device)).softmax(dim=1)
        return as_output(probabilities, self.spec.calibration).cpu().numpy()

    def heat_map(self, batch: np.ndarray, called: int, true: int) -> np.ndarray | None:
        model = self.model.eval()
        assert isinstance(model, Classifier)
        with full_precision(self.device):
            return heat_map(model, self._images(batch), called, true)

    def _images(self, batch: np.ndarray) -> torch.Tensor:
        return as_input(torch.from_numpy(batch).to(self.device), self.spec.preprocessing)


def save_weights(model: Model, path: Path) -> None:
    state = {name: tensor.cpu().contiguous() for name, tensor in model.state_dict().items()}
    write_bytes(path, safetensors.torch.save(state))


def read_weights(path: Path) -> dict[str, torch.Tensor]:
    try:
        return safetensors.torch.load_file(path)
    except (OSError, safetensors.SafetensorError) as error:
        raise UserError(f"{path}: cannot be read as weights ({error}). Copy the whole run again.") from error


def load_model(run: RunFolder, spec: ModelSpec, trust: bool) -> Model:
    model = build(family_class(spec.family, trust), len(spec.classes), False, spec.arguments)
    try:
        model.load_state_dict(read_weights(run.weights))
    except RuntimeError as error:
        raise UserError(f"{run.weights}: doesn't fit the model in {run.spec}. Copy both from one run.") from error
    return model


def load_backend(
    run: RunFolder, spec: ModelSpec, trust: bool, device: str | None, keeps_features: bool
) -> TorchBackend:
    keep_freed_memory()
    target = torch.device(device or ("cuda" if usable_gpu() else "cpu"))
    return TorchBackend(channels_last(load_model(run, spec, trust)).to(target), spec, target, keeps_features)
