"""An exported graph behind the predictor: the quick way on a CPU, and it needs no torch."""

import hashlib
import os
import sys
import threading
from collections import Counter
from functools import cache
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

import msgspec
import numpy as np

from bench.core.errors import UserError
from bench.core.memory import keep_freed_memory
from bench.core.model import ModelSpec
from bench.core.parallel import core_count
from bench.core.predictions import Detections, Prediction

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
# Its package would import the model converter, which only brings in the telemetry client and takes a while.
sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]
import openvino  # noqa: E402

from bench.inference.engines.bf16_graph import cut_off_stem, keep_head_biases  # noqa: E402

if sys.modules["openvino.tools.ovc"] is None:  # the user's own program may want it
    del sys.modules["openvino.tools.ovc"]

# OpenVINO fills its tables of NumPy types on their first use, and two threads that get there together hang for ever.
openvino.Tensor(np.zeros(1, openvino.Type.f32.to_dtype()), shared_memory=True)

DIGEST_KEY = "source_sha256"
_GRAPH_VERSION = 1
# One graph serves any shape. A shape's own is a fifth quicker, which repays compiling it after so many calls.
_CALLS_TO_COMPILE, _COMPILED_SHAPES = 20, 6


def source_digest(spec: ModelSpec, weights: Path) -> str:
    """Of all that a graph is made from, so that a stale one is never used."""
    try:
        with weights.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256")
    except OSError as error:
        raise UserError(
            f"{weights}: cannot be read as weights ({error.strerror}). Copy the whole run again."
        ) from error
    digest.update(msgspec.json.encode([_GRAPH_VERSION, spec.family, spec.arguments, spec.limits]))
    if spec.preprocessing.lamp:
        digest.update(msgspec.json.encode(spec.preprocessing.lamp))
    if spec.preprocessing.frames_cell:
        digest.update(b"standardised")
    if spec.preprocessing.any_size:
        digest.update(msgspec.json.encode(spec.limited_side))
    if spec.calibration:
        digest.update(msgspec.json.encode(spec.calibration))
    return digest.hexdigest()


def has_bf16() -> bool:
    return "BF16" in openvino.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


class OpenVinoBackend:
    pixels_per_batch = 1  # one image at a time: each caller's thread then has a core, and its cache, to itself

    def __init__(self, graph: bytes, callers: int = 1, bf16: bool = False) -> None:
        """From bytes, so that a graph cannot point at other files."""
        keep_freed_memory()
        self._core, self._lock = openvino.Core(), threading.Lock()
        self._model = self._core.read_model(graph)
        self._bf16 = bf16 and has_bf16()
        self._options = {
            "NUM_STREAMS": callers,
            "INFERENCE_NUM_THREADS": core_count(),
            "ENABLE_CPU_PINNING": False,
        }
        self._shapes: set[tuple[int, ...]] = set()
        self._calls: Counter[tuple[int, ...]] = Counter()
        self._compiled = cache(self._compile)

    @staticmethod
    def of_file(path: Path, digest: str, callers: int, bf16: bool = False) -> OpenVinoBackend | None:
        """None unless the file is a graph of just these weights."""
        try:
            backend = OpenVinoBackend(path.read_bytes(), callers, bf16)
            return backend if backend._model.get_rt_info(["framework", DIGEST_KEY]).astype(str) == digest else None
        except OSError, RuntimeError:
            return None

    def __call__(self, batch: np.ndarray) -> list[Prediction]:
        shape = (1, *batch.shape[1:])
        with self._lock:
            self._calls[shape] += len(batch)
            is_common = self._calls[shape] >= _CALLS_TO_COMPILE and len(self._shapes) < _COMPILED_SHAPES
            if is_common or not self._shapes:  # the first shape is mostly the only one
                self._shapes.add(shape)
            parts, idle = self._compiled(shape if shape in self._shapes else (1, -1, -1, 3))
        try:
            requests = idle.get_nowait()
        except Empty:
            requests = [part.create_infer_request() for part in parts]
        outputs = [_inferred(requests, image[None]) for image in batch]
        idle.put(requests)
        return [Detections.of(*output) if len(output) == 3 else output[0][0] for output in outputs]

    def _compile(self, shape: tuple[int, ...]) -> tuple[list[Any], SimpleQueue]:
        model = self._model.clone()
        model.reshape(list(shape))
        parts = [(model, "f32")]
        if self._bf16:  # OpenVINO leaves what follows the last convolution, and so the decoding of boxes, in 32 bits
            keep_head_biases(model)
            parts = [(cut_off_stem(model), "f32"), (model, "bf16")]
        compiled = [
            self._core.compile_model(part, "CPU", self._options | {"INFERENCE_PRECISION_HINT": precision})
            for part, precision in parts
            if part is not None
        ]
        return compiled, SimpleQueue()


def _inferred(requests: list[Any], pixels: np.ndarray) -> tuple[np.ndarray, ...]:
    *stems, rest = requests
    features = [stem.infer([pixels], share_inputs=True, share_outputs=True)[0] for stem in stems]
    return rest.infer([pixels, *features], share_inputs=True).to_tuple()
