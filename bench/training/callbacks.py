"""Checkpoints, early stopping, the log and the progress bar."""

import csv
import io
import sys
import time
from typing import Any

from pytorch_lightning import Callback, LightningModule, Trainer
from tqdm import tqdm

from bench.core.files import replacing, write_text
from bench.inference.torch_backend import save_weights
from bench.runs.folder import RunFolder
from bench.training.module import Learner

_EARLY_VALIDATIONS = 3  # in the first half of training, where the best epoch seldom is
_LATE_VALIDATIONS = 10


class Keeper(Callback):
    """Keeps the history, the best weights by validation, and the true last epoch to resume from."""

    def __init__(self, run: RunFolder, patience: int) -> None:
        self.run, self.patience = run, patience
        self.history: list[dict[str, float]] = []
        self.best_epoch, self.best_score = 0, -1.0

    @property
    def seconds(self) -> float:
        return round(sum(row["seconds"] for row in self.history), 1)

    @property
    def out_of_patience(self) -> bool:
        validations_since = sum(_validated(row) for row in self.history[self.best_epoch :])
        return validations_since >= self.patience

    def state_dict(self) -> dict[str, Any]:
        return {"history": self.history, "best_epoch": self.best_epoch, "best_score": self.best_score}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update(state_dict)

    def on_train_start(self, trainer: Trainer, learner: LightningModule) -> None:
        trainer.should_stop = self.out_of_patience  # it may have been killed just after stopping early

    def on_train_epoch_start(self, trainer: Trainer, learner: LightningModule) -> None:
        self._started, self._images = time.perf_counter(), 0
        epochs = trainer.max_epochs or 1
        remaining = epochs - trainer.current_epoch - 1
        count = _LATE_VALIDATIONS if 2 * remaining < epochs else _EARLY_VALIDATIONS
        due = remaining % max(1, round(epochs / 2 / count)) == 0
        trainer.check_val_every_n_epoch = 1 if due else epochs + 1

    def on_train_batch_end(
        self, trainer: Trainer, learner: LightningModule, outputs: Any, batch: Any, index: int
    ) -> None:
        self._images += len(batch[0])
        self._rate = self._images / (time.perf_counter() - self._started)

    def on_train_epoch_end(self, trainer: Trainer, learner: LightningModule) -> None:
        assert isinstance(learner, Learner)
        row: dict[str, float] = {"epoch": trainer.current_epoch + 1, "images_per_second": round(self._rate, 1)}
        row |= {f"loss/{name}": round(float(total), 5) for name, total in learner.losses.items()}
        row |= {f"val/{name}": round(score, 5) for name, score in learner.scores.items()}
        # The mean of the scores is steadier than either. A tie goes to the later, better settled epoch.
        if learner.scores and (score := sum(learner.scores.values()) / len(learner.scores)) >= self.best_score:
            self.best_epoch, self.best_score = trainer.current_epoch + 1, score
            save_weights(learner.kept, self.run.best_checkpoint)
        self.history.append(row | {"seconds": round(time.perf_counter() - self._started, 2)})
        for logger in trainer.loggers:
            logger.log_metrics(self.history[-1], trainer.global_step)
        self.write_history()
        trainer.should_stop = self.out_of_patience
        with replacing(self.run.last_checkpoint) as partial:
            trainer.save_checkpoint(partial, weights_only=False)

    def write_history(self) -> None:
        text = io.StringIO()
        columns = max(self.history, key=len)
        writer = csv.DictWriter(text, list(columns), lineterminator="\n")
        writer.writeheader()
        writer.writerows(self.history)
        write_text(self.run.history, text.getvalue())


def _validated(row: dict[str, float]) -> bool:
    return any(key.startswith("val/") for key in row)


class Progress(Callback):
    """One bar for the whole run; where the output is a file, one line per epoch."""

    def __init__(self, keeper: Keeper, epoch_costs: list[float]) -> None:
        self.keeper = keeper
        self.costs = [100 * cost / sum(epoch_costs) for cost in epoch_costs]
        self.bar: Any = None

    def on_train_start(self, trainer: Trainer, learner: LightningModule) -> None:
        self._started, self._first = time.perf_counter(), trainer.current_epoch
        layout = "{desc} {percentage:3.0f}%|{bar}| {remaining} left{postfix}"
        done = sum(self.costs[: self._first])
        self.bar = tqdm(total=100.001, initial=done, bar_format=layout, smoothing=0.02, leave=False, disable=None)

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        self.bar.set_description_str(f"Epoch {trainer.current_epoch + 1}/{len(self.costs)}", refresh=False)
        self.bar.update(self.costs[trainer.current_epoch] / trainer.num_training_batches)

    def on_train_epoch_end(self, trainer: Trainer, learner: LightningModule) -> None:
        row, done = self.keeper.history[-1], trainer.current_epoch + 1
        scores = ", ".join(
            f"{key.replace('/', ' ')} {value:.3f}" for key, value in row.items() if key.startswith("val/")
        )
        if self.bar.disable:
            pace = (time.perf_counter() - self._started) / sum(self.costs[self._first : done])
            losses = [value for key, value in row.items() if key.startswith("loss/")]
            parts = [
                f"loss {sum(losses):.3f}" * bool(losses),
                scores,
                f"{tqdm.format_interval(pace * sum(self.costs[done:]))} left",
            ]
            print(f"Epoch {done}/{len(self.costs)}: {', '.join(filter(None, parts))}", file=sys.stderr, flush=True)
        elif scores:
            self.bar.set_postfix_str(scores)

    def teardown(self, trainer: Trainer, learner: LightningModule, stage: str) -> None:
        if self.bar is not None:
            self.bar.close()
