"""The history, the best weights, stopping early, and what the loader must know of the loop."""

import math
import time
from typing import Any

import numpy as np
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.callbacks import EarlyStopping, ModelCheckpoint

from bench.core.files import write_csv
from bench.core.predictions import Predictions
from bench.inference.engines.torch_backend import save_weights
from bench.runs.folder import RunFolder
from bench.training.loader import Epochs
from bench.training.module import MONITORED, Learner
from bench.training.tile_loader import TilePlan

_EARLY_VALIDATIONS = 3  # in the first half of training, where the best epoch seldom is
_LATE_VALIDATIONS = 10
_CHECKPOINT_SECONDS = 20


class ValidationSchedule(Callback):
    def __init__(self, only_last: int | None) -> None:
        self.only_last = only_last

    def on_train_epoch_start(self, trainer: Trainer, learner: LightningModule) -> None:
        epochs = trainer.max_epochs or 1
        remaining = epochs - trainer.current_epoch - 1
        if self.only_last:
            is_due = remaining < self.only_last
        else:
            count = _LATE_VALIDATIONS if 2 * remaining < epochs else _EARLY_VALIDATIONS
            is_due = remaining % max(1, round(epochs / 2 / count)) == 0
        trainer.check_val_every_n_epoch = 1 if is_due else epochs + 1


class History(Callback):
    """Logs each epoch, and saves the weights of the best one by validation."""

    def __init__(self, run: RunFolder) -> None:
        self.run = run
        self.rows: list[dict[str, float]] = []
        self.best_epoch, self.best_score = 0, -1.0
        self.best_predictions: Predictions | None = None  # of the validation images, if this process made them

    @property
    def seconds(self) -> float:
        return round(sum(row["seconds"] for row in self.rows), 1)

    def state_dict(self) -> dict[str, Any]:
        return {"history": self.rows, "best_epoch": self.best_epoch, "best_score": self.best_score}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.rows, self.best_epoch, self.best_score = state["history"], state["best_epoch"], state["best_score"]

    def on_train_epoch_start(self, trainer: Trainer, learner: LightningModule) -> None:
        self._started, self._images = time.perf_counter(), 0

    def on_train_batch_end(
        self, trainer: Trainer, learner: LightningModule, outputs: Any, batch: Any, index: int
    ) -> None:
        self._images += len(batch[0]) * trainer.world_size
        self._rate = self._images / (time.perf_counter() - self._started)

    def on_train_epoch_end(self, trainer: Trainer, learner: LightningModule) -> None:
        assert isinstance(learner, Learner)
        epoch = trainer.current_epoch + 1
        # With no validation images, the last epoch is the one to keep.
        is_best = learner.score >= self.best_score if learner.scores else epoch == trainer.max_epochs
        if is_best:
            self.best_epoch, self.best_score, self.best_predictions = epoch, learner.score, learner.metric.predictions
        row: dict[str, float] = {"epoch": epoch, "images_per_second": round(self._rate, 1)}
        row |= {f"loss/{name}": round(float(total), 5) for name, total in learner.losses.items()}
        row |= {f"val/{name}": round(score, 5) for name, score in learner.scores.items()}
        self.rows.append(row | {"seconds": round(time.perf_counter() - self._started, 2)})
        for logger in trainer.loggers:
            logger.log_metrics(self.rows[-1], trainer.global_step)
        if trainer.is_global_zero:
            self._write(learner, is_best)

    def _write(self, learner: Learner, is_best: bool) -> None:
        if is_best:
            save_weights(learner.plain_model(), self.run.best_checkpoint)
        columns = list(dict.fromkeys(name for row in self.rows for name in row))
        write_csv(self.run.history, columns, (map(row.get, columns) for row in self.rows))


class LastingEarlyStopping(EarlyStopping):
    """Lightning's own would train on, if the job was killed just after it had stopped."""

    def __init__(self, patience: int) -> None:
        super().__init__(MONITORED, patience=patience, mode="max", check_on_train_epoch_end=False)

    def on_train_start(self, trainer: Trainer, learner: LightningModule) -> None:
        trainer.should_stop = self.wait_count >= self.patience


class LastCheckpoint(ModelCheckpoint):
    """With no score to monitor, Lightning's checkpoint is the true last epoch."""

    def __init__(self, run: RunFolder, history: History) -> None:
        file = run.last_checkpoint
        super().__init__(file.parent, file.stem, save_on_train_epoch_end=True, enable_version_counter=False)
        self.history, self._saved = history, -math.inf

    def on_train_epoch_end(self, trainer: Trainer, learner: LightningModule) -> None:
        epoch = trainer.current_epoch + 1
        is_needed = trainer.should_stop or epoch in (trainer.max_epochs, self.history.best_epoch)
        # A GPU gets through a small set's epoch sooner than a checkpoint is written.
        is_recent = learner.on_gpu and trainer.world_size == 1 and time.monotonic() - self._saved < _CHECKPOINT_SECONDS
        if is_needed or not is_recent:
            super().on_train_epoch_end(trainer, learner)
            self._saved = time.monotonic()


class LoaderUpdater(Callback):
    """Tells the loader its epoch and its share of each batch, and mines hard negatives for it."""

    def __init__(self, epochs: Epochs, history: History) -> None:
        self.epochs, self.history, self.plan = epochs, history, epochs.plan

    def state_dict(self) -> dict[str, Any]:
        return {"mined": self.plan.mined.tolist()} if isinstance(self.plan, TilePlan) else {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        assert isinstance(self.plan, TilePlan)
        self.plan.mined = np.array(state["mined"]).reshape(-1, 3)

    def on_train_epoch_start(self, trainer: Trainer, learner: LightningModule) -> None:
        assert isinstance(learner, Learner)
        self.epochs.epoch = epoch = len(self.history.rows)
        self.epochs.share = slice(trainer.global_rank, None, trainer.world_size)
        if isinstance(self.plan, TilePlan) and self.plan.mines_before(epoch, len(self.epochs.long_sides)):
            self.epochs.restart()
            self.plan.mine(learner.predictor(), epoch)
            learner.start_learning()

    def teardown(self, trainer: Trainer, learner: LightningModule, stage: str) -> None:
        self.epochs.restart()
