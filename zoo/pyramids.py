"""A timm network as a detector's backbone: feature maps at strides 8, 16 and 32."""

import re
from typing import Any

from torch import Tensor, nn

from bench.core.errors import UserError
from zoo.backbones import TimmNetwork
from zoo.hub import BackboneSpec

PYRAMID_STRIDES = (8, 16, 32)
_ONLY_CONVOLUTIONS = re.compile(r"resnet\d+d?\b|mobilenetv2_|mobilenetv4_conv_")  # nothing in them pools a whole image


def pyramid_of(backbone: Any, pretrained: bool | str) -> TimmPyramid | TransformerPyramid:
    import timm

    architecture = BackboneSpec.of(backbone).name.partition(".")[0]
    is_plain_transformer = timm.models.is_model_in_modules(architecture, ["vision_transformer", "deit", "eva"])
    return (TransformerPyramid if is_plain_transformer else TimmPyramid)(backbone, pretrained)


class TransformerPyramid(TimmNetwork):
    """A plain vision transformer has one resolution, so three of its depths are resized to strides 8, 16 and 32."""

    is_local = False

    def __init__(self, backbone: Any, pretrained: bool | str) -> None:
        super().__init__(backbone, pretrained, num_classes=0, dynamic_img_size=True, dynamic_img_pad=True)
        network: Any = self.network
        depth = len(network.blocks)
        self.depths = [max(0, round(share * depth) - 1) for share in (0.34, 0.67, 1)]
        self.channels = [network.num_features] * len(PYRAMID_STRIDES)

    def forward(self, images: Tensor) -> list[Tensor]:
        network: Any = self.network
        taken, patch = sorted(set(self.depths)), network.patch_embed.patch_size[0]
        # A whole number of patches must span the image, or the maps would be shifted against the boxes.
        size = [max(1, round(side / patch)) * patch for side in map(int, images.shape[2:])]
        resized = nn.functional.interpolate(self.normalise(images), size, mode="bilinear")
        maps = network.forward_intermediates(resized, taken, norm=True, intermediates_only=True)
        return [
            nn.functional.interpolate(
                maps[taken.index(depth)], [-(-side // stride) for side in images.shape[2:]], mode="bilinear"
            )
            for depth, stride in zip(self.depths, PYRAMID_STRIDES, strict=True)
        ]


class TimmPyramid(TimmNetwork):
    def __init__(self, backbone: Any, pretrained: bool | str) -> None:
        super().__init__(backbone, pretrained, features_only=True)
        name = BackboneSpec.of(backbone).name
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
