"""The main job: train, test and report."""

import yaml

from bench.api import jobs
from bench.cli.launch import Job, launch
from bench.cli.showing import show_run
from bench.config.invocation import Invocation
from bench.config.messages import explained
from bench.config.overrides import config_dir_in, for_hydra


def main(arguments: list[str]) -> None:
    launch_training("train", arguments, lambda invocation: show_run(jobs.train(invocation)))


def launch_training(command: str, arguments: list[str], job: Job) -> None:
    """`--cfg` shows what would run: with the dataset's recipe, and each stage of a cascade."""
    if not {"--cfg", "-c"} & {argument.partition("=")[0] for argument in arguments}:
        return launch(command, arguments, job)
    from bench.config.training import recipe_choice, training_configs

    overrides = [argument for argument in for_hydra(arguments) if "=" in argument and not argument.startswith("-")]
    invocation = Invocation(command, overrides, config_dir_in(arguments))
    with explained(command, overrides, invocation.config_dir):
        recipe, configs = recipe_choice(invocation), training_configs(invocation)
    launch(command, [*recipe, *arguments], job)
    if len(configs) > 1:
        print(yaml.safe_dump({"stages": configs}, sort_keys=False, allow_unicode=True))
