"""How long a run takes for one image on this CPU."""

import statistics
import time
from collections.abc import Sequence

from bench.core.dataset import Sample
from bench.core.parallel import evenly
from bench.inference.engines.devices import describe_device
from bench.inference.loading import Loader
from bench.runs.folder import RunFolder

_TIMED_IMAGES = 20


def cpu_latency(run: RunFolder, samples: Sequence[Sample], trust: bool) -> tuple[float, str]:
    """The median milliseconds from one decoded image to its prediction in torch, and the processor."""
    pipeline, timed = Loader(trust, device="cpu").load(run), evenly(samples, _TIMED_IMAGES)
    pipeline.predict(timed)  # fills the cache
    seconds = []
    for sample in timed:
        started = time.perf_counter()
        pipeline.predict([sample])
        seconds.append(time.perf_counter() - started)
    return round(1000 * statistics.median(seconds), 1), describe_device("cpu")
