"""LoRA through peft: the backbone stays as it is, and small matrices beside its linear layers learn."""

import copy
from typing import Any

from torch import nn

from bench.core.errors import UserError
from zoo.base import Model

LORA_PREFIX = "lora_"


def add_lora(model: Model, rank: int) -> None:
    try:
        import peft
    except ImportError as error:
        raise UserError("trainer.lora needs an extra package: pip install peft") from error
    backbone: Any = model.staged_backbone()
    layers = [name for name, layer in backbone.named_modules() if isinstance(layer, nn.Linear)] if backbone else []
    if not layers:
        raise UserError("trainer.lora needs a transformer as the backbone, as model=dinov2 has. Use trainer.freeze.")
    peft.inject_adapter_in_model(peft.LoraConfig(r=rank, lora_alpha=rank, target_modules=layers), backbone)


def without_lora(model: Model) -> Model:
    """A copy with what was learnt added into the backbone's own weights, so that loading it needs no peft."""
    merged = copy.deepcopy(model)
    for name, layer in list(merged.named_modules()):
        if hasattr(layer, "lora_A"):
            layer.merge()
            merged.set_submodule(name, layer.get_base_layer())
    return merged
