"""Where in a picture a network finds its reasons for one class against another, by Captum."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from zoo.base import Classifier


def heat_map(model: Classifier, image: Tensor, called: int, true: int) -> np.ndarray | None:
    """Gradient times activation at the last layer that has places; after average pooling, that is Grad-CAM."""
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
    return _by_place(evidence[0].detach(), network).clamp(min=0).cpu().numpy()


def _by_place(evidence: Tensor, network: nn.Module) -> Tensor:
    if evidence.ndim == 3:
        return evidence.sum(dim=-1 if getattr(network, "has_channels_last", False) else 0)
    side = int(len(evidence) ** 0.5)  # a transformer's class and register tokens come before its square of patches
    return evidence[-side * side :].sum(dim=-1).reshape(side, side)
