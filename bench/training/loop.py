"""Running the Lightning loop, from the start or from the last checkpoint."""

import io
import logging
import math
import pickle
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.plugins.io import TorchCheckpointIO
from pytorch_lightning.strategies import DDPStrategy
from torch.multiprocessing import ProcessExitedException, ProcessRaisedException

from bench.core.dataset import Dataset
from bench.core.errors import UserError
from bench.core.files import write_bytes
from bench.core.model import ModelSpec
from bench.core.parallel import core_count
from bench.runs.folder import RunFolder
from bench.training.augment import Augmenter
from bench.training.balance import image_shares
from bench.training.callbacks import History, LastCheckpoint, LastingEarlyStopping, LoaderUpdater, ValidationSchedule
from bench.training.core_sharing import CoreSharing
from bench.training.field_loader import FieldBatches
from bench.training.hardware import checked_devices, device_of, precision_of
from bench.training.loader import Batches, BatchPlan, Epochs, growing_sides
from bench.training.module import Learner
from bench.training.progress import Progress
from bench.training.settings import TrainSettings
from bench.training.sizing import choose_batch_size, choose_epochs
from bench.training.tile_loader import TileBatches, TilePlan
from zoo.base import FittedClassifier, Model

_MOST_WORKERS = 8
_CALLBACKS_OF_VERSION_0_2 = {"Keeper": "History", "Feeder": "LoaderUpdater"}


class Fitted(NamedTuple):
    history: History
    steps: int
    batch_size: int
    precision: str


class _PlainCheckpoints(TorchCheckpointIO):
    """Writes a file whole or not at all, and reads back tensors and plain values only."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        torch.save(checkpoint, content := io.BytesIO())  # on a full disk, torch's own writer hides the cause
        write_bytes(Path(path), content.getvalue())

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        try:
            checkpoint = torch.load(path, map_location="cpu", weights_only=True)
        except (pickle.UnpicklingError, RuntimeError, EOFError, OSError) as error:
            raise UserError(f"{path}: is not a checkpoint of this run. Delete it to train from the start.") from error
        states = checkpoint.get("callbacks", {})
        return checkpoint | {"callbacks": {_CALLBACKS_OF_VERSION_0_2.get(key, key): states[key] for key in states}}


def plan_epochs(model: Model, spec: ModelSpec, dataset: Dataset, settings: TrainSettings) -> Epochs:
    samples, options, preprocessing = dataset.split("train"), settings.trainer, spec.preprocessing
    by_gradient, on_cpu = not isinstance(model, FittedClassifier), device_of(options) == "cpu"
    size = min(preprocessing.image_size, settings.tiles.side) if preprocessing.tiling else preprocessing.image_size
    batch_size = choose_batch_size(settings.batch_size, size)
    augmenter = Augmenter(settings.augment, of_leukocytes=preprocessing.frames_cell)
    if preprocessing.tiling:
        plan: BatchPlan = TilePlan(samples, settings.tiles, batch_size, settings.seed, settings.balance)
        batches: Batches = TileBatches(samples, preprocessing, augmenter, settings.seed, settings.tiles.zoom)
    else:
        shares = image_shares(samples, settings.balance) if by_gradient else None
        plan = BatchPlan(samples, batch_size, settings.seed, by_gradient, shares)
        batches = (FieldBatches if preprocessing.cell_sizes else Batches)(
            samples, preprocessing, augmenter, settings.seed
        )
    if any(sample.unlabelled for sample in samples):
        batches.classes = dataset.classes
    has_one_size = preprocessing.pad_to >= size or preprocessing.frames_cell  # which is small already
    epochs = choose_epochs(options, len(plan)) if by_gradient else 1
    sides = growing_sides(size, 1 if has_one_size else options.start_scale, epochs)
    workers = options.workers
    if workers is None:  # on a CPU, they would only take cores from the network
        workers = 0 if on_cpu else int(min(_MOST_WORKERS, max(0, core_count() // options.devices - 1)))
    # The thread that pins memory would break a graph's capture.
    return Epochs(batches, plan, sides, workers, pinned=device_of(options) == "cuda" and not options.cuda_graphs)


def fit(
    model: Model, spec: ModelSpec, dataset: Dataset, settings: TrainSettings, run: RunFolder, logger: Any
) -> Fitted:
    """Leaves the best weights in the run's checkpoints."""
    epochs, history = plan_epochs(model, spec, dataset, settings), History(run)
    _quieten()
    trainer = _make_trainer(settings, epochs, history, isinstance(model, FittedClassifier), logger)
    trainer.limit_val_batches = 1.0 if dataset.validation() else 0
    steps_per_epoch = math.ceil(len(epochs) / trainer.accumulate_grad_batches)
    learner = Learner(model, spec, dataset.validation(), settings, len(epochs.long_sides) * steps_per_epoch)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
        try:
            trainer.fit(learner, epochs, ckpt_path=run.last_checkpoint if run.last_checkpoint.exists() else None)
        except SystemExit as stop:  # how Lightning ends on Ctrl-C and on SIGTERM
            raise KeyboardInterrupt from stop
        except (ProcessRaisedException, ProcessExitedException) as error:
            raise UserError(f"A training process failed: {str(error).strip().splitlines()[-1]}") from error
    if trainer.num_devices > 1:
        history.load_state_dict(
            _PlainCheckpoints().load_checkpoint(run.last_checkpoint)["callbacks"][history.state_key]
        )
    return Fitted(history, len(history.rows) * steps_per_epoch, epochs.plan.batch_size, trainer.precision)


def _make_trainer(settings: TrainSettings, epochs: Epochs, history: History, one_pass: bool, logger: Any) -> Trainer:
    options, sides, device = settings.trainer, epochs.long_sides, device_of(settings.trainer)
    devices = 1 if one_pass else checked_devices(options, epochs.plan.batch_size)
    costs = [side**2 + sides[-1] ** 2 / 8 if device == "cpu" else 1.0 for side in sides]
    precision: Any = "32-true" if one_pass else precision_of(options)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
        return Trainer(
            accelerator=device,
            devices=devices,
            # Spawned, so that this process alone holds the run's folder, and tests and reports once.
            strategy=_Spawning(start_method="spawn", find_unused_parameters=True) if devices > 1 else "auto",
            precision=precision,
            max_epochs=len(sides),
            accumulate_grad_batches=1 if one_pass else options.accumulate_grad_batches,
            callbacks=[
                ValidationSchedule(options.validations),
                history,
                LastingEarlyStopping(options.patience),
                LoaderUpdater(epochs, history),
                Progress(history, costs),
                LastCheckpoint(history.run, history),
                *([CoreSharing()] if device == "cpu" and devices == 1 else []),
            ],
            plugins=[_PlainCheckpoints(), LightningEnvironment()],  # inside a Slurm job too, the sweep is Hydra's
            logger=logger or False,
            default_root_dir=history.run.path,
            num_sanity_val_steps=0,
            use_distributed_sampler=False,
            inference_mode=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )


class _Spawning(DDPStrategy):
    def setup_environment(self) -> None:
        """A spawned process starts with the libraries' own chatter."""
        _quieten()
        warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric|torch")
        super().setup_environment()


def _quieten() -> None:
    for library in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(library).setLevel(logging.ERROR)
