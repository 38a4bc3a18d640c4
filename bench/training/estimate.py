"""How long a training will take on this machine, from a few steps of it."""

import math
import time

import torch

from bench.core.dataset import Dataset
from bench.core.memory import keep_freed_memory
from bench.core.model import Targets
from bench.inference.engines.model_input import as_input
from bench.inference.engines.torch_backend import channels_last
from bench.training.hardware import device_of, precision_of
from bench.training.loader import BatchKey, growing_sides
from bench.training.loop import plan_epochs
from bench.training.preparation import choose_geometry, make_model
from bench.training.settings import TrainSettings
from bench.training.sizing import choose_batch_size, choose_epochs

_VALIDATIONS, _FORWARD_SHARE = 13, 0.35
_START_AND_REPORT_SECONDS = 10
_CPU_IMAGES = 2  # in the timed steps; a GPU needs the whole batch to be busy


def seconds_per_training(settings: TrainSettings, dataset: Dataset) -> float:
    """For a detector on whole images. Weights that cannot be had are reported here, before any wait."""
    keep_freed_memory()
    model, spec = make_model(settings, dataset, choose_geometry(settings, dataset))
    size, device = spec.preprocessing.image_size, device_of(settings.trainer)
    train, batch_size = dataset.split("train"), choose_batch_size(settings.batch_size, size)
    few = train[: batch_size if device == "cuda" else _CPU_IMAGES]
    batches = plan_epochs(model, spec, dataset.with_samples(few), settings).batches
    model, seconds = channels_last(model).to(device), []
    for epoch in range(3):
        images, targets, *_ = batches[BatchKey(epoch, list(range(len(few))), size, False)]
        started = time.perf_counter()
        images = as_input(images.to(device), spec.preprocessing)
        with torch.autocast(device, enabled=precision_of(settings.trainer) != "32-true"):
            terms = model.loss(images, Targets(*(tensor.to(device) for tensor in targets)))  # type: ignore[operator]
        total = torch.stack([term.sum() for term in terms.values()]).sum()
        total.backward()
        total.item()
        seconds.append((time.perf_counter() - started) / len(few))
    steps = math.ceil(len(train) / batch_size)
    sides = growing_sides(size, settings.trainer.start_scale, choose_epochs(settings.trainer, steps))
    trained = steps * batch_size * sum((side / size) ** 2 for side in sides)
    predicted = (min(_VALIDATIONS, len(sides)) + 1) * len(dataset.split("val")) + len(dataset.split("test"))
    return min(seconds) * (trained + _FORWARD_SHARE * predicted) + _START_AND_REPORT_SECONDS
