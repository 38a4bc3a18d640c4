"""What is submitted: the seeds of one run, or another tool's predictions."""

import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from bench.core.dataset import Dataset
from bench.core.errors import UserError, some
from bench.core.names import flatten
from bench.core.predictions import Predictions
from bench.core.protocol import Protocol
from bench.data.loading import load_dataset
from bench.data.prediction_files import BoxFormat, Conventions, ImageIds
from bench.data.settings import DataRoot, DatasetSettings, DataSource
from bench.data.splits import load_splits, renamed_split
from bench.leaderboard.privacy import public, public_command
from bench.runs.board import Board
from bench.runs.board_formats import Latency, Provenance, checked_name
from bench.runs.folder import RunFolder, finished_runs
from bench.runs.labels import labels_of, source_of
from bench.runs.record import RunRecord, Training
from bench.workflows.outside_predictions import read_outside_predictions


class SubmitSettings(DataRoot, frozen=True, kw_only=True, forbid_unknown_fields=True):
    name: str
    run: str | list[str] | None
    boards: str
    board: str | None
    replace: bool
    trust: bool
    dataset: DatasetSettings | None = None
    predictions: str | None
    val_predictions: str | None
    first_class_id: Literal[0, 1] | None
    image_ids: ImageIds | None
    box_format: BoxFormat | None
    licence: str | None
    pretraining: str | None
    command: str | None
    hardware: str | None
    parameters: int | None
    training_seconds: float | None
    latency_ms: float | None


class Submission(NamedTuple):
    board: Board
    dataset: Dataset
    source: DataSource | None  # for a board that doesn't exist yet
    seeds: dict[int, dict[str, Predictions]]
    provenance: Provenance
    leaves_labs_out: bool | None = None  # None where only the submitter knows


def read_submission(settings: SubmitSettings) -> Submission:
    if bool(settings.run) == bool(settings.predictions):
        raise UserError("`submit` needs one of run=<folder> and predictions=<another tool's file>.")
    return _from_runs(settings) if settings.run else _from_outside(settings)


def _from_runs(settings: SubmitSettings) -> Submission:
    runs = finished_runs([settings.run] if isinstance(settings.run, str) else settings.run or [])
    runs.sort(key=lambda run: run.read_record().training.seed)
    _check_seeds_of_one_run(runs)
    seeds = {run.read_record().training.seed: run.read_predictions() for run in runs}
    record, dataset = runs[0].read_record(), labels_of(runs[0], settings.data_root)
    training, source = record.training, source_of(runs[0], settings.data_root)
    leaves_labs_out = training.settings.get("cv") == "domain" and record.command == training.command
    if len(load_splits(runs[0].split)) > 1 and not leaves_labs_out:
        raise UserError(
            f"{runs[0].path}: is a cross-validation, whose folds have learnt from the board's test images. Train once "
            "without cv=, or with cv=domain, or `test` it on other data, and submit that."
        )
    if dataset.task == "detection" and not dataset.split("val") and not leaves_labs_out:
        raise UserError(f"{runs[0].path}: has no validation predictions, from which a board derives the threshold.")
    if record.protocol.score_floor != Protocol().score_floor:
        raise UserError(f"{runs[0].path}: has another protocol.score_floor than boards have. Train with the default.")
    unstated_licence = "unknown" if training.pretraining.source else "MIT"
    provenance = Provenance(
        origin="trained",
        model=training.model,
        command=_repeating_command(record),
        licence=public(settings.licence or training.pretraining.licence or unstated_licence),
        pretraining=public(settings.pretraining or training.other_data),
        trained_on=training.dataset,
        parameters=training.parameters,
        training_seconds=round(statistics.mean(run.read_record().training.seconds for run in runs), 1),
        hardware=training.hardware,
        latency=_latency(runs[0].members()[0] if leaves_labs_out else runs[0], dataset, settings.trust),
        config=public(training.config()),
        versions=record.versions,
    )
    board = _board(settings, dataset, source, "_labs" if leaves_labs_out else "")
    return Submission(board, dataset, source, seeds, provenance, leaves_labs_out)


