"""Steers a CPU's bfloat16 step around oneDNN's slow kernels."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode


def has_depthwise_layers(model: nn.Module) -> bool:
    return any(isinstance(layer, nn.Conv2d) and layer.groups > 1 for layer in model.modules())


class QuickDepthwise(TorchFunctionMode):
    """In bfloat16, the gradients of a strided or wide depthwise convolution take up to 35 times as long."""

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        if function is torch.conv2d and len(arguments) == 7 and _is_slow(*arguments):
            features = arguments[0]
            with torch.autocast("cpu", enabled=False):
                return function(features.float(), *arguments[1:]).to(features.dtype)
        if function is functional.hardtanh:  # in place, it would first copy its input for the backward pass
            return function(*arguments, **options | {"inplace": False})
        return function(*arguments, **options or {})


def _is_slow(
    features: Tensor, weight: Tensor, bias: Any, stride: Any, padding: Any, dilation: Any, groups: int
) -> bool:
    return groups > 1 and weight.dtype == torch.float32 and (stride not in (1, (1, 1)) or weight.shape[-1] > 3)
