"""Muon (Jordan et al. 2024) for convolutions and matrices, and AdamW for the rest."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

_MOMENTUM, _ITERATIONS = 0.9, 3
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
            by_shape = defaultdict(list)  # one call for many small matrices costs little more than for one
            for parameter in group["params"]:
                if parameter.grad is not None and suits_muon(parameter):
                    by_shape[parameter.shape].append(parameter)
            for parameters in by_shape.values():
                self._update(parameters, group["lr"], group["weight_decay"])
        torch.optim.AdamW.step(self)
        return loss

    def _update(self, parameters: list[Tensor], lr: float, decay: float) -> None:
        """With the channels last, as the weights lie in memory. On a GPU, each call for one tensor is a delay."""
        directions = torch.stack([gradient.movedim(1, -1) for gradient in self._look_ahead(parameters)])
        with torch.autocast(directions.device.type, enabled=False):
            updates = _orthogonal(directions.flatten(2).to(self.iteration_type))
        step = lr * _ADAM_RMS * max(updates.shape[1:]) ** 0.5
        torch._foreach_mul_(parameters, 1 - lr * decay)
        torch._foreach_sub_(
            parameters, directions.copy_(updates.view_as(directions)).movedim(-1, 2).unbind(), alpha=step
        )

    def _look_ahead(self, parameters: list[Tensor]) -> list[Tensor]:
        """Nesterov's momentum. It takes the gradients away, so that AdamW passes over these parameters."""
        gradients: list[Any] = [parameter.grad for parameter in parameters]
        for parameter in parameters:
            parameter.grad = None
            if not self.state[parameter]:
                self.state[parameter] |= {"momentum": torch.zeros_like(parameter), "step": torch.zeros(())}
        momenta = [self.state[parameter]["momentum"] for parameter in parameters]
        torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
        torch._foreach_lerp_(gradients, momenta, _MOMENTUM)
        return gradients


def _orthogonal(matrices: Tensor) -> Tensor:
    """Newton–Schulz iterations bring all singular values of each matrix near 1."""
    is_tall = matrices.shape[1] > matrices.shape[2]
    wide = (matrices.mT if is_tall else matrices) / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-12)
    gram = wide @ wide.mT
    bound = torch.linalg.matrix_norm(gram, keepdim=True) + 1e-6  # of the largest singular value; it saves an iteration
    gram = gram / bound
    factor = _polynomial(gram)
    pending = factor * bound.rsqrt()  # the factors that `wide` has yet to be multiplied by
    # Iterating on the small Gram matrix spares most products with the wide one, but bfloat16 is too coarse for it.
    keeps_to_gram = wide.dtype == torch.float32 and wide.shape[2] > 1.5 * wide.shape[1]
    for _ in range(_ITERATIONS - 1):
        if keeps_to_gram:
            gram = factor @ gram @ factor
            factor = _polynomial(gram)
            pending = factor @ pending
        else:
            wide = pending @ wide
            pending = _polynomial(wide @ wide.mT)
    wide = pending @ wide
    return wide.mT if is_tall else wide


def _polynomial(gram: Tensor) -> Tensor:
    polynomial = torch.baddbmm(gram, gram, gram, beta=_QUINTIC[1], alpha=_QUINTIC[2])
    polynomial.diagonal(dim1=1, dim2=2).add_(_QUINTIC[0])
    return polynomial
