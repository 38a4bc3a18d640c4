"""The shares of some groups of cells, corrected for the model's mistakes. docs/counts.md gives the method.

A group's calls are two strata: the unsure ones, and the others. Arrays have the draw as their first axis.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bench.scoring.bootstrap import Interval, wilson
from bench.scoring.error_rates import Rates

DRAWS = 2000
_MOST_TRUST = 100  # validation never weighs more than so many looks at a stratum of the patient's own cells
_LEAST_TRUST = 1.5

type Random = np.random.Generator | None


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
    def none(groups: int) -> Evidence:
        answers = (groups, 2, groups + 1)
        shapes = [(groups, 2), answers, answers, (groups,), (groups,), (groups,)]
        return Evidence(*(np.zeros(shape) for shape in shapes))

    @property
    def looks(self) -> int:
        return int(self.sampled.sum() + self.picked.sum() + self.added.sum() + self.checked_missed.sum())

    @property
    def cells(self) -> int:
        """That count as one of the groups."""
        return self.looks - int((self.sampled + self.picked)[..., -1].sum()) + int(self.unreviewed.sum())


class ErrorModel(NamedTuple):
    """With no rates, nothing is known of the model, and only what people have seen counts."""

    can_miss: bool
    usual: Rates | None = None
    drawn: Rates | None = None


class Corrected(NamedTuple):
    shares: np.ndarray
    intervals: list[Interval]
    worth: np.ndarray  # by group and stratum: how much one more look would narrow the intervals
    trust: np.ndarray  # likewise: how many looks what is known of the stratum is worth
    wants_photos: bool  # whether going over whole photos, which also finds missed cells, is worth more still


class _Found(NamedTuple):
    cells: np.ndarray  # by group: the true cells among the model's calls
    unreviewed_truth: np.ndarray  # by group, stratum and answer: what the unreviewed calls are, in shares
    trust: np.ndarray  # by group and stratum: how many looks validation is worth


class _Missed(NamedTuple):
    cells: np.ndarray  # by group
    odds: np.ndarray  # missed cells that nobody has searched for, for each found one
    trust: np.ndarray


def corrected(evidence: Evidence, errors: ErrorModel) -> Corrected:
    """The cells are worked out twice: in many draws for the intervals, and with no noise for the shares."""
    rng = np.random.default_rng(0)  # the same cells give the same interval
    found = _found(evidence, errors.drawn, rng)
    missed = _missed(evidence, found.cells, errors.drawn, rng if errors.can_miss else None)
    usually_found = _found(evidence, errors.usual, None, found.trust).cells
    usually_missed = _missed(evidence, usually_found, errors.usual, None, missed.trust).cells
    shares = _normalised(usually_found + usually_missed)[0]
    draws = _normalised(found.cells + missed.cells + _noisy(np.full(len(shares), 0.5), rng))  # Jeffreys' prior
    bounds, intervals = np.quantile(draws, [0.025, 0.975], axis=0).T, []
    bounds[np.quantile(found.cells + missed.cells, 0.025, axis=0) < 0.5, 0] = 0  # all its calls may be mistakes
    for share, (low, high) in zip(shares.tolist(), bounds.tolist(), strict=True):
        by_sampling = wilson(share, max(evidence.cells, 1))
        intervals.append((round(min(low, by_sampling[0]), 6), round(max(high, by_sampling[1]), 6)))
    return Corrected(shares, intervals, *_worth_of_looks(evidence, shares, found, missed))


def _found(evidence: Evidence, rates: Rates | None, rng: Random, trust: np.ndarray | None = None) -> _Found:
    """Validation says what to expect of each stratum, and the cells that were sampled from it outweigh that in time."""
    unreviewed, sampled, picked = (
        _noisy(part, rng) for part in (evidence.unreviewed, evidence.sampled, evidence.picked)
    )
    calls = unreviewed + sampled.sum(axis=3) + picked.sum(axis=3)
    expected = _expected_truth(calls, rates) if rates else _unknown_truth(calls, rng)
    trust = _trust_in(np.einsum("dgsg->dgs", expected[..., :-1])) if trust is None else trust
    truth = _normalised(_noisy(trust, rng)[..., None] * expected + sampled)
    # Picked cells tell nothing of how common mistakes are; they only use up some of those that were expected.
    unsampled = evidence.unreviewed + evidence.picked.sum(axis=2)
    unreviewed_truth = _normalised(np.maximum(unsampled[..., None] * truth - evidence.picked, 0) + 1e-9 * truth)
    cells = (unreviewed[..., None] * unreviewed_truth + sampled + picked).sum(axis=(1, 2))
    return _Found(cells[:, :-1], unreviewed_truth, trust)


def _missed(
    evidence: Evidence, found: np.ndarray, rates: Rates | None, rng: Random, trust: np.ndarray | None = None
) -> _Missed:
    """Likewise from validation, and from the photos that were searched whole."""
    if rates:
        expected = np.maximum(1 - rates.called.sum(axis=2), 0)
    else:
        expected = rng.random(found.shape) if rng else np.zeros(found.shape)
    trust = _trust_in(expected) if trust is None else trust
    weight, seen_missed = _noisy(trust, rng), _noisy(evidence.checked_missed, rng)
    seen_found = _noisy(evidence.checked_found, rng)
    unsearched = 1 - evidence.checked_found.sum() / max(evidence.cells - evidence.checked_missed.sum(), 1)
    odds = unsearched * (weight * expected + seen_missed) / np.maximum(weight * (1 - expected) + seen_found, 1e-9)
    return _Missed(seen_missed + np.maximum(found * odds, _noisy(evidence.added, rng)), odds, trust)


def _worth_of_looks(
    evidence: Evidence, shares: np.ndarray, found: _Found, missed: _Missed
) -> tuple[np.ndarray, np.ndarray, bool]:
    """A look is worth the variance that it takes out of the shares. The last three fields of `Corrected`."""
    # A cell moves a share by what it is, less what an average cell would.
    influence = found.unreviewed_truth[..., :-1] - shares * (1 - found.unreviewed_truth[..., -1:])
    trust = found.trust + evidence.sampled.sum(axis=2)
    worth = evidence.unreviewed * (1 + evidence.unreviewed / trust) * influence.var(axis=0).sum(axis=2)
    cells = found.cells.mean(axis=0)
    variance_of_misses = 2 * (cells * (1 - shares)) ** 2 * np.log1p(missed.odds).var(axis=0)
    of_misses = variance_of_misses * cells / (missed.trust + evidence.checked_found + evidence.checked_missed)
    in_a_whole_photo = (of_misses.sum() + (worth * evidence.unreviewed).sum()) / max(evidence.cells, 1)
    return worth, trust, bool(of_misses.sum() > 1e-6 and in_a_whole_photo > worth.max())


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


def _unknown_truth(calls: np.ndarray, rng: Random) -> np.ndarray:
    """Anything may be, though a call is likelier right than wrong."""
    groups = calls.shape[1]
    right = np.broadcast_to(np.eye(groups, groups + 1)[:, None], (*calls.shape, groups + 1))
    return _normalised(rng.gamma(right + 0.5 * (1 - right) / groups)) if rng else right


def _noisy(counts: np.ndarray, rng: Random) -> np.ndarray:
    """Draws of what these counts stand for; with no generator, they themselves as one draw."""
    return rng.gamma(counts, size=(DRAWS, *counts.shape)) if rng else np.array([counts], float)


def _trust_in(shares: np.ndarray) -> np.ndarray:
    """The number of cells that would pin a share down as well as these draws do."""
    mean = shares.mean(axis=0)
    return np.clip(mean * (1 - mean) / np.maximum(shares.var(axis=0), 1e-12) - 1, _LEAST_TRUST, _MOST_TRUST)


def _normalised(values: np.ndarray) -> np.ndarray:
    return values / np.maximum(values.sum(axis=-1, keepdims=True), 1e-300)
