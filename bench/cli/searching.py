"""What the Optuna sweeper does: it asks for settings, launches them through Hydra, and tells Optuna their scores."""

from pathlib import Path
from typing import Any

import optuna
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import ChoiceSweep, IntervalSweep, Override, RangeSweep
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from scipy.stats import qmc

from bench.cli.showing import show_report
from bench.config.invocation import fresh_out
from bench.config.overrides import quoted
from bench.core.errors import UserError, say
from bench.core.files import write_text
from bench.report.search_page import search_document
from bench.report.wording import label_in_text
from bench.runs.search_folder import SearchFolder, Trial

Space = dict[str, BaseDistribution]

_USUAL_RANGE = "trainer.lr=tag(log,interval(0.0001,0.01))"
_NOT_OF_THE_RECIPE = ("out", "data_root", "download", "logger", "trainer.workers", "trainer.accelerator")
_SPREAD_TRIALS = 5  # before the scores guide it
_HOPELESS = 3  # failures with no success


def search(sweeper: Any, arguments: list[str], trials: Any, parallel: Any, seed: int) -> None:
    if not (isinstance(trials, int) and isinstance(parallel, int) and min(trials, parallel) > 0):
        raise UserError("trials and parallel must be whole numbers from 1 up.")
    parser = OverridesParser.create(config_loader=sweeper.hydra_context.config_loader)
    overrides = parser.parse_overrides(arguments)
    if not any(override.is_sweep_override() for override in overrides):
        say(f"No key has a range, so it searches {_USUAL_RANGE}.")
        overrides += parser.parse_overrides([_USUAL_RANGE])
    space = {override.get_key_element(): _range_of(override) for override in overrides if override.is_sweep_override()}
    fixed = [str(override.input_line) for override in overrides if override.get_key_element() not in (*space, "out")]
    identity = [str(override.input_line) for override in overrides if override.key_or_group not in _NOT_OF_THE_RECIPE]
    folder = SearchFolder(Path(sweeper.config.get("out") or fresh_out(["search"])).expanduser())
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    say(f"Searching in out={folder.path}; the same command with that out goes on, or adds trials.")
    with folder.claim(sorted(identity)):
        unfinished = [trial for trial in folder.trials if trial.score is None]
        while unfinished or len(folder.trials) < trials:
            batch = unfinished[:parallel] or _ask(folder, space, min(parallel, trials - len(folder.trials)), seed)
            unfinished = unfinished[parallel:]
            _run(sweeper, folder, batch, fixed)
            if not folder.leader and len(folder.trials) - len(unfinished) >= min(_HOPELESS, trials):
                raise UserError(f"No trial could be trained. {batch[-1].error}")
        document = search_document(folder.trials, folder.leader, folder.crown())
        write_text(folder.path / "methods.txt", document.facts["Methods"] + "\n")
        write_text(folder.path / "report.html", document.html())
    show_report(document, folder.path)


def _range_of(override: Override) -> BaseDistribution:
    values, key = override.value(), override.get_key_element()
    try:
        if isinstance(values, IntervalSweep):
            kind: Any = IntDistribution if isinstance(values.start, int) else FloatDistribution
            return kind(values.start, values.end, log="log" in values.tags)
        assert isinstance(values, ChoiceSweep | RangeSweep)
        return CategoricalDistribution(list(override.sweep_string_iterator()))
    except (ValueError, AssertionError) as error:
        raise UserError(
            f"{key}: this range cannot be searched. Give a,b,c, or interval(low,high) with low < high; "
            "a range with tag(log,…) must lie above 0."
        ) from error


def _ask(folder: SearchFolder, space: Space, count: int, seed: int) -> list[Trial]:
    """From a study that is built afresh, so that a resumed search asks for what an unbroken one would."""
    sampler = optuna.samplers.TPESampler(n_startup_trials=1, seed=seed + len(folder.trials))
    study = optuna.create_study(direction="maximize", sampler=sampler)
    worst = min((trial.score for trial in folder.trials if trial.score is not None), default=0)
    for trial in folder.trials:
        score = worst if trial.score is None else trial.score
        study.add_trial(optuna.trial.create_trial(params=trial.values, distributions=space, value=score))
    # Five random points often lie close together; Halton's cover the ranges.
    points = qmc.Halton(len(space), seed=seed).random(len(folder.trials) + count)
    for point in points[len(folder.trials) :]:
        if len(folder.trials) < _SPREAD_TRIALS or not folder.leader:
            study.enqueue_trial({key: _value_at(share, space[key]) for key, share in zip(space, point, strict=True)})
        folder.add({key: _short(value, space[key]) for key, value in study.ask(space).params.items()})
    return folder.trials[-count:]


def _value_at(share: float, within: Any) -> Any:
    if isinstance(within, CategoricalDistribution):
        return within.choices[int(share * len(within.choices))]
    low, high = within.low, within.high
    value = float(low * (high / low) ** share if within.log else low + share * (high - low))
    return round(value) if isinstance(within, IntDistribution) else value


def _short(value: Any, within: Any) -> Any:
    return min(max(float(f"{value:.3g}"), within.low), within.high) if isinstance(value, float) else value


def _run(sweeper: Any, folder: SearchFolder, batch: list[Trial], fixed: list[str]) -> None:
    """Settings that have been tried are not trained again."""
    new = []
    for trial in batch:
        twin = next(other for other in folder.trials if other.values == trial.values)
        if twin is trial:
            new.append(trial)
    jobs = [[*fixed, *trial.overrides, f"out={quoted(str(folder.of_trial(trial)))}"] for trial in new]
    if jobs:
        sweeper.validate_batch_is_legal(jobs)
        for trial, job in zip(new, sweeper.launcher.launch(jobs, initial_job_idx=new[0].number), strict=True):
            outcome = job.return_value
            trial.error = outcome.error
            for column, score in outcome.results.items():
                trial.metric, trial.score = column.removeprefix("val "), score
    for trial in batch:
        twin = next(other for other in folder.trials if other.values == trial.values)
        trial.metric, trial.score, trial.error = twin.metric, twin.score, twin.error
        said = trial.error or f"validation {label_in_text(trial.metric or '')} {trial.score or 0:.3f}"
        say(f"Trial {trial.number + 1}: {' '.join(trial.overrides)}: {said}")
    folder.settle()
