"""A board as its pages show it, in Markdown and on the site alike."""

import re
from typing import NamedTuple

from bench.core.errors import UserError, counted
from bench.report.document import Table
from bench.report.wording import hit_rule, label, number, seeds_cell, with_interval
from bench.runs.board import Board
from bench.runs.board_formats import EntryFile, Rank, Score
from bench.scoring.scorer import HEADLINE, LAB_METRICS

LEVEL_MARK = "≈"
_ORIGINS = {"trained": "trained here", "rescored": "rescored only"}
_SHOWN_METRICS = {  # by a board's task, or by what else it is ranked by
    "detection": ("map50", "map", "f1"),
    "classification": HEADLINE["classification"],
    "f1": ("f1", "precision", "recall", "map50"),
    "balanced_accuracy": ("balanced_accuracy", "accuracy", "macro_f1"),
    "lab_mean": LAB_METRICS,
}
_OF_A_LAB = {"detection": "map50", "classification": "balanced_accuracy"}


class Row(NamedTuple):
    place: int
    rank: Rank
    entry: EntryFile

    def score(self, metric: str) -> Score:
        claimed, intervals = self.entry.scores.test.get(metric, Score(None, None, None)), self.rank.score_intervals
        return Score(claimed.mean, claimed.spread, intervals.get(metric)) if intervals else claimed

    def cell(self, metric: str) -> str:
        return with_interval(self.score(metric).mean, self.score(metric).interval)

    @property
    def command(self) -> str:
        """An entry stores that of its first seed."""
        command, seeds = " ".join(self.entry.provenance.command.split()), ",".join(map(str, self.entry.seeds))
        if len(self.entry.seeds) == 1:
            return command
        if "&&" in command:
            return f"{command}  # for each of the seeds {seeds}"
        return re.sub(r"(?<= )seed=\d+$", f"seed={seeds} -m", command)


