"""Classifiers on feature vectors. scikit-learn fits them; they predict from plain buffers, so nothing is pickled."""

from itertools import combinations
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from zoo.base import FittedClassifier

_UNSEEN = -1e4  # the logit of a class with no training cells


class Shallow(nn.Module):
    """Standardises the features, and leaves out the classes that training never saw."""

    mean: Tensor
    scale: Tensor
    seen: Tensor

    def __init__(self, num_classes: int, *buffers: str) -> None:
        super().__init__()
        self.num_classes = num_classes
        for name in ("mean", "scale", "seen", *buffers):
            self.register_buffer(name, torch.empty(0))

    def fit(self, features: np.ndarray, labels: np.ndarray) -> None:
        mean, spread = features.mean(axis=0), features.std(axis=0)
        scale = np.where(spread > 1e-8, spread, 1)
        seen, compact = np.unique(labels, return_inverse=True)
        learnt = self._fit(np.clip((features - mean) / scale, -6, 6), compact)
        for name, value in {"mean": mean, "scale": scale, "seen": seen, **learnt}.items():
            setattr(self, name, torch.tensor(np.ascontiguousarray(value), dtype=torch.float32, device=self.mean.device))

    def forward(self, features: Tensor) -> Tensor:
        logits = features.new_full((len(features), self.num_classes), _UNSEEN)
        logits[:, self.seen.long()] = self._logits(((features - self.mean) / self.scale).clamp(-6, 6))
        return logits

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: Any) -> None:
        for name, buffer in list(self.named_buffers()):  # their shapes are known only after a fit
            setattr(self, name, buffer.new_empty(state.get(prefix + name, buffer).shape))
        super()._load_from_state_dict(state, prefix, *rest)

    def _fit(self, features: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
        raise NotImplementedError

    def _logits(self, features: Tensor) -> Tensor:
        raise NotImplementedError


class ShallowClassifier(FittedClassifier):
    """Its `head` needs only the features, so those can be cached, or extracted on another machine."""

    head: Shallow

    def fit(self, features: np.ndarray, labels: np.ndarray) -> None:
        self.head.fit(features, labels)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.features(images))


class Linear(Shallow):
    """Multinomial logistic regression."""

    weight: Tensor
    bias: Tensor

    def __init__(self, num_classes: int, c: float = 1.0) -> None:
        super().__init__(num_classes, "weight", "bias")
        self.c = c

    def _fit(self, features: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
        from sklearn.linear_model import LogisticRegression

        fitted = LogisticRegression(alpha=1 / self.c, max_iter=2000, class_weight="balanced").fit(features, labels)
        missing = len(fitted.classes_) - len(fitted.coef_)  # for two classes, the first one's row is implied
        return {"weight": np.pad(fitted.coef_, ((missing, 0), (0, 0))), "bias": np.pad(fitted.intercept_, (missing, 0))}

    def _logits(self, features: Tensor) -> Tensor:
        return features @ self.weight.T + self.bias


class NaiveBayes(Shallow):
    """Gaussian, with independent features."""

    centres: Tensor
    variances: Tensor
    priors: Tensor

    def __init__(self, num_classes: int) -> None:
        super().__init__(num_classes, "centres", "variances", "priors")

    def _fit(self, features: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
        from sklearn.naive_bayes import GaussianNB

        fitted = GaussianNB(priors=np.full(labels.max() + 1, 1 / (labels.max() + 1)), var_smoothing=1e-3)
        fitted.fit(features, labels)
        return {"centres": fitted.theta_, "variances": np.maximum(fitted.var_, 1e-6), "priors": fitted.class_prior_}

    def _logits(self, features: Tensor) -> Tensor:
        surprise = (features[:, None] - self.centres).square() / self.variances + self.variances.log()
        return self.priors.log() - surprise.sum(dim=-1) / 2


class SvmEnsemble(Shallow):
    """Multi-class RBF SVMs, each on a random part of the features, whose pairwise margins are averaged."""

    vectors: Tensor  # (vectors, features): the training cells that support any member
    metrics: Tensor  # (members, features): gamma for a member's own features, else 0
    weights: Tensor  # (members, vectors, pairs of classes)
    offsets: Tensor  # (members, pairs of classes)

    def __init__(self, num_classes: int, members: int, feature_share: float, c: float, gamma: float) -> None:
        super().__init__(num_classes, "vectors", "metrics", "weights", "offsets")
        self.members, self.feature_share, self.c, self.gamma = members, feature_share, c, gamma

    def _fit(self, features: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
        from sklearn.svm import SVC

        pairs = list(combinations(range(labels.max() + 1), 2))
        count = max(1, round(self.feature_share * features.shape[1]))
        metrics = np.zeros((self.members, features.shape[1]))
        weights = np.zeros((self.members, len(features), len(pairs)))
        offsets = np.zeros((self.members, len(pairs)))
        for member in range(self.members):
            columns = torch.randperm(features.shape[1])[:count].numpy()
            metrics[member, columns] = self.gamma / count
            for column, (first, second) in enumerate(pairs):
                rows = np.flatnonzero((labels == first) | (labels == second))
                svm = SVC(C=self.c, gamma=self.gamma / count, class_weight="balanced")
                svm.fit(features[np.ix_(rows, columns)], labels[rows] == first)
                weights[member, rows[svm.support_], column] = svm.dual_coef_[0]
                offsets[member, column] = svm.intercept_[0]
        used = weights.any(axis=(0, 2))
        return {"vectors": features[used], "metrics": metrics, "weights": weights[:, used], "offsets": offsets}

    def _logits(self, features: Tensor) -> Tensor:
        stretch = self.metrics.sqrt()[:, None]
        kernel = (-torch.cdist(features * stretch, self.vectors * stretch).square()).exp()
        margins = (kernel @ self.weights + self.offsets[:, None]).mean(dim=0)
        first, second = torch.triu_indices(len(self.seen), len(self.seen), 1, device=features.device)
        # A class is as likely as winning all of its duels; a margin of 1 counts as 98%.
        wins = torch.nn.functional.logsigmoid(4 * torch.cat([margins, -margins], dim=1))
        return features.new_zeros(len(features), len(self.seen)).index_add(1, torch.cat([first, second]), wins)
