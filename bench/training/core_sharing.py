"""Giving way to other programs. torch's threads spin while they wait, so on a busy CPU fewer are many times faster."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psutil
import torch
from pytorch_lightning import Callback

from bench.core.errors import counted, say
from bench.core.parallel import core_count

_LOOK_EVERY = 1.0  # seconds
_TOLERATED = 0.5  # of a core, that others may use before a thread gives way


@contextmanager
def restoring_threads() -> Iterator[None]:
    before = torch.get_num_threads()
    try:
        yield
    finally:
        torch.set_num_threads(before)


class CoreSharing(Callback):
    """The last digits of the weights depend on the thread count, so one that the user has fixed is left alone."""

    def on_fit_start(self, *_: Any) -> None:
        self._most = torch.get_num_threads()
        self._is_on = self._most > 1 and "OMP_NUM_THREADS" not in os.environ
        self._looked, self._used_by_others = time.monotonic(), _seconds_used_by_others()
        self._has_said = False

    def on_train_batch_end(self, *_: Any) -> None:
        elapsed = time.monotonic() - self._looked
        if not self._is_on or elapsed < _LOOK_EVERY:
            return
        used = _seconds_used_by_others()
        threads = threads_beside((used - self._used_by_others) / elapsed, core_count(), self._most)
        self._looked, self._used_by_others = time.monotonic(), used
        if threads != torch.get_num_threads():
            torch.set_num_threads(threads)
        if threads < self._most and not self._has_said:
            say(f"Other programs are busy, so it goes on with {counted(threads, 'thread')} while they are.")
            self._has_said = True


def threads_beside(busy_cores: float, cores: int, most: int) -> int:
    return max(1, min(most, int(cores - busy_cores + _TOLERATED)))


def _seconds_used_by_others() -> float:
    """On the cores that this process may use."""
    by_core = psutil.cpu_times(percpu=True)
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(len(by_core))
    busy = sum(times.user + times.system for core, times in enumerate(by_core) if core in allowed)
    return busy - time.process_time()