def _repeating_command(record: RunRecord) -> str:
    if record.command == record.training.command:
        return _training_command(record.training)
    return f"{_training_command(record.training)} out=trained && {public_command(record.command, run='trained')}"


def _training_command(training: Training, prefix: str = "") -> str:
    if not training.members:
        return public_command(training.command, seed=str(training.seed))
    folders = {name: f"{prefix}{name}" for name in training.members}
    steps = [
        f"{_training_command(part, f'{folders[name]}-')} out={folders[name]}" for name, part in training.members.items()
    ]
    keys = folders if "detector" in folders else {"runs": f"[{','.join(folders.values())}]"}
    return " && ".join([*steps, public_command(training.command, **keys)])


def _check_seeds_of_one_run(runs: Sequence[RunFolder]) -> None:
    records = [run.read_record() for run in runs]
    recipes = [flatten(record.training.settings | {"seed": None, "data": record.fingerprints}) for record in records]
    for run, recipe in zip(runs, recipes, strict=True):
        if differing := [key for key in recipe | recipes[0] if recipe.get(key) != recipes[0].get(key)]:
            raise UserError(
                f"{run.path} and {runs[0].path} differ in {some(differing)}. An entry's runs differ in seed only."
            )
    if len({record.training.seed for record in records}) < len(records):
        raise UserError("Two of the runs have the same seed. Give each once.")


def _latency(run: RunFolder, dataset: Dataset, trust: bool) -> Latency | None:
    if not run.holds_a_model:
        return None
    from bench.inference.latency import cpu_latency

    return Latency(*cpu_latency(run, dataset.split("test"), trust))


def _from_outside(settings: SubmitSettings) -> Submission:
    if not (settings.licence and settings.pretraining and settings.command):
        raise UserError("An outside entry needs licence=, pretraining= (its data, or `nothing`) and command=.")
    source = settings.source(settings.dataset) if settings.dataset else None
    named = Board(Path(settings.boards) / checked_name(settings.board, "a board")) if settings.board else None
    if not source and named and not named.definition.fingerprints:
        source = settings.source(named.definition.dataset)
    if source:
        dataset = load_dataset(source, check_copies=True)
        board = _board(settings, dataset, source)
        if board.definition_file.exists() and board.definition.out_of_fold:
            dataset = renamed_split(dataset, "train", "val")
    elif named:
        board, dataset = named, named.labels(settings.data_root, settings.download)
    else:
        raise UserError("An outside entry needs board=<name>, or dataset= for a board that doesn't exist yet.")
    files = {"val": settings.val_predictions, "test": settings.predictions}
    if bool(dataset.split("val")) != bool(settings.val_predictions):
        need = "needs" if dataset.split("val") else "takes no"
        raise UserError(f"An entry for board {board.name} {need} val_predictions=. Thresholds come from validation.")
    conventions = Conventions(settings.first_class_id, settings.image_ids, settings.box_format)
    found = {
        split: read_outside_predictions(file, dataset, split, conventions).rounded()
        for split, file in files.items()
        if file
    }
    provenance = Provenance(
        origin="rescored",
        model=settings.name,
        command=public_command(settings.command),
        licence=public(settings.licence),
        pretraining=public(settings.pretraining),
        trained_on=dataset.name if dataset.split("val") else board.definition.trained_on,
        parameters=settings.parameters,
        training_seconds=settings.training_seconds,
        hardware=public(settings.hardware),
        latency=Latency(settings.latency_ms, public(settings.hardware or "not stated"))
        if settings.latency_ms
        else None,
    )
    return Submission(board, dataset, source, {0: found}, provenance)


def _board(settings: SubmitSettings, dataset: Dataset, source: DataSource, ending: str = "") -> Board:
    usual = "_".join(filter(None, [dataset.name, source.dataset.groups.domain])) + ending
    return Board(Path(settings.boards).expanduser() / checked_name(settings.board or usual, "a board"))
