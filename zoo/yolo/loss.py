"""Task-aligned assignment (TOOD), with CIoU, distribution focal and BCE losses.

Every shape follows from the batch's shape, and nothing is read back to the host, so the loss compiles as one graph.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

from bench.core.model import Targets
from zoo.pyramids import PYRAMID_STRIDES
from zoo.yolo.network import BINS, HeadOutput

_GAINS = {"box": 7.5, "class": 0.5, "dfl": 1.5}
_ANCHORS_PER_CELL = 10
_EPS = 1e-7


def yolo_loss(output: HeadOutput, targets: Targets) -> dict[str, Tensor]:
    cell, quality = _assign(output, targets)
    boxes = targets.boxes.gather(1, cell[..., None].expand(-1, -1, 4))
    every_class = torch.arange(output.class_logits.shape[-1], device=cell.device)
    wanted = (targets.classes.gather(1, cell)[..., None] == every_class) * quality[..., None]

    reach = torch.cat([output.centres - boxes[..., :2], boxes[..., 2:] - output.centres], dim=-1) / output.strides
    reach = reach.clamp(0, BINS - 1.01)[..., None]
    log_probability = output.side_logits.log_softmax(dim=-1)
    below = reach.long()
    share_above = reach.frac()
    likelihood = torch.lerp(log_probability.gather(-1, below), log_probability.gather(-1, below + 1), share_above)
    terms = {
        "box": ((1 - complete_iou(output.boxes / output.strides, boxes / output.strides)) * quality).sum(),
        "class": functional.binary_cross_entropy_with_logits(output.class_logits, wanted, reduction="sum"),
        "dfl": -(likelihood.mean(dim=(2, 3)) * quality).sum(),
    }
    total_quality = quality.sum().clamp(min=1)
    return {name: _GAINS[name] * term / total_quality for name, term in terms.items()}


@torch.no_grad()
def _assign(output: HeadOutput, targets: Targets) -> tuple[Tensor, Tensor]:
    """For each anchor, the cell that it learns and the score that it should give, which is 0 on background."""
    cells = targets.boxes[:, :, None]  # (images, cells, 1, 4), against all anchors
    middle, size = (cells[..., :2] + cells[..., 2:]) / 2, cells[..., 2:] - cells[..., :2]
    size = size.clamp(min=PYRAMID_STRIDES[1])  # else a tiny cell may hold no anchor
    inside_x, inside_y = ((output.centres[:, axis] - middle[..., axis]).abs() < size[..., axis] / 2 for axis in (0, 1))
    inside = inside_x & inside_y & (targets.classes >= 0)[..., None]

    overlap = complete_iou(cells, output.boxes[:, None]).clamp(min=0) * inside
    cell_class = targets.classes.clamp(min=0)[..., None].expand_as(overlap)
    alignment = output.class_logits.sigmoid().sqrt().transpose(1, 2).gather(1, cell_class) * overlap.square() ** 3
    best = alignment.topk(min(_ANCHORS_PER_CELL, alignment.shape[-1]), dim=-1, sorted=False).indices
    chosen = torch.zeros_like(inside).scatter(-1, best, True) & inside

    claims = chosen.sum(dim=1)  # an anchor that several cells chose goes to the one that it overlaps most
    cell = torch.where(claims[:, None] > 1, overlap, chosen).max(dim=1).indices
    owned = torch.zeros_like(inside).scatter(1, cell[:, None], claims[:, None] > 0)
    alignment = alignment * owned
    scale = (overlap * owned).amax(dim=-1, keepdim=True) / (alignment.amax(dim=-1, keepdim=True) + 1e-9)
    return cell, (alignment * scale).sum(dim=1)


def complete_iou(a: Tensor, b: Tensor) -> Tensor:
    """IoU less penalties for the distance of the centres and for another aspect (Zheng et al. 2020). Broadcasts."""
    (ax1, ay1, ax2, ay2), (bx1, by1, bx2, by2) = a.movedim(-1, 0).contiguous(), b.movedim(-1, 0).contiguous()
    a_width, a_height, b_width, b_height = ax2 - ax1, ay2 - ay1 + _EPS, bx2 - bx1, by2 - by1 + _EPS
    width, height = ax2.minimum(bx2) - ax1.maximum(bx1), ay2.minimum(by2) - ay1.maximum(by1)
    shared = width.clamp(min=0) * height.clamp(min=0)
    iou = shared / (a_width * a_height + b_width * b_height - shared + _EPS)
    diagonal = (a_width + b_width - width).square() + (a_height + b_height - height).square() + _EPS
    distance = ((ax1 + ax2) / 2 - (bx1 + bx2) / 2).square() + ((ay1 + ay2) / 2 - (by1 + by2) / 2).square()
    aspect = ((a_width / a_height).atan() - (b_width / b_height).atan()).square() * (4 / math.pi**2)
    return iou - distance / diagonal - aspect * (aspect / (aspect - iou + (1 + _EPS))).detach()
