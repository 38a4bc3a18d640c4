"""A run's `report.html`."""

from collections.abc import Sequence

from bench.core.model import ModelSpec
from bench.core.roles import Roles
from bench.report import plots
from bench.report.document import RESEARCH_ONLY, Document
from bench.report.gallery import LEGEND, Explain, example_pictures, mistakes
from bench.report.scores_page import scores_document
from bench.runs.record import RunRecord
from bench.scoring.centres import CentreRecords
from bench.scoring.detection import DetectionRecords
from bench.scoring.scorer import Evaluation


def run_document(
    record: RunRecord,
    spec: ModelSpec | None,
    evaluation: Evaluation,
    history: Sequence[dict[str, float]],
    explain: Explain | None,
) -> Document:
    ranked_by = None if record.training.members else record.training.settings.get("metric")
    document = scores_document(evaluation.metrics, record.training.model, ranked_by)
    document.facts = _facts(record, spec)
    if evaluation.metrics.test:
        _add_test(document, evaluation, record.training.model, explain)
    document.figures |= plots.training_curves(history)
    return document


def _add_test(document: Document, evaluation: Evaluation, model: str, explain: Explain | None) -> None:
    scores, records = evaluation.metrics.tested, evaluation.records["test"]
    if "patient" in scores.breakdowns:
        document.notes.append(RESEARCH_ONLY)
    document.figures["Confusion matrix"] = plots.confusion(scores.confusion)
    document.galleries = mistakes(records, explain)
    if isinstance(records, DetectionRecords):
        document.figures["Precision against recall"] = plots.precision_recall(records)
        document.figures["F1 against the threshold"] = plots.f1_curves(evaluation.records, scores["threshold"])
        document.galleries["Whole test images"] = example_pictures(records)
        document.legend = LEGEND
    if isinstance(records, CentreRecords):
        document.figures["FROC curve"] = plots.froc({model: records.froc()})


def _facts(record: RunRecord, spec: ModelSpec | None) -> dict[str, str]:
    training = record.training
    facts = {
        "Command": record.command,
        "Trained on": training.dataset,
        "Pretrained on": str(training.pretraining),
        "Model": f"{training.model}, {training.parameters:,} parameters, {training.image_size} px",
        "Training": f"{training.epochs} epochs (kept: epoch {training.best_epoch}), augment={training.augment}, "
        f"seed {training.seed}, {training.seconds:,.0f} s on {training.hardware}, {training.precision}",
        "Test data fingerprint": record.fingerprints.get("test", "none"),
        "Versions": ", ".join(f"{name} {version}" for name, version in record.versions.items()),
        "Finished": record.finished,
    }
    return facts | {"Roles of the classes": str(Roles(spec.classes, spec.roles))} if spec else facts
