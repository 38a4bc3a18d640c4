"""A reconstruction of the leukocyte paper's classifier and its two baselines; docs/models.md lists our choices."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from bench.core.errors import UserError
from bench.core.parallel import in_threads
from bench.imaging.batching import PAD_COLOUR
from bench.imaging.features import cell_features
from bench.imaging.nuclei import outlined, segment
from zoo.shallow import Linear, NaiveBayes, ShallowClassifier, SvmEnsemble

_CLASSIFIERS = {"svm": SvmEnsemble, "naive_bayes": NaiveBayes, "linear": Linear}


class HandcraftedFeatures(ShallowClassifier):
    pad_to = 1
    exportable = False

    def __init__(self, num_classes: int, pretrained: bool | str, classifier: str, **options: Any) -> None:
        super().__init__()
        if classifier not in _CLASSIFIERS:
            raise UserError(f"model.classifier={classifier} is not one of {', '.join(_CLASSIFIERS)}.")
        self.head = _CLASSIFIERS[classifier](num_classes, **options)

    def features(self, images: Tensor) -> Tensor:
        pictures = map(_unpadded, images.mul(255).round().byte().permute(0, 2, 3, 1).cpu().numpy())
        named = in_threads(lambda pixels: cell_features(pixels, segment(pixels)), pictures, torch.get_num_threads())
        return torch.tensor([list(features.values()) for features in named], device=images.device)

    def explain(self, pixels: np.ndarray) -> np.ndarray:
        return outlined(pixels, segment(pixels))


def _unpadded(pixels: np.ndarray) -> np.ndarray:
    """A training batch pads its smaller images, and that grey would be taken for stain."""
    is_picture = pixels != PAD_COLOUR
    if not is_picture.any():
        return np.ascontiguousarray(pixels)
    height = len(np.trim_zeros(is_picture.any(axis=(1, 2)), "b"))
    width = len(np.trim_zeros(is_picture.any(axis=(0, 2)), "b"))
    return np.ascontiguousarray(pixels[:height, :width])
