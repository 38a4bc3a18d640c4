"""BatchNorm over the whole batch, where several processes each hold a share of it."""

from typing import Any

import torch
from torch import Tensor
from torch.distributed.nn.functional import all_reduce
from torch.nn import functional
from torch.overrides import TorchFunctionMode


class SharedBatchNorm(TorchFunctionMode):
    """torch's SyncBatchNorm needs GPUs, and converting to it would drop the activations of timm's norm layers."""

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        options = options or {}
        if function is functional.batch_norm and options["training"]:
            return _normalised(*arguments, **options)
        return function(*arguments, **options)


def _normalised(
    features: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
) -> Tensor:
    values = features.float().movedim(1, -1)
    rows = values.flatten(0, -2)
    totals = all_reduce(torch.cat([rows.sum(dim=0), rows.new_tensor([len(rows)])]))
    count = totals[-1].detach()
    mean = totals[:-1] / count
    variance = all_reduce((rows - mean).square().sum(dim=0)) / count
    if running_mean is not None and running_var is not None:
        running_mean.lerp_(mean.detach(), momentum)
        running_var.lerp_(variance.detach() * count / (count - 1), momentum)
    values = (values - mean) * torch.rsqrt(variance + eps)
    if weight is not None and bias is not None:
        values = values * weight + bias
    return values.movedim(-1, 1).to(features.dtype)
