"""Weights & Biases, only on request. The CSV log is always written."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from bench.core.errors import UserError
from bench.runs.folder import RunFolder
from bench.training.settings import TrainSettings


@contextmanager
def tracking(settings: TrainSettings, run: RunFolder) -> Iterator[Any]:
    """A Lightning logger, or None."""
    if settings.logger.name != "wandb":
        yield None
        return
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    try:
        import wandb
    except ImportError as error:
        raise UserError("logger=wandb needs an extra package: pip install wandb") from error
    from pytorch_lightning.loggers import WandbLogger

    keyboard, sys.stdin = sys.stdin, io.StringIO()  # with no account, it would wait at a prompt
    try:
        experiment = wandb.init(
            project=settings.logger.project,
            entity=settings.logger.entity,
            name=run.path.name,
            dir=run.path,
            config=settings.recipe() | {"dataset": settings.dataset.name},
            mode="offline" if settings.logger.offline else None,
        )
    except wandb.Error as error:
        raise UserError(f"W&B could not start ({error}). Run `wandb login`, or add logger.offline=true.") from error
    finally:
        sys.stdin = keyboard
    with experiment:
        yield WandbLogger(experiment=experiment)
