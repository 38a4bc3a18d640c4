"""A library call leaves the calling program as it found it."""

import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

_QUIETENED_LOGGERS = ("pytorch_lightning", "lightning_fabric", "timm", "tifffile")


@contextmanager
def borrowed_process() -> Iterator[None]:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    with ExitStack() as restore:
        for logger in map(logging.getLogger, _QUIETENED_LOGGERS):
            restore.callback(logger.setLevel, logger.level)
        if torch := sys.modules.get("torch"):
            restore.callback(torch.set_rng_state, torch.get_rng_state())
        handler = signal.getsignal(signal.SIGINT)
        if handler and threading.current_thread() is threading.main_thread():
            restore.callback(signal.signal, signal.SIGINT, handler)  # after Ctrl-C, Lightning would ignore the next
        yield
