"""The LightningModule that every model trains in."""

import copy
import math
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningModule
from torch import Tensor
from torch.nn import functional

from bench.core.dataset import Sample
from bench.core.errors import UserError
from bench.core.memory import keep_freed_memory
from bench.core.model import ModelSpec, Targets
from bench.core.parallel import core_count
from bench.inference.engines.feature_cache import FeatureCache
from bench.inference.engines.model_input import as_input
from bench.inference.engines.torch_backend import TorchBackend, channels_last
from bench.inference.loading import predictor_of
from bench.inference.predictor import Predictor
from bench.training.cpu_kernels import NARROW_IMAGE, SoundKernels, has_depthwise_layers
from bench.training.freezing import BATCH_NORMS, freeze, parameters_to_freeze
from bench.training.loader import Batch
from bench.training.lora import add_lora, without_lora
from bench.training.metric import ScorerMetric
from bench.training.muon import Muon
from bench.training.optimise import MovingAverage, lr_scale, make_optimizer
from bench.training.settings import TrainSettings
from bench.training.shared_norm import SharedBatchNorm
from zoo.base import FittedClassifier, Model

MONITORED = "val/score"

_CHECK_EVERY = 25  # steps between looks at the loss; on a GPU each look waits for the queue
_CELLS_STEP = 32  # a compiled step pads the cells of an image to a multiple of this, so that few shapes occur


