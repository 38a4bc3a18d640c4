"""The shares of some groups of cells, corrected for the model's mistakes. docs/counts.md gives the method.

A group's calls are two strata: the unsure ones, and the others. Arrays have the draw as their first axis.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bench.scoring.bootstrap import Interval, wilson
from bench.scoring.error_rates import Rates

DRAWS = 2000
_MOST_TRUST = 100  # validation never weighs more than so many looks at the patient's own cells
_LEAST_TRUST = 1.5


@dataclass
class Evidence:
    """Counts of cells. An answer is a group, or last that it is none of them."""

    unreviewed: np.ndarray  # by group and stratum
    sampled: np.ndarray  # by group, stratum and answer: cells that a person judged without having picked them
    picked: np.ndarray  # likewise: cells that they picked themselves, perhaps because those looked wrong
    added: np.ndarray  # by group: missed cells, in photos that nobody has searched whole
    checked_found: np.ndarray  # by group: the cells of photos that were searched whole, and those missed there
    checked_missed: np.ndarray

    @staticmethod
    def none(groups: int) -> "Evidence":
        answers = (groups, 2, groups + 1)
        return Evidence(*map(np.zeros, ((groups, 2), answers, answers, groups, groups, groups)))

    @property
    def looks(self) -> int:
        return int(self.sampled.sum() + self.picked.sum() + self.added.sum() + self.checked_missed.sum())

    @property
    def cells(self) -> int:
        """That count as one of the groups."""
        return self.looks - int((self.sampled + self.picked)[..., -1].sum()) + int(self.unreviewed.sum())


class ErrorModel(NamedTuple):
    """With no rates, nothing is known of the model, and only what people have seen counts."""

    usual: Rates | None
    drawn: Rates | None
    can_miss: bool


class Corrected(NamedTuple):
    shares: np.ndarray
    intervals: list[Interval]
    worth: np.ndarray  # by group and stratum: how much one more look would narrow the intervals
    trust: np.ndarray  # likewise: how many looks what is known of the stratum is worth
    wants_photos: bool  # whether going over whole photos, which also finds missed cells, is worth more than any of those


Noise = Callable[[np.ndarray], np.ndarray]  # from counts to draws of what they stand for


def corrected(evidence: Evidence, errors: ErrorModel) -> Corrected:
    rng = np.random.default_rng(0)  # the same cells give the same interval

    def noisy(counts: np.ndarray) -> np.ndarray:
        return rng.gamma(counts, size=(DRAWS, *np.shape(counts)))

    draws = _Population(evidence, noisy, errors.drawn, errors.can_miss, rng)
    usual = _Population(evidence, lambda counts: np.array([counts], float), errors.usual, errors.can_miss, None, draws)
    shares = _normalised(usual.cells)[0]
    low, high = np.quantile(_normalised(draws.cells + noisy(np.full(len(shares), 0.5))), [0.025, 0.975], axis=0)
    by_sampling = [wilson(share, max(evidence.cells, 1)) for share in shares.tolist()]
    intervals = [(min(low[at], bounds[0]), max(high[at], bounds[1])) for at, bounds in enumerate(by_sampling)]
    # A cell moves a share by what it is, less what an average cell would.
    influence = draws.unreviewed_truth[..., :-1] - shares * (1 - draws.unreviewed_truth[..., -1:])
    trust = draws.trust + evidence.sampled.sum(axis=2)
    worth = evidence.unreviewed * (1 + evidence.unreviewed / trust) * influence.var(axis=0).sum(axis=2)
    of_a_whole_photo = (draws.miss_worth(shares) + (worth * evidence.unreviewed).sum()) / max(evidence.cells, 1)
    intervals = [(round(float(low), 6), round(float(high), 6)) for low, high in intervals]
    return Corrected(shares, intervals, worth, trust, errors.can_miss and bool(of_a_whole_photo > worth.max()))


class _Population:
    """The true cells that the evidence stands for: as many draws, or with no `rng` as the one best guess."""

    def __init__(
        self,
        evidence: Evidence,
        noisy: Noise,
        rates: Rates | None,
        can_miss: bool,
        rng: np.random.Generator | None,
        like: "_Population | None" = None,
    ) -> None:
        unreviewed, sampled, picked = noisy(evidence.unreviewed), noisy(evidence.sampled), noisy(evidence.picked)
        calls = unreviewed + sampled.sum(axis=3) + picked.sum(axis=3)
        expected = _expected_truth(calls, rates) if rates else _unknown_truth(calls, rng)
        self.trust: np.ndarray = like.trust if like else _trust_in(np.einsum("dgsg->dgs", expected[..., :-1]))
        truth = _normalised(noisy(self.trust)[..., None] * expected + sampled)
        # Picked cells tell nothing of how common mistakes are; they only use up some of those that were expected.
        left = np.maximum((evidence.unreviewed + evidence.picked.sum(axis=2))[..., None] * truth - evidence.picked, 0)
        self.unreviewed_truth = _normalised(left + 1e-9 * truth)
        found = (unreviewed[..., None] * self.unreviewed_truth + sampled + picked).sum(axis=(1, 2))[:, :-1]
        self.cells = found + noisy(evidence.checked_missed)
        unknown = rng.random(found.shape) if rng and can_miss else np.zeros(found.shape)
        miss_rate = np.maximum(1 - rates.called.sum(axis=2), 0) if rates else unknown
        self.miss_trust: np.ndarray = like.miss_trust if like else _trust_in(miss_rate)
        missed, seen, weight = noisy(evidence.checked_missed), noisy(evidence.checked_found), noisy(self.miss_trust)
        odds = (weight * miss_rate + missed) / np.maximum(weight * (1 - miss_rate) + seen, 1e-9)
        unchecked = 1 - evidence.checked_found.sum() / max(evidence.cells - evidence.checked_missed.sum(), 1)
        self.cells = self.cells + np.maximum(unchecked * found * odds, noisy(evidence.added))
        self._found, self._growth = found.mean(axis=0), np.log1p(unchecked * odds)
        self._miss_looks = self.miss_trust + evidence.checked_found + evidence.checked_missed

    def miss_worth(self, shares: np.ndarray) -> float:
        """In the units of a stratum's worth, summed over all cells."""
        variance = 2 * (self._found * (1 - shares)) ** 2 * self._growth.var(axis=0)
        return float((variance * self._found / self._miss_looks).sum())


