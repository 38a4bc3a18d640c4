"""A detector's losses in `adapt`: on labels that are partly its own guesses, and on images that it knows already."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from bench.core.model import Limits, Targets
from bench.training.loader import Batch
from zoo.base import Detector

_OLD_LABELS_WEIGHT, _DRIFT_WEIGHT = 0.5, 6


def has_class_layers(model: Detector) -> bool:
    return type(model).class_layers is not Detector.class_layers


def label_loss(model: Detector, images: Tensor, batch: Batch, class_count: int) -> Tensor:
    """A box that nobody has confirmed has `class_count` added to its class."""
    boxes, marked = (part.to(images.device) for part in batch[1])
    is_guess = marked >= class_count
    with ExitStack() as modes:
        for labelled in batch[2:]:
            modes.enter_context(model.learning_only(labelled.to(images.device)))
        if is_guess.any():
            modes.enter_context(_not_learning_in(model, boxes, is_guess, (marked >= 0) & ~is_guess, images))
        terms = model.loss(images, Targets(boxes, marked - class_count * is_guess))
    return torch.stack([term.sum() for term in terms.values()]).sum()


def rehearsal_loss(model: Detector, parent: Detector, images: Tensor, batch: Batch, class_count: int) -> Tensor:
    """On the parent's images, it is to score every place as the parent does. Labels alone hold it too weakly."""
    if not has_class_layers(model):
        return label_loss(model, images, batch, class_count)
    with torch.no_grad(), _class_logits(parent) as parents:
        parent.predict(images, Limits(score_floor=1, max_detections=1))
    with _class_logits(model) as own:
        on_labels = label_loss(model, images, batch, class_count)
    wanted = torch.cat(parents).sigmoid()
    drift = binary_cross_entropy_with_logits(torch.cat(own), wanted, reduction="sum") / wanted.sum().clamp(min=1)
    return _OLD_LABELS_WEIGHT * on_labels + _DRIFT_WEIGHT * drift


@contextmanager
def _class_logits(model: Detector) -> Iterator[list[Tensor]]:
    collected: list[Tensor] = []
    with _hooked(model, lambda layer, inputs, logits: collected.append(logits.flatten().float())):
        yield collected


@contextmanager
def _not_learning_in(
    model: Detector, boxes: Tensor, is_guess: Tensor, is_sure: Tensor, images: Tensor
) -> Iterator[None]:
    """Inside a box that is only the model's guess, no class is learnt as right or as wrong."""

    def hold(layer: nn.Module, inputs: Any, logits: Tensor) -> Tensor:
        y, x = (
            (torch.arange(logits.shape[axis], device=logits.device) + 0.5) * images.shape[axis] / logits.shape[axis]
            for axis in (2, 3)
        )
        in_rows = ((y >= boxes[..., 1:2]) & (y <= boxes[..., 3:4])).float()
        in_columns = ((x >= boxes[..., 0:1]) & (x <= boxes[..., 2:3])).float()
        guessed, sure = (in_rows.mT @ (in_columns * chosen[..., None]) > 0 for chosen in (is_guess, is_sure))
        return torch.where((guessed & ~sure)[:, None], logits.detach(), logits)

    with _hooked(model, hold):
        yield


def _hooked(model: Detector, hook: Any) -> ExitStack:
    hooks = ExitStack()
    for layer in model.class_layers():
        hooks.enter_context(layer.register_forward_hook(hook))
    return hooks
