"""Python's keyword arguments as Hydra's overrides, so that a call and its command are the same thing."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from bench.config import paths
from bench.config.invocation import Invocation
from bench.config.overrides import FURTHER_DATASETS, is_path, quoted
from bench.config.parts import as_joined
from bench.core.errors import UserError

_GROUPS = {"dataset", *FURTHER_DATASETS, "model", "augment", "logger"}
_MAPPINGS = {"class_map", "roles"}  # their keys are the user's classes, not ours
_OPEN_KEYS = ("model.first.", "model.second.", "augment.transforms.", "dataset.columns.")


def invocation_of(command: str, keys: Mapping[str, Any]) -> Invocation:
    keys = dict(keys)
    config_dir = os.fspath(keys.pop("config_dir")) if keys.get("config_dir") else None
    overrides: list[str] = []
    for key, value in keys.items():
        if key == "dataset" and isinstance(value, str | os.PathLike) and is_path(os.fspath(value), config_dir):
            value = {"format": "auto", "path": value, "name": Path(value).stem}
        if key in _GROUPS and isinstance(value, Mapping):
            choice, value = _choice_in(key, value, config_dir)
            overrides += _overrides(key, choice) if choice else []
        overrides += _overrides(key, value)
    return Invocation(command, [part for override in overrides for part in as_joined(override)], config_dir)


def _choice_in(group: str, keys: Mapping[str, Any], config_dir: str | None) -> tuple[str | None, dict[str, Any]]:
    """A group's `name`, or a dataset's `format`, chooses its YAML file, if there is one of that name."""
    folders = [
        Path(root, "dataset" if group in FURTHER_DATASETS else group) for root in (paths.CONF, config_dir) if root
    ]
    for key in ("format", "name"):
        if key in keys and any((folder / f"{keys[key]}.yaml").exists() for folder in folders):
            return keys[key], {other: value for other, value in keys.items() if other != key}
    if "path" in keys:
        raise UserError(f"Say which format {keys['path']} is in, as in {group}={{'format': 'yolo', 'path': …}}.")
    return None, dict(keys)


def _overrides(key: str, value: Any) -> Iterator[str]:
    if isinstance(value, Mapping) and key.rpartition(".")[2] not in _MAPPINGS:
        for inner, inner_value in value.items():
            yield from _overrides(f"{key}.{inner}", inner_value)
    else:
        written = f"dataset@{key}" if key in FURTHER_DATASETS else key
        yield f"{'++' if key.startswith(_OPEN_KEYS) else ''}{written}={_text(value)}"


def _text(value: Any) -> str:
    if hasattr(value, "tolist"):  # NumPy's numbers and arrays
        value = value.tolist()
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    if isinstance(value, int | float):
        return repr(value)
    if isinstance(value, Mapping):
        pairs = (re.sub(r"([\\()\[\]{}:=, ])", r"\\\1", str(key)) + f":{_text(item)}" for key, item in value.items())
        return f"{{{','.join(pairs)}}}"
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_text, value))}]"
    if not isinstance(value, str | os.PathLike):
        raise UserError(f"A {type(value).__name__} cannot be a setting. Give text, a path, a number, a list or a dict.")
    return quoted(os.fspath(value))
