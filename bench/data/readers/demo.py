"""Synthetic marrow smears, so that everything can be tried with no download."""

from pathlib import Path

import msgspec

from bench.core.files import cache_root
from bench.data.download import make_once
from bench.data.readers.yolo import read
from bench.data.settings import DatasetSettings

__all__ = ["Options", "generate", "read"]


class Options(msgspec.Struct, frozen=True):
    varied: bool = False  # in lamp, magnification and field of view, as phone photos are


def generate(settings: DatasetSettings) -> Path:
    from bench.data.smears import write_demo

    folder = cache_root() / ("demo-2" if settings.options.varied else "demo-1")
    make_once(folder, lambda staging: write_demo(staging, varied=settings.options.varied))
    return folder
