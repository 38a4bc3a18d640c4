"""From a run's folder to its pipeline. Nothing is downloaded, and config.yaml is never read."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import msgspec
import numpy as np

from bench.core.errors import UserError
from bench.core.files import private_cache
from bench.core.model import ModelSpec, Tiling
from bench.inference.pipelines.base import Pipeline
from bench.inference.pipelines.ensemble import Ensemble
from bench.inference.pipelines.own_scale import OwnScale
from bench.inference.pipelines.tiled import Tiled
from bench.inference.pipelines.two_stage import TwoStage
from bench.inference.pipelines.whole_image import WholeImage
from bench.inference.precision import Precision, wants_bf16
from bench.inference.predictor import Backend, Predictor
from bench.runs.folder import RunFolder

Engine = Literal["auto", "openvino", "torch"]

_PREDICTORS: dict[str, type[Predictor]] = {"whole_image": WholeImage, "tiled": Tiled, "own_scale": OwnScale}


@dataclass(frozen=True)
class Loader:
    trust: bool = False
    engine: Engine = "torch"
    device: str | None = None
    callers: int = 1  # threads that will predict at once
    tiling: Callable[[ModelSpec], Tiling] | None = None  # makes every detector work on tiles, as on a slide
    precision: Precision = 32  # of OpenVINO; torch always predicts in 32 bits
    keeps_features: bool = False  # in the cache, which is for datasets and never for a patient's photos

    def load(self, run: RunFolder) -> Pipeline:
        spec = run.read_spec()
        members = [self.load(member) for member in run.members()]
        if spec.kind == "ensemble" and members:
            return Ensemble(spec, members)
        if spec.kind == "two_stage" and len(members) == 2:
            return TwoStage(spec, *members)
        if members or not spec.family:
            raise UserError(f"{run.spec}: its members don't fit a run of the kind {spec.kind}. Copy the run again.")
        backend = self._backend(run, spec)
        if self.tiling and spec.task == "detection":
            tiled = msgspec.structs.replace(spec.preprocessing, tiling=self.tiling(spec))
            spec = msgspec.structs.replace(spec, preprocessing=tiled)
        return predictor_of(spec, backend, run)

    def _backend(self, run: RunFolder, spec: ModelSpec) -> Backend:
        if self.engine != "torch" and (graph := self._graph_backend(run, spec)):
            return graph
        from bench.inference.engines.torch_backend import load_backend

        return load_backend(run, spec, self.trust, self.device, self.keeps_features)

    def _graph_backend(self, run: RunFolder, spec: ModelSpec) -> Backend | None:
        """A run that has no graph of its own gets one in the cache at its first use."""
        from bench.inference.engines.openvino_backend import OpenVinoBackend, source_digest

        digest = source_digest(spec, run.weights)
        bf16 = wants_bf16(self.precision, run, digest)
        if backend := OpenVinoBackend.of_file(run.graph, digest, self.callers, bf16):
            return backend
        cached = private_cache("graphs") / f"{digest}.onnx"
        if backend := OpenVinoBackend.of_file(cached, digest, self.callers, bf16):
            return backend
        from bench.inference.export import NotExportableError, export

        try:
            export(run, spec, self.trust, cached, [stand_in_picture(spec)])
        except NotExportableError:
            if self.engine == "openvino":
                raise
            return None
        return OpenVinoBackend.of_file(cached, digest, self.callers, bf16)


def predictor_of(spec: ModelSpec, backend: Backend, folder: RunFolder | None = None) -> Predictor:
    return _PREDICTORS[spec.preprocessing.kind](spec, backend, folder)


def engine_for(engine: Engine, much_work: bool) -> Engine:
    """A GPU repays the seconds that torch takes to start only on a long job."""
    if engine != "auto" or not much_work or not shutil.which("nvidia-smi"):
        return engine
    from bench.inference.engines.devices import usable_gpu

    return "torch" if usable_gpu() else engine


def stand_in_picture(spec: ModelSpec) -> np.ndarray:
    """For checking a graph where the run's own images are not at hand."""
    from bench.data.smears import demo_picture
    from bench.imaging.photo import Photo

    return Photo.of(demo_picture()).view(spec.preprocessing.image_size)
