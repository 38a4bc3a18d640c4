"""`compare`: runs or board entries side by side, on the same test images."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from bench.core.dataset import Dataset
from bench.core.errors import UserError
from bench.core.files import digest_of
from bench.core.names import flatten
from bench.core.protocol import Protocol
from bench.data.splits import load_splits
from bench.report.comparison_page import FILES, comparison_document, comparison_rows, write_comparison
from bench.report.document import Document
from bench.report.methods import methods_of
from bench.runs.board import Board, Entry
from bench.runs.folder import WINNER, RunFolder, finished_runs
from bench.runs.labels import labels_of
from bench.runs.results_folder import ResultsFolder
from bench.scoring.comparison import Comparison, Contender
from bench.scoring.paired import ModelScores
from bench.scoring.ranking_metric import MetricName, ranking_metric
from bench.scoring.scorer import Evaluation, evaluate, evaluate_folds

_SAYS_NOTHING = re.compile(r"\d*|run|out|best|.*-\d{8}-\d{6}-[0-9a-f]{4}")
_NAMED_KEYS = 2


class CompareSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    runs: list[str] | str
    metric: MetricName | None
    data_root: str
    protocol: Protocol
    out: str


class _Seed(NamedTuple):
    """One seed of a run or an entry."""

    name: str
    model: str
    facts: dict[str, Any]  # all that may explain a difference, less the seed
    seed: int
    test_fingerprint: str
    evaluation: Evaluation
    methods: str = ""


def compare(settings: CompareSettings) -> tuple[list[dict[str, Any]], Document]:
    """The rows of `comparison.csv`, and the page."""
    out = ResultsFolder(settings.out, "compare", FILES)
    reader = _Reader(settings.data_root, settings.protocol)
    paths = [settings.runs] if isinstance(settings.runs, str) else settings.runs
    comparison = _comparison([seed for path in paths for seed in reader.seeds(Path(path).expanduser())], settings)
    rows, document = comparison_rows(comparison), comparison_document(comparison)
    with out.writing(rows) as folder:
        write_comparison(comparison, rows, document, folder)
    return rows, document


def _comparison(seeds: list[_Seed], settings: CompareSettings) -> Comparison:
    if len(seeds) < 2:
        raise UserError("`compare` needs at least two runs or entries, as in runs=[a,b].")
    if other := next((seed for seed in seeds if seed.test_fingerprint != seeds[0].test_fingerprint), None):
        raise UserError(
            f"{seeds[0].name} and {other.name} were tested on different images or labels, so their scores cannot "
            "be compared. Train both on one split (dataset.split_file=), or `test` both on the same data."
        )
    by_settings: dict[bytes, list[_Seed]] = defaultdict(list)
    for seed in seeds:
        key = msgspec.json.encode([seed.model, seed.facts], order="sorted")
        while any(seed.seed == earlier.seed for earlier in by_settings[key]):  # a repeat is no new seed
            key += b"+"
        by_settings[key].append(seed)
    only_seeds_differ = len(by_settings) == 1
    groups = [[seed] for seed in seeds] if only_seeds_differ else list(by_settings.values())
    metrics = seeds[0].evaluation.metrics
    ranked_by = ranking_metric(metrics.task, metrics.tested["hit_radius"], settings.metric)

    def scores_of(group: list[_Seed]) -> ModelScores:
        return ModelScores([seed.evaluation for seed in group], settings.protocol, ranked_by)

    firsts, contenders = [group[0] for group in groups], []
    for name, first, group in zip(_names(firsts), firsts, groups, strict=True):
        facts = first.facts | {"seed": first.seed} if only_seeds_differ else first.facts
        contenders.append(Contender(name, first.model, facts, scores_of(group), first.methods))
    return Comparison(contenders, scores_of(seeds) if only_seeds_differ else None)


def _names(seeds: list[_Seed]) -> list[str]:
    """A folder's name, where it says something. Else the model's, with what sets it apart from its like."""
    given, names = [seed.name for seed in seeds], []
    for seed in seeds:
        if given.count(seed.name) == 1 and not _SAYS_NOTHING.fullmatch(seed.name):
            names.append(seed.name)
            continue
        alike = [other.facts | {"seed": other.seed} for other in seeds if other.model == seed.model]
        own = seed.facts | {"seed": seed.seed}
        keys = [key for key in own if _sets_apart(key, own, alike)][:_NAMED_KEYS]
        differences = " ".join(f"{key.removesuffix('.name').rpartition('.')[2]}={own[key]}" for key in keys)
        names.append(f"{seed.model} {differences}".strip())
    return [name if names.count(name) == 1 else f"{name}, no. {at}" for at, name in enumerate(names, start=1)]


def _sets_apart(key: str, own: dict[str, Any], alike: list[dict[str, Any]]) -> bool:
    """A preset's name stands for its keys, so those count only among the runs that share it."""
    presets = [
        name for name in own if name.endswith(".name") and name != key and key.startswith(name.removesuffix("name"))
    ]
    rivals = [facts for facts in alike if all(facts.get(preset) == own[preset] for preset in presets)]
    return len({str(facts.get(key)) for facts in rivals}) > 1


