"""Several models' scores on the same test images."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from bench.scoring.paired import ModelScores, holm


@dataclass(frozen=True)
class Contender:
    name: str
    model: str
    facts: dict[str, Any]  # all that may explain a difference
    scores: ModelScores
    methods: str = ""


@dataclass(frozen=True)
class Comparison:
    contenders: list[Contender]
    over_seeds: ModelScores | None  # where the contenders differ in nothing but the seed

    @property
    def reference(self) -> Contender:
        return self.contenders[0]

    def ranked(self) -> list[Contender]:
        """One model's settings go by validation; models go by the test score of the setting that validation picks."""
        by_model = defaultdict(list)
        for contender in sorted(self.contenders, key=lambda contender: -(contender.scores.validation() or 0)):
            by_model[contender.model].append(contender)
        metric = self.reference.scores.main_metric
        models = sorted(by_model.values(), key=lambda settings: -(settings[0].scores.mean(metric) or 0))
        return [contender for settings in models for contender in settings]

    def p_values(self, metric: str) -> dict[str, tuple[float | None, float | None]]:
        """Of each other contender against the reference: as it is, and with Holm's correction over all of them."""
        others = self.contenders[1:]
        plain = [contender.scores.p_value(self.reference.scores, metric) for contender in others]
        return {
            contender.name: (p, corrected) for contender, p, corrected in zip(others, plain, holm(plain), strict=True)
        }

    def differences(self) -> dict[str, list[Any]]:
        """Each setting on which those that state it disagree."""
        all_facts = [contender.facts for contender in self.contenders]
        return {
            key: [facts.get(key) for facts in all_facts]
            for key in dict.fromkeys(key for facts in all_facts for key in facts)
            if len({str(facts[key]) for facts in all_facts if key in facts}) > 1
        }

    def disagreements(self, other: Contender, limit: int = 6) -> list[int]:
        """The test images on which its errors differ most from the reference's, for the first seed of each."""
        gap = np.abs(self.reference.scores.records[0].errors_per_image() - other.scores.records[0].errors_per_image())
        return [at for at in np.argsort(-gap, kind="stable")[:limit].tolist() if gap[at]]
