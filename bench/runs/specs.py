"""Model files that are derived from others: an ensemble's, and those of format 1."""

from collections.abc import Mapping

import msgspec
import numpy as np

from bench.core.errors import UserError
from bench.core.model import ModelSpec
from bench.core.names import loose, positions_in
from bench.core.protocol import Thresholds


def migrated(spec: ModelSpec) -> ModelSpec:
    """Format 1 names no kind."""
    if spec.format > 1:
        return spec
    if spec.family == "cascade":
        return msgspec.structs.replace(spec, format=2, kind="two_stage", members=("detector", "classifier"), family="")
    return msgspec.structs.replace(spec, format=2, kind=spec.preprocessing.kind)


def ensemble_spec(members: Mapping[str, ModelSpec]) -> ModelSpec:
    """By their folders' names. Until validation chooses, the thresholds are the means of theirs."""
    first, *others = members.values()
    for other in others:
        if (other.task, set(map(loose, other.classes))) != (first.task, set(map(loose, first.classes))):
            raise UserError(
                f"An ensemble's members need one task and the same classes, but {first.name} is for {first.task} of "
                f"{', '.join(first.classes)}, and {other.name} for {other.task} of {', '.join(other.classes)}."
            )
    specs = list(members.values())
    return msgspec.structs.replace(
        first,
        name=f"ensemble of {len(members)} ({', '.join(dict.fromkeys(spec.name for spec in members.values()))})",
        kind="ensemble",
        members=tuple(members),
        family="",
        arguments={},
        calibration=None,  # each member has its own
        decision_weights=_mean_weights(specs),
        roles={name: role for spec in reversed(specs) for name, role in spec.roles.items()},
    ).with_thresholds(_mean_thresholds(specs) if first.task == "detection" else None)


def _mean_thresholds(specs: list[ModelSpec]) -> Thresholds:
    classes, pooled = specs[0].classes, np.mean([spec.thresholds().pooled for spec in specs])
    means = np.mean([spec.thresholds().of(classes) for spec in specs], axis=0).round(6).tolist()
    by_class = dict(zip(classes, means, strict=True)) if any(spec.class_thresholds for spec in specs) else {}
    return Thresholds(round(float(pooled), 6), by_class)


def _mean_weights(specs: list[ModelSpec]) -> tuple[float, ...]:
    if not any(spec.decision_weights for spec in specs):
        return ()
    classes, equal = specs[0].classes, (1.0,) * len(specs[0].classes)
    weights = [np.take(spec.decision_weights or equal, positions_in(spec.classes, classes)) for spec in specs]
    return tuple(np.exp(np.log(weights).mean(axis=0)).round(4).tolist())
