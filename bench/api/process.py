"""A library call leaves the calling program as it found it."""

import logging
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from bench.core.hub import configure_hub

_QUIETENED_LOGGERS = ("pytorch_lightning", "lightning_fabric", "timm", "tifffile")


@contextmanager
def borrowed_process() -> Iterator[None]:
    configure_hub()
    with ExitStack() as restore:
        for logger in map(logging.getLogger, _QUIETENED_LOGGERS):
            restore.callback(logger.setLevel, logger.level)
        if torch := sys.modules.get("torch"):
            restore.callback(torch.set_rng_state, torch.get_rng_state())
        handler = signal.getsignal(signal.SIGINT)
        if handler and threading.current_thread() is threading.main_thread():
            restore.callback(signal.signal, signal.SIGINT, handler)  # after Ctrl-C, Lightning would ignore the next
        yield
