"""Every number on a board, from its entries' predictions."""

from collections.abc import Mapping, Sequence

from bench.core.dataset import Dataset
from bench.core.errors import UserError
from bench.core.predictions import Predictions
from bench.runs.board_formats import BoardFile, PartScore, Rank, Score, Scores, Standings
from bench.scoring.paired import ModelScores
from bench.scoring.scorer import evaluate, lab_metric

_CLASS_METRIC = {"detection": "ap50", "classification": "sensitivity"}


def score_entry(dataset: Dataset, seeds: Sequence[Mapping[str, Predictions]], board: BoardFile) -> ModelScores:
    if any(found.task != dataset.task for seed in seeds for found in seed.values()):
        raise UserError(f"The predictions are not for {dataset.task}, which is the task of {dataset.name}.")
    evaluations = [evaluate(dataset, seed, board.protocol.without_intervals()) for seed in seeds]
    return ModelScores(evaluations, board.protocol, board.ranked_by)


def claims_of(scores: ModelScores) -> Scores:
    """What an entry states of itself."""
    main, first = scores.main_metric, scores.tests[0]
    of_a_part = lab_metric(scores.records[0]) if main == "lab_mean" else main
    return Scores(
        test={
            name: Score(scores.mean(name), scores.spread(name), scores.interval(name))
            for name in scores.claimed_metrics
        },
        val=scores.validation(),
        per_seed=[{key: test[key] for key in (main, "threshold")} for test in scores.tests],
        per_class=_parts(scores, "class", _CLASS_METRIC[scores.task], "cells"),
        per_domain=_parts(scores, "domain", of_a_part, "images"),
        per_group=_parts(scores, "group", of_a_part, "images"),
        images=first.images,
        groups=first.groups,
        resampled_by=first.resampled_by,
    )


def standings(entries: Mapping[str, ModelScores]) -> Standings:
    order = in_order({name: scores.mean(scores.main_metric) for name, scores in entries.items()})
    return Standings(Standings.FORMAT, [rank_of(name, entries[name], entries[order[0]]) for name in order])


def in_order(means: Mapping[str, float | None]) -> list[str]:
    return sorted(means, key=lambda name: (-(means[name] or 0), name))


def rank_of(name: str, scores: ModelScores, leader: ModelScores) -> Rank:
    intervals = {metric: scores.interval(metric) for metric in scores.claimed_metrics}
    return Rank(name, *scores.minus(leader, scores.main_metric), intervals, scores.caveats)


def _parts(scores: ModelScores, noun: str, metric: str, count: str) -> dict[str, PartScore]:
    rows = scores.breakdown(noun).items()
    return {name: PartScore(int(row[count] or 0), row[metric]) for name, row in rows if row[count]}
