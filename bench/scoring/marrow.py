"""The share of plasma cells in marrow, and the PCMMD paper's call on it."""

from collections.abc import Mapping, Sequence

import msgspec
import numpy as np

from bench.core.roles import Roles
from bench.scoring.bootstrap import Interval, wilson
from bench.scoring.detection import DetectionRecords
from bench.scoring.matching import one_per_cell
from bench.scoring.metrics import Breakdown
from bench.scoring.ratios import precision_recall_f1, stored

CALL_PERCENT = 10
ENOUGH_CELLS = 200
TOO_FEW_CELLS = f"fewer than {ENOUGH_CELLS} cells"


class PlasmaShare(msgspec.Struct, frozen=True):
    plasma: int
    other: int
    share: float | None  # corrected for the model's mistakes, where those are known
    interval: Interval | None  # at 95%
    call: str | None  # "diseased" from 10% up, else "normal"
    settled: bool
    doubts: list[str]  # why it is not
    raw_share: float | None = None  # of the counts as they are

    @staticmethod
    def of(plasma: int, other: int) -> PlasmaShare:
        total = plasma + other
        if not total:
            return PlasmaShare(0, 0, None, None, None, False, [TOO_FEW_CELLS])
        raw = plasma / total
        return PlasmaShare(plasma, other, raw, None, "normal", False, [], raw).corrected(raw, wilson(raw, total))

    def corrected(self, share: float, interval: Interval) -> PlasmaShare:
        doubts = [TOO_FEW_CELLS] if self.plasma + self.other < ENOUGH_CELLS else []
        if interval[0] < CALL_PERCENT / 100 <= interval[1]:
            doubts.append(f"the interval spans {CALL_PERCENT}%")
        call = self.call and ("diseased" if round(100 * share, 9) >= CALL_PERCENT else "normal")
        return PlasmaShare(
            self.plasma, self.other, share, interval, call, bool(call) and not doubts, doubts, self.raw_share
        )

    def would_settle_without_mistakes(self) -> bool:
        """Whether a manual count of as many cells, with this share, would be settled."""
        share = self.share
        return share is not None and self.corrected(share, wilson(share, self.plasma + self.other)).settled

    @staticmethod
    def of_counts(counts: Mapping[str, int], roles: Roles) -> PlasmaShare:
        """There is no call if it turns on cells whose role is unknown."""
        plasma, nucleated, unknown = (
            sum(counts[name] for name in names) for names in (roles.plasma, roles.nucleated, roles.having(None))
        )
        share = PlasmaShare.of(plasma, nucleated - plasma)
        if unknown and share.call != PlasmaShare.of(plasma, nucleated - plasma - unknown).call:
            return msgspec.structs.replace(share, call=None, settled=False)
        return share

    def doubted(self, doubts: Sequence[str]) -> PlasmaShare:
        return msgspec.structs.replace(self, settled=self.settled and not doubts, doubts=[*doubts, *self.doubts])


def patient_shares(records: DetectionRecords, roles: Roles) -> dict[str, tuple[PlasmaShare, PlasmaShare]]:
    """For each patient, the share by the labels and by the predictions. Empty unless this is marrow with patients."""
    groups = np.array([sample.group or "" for sample in records.samples])
    if not roles.plasma or not any(groups):
        return {}
    kept = records.kept() & ~records.ignored
    found, image = records.matches.found.where(kept), records.matches.found_image[kept]
    is_counted, cells = one_per_cell(found, image), records.counts()[2]

    def share(counts: np.ndarray) -> PlasmaShare:
        return PlasmaShare.of_counts(dict(zip(records.classes, counts.tolist(), strict=True)), roles)

    shares = {}
    for name in sorted(set(groups.tolist()) - {""}):
        predicted = np.bincount(found.classes[is_counted & (groups == name)[image]], minlength=len(records.classes))
        shares[name] = share(cells[groups == name].sum(axis=0)), share(predicted)
    return shares


def patient_scores(records: DetectionRecords, roles: Roles) -> Breakdown:
    shares, rows = patient_shares(records, roles), {}
    groups, counts = np.array([sample.group for sample in records.samples]), records.counts()
    for name, (true, predicted) in shares.items():
        scores = precision_recall_f1(*counts[:, groups == name].sum(axis=(1, 2)))
        rows[name] = {
            "cells": true.plasma + true.other,
            **{metric: stored(value) for metric, value in scores.items()},
            "true_ratio": true.share,
            "predicted_ratio": predicted.share,
            "ratio_error": None if true.share is None or predicted.share is None else predicted.share - true.share,
        }
    return rows
