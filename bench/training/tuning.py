"""A few seconds of training on a few labels, in memory. `adapt` does it once for each fold."""

import copy
import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import chain

import msgspec
import numpy as np
import torch
from torch import nn
from torch.nn import functional

from bench.core.dataset import Boxes, Sample, class_counts
from bench.core.errors import UserError
from bench.core.model import ModelSpec
from bench.data.few_labels import is_confirmed
from bench.inference.engines.model_input import as_input
from bench.inference.engines.torch_backend import TorchBackend
from bench.inference.pipelines.whole_image import WholeImage
from bench.training.augment import Augmenter
from bench.training.balance import image_shares
from bench.training.cpu_kernels import SoundKernels
from bench.training.field_loader import FieldBatches
from bench.training.freezing import BATCH_NORMS, freeze
from bench.training.hardware import cpu_has_bf16
from bench.training.head_fit import fit_head, has_linear_head
from bench.training.loader import Batch, Batches, BatchKey, BatchPlan
from bench.training.settings import TileSettings, TuningSettings
from bench.training.tile_loader import TileBatches, TilePlan
from bench.training.tuning_losses import has_class_layers, label_loss, rehearsal_loss
from zoo.base import Detector, FittedClassifier, Model

_TILES = TileSettings(
    side=128, overlap=None, per_cell=1, cell_share=0.4, hard_share=0.3, hard_negatives=True, mine_at=[], zoom=0.1
)
_WARMUP = 0.1  # share of the steps
_GRADIENT_CLIP = 10.0
_LEAST_PASSES = 2  # over the labelled images
_LARGE_CLASSIFIER = 8e6  # parameters; beyond this, a few labels fit only the head
_USUAL_WEIGHT = 0.08  # root mean square; a layer with smaller weights takes smaller steps


@dataclass(frozen=True)
class Tuner:
    parent: Model
    spec: ModelSpec
    recipe: TuningSettings
    known: Sequence[Sample]  # some of the images that the parent learnt from, by which a detector keeps what it knows

    def tuned(self, samples: Sequence[Sample]) -> Model | None:
        """A copy of the parent that has learnt from these samples; None where it cannot learn from them."""
        torch.manual_seed(self.recipe.seed)
        if isinstance(self.parent, Detector):
            samples = [sample for sample in samples if sample.confirmed is None or has_class_layers(self.parent)]
            return self._by_gradient(samples) if any(len(sample.class_indices) for sample in samples) else None
        classes = {sample.label for sample in samples}
        if isinstance(self.parent, FittedClassifier):  # a new fit would forget any class that has no labels
            return self._fitted_anew(self.parent, samples) if len(classes) == len(self.spec.classes) else None
        return self._by_gradient(samples) if len(classes) > 1 else None

    def of_all(self, samples: Sequence[Sample], of_folds: Sequence[Model]) -> Model | None:
        """The mean of the folds' weights has learnt from every sample, which spares a further training."""
        if isinstance(self.parent, FittedClassifier):
            return self.tuned(samples)
        model = copy.deepcopy(self.parent)
        for mean, *values in zip(model.parameters(), *(fold.parameters() for fold in of_folds), strict=True):
            mean.detach().copy_(torch.stack(values).detach().mean(dim=0))
        return self._with_head_fitted(model, samples)

    @property
    def _device(self) -> torch.device:
        return next(chain(self.parent.parameters(), self.parent.buffers())).device

    def _fitted_anew(self, parent: FittedClassifier, samples: Sequence[Sample]) -> Model:
        model = copy.deepcopy(parent)
        features = WholeImage(self.spec, TorchBackend(model, self.spec, self._device)).features_of(samples)
        model.fit(features, np.array([sample.label for sample in samples]))
        return model

    def _with_head_fitted(self, model: Model, samples: Sequence[Sample]) -> Model:
        if has_linear_head(model):
            fit_head(model, self.spec, samples)
        return model.eval()

    def _by_gradient(self, samples: Sequence[Sample]) -> Model:
        """A classifier's head is fitted first too, or its mistakes would pull the features out of shape."""
        model = self._with_head_fitted(copy.deepcopy(self.parent), samples)
        if not self.recipe.steps or (has_linear_head(model) and model.size() > _LARGE_CLASSIFIER):
            return model
        self._train(model, samples)
        return self._with_head_fitted(model, samples)

    def _train(self, model: Model, samples: Sequence[Sample]) -> None:
        steps = max(self.recipe.steps, math.ceil(_LEAST_PASSES * len(samples) / self.recipe.batch_size))
        recipe = msgspec.structs.replace(self.recipe, steps=steps)
        _start_training(model, recipe.freeze)
        trained = [value for value in model.parameters() if value.requires_grad]
        groups = [{"params": [value], "lr": recipe.lr * _step_scale(value)} for value in trained]
        optimizer = torch.optim.Adam(groups, betas=(0.8, 0.99), fused=True)
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: min((step + 1) / (_WARMUP * steps), 1 - step / steps)
        )
        half = msgspec.structs.replace(recipe, batch_size=math.ceil(recipe.batch_size / 2))
        rehearsed = _batches(self.spec, self.known, half) if self.known else iter(())
        is_absent = torch.from_numpy(~class_counts(samples, len(self.spec.classes)).any(axis=0)).to(self._device)
        for batch in _batches(self.spec, samples, recipe):
            optimizer.zero_grad()
            with _fastest_precision(self._device):
                loss = self._loss(model, batch, next(rehearsed, None), is_absent)
            if not loss.isfinite():
                raise UserError(f"The loss stopped being finite. Try a lower lr than {recipe.lr:g}.")
            loss.backward()
            nn.utils.clip_grad_norm_(trained, _GRADIENT_CLIP)
            optimizer.step()
            schedule.step()
        optimizer.zero_grad()

    def _loss(self, model: Model, batch: Batch, rehearsed: Batch | None, is_absent: torch.Tensor) -> torch.Tensor:
        images, class_count = self._images(batch), len(self.spec.classes)
        if not isinstance(model, Detector):
            # A class with no labels stays out of the loss, or the model would learn never to call it.
            logits = model(images).masked_fill(is_absent, -torch.inf)
            return functional.cross_entropy(logits, torch.as_tensor(batch[1], device=self._device))
        loss = label_loss(model, images, batch, class_count)
        if rehearsed and isinstance(self.parent, Detector):
            return loss + rehearsal_loss(model, self.parent.eval(), self._images(rehearsed), rehearsed, class_count)
        return loss

    def _images(self, batch: Batch) -> torch.Tensor:
        return as_input(batch[0].to(self._device), self.spec.preprocessing)


def _start_training(model: Model, frozen_stages: int) -> None:
    """Batches this small would ruin BatchNorm's statistics, so those stay as they are."""
    freeze(model.train(), list(chain(*model.stages()[:frozen_stages])))
    for layer in model.modules():
        if isinstance(layer, BATCH_NORMS):
            layer.eval()


def _step_scale(weights: nn.Parameter) -> float:
    return min(1.0, float(weights.detach().square().mean().sqrt()) / _USUAL_WEIGHT) if weights.ndim > 1 else 1.0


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
    if sample.confirmed is None or not isinstance(sample.labels, Boxes):
        return sample
    classes = sample.boxes.classes + class_count * ~is_confirmed(sample)
    return replace(sample, labels=replace(sample.boxes, classes=classes))
