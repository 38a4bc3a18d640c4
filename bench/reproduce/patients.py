"""The PCMMD paper's procedure: five folds, a model on all of them, a threshold search, and the test patients."""

from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from bench.core.dataset import Dataset, class_counts
from bench.core.errors import UserError, say
from bench.core.predictions import Predictions
from bench.core.protocol import Thresholds
from bench.core.roles import Roles
from bench.data.copies import marked_as_leaked
from bench.data.loading import load_dataset
from bench.data.readers.pcmmd import FOLDS
from bench.data.splits import renamed_split
from bench.report.document import RESEARCH_ONLY, Document
from bench.reproduce import patient_figures, patient_tables
from bench.reproduce.papers import Paper, Reproduction
from bench.reproduce.patient_tables import Fold, Patient, ProtocolResults
from bench.runs.folder import RunFolder
from bench.scoring.detection import DetectionRecords
from bench.scoring.marrow import patient_scores, patient_shares
from bench.scoring.scorer import collect, summarise
from bench.training.estimate import seconds_per_training
from bench.training.preparation import check_task
from bench.training.settings import ModelSettings, TrainSettings
from bench.workflows.train import train

_IOUS = (0.5, 0.7)
_LONG_HOURS = 4


def reproduce(paper: Paper, settings: ModelSettings, command: str) -> Reproduction:
    given = settings.first.dataset
    if not isinstance(settings, TrainSettings) or given.format != "pcmmd" or given.splits.split_file:
        raise UserError(f"paper={paper.name} needs one detector, and dataset=pcmmd with its own folds.")
    check_task(settings, "detection")
    out = Path(settings.out).expanduser()
    per_fold = [_for_fold(settings, number, out / f"fold-{number}") for number in FOLDS]
    folds = [load_dataset(fold, check_copies=True) for fold in per_fold]
    runs, final = [RunFolder(fold.out) for fold in per_fold], RunFolder(out / "final")
    _say_duration(settings, folds[0], [*runs, final])
    for number, fold, dataset in zip(FOLDS, per_fold, folds, strict=True):
        say(f"Fold {number} of {len(FOLDS)}")
        train(fold, dataset, command)
    by_fold = [run.read_predictions()["val"] for run in runs]
    out_of_fold = Predictions.joined(by_fold)
    # A photo is left out of the threshold's choice if its own fold had trained on a copy of it.
    leaked = {sample.id for fold in folds for sample in fold.samples if sample.leaked}
    whole = marked_as_leaked(renamed_split(folds[0], "train", "val"), leaked)
    whole = replace(whole, notes=tuple(note for note in whole.notes if "(train)" not in note or "(test)" in note))
    say("The final model, on all folds")
    train(settings.as_child(final.path), whole, command, out_of_fold)
    return _report(paper, settings, whole, folds, by_fold, final)


def _for_fold(settings: TrainSettings, number: int, out: Path) -> TrainSettings:
    dataset = settings.dataset.replace(fold=number)
    return msgspec.structs.replace(settings.as_child(out), dataset=dataset, fold=number, deployable=False)


def _say_duration(settings: TrainSettings, fold: Dataset, runs: list[RunFolder]) -> None:
    if left := sum(not run.finished for run in runs):
        seconds = seconds_per_training(settings, fold) * (left + 0.25)  # the last one has a quarter more images
        hint = " experiment=marrow is a recipe for a CPU." if seconds > 3600 * _LONG_HOURS else ""
        hours, minutes = divmod(max(1, round(seconds / 60)), 60)
        duration = f"{hours} h {minutes} min" if hours else f"{minutes} min"
        say(f"{left} of {len(runs)} trainings are left. They will take about {duration} on this machine.{hint}")
        say(f"It can be stopped at any time; the same command with out={settings.out} resumes it.")


def _report(
    paper: Paper,
    settings: TrainSettings,
    whole: Dataset,
    folds: list[Dataset],
    by_fold: list[Predictions],
    final: RunFolder,
) -> Reproduction:
    def records(
        dataset: Dataset, split: str, found: Predictions, iou: float, threshold: float | None
    ) -> DetectionRecords:
        protocol = msgspec.structs.replace(settings.protocol, iou=iou)
        matched = collect(dataset.split(split), dataset.classes, found, protocol)
        assert isinstance(matched, DetectionRecords)
        matched.thresholds = [Thresholds(threshold or matched.best_threshold() or protocol.fixed_threshold)]
        return matched

    def results_at(threshold: float, five_fold_f1: float | None) -> ProtocolResults:
        by_iou = {iou: records(whole, "test", tested, iou, threshold) for iou in _IOUS}
        scores = {iou: summarise(matched, settings.protocol, whole.roles) for iou, matched in by_iou.items()}
        return ProtocolResults(threshold, five_fold_f1, scores, _patients(by_iou[_IOUS[0]], whole))

    tested = final.read_predictions()["test"]
    by_the_paper = records(whole, "test", tested, _IOUS[0], None)
    on_test, ours = by_the_paper.thresholds[0].pooled, final.read_spec().thresholds().pooled
    pooled = records(whole, "val", Predictions.joined(by_fold), _IOUS[0], ours)
    fold_results = [
        Fold(records(fold, "val", found, _IOUS[0], None).scores()["f1"], _cells(fold, "train"), _cells(fold, "val"))
        for fold, found in zip(folds, by_fold, strict=True)
    ]
    papers = results_at(on_test, float(np.mean([fold.f1 or 0 for fold in fold_results])))
    fair = results_at(ours, pooled.scores()["f1"])
    training = final.read_record().training
    notes = [RESEARCH_ONLY, *whole.notes, *paper.options["notes"]]
    if not _is_the_release(whole, paper):
        warning = "These photos or labels are not the PCMMD release, so none of our figures here is a PCMMD score."
        notes.insert(0, warning)
    document = Document(
        paper.title,
        lines=[
            "Both results are of one model.",
            f"The paper's protocol chooses the threshold on the test patients ({on_test:.3f}), which flatters it.",
            f"Ours takes it from out-of-fold predictions ({ours:.3f}); the pcmmd board ranks by that.",
            "Brackets are 95% intervals over patients.",
        ],
        notes=notes,
        tables=patient_tables.tables(papers, fair, fold_results, paper.reported, whole.classes),
        figures=patient_figures.figures(whole, by_the_paper, pooled, paper.reported),
        facts={
            "Model": f"{training.model} at {training.image_size} px, {training.epochs} epochs",
            "Pretrained on": str(training.pretraining),
            "Run to submit": "final",
        },
    )
    results = {"folds": fold_results, "paper_protocol": papers.as_stored(), "our_protocol": fair.as_stored()}
    return Reproduction(document, results)


def _cells(dataset: Dataset, split: str) -> list[int]:
    return class_counts(dataset.split(split), len(dataset.classes)).sum(axis=0).tolist()


def _is_the_release(dataset: Dataset, paper: Paper) -> bool:
    cells = sum(len(sample.boxes) for sample in dataset.samples)
    smallest = min(max(sample.size) for sample in dataset.samples)
    return cells == paper.options["cells"] and smallest >= paper.options["least_photo_side"]


def _patients(records: DetectionRecords, dataset: Dataset) -> dict[str, Patient]:
    roles = Roles(records.classes, dataset.roles)
    diagnoses = {sample.group: sample.diagnosis for sample in records.samples}
    scores = patient_scores(records, roles)
    return {
        name: Patient(diagnoses[name], *shares, scores[name]) for name, shares in patient_shares(records, roles).items()
    }
