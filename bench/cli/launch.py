"""Every command enters through `hydra.main`, and gets typed settings."""

import difflib
import os
import re
import sys
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

import hydra
import msgspec
import yaml
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from bench.cli.overrides import command_line, for_hydra
from bench.cli.paths import CONF
from bench.core.errors import UserError

T = TypeVar("T")
Config = dict[str, Any]


def launch(command: str, arguments: list[str], job: Callable[[Config, str], None]) -> None:
    """Calls `job` with each composed config and the command line that repeats it."""

    @hydra.main(config_path=str(CONF), config_name=command, version_base="1.3")
    def enter(composed: DictConfig) -> None:
        state = HydraConfig.get()
        overrides: Any = OmegaConf.to_container(state.overrides.task)
        sweeping = state.mode == RunMode.MULTIRUN
        try:
            config: Any = OmegaConf.to_container(composed, resolve=True, throw_on_missing=True)
            if config.get("out") and sweeping:
                config["out"] = str(Path(config["out"]) / str(state.job.num))
            elif "out" in config and not config["out"]:
                config["out"] = _fresh_out(command, config)
            job(config, command_line(command, overrides))
        except (UserError, OSError, OmegaConfBaseException) as error:
            # Raised from here, it would get a message of Hydra's before it.
            failures.append(f"{' '.join(overrides)}: " * sweeping + _explained(error, command))

    failures: list[str] = []
    os.environ["HYDRA_FULL_ERROR"] = "1"  # so that Hydra passes errors on, in place of printing their traceback
    typed, sys.argv = sys.argv, ["cellbench", *for_hydra(arguments)]
    try:
        enter()
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        raise UserError(_explained(error, command)) from error
    finally:
        sys.argv = typed
    if failures:
        raise UserError("\n".join(failures))


def settings_of(config: Config, kind: type[T]) -> T:
    try:
        return msgspec.convert(config, kind)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$.")
        raise UserError(f"{place.rstrip('`') or 'The settings'}: {problem}. --cfg job shows the settings.") from error


def _fresh_out(command: str, config: Config) -> str:
    names = [
        each["name"] for key in ("dataset", "model") if isinstance(each := config.get(key), dict) and "name" in each
    ]
    stamp = f"{datetime.now():%Y%m%d-%H%M%S}-{os.urandom(2).hex()}"
    return str(Path("runs", "-".join([*([] if command == "train" else [command]), *map(str, names), stamp])))


def _explained(error: Exception, command: str) -> str:
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, OSError) and not isinstance(error, HydraException):
        place = f"{error.filename}: " if error.filename else ""
        return f"{place}{error.strerror or error}. Check the path, its permissions and the free space."
    first_line = str(error).strip().splitlines()[0]
    if isinstance(error, MissingMandatoryValue):
        return f"`{command}` needs {error.full_key}=…"
    if isinstance(error, MissingConfigException) and error.options:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        return f"There is no {group}={name}. Choose from: {', '.join(o for o in error.options if o[0] != '_')}."
    if isinstance(error, OverrideParseException):
        return f"{error.override} cannot be read. Quote its value, as in \"key='a, b'\"; or, for a sweep, add -m."
    if unknown := re.match(r"Could not override '(.+?)'", first_line):
        known = re.findall(r"^[ -]*(\w+):", "".join(file.read_text("utf-8") for file in CONF.rglob("*.yaml")), re.M)
        *parents, last = unknown[1].split(".")
        close = [".".join([*parents, name]) for name in difflib.get_close_matches(last, known, 1) if name != last]
        return (
            f"`{command}` has no key {unknown[1]}.{f' Did you mean {close[0]}?' if close else ''} --cfg job lists them."
        )
    if first_line.startswith("Ambiguous value"):
        return f"{first_line}: for a sweep, add -m; for a list, use [a,b]."
    if required := re.match(r"You must specify '(\w+)'", first_line):
        return f"`{command}` needs {required[1]}=…"
    return " ".join(str(error).split()) if isinstance(error, yaml.YAMLError) else first_line
