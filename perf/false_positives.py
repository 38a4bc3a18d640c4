"""How often the statistics claim what isn't so, at the 5% level, in simulated studies.

    python perf/false_positives.py [studies]

Patients differ in size, in their share of the rare class and in difficulty, and each suits one model better than
another. Over all patients the models are equally good, so every significant difference is a false one.
"""

import sys
from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np
from scipy.special import expit

from bench.core.dataset import Boxes, Dataset, ImageRef, Sample
from bench.core.predictions import Detections, Predictions
from bench.core.protocol import Protocol
from bench.scoring.paired import ModelScores, holm
from bench.scoring.scorer import WITH_INTERVALS, evaluate

IMAGE, CLASSES = ImageRef(Path(), (1, 1)), ("common", "rare")
MODELS = 3


def cells_of(rng, patients):
    """Each cell's patient and class: 20 cells a patient and a quarter rare, on average."""
    patient = np.repeat(np.arange(patients), 3 + rng.lognormal(2.6, 0.7, patients).astype(int))
    return patient, (rng.random(len(patient)) < rng.beta(3, 9, patients)[patient]).astype(int)


def evidence(rng, patient, models):
    """For each model, a logit for the truth of each cell. The models share a part of their mistakes."""
    patients, cells = patient[-1] + 1, len(patient)
    shared = rng.normal(1.2, 0.5, patients)[patient] + rng.normal(0, 1, cells)
    return [shared + rng.normal(0, 0.3, patients)[patient] + rng.normal(0, 0.7, cells) for _ in range(models)]


def classification(rng, patients, models):
    patient, true = cells_of(rng, patients)
    samples = tuple(Sample(str(at), IMAGE, int(true[at]), "test", group=str(patient[at])) for at in range(len(true)))
    rare = [expit(np.where(true, logits, -logits)) for logits in evidence(rng, patient, models)]
    return samples, [np.column_stack([1 - probability, probability]) for probability in rare]


def detection(rng, patients, models):
    """An image a patient. Each model has a box on every cell, and one beside it."""
    patient, true = cells_of(rng, patients)
    boxes = 50.0 * np.arange(len(true))[:, None] + [0, 0, 20, 20]
    images = np.split(np.arange(len(true)), np.flatnonzero(np.diff(patient)) + 1)
    samples = tuple(
        Sample(str(at), IMAGE, Boxes.of(boxes[cells], true[cells]), "test", group=str(at))
        for at, cells in enumerate(images)
    )
    found = []
    for hits, false_alarms in zip(evidence(rng, patient, models), evidence(rng, patient, models), strict=True):
        xyxy = np.stack([boxes + rng.normal(0, 1.5, boxes.shape), boxes + 25], axis=1)
        scores = expit(np.column_stack([hits, -false_alarms]))
        found.append([Detections.of(xyxy[cells], scores[cells].ravel(), true[cells].repeat(2)) for cells in images])
    return samples, found


def study(simulate, rng, patients, models, resamples):
    task, (samples, outputs) = simulate.__name__, simulate(rng, patients, models)
    dataset, protocol, scored = Dataset("simulated", task, CLASSES, samples), Protocol(resamples=resamples), []
    for output in outputs:
        predictions = Predictions(task, CLASSES, {sample.id: output[at] for at, sample in enumerate(samples)})
        scored.append(ModelScores([evaluate(dataset, {"test": predictions}, protocol.without_intervals())], protocol))
    return scored


@cache
def population_scores(simulate, patients):
    scores = study(simulate, np.random.default_rng(0), patients, 1, 0)[0]
    return scores.breakdown("class") | {"overall": scores.tests[0].values}


def false_claims(simulate, patients, studies, resamples=400, population=5000):
    """The share of the studies with p < 0.05, or in which an interval misses the truth."""
    rng, truth, wrong = np.random.default_rng(patients), population_scores(simulate, population), defaultdict(list)
    for _ in range(studies):
        reference, *others = study(simulate, rng, patients, MODELS, resamples)
        for metric in WITH_INTERVALS[reference.task]:
            p_values = [other.p_value(reference, metric) for other in others]
            wrong[f"p of {metric}"] += [p < 0.05 for p in p_values]
            if metric == reference.main_metric:
                wrong["any p, after Holm"].append(min(holm(p_values)) < 0.05)
            if metric == "auroc":
                intervals = [other.minus(reference, metric)[1] for other in others]
                wrong["interval of the difference in auroc"] += [not low <= 0 <= high for low, high in intervals]
        for model in (reference, *others):
            overall = {metric: model.interval(metric) for metric in WITH_INTERVALS[model.task]}
            for name, intervals in ({"overall": overall} | model.class_intervals()).items():
                for metric, (low, high) in ((key, bounds) for key, bounds in intervals.items() if bounds):
                    wrong[f"interval of {name} {metric}"].append(not low <= truth[name][metric] <= high)
    return {claim: float(np.mean(outcomes)) for claim, outcomes in wrong.items()}


if __name__ == "__main__":
    sizes, studies = (10, 20, 50), int(sys.argv[1]) if sys.argv[1:] else 1000
    for simulate in (classification, detection):
        columns = [false_claims(simulate, patients, studies) for patients in sizes]
        print(f"{simulate.__name__:<40}", *(f"{patients:>6}" for patients in sizes), "patients")
        for claim in columns[0]:
            print(f"{claim:<40}", *(f"{column[claim]:>6.1%}" for column in columns), flush=True)
