"""A command with its overrides, and the config that they compose to."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import hydra
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.global_hydra import GlobalHydra
from hydra.version import VersionBase
from omegaconf import OmegaConf

from bench.config import paths
from bench.config.overrides import is_path
from bench.config.parts import with_whole_parts
from bench.core.files import typed

Config = dict[str, Any]

_SCHEMA = SearchPathQuery(provider="schema")


class Composed(NamedTuple):
    config: Config
    choices: dict[str, str | None]  # by config group


@dataclass(frozen=True)
class Invocation:
    command: str
    overrides: Sequence[str]  # in Hydra's grammar
    config_dir: str | None = None  # the user's own YAML files
    known: Composed | None = None  # where Hydra has composed it already
    forced_out: str | None = None  # in a sweep

    @cached_property
    def composed(self) -> Composed:
        config, choices = self.known or compose(self.command, self.overrides, self.config_dir)
        joined = [key for key in ("dataset", "against", "train_also") if "parts" in (config.get(key) or {})]
        is_own = partial(is_path, config_dir=self.config_dir)
        return Composed(config | {key: with_whole_parts(config[key], self._dataset, is_own) for key in joined}, choices)

    def _dataset(self, name: str) -> Config:
        return compose("audit", [f"dataset={name}"], self.config_dir).config["dataset"]

    @cached_property
    def out(self) -> str:
        config = self.composed.config
        if chosen := self.forced_out or config.get("out"):
            return str(chosen)
        names = [str(config[key]["name"]) for key in ("dataset", "model") if "name" in (config.get(key) or {})]
        return fresh_out(names if self.command == "train" else [self.command, *names])

    @property
    def command_line(self) -> str:
        """A command that repeats it, as a user would type it."""
        words = ["python", "-m", "bench"] if self.command == "train" else ["python", "-m", "bench", self.command]
        if self.config_dir:
            words += ["--config-dir", self.config_dir]
        return shlex.join([*words, *(re.sub(r"^([^=]+=)'(.*)'$", r"\1\2", override) for override in self.overrides)])

    def settings[T](self, kind: type[T]) -> T:
        config = self.composed.config
        return typed(config | {"out": self.out} if "out" in config else config, kind)

    def with_overrides(self, overrides: Sequence[str]) -> Invocation:
        return replace(self, overrides=overrides, known=None, forced_out=self.out)


def compose(command: str, overrides: Sequence[str], config_dir: str | None = None, complete: bool = True) -> Composed:
    with _our_hydra(config_dir):
        composed = hydra.compose(command, list(overrides), return_hydra_config=True)
    OmegaConf.set_struct(composed, False)
    choices = dict(composed.pop("hydra").runtime.choices)
    config: Any = OmegaConf.to_container(composed, resolve=complete, throw_on_missing=complete)
    return Composed(config, choices)


def fresh_out(names: Sequence[str]) -> str:
    return str(Path("runs", "-".join([*names, f"{datetime.now():%Y%m%d-%H%M%S}", os.urandom(2).hex()])))


@contextmanager
def _our_hydra(config_dir: str | None) -> Iterator[None]:
    """Hydra keeps its state in singletons, which the calling program may be using."""
    state, version = GlobalHydra.instance(), VersionBase.instance()
    callers = state.hydra, version.version_base
    state.clear()
    try:
        with hydra.initialize_config_dir(str(paths.CONF), version_base="1.3"):
            if config_dir:
                search_path = GlobalHydra.instance().config_loader().get_search_path()
                search_path.prepend("command-line", f"file://{Path(config_dir).expanduser().absolute()}", _SCHEMA)
            yield
    finally:
        GlobalHydra.instance().hydra, version.version_base = callers