def _expected_truth(calls: np.ndarray, rates: Rates) -> np.ndarray:
    """What each stratum's cells really are, in shares, if the model errs at these rates."""
    groups, of_group = calls.shape[1], calls.sum(axis=2)
    gives = rates.called + rates.false_alarms[:, None] + 1e-9 * np.eye(groups)
    cells = np.maximum(np.linalg.solve(gives.transpose(0, 2, 1), of_group[..., None]), 0)
    confused = (cells * rates.called * (1 - np.eye(groups))).transpose(0, 2, 1)
    wrong = np.concatenate([confused, (cells.sum(axis=1) * rates.false_alarms)[..., None]], axis=2)
    total = np.minimum(wrong.sum(axis=2), of_group)
    in_unsure = np.clip(rates.in_unsure[:, None] * total, total - calls[..., 1], calls[..., 0])
    wrong_share = np.clip(np.stack([in_unsure, total - in_unsure], axis=2) / np.maximum(calls, 1e-9), 0, 1)[..., None]
    return wrong_share * _normalised(wrong)[:, :, None] + (1 - wrong_share) * np.eye(groups, groups + 1)[:, None]


def _unknown_truth(calls: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
    groups = calls.shape[1]
    right = np.broadcast_to(np.eye(groups, groups + 1)[:, None], (*calls.shape, groups + 1))
    return _normalised(rng.gamma(right + 0.5 * (1 - right) / groups)) if rng else right


def _trust_in(shares: np.ndarray) -> np.ndarray:
    """The number of cells that would pin a share down as well as these draws do."""
    mean = shares.mean(axis=0)
    return np.clip(mean * (1 - mean) / np.maximum(shares.var(axis=0), 1e-12) - 1, _LEAST_TRUST, _MOST_TRUST)


def _normalised(values: np.ndarray) -> np.ndarray:
    return values / np.maximum(values.sum(axis=-1, keepdims=True), 1e-300)