class Learner(LightningModule):
    """`kept` is the model that is validated and saved: the moving average, where there is one."""

    def __init__(
        self, model: Model, spec: ModelSpec, validation: Sequence[Sample], settings: TrainSettings, total_steps: int
    ) -> None:
        super().__init__()
        self.spec, self.validation, self.settings, self.total_steps = spec, validation, settings, total_steps
        if settings.trainer.lora:
            add_lora(model, settings.trainer.lora)
        self.model: Any = channels_last(model)
        self.automatic_optimization = not isinstance(model, FittedClassifier)
        is_averaged = self.automatic_optimization and settings.trainer.ema > 0
        self.kept = copy.deepcopy(model).requires_grad_(False).eval() if is_averaged else model
        self._frozen = parameters_to_freeze(model, settings.trainer) if self.automatic_optimization else []
        if not settings.trainer.freeze_after:  # before the optimiser and other processes would set anything up for them
            freeze(model, self._frozen)
        self.metric = ScorerMetric(validation, spec, settings.protocol, settings.ranking_metric(spec.task))
        self.losses: dict[str, Tensor] = {}
        self.scores: dict[str, float] = {}  # of this epoch's validation, if it had one
        self._collected: list[tuple[Tensor, Tensor]] = []

    @property
    def score(self) -> float:
        """Rounded, so that epochs which differ by next to nothing tie."""
        return round(self.scores.get(self.metric.ranked_by, 0), 3)

    def plain_model(self) -> Model:
        """As the run will store it."""
        return without_lora(self.kept) if self.settings.trainer.lora else self.kept

    def on_train_start(self) -> None:
        self._average = MovingAverage(self.kept, self.model, self.settings.trainer.ema)
        self._momenta = {norm: norm.momentum or 0 for norm in self.model.modules() if isinstance(norm, BATCH_NORMS)}
        self._settled = max((1 / momentum for momentum in self._momenta.values() if momentum), default=0)
        self._trained = [parameter for parameter in self.model.parameters() if parameter.requires_grad]
        self._is_bf16_on_cpu = self.device.type == "cpu" and self.trainer.precision == "bf16-mixed"
        self._is_depthwise = has_depthwise_layers(self.model)
        self._compiled = None
        if isinstance(self.model, FittedClassifier):
            self._features = FeatureCache(self.model)
        if self.trainer.world_size > 1:
            keep_freed_memory()
            torch.set_num_threads(max(1, core_count() // self.trainer.world_size))
        elif self.settings.trainer.cuda_graphs and self.on_gpu and self.model.static_loss:
            self._compiled = torch.compile(self.model.loss, mode="reduce-overhead", dynamic=False)

    def on_train_epoch_start(self) -> None:
        # Dropout and anchor sampling then run the same in a resumed run as in an unbroken one.
        torch.manual_seed(int(np.random.SeedSequence([self.settings.seed, self.current_epoch]).generate_state(1)[0]))
        self.start_learning()
        self.losses, self.scores = {}, {}

    def start_learning(self) -> None:
        self.model.train()
        if self.current_epoch >= self.settings.trainer.freeze_after * (self.trainer.max_epochs or 1):
            freeze(self.model, self._frozen)

    def on_train_batch_start(self, batch: Batch, index: int) -> None:
        # BatchNorm's statistics start as the plain mean of the first batches. Otherwise what it began with
        # lingers for some fifty steps, which is a small dataset's whole run.
        if self.global_step <= self._settled or index == 0:
            for norm, momentum in self._momenta.items():
                norm.momentum = max(momentum, 1 / (self.global_step + 1))

    def training_step(self, batch: Batch, index: int) -> Tensor | None:
        images, targets = as_input(batch[0], self.spec.preprocessing), batch[1]
        if isinstance(self.model, FittedClassifier):
            assert isinstance(targets, Tensor)
            with torch.autocast(self.device.type, enabled=False):
                self._collected.append((self._features(images).cpu(), targets.cpu()))
            return None
        terms = self._loss(images, targets, *batch[2:])
        for name, term in terms.items():
            self.losses[name] = self.losses.get(name, 0) + term.detach() / self.trainer.num_training_batches
        return torch.stack([term.sum() for term in terms.values()]).sum()

    def _loss(self, images: Tensor, targets: Targets | Tensor, labelled: Tensor | None = None) -> dict[str, Tensor]:
        # Each new momentum would compile it again.
        if self._compiled and labelled is None and self.global_step > self._settled:
            return self._compiled(images, _padded(targets) if isinstance(targets, Targets) else targets)
        with ExitStack() as modes:
            if self.trainer.world_size > 1:
                modes.enter_context(SharedBatchNorm())
            if self._is_bf16_on_cpu and (self._is_depthwise or images.shape[-1] <= NARROW_IMAGE):
                modes.enter_context(SoundKernels())
            if labelled is not None:
                modes.enter_context(self.model.learning_only(labelled))
            return self.model.loss(images, targets)

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        if limit := self.settings.trainer.gradient_clip:
            torch.nn.utils.clip_grad_norm_(self._trained, limit, foreach=self.device.type != "mps")

    def on_train_batch_end(self, outputs: object, batch: Batch, index: int) -> None:
        is_last = index + 1 == self.trainer.num_training_batches
        has_stepped = is_last or (index + 1) % self.trainer.accumulate_grad_batches == 0
        if self.kept is not self.model and has_stepped:
            self._average.update(self.global_step)
        if is_last and self._collected:
            self.model.fit(*(torch.cat(column).numpy() for column in zip(*self._collected, strict=True)))
            self._collected = []
        if is_last or index % _CHECK_EVERY == 0 or self.device.type == "cpu":
            self._check_losses()

    def val_dataloader(self) -> range:
        self._predictor = self.predictor()
        self._validation_batches = self._predictor.batches(self.validation)
        # Every process takes as many batches; the metric counts an image that two of them took once.
        count, world = len(self._validation_batches), self.trainer.world_size
        return range(self.global_rank, math.ceil(count / world) * world, world)

    def predictor(self) -> Predictor:
        return predictor_of(self.spec, TorchBackend(self.kept, self.spec, self.device, keeps_features=True))

    def validation_step(self, batch: int) -> None:
        samples = self._validation_batches[batch % len(self._validation_batches)]
        self.metric.update(self._predictor.predict_batch(samples))

    def on_validation_epoch_end(self) -> None:
        self.scores = self.metric.compute()
        self.metric.reset()
        # A tie goes to the later, better settled epoch.
        self.log(MONITORED, self.score + 2e-7 * self.current_epoch, logger=False, batch_size=1)

    def configure_optimizers(self) -> Any:
        if not self.automatic_optimization:
            return None
        settings = self.settings.trainer
        # A fused step unscales float16 gradients itself, which is too late for clipping them.
        fused = self.trainer.precision != "16-mixed"
        optimizer = make_optimizer(self.model, settings, self.spec.pretraining, fused)
        if isinstance(optimizer, Muon) and self.trainer.precision == "bf16-mixed":
            optimizer.iteration_type = torch.bfloat16
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: lr_scale(step, self.total_steps, settings))
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def _check_losses(self) -> None:
        if broken := [name for name, total in self.losses.items() if not total.isfinite()]:
            raise UserError(
                f"The {broken[0]} loss stopped being finite in epoch {self.current_epoch + 1}, so training was "
                f"stopped. Try a lower trainer.lr than {self.settings.trainer.lr}."
            )


def _padded(targets: Targets) -> Targets:
    extra = -targets.classes.shape[1] % _CELLS_STEP
    return Targets(
        functional.pad(targets.boxes, (0, 0, 0, extra)), functional.pad(targets.classes, (0, extra), value=-1)
    )
