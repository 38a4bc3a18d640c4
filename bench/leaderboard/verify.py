"""Recomputing boards. It needs labels, but no images, torch or weights."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from bench.core.dataset import Dataset
from bench.core.errors import UserError
from bench.core.files import write_json
from bench.leaderboard.ranking import claims_of, score_entry, standings
from bench.runs.board import Board, Entry
from bench.runs.board_formats import Scores, Standings
from bench.scoring.paired import ModelScores

_TOLERANCE = 1e-8
_INTERVAL_TOLERANCE = 1.5e-4  # their last digit depends on the order in which a processor adds


def rescore(entry: Entry, labels: Dataset) -> ModelScores:
    """Raises, naming the entry, unless its predictions give exactly what it claims."""
    definition = entry.board.definition
    try:
        protocol = replace(definition.protocol, version=entry.stored.protocol_version)
        scores = score_entry(labels, entry.predictions(), replace(definition, protocol=protocol))
        if not definition.accepts_training_on(entry.stored.provenance.trained_on):
            raise UserError(f"The board is for models trained on {definition.trained_on}.")
        claimed, computed = entry.stored.scores, claims_of(scores)
        if entry.stored.format == 1:
            claimed, computed = _without_intervals(claimed), _without_intervals(computed)
        _require_equal(claimed, computed, "scores")
    except UserError as error:
        raise UserError(f"Entry {entry.path.name!r} of board {entry.board.name}: {error}") from error
    return scores


def verify_board(board: Board, data_root: str, download: bool, write: bool) -> list[str]:
    """Every entry's problem, or else the standings'."""
    scored, problems = {}, []
    if entries := board.entries():  # reported figures need no labels
        labels = board.labels(data_root, download)
        for entry in entries:
            try:
                scored[entry.path.name] = rescore(entry, labels)
            except UserError as error:
                problems.append(str(error))
    if problems:
        return problems
    computed = standings(scored)
    try:
        stored = board.standings()
        _require_equal(stored, _in_format_1(computed) if stored.format == 1 and not write else computed, "standings")
    except UserError as error:
        if not write:
            return [f"{board.standings_file}: {error} Run `verify write=true`."]
        write_json(board.standings_file, computed)
    return []


def _without_intervals(scores: Scores) -> Scores:
    return replace(scores, test={name: replace(score, interval=None) for name, score in scores.test.items()})


def _in_format_1(computed: Standings) -> Standings:
    return Standings(1, [replace(rank, score_intervals=None, caveats=[]) for rank in computed.ranks])


def stale_pages(pages: dict[Path, str]) -> list[str]:
    stale = [path for path, text in pages.items() if not path.exists() or path.read_text("utf-8", "replace") != text]
    return [f"{path}: is not what the entries give. Run `verify write=true`." for path in stale]


def _require_equal(claimed: Any, computed: Any, place: str) -> None:
    for difference in _differences(msgspec.to_builtins(claimed), msgspec.to_builtins(computed), place):
        raise UserError(difference)


def _differences(claimed: Any, computed: Any, place: str) -> Iterator[str]:
    if isinstance(computed, dict) and isinstance(claimed, dict) and claimed.keys() == computed.keys():
        for key in computed:
            yield from _differences(claimed[key], computed[key], f"{place}.{key}")
    elif isinstance(computed, list | tuple) and isinstance(claimed, list | tuple) and len(claimed) == len(computed):
        for at, pair in enumerate(zip(claimed, computed, strict=True)):
            yield from _differences(*pair, f"{place}[{at}]")
    elif isinstance(computed, float) and isinstance(claimed, float):
        if not math.isclose(claimed, computed, abs_tol=_INTERVAL_TOLERANCE if "interval" in place else _TOLERANCE):
            yield f"{place} is given as {claimed}, but the predictions give {computed}."
    elif claimed != computed:
        yield f"{place} is given as {str(claimed)[:80]}, but the predictions give {str(computed)[:80]}."
