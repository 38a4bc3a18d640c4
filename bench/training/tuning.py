"""A few seconds of training on a few labels, in memory. `adapt` does it once for each fold, and once on all labels."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import chain
from typing import Any

import msgspec
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from bench.core.dataset import Sample, class_counts
from bench.core.errors import UserError
from bench.core.model import ModelSpec, Targets
from bench.data.few_labels import is_confirmed
from bench.inference.engines.model_input import as_input
from bench.inference.engines.torch_backend import TorchBackend
from bench.inference.pipelines.whole_image import WholeImage
from bench.training.augment import Augmenter
from bench.training.balance import image_shares
from bench.training.cpu_kernels import SoundKernels
from bench.training.field_loader import FieldBatches
from bench.training.freezing import freeze, norm_parameters
from bench.training.hardware import cpu_has_bf16
from bench.training.loader import Batch, Batches, BatchKey, BatchPlan
from bench.training.settings import TileSettings, TuningSettings
from bench.training.tile_loader import TileBatches, TilePlan
from zoo.base import Detector, FittedClassifier, Model

_TILES = TileSettings(
    side=128, overlap=None, per_cell=1, cell_share=0.4, hard_share=0.3, hard_negatives=True, mine_at=[], zoom=0.1
)
_WARMUP = 0.1  # share of the steps
_GRADIENT_CLIP = 10.0


def tuned(parent: Model, spec: ModelSpec, samples: Sequence[Sample], recipe: TuningSettings) -> Model | None:
    """A copy of the model that has learnt from these samples; None where it cannot learn from them."""
    torch.manual_seed(recipe.seed)
    if isinstance(parent, Detector):
        samples = [sample for sample in samples if sample.confirmed is None or _can_pass_over_guesses(parent)]
        has_cells = any(len(sample.class_indices) for sample in samples)
        return _by_gradient(parent, spec, samples, recipe) if has_cells else None
    classes = {sample.label for sample in samples}
    if isinstance(parent, FittedClassifier):  # a new fit would forget any class that has no labels
        return _fitted_anew(parent, spec, samples) if len(classes) == len(spec.classes) else None
    return _by_gradient(parent, spec, samples, recipe) if len(classes) > 1 else None


def _can_pass_over_guesses(model: Detector) -> bool:
    return type(model).class_layers is not Detector.class_layers


def _fitted_anew(parent: FittedClassifier, spec: ModelSpec, samples: Sequence[Sample]) -> Model:
    model = copy.deepcopy(parent)
    backend = TorchBackend(model, spec, _device_of(parent))
    model.fit(WholeImage(spec, backend).features_of(samples), np.array([sample.label for sample in samples]))
    return model


def _device_of(model: Model) -> torch.device:
    return next(chain(model.parameters(), model.buffers())).device


def _by_gradient(parent: Model, spec: ModelSpec, samples: Sequence[Sample], recipe: TuningSettings) -> Model:
    model, device = copy.deepcopy(parent).train(), _device_of(parent)
    freeze(model, [*norm_parameters(model), *chain(*model.stages()[: recipe.freeze])])
    trained = [value for value in model.parameters() if value.requires_grad]
    optimizer = torch.optim.Adam(trained, recipe.lr, betas=(0.9, 0.99), fused=True)
    is_absent = torch.from_numpy(~class_counts(samples, len(spec.classes)).any(axis=0)).to(device)
    for step, batch in enumerate(_batches(spec, samples, recipe)):
        rising, falling = (step + 1) / (_WARMUP * recipe.steps), 1 - step / recipe.steps
        optimizer.param_groups[0]["lr"] = recipe.lr * min(rising, falling)
        optimizer.zero_grad()
        images = as_input(batch[0].to(device), spec.preprocessing)
        with _fastest_precision(device):
            if isinstance(model, Detector):
                loss = _detector_loss(model, images, batch, len(spec.classes))
            else:  # a class with no labels stays out of the loss, or the model would learn never to call it
                logits = model(images).masked_fill(is_absent, -torch.inf)
                loss = functional.cross_entropy(logits, batch[1].to(device))
        if not loss.isfinite():
            raise UserError(f"The loss stopped being finite. Try a lower lr than {recipe.lr:g}.")
        loss.backward()
        nn.utils.clip_grad_norm_(trained, _GRADIENT_CLIP)
        optimizer.step()
    with torch.no_grad():  # part of the way back to the parent keeps most of the gain, and what the parent knew
        for value, before in zip(model.parameters(), parent.parameters(), strict=True):
            value.lerp_(before, recipe.parent_share)
    return model.eval()


def _fastest_precision(device: torch.device) -> ExitStack:
    modes = ExitStack()
    if device.type == "cpu" and cpu_has_bf16():
        modes.enter_context(torch.autocast("cpu", torch.bfloat16))
        modes.enter_context(SoundKernels())
    return modes


def _batches(spec: ModelSpec, samples: Sequence[Sample], recipe: TuningSettings) -> Iterator[Batch]:
    """A box that nobody has confirmed passes through the augmentation as a class beyond the real ones."""
    marked = [_with_guesses_marked(sample, len(spec.classes)) for sample in samples]
    settings = msgspec.structs.replace(spec.preprocessing, cell_sizes=2 * spec.preprocessing.cell_sizes)
    augmenter, side, size = Augmenter(recipe.augment, settings.frames_cell), settings.image_size, recipe.batch_size
    if settings.tiling:
        side, size = min(side, _TILES.side), 4 * size
        plan: BatchPlan = TilePlan(samples, _TILES, size, recipe.seed)
        batches: Batches = TileBatches(marked, settings, augmenter, recipe.seed, _TILES.zoom)
    else:
        plan = BatchPlan(samples, size, recipe.seed, True, image_shares(samples, by_class=True))
        batches = (FieldBatches if settings.cell_sizes else Batches)(marked, settings, augmenter, recipe.seed)
    plan.steps = recipe.steps
    batches.classes = spec.classes if any(sample.unlabelled for sample in samples) else ()
    return (batches[BatchKey(0, items, side, True, number)] for number, items in enumerate(plan.batches(0)))


def _with_guesses_marked(sample: Sample, class_count: int) -> Sample:
    if sample.confirmed is None:
        return sample
    classes = sample.boxes.classes + class_count * ~is_confirmed(sample)
    return replace(sample, labels=replace(sample.boxes, classes=classes))


def _detector_loss(model: Detector, images: Tensor, batch: Batch, class_count: int) -> Tensor:
    boxes, marked = (part.to(images.device) for part in batch[1])
    is_guess = marked >= class_count
    with ExitStack() as modes:
        for labelled in batch[2:]:
            modes.enter_context(model.learning_only(labelled.to(images.device)))
        if is_guess.any():
            modes.enter_context(_not_learning_in(model, boxes, is_guess, (marked >= 0) & ~is_guess, images))
        terms = model.loss(images, Targets(boxes, marked - class_count * is_guess))
    return torch.stack([term.sum() for term in terms.values()]).sum()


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

    with ExitStack() as hooks:
        for layer in model.class_layers():
            hooks.enter_context(layer.register_forward_hook(hold))
        yield
