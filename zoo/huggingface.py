"""Any object detector of Hugging Face's transformers, such as DETR, RT-DETR or D-FINE, under our loop."""

import json
import re
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torchvision.ops import box_convert

from bench.core.errors import UserError
from bench.core.model import Limits, Pretraining, Targets
from zoo.backbones import Normalise, fetching
from zoo.base import Detector, Found

try:
    import transformers
except ImportError as error:
    raise UserError("This model needs an extra package: pip install transformers") from error

# Keys by which a config could make transformers fetch, read or run something; and those that follow from our classes.
_NOT_STORED = re.compile(r"^_|implementation|auto_map|quantization|pretrained|backbone_kwargs|id2label|label2id|dtype")
_IMAGENET = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


class TransformersDetector(Detector):
    exportable = False
    citations = ("transformers (Wolf et al. 2020)",)

    @classmethod
    def complete_arguments(cls, arguments: dict[str, Any], cell_sizes: np.ndarray) -> dict[str, Any]:
        """The hub's config is stored, so that loading the run fetches nothing."""
        checkpoint = str(arguments["checkpoint"])
        transformers.logging.set_verbosity_error()
        try:
            config = transformers.AutoConfig.from_pretrained(checkpoint, trust_remote_code=False)
            colours = transformers.ImageProcessingMixin.get_image_processor_dict(checkpoint)[0]
        except Exception as error:  # each hub and HTTP client has errors of its own
            raise UserError(
                f"The config of model.checkpoint={checkpoint} could not be had ({type(error).__name__}). Check its "
                "name and the network, or give a local folder."
            ) from error
        mean = colours.get("image_mean") or _IMAGENET[0]
        std = colours.get("image_std") or _IMAGENET[1]
        stored = _plain(json.loads(config.to_json_string(use_diff=False))) | (arguments.get("config") or {})
        normalised = [mean, std] if colours.get("do_normalize", True) else [[0.0] * 3, [1.0] * 3]
        return arguments | {"config": stored, "colours": normalised}

    def __init__(
        self,
        num_classes: int,
        pretrained: bool | str,
        checkpoint: str,
        config: dict[str, Any],
        colours: list[list[float]],
        data: str | None = None,
        licence: str | None = None,
    ) -> None:
        super().__init__()
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        settings = transformers.AutoConfig.for_model(**_plain(config), num_labels=num_classes)
        self.detector: Any = transformers.AutoModelForObjectDetection.from_config(settings, trust_remote_code=False)
        self.normalise, self.num_classes = Normalise(*map(tuple, colours)), num_classes
        if isinstance(pretrained, str):
            raise UserError("Give a local transformers model by its folder, as model.checkpoint=.")
        if pretrained:
            with fetching(checkpoint):
                published = transformers.AutoModelForObjectDetection.from_pretrained(
                    checkpoint, trust_remote_code=False
                )
            self.copy_matching(published.state_dict(prefix="detector."))
            self.pretraining = Pretraining(data or "unknown data", checkpoint, licence)

    def stages(self) -> list[list[nn.Parameter]]:
        """Its backbone is frozen whole, or not at all."""
        return [[parameter for name, parameter in self.named_parameters() if "backbone" in name.split(".")]]

    def loss(self, images: Tensor, targets: Targets) -> dict[str, Tensor]:
        size = images.new_tensor(images.shape[:1:-1] * 2)
        labels = [
            {"class_labels": classes[classes >= 0], "boxes": box_convert(boxes[classes >= 0], "xyxy", "cxcywh") / size}
            for boxes, classes in zip(*targets, strict=True)
        ]
        return {"total": self.detector(pixel_values=self.normalise(images), labels=labels).loss.float()}

    def predict(self, images: Tensor, limits: Limits) -> list[Found]:
        output, found = self.detector(pixel_values=self.normalise(images)), []
        has_background = output.logits.shape[-1] > self.num_classes
        all_scores = output.logits.softmax(dim=-1)[..., :-1] if has_background else output.logits.sigmoid()
        all_boxes = box_convert(output.pred_boxes, "cxcywh", "xyxy") * images.new_tensor(images.shape[:1:-1] * 2)
        for boxes, scores in zip(all_boxes, all_scores, strict=True):
            scores, index = torch.topk(scores.flatten(), min(limits.max_detections, scores.numel()))
            scores, index = scores[scores >= limits.score_floor], index[scores >= limits.score_floor]
            found.append((boxes[index // self.num_classes], scores, index % self.num_classes))
        return found


def _plain(config: dict[str, Any]) -> dict[str, Any]:
    """It may come from someone's run, so nothing in it may name a repository or a file."""
    kept = {key: value for key, value in config.items() if not _NOT_STORED.search(key)}
    if kept.get("model_type") != "timm_backbone":
        kept.pop("backbone", None)
    if named := [key for key, value in kept.items() if isinstance(value, str) and re.search(r"[/\\:]", value)]:
        raise UserError(f"model.config.{named[0]} names a repository or a file, which a stored run may not do.")
    return {key: _plain(value) if isinstance(value, dict) else value for key, value in kept.items()}
