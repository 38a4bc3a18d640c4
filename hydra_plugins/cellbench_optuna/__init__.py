"""`hydra/sweeper=optuna`. Hydra takes sweepers only from this namespace, and imports it at every start."""

from typing import Any

from hydra.core.plugins import Plugins
from hydra.plugins.sweeper import Sweeper


class OptunaSweeper(Sweeper):
    """Hydra's own plugin needs Optuna 2, and numbers its jobs afresh when it resumes."""

    def __init__(self, n_trials: int, n_jobs: int, seed: int, params: dict[str, str] | None) -> None:
        self.limits, self.seed, self.params = (n_trials, n_jobs), seed, params or {}

    def setup(self, *, hydra_context: Any, task_function: Any, config: Any) -> None:
        self.hydra_context, self.config = hydra_context, config
        self.launcher = Plugins.instance().instantiate_launcher(hydra_context, task_function, config)

    def sweep(self, arguments: list[str]) -> None:
        from bench.cli.searching import search

        search(self, [*(f"{key}={values}" for key, values in self.params.items()), *arguments], *self.limits, self.seed)
