"""Adding an entry to a board, and starting the board if it is the first."""

import os
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
from filelock import FileLock

from bench.core.dataset import Dataset
from bench.core.errors import UserError, some
from bench.core.files import from_plain, to_plain, write_json
from bench.core.predictions import Predictions
from bench.core.protocol import Protocol
from bench.data.audit.overlaps import copies_and_views
from bench.data.copies import overlap_notes
from bench.data.locating import locate
from bench.data.settings import DatasetSettings, DataSource
from bench.data.splits import Split, apply_split, grouping_notes
from bench.leaderboard.pages import write_pages
from bench.leaderboard.ranking import claims_of, in_order, rank_of, score_entry, standings
from bench.leaderboard.submission import SubmitSettings, read_submission
from bench.leaderboard.verify import rescore
from bench.report.wording import data_name
from bench.runs.board import Board, Entry
from bench.runs.board_formats import BoardFile, EntryFile, ImageList, Provenance, Standings, checked_name
from bench.scoring.paired import ModelScores
from bench.scoring.ranking_metric import ranking_metric


def submit(settings: SubmitSettings) -> tuple[Entry, ModelScores]:
    name = checked_name(settings.name, "an entry")
    board, dataset, source, seeds, provenance, leaves_labs_out = read_submission(settings)
    board.path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(board.path.parent / ".lock"):
        is_new = not (board.definition_file.exists() and board.definition.fingerprints)
        if is_new and source:
            board.definition = _definition(board, dataset, source, provenance, bool(leaves_labs_out))
        board.check_fingerprints(dataset.fingerprints(), "The submitted data")
        _require_eligible(board, dataset, provenance, leaves_labs_out)
        dataset = _with_the_boards_labs(dataset, board.definition.dataset)
        entry = Entry(board.path / "entries" / name, board)
        taken = [other.path.name for other in board.entries() if other.path.name.lower() == name.lower()]
        if taken and not (settings.replace and taken == [name]):
            raise UserError(f"{entry.path.with_name(taken[0])} exists. Choose another name, or add replace=true.")
        if not is_new:  # which validation images are copies was fixed with the board
            dataset = apply_split(dataset, board.image_list().split, board.images_file)
        scored = score_entry(dataset, list(seeds.values()), board.definition)
        ranked = _standings_with(entry, scored, dataset)
        stored = EntryFile(
            name=name,
            fingerprints=board.definition.fingerprints,
            protocol_version=board.definition.protocol.version,
            seeds=list(seeds),
            provenance=provenance,
            scores=claims_of(scored),
        )
        try:
            from_plain(to_plain(stored), EntryFile)
        except msgspec.ValidationError as error:
            raise UserError(f"This cannot be stored as an entry: {error}. Correct that value.") from error
        if is_new:
            sizes = {sample.image_id: sample.image.size for sample in dataset.samples}
            resolutions = {sample.id: mpp for sample in dataset.samples if (mpp := sample.image.mpp) and sample.radius}
            write_json(board.images_file, ImageList(ImageList.FORMAT, Split.of(dataset), sizes, resolutions), indent=-1)
            write_json(board.definition_file, board.definition)
        _write_entry(entry, stored, seeds)
        write_json(board.standings_file, ranked)
        write_pages(board.path.parent)
    return entry, scored


def _standings_with(entry: Entry, scored: ModelScores, dataset: Dataset) -> Standings:
    """Every rank is a comparison with the leader, so the others are scored again only under a new one."""
    board, name = entry.board, entry.path.name
    others = {other.path.name: other for other in board.entries() if other.path != entry.path}
    earlier = board.standings() if others and board.standings_file.exists() else Standings(Standings.FORMAT, [])
    ranks = {rank.name: rank for rank in earlier.ranks}
    means = {other: stored.stored.scores.test[scored.main_metric].mean for other, stored in others.items()}
    order = in_order(means | {name: scored.mean(scored.main_metric)})
    is_current = earlier.format == Standings.FORMAT and ranks.keys() - {name} == others.keys()
    if not is_current or order[0] == name or order[0] != earlier.ranks[0].name:
        return standings({other: rescore(stored, dataset) for other, stored in others.items()} | {name: scored})
    ranks[name] = rank_of(name, scored, rescore(others[order[0]], dataset))
    return Standings(Standings.FORMAT, [ranks[other] for other in order])


