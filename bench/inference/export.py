"""A run's model as one ONNX graph, from 8-bit pixels to boxes or probabilities, checked against torch."""

import io
import math
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import onnx
import torch

from bench.core.errors import UserError, first_line
from bench.core.files import write_bytes
from bench.core.geometry import box_iou
from bench.core.model import ModelSpec
from bench.core.predictions import Detections, Prediction
from bench.inference.engines.model_input import as_input, as_output
from bench.inference.engines.openvino_backend import DIGEST_KEY, OpenVinoBackend, source_digest
from bench.inference.engines.torch_backend import TorchBackend, load_model
from bench.inference.pipelines.whole_image import WholeImage
from bench.runs.folder import RunFolder
from zoo.base import Detector, Model
from zoo.registry import family_class

_OPSET = 17
_SCORE_TOLERANCE = 1e-3
_COMPARED_BOXES, _CONFIDENT = 50, 0.05
_SAME_BOX_IOU = 0.98


class NotExportableError(UserError):
    """The model runs in torch only."""


class Agreement(NamedTuple):
    score_gap: float
    boxes: int  # confident ones, which both gave


class _Graph(torch.nn.Module):
    def __init__(self, model: Model, spec: ModelSpec) -> None:
        super().__init__()
        self.model: torch.nn.Module = model
        self.spec = spec

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, ...] | torch.Tensor:
        images = as_input(pixels, self.spec.preprocessing)
        if isinstance(self.model, Detector):
            return self.model.predict(images, self.spec.limits_for(*images.shape[2:]))[0]
        return as_output(self.model.predict(images), self.spec.calibration)  # type: ignore[operator]


def export(run: RunFolder, spec: ModelSpec, trust: bool, target: Path, pictures: Sequence[np.ndarray]) -> Agreement:
    """`pictures` are at the model's size. Nothing is written unless the graph gives what torch gives on them."""
    if not family_class(spec.family, trust).exportable:
        raise NotExportableError(f"{run.path}: {spec.name} cannot be exported to ONNX. `predict` runs it in torch.")
    model = load_model(run, spec, trust).eval()
    graph = onnx.load_from_string(_traced(model, spec))
    described = {
        "classes": msgspec.json.encode(spec.classes).decode(),
        "image_size": str(spec.preprocessing.image_size),
        "threshold": msgspec.json.encode(spec.threshold).decode(),
        "class_thresholds": msgspec.json.encode(spec.class_thresholds).decode(),
        "decision_weights": msgspec.json.encode(spec.decision_weights).decode(),
        "cellbench": msgspec.json.encode(spec).decode(),
        DIGEST_KEY: source_digest(spec, run.weights),
    }
    onnx.helper.set_model_props(graph, described)
    content = graph.SerializeToString()
    try:
        exported = WholeImage(spec, OpenVinoBackend(content)).run(pictures)
    except RuntimeError as error:
        raise NotExportableError(f"{run.path}: OpenVINO cannot run the graph of {spec.name}.") from error
    expected = WholeImage(spec, TorchBackend(model, spec, torch.device("cpu"))).run(pictures)
    gaps, boxes = zip(*map(_compared, expected, exported, strict=True), strict=True)
    if max(gaps) > _SCORE_TOLERANCE:
        raise NotExportableError(
            f"{run.path}: the ONNX graph differs from torch by {max(gaps):.3f}, so it is not kept."
        )
    write_bytes(target, content)
    return Agreement(max(gaps), sum(boxes))


def _traced(model: Model, spec: ModelSpec) -> bytes:
    step, file = max(32, spec.preprocessing.pad_to), io.BytesIO()
    side = math.ceil(spec.preprocessing.image_size / step) * step
    example = torch.randint(256, (1, side, side, 3), dtype=torch.uint8, generator=torch.Generator())
    if spec.task == "detection":
        axes = {"pixels": {1: "height", 2: "width"}} | {name: {0: "found"} for name in ("boxes", "scores", "classes")}
    else:
        axes = {"pixels": {0: "images", 1: "height", 2: "width"}, "probabilities": {0: "images"}}
    try:
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            torch.onnx.export(
                _Graph(model, spec).eval(),
                (example,),
                file,  # type: ignore[arg-type]
                input_names=["pixels"],
                output_names=list(axes)[1:],
                dynamic_axes=axes,
                opset_version=_OPSET,
                dynamo=False,  # the newer exporter cannot follow torchvision's detectors
            )
    except Exception as error:  # each release of torch fails in ways of its own
        raise NotExportableError(f"{spec.name} cannot be exported to ONNX: {first_line(error)}") from error
    return file.getvalue()


def _compared(expected: Prediction, exported: Prediction) -> tuple[float, int]:
    """Between boxes of all but equal scores, suppression may go either way, so a tenth of them may differ."""
    if not isinstance(expected, Detections):
        return float(np.abs(expected - exported).max()), 0
    assert isinstance(exported, Detections)
    top_gap = abs(expected.scores.max(initial=0) - exported.scores.max(initial=0))
    best = expected.where(np.argsort(-expected.scores)[:_COMPARED_BOXES])
    best = best.where(best.scores >= _CONFIDENT)
    same = (box_iou(best.xyxy[:, None], exported.xyxy) > _SAME_BOX_IOU) & (best.classes[:, None] == exported.classes)
    gaps = np.where(same, np.abs(best.scores[:, None] - exported.scores), 1).min(axis=1, initial=1)
    return float(max([top_gap, *np.sort(gaps)[: len(gaps) - len(gaps) // 10]])), int(np.count_nonzero(gaps < 1))
