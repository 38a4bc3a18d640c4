"""One bar for the whole training; where the output is a file or a notebook, one line per epoch."""

import time
from typing import Any

from pytorch_lightning import Callback, LightningModule, Trainer
from tqdm import tqdm

from bench.core.errors import say
from bench.training.callbacks import History

_LAYOUT = "{desc} {percentage:3.0f}%|{bar}| {remaining} left{postfix}"


class Progress(Callback):
    def __init__(self, history: History, epoch_costs: list[float]) -> None:
        self.history = history
        self.costs = [100 * cost / sum(epoch_costs) for cost in epoch_costs]
        self.bar: Any = None

    def on_train_start(self, trainer: Trainer, learner: LightningModule) -> None:
        self._started, self._first = time.perf_counter(), trainer.current_epoch
        done, silent = sum(self.costs[: self._first]), None if trainer.is_global_zero else True
        self.bar = tqdm(total=100.001, initial=done, bar_format=_LAYOUT, smoothing=0.02, leave=False, disable=silent)

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        self.bar.set_description_str(f"Epoch {trainer.current_epoch + 1}/{len(self.costs)}", refresh=False)
        self.bar.update(self.costs[trainer.current_epoch] / trainer.num_training_batches)

    def on_train_epoch_end(self, trainer: Trainer, learner: LightningModule) -> None:
        row, done = self.history.rows[-1], trainer.current_epoch + 1
        scores = [f"{key.replace('/', ' ')} {value:.3f}" for key, value in row.items() if key.startswith("val/")]
        if self.bar.disable and trainer.is_global_zero:
            pace = (time.perf_counter() - self._started) / sum(self.costs[self._first : done])
            losses = [value for key, value in row.items() if key.startswith("loss/")]
            parts = [f"loss {sum(losses):.3f}", *scores] if losses else scores
            left = f"{tqdm.format_interval(pace * sum(self.costs[done:]))} left"
            say(f"Epoch {done}/{len(self.costs)}: {', '.join([*parts, left])}")
        elif scores:
            self.bar.set_postfix_str(", ".join(scores))

    def teardown(self, trainer: Trainer, learner: LightningModule, stage: str) -> None:
        if self.bar is not None:
            self.bar.close()
