"""Which device a training runs on, and in what precision."""

import torch

from bench.core.errors import UserError
from bench.inference.engines.devices import require_kernels
from bench.training.settings import TrainerSettings


def device_of(settings: TrainerSettings) -> str:
    if settings.accelerator == "cpu":
        return "cpu"
    if settings.accelerator == "mps":
        if not torch.backends.mps.is_available():
            raise UserError("trainer.accelerator=mps needs a Mac with Apple's GPU. Use trainer.accelerator=auto.")
        return "mps"
    if torch.cuda.is_available():
        require_kernels()
        return "cuda"
    if settings.accelerator != "auto":
        raise UserError("trainer.accelerator asks for a GPU, but torch finds none. Use trainer.accelerator=auto.")
    return "cpu"


def precision_of(settings: TrainerSettings) -> str:
    if device_of(settings) == "cuda":
        return "bf16-mixed" if torch.cuda.is_bf16_supported(including_emulation=False) else "16-mixed"
    return "32-true"


def checked_devices(settings: TrainerSettings, batch_size: int) -> int:
    if device_of(settings) == "cuda" and settings.devices > torch.cuda.device_count():
        raise UserError(f"trainer.devices={settings.devices}, but torch finds {torch.cuda.device_count()} GPUs.")
    if batch_size % settings.devices:
        raise UserError(
            f"A batch of {batch_size} cannot be shared among trainer.devices={settings.devices}. Set batch_size."
        )
    return settings.devices
