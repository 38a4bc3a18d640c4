"""timm networks, with the normalisation and the provenance of their weights."""

import logging
import pickle
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from bench.core.errors import UserError
from bench.core.model import Pretraining

PYRAMID_STRIDES = (8, 16, 32)
_ONLY_CONVOLUTIONS = re.compile(r"resnet\d+d?\b|mobilenetv2_|mobilenetv4_conv_")  # nothing in them pools a whole image


@contextmanager
def fetching(weights: str) -> Iterator[None]:
    """Stops the run if the weights can't be had: training from scratch instead would be another experiment."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # each hub and HTTP client has errors of its own
        cause = "it holds code" if isinstance(error, pickle.UnpicklingError) else type(error).__name__
        raise UserError(
            f"The pretrained weights {weights} could not be loaded ({cause}). Check the network, give a local file "
            "with pretrained=<file>, or train from scratch with pretrained=false."
        ) from error


class Normalise(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, mean: tuple[float, ...], std: tuple[float, ...]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean).view(1, 3, 1, 1))
        self.register_buffer("std", torch.tensor(std).view(1, 3, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.std


def fixed_size_of(name: str) -> tuple[int, int] | None:
    """The one input size that a network such as a vision transformer is built for by default."""
    import timm  # takes a second, which YOLOv8 runs don't need to spend

    # With a prefix such as hf-hub:, timm would fetch a config, even while loading a stored run.
    architecture, _, tag = str(name).partition(".")
    if not timm.is_model(architecture) or ":" in str(name) or (tag and name not in timm.list_pretrained()):
        raise UserError(f"model.backbone={name} is not a timm network. timm.list_models() names them all.")
    usual: Any = timm.get_pretrained_cfg(name)
    return usual.input_size[1:] if usual and usual.fixed_input_size else None


def _create(name: str, pretrained: bool | str, options: dict[str, Any]) -> Any:
    import timm

    def untrained() -> Any:
        try:
            return timm.create_model(name, **options)
        except (RuntimeError, TypeError, AssertionError) as error:
            problem = "has no feature pyramid" if options.get("features_only") else "takes only its own image_size"
            raise UserError(f"model.backbone={name} {problem}, or cannot be built ({error}).") from error

    if not pretrained:
        return untrained()
    overlay = {"file": pretrained} if isinstance(pretrained, str) else None
    with fetching(pretrained if isinstance(pretrained, str) else f"timm/{name}"):
        try:
            return timm.create_model(name, pretrained=True, pretrained_cfg_overlay=overlay, **options)
        except Exception:
            untrained()  # it has its own message, where the network is at fault and not its weights
            raise


def _stages_in(part: nn.Module) -> list[nn.Module]:
    is_row_of_stages = isinstance(part, nn.Sequential) and all(isinstance(stage, nn.Sequential) for stage in part)
    return list(part.children()) if is_row_of_stages else [part]


class TimmNetwork(nn.Module):
    def __init__(self, name: str, pretrained: bool | str, input_size: int | None = None, **options: Any) -> None:
        super().__init__()
        logging.getLogger("timm").setLevel(logging.ERROR)  # it warns of the classifier that a pyramid leaves out
        self.only_size = fixed_size_of(name)  # runs of version 0.2 store no input size, and are resized to this
        if self.only_size and options.get("features_only"):  # boxes need the image as it is; Swin can do that
            options["strict_img_size"], self.only_size = False, None
        elif input_size:
            if self.only_size != (input_size, input_size):
                options["img_size"] = input_size
            self.only_size = None
        self.network = _create(name, pretrained, options)
        config: Any = self.network.pretrained_cfg
        self.normalise = Normalise(config["mean"], config["std"])
        self.pretraining = Pretraining()
        if isinstance(pretrained, str):
            self.pretraining = Pretraining("unknown data", Path(pretrained).name)
        elif pretrained:
            tag = config.get("tag", "")
            data = "ImageNet-1k" if tag.endswith("in1k") and "_ft_" not in tag else f"timm tag {tag}"
            self.pretraining = Pretraining(data, config.get("hf_hub_id") or name, config.get("license"))

    def parameter_stages(self) -> list[list[nn.Parameter]]:
        """The stem, then each stage or transformer block."""
        from timm.models import group_parameters

        if hasattr(self.network, "group_matcher"):
            return list(group_parameters(self.network, self.network.group_matcher(coarse=True), True).values())
        # A network that was cut down to its feature maps has lost that list, and is a plain row of its parts.
        parts = [part for child in self.network.children() for part in _stages_in(child)]
        return [parameters for part in parts if (parameters := list(part.parameters()))]

    def forward(self, images: Tensor) -> Any:
        if self.only_size:
            images = nn.functional.interpolate(images, self.only_size, mode="bilinear")
        return self.network(self.normalise(images))


class TimmPyramid(TimmNetwork):
    """Feature maps at strides 8, 16 and 32."""

    def __init__(self, name: str, pretrained: bool | str) -> None:
        super().__init__(name, pretrained, features_only=True)
        info: Any = self.network.feature_info
        levels = {stride: level for level, stride in enumerate(info.reduction())}
        if not levels.keys() >= set(PYRAMID_STRIDES):
            raise UserError(f"model.backbone={name} has no feature pyramid. Choose one that has, such as resnet18.")
        self.levels = [levels[stride] for stride in PYRAMID_STRIDES]
        self.channels = [info.channels()[level] for level in self.levels]
        self.is_local = bool(_ONLY_CONVOLUTIONS.match(name))
        self.channels_last = getattr(self.network, "output_fmt", None) == "NHWC"

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = super().forward(images)
        return [maps[level].permute(0, 3, 1, 2) if self.channels_last else maps[level] for level in self.levels]
