"""The folds of a cross-validation: every image is tested once, and each fold validates within its own training data."""

from collections.abc import Sequence
from pathlib import Path

from bench.core.dataset import Dataset, Sample
from bench.core.errors import UserError, counted
from bench.data.settings import SplitSettings
from bench.data.splits import Links, Split, blocks, load_splits, partition


def make_folds(dataset: Dataset, cv: int | str, settings: SplitSettings, links: Links) -> list[Split]:
    if settings.split_file:
        folds = load_splits(Path(settings.split_file).expanduser())
        if len(folds) < 2 or cv not in ("domain", len(folds)):
            raise UserError(
                f"cv={cv}: {settings.split_file} holds {counted(len(folds), 'fold')}. Give the same number."
            )
        return folds
    samples, class_count, seed = dataset.samples, len(dataset.classes), settings.split_seed
    tests = partition(samples, [1 / cv] * cv, class_count, seed, links) if isinstance(cv, int) else _by_domain(samples)
    block = dict(zip((sample.id for sample in samples), blocks(samples, links).tolist(), strict=True))
    folds = []
    for test in tests:
        tested = {block[sample.id] for sample in test}  # a patient who was seen in two labs must not train for either
        rest = [sample for sample in samples if block[sample.id] not in tested]
        train, val = partition(rest, [1 - settings.val_share, settings.val_share], class_count, seed, links)
        train_ids, val_ids, test_ids = ([sample.id for sample in part] for part in (train, val, test))
        folds.append(Split(train_ids, val_ids, test_ids))
    return folds


def _by_domain(samples: Sequence[Sample]) -> list[list[Sample]]:
    domains = {sample.domain for sample in samples}
    if None in domains or len(domains) < 2:
        raise UserError(
            "cv=domain needs a lab or scanner for every image, and at least two. "
            "Name them with dataset.metadata= or dataset.pattern=."
        )
    return [[sample for sample in samples if sample.domain == domain] for domain in sorted(map(str, domains))]
