"""Steers a CPU's bfloat16 step around oneDNN's slow and faulty kernels."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

NARROW_IMAGE = 64  # up to this width, a feature pyramid may convolve a map that is one position wide


def has_depthwise_layers(model: nn.Module) -> bool:
    return any(isinstance(layer, nn.Conv2d) and layer.groups > 1 for layer in model.modules())


class SoundKernels(TorchFunctionMode):
    """Runs two kinds of convolution in 32 bits.

    In bfloat16, the gradients of a strided or wide depthwise one take up to 35 times as long. Those of a strided one
    over a map that is one position wide are wrong (oneDNN 3.12).
    """

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        if function is torch.conv2d and len(arguments) == 7 and _needs_32_bits(*arguments):
            features = arguments[0]
            with torch.autocast("cpu", enabled=False):
                return function(features.float(), *arguments[1:]).to(features.dtype)
        # In place, it would first copy its input for the backward pass.
        if function is functional.hardtanh and arguments[0].requires_grad:
            return function(*arguments, **options | {"inplace": False})
        return function(*arguments, **options or {})


def _needs_32_bits(features: Tensor, weight: Tensor, bias: Any, stride: Any, padding: Any, _: Any, groups: int) -> bool:
    is_strided = stride not in (1, (1, 1))
    is_slow = groups > 1 and (is_strided or weight.shape[-1] > 3)
    has_gradients = weight.requires_grad or features.requires_grad
    return has_gradients and weight.dtype == torch.float32 and (is_slow or (is_strided and features.shape[-1] == 1))
