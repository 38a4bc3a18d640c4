"""RetinaNet, Faster R-CNN and FCOS from torchvision: light forms on timm backbones, and the standard ones."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torchvision import models, ops
from torchvision.models.detection import anchor_utils, faster_rcnn, fcos, retinanet, transform

from bench.core.errors import UserError
from bench.core.model import Limits, Pretraining, Targets
from zoo.backbones import fetching
from zoo.base import Detector, Found
from zoo.hub import with_hub_config
from zoo.pyramids import PYRAMID_STRIDES, pyramid_of

_SIZES_PER_LEVEL = 3
_UNNORMALISED = {"image_mean": [0.0] * 3, "image_std": [1.0] * 3}  # the timm backbone normalises


class _KeepSize(transform.GeneralizedRCNNTransform):
    """The harness has resized the images already."""

    def resize(self, image: Tensor, target: Any = None) -> tuple[Tensor, Any]:
        return image, target


class _MixedPrecision(nn.Module):
    """Only the backbone may run in 16 bits: torchvision decodes boxes in its heads' precision."""

    def __init__(self, body: nn.Module) -> None:
        super().__init__()
        self.body = body
        self.dtype: torch.dtype | None = None

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        with torch.autocast(images.device.type, self.dtype, enabled=self.dtype is not None):
            maps = self.body(images.contiguous(memory_format=torch.channels_last))
        return {name: level.float() for name, level in maps.items()}


class _FeaturePyramid(nn.Module):
    def __init__(self, backbone: Any, pretrained: bool | str, width: int) -> None:
        super().__init__()
        self.body = pyramid_of(backbone, pretrained)
        self.pyramid = ops.FeaturePyramidNetwork(self.body.channels, width, norm_layer=nn.BatchNorm2d)
        self.out_channels = width

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        return self.pyramid({str(level): features for level, features in enumerate(self.body(images))})


class _TorchvisionDetector(Detector):
    def __init__(self, detector: Any, pretraining: Pretraining) -> None:
        super().__init__()
        detector.transform = _KeepSize(0, 0, detector.transform.image_mean, detector.transform.image_std)
        detector.backbone = _MixedPrecision(detector.backbone)
        self.detector: Any = detector
        self.two_stage = hasattr(detector, "roi_heads")  # its class 0 is the background
        self.pretraining = pretraining

    @classmethod
    def sized_arguments(cls, arguments: dict[str, Any], image_size: int) -> dict[str, Any]:
        return with_hub_config(arguments) if "backbone" in arguments else arguments

    def class_layers(self) -> list[nn.Module]:
        return super().class_layers() if self.two_stage else [self.detector.head.classification_head.cls_logits]

    def loss(self, images: Tensor, targets: Targets) -> dict[str, Tensor]:
        cells = [
            {"boxes": boxes[classes >= 0], "labels": classes[classes >= 0] + self.two_stage}
            for boxes, classes in zip(*targets, strict=True)
        ]
        return self._run(images, cells)

    def predict(self, images: Tensor, limits: Limits) -> list[Found]:
        last_stage = self.detector.roi_heads if self.two_stage else self.detector
        last_stage.score_thresh, last_stage.detections_per_img = limits.score_floor, limits.max_detections
        if self.two_stage:
            self.detector.rpn._pre_nms_top_n["testing"] = 4 * limits.max_detections
            self.detector.rpn._post_nms_top_n["testing"] = limits.max_detections
        else:
            self.detector.topk_candidates = 4 * limits.max_detections
        return [(found["boxes"], found["scores"], found["labels"] - int(self.two_stage)) for found in self._run(images)]

    def _run(self, images: Tensor, cells: list[dict[str, Tensor]] | None = None) -> Any:
        device = images.device.type
        self.detector.backbone.dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else None
        with torch.autocast(device, enabled=False):
            return self.detector(list(images), cells)


class _Anchored(_TorchvisionDetector):
    def __init__(
        self,
        num_classes: int,
        pretrained: bool | str,
        backbone: Any,
        width: int,
        anchor_sizes: list[list[float]],
        anchor_ratios: list[float],
    ) -> None:
        pyramid = _FeaturePyramid(backbone, pretrained, width)
        detector = self._around(pyramid, _anchors(anchor_sizes, anchor_ratios), num_classes)
        super().__init__(detector, pyramid.body.pretraining)

    @staticmethod
    def _around(pyramid: _FeaturePyramid, anchors: anchor_utils.AnchorGenerator, num_classes: int) -> nn.Module:
        raise NotImplementedError

    @classmethod
    def complete_arguments(cls, arguments: dict[str, Any], cell_sizes: np.ndarray) -> dict[str, Any]:
        """Anchors in even steps from the smallest cells to the largest, and oblong ones only for oblong cells."""
        smallest, largest = np.percentile(np.sqrt(cell_sizes.prod(axis=1)), [1, 99])
        sizes = np.geomspace(max(smallest, 4), max(largest, 2 * smallest, 8), _SIZES_PER_LEVEL * len(PYRAMID_STRIDES))
        oblong = float(np.percentile(cell_sizes.max(axis=1) / cell_sizes.min(axis=1), 90).round(2))
        ratios = [round(1 / oblong, 2), 1.0, oblong] if oblong > 1.6 else [1.0]
        fitted = {"anchor_sizes": sizes.round(1).reshape(-1, _SIZES_PER_LEVEL).tolist(), "anchor_ratios": ratios}
        return arguments | {name: arguments.get(name) or value for name, value in fitted.items()}


