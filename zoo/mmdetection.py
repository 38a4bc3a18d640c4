"""Any box detector of MMDetection, under our loop. Only the `model` part of its config is used."""

import contextlib
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bench.core.errors import UserError
from bench.core.files import cache_root
from bench.core.model import Limits, Pretraining, Targets
from zoo.backbones import Normalise, fetching
from zoo.base import Detector, Found
from zoo.pickled import read_pickled

try:
    import mmdet
    from mmdet.registry import MODELS
    from mmdet.structures import DetDataSample
    from mmdet.utils import register_all_modules
    from mmengine import Config, MMLogger
    from mmengine.model import revert_sync_batchnorm
    from mmengine.structures import InstanceData
except ImportError as error:
    raise UserError("This model needs the mmdet extra: pip install 'cellbench[mmdet]' (see docs/models.md).") from error


class MMDetector(Detector):
    runs_its_arguments = True  # an MMDetection config is Python
    exportable = False

    @classmethod
    def complete_arguments(cls, arguments: dict[str, Any], cell_sizes: np.ndarray) -> dict[str, Any]:
        """The config is stored with its bases merged in, so that a run needs none of those files."""
        name = str(arguments["config"])
        shipped = Path(mmdet.__file__).parent / ".mim" / "configs"
        if not (file := next((path for path in (Path(name), shipped / name) if path.is_file()), None)):
            raise UserError(f"model.config={name} is neither a file nor one of those in {shipped}.")
        try:
            return arguments | {"config": Config({"model": Config.fromfile(file).model}).pretty_text}
        except (AttributeError, OSError, SyntaxError, NameError) as error:
            raise UserError(f"{file}: is not an MMDetection config with a `model`: {error}") from error

    def __init__(self, num_classes: int, pretrained: bool | str, config: str, checkpoint: str | None = None) -> None:
        super().__init__()
        register_all_modules()
        MMLogger.get_current_instance().setLevel("ERROR")
        definition = Config.fromstring(config, ".py").model
        colours = definition.pop("data_preprocessor", None) or {}
        for node in _nodes(definition):
            if "num_classes" in node:
                node["num_classes"] = num_classes
            if node.get("mask_head"):
                raise UserError("This MMDetection config learns masks. Choose a box detector.")
            if isinstance(node.get("init_cfg"), dict) and node["init_cfg"].get("type") == "Pretrained":
                node["init_cfg"] = None  # MMDetection would download and unpickle it
        self.detector: Any = revert_sync_batchnorm(MODELS.build(definition))
        with contextlib.redirect_stdout(io.StringIO()):
            self.detector.init_weights()
        mean, std = (np.divide(colours.get(key) or [unset] * 3, 255) for key, unset in (("mean", 0), ("std", 1)))
        self.normalise = Normalise(tuple(mean.tolist()), tuple(std.tolist()))
        self.takes_bgr = not colours.get("bgr_to_rgb", False)
        if pretrained:
            self._start_from(pretrained, checkpoint)

    def loss(self, images: Tensor, targets: Targets) -> dict[str, Tensor]:
        samples = _samples(images)
        for sample, boxes, classes in zip(samples, *targets, strict=True):
            sample.gt_instances = InstanceData(bboxes=boxes[classes >= 0], labels=classes[classes >= 0])
        terms = self.detector.parse_losses(self._run(self.detector.loss, images, samples))[1]
        return {name.replace("loss_", ""): term for name, term in terms.items() if "loss" in name and name != "loss"}

    def predict(self, images: Tensor, limits: Limits) -> list[Found]:
        queries = getattr(self.detector, "num_queries", limits.max_detections)  # DETR can return no more
        most = min(limits.max_detections, queries)
        for module in self.detector.modules():
            if (settings := getattr(module, "test_cfg", None)) is not None and "RPN" not in type(module).__name__:
                settings.update(score_thr=limits.score_floor, max_per_img=most)
                settings.update(nms_pre=4 * limits.max_detections)
        found = [image.pred_instances for image in self._run(self.detector.predict, images, _samples(images))]
        # YOLOX's sizes are exponentials, which can overflow early in training.
        return [(image.bboxes.clamp(0, max(images.shape[2:])), image.scores, image.labels) for image in found]

    def _run(self, method: Any, images: Tensor, samples: list[Any]) -> Any:
        with torch.autocast(images.device.type, enabled=False):  # many of its heads are unsafe in 16 bits
            return method(self.normalise(images.flip(1) if self.takes_bgr else images), samples)

    def _start_from(self, pretrained: bool | str, url: str | None) -> None:
        if pretrained is True and not url:
            raise UserError(
                "Give this config's weights as pretrained=<file> or model.checkpoint=<URL>, or pretrained=false."
            )
        source = pretrained if isinstance(pretrained, str) else str(url)
        with fetching(source):
            file = cache_root() / "weights" / Path(source).name if pretrained is True else Path(source)
            if pretrained is True and not file.exists():
                file.parent.mkdir(parents=True, exist_ok=True)
                torch.hub.download_url_to_file(source, str(file))
            stored = read_pickled(file, "mmengine.", "builtins.getattr", "__builtin__.getattr")
            state = {f"detector.{name}": tensor for name, tensor in stored.get("state_dict", stored).items()}
        if self.copy_matching(state) < 0.5:
            raise UserError(
                f"{source}: doesn't fit this MMDetection config. Give its own weights, or pretrained=false."
            )
        self.pretraining = Pretraining("COCO" if "coco" in file.name else "unknown data", file.name)


def _samples(images: Tensor) -> list[Any]:
    shape = tuple(images.shape[2:])
    shapes = dict.fromkeys(("img_shape", "ori_shape", "pad_shape", "batch_input_shape"), shape)
    return [DetDataSample(metainfo=shapes | {"scale_factor": (1.0, 1.0)}) for _ in images]


def _nodes(part: Any) -> Iterator[dict[str, Any]]:
    if isinstance(part, dict):
        yield part
    if isinstance(part, dict | list | tuple):
        for child in list(part.values()) if isinstance(part, dict) else part:
            yield from _nodes(child)
