"""Synthetic marrow smears, so that everything can be tried with no download."""

import shutil
from pathlib import Path

import msgspec
from filelock import FileLock

from bench.core.files import cache_root
from bench.data.readers.yolo import read
from bench.data.settings import DatasetSettings

__all__ = ["Options", "generate", "read"]


class Options(msgspec.Struct, frozen=True):
    varied: bool = False  # in lamp, magnification and field of view, as phone photos are


def generate(settings: DatasetSettings) -> Path:
    from bench.data.smears import write_demo

    folder = cache_root() / ("demo-2" if settings.options.varied else "demo-1")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            staging = folder.with_suffix(".partial")
            shutil.rmtree(staging, ignore_errors=True)
            write_demo(staging, varied=settings.options.varied)
            staging.replace(folder)
    return folder
