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
    """By default the fastest that the hardware does natively. Emulated bfloat16 is slower than 32 bits."""
    device = device_of(settings)
    if settings.precision == "16-mixed" and device == "cpu":
        raise UserError("trainer.precision=16-mixed needs a GPU. Use trainer.precision=auto.")
    if settings.precision != "auto":
        return "32-true" if settings.precision == 32 else str(settings.precision)
    if device == "cuda":
        return "bf16-mixed" if torch.cuda.is_bf16_supported(including_emulation=False) else "16-mixed"
    return "bf16-mixed" if device == "cpu" and cpu_has_bf16() else "32-true"


def cpu_has_bf16() -> bool:
    """oneDNN also says yes where it emulates, but only it knows of a limit set by ONEDNN_MAX_CPU_ISA."""
    # torch 2.9, which MMDetection needs, has no public way to ask.
    is_native = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
    return bool(is_native and torch.ops.mkldnn._is_mkldnn_bf16_supported())


def checked_devices(settings: TrainerSettings, batch_size: int) -> int:
    if device_of(settings) == "cuda" and settings.devices > torch.cuda.device_count():
        raise UserError(f"trainer.devices={settings.devices}, but torch finds {torch.cuda.device_count()} GPUs.")
    if batch_size % settings.devices:
        raise UserError(
            f"A batch of {batch_size} cannot be shared among trainer.devices={settings.devices}. Set batch_size."
        )
    return settings.devices
