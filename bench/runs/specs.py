"""Model files that are derived from others: an ensemble's, and those of format 1."""

import statistics
from collections.abc import Mapping

import msgspec

from bench.core.errors import UserError
from bench.core.model import ModelSpec
from bench.core.names import loose


def migrated(spec: ModelSpec) -> ModelSpec:
    """Format 1 names no kind."""
    if spec.format > 1:
        return spec
    if spec.family == "cascade":
        return msgspec.structs.replace(spec, format=2, kind="two_stage", members=("detector", "classifier"), family="")
    return msgspec.structs.replace(spec, format=2, kind=spec.preprocessing.kind)


def ensemble_spec(members: Mapping[str, ModelSpec]) -> ModelSpec:
    """By their folders' names. Until validation chooses one, the threshold is the mean of theirs."""
    first, *others = members.values()
    for other in others:
        if (other.task, set(map(loose, other.classes))) != (first.task, set(map(loose, first.classes))):
            raise UserError(
                f"An ensemble's members need one task and the same classes, but {first.name} is for {first.task} of "
                f"{', '.join(first.classes)}, and {other.name} for {other.task} of {', '.join(other.classes)}."
            )
    threshold = round(statistics.mean(spec.counts_from() for spec in members.values()), 6)
    return msgspec.structs.replace(
        first,
        name=f"ensemble of {len(members)} ({', '.join(dict.fromkeys(spec.name for spec in members.values()))})",
        kind="ensemble",
        members=tuple(members),
        family="",
        arguments={},
        threshold=threshold if first.task == "detection" else None,
        roles={name: role for spec in reversed(list(members.values())) for name, role in spec.roles.items()},
    )
