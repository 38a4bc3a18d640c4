"""Every command enters through `hydra.main`, so that sweeps and launchers work."""

import argparse
import os
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import hydra
import yaml
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from bench.cli.sweep import Outcome, Row, Sweep
from bench.config import paths
from bench.config.invocation import Composed, Invocation
from bench.config.messages import FORESEEN, explain, explained
from bench.config.overrides import config_dir_in, for_hydra
from bench.core.errors import UserError, first_line

Job = Callable[[Invocation], Row | None]  # what it returns is its row in a sweep's table


def launch(command: str, arguments: list[str], job: Job) -> None:
    """`--cfg` shows what a training would run: with the dataset's recipe, and each stage of a cascade."""
    shows_config = {"--cfg", "-c"} & {argument.partition("=")[0] for argument in arguments}
    if command not in ("train", "reproduce") or not shows_config:
        return _launch(command, arguments, job)
    from bench.config.training import recipe_choice, training_configs

    overrides = [argument for argument in for_hydra(arguments) if "=" in argument and not argument.startswith("-")]
    invocation = Invocation(command, overrides, config_dir_in(arguments))
    with explained(command, overrides, invocation.config_dir):
        recipe, configs = recipe_choice(invocation), training_configs(invocation)
    _launch(command, [*recipe, *arguments], job)
    if len(configs) > 1:
        print(yaml.safe_dump({"stages": configs}, sort_keys=False, allow_unicode=True))


def _launch(command: str, arguments: list[str], job: Job) -> None:
    """Calls `job` once, or once for each job of a sweep."""
    sweep, config_dir = Sweep(command), config_dir_in(arguments)
    failures: list[str] = []
    is_search = "hydra/sweeper=optuna" in arguments

    @hydra.main(config_path=str(paths.CONF), config_name=command, version_base="1.3")
    def enter(composed: DictConfig) -> Outcome:
        state = HydraConfig.get()
        overrides: Any = OmegaConf.to_container(state.overrides.task)
        is_sweeping, outcome = state.mode == RunMode.MULTIRUN, Outcome(overrides)
        reported = (Exception,) if is_sweeping else FORESEEN  # one job's crash must not end a sweep
        try:
            config: Any = OmegaConf.to_container(composed, resolve=True, throw_on_missing=True)
            invocation = Invocation(command, overrides, config_dir, Composed(config, dict(state.runtime.choices)))
            if is_sweeping and not is_search and "out" in config:
                outcome.out = str(Path(config["out"] or sweep.out, str(state.job.num)))
            outcome.results = job(replace(invocation, forced_out=outcome.out)) or {}
        except reported as error:
            # Raised from here, it would get a message of Hydra's before it, and hide the other jobs' outcomes.
            outcome.error = explain(error, command, overrides, config_dir)
            if not is_search:  # which goes on without that trial
                failures.append(outcome.error)
        if is_sweeping and not is_search:
            sweep.record(state.job.num, outcome)
        return outcome

    is_sweep = bool({"-m", "--multirun"} & set(arguments))
    hydra_arguments = for_hydra([f"hydra.sweep.dir={sweep.folder.as_posix()}", *arguments] if is_sweep else arguments)
    with explained(command, hydra_arguments, config_dir):
        _run(enter, hydra_arguments, sweep)
        failures = sweep.finish() or failures
    if failures:
        raise UserError("\n".join(failures))


def _spell_out_help(parser: argparse.ArgumentParser, action: argparse.Action) -> None:
    """Hydra 1.3 gives one option a help text that is no string, which Python 3.14 refuses. Hydra 1.4 mends that."""
    action.help = action.help and str(action.help)


def _run(enter: Callable[[], object], arguments: list[str], sweep: Sweep) -> None:
    os.environ["HYDRA_FULL_ERROR"] = "1"  # so that Hydra passes errors on, in place of printing their traceback
    argparse.ArgumentParser._check_help = _spell_out_help  # type: ignore[attr-defined]
    typed, sys.argv = sys.argv, ["cellbench", *arguments]
    try:
        enter()
    except RuntimeError as error:
        if not type(error).__module__.startswith("submitit"):
            raise
        raise UserError(
            f"A job was lost or could not be submitted: {first_line(error)} Any others go on. The logs are in "
            f"{sweep.folder}; the same command with the same out= takes up what is left."
        ) from error
    finally:
        sys.argv = typed
