"""Any timm network as a classifier: trained whole, or frozen under a linear probe."""

from typing import Any

import torch
from torch import Tensor, nn

from zoo.backbones import TimmNetwork, fixed_size_of
from zoo.base import Classifier
from zoo.hub import BackboneSpec, with_hub_config
from zoo.shallow import Linear, ShallowClassifier


class _Tapped(nn.Module):
    """A timm classifier whose feature map passes through a layer of its own, where it can be looked at."""

    def __init__(self, backbone: TimmNetwork, head: nn.Module) -> None:
        super().__init__()
        self.backbone, self.head, self.tap = backbone, head, nn.Identity()
        self.has_channels_last = getattr(backbone.network, "output_fmt", None) == "NHWC"

    def forward(self, images: Tensor) -> Tensor:
        network: Any = self.backbone.network
        return self.head(network.forward_head(self.tap(network.forward_features(self.backbone.prepared(images)))))


class _OnTimm(Classifier):
    head: Any

    def __init__(self, backbone: Any, pretrained: bool | str, input_size: int | None) -> None:
        super().__init__()
        self.backbone = TimmNetwork(backbone, pretrained, input_size, num_classes=0)
        self.pad_to = input_size or self.pad_to
        self.pretraining = self.backbone.pretraining

    def explained_layer(self) -> tuple[nn.Module, nn.Module]:
        """After a transformer's last attention, the patches no longer matter to its class token."""
        tapped, network = _Tapped(self.backbone, self.head), self.backbone.network
        has_class_token = getattr(network, "cls_token", None) is not None and hasattr(network, "blocks")
        return tapped, getattr(network.blocks[-1], "norm1", tapped.tap) if has_class_token else tapped.tap

    @classmethod
    def sized_arguments(cls, arguments: dict[str, Any], image_size: int) -> dict[str, Any]:
        arguments = with_hub_config(arguments)
        has_one_size = fixed_size_of(BackboneSpec.of(arguments["backbone"]).name)
        return arguments | {"input_size": image_size} if has_one_size else arguments


class TimmClassifier(_OnTimm):
    static_loss = True

    def __init__(
        self,
        num_classes: int,
        pretrained: bool | str,
        backbone: Any,
        label_smoothing: float = 0.0,
        input_size: int | None = None,
    ) -> None:
        super().__init__(backbone, pretrained, input_size)
        network = self.backbone.network
        self.head = nn.Linear(getattr(network, "head_hidden_size", network.num_features), num_classes)  # type: ignore[arg-type]
        nn.init.normal_(self.head.weight, std=0.001)  # a loud new head would wreck the pretrained features
        self.label_smoothing = label_smoothing

    def features(self, images: Tensor) -> Tensor:
        return self.backbone(images)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.features(images))


class LinearProbe(_OnTimm, ShallowClassifier):
    def __init__(
        self, num_classes: int, pretrained: bool | str, backbone: Any, c: float, input_size: int | None = None
    ) -> None:
        super().__init__(backbone, pretrained, input_size)
        self.backbone.requires_grad_(False)
        self.head = Linear(num_classes, c)

    @torch.no_grad()
    def features(self, images: Tensor) -> Tensor:
        return self.backbone.eval()(images)
