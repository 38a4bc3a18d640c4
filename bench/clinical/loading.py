"""The keys that load a run for use, which `predict`, `serve`, `offload` and `bench.load` share."""

from typing import Annotated

import msgspec

from bench.clinical.counter import CellCounter
from bench.core.errors import UserError
from bench.core.parallel import thread_count
from bench.core.predictions import Fraction
from bench.core.roles import Role, class_named, stated_roles
from bench.data.settings import Microns
from bench.inference.loading import Engine, Loader, engine_for
from bench.inference.pipelines.two_stage import TwoStage, two_stage_spec
from bench.inference.precision import Precision
from bench.runs.folder import RunFolder

_PHOTOS_FOR_A_GPU = 2000


class CounterSettings(msgspec.Struct, frozen=True, kw_only=True):
    run: str | list[str]
    classifier: str | None
    threshold: Fraction | None
    mpp: Microns | None
    roles: dict[str | int, Role] | None
    plasma_class: str | None
    leukocyte_class: str | None
    margin: Annotated[float, msgspec.Meta(ge=0, le=5)] | None
    qc: bool
    engine: Engine
    precision: Precision
    trust: bool

    def load(self, photos: int | None = None, threads: int | None = None) -> CellCounter:
        """`photos` is how many will come at once, where that is known."""
        threads = threads or min(photos or thread_count(), thread_count())
        engine = engine_for(self.engine, much_work=(photos or 0) >= _PHOTOS_FOR_A_GPU)
        loader = Loader(self.trust, engine, callers=threads, precision=self.precision)
        runs = self._runs()
        if len(runs) == 1:
            pipeline = loader.load(runs[0])
        else:
            spec = two_stage_spec(runs[0], runs[1], self.leukocyte_class, self.margin)
            pipeline = TwoStage(spec, *map(loader.load, runs))
        spec, stated = pipeline.spec, dict(self.roles or {})
        if self.plasma_class:
            stated[class_named(spec.classes, self.plasma_class, "plasma_class")] = "plasma_cell"
        roles = stated_roles(spec.classes, spec.roles, stated)
        return CellCounter(pipeline, runs, roles, threshold=self.threshold, mpp=self.mpp, qc=self.qc, threads=threads)

    def _runs(self) -> list[RunFolder]:
        paths = [self.run] if isinstance(self.run, str) else list(self.run)
        runs = [RunFolder.of_finished(path) for path in [*paths, *filter(None, [self.classifier])]]
        if not 1 <= len(runs) <= 2:
            raise UserError("Give one run, or a detector as run= and a classifier as classifier=. See also `combine`.")
        return sorted(runs, key=lambda run: run.read_spec().task != "detection")
