"""Muon (Jordan et al. 2024) for convolutions and matrices, and AdamW for the rest."""

from typing import Any

import torch
from torch import Tensor

_MOMENTUM, _ITERATIONS = 0.9, 4
_QUINTIC = 3.4445, -4.7750, 2.0315
_ADAM_RMS = 0.2  # the usual size of an AdamW update, so that one learning rate serves both (Liu et al. 2025)
_LEAST_SIDE = 16  # a thinner matrix is an output layer or a depthwise convolution


def suits_muon(parameter: Tensor) -> bool:
    return parameter.ndim > 1 and min(len(parameter), parameter[0].numel()) >= _LEAST_SIDE and parameter.shape[1] > 3


class Muon(torch.optim.AdamW):
    """torch's own takes only plain matrices, and works in bfloat16, which most CPUs are slow at."""

    iteration_type = torch.float32

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is not None and suits_muon(parameter):
                    self._update(parameter, parameter.grad, group["lr"], group["weight_decay"])
                    parameter.grad = None  # AdamW passes over it
        torch.optim.AdamW.step(self)
        return loss

    def _update(self, parameter: Tensor, gradient: Tensor, lr: float, decay: float) -> None:
        state = self.state[parameter]
        if not state:
            state |= {"momentum": torch.zeros_like(parameter), "step": torch.zeros(())}
        ahead = gradient.lerp(state["momentum"].lerp_(gradient, 1 - _MOMENTUM), _MOMENTUM).movedim(1, -1)
        with torch.autocast(parameter.device.type, enabled=False):
            update = _orthogonal(ahead.flatten(1), self.iteration_type)
        step = lr * _ADAM_RMS * max(update.shape) ** 0.5
        parameter.mul_(1 - lr * decay).sub_(update.reshape(ahead.shape).movedim(-1, 1), alpha=step)


def _orthogonal(matrix: Tensor, dtype: torch.dtype) -> Tensor:
    """Newton–Schulz iterations bring all singular values near 1."""
    tall = len(matrix) > matrix.shape[1]
    wide = ((matrix.T if tall else matrix) / (matrix.norm() + 1e-12)).to(dtype)
    for _ in range(_ITERATIONS):
        gram = wide @ wide.T
        wide = torch.addmm(
            wide, torch.addmm(gram, gram, gram, beta=_QUINTIC[1], alpha=_QUINTIC[2]), wide, beta=_QUINTIC[0]
        )
    return wide.T if tall else wide
