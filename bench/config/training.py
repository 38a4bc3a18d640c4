"""Training settings. Each layer wins over those before it:

train.yaml, the model, the dataset's recipe, an experiment or a paper, a cascade stage's own keys, and what was typed.
"""

import re
from collections.abc import Sequence

from hydra.core.config_store import ConfigStore

from bench.config.invocation import Config, Invocation, compose
from bench.core.errors import UserError
from bench.core.files import digest_of, typed
from bench.training.settings import CascadeModel, CascadeSettings, ModelSettings, TrainSettings

_FOR_THE_DETECTOR = {
    "image_size",
    "batch_size",
    "augment",
    "recipe",
    "normalise_stain",
    "metric",
    "train_also",
    "dataset@train_also",
}
_OF_PREPROCESSING = {
    "image_size",
    "cell_size",
    "frame_cell",
    "centre_crop",
    "correct_lamp",
    "normalise_stain",
    "tiles.overlap",
}


def training_settings(invocation: Invocation) -> ModelSettings:
    configs = training_configs(invocation)
    if "" in configs:
        return typed(configs[""], TrainSettings)
    model = typed(invocation.composed.config["model"], CascadeModel)
    return CascadeSettings(invocation.out, model, *(typed(config, TrainSettings) for config in configs.values()))


def training_configs(invocation: Invocation) -> dict[str, Config]:
    """What runs: the config of each stage by its folder, which for a plain model is `out` itself."""
    config, recipe = invocation.composed.config, recipe_choice(invocation)
    if "detector" not in config.get("model", {}):
        final = invocation.with_overrides([*recipe, *invocation.overrides]) if recipe else invocation
        return {"": _finished(final) | {"out": invocation.out}}
    model = typed(config["model"], CascadeModel)
    for_both = [override for override in invocation.overrides if _top_key(override) != "model"]
    not_shared = _FOR_THE_DETECTOR | {"pretrained"} if isinstance(config["pretrained"], str) else _FOR_THE_DETECTOR
    shared = [override for override in for_both if _top_key(override) not in not_shared]
    stages = {
        "detector": _stage(invocation, model.detector, model.first, [*recipe, *for_both]),
        "classifier": _stage(invocation, model.classifier, model.second, shared),
    }
    stages["classifier"].pop("train_also", None)  # it learns from the detector's proposals on those images
    return {name: stage | {"out": f"{invocation.out}/{name}"} for name, stage in stages.items()}


def recipe_choice(invocation: Invocation) -> list[str]:
    """The override that chooses the dataset's recipe. An experiment or a paper is a whole recipe in its place."""
    config, choices = invocation.composed
    recipe = config["dataset"].get("recipe")
    if "epochs" in config["dataset"]:
        raise UserError("A dataset has no `epochs`. Give it `recipe: {trainer: {max_epochs: …}}` in its place.")
    is_replaced = choices.get("experiment") or choices.get("paper") or "recipe" in map(_top_key, invocation.overrides)
    if not recipe or is_replaced or config["dataset"].get("crops"):
        return []
    return [f"recipe={_as_config('recipe', recipe) if isinstance(recipe, dict) else recipe}"]


def _stage(invocation: Invocation, model: str, keys: Config, overrides: Sequence[str]) -> Config:
    layers = [f"model={model}", f"+cascade_stage={_as_config('cascade_stage', keys)}"]
    config = _finished(invocation.with_overrides([*layers, *overrides]))
    if "family" not in config["model"]:
        raise UserError(f"A cascade's stage cannot be {model}. Choose a detector and a classifier.")
    # An experiment or a paper may have set the cascade's own keys.
    models_keys = compose("train", [f"model={model}"], invocation.config_dir).config["model"]
    of_the_cascade = set(CascadeModel.__struct_fields__) - set(models_keys)
    return config | {"model": {key: value for key, value in config["model"].items() if key not in of_the_cascade}}


def _as_config(group: str, keys: Config) -> str:
    """Makes keys that were written in place a choice of this group, so that Hydra layers them like any other."""
    node, name = dict(keys), f"inline_{digest_of(keys)}"
    if isinstance(node.get("augment"), str):
        node["defaults"] = ["_self_", {"override /augment": node.pop("augment")}]
    ConfigStore.instance().store(name, node, group, package="_global_")
    return name


def _top_key(override: str) -> str:
    return re.split("[.=]", override.lstrip("+~"))[0]


def _finished(invocation: Invocation) -> Config:
    """With no `paper`, and with nothing under `trainer.gentle` that would replace what was typed."""
    config = {key: value for key, value in invocation.composed.config.items() if key != "paper"}
    if not isinstance(gentle := config["trainer"].get("gentle"), dict):
        return config
    keys = {override.lstrip("+").partition("=")[0] for override in invocation.overrides}
    keys |= {"trainer.keeps_preprocessing"} if keys & _OF_PREPROCESSING else set()
    untyped = {key: value for key, value in gentle.items() if f"trainer.{key}" not in keys}
    return config | {"trainer": config["trainer"] | {"gentle": untyped}}
