"""The two YOLO detectors."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torch import Tensor, nn
from torchvision.ops import batched_nms

from bench.core.errors import UserError
from bench.core.model import Limits, Pretraining, Targets
from zoo.backbones import fetching
from zoo.base import Detector, Found
from zoo.hub import with_hub_config
from zoo.pyramids import TimmPyramid, TransformerPyramid, pyramid_of
from zoo.yolo.checkpoint import HUB_REPOSITORY, fetch_coco_weights, read_checkpoint
from zoo.yolo.loss import yolo_loss
from zoo.yolo.network import Backbone, Head, HeadOutput, Neck

# The channels at strides 2 to 32, and the depth of the shallow stages.
_SCALES = {
    "n": ((16, 32, 64, 128, 256), 1),
    "s": ((32, 64, 128, 256, 512), 1),
    "m": ((48, 96, 192, 384, 576), 2),
}
_CANDIDATES_PER_DETECTION = 10


def _scale(name: str) -> tuple[Sequence[int], int]:
    if name not in _SCALES:
        raise UserError(f"model.scale={name} is not one of {', '.join(_SCALES)}.")
    return _SCALES[name]


class _Yolo(Detector):
    static_loss = True
    citations = ("the design of YOLOv8 (Jocher et al. 2023)",)

    def __init__(
        self, backbone: Backbone | TimmPyramid | TransformerPyramid, num_classes: int, scale: str, nms_iou: float
    ) -> None:
        super().__init__()
        widths, depth = _scale(scale)
        self.backbone: nn.Module = backbone
        self.neck = Neck(backbone.channels, widths[2:], depth)
        self.head = Head(widths[2:], num_classes)
        self.nms_iou = nms_iou

    def forward(self, images: Tensor) -> HeadOutput:
        return self.head(self.neck(self.backbone(images)))

    def loss(self, images: Tensor, targets: Targets) -> dict[str, Tensor]:
        return yolo_loss(self(images), targets)

    def class_layers(self) -> list[nn.Module]:
        return list(self.head.classes)

    def predict(self, images: Tensor, limits: Limits) -> list[Found]:
        output, found = self(images), []
        # One copy to the host is quicker than waiting for a GPU at every step below.
        for all_boxes, all_scores in zip(output.boxes.cpu(), output.class_logits.sigmoid().cpu(), strict=True):
            index = (all_scores.flatten() >= limits.score_floor).nonzero()[:, 0]
            scores, order = all_scores.flatten()[index].sort(descending=True)
            count = _CANDIDATES_PER_DETECTION * limits.max_detections
            scores, index = scores[:count], index[order[:count]]
            boxes, classes = all_boxes[index // all_scores.shape[1]], index % all_scores.shape[1]
            keep = batched_nms(boxes, scores, classes, self.nms_iou)[: limits.max_detections]
            found.append((boxes[keep], scores[keep], classes[keep]))
        return found


class YoloV8(_Yolo):
    pad_to = 16
    is_local = True

    def __init__(self, num_classes: int, pretrained: bool | str, scale: str = "n", nms_iou: float = 0.6) -> None:
        widths, depth = _scale(scale)
        super().__init__(Backbone(widths, (depth, 2 * depth, 2 * depth, depth)), num_classes, scale, nms_iou)
        if not pretrained:
            return
        name = pretrained if isinstance(pretrained, str) else f"{HUB_REPOSITORY}/yolov8{scale}.pt"
        with fetching(name):
            file = Path(name) if isinstance(pretrained, str) else fetch_coco_weights(scale)
            state, class_names = read_checkpoint(file)
        self.copy_matching(state)
        body = {key: tensor.shape for key, tensor in self.state_dict().items() if not key.startswith("head.classes")}
        if any(key not in state or state[key].shape != shape for key, shape in body.items()):
            raise UserError(f"{name}: is not a YOLOv8{scale} detector. Choose the model of its size, or other weights.")
        coco = pretrained is True or (len(class_names) == 80 and class_names[0] == "person")
        source = name if pretrained is True else file.name
        self.pretraining = Pretraining("COCO" if coco else "unknown data", source, "AGPL-3.0")


class YoloTimm(_Yolo):
    """It holds no AGPL weights."""

    def __init__(
        self, num_classes: int, pretrained: bool | str, backbone: Any, scale: str = "n", nms_iou: float = 0.6
    ) -> None:
        pyramid = pyramid_of(backbone, pretrained)
        super().__init__(pyramid, num_classes, scale, nms_iou)
        self.pretraining, self.is_local = pyramid.pretraining, pyramid.is_local

    @classmethod
    def sized_arguments(cls, arguments: dict[str, Any], image_size: int) -> dict[str, Any]:
        return with_hub_config(arguments)
