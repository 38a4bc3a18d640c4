"""Stages of a backbone that learn no more. Nothing flows back through them, so a step costs far less."""

from torch import nn

from bench.core.errors import UserError
from bench.training.settings import TrainerSettings
from zoo.base import Model

BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d)


def norm_parameters(model: Model) -> list[nn.Parameter]:
    return [value for layer in model.modules() if isinstance(layer, BATCH_NORMS) for value in layer.parameters()]


def parameters_to_freeze(model: Model, settings: TrainerSettings) -> list[nn.Parameter]:
    if not model.pretraining.source and not settings.freeze_after:  # they would stay random
        return []
    stages = model.stages() if settings.freeze else []
    if settings.freeze and not stages:
        raise UserError("trainer.freeze needs a backbone of timm's or YOLO's. Use trainer.freeze=0.")
    frozen = stages if settings.freeze == "all" else stages[: settings.freeze]
    norms = norm_parameters(model) if settings.freeze_norms else []
    return [parameter for stage in (*frozen, norms) for parameter in stage]


def freeze(model: Model, parameters: list[nn.Parameter]) -> None:
    """Their BatchNorm keeps its statistics too."""
    frozen = set(parameters)
    for parameter in parameters:
        parameter.requires_grad_(False)
    for layer in model.modules():
        if isinstance(layer, BATCH_NORMS) and layer.weight in frozen:
            layer.eval()
