"""A paragraph for a paper's methods, from a run's own record."""

from collections.abc import Sequence
from pathlib import Path

from bench.core.errors import counted
from bench.data.splits import Split, load_splits
from bench.report.wording import hit_rule, label_in_text
from bench.runs.folder import RunFolder
from bench.runs.record import RunRecord, Training
from bench.runs.search_folder import Trial, trials_won_by
from bench.scoring.metrics import Metrics
from bench.scoring.ranking_metric import ranking_metric

_OPTIMISERS = {"adamw": "AdamW", "adam": "Adam", "sgd": "SGD with momentum", "muon": "Muon"}
_PRECISIONS = {"32-true": "32-bit floats", "bf16-mixed": "mixed bfloat16", "16-mixed": "mixed float16"}


def methods_of(run: RunFolder) -> str:
    return methods_paragraph(run.read_record(), run.read_metrics(), load_splits(run.split), trials_won_by(run))


def methods_paragraph(record: RunRecord, metrics: Metrics, folds: list[Split], trials: Sequence[Trial] = ()) -> str:
    training, versions = record.training, record.versions
    parts = list(training.members.values()) or [training]
    sentences = [
        *(_data(record, metrics, folds) if metrics.test else []),
        *([f"The model, {training.model}, combines the following."] if training.members else []),
        *(sentence for part in parts for sentence in _recipe(part, metrics)),
        *(_search(trials) if trials else []),
        *(_scoring(record, metrics) if metrics.test else []),
        f"We used cellbench {versions['cellbench']} with PyTorch {versions['torch']} and Python {versions['python']}.",
    ]
    citations = dict.fromkeys(citation for part in parts for citation in part.citations)
    return " ".join([*sentences, *([f"References: {'; '.join(citations)}."] if citations else [])])


def _data(record: RunRecord, metrics: Metrics, folds: list[Split]) -> list[str]:
    settings, test = record.source["dataset"], metrics.tested
    credits = [part["credit"] for part in [settings, *settings.get("parts", [])] if part.get("credit")]
    about = "; ".join([*credits, *(["synthetic"] if metrics.synthetic else [])])
    classes = ", ".join(test.breakdowns.get("class", {}))
    unit = "by patient" if test.resampled_by == "group" else "by image, as no patients were named"
    if len(folds) > 1:
        split = f"Its {test.images:,} images were cross-validated in {len(folds)} folds, divided {unit}."
    elif folds[0].train:
        sizes = f"{len(folds[0].train):,} training, {len(folds[0].val):,} validation and {test.images:,} test images"
        made = [note for note in metrics.notes if "made with seed" in note]
        is_given = not (made or any(map(settings.get, ("val_groups", "test_groups", "split_file"))))
        split = " ".join([f"It was divided into {sizes}, {'as the dataset gives them' if is_given else unit}.", *made])
    else:
        split = f"{counted(test.images, 'image')} of it were scored."
    leaks = [note for note in metrics.notes if note.startswith("Leak")]
    is_unnamed = metrics.dataset == settings.get("format") and settings.get("path")
    name = Path(settings["path"]).name if is_unnamed else metrics.dataset
    return [f"The dataset was {name}{f' ({about})' if about else ''}, with the classes {classes}.", split, *leaks]


def _recipe(training: Training, metrics: Metrics) -> list[str]:
    settings, trainer = training.settings, training.settings.get("trainer")
    start = f"pretrained on {training.pretraining}" if training.pretraining.source else "with no pretraining"
    own = "its training images" if training.dataset == metrics.dataset else training.dataset
    data = " and ".join(filter(None, [own, training.also]))
    sentences = [
        f"The model {training.model} ({training.parameters:,} parameters), {start}, was trained on {data} at "
        f"{training.image_size} px, with seed {training.seed}, in {training.seconds:,.0f} s on {training.hardware}, "
        f"in {_PRECISIONS.get(training.precision, training.precision)}."
    ]
    if share := settings.get("centre_crop"):
        sentences.append(f"It saw the middle {share:.0%} of each image's width and height.")
    if not trainer or not training.optimiser:
        return sentences
    optimiser, rate = training.optimiser
    decay = "steps" if trainer.get("lr_drops") else "a cosine"
    metric = ranking_metric(metrics.task, metrics.test and metrics.test["hit_radius"], settings.get("metric"))
    return [
        *sentences,
        f"It ran for {counted(training.epochs, 'epoch')} ({training.steps:,} steps) of {_OPTIMISERS[optimiser]}, in "
        f"batches of {settings.get('batch_size')}, with weight decay {trainer['weight_decay']:g} and a learning rate "
        f"that warmed up to {rate:g} and fell along {decay}; the augmentation was cellbench's '{training.augment}'.",
        *(["Rare classes, if any, were drawn more often."] if settings.get("balance") else []),
        f"Epoch {training.best_epoch} was kept, by its validation {label_in_text(metric)}.",
    ]


def _search(trials: Sequence[Trial]) -> list[str]:
    winner = max(trials, key=lambda trial: trial.score or 0)
    return [
        f"A search with Optuna (Akiba et al. 2019) chose {', '.join(winner.overrides)} among "
        f"{counted(len(trials), 'trial')}, by validation {label_in_text(winner.metric or '')}."
    ]


def _scoring(record: RunRecord, metrics: Metrics) -> list[str]:
    test = metrics.tested
    if metrics.task == "detection":
        rule = hit_rule(test["hit_radius"], test["iou"])
        chosen = "fixed" if metrics.threshold_source in ("fixed", "given") else "chosen on validation"
        sentences = [f"AP is COCO's; precision, recall and F1 are at {rule}, with confidence thresholds {chosen}."]
    else:
        sentences = []
        if "balance" in record.training.settings:  # runs of version 0.2 have neither that key nor a calibration
            sentences.append("Probabilities were calibrated, and the decision rule chosen, on validation.")
    if test.intervals:
        groups = counted(test.groups, "patient" if test.resampled_by == "group" else "image")
        sentences.append(f"95% intervals come from {record.protocol.resamples:,} bootstrap resamples of the {groups}.")
    return sentences
