"""YOLOv8's backbone, neck and head."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from zoo.pyramids import PYRAMID_STRIDES

BINS = 16  # each side's distance is a distribution over 0…15 strides


def conv(inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2, bias=False),
        nn.BatchNorm2d(outputs, eps=1e-3),
        nn.SiLU(),
    )


class CrossStage(nn.Module):
    """'C2f': half of the channels pass a chain of bottlenecks, and every link's output is fused."""

    def __init__(self, inputs: int, outputs: int, depth: int, residual: bool) -> None:
        super().__init__()
        half = outputs // 2
        self.enter = conv(inputs, 2 * half)
        self.fuse = conv((depth + 2) * half, outputs)
        self.chain = nn.ModuleList(nn.Sequential(conv(half, half, 3), conv(half, half, 3)) for _ in range(depth))
        self.residual = residual

    def forward(self, features: Tensor) -> Tensor:
        entered = self.enter(features)
        outputs = [entered]
        link = entered[:, entered.shape[1] // 2 :].contiguous(memory_format=torch.channels_last)
        for bottleneck in self.chain:
            link = link + bottleneck(link) if self.residual else bottleneck(link)
            outputs.append(link)
        return self.fuse(torch.cat(outputs, dim=1))


class PyramidPooling(nn.Module):
    """'SPPF': three 5×5 poolings in a row see 5, 9 and 13 positions."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.enter = conv(inputs, inputs // 2)
        self.fuse = conv(inputs // 2 * 4, outputs)

    def forward(self, features: Tensor) -> Tensor:
        pooled = [self.enter(features)]
        for _ in range(3):
            pooled.append(functional.max_pool2d(pooled[-1], 5, stride=1, padding=2))
        return self.fuse(torch.cat(pooled, dim=1))


class Backbone(nn.Module):
    def __init__(self, widths: Sequence[int], depths: Sequence[int]) -> None:
        super().__init__()
        self.stem = conv(3, widths[0], 3, stride=2)
        self.stages = nn.ModuleList(
            nn.Sequential(conv(inputs, outputs, 3, stride=2), CrossStage(outputs, outputs, depth, residual=True))
            for inputs, outputs, depth in zip(widths[:-1], widths[1:], depths, strict=True)
        )
        self.channels = list(widths[2:])

    def parameter_stages(self) -> list[list[nn.Parameter]]:
        return [list(stage.parameters()) for stage in (self.stem, *self.stages)]

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = [self.stem(images)]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[2:]


class Neck(nn.Module):
    """Meaning flows down the pyramid, then detail flows back up."""

    def __init__(self, inputs: Sequence[int], widths: Sequence[int], depth: int) -> None:
        super().__init__()
        fine, middle, coarse = widths
        self.pool = PyramidPooling(inputs[2], coarse) if inputs[2] == coarse else _narrowed(inputs[2], coarse)
        self.down_middle = CrossStage(coarse + inputs[1], middle, depth, residual=False)
        self.down_fine = CrossStage(middle + inputs[0], fine, depth, residual=False)
        self.shrink_fine = conv(fine, fine, 3, stride=2)
        self.up_middle = CrossStage(fine + middle, middle, depth, residual=False)
        self.shrink_middle = conv(middle, middle, 3, stride=2)
        self.up_coarse = CrossStage(middle + coarse, coarse, depth, residual=False)

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        coarse = self.pool(maps[2])
        middle = self.down_middle(_enlarged_onto(coarse, maps[1]))
        fine = self.down_fine(_enlarged_onto(middle, maps[0]))
        middle = self.up_middle(torch.cat([self.shrink_fine(fine), middle], dim=1))
        return [fine, middle, self.up_coarse(torch.cat([self.shrink_middle(middle), coarse], dim=1))]


def _enlarged_onto(coarse: Tensor, fine: Tensor) -> Tensor:
    """A side of odd length is cut to fit, so images need no padding to a multiple of 32."""
    enlarged = functional.interpolate(coarse, scale_factor=2)
    return torch.cat([enlarged[..., : fine.shape[2], : fine.shape[3]], fine], dim=1)


def _narrowed(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(conv(inputs, outputs), PyramidPooling(outputs, outputs))


class HeadOutput(NamedTuple):
    """One row per anchor, which is a position on one of the three maps."""

    side_logits: Tensor  # (images, anchors, 4, BINS): left, top, right, bottom
    class_logits: Tensor  # (images, anchors, classes)
    boxes: Tensor  # (images, anchors, 4), in pixels
    centres: Tensor  # (anchors, 2), in pixels
    strides: Tensor  # (anchors, 1)


class Head(nn.Module):
    def __init__(self, widths: Sequence[int], num_classes: int) -> None:
        super().__init__()
        side_width = max(widths[0] // 4, 4 * BINS)
        class_width = max(widths[0], min(num_classes, 100))
        # Starting from small boxes and rare cells, the first steps already give the assigner something to pick.
        side_prior = (-0.4 * torch.arange(BINS)).repeat(4)
        class_prior = torch.full((num_classes,), math.log(0.01 / num_classes))
        self.sides = nn.ModuleList(_branch(width, side_width, side_prior) for width in widths)
        self.classes = nn.ModuleList(_branch(width, class_width, class_prior) for width in widths)
        self.bin_distances = nn.Parameter(torch.arange(BINS, dtype=torch.float32), requires_grad=False)

    def forward(self, maps: list[Tensor]) -> HeadOutput:
        side_logits = _per_anchor(self.sides, maps).unflatten(-1, (4, BINS))
        grid = torch.cat([_grid(level, stride) for level, stride in zip(maps, PYRAMID_STRIDES, strict=True)])
        centres, strides = grid[:, :2], grid[:, 2:]
        reach = (side_logits.softmax(dim=-1) * self.bin_distances).sum(dim=-1) * strides
        boxes = torch.cat([centres - reach[..., :2], centres + reach[..., 2:]], dim=-1)
        return HeadOutput(side_logits, _per_anchor(self.classes, maps), boxes, centres, strides)


def _branch(inputs: int, width: int, prior: Tensor) -> nn.Sequential:
    last = nn.Conv2d(width, len(prior), 1)
    last.bias = nn.Parameter(prior.clone())
    return nn.Sequential(conv(inputs, width, 3), conv(width, width, 3), last)


def _per_anchor(branches: nn.ModuleList, maps: list[Tensor]) -> Tensor:
    outputs = [branch(level).permute(0, 2, 3, 1).flatten(1, 2) for branch, level in zip(branches, maps, strict=True)]
    return torch.cat(outputs, dim=1).float()


def _grid(level: Tensor, stride: int) -> Tensor:
    """x, y and stride of each position."""
    rows, columns = (torch.arange(length, device=level.device) + 0.5 for length in level.shape[2:])
    y, x = torch.meshgrid(rows, columns, indexing="ij")
    return torch.stack([x, y, torch.ones_like(x)], dim=-1).flatten(0, 1) * stride
