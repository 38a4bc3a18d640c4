"""Where in a picture a network finds its reasons for one class against another, by Captum."""

from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from zoo.base import Classifier


def heat_map(model: Classifier, image: Tensor, called: int, true: int) -> np.ndarray | None:
    """For each pixel, gradient times activation at the last layer that has places. In a CNN, that is Grad-CAM."""
    explained = model.explained_layer()
    if explained is None:
        return None
    from captum.attr import LayerGradientXActivation

    network, layer = explained

    def lead(images: Tensor) -> Tensor:
        logits = network(images)
        return logits[:, called] - logits[:, true]

    with torch.enable_grad():
        evidence: Any = LayerGradientXActivation(lead, layer).attribute(image.clone().requires_grad_())
    heat = _by_place(evidence[0].detach(), network).clamp(min=0).cpu().numpy()
    return _over_pixels(heat, (image.shape[3], image.shape[2]), network)


def _by_place(evidence: Tensor, network: nn.Module) -> Tensor:
    if evidence.ndim == 3:
        return evidence.sum(dim=-1 if getattr(network, "has_channels_last", False) else 0)
    side = int(len(evidence) ** 0.5)  # a transformer's class and register tokens come before its square of patches
    return evidence[-side * side :].sum(dim=-1).reshape(side, side)


def _over_pixels(heat: np.ndarray, size: tuple[int, int], network: nn.Module) -> np.ndarray:
    """Padded convolutions centre each place on its square's first pixel, so plain resizing would shift the map."""
    stem = next((layer for layer in network.modules() if isinstance(layer, nn.Conv2d)), None)
    if stem is None or not any(stem.padding):
        return cv2.resize(heat, size)
    to_places = np.array([[heat.shape[1] / size[0], 0, 0], [0, heat.shape[0] / size[1], 0]])
    return cv2.warpAffine(heat, to_places, size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