class BoardView:
    def __init__(self, board: Board) -> None:
        self.name, self.definition = board.name, board.definition
        entries, ranks = {entry.path.name: entry.stored for entry in board.entries()}, board.standings().ranks
        if entries.keys() != {rank.name for rank in ranks}:
            raise UserError(f"{board.standings_file}: lists other entries than the board has. Run `verify write=true`.")
        self.rows = [Row(place, rank, entries[rank.name]) for place, rank in enumerate(ranks, start=1)]
        self.metrics = _SHOWN_METRICS[self.definition.ranked_by or self.definition.task]
        self.main_metric = self.metrics[0]

    @property
    def credit(self) -> str:
        release = self.definition.dataset.release
        return f"Data: {release.credit}. Licence: {release.licence}." if release.credit else ""

    @property
    def level_with_leader(self) -> str:
        if any(row.rank.interval is None for row in self.rows[1:]):
            return "not tested"
        return str(sum(row.rank.level_with_leader for row in self.rows[1:]))

    @property
    def answer(self) -> str:
        if not self.rows:
            return "It has no entry yet."
        leader = self.rows[0]
        return f"{leader.entry.name} leads, with {label(self.main_metric)} {leader.cell(self.main_metric)}."

    @property
    def method(self) -> str:
        definition = self.definition
        text = f"Ranked by test {label(self.main_metric)}, the mean over each entry's seeds."
        if self.main_metric == "lab_mean":
            text = f"Ranked by test {label(_OF_A_LAB[definition.task])}, the mean over labs and each entry's seeds."
        if self.rows:
            scores = self.rows[0].entry.scores
            groups = counted(scores.groups, "patient" if scores.resampled_by == "group" else "image")
            if scores.per_group:
                text += f" With {groups}, no interval or comparison would be honest; each one's score is shown instead."
            else:
                text += f" Brackets are 95% intervals from resampling {groups}."
                text += f" {LEVEL_MARK} marks entries that a paired comparison cannot tell from the leader."
        if "f1" in self.metrics:
            rule = hit_rule(definition.dataset.resolution.hit_radius, definition.protocol.iou)
            chooser = "out-of-fold predictions give" if definition.out_of_fold else "validation gives"
            text += f" F1 is at {rule}, at the threshold that {chooser}."
        if not definition.fingerprints:
            return f"{text} Protocol {definition.protocol.version}. The first entry fixes its data."
        return f"{text} Protocol {definition.protocol.version}; test fingerprint {definition.fingerprints['test']}."

    def ranking(self) -> Table:
        header = ["Entry", "Rank", *map(label, self.metrics), "Seeds", "Validation", "Origin", "Pretraining", "Licence"]
        caveats = [f"{row.entry.name}: {caveat}" for row in self.rows for caveat in row.rank.caveats]
        caveats += [
            f"{row.entry.name}: follows protocol {row.entry.protocol_version}, with one threshold for all classes."
            for row in self.rows
            if row.entry.protocol_version < self.definition.protocol.version and "f1" in self.metrics
        ]
        return Table("Ranking", header, [self._ranking_row(row) for row in self.rows], caveats)

    def tables(self) -> list[Table]:
        class_metric = "AP50" if self.definition.task == "detection" else "Sensitivity"
        main = label(_OF_A_LAB[self.definition.task] if self.main_metric == "lab_mean" else self.main_metric)
        parts = [
            self._parts("per_class", f"{class_metric} by class (test cells in brackets)"),
            self._parts("per_domain", f"{main} by domain (test images in brackets)"),
            self._parts("per_group", f"{main} by group (test images in brackets)"),
        ]
        header = ["Entry", "Parameters (millions)", "Training (s)", "Trained on", "Latency (ms)", "Timed on"]
        costs = Table("Cost, as each entry states it", header, [_cost_row(row.entry) for row in self.rows])
        reported = [[result.model, result.figure, result.source] for result in self.definition.reported]
        elsewhere = Table("Reported elsewhere, not recomputed", ["Model", "Figure", "Source"], reported)
        return [table for table in (self.ranking(), *parts, costs, elsewhere) if table.rows and len(table.header) > 1]

    def _ranking_row(self, row: Row) -> list[str]:
        stated, spread = row.entry.provenance, row.score(self.main_metric).spread
        return [
            row.entry.name,
            f"{row.place} {LEVEL_MARK}" if row.place > 1 and row.rank.level_with_leader else str(row.place),
            *map(row.cell, self.metrics),
            seeds_cell(len(row.entry.seeds), spread),
            number(row.entry.scores.val),
            _ORIGINS[stated.origin],
            stated.pretraining,
            stated.licence,
        ]

    def _parts(self, key: str, title: str) -> Table:
        by_entry = {row.entry.name: getattr(row.entry.scores, key) for row in self.rows}
        counts = {name: part.count for parts in by_entry.values() for name, part in parts.items()}
        header = ["Entry", *(f"{name} ({count:,})" for name, count in counts.items())]
        rows = [[entry, *(number(part.score) for part in parts.values())] for entry, parts in by_entry.items()]
        return Table(title, header, rows)


def _cost_row(entry: EntryFile) -> list[str]:
    stated = entry.provenance
    return [
        entry.name,
        "–" if stated.parameters is None else f"{stated.parameters / 1e6:.2f}",
        "–" if stated.training_seconds is None else f"{stated.training_seconds:.0f}",
        stated.hardware or "–",
        f"{stated.latency.milliseconds:.1f}" if stated.latency else "–",
        stated.latency.hardware if stated.latency else "–",
    ]


def overview(views: list[BoardView]) -> Table:
    """Each board's leader."""
    rows, caveats = [], []
    for view in views:
        if not view.rows:
            rows.append([view.name, "–", "–", "0", "0"])
            continue
        leader = view.rows[0]
        score = f"{label(view.main_metric)} {leader.cell(view.main_metric)}"
        rows.append([view.name, score, leader.entry.name, view.level_with_leader, str(len(view.rows))])
        caveats += [f"{leader.entry.name} on {view.name}: {caveat}" for caveat in leader.rank.caveats]
    return Table("Boards", ["Board", "Best test score", "Leader", "Level with it", "Entries"], rows, caveats)
