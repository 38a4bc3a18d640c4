"""A classifier's last layer, fitted to a few labels in one step. From so few, that beats training it by gradients."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from bench.core.dataset import Sample
from bench.core.model import ModelSpec
from bench.imaging.batching import Preprocessor
from bench.inference.engines.torch_backend import TorchBackend
from zoo.base import Model

_MARGIN = 5.0  # by which a cell's own logit is to lead the others
_PENALTY = 3.0  # on the change, against the features' variance
_VIEWS, _ENOUGH_VIEWS = 8, 2000  # of each cell, and of all together


def has_linear_head(model: Model) -> bool:
    return isinstance(getattr(model, "head", None), nn.Linear)


def fit_head(model: Model, spec: ModelSpec, samples: Sequence[Sample]) -> None:
    """A ridge regression on the layer's errors, so it changes little where the labels say little."""
    head = model.head
    assert isinstance(head, nn.Linear)
    of_cells = _features_of_views(TorchBackend(model, spec, head.weight.device), samples)
    features = torch.from_numpy(np.vstack(of_cells))
    labels = torch.from_numpy(np.repeat([sample.label for sample in samples], list(map(len, of_cells))))
    shares = 1 / labels.bincount()[labels].double()[:, None]  # every class counts alike
    shares /= shares.sum()
    with torch.no_grad():
        logits = head(features.to(head.weight.device)).cpu().double()
        errors = _MARGIN * nn.functional.one_hot(labels, len(spec.classes)) - logits
        errors -= errors.mean(dim=1, keepdim=True)  # raising all logits alike changes nothing
        middle = (shares * features).sum(dim=0)
        centred = features - middle
        covariance = centred.T @ (shares * centred)
        penalty = _PENALTY * covariance.diagonal().mean().clamp(min=1e-12) * torch.eye(len(covariance))
        change = torch.linalg.solve(covariance + penalty, centred.T @ (shares * errors))
        head.weight.add_(change.T.to(head.weight))
        head.bias.add_(((shares * errors).sum(dim=0) - middle @ change).to(head.bias))


def _features_of_views(backend: TorchBackend, samples: Sequence[Sample]) -> list[np.ndarray]:
    """Of each cell as it is, mirrored, and turned in the ways that keep its picture's shape."""
    preprocessor = Preprocessor(backend.spec.preprocessing, backend.spec.task)
    preprocessor.fill(sample.image for sample in samples)
    count, rows = int(np.clip(_ENOUGH_VIEWS // len(samples), 1, _VIEWS)), []
    for sample in samples:
        pixels = preprocessor.of_file(sample.image).pixels
        views = [np.rot90(side, turns) for turns in range(4) for side in (pixels, pixels[::-1])]
        views = [view for view in views if view.shape == pixels.shape][:count]
        rows.append(backend.features(preprocessor.stacked(views)))
    return rows