class _Reader:
    """Scores stored predictions. Labels that several runs share are read once."""

    def __init__(self, data_root: str, protocol: Protocol) -> None:
        self.data_root, self.protocol = data_root, protocol.without_intervals()
        self._labels: dict[str, Dataset] = {}

    def seeds(self, path: Path) -> list[_Seed]:
        if (path / "entry.json").exists():
            return self._of_entry(Entry(path, Board(path.absolute().parents[1])))
        return list(map(self._of_run, finished_runs([path])))

    def _of_entry(self, entry: Entry) -> list[_Seed]:
        stored, stated, key = entry.stored, entry.stored.provenance, str(entry.board.path)
        if key not in self._labels:
            self._labels[key] = entry.board.labels(self.data_root)
        facts = _facts(stated.config, stated.pretraining, stated.trained_on) | {"origin": stated.origin}
        protocol = self._protocol_of(stored.protocol_version)
        evaluations = [evaluate(self._labels[key], found, protocol) for found in entry.predictions()]
        return [
            _Seed(stored.name, stated.model, facts, seed, stored.fingerprints["test"], evaluation)
            for seed, evaluation in zip(stored.seeds, evaluations, strict=True)
        ]

    def _protocol_of(self, version: int) -> Protocol:
        """Each is scored at the thresholds that it works with."""
        return msgspec.structs.replace(self.protocol, version=min(version, self.protocol.version))

    def _of_run(self, run: RunFolder) -> _Seed:
        predictions = run.read_predictions()
        record = run.read_record()
        folds = load_splits(run.split)
        key, training = digest_of([record.fingerprints, record.source, folds]), record.training
        if key not in self._labels:
            self._labels[key] = labels_of(run, self.data_root)
        if len(folds) > 1:
            per_fold = [
                (fold.test, child.read_metrics()) for fold, child in zip(folds, run.folds(len(folds)), strict=True)
            ]
            evaluation = evaluate_folds(self._labels[key], predictions["test"], self.protocol, per_fold)
        else:
            frozen = None if "val" in predictions else run.read_metrics().tested.thresholds
            evaluation = evaluate(self._labels[key], predictions, self._protocol_of(record.protocol.version), frozen)
        facts = _facts({} if training.members else training.config(), training.other_data, training.dataset)
        facts["training data"] = record.fingerprints.get("train", "")[:8]
        if training.members:
            facts["members"] = digest_of(training.settings)[:8]
        name = run.path.resolve().parent.name if run.path.name == WINNER else run.path.resolve().name
        methods = methods_of(run)
        return _Seed(name, training.model, facts, training.seed, record.fingerprints["test"], evaluation, methods)


def _facts(config: dict[str, Any], pretraining: str, trained_on: str | None) -> dict[str, Any]:
    settings = {key: value for key, value in flatten(config).items() if key not in ("seed", "pretrained")}
    return {"pretraining": pretraining, "trained on": trained_on} | settings