def _require_eligible(board: Board, dataset: Dataset, provenance: Provenance, leaves_labs_out: bool | None) -> None:
    definition = board.definition
    if not definition.accepts_training_on(provenance.trained_on):
        raise UserError(f"Board {board.name} is for models trained on {definition.trained_on}.")
    if leaves_labs_out not in (None, definition.leaves_labs_out):
        wanted = "only" if definition.leaves_labs_out else "no"
        raise UserError(f"Board {board.name} takes {wanted} runs with cv=domain. Choose another with board=.")
    seen = sorted({str(sample.domain) for sample in dataset.split("test") if sample.leaked})
    if definition.ranked_by == "lab_mean" and leaves_labs_out is not None and seen:
        raise UserError(f"The model has seen images of {some(seen)}. On board {board.name}, only an unseen lab counts.")


def _with_the_boards_labs(dataset: Dataset, of_board: DatasetSettings) -> Dataset:
    """A board that was started before its dataset named the images' sources knows no such labs."""
    if of_board.groups.sources or of_board.parts:
        return dataset
    return dataset.with_samples(
        replace(sample, domain=None, source=None) if sample.domain == sample.source else sample
        for sample in dataset.samples
    )


def _write_entry(entry: Entry, stored: EntryFile, seeds: dict[int, dict[str, Predictions]]) -> None:
    """The folder appears whole or not at all."""
    staging = Entry(entry.path.with_name(f".partial-{entry.path.name}"), entry.board)
    old = entry.path.with_name(f".old-{entry.path.name}")
    for leftover in (staging.path, old):
        shutil.rmtree(leftover, ignore_errors=True)
    for seed, by_split in seeds.items():
        for split, found in by_split.items():
            found.save(staging.predictions_file(split, seed))
    write_json(staging.file, stored)
    if entry.path.exists():
        entry.path.rename(old)
    staging.path.rename(entry.path)
    shutil.rmtree(old, ignore_errors=True)


def _portable(source: DataSource) -> DatasetSettings:
    """Its paths are relative: to the working folder or the data root, and the metadata's to the dataset."""
    settings, here = source.dataset, Path.cwd()
    located = locate(source).absolute()
    top = located if located.is_dir() else located.parent

    def relative(text: str | None, bases: list[Path]) -> str | None:
        if not text or not (path := Path(text).expanduser()).is_absolute():
            return text
        base = next((base for base in bases if path.is_relative_to(base)), top.parent)
        return Path(os.path.relpath(path, base)).as_posix()

    return settings.replace(
        path=relative(settings.path, [Path(source.data_root).absolute(), here]),
        metadata=relative(settings.groups.metadata, [top, here]),
        split_file=None,
    )


def _definition(
    board: Board, dataset: Dataset, source: DataSource, provenance: Provenance, leaves_labs_out: bool
) -> BoardFile:
    leaks = [*grouping_notes(dataset), *overlap_notes(dataset, copies_and_views(dataset.samples))]
    if board.definition_file.exists():  # opened with reported figures only
        opened = board.definition
        _require_fit(board, dataset)
        return msgspec.structs.replace(
            opened, fingerprints=dataset.fingerprints(), known_leaks=[*opened.known_leaks, *leaks]
        )
    only_tests = not dataset.split("train")
    ranked_by: Any = ranking_metric(dataset.task, dataset.samples[0].radius)
    if only_tests and len({sample.domain for sample in dataset.samples}) > 1 and ranked_by != "f1":
        ranked_by = "lab_mean"
    return BoardFile(
        title=data_name(board.name, dataset.synthetic),
        task=dataset.task,
        dataset=source.dataset.with_each_part(lambda part: _portable(source.source(part))).replace(split_file=None),
        trained_on=provenance.trained_on if only_tests else None,
        fingerprints=dataset.fingerprints(),
        protocol=Protocol(),
        ranked_by=None if ranked_by == "map50" else ranked_by,
        leaves_labs_out=leaves_labs_out,
        known_leaks=leaks,
    )


def _require_fit(board: Board, dataset: Dataset) -> None:
    opened, refusal = board.definition, f"Board {board.name} {{}}, or choose another with board=."
    if (dataset.name, len(dataset.samples)) != (opened.dataset.name, opened.dataset.release.expected_images):
        raise UserError(refusal.format(f"is for the whole of {opened.dataset.name}. Train on that"))
    if opened.out_of_fold and dataset.split("train"):
        raise UserError(
            refusal.format("takes its threshold from out-of-fold predictions. Submit `reproduce`'s `final`")
        )
    if not opened.out_of_fold and not dataset.split("train"):
        raise UserError(refusal.format("takes its threshold from validation. Submit a run that has one"))
