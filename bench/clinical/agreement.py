"""The mitosis paper's reader-study statistics, with and without assistance, overall and by subgroup."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping
from itertools import combinations

import msgspec
import numpy as np

from bench.clinical.agreement_statistics import Estimate, intraclass_correlation, proportion, weighted_kappa
from bench.clinical.hotspots import COUNTING_MM2, mitotic_score
from bench.data.readings import Reading, Study, Zone
from bench.scoring.ratios import count_table

Readings = Mapping[str, Reading]  # by slide
Estimates = dict[str, Estimate]  # by statistic


class Condition(msgspec.Struct, frozen=True):
    readers: dict[str, Estimates]
    pooled: Estimates
    pairs: dict[str, Estimates]
    icc: Estimate


class Conditions(msgspec.Struct, frozen=True, omit_defaults=True):
    unassisted: Condition | None = None
    assisted: Condition | None = None


class Agreement(Conditions, frozen=True, kw_only=True, omit_defaults=True):
    """`agreement.json`."""

    format: int
    slides: int
    subgroups: dict[str, Conditions]
    notes: list[str]


def agreement(study: Study, cutoffs: tuple[float, float]) -> Agreement:
    slides = {slide for readers in study.readings.values() for readings in readers.values() for slide in readings}
    members = defaultdict(set)
    for slide, score in sorted(study.consensus.items(), key=lambda pair: pair[1]):
        members[f"consensus score {score}"].add(slide)
    for slide, name in sorted(study.subgroups.items(), key=lambda pair: pair[1]):
        members[name].add(slide)

    def both_conditions(chosen: Collection[str]) -> list[Condition | None]:
        return [_condition(study, assisted, chosen, cutoffs) for assisted in (False, True)]

    subgroups = {name: Conditions(*both_conditions(chosen)) for name, chosen in members.items()}
    return Agreement(*both_conditions(slides), format=1, slides=len(slides), subgroups=subgroups, notes=study.notes)


def _condition(study: Study, assisted: bool, slides: Collection[str], cutoffs: tuple[float, float]) -> Condition | None:
    def scored(reading: Reading) -> Reading:
        if reading.score or reading.mitoses is None:
            return reading
        return reading._replace(score=mitotic_score(reading.mitoses / COUNTING_MM2, cutoffs))

    readers: dict[str, Readings] = {
        name: {slide: scored(readings[slide]) for slide in sorted(readings) if slide in slides}
        for name, readings in sorted(study.readings.get(assisted, {}).items())
    }
    if not readers:
        return None
    return Condition(
        readers={name: _against_consensus([readings], study) for name, readings in readers.items()},
        pooled=_against_consensus(list(readers.values()), study),
        pairs={f"{one} and {other}": _between(readers[one], readers[other]) for one, other in combinations(readers, 2)},
        icc=_icc(list(readers.values())),
    )


def _against_consensus(readers: list[Readings], study: Study) -> Estimates:
    scores, on_hotspot = [], []
    for slide, reading in (pair for readings in readers for pair in readings.items()):
        if reading.score and slide in study.consensus:
            scores.append((reading.score, study.consensus[slide]))
        if reading.zone and slide in study.hotspots:
            on_hotspot.append(any(_overlap(reading.zone, zone) for zone in study.hotspots[slide]))
    estimates = {
        "accuracy": proportion([given == true for given, true in scores]),
        "kappa": _kappa(scores),
        "hotspot_overlap": proportion(on_hotspot),
    }
    if len(readers) == 1:
        return estimates
    # Readings of one slide are not independent, so pooled figures get no interval.
    return {name: Estimate(estimate.value, None, estimate.slides) for name, estimate in estimates.items()}


def _between(first: Readings, second: Readings) -> Estimates:
    pairs = [(first[slide], second[slide]) for slide in first if slide in second]
    return {
        "kappa": _kappa([(one.score, other.score) for one, other in pairs if one.score and other.score]),
        "icc": _icc([first, second]),
        "zone_overlap": proportion([_overlap(one.zone, other.zone) for one, other in pairs if one.zone and other.zone]),
    }


def _kappa(scores: list[tuple[int, int]]) -> Estimate:
    first, second = np.array(scores, int).reshape(-1, 2).T - 1
    return weighted_kappa(count_table(first, second, (3, 3)))


def _icc(readers: list[Readings]) -> Estimate:
    """On the slides that all of them counted."""
    slides = [slide for slide in readers[0] if all(slide in readings for readings in readers)]
    counts = np.array([[readings[slide].mitoses for readings in readers] for slide in slides], float)
    counts = counts.reshape(-1, len(readers))
    return intraclass_correlation(counts[~np.isnan(counts).any(axis=1)])


def _overlap(one: Zone, other: Zone) -> bool:
    return math.dist(one[:2], other[:2]) < one[2] + other[2]
