"""The leukocyte paper's procedure: its SVM ensemble against two baselines on a 70/30 split, and adaptive offloading."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from matplotlib.figure import Figure

from bench.clinical.counter import CellCounter
from bench.core.errors import UserError, say
from bench.core.parallel import evenly
from bench.core.roles import Roles
from bench.data.loading import read_dataset, split_dataset
from bench.inference.loading import Loader
from bench.report import plots
from bench.report.document import Document, Table
from bench.report.scores_page import method_lines
from bench.report.wording import number, score_cell
from bench.reproduce.papers import Paper, Reproduction
from bench.runs.folder import RunFolder
from bench.scoring.metrics import SplitScores
from bench.serve.automaton import Power
from bench.serve.simulation import Offloading, Phase, benchmark
from bench.training.settings import ModelSettings, TrainSettings
from bench.workflows.train import train

_CLASS_METRICS = ("sensitivity", "specificity", "precision")
_POLICIES = {
    "adaptive": "Adaptive",
    "hindsight": "Best in hindsight",
    "local": "Always local",
    "features": "Always features",
    "remote": "Always remote",
}
_STYLES: dict[str, Any] = {
    "adaptive": {"color": "black", "linewidth": 2},
    "hindsight": {"color": "grey", "linestyle": ":"},
}


def reproduce(paper: Paper, settings: ModelSettings, command: str) -> Reproduction:
    if not isinstance(settings, TrainSettings):
        raise UserError(f"paper={paper.name} needs a classifier, such as model=svm.")
    whole = read_dataset(settings)
    out = Path(settings.out).expanduser()
    name = settings.model["name"]
    unsplit = whole.with_samples(replace(sample, split=None) for sample in whole.samples)
    dataset = split_dataset(unsplit, settings.dataset)
    models = {name: settings.model}
    for baseline in paper.options["baselines"]:
        models.setdefault(baseline["name"], baseline)
    metrics = {
        key: train(msgspec.structs.replace(settings.as_child(out / key), model=model), dataset, command)
        for key, model in models.items()
    }
    tests = {key: result.tested for key, result in metrics.items()}

    say("Offloading, against a server on this machine")
    phases, per_phase = msgspec.convert(paper.options["phases"], list[Phase]), paper.options["images_per_phase"]
    images = [sample.image.path.read_bytes() for sample in evenly(dataset.split("test"), per_phase)]
    run = RunFolder(out / name)
    counter = CellCounter(Loader(True, "auto").load(run), [run], Roles(dataset.classes), qc=False, threads=1)
    offloading = benchmark(counter, images, phases, per_phase, Power())
    document = Document(
        paper.title,
        lines=[
            f"{len(dataset.split('test')):,} of {len(dataset.samples):,} images of {dataset.name} are the test set.",
            *method_lines(metrics[name]),
        ],
        notes=[*paper.options["notes"], *dataset.notes],
        tables=[*_score_tables(tests, paper, dataset.classes), _offloading_table(offloading)],
        figures={"Confusion matrix": plots.confusion(tests[name].confusion), **_offloading_figures(offloading)},
    )
    results = {"dataset": dataset.name, "ours": {key: test.as_stored() for key, test in tests.items()}}
    return Reproduction(document, results | {"reported": paper.reported, "offloading": offloading})


def _score_tables(tests: dict[str, SplitScores], paper: Paper, classes: tuple[str, ...]) -> list[Table]:
    rows = [
        [key, str(paper.reported.get(key, "lower")), number(test["one_vs_rest_accuracy"]), score_cell(test, "accuracy")]
        for key, test in tests.items()
    ]
    tables = [
        Table("Accuracy", ["", "Paper's average accuracy", "Ours: mean of one against the rest", "Ours: plain"], rows)
    ]
    for metric in _CLASS_METRICS:
        rows = [
            [name, *(number(test.breakdowns["class"][name][metric]) for test in tests.values())] for name in classes
        ]
        tables.append(Table(f"{metric.capitalize()} by class", ["", *tests], rows))
    return tables


def _offloading_table(results: Offloading) -> Table:
    rows = []
    for key, policy in _POLICIES.items():
        if key in results.costs:
            columns = results.seconds, results.modelled_joules
            spent = [f"{column[key]:.1f}" if key in column else "–" for column in columns]
            rows.append([policy, f"{sum(results.costs[key]):.1f}", f"{results.against_hindsight[key]:.2f}×", *spent])
    same = "all routes gave the same answers" if results.same_answers else "THE ROUTES' ANSWERS DIFFERED"
    header = ["", "Cost", "Against hindsight", "Seconds", "Modelled joules"]
    return Table(f"Offloading {len(results.routes):,} images; {same}", header, rows)


@plots.styled
def _offloading_figures(results: Offloading) -> dict[str, Figure]:
    costs, by_cost = plots.new_axes(
        title="Cost per image, by phase", ylabel="Seconds, with energy priced in", yscale="log"
    )
    routes, by_route = plots.new_axes(title="The route that the automaton took")
    names, length = list(dict.fromkeys(results.routes)), len(results.routes) // len(results.phases)
    edges = np.arange(len(results.phases) + 1) * length
    for key, policy in _POLICIES.items():
        if key in results.costs:
            means = np.reshape(results.costs[key], (-1, length)).mean(axis=1)
            by_cost.stairs(means, edges, baseline=None, label=policy, **_STYLES.get(key, {}))
    by_cost.yaxis.set_major_formatter(lambda value, _: f"{value:g}")
    by_cost.yaxis.set_minor_formatter(lambda *_: "")
    costs.legend(loc="outside lower center", ncols=3, fontsize=7)
    by_route.plot([names.index(route) for route in results.routes], "|")
    by_route.set_yticks(range(len(names)), names)
    for axes in (by_cost, by_route):
        axes.set_xticks(edges[:-1] + length / 2, results.phases, rotation=30, ha="right", fontsize=7)
    return {"Offloading cost by phase": costs, "Routes taken": routes}
