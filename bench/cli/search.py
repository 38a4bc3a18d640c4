"""`search`: train many times over ranges of keys, choose on validation, and show the winner's test scores alone."""

import re

from bench.cli.sweep import Row
from bench.config.invocation import Invocation

_SWEEPER = "hydra/sweeper=optuna"
_RANGE = re.compile(r"(tag|interval|range|choice)\(|[\w.-]+,")
_SHORT_KEYS = {"trials": "hydra.sweeper.n_trials", "parallel": "hydra.sweeper.n_jobs"}


def is_search(arguments: list[str]) -> bool:
    """A training with an interval among its values is one."""
    return _SWEEPER in arguments or any(re.match(r"[^=]+=[\w(, ]*\binterval\(", argument) for argument in arguments)


def as_sweep(arguments: list[str]) -> list[str]:
    """Hydra shows no sweep's config, so `--cfg` gets the keys that all trials share."""
    pairs = [argument.partition("=") for argument in arguments if argument not in (_SWEEPER, "-m", "--multirun")]
    if {"--cfg", "-c"} & {key for key, _, _ in pairs}:
        return [key + equals + value for key, equals, value in pairs if not (key in _SHORT_KEYS or _RANGE.match(value))]
    return ["-m", _SWEEPER, *(_SHORT_KEYS.get(key, key) + equals + value for key, equals, value in pairs)]


def job(invocation: Invocation) -> Row:
    from bench.api import jobs  # every command asks this module whether it is a search
    from bench.cli.showing import ranked_by, validation_row

    result = jobs.train(invocation)
    return validation_row(result, ranked_by(result, invocation))
