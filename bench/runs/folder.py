"""A run's files. `metrics.json` is written last, so a run that has it is whole."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from bench.core.errors import UserError
from bench.core.files import decode_json, read_stored, read_text, write_json
from bench.core.model import ModelSpec
from bench.core.predictions import Predictions
from bench.runs.job import JobFolder
from bench.runs.ready import READY, run_path
from bench.runs.record import RunRecord
from bench.runs.specs import ensemble_spec, migrated
from bench.scoring.error_rates import ErrorRates
from bench.scoring.metrics import Metrics

if TYPE_CHECKING:
    from bench.data.copies import Seen


SEARCH_FILE, WINNER = "trials.json", "best"


class RunFolder(JobFolder):
    def __init__(self, path: Path | str) -> None:
        super().__init__(path)
        path = self.path
        self.metrics = path / "metrics.json"
        self.record = path / "run.json"
        self.spec = path / "model.json"
        self.weights = path / "model.safetensors"
        self.graph = path / "model.onnx"
        self.precision_trial = path / "precision.json"
        self.reference = path / "reference.json"
        self.errors = path / "errors.json"
        self.split = path / "split.json"
        self.history = path / "history.csv"
        self.report = path / "report.html"
        self.last_checkpoint = path / "checkpoints" / "last.ckpt"
        self.best_checkpoint = path / "checkpoints" / "best.safetensors"
        self._seen = path / "seen.json"

    @staticmethod
    def of_finished(path: Path | str) -> RunFolder:
        """A search's folder stands for its winner."""
        path = run_path(path)
        run = RunFolder(path / WINNER if (path / SEARCH_FILE).exists() else path)
        if not (run.finished and run.record.exists()):
            fix = "Run its command again to resume it." if run.holds_a_run else "Give the `out` of a run."
            raise UserError(f"{run.path}: is not a finished run. {fix}")
        return run

    @property
    def name(self) -> str:
        return f"zoo:{self.path.name}" if self.path.parent == READY else self.path.resolve().name

    @property
    def finished(self) -> bool:
        return self.metrics.exists()

    def folds(self, count: int) -> list[RunFolder]:
        return [RunFolder(self.path / f"fold-{number}") for number in range(1, count + 1)]

    def members(self) -> list[RunFolder]:
        """The runs that it is made of."""
        return [RunFolder(self.path / name) for name in self.read_spec().members]

    def networks(self) -> list[RunFolder]:
        """The runs that hold its weights: itself, or its members at any depth."""
        return [network for member in self.members() for network in member.networks()] or [self]

    def model_files(self) -> list[Path]:
        """What it takes to use it, less its members. In format 1, only the report shows the lamps."""
        model = [self.spec, self.weights, self.graph, self.precision_trial, self.reference, self.errors, self._seen]
        return [file for file in (*model, self.record, self.report, self.metrics) if file.exists()]

    @property
    def holds_a_model(self) -> bool:
        return self.spec.exists() or bool(self._folds_with_models())

    def predictions(self, split: str) -> Path:
        return self.path / "predictions" / f"{split}.json"

    def read_predictions(self) -> dict[str, Predictions]:
        if not self.predictions("test").exists() and (self.path.parent == READY or self.read_metrics().test is None):
            raise UserError(f"{self.path}: has not been scored. Run `test` on it, and give that result in its place.")
        files = {split: self.predictions(split) for split in ("val", "test")}
        return {split: Predictions.load(file) for split, file in files.items() if split == "test" or file.exists()}

    def read_spec(self) -> ModelSpec:
        if self.spec.exists():
            return migrated(read_stored(self.spec, ModelSpec, "a cellbench model file"))
        if folds := self._folds_with_models():  # version 0.2 stored no model.json for a cross-validation
            return ensemble_spec({fold.path.name: fold.read_spec() for fold in folds})
        raise UserError(f"{self.path}: holds no model. Give the `out` of a training or of `combine`.")

    def _folds_with_models(self) -> list[RunFolder]:
        folds = self.folds(len(list(self.path.glob("fold-*/model.json"))))
        return folds if all(fold.spec.exists() for fold in folds) else []

    def digest(self) -> str:
        """Of the model, with its classes and thresholds, wherever it has been copied to."""
        stored = decode_json(read_text(self.spec), Any, self.spec, "a model file") if self.spec.exists() else None  # type: ignore[arg-type]
        digest = hashlib.sha256(msgspec.json.encode(stored))
        for network in self.networks():
            with network.weights.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()[:32]

    def read_record(self) -> RunRecord:
        return read_stored(self.record, RunRecord, "a cellbench run record")

    def read_metrics(self) -> Metrics:
        stored = decode_json(read_text(self.metrics), dict[str, Any], self.metrics, "a cellbench metrics file")
        try:
            return Metrics.from_stored(stored)
        except (msgspec.ValidationError, AttributeError) as error:
            raise UserError(f"{self.metrics}: is not a cellbench metrics file: {error}.") from error

    def read_errors(self) -> ErrorRates | None:
        return read_stored(self.errors, ErrorRates, "a cellbench record of errors") if self.errors.exists() else None

    def read_seen(self) -> Seen:
        from bench.data.copies import Seen  # it brings the image libraries, which scoring does without

        seen = read_stored(self._seen, Seen, "a list of image digests") if self._seen.exists() else Seen()
        for member in self.members():
            seen = seen.joined(member.read_seen())
        return seen

    def write_seen(self, seen: Seen) -> None:
        write_json(self._seen, seen, indent=-1)

    def has_progress(self) -> bool:
        """A job that failed before its first checkpoint has nothing to lose, so a corrected command may follow it."""
        return self.finished or any(any(self.path.rglob(file.name)) for file in (self.last_checkpoint, self.weights))


def finished_runs(paths: Iterable[Path | str]) -> list[RunFolder]:
    """Each path is a run, or a folder of runs such as a sweep leaves."""
    runs: list[RunFolder] = []
    for path in paths:
        folder = RunFolder(path)
        inside = [child for child in sorted(folder.path.glob("*")) if RunFolder(child).holds_a_run]
        is_one = folder.holds_a_run or (folder.path / SEARCH_FILE).exists() or not inside
        runs += map(RunFolder.of_finished, [path] if is_one else inside)
    return runs
