"""The processor or GPU that torch works on."""

import re
import warnings

import torch

from bench.core.errors import UserError, counted
from bench.runs.record import processor

_INSTALL_FOR_OLD_GPUS = (
    "pip install --force-reinstall 'torch<2.15' torchvision --index-url https://download.pytorch.org/whl/cu126"
)


def usable_gpu() -> bool:
    return torch.cuda.is_available() and _has_kernels()


def require_kernels() -> None:
    """torch calls a GPU available even where its build cannot run on it."""
    if not _has_kernels():
        raise UserError(
            f"This build of torch has no kernels for the {torch.cuda.get_device_name()}. Install one that has, with "
            f"`{_INSTALL_FOR_OLD_GPUS}`, or add trainer.accelerator=cpu."
        )


def _has_kernels() -> bool:
    with warnings.catch_warnings(action="ignore"):
        major, minor = torch.cuda.get_device_capability()
    built = [int(number) for number in re.findall(r"(?:sm|compute)_(\d+)", " ".join(torch.cuda.get_arch_list()))]
    return not built or min(built) <= 10 * major + minor


def describe_device(device: str) -> str:
    if device == "cuda":
        return torch.cuda.get_device_name()
    return f"{processor()}, {counted(torch.get_num_threads(), 'thread')}"
