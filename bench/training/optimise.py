"""The optimiser, its schedule, and the moving average of the weights."""

import math

import torch
from torch import nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from bench.core.model import Pretraining
from bench.training.lora import LORA_PREFIX
from bench.training.muon import Muon
from bench.training.settings import TrainerSettings


def optimiser_of(settings: TrainerSettings, pretraining: Pretraining) -> tuple[str, float]:
    """Its name and learning rate, with `auto` settled."""
    if settings.optimizer != "auto":
        return settings.optimizer, settings.lr
    return ("adamw", settings.lr) if pretraining.source else ("muon", 2 * settings.lr)


def make_optimizer(
    model: nn.Module, settings: TrainerSettings, pretraining: Pretraining, fused: bool
) -> torch.optim.Optimizer:
    """Biases and norms don't decay. A pretrained `backbone` has its own learning rate."""
    (kind, rate), pretrained = optimiser_of(settings, pretraining), bool(pretraining.source)
    groups: dict[tuple[float, float], list[nn.Parameter]] = {}
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            is_pretrained = pretrained and "backbone" in name.split(".") and LORA_PREFIX not in name
            lr = rate * (settings.pretrained_lr_scale if is_pretrained else 1)
            groups.setdefault((lr, settings.weight_decay if parameter.ndim > 1 else 0), []).append(parameter)
    parameters = [{"params": members, "lr": lr, "weight_decay": decay} for (lr, decay), members in groups.items()]
    if kind == "sgd":
        return torch.optim.SGD(parameters, momentum=0.9, nesterov=True, fused=fused)
    adam = {"adam": torch.optim.Adam, "muon": Muon}.get(kind, torch.optim.AdamW)
    return adam(parameters, betas=(0.9, 0.99), fused=fused)


def lr_scale(step: int, total_steps: int, settings: TrainerSettings) -> float:
    """A linear warm-up, then half a cosine, or level stretches between drops."""
    warmup = settings.warmup * total_steps
    if step < warmup:
        return min(1.0, (step + 1) / warmup)
    if settings.lr_drops is not None:
        return 0.1 ** sum(step >= share * total_steps for share in settings.lr_drops)
    remaining = (1 + math.cos(math.pi * (step - warmup) / max(1, total_steps - warmup))) / 2
    return settings.final_lr_scale + (1 - settings.final_lr_scale) * remaining


class MovingAverage:
    """Its memory starts short, so that the first weights are soon forgotten. timm's would add a second to start-up."""

    def __init__(self, average: nn.Module, model: nn.Module, decay: float) -> None:
        self.decay = decay
        self.averaged = _float_tensors(average)
        self.live = _float_tensors(model)

    def update(self, step: int) -> None:
        get_ema_multi_avg_fn(min(self.decay, step / (step + 20)))(self.averaged, self.live, step)


def _float_tensors(model: nn.Module) -> list[torch.Tensor]:
    return [tensor for tensor in model.state_dict().values() if tensor.is_floating_point()]
