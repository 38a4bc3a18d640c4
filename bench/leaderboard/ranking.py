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
    order = sorted(entries, key=lambda name: (-(entries[name].mean(entries[name].main_metric) or 0), name))
    ranks = []
    for name in order:
        scores = entries[name]
        intervals = {metric: scores.interval(metric) for metric in scores.claimed_metrics}
        ranks.append(Rank(name, *scores.minus(entries[order[0]], scores.main_metric), intervals, scores.caveats))
    return Standings(Standings.FORMAT, ranks)


def _parts(scores: ModelScores, noun: str, metric: str, count: str) -> dict[str, PartScore]:
    rows = scores.breakdown(noun).items()
    return {name: PartScore(int(row[count] or 0), row[metric]) for name, row in rows if row[count]}
