"""Running the Lightning loop, from the start or from the last checkpoint."""

import logging
import math
import pickle
import warnings
from typing import Any

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.plugins.io import TorchCheckpointIO

from bench.core.dataset import Dataset
from bench.core.errors import UserError
from bench.core.model import ModelSpec
from bench.runs.folder import RunFolder
from bench.runs.record import core_count
from bench.training.augment import Augmenter
from bench.training.callbacks import Keeper, Progress
from bench.training.loader import Batches, BatchPlan, data_loader, growing_sides
from bench.training.module import Learner
from bench.training.preparation import choose_batch_size, choose_epochs
from bench.training.settings import TrainerSettings, TrainSettings
from zoo.base import FittedClassifier, Model

_MOST_WORKERS = 8


class _PlainCheckpoints(TorchCheckpointIO):
    """Writes straight to the file, which the keeper renames, and reads back tensors and plain values only."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        with path.open("wb") as file:
            torch.save(checkpoint, file)

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        try:
            return torch.load(path, map_location="cpu", weights_only=True)
        except (pickle.UnpicklingError, RuntimeError, EOFError, OSError) as error:
            raise UserError(f"{path}: is not a checkpoint of this run. Delete it to train from the start.") from error


def device_of(settings: TrainerSettings) -> str:
    if settings.accelerator != "cpu" and torch.cuda.is_available():
        return "cuda"
    if settings.accelerator in ("gpu", "cuda"):
        raise UserError("trainer.accelerator asks for a GPU, but torch finds none. Use trainer.accelerator=auto.")
    return "cpu"


def fit(
    model: Model, spec: ModelSpec, dataset: Dataset, settings: TrainSettings, run: RunFolder, logger: Any
) -> Keeper:
    """Leaves the best weights in the run's checkpoints."""
    samples, options, gpu = dataset.split("train"), settings.trainer, device_of(settings.trainer) == "cuda"
    by_gradient, size = not isinstance(model, FittedClassifier), spec.preprocessing.image_size
    batch_size = choose_batch_size(settings.batch_size, size)
    steps_per_epoch = math.ceil(len(samples) / batch_size)
    epochs = choose_epochs(settings, steps_per_epoch) if by_gradient else 1
    sides = growing_sides(size, options.start_scale, epochs)
    keeper = Keeper(run, options.patience)

    logging.getLogger("pytorch_lightning").setLevel(logging.ERROR)
    logging.getLogger("lightning_fabric").setLevel(logging.ERROR)
    trainer = Trainer(
        accelerator="cuda" if gpu else "cpu",
        devices=1,
        precision=("bf16-mixed" if torch.cuda.is_bf16_supported(False) else "16-mixed") if gpu else "32-true",
        max_epochs=epochs,
        callbacks=[keeper, Progress(keeper, [1.0 if gpu else side**2 + size**2 / 8 for side in sides])],
        plugins=[_PlainCheckpoints()],
        logger=logger or False,
        default_root_dir=run.path,
        num_sanity_val_steps=0,
        inference_mode=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    batches = Batches(samples, spec.preprocessing, Augmenter(settings.augment), settings.seed)
    plan = BatchPlan(samples, batch_size, settings.seed, sides, by_gradient, lambda: len(keeper.history))
    # On a CPU, workers would only take cores from the network.
    workers = options.workers if options.workers is not None else min(_MOST_WORKERS, core_count() - 1) * gpu
    learner = Learner(model, spec, dataset.split("val"), settings, epochs * steps_per_epoch)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
        last = run.last_checkpoint if run.last_checkpoint.exists() else None
        try:
            trainer.fit(learner, data_loader(batches, plan, workers, pinned=gpu), ckpt_path=last)
        except SystemExit as stop:  # how Lightning ends on Ctrl-C and on SIGTERM
            raise KeyboardInterrupt from stop
    return keeper
