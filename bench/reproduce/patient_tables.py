"""The PCMMD paper's Tables 1–4, and its headline figures beside ours."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from bench.report.document import Table
from bench.report.wording import number, percent, score_cell
from bench.scoring.marrow import PlasmaShare
from bench.scoring.metrics import SplitScores, Values

_COUNTS = ("Patient", "Plasma", "Other", "Share")


class Fold(msgspec.Struct, frozen=True):
    f1: float | None  # at its own best threshold
    train: list[int]  # cells by class
    val: list[int]


class Patient(NamedTuple):
    diagnosis: str | None
    labelled: PlasmaShare
    predicted: PlasmaShare
    scores: Values


class ProtocolResults(NamedTuple):
    threshold: float
    five_fold_f1: float | None
    by_iou: dict[float, SplitScores]
    patients: dict[str, Patient]

    @property
    def right_calls(self) -> int:
        return sum(patient.predicted.call == patient.diagnosis for patient in self.patients.values())

    def as_stored(self) -> dict[str, Any]:
        patients = {
            name: {"diagnosis": diagnosis, "labelled": labelled, "predicted": predicted, **scores}
            for name, (diagnosis, labelled, predicted, scores) in self.patients.items()
        }
        scores = {f"iou_{iou}": test.as_stored() for iou, test in self.by_iou.items()}
        figures = {"threshold": self.threshold, "five_fold_f1": self.five_fold_f1, "right_calls": self.right_calls}
        return figures | scores | {"patients": patients}


def tables(
    papers: ProtocolResults,
    ours: ProtocolResults,
    folds: Sequence[Fold],
    reported: Mapping[str, Any],
    classes: Sequence[str],
) -> list[Table]:
    protocols = {"Ours, by the paper's protocol": papers, "Ours, by our protocol": ours}
    diagnoses = {name: patient.diagnosis or "–" for name, patient in ours.patients.items()}
    labelled = [[name, *_counts(patient.labelled), diagnoses[name]] for name, patient in ours.patients.items()]
    by_fold = [[str(at), *map(number, [*fold.train, *fold.val, fold.f1])] for at, fold in enumerate(folds, start=1)]
    by_split = [f"{split}: {name}" for split in ("train", "val") for name in classes]
    shares = {"the paper's own counts": {name: PlasmaShare.of(*counts) for name, counts in reported["counts"].items()}}
    for title, results in protocols.items():
        shares[title.lower()] = {name: patient.predicted for name, patient in results.patients.items()}
    return [
        _headline(protocols, reported, classes),
        Table("Table 1. The test patients, counted from their boxes", [*_COUNTS, "Diagnosis"], labelled),
        Table("Table 2. Cells by fold", ["Fold", *by_split, "F1 at its best threshold"], by_fold),
        *(_calls(whose, by_patient, diagnoses) for whose, by_patient in shares.items()),
        *(_per_patient(title.lower(), results.patients) for title, results in protocols.items()),
    ]


def _headline(protocols: Mapping[str, ProtocolResults], reported: Mapping[str, Any], classes: Sequence[str]) -> Table:
    theirs = {
        "Five-fold F1": reported["five_fold_f1"],
        "Threshold": reported["threshold"],
        "F1 at IoU 0.5, pooled": reported["f1"],
        "mAP50": reported["map50"],
        **_confusion_cells(reported["confusion"], classes),
        "Right diagnoses": f"{reported['right_calls']} of {len(reported['counts'])}",
    }
    columns = [_headline_cells(results, classes) for results in protocols.values()]
    rows = [[name, str(theirs.get(name, "–")), *(column[name] for column in columns)] for name in columns[0]]
    return Table("Headline figures", ["", "Paper", *protocols], rows)


def _headline_cells(results: ProtocolResults, classes: Sequence[str]) -> dict[str, str]:
    cells = {"Five-fold F1": number(results.five_fold_f1), "Threshold": number(results.threshold)}
    usual = results.by_iou[0.5]
    for iou, scores in results.by_iou.items():
        cells[f"F1 at IoU {iou}, pooled"] = score_cell(scores, "f1")
        cells |= {f"F1 at IoU {iou}, {name}": number(scores.breakdowns["class"][name]["f1"]) for name in classes}
    assert usual.confusion
    cells |= {"mAP50": score_cell(usual, "map50")} | _confusion_cells(usual.confusion.true_by_predicted, classes)
    return cells | {"Right diagnoses": f"{results.right_calls} of {len(results.patients)}"}


def _confusion_cells(counts: Sequence[Sequence[int]], classes: Sequence[str]) -> dict[str, str]:
    fates = [*(f"called {name}" for name in classes), "missed"]
    return {
        f"{name} {fate}": number(counts[row][column])
        for row, name in enumerate(classes)
        for column, fate in enumerate(fates)
    }


def _counts(share: PlasmaShare) -> list[str]:
    return [number(share.plasma), number(share.other), percent(share.share, share.interval)]


def _calls(whose: str, shares: Mapping[str, PlasmaShare], diagnoses: Mapping[str, str]) -> Table:
    rows = [
        [name, *_counts(share), share.call or "–", diagnoses.get(name, "–"), "yes" if share.settled else "no"]
        for name, share in shares.items()
    ]
    return Table(f"Table 3. Calls: {whose}", [*_COUNTS, "Call", "Diagnosis", "Beyond sampling error"], rows)


def _per_patient(whose: str, patients: Mapping[str, Patient]) -> Table:
    metrics = ("precision", "recall", "f1", "ratio_error")
    rows = [[name, *(number(patient.scores[metric]) for metric in metrics)] for name, patient in patients.items()]
    return Table(f"Table 4. By patient: {whose}", ["Patient", "Precision", "Recall", "F1", "Ratio error"], rows)
