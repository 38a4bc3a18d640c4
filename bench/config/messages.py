"""Hydra's and the system's errors, as one message that names the cause."""

import difflib
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import yaml
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from bench.config.invocation import compose
from bench.core.errors import UserError, first_line
from bench.core.names import flatten
from bench.runs.ready import choice_of_runs

FORESEEN = (UserError, OSError, MemoryError, HydraException, OmegaConfBaseException, yaml.YAMLError)
_GROUPS = ("dataset", "model", "augment", "recipe", "experiment", "logger", "paper")


@contextmanager
def explained(command: str, overrides: Sequence[str], config_dir: str | None) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except FORESEEN as error:
        raise UserError(explain(error, command, overrides, config_dir)) from error


def explain(error: Exception, command: str, overrides: Sequence[str], config_dir: str | None) -> str:
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, MemoryError):
        return "The memory ran out. Close other programs, or lower batch_size or image_size, and run it again."
    if isinstance(error, OSError) and not isinstance(error, HydraException):
        place = f"{error.filename}: " if error.filename else ""
        return f"{place}{error.strerror or error}. Check the path, its permissions and the free space."
    if isinstance(error, yaml.YAMLError):
        return " ".join(str(error).split())
    if unknown := re.match(r"Could not override '(.+?)'", first_line(error)):
        closest = _closest_key(unknown[1], _keys(command, overrides, config_dir))
        hint = f" Did you mean {closest}?" if closest else ""
        return f"`{command}` has no key {unknown[1]}.{hint} --cfg job lists them."
    return _explain_hydra(error, command)


def _explain_hydra(error: Exception, command: str) -> str:
    message = first_line(error)
    if isinstance(error, MissingMandatoryValue):
        offers_ready = error.full_key == "run" and command in ("predict", "serve", "offload")
        return f"`{command}` needs {error.full_key}=…" + (f" {choice_of_runs()}" if offers_ready else "")
    if isinstance(error, MissingConfigException) and error.options:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        choices = [option for option in error.options if not option.startswith(("_", "inline_"))]
        return f"There is no {group}={name}. Choose from: {', '.join(choices)}. For your own, add --config-dir."
    if isinstance(error, OverrideParseException):
        return f"{error.override} cannot be read. Quote its value, as in \"key='a, b'\"; or, for a sweep, add -m."
    if message.startswith("Ambiguous value"):
        return f"{message}: for a sweep, add -m; for a list, use [a,b]."
    if required := re.match(r"You must specify '(\w+)'", message):
        return f"`{command}` needs {required[1]}=…"
    return message


def _keys(command: str, overrides: Sequence[str], config_dir: str | None) -> list[str]:
    """Those that this command has with these choices."""
    chosen = [override for override in overrides if override.partition("=")[0] in _GROUPS and "," not in override]
    for attempt in (chosen, []):
        with suppress(*FORESEEN):
            config, choices = compose(command, attempt, config_dir, complete=False)
            return [*flatten(config), *(group for group in _GROUPS if group in choices)]
    return []


def _closest_key(wrong: str, keys: list[str]) -> str | None:
    parent, _, name = wrong.rpartition(".")
    siblings = {key.rpartition(".")[2]: key for key in keys if key.rpartition(".")[0] == parent}
    elsewhere = {key.rpartition(".")[2]: key for key in keys if key != wrong}
    for candidates, cutoff in ((siblings, 0.7), (elsewhere, 0.8)):
        for close in difflib.get_close_matches(name, candidates, 1, cutoff):
            if candidates[close] != wrong:
                return candidates[close]
    return None