def _anchors(sizes: Sequence[Sequence[float]], ratios: Sequence[float]) -> anchor_utils.AnchorGenerator:
    return anchor_utils.AnchorGenerator(tuple(map(tuple, sizes)), (tuple(ratios),) * len(sizes))


class RetinaNet(_Anchored):
    citations = ("RetinaNet (Lin et al., arXiv:1708.02002)",)

    def __init__(self, box_loss: str = "giou", **arguments: Any) -> None:
        super().__init__(**arguments)
        if box_loss not in ("giou", "l1"):
            raise UserError(f"model.box_loss={box_loss} is neither giou nor l1.")
        self.detector.head.regression_head._loss_type = box_loss

    @staticmethod
    def _around(pyramid: _FeaturePyramid, anchors: anchor_utils.AnchorGenerator, num_classes: int) -> nn.Module:
        per_position = anchors.num_anchors_per_location()[0]
        head = retinanet.RetinaNetHead(pyramid.out_channels, per_position, num_classes, partial(nn.GroupNorm, 8))
        return retinanet.RetinaNet(pyramid, num_classes, anchor_generator=anchors, head=head, **_UNNORMALISED)


class FasterRcnn(_Anchored):
    citations = ("Faster R-CNN (Ren et al., arXiv:1506.01497)",)

    @staticmethod
    def _around(pyramid: _FeaturePyramid, anchors: anchor_utils.AnchorGenerator, num_classes: int) -> nn.Module:
        # torchvision's default expects objects of 224 px; it would read every cell from the finest map.
        width, middle_level = pyramid.out_channels, int(anchors.sizes[1][0])
        return faster_rcnn.FasterRCNN(
            pyramid,
            rpn_anchor_generator=anchors,
            rpn_pre_nms_top_n_train=600,
            rpn_post_nms_top_n_train=300,
            box_roi_pool=ops.MultiScaleRoIAlign(["0", "1", "2"], 5, 2, canonical_scale=middle_level, canonical_level=4),
            box_head=faster_rcnn.TwoMLPHead(width * 5 * 5, 4 * width),
            box_predictor=faster_rcnn.FastRCNNPredictor(4 * width, num_classes + 1),
            box_batch_size_per_image=128,
            box_positive_fraction=0.5,
            **_UNNORMALISED,
        )


class Fcos(_TorchvisionDetector):
    citations = ("FCOS (Tian et al., arXiv:1904.01355)",)

    def __init__(self, num_classes: int, pretrained: bool | str, backbone: Any, width: int) -> None:
        pyramid = _FeaturePyramid(backbone, pretrained, width)
        points = _anchors([[stride] for stride in PYRAMID_STRIDES], [1.0])
        head = fcos.FCOSHead(width, 1, num_classes, num_convs=2)
        # Its distances pass a ReLU: a side that starts below zero gets no gradient.
        nn.init.ones_(head.regression_head.bbox_reg.bias)
        detector = fcos.FCOS(pyramid, num_classes, anchor_generator=points, head=head, **_UNNORMALISED)
        super().__init__(detector, pyramid.body.pretraining)


class Standard(_TorchvisionDetector):
    """torchvision's own ResNet-50 forms. They keep their anchors, which their COCO weights were trained with."""

    def __init__(self, num_classes: int, pretrained: bool | str, architecture: str) -> None:
        known = models.list_models(models.detection, include="*resnet50_fpn*", exclude=["mask*", "keypoint*"])
        if architecture not in known:
            raise UserError(f"model.architecture={architecture} is not one of {', '.join(known)}.")
        outputs = num_classes + 1 if architecture.startswith("fasterrcnn") else num_classes  # and the background
        detector = models.get_model(architecture, weights=None, weights_backbone=None, num_classes=outputs)
        source = f"torchvision/{architecture}" if pretrained is True else Path(str(pretrained)).name
        super().__init__(detector, Pretraining("COCO", source, "BSD-3-Clause") if pretrained else Pretraining())
        if pretrained:
            with fetching(source):
                coco = models.get_model(architecture, weights=None, weights_backbone=None)
                weights = models.get_model_weights(architecture)["DEFAULT"]
                state = weights.get_state_dict(check_hash=True, weights_only=True) if pretrained is True else None
                coco.load_state_dict(state or torch.load(str(pretrained), map_location="cpu", weights_only=True))
            coco.backbone = _MixedPrecision(coco.backbone)
            self.copy_matching(coco.state_dict(prefix="detector."))
