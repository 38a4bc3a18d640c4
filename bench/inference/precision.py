"""Whether a run may predict in bfloat16: its own validation images decide."""

from typing import ClassVar, Literal

import msgspec

from bench.core.files import read_stored
from bench.runs.folder import RunFolder

Precision = Literal["auto", 32, "bf16"]


class PrecisionTrial(msgspec.Struct, frozen=True, kw_only=True):
    """`precision.json`. Each pair is in 32 bits, then in bfloat16."""

    FORMAT: ClassVar[int] = 1
    format: int = 1
    graph: str  # the digest of what was tried
    images: int
    scores: dict[str, tuple[float, float]]
    counts: dict[str, tuple[int, int]]
    passed: bool


def wants_bf16(precision: Precision, run: RunFolder, graph_digest: str) -> bool:
    if precision != "auto" or not run.precision_trial.exists():
        return precision == "bf16"
    trial = read_stored(run.precision_trial, PrecisionTrial, "a cellbench precision trial")
    return trial.passed and trial.graph == graph_digest
