"""timm networks, with the normalisation and the provenance of their weights."""

import logging
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from bench.core.errors import UserError
from bench.core.model import Pretraining
from zoo.hub import BackboneSpec

_PAPERS = {  # by a part of the backbone's name; the first that fits
    "dinov2": "DINOv2 (Oquab et al., arXiv:2304.07193)",
    "vit_": "ViT (Dosovitskiy et al., arXiv:2010.11929)",
    "resnet": "ResNet (He et al., arXiv:1512.03385)",
    "mobilenetv2": "MobileNetV2 (Sandler et al., arXiv:1801.04381)",
    "mobilenetv4": "MobileNetV4 (Qin et al., arXiv:2404.10518)",
    "efficientnet_b": "EfficientNet (Tan and Le, arXiv:1905.11946)",
    "convnext_": "ConvNeXt (Liu et al., arXiv:2201.03545)",
}


@contextmanager
def fetching(weights: str, advice: str = "") -> Iterator[None]:
    """Stops the run if the weights can't be had: training from scratch instead would be another experiment."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # each hub and HTTP client has errors of its own
        cause = "it holds code" if isinstance(error, pickle.UnpicklingError) else type(error).__name__
        raise UserError(
            f"The pretrained weights {weights} could not be loaded ({cause}). Check the network, give a local file "
            f"with pretrained=<file>, or train from scratch with pretrained=false.{advice}"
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


def _create(spec: BackboneSpec, pretrained: bool | str, options: dict[str, Any]) -> Any:
    import timm

    name, options = spec.name, spec.timm_options() | options

    def untrained() -> Any:
        try:
            return timm.create_model(name, **options)
        except (RuntimeError, TypeError, AssertionError) as error:
            problem = "has no feature pyramid" if options.get("features_only") else "takes only its own image_size"
            raise UserError(f"model.backbone={name} {problem}, or cannot be built ({error}).") from error

    if not pretrained:
        return untrained()
    overlay = {"file": pretrained} if isinstance(pretrained, str) else None
    source = f"hf-hub:{spec.hub}" if spec.hub and not overlay else name
    with fetching(pretrained if isinstance(pretrained, str) else spec.hub or f"timm/{name}", spec.advice):
        try:
            return timm.create_model(source, pretrained=True, pretrained_cfg_overlay=overlay, **options)
        except Exception:
            untrained()  # it has its own message, where the network is at fault and not its weights
            raise


def _data_of(tag: str | None) -> str:
    if not tag:
        return "unknown data"
    return "ImageNet-1k" if tag.endswith("in1k") and "_ft_" not in tag else f"timm tag {tag}"


def _stages_in(part: nn.Module) -> list[nn.Module]:
    is_row_of_stages = isinstance(part, nn.Sequential) and all(isinstance(stage, nn.Sequential) for stage in part)
    return list(part.children()) if is_row_of_stages else [part]


class TimmNetwork(nn.Module):
    def __init__(self, backbone: Any, pretrained: bool | str, input_size: int | None = None, **options: Any) -> None:
        super().__init__()
        logging.getLogger("timm").setLevel(logging.ERROR)  # it warns of the classifier that a pyramid leaves out
        spec = BackboneSpec.of(backbone)
        self.only_size = fixed_size_of(spec.name)  # runs of version 0.2 store no input size, and are resized to this
        if options.get("dynamic_img_size"):
            self.only_size = None
        elif self.only_size and options.get("features_only"):  # boxes need the image as it is; Swin can do that
            options["strict_img_size"], self.only_size = False, None
        elif input_size:
            if self.only_size != (input_size, input_size) or spec.hub:
                options["img_size"] = input_size
            self.only_size = None
        self.network = _create(spec, pretrained, options)
        config: Any = self.network.pretrained_cfg
        self.normalise = Normalise(spec.mean or config["mean"], spec.std or config["std"])
        papers = [paper for sign, paper in _PAPERS.items() if sign in spec.name]
        self.citations = (*papers[:1], "timm (Wightman 2019)")
        self.pretraining = Pretraining()
        if isinstance(pretrained, str):
            self.pretraining = Pretraining(spec.data or "unknown data", Path(pretrained).name, spec.licence)
        elif pretrained:
            source = spec.hub or config.get("hf_hub_id") or spec.name
            licence = spec.licence or config.get("license")
            self.pretraining = Pretraining(spec.data or _data_of(config.get("tag")), source, licence)

    def parameter_stages(self) -> list[list[nn.Parameter]]:
        """The stem, then each stage or transformer block."""
        from timm.models import group_parameters

        if hasattr(self.network, "group_matcher"):
            return list(group_parameters(self.network, self.network.group_matcher(coarse=True), True).values())
        # A network that was cut down to its feature maps has lost that list, and is a plain row of its parts.
        parts = [part for child in self.network.children() for part in _stages_in(child)]
        return [parameters for part in parts if (parameters := list(part.parameters()))]

    def prepared(self, images: Tensor) -> Tensor:
        if self.only_size:
            images = nn.functional.interpolate(images, self.only_size, mode="bilinear")
        return self.normalise(images)

    def forward(self, images: Tensor) -> Any:
        return self.network(self.prepared(images))
