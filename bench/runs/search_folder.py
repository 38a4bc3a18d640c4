"""A search's folder. Only the winner's run is kept, so that no other's test scores can tempt anyone."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import ClassVar

import msgspec

from bench.core.errors import UserError
from bench.core.files import csv_rows, read_stored, write_json
from bench.runs.folder import SEARCH_FILE, WINNER, RunFolder
from bench.runs.job import locked


class Trial(msgspec.Struct):
    number: int
    values: dict[str, str | int | float]
    metric: str | None = None
    score: float | None = None  # on validation
    error: str | None = None

    @property
    def overrides(self) -> list[str]:
        return [f"{key}={value}" for key, value in self.values.items()]


class _SearchFile(msgspec.Struct):
    FORMAT: ClassVar[int] = 1
    format: int
    keys: list[str]
    trials: list[Trial]


def trials_won_by(run: RunFolder) -> list[Trial]:
    """None, unless it is the winner of a search."""
    file = run.path.parent / SEARCH_FILE
    is_winner = run.path.name == WINNER and file.exists()
    return read_stored(file, _SearchFile, "a cellbench search").trials if is_winner else []


class SearchFolder:
    def __init__(self, path: Path) -> None:
        self.path, self._file = path, path / SEARCH_FILE
        self.trials: list[Trial] = []

    @contextmanager
    def claim(self, keys: list[str]) -> Iterator[None]:
        if not self._file.exists() and (self.path.is_file() or any(self.path.glob("[!.]*"))):
            raise UserError(f"out={self.path} holds other files. Choose a new or empty folder.")
        with locked(self.path):
            self._keys = keys
            if self._file.exists():
                stored = read_stored(self._file, _SearchFile, "a cellbench search")
                if stored.keys == keys:
                    self.trials = stored.trials
                elif any(trial.score is not None for trial in stored.trials):
                    changed = " ".join(sorted(set(keys) ^ set(stored.keys)))
                    raise UserError(f"out={self.path} holds a search with other keys ({changed}). Choose another.")
                else:
                    shutil.rmtree(self.path / ".trials", ignore_errors=True)
            yield

    @property
    def leader(self) -> Trial | None:
        """Of equals, the earliest."""
        scored = [trial for trial in self.trials if trial.score is not None]
        return max(scored, key=lambda trial: trial.score or 0, default=None)

    def of_trial(self, trial: Trial) -> Path:
        return self.path / ".trials" / str(trial.number)

    def add(self, values: dict[str, str | int | float]) -> Trial:
        self.trials.append(Trial(len(self.trials), values))
        self._save()
        return self.trials[-1]

    def settle(self) -> None:
        """Stores the scores, and then drops the runs that have lost."""
        self._save()
        for trial in self.trials:
            if trial.score is not None and trial is not self.leader:
                shutil.rmtree(self.of_trial(trial), ignore_errors=True)

    def crown(self) -> RunFolder:
        """The winner of a shorter search, which may be in use, is kept beside the new one."""
        assert self.leader
        best, leading = self.path / WINNER, self.of_trial(self.leader)
        if leading.exists():
            if best.exists():
                best.rename(self.path / f"earlier-{WINNER}-{len(list(self.path.glob('earlier-*'))) + 1}")
            leading.rename(best)
        return RunFolder.of_finished(best)

    def _save(self) -> None:
        write_json(self._file, _SearchFile(_SearchFile.FORMAT, self._keys, self.trials))
        with csv_rows(self.path / "trials.csv", ["trial", *self.trials[0].values, "metric", "val", "error"]) as add:
            for trial in self.trials:
                add([trial.number + 1, *trial.values.values(), trial.metric, trial.score, trial.error])
