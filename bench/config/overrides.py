"""Command-line values as people type them. Hydra's own grammar refuses a path with an accent, bracket or comma."""

import re
from itertools import zip_longest
from pathlib import Path

from hydra.core.override_parser.types import Quote, QuotedString

from bench.config.parts import as_joined
from bench.config.paths import CONF
from bench.core.errors import UserError

_PATHS = {
    "out", "data_root", "run", "predictions", "val_predictions", "truth", "val_truth", "pretrained", "boards", "board",
    "site", "runs", "against.path", "dataset.path", "dataset.metadata", "dataset.split_file", "model.config",
    "source", "references", "classifier", "tumour", "region", "detector", "dataset.images", "train_also.path",
    "dataset.sources", "originals", "model.checkpoint",
}  # fmt: skip
_TEXTS = {"name", "title", "command", "licence", "pretraining", "hardware", "dataset.pattern", "dataset.domain"}
_TEXTS |= {"server", "token", "host", "tumour_class", "plasma_class", "leukocyte_class", "region_class"}
FURTHER_DATASETS = ("against", "train_also")
_LISTS = {"runs", "run", "dataset.classes", "references"}
_FLAGS_WITH_VALUE = {"--cfg", "-c", "--config-dir", "-cd", "--package", "-p", "--info", "-i"}


def for_hydra(arguments: list[str]) -> list[str]:
    """Flags first, as argparse needs them, then the overrides with their text quoted."""
    flags: list[str] = []
    overrides = []
    sweeping = bool({"-m", "--multirun"} & set(arguments))
    for argument in arguments:
        if argument.startswith("-") or (flags and flags[-1] in _FLAGS_WITH_VALUE and "=" not in argument):
            flags.append(argument)
        elif argument.partition("=")[0] in FURTHER_DATASETS:  # Hydra's own spelling is not one that users would guess
            overrides.append(f"dataset@{argument}")
        elif re.fullmatch(r"\+*\w+\.columns=\{.*\}", argument):
            overrides += _column_overrides(argument)
        elif argument.startswith("dataset=") and is_path(path := argument.partition("=")[2], config_dir_in(arguments)):
            overrides += ["dataset=auto", f"dataset.path={_quoted(path)}", f"dataset.name={_quoted(Path(path).stem)}"]
        elif "=" in argument or argument.startswith("~"):
            overrides += as_joined(_quoted_override(argument, sweeping))
        else:
            raise UserError(f"{argument!r} is not a key=value. If it belongs to a path with spaces, quote that path.")
    return [*overrides, *flags]


def is_path(dataset: str, config_dir: str | None) -> bool:
    """Whether a value of `dataset=` is the user's own file or folder, and not the name of a config."""
    configs = [Path(folder).expanduser() / "dataset" / f"{dataset}.yaml" for folder in (CONF, config_dir) if folder]
    looks_like_one = "/" in dataset and not dataset.startswith(("[", "{"))  # a missing one is then named as that
    return (looks_like_one or _exists(dataset)) and not any(config.exists() for config in configs)


def _column_overrides(argument: str) -> list[str]:
    """A heading may hold spaces or brackets, and a template holds braces."""
    key, _, value = argument.lstrip("+").partition("=")
    pairs = re.findall(r"""\s*(\w+)\s*:\s*('[^']*'|"[^"]*"|(?:\{[^{}]*\}|[^,])*?)\s*(?:,|$)""", value[1:-1])
    return [f"++{key}.{column}={_quoted(heading)}" for column, heading in pairs]


def _quoted_override(argument: str, sweeping: bool) -> str:
    written, _, value = argument.partition("=")
    key = written.lstrip("+")
    lists_texts = key in _LISTS or (key == "dataset" and "{" not in value)
    if lists_texts and value.startswith("[") and value.endswith("]") and not _exists(value):
        items = re.findall(r"""\s*('[^']*'|"[^"]*"|[^,]+?)\s*(?:,|$)""", value[1:-1])
        return f"{written}=[{','.join(map(_quoted, items))}]"
    if (key not in _PATHS | _TEXTS and ".columns." not in key) or value == "null":
        return argument
    values = value.split(",") if sweeping and key in _PATHS and not _exists(value) else [value]
    switches = ("true", "false") if key == "pretrained" else ()
    return f"{written}={','.join(text if text.lower() in switches else _quoted(text) for text in values)}"


def config_dir_in(arguments: list[str]) -> str | None:
    for argument, following in zip_longest(arguments, arguments[1:]):
        flag, _, value = argument.partition("=")
        if flag in ("--config-dir", "-cd"):
            return value or following
    return None


def _exists(text: str) -> bool:
    return 0 < len(text) < 255 and Path(text).expanduser().exists()


def _quoted(text: str) -> str:
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":  # quoted for Hydra already
        text = text[1:-1]
    return quoted(text)


def quoted(text: str) -> str:
    """Text that Hydra takes as it is, with no interpolation."""
    return QuotedString(re.sub(r"(\\*)\$\{", r"\1\1\\${", text), Quote.single).with_quotes()
