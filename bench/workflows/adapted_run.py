"""An adapted run's files. Its thresholds, error rates and quality reference are those of the new lab."""

from typing import TYPE_CHECKING

import msgspec
import numpy as np

from bench.core.dataset import Dataset, class_counts
from bench.core.errors import counted, some
from bench.core.files import write_json, write_text
from bench.core.model import Calibration, ModelSpec
from bench.core.protocol import Protocol, Thresholds
from bench.data.copies import Signatures
from bench.data.few_labels import confirmed_cells, held_out, rare_classes
from bench.inference.engines.torch_backend import save_weights
from bench.inference.pipelines.two_stage import naming_thresholds
from bench.quality.reference import TooFewNucleiError
from bench.quality.sampling import reference_of_samples, scale_of
from bench.report.adapt_page import adaptation_document
from bench.report.gallery import LEGEND, example_pictures, mistakes
from bench.runs.adaptation import Adaptation, NetworkOutcome
from bench.runs.folder import RunFolder
from bench.runs.record import RunRecord
from bench.scoring.bootstrap import Resampling
from bench.scoring.calibration import fit_calibration
from bench.scoring.detection import CELLS_FOR_A_THRESHOLD, DetectionRecords
from bench.scoring.error_rates import as_counted
from bench.scoring.scorer import Evaluation, collect, evaluate
from bench.workflows.adapt_stages import Adapted
from bench.workflows.calibrate import as_calibrated
from bench.workflows.combine import copy_file, copy_model
from bench.workflows.publish import Origin, write_errors

if TYPE_CHECKING:
    from bench.workflows.adapt import AdaptSettings


def write_adapted(adapted: Adapted, run: RunFolder, settings: AdaptSettings, command: str) -> list[str]:
    """Each member is a whole run too. Returns notes on what could not be renewed."""
    notes: list[str] = []
    for member in adapted.members:
        notes += write_adapted(member, RunFolder(run.path / member.parent.path.name), settings, command)
    parent, labels, protocol = adapted.parent, adapted.labels, settings.protocol
    scored = held_out(labels)
    if not scored.samples:  # a stage that no label concerns
        copy_model(parent, run)
        return notes
    spec = _renewed_spec(adapted, run, protocol)
    write_json(run.spec, spec)
    if not adapted.members:
        _write_weights(adapted, run)
        notes += _write_reference(labels, spec, parent, run)
    if adapted.model and not adapted.rehearsed:
        notes.append("It has not gone over its earlier images again. For photos like those, keep the old run.")
    run.write_seen(Signatures(labels.samples).as_seen().joined(parent.read_seen()))
    found = as_calibrated(adapted.after, spec) if adapted.model else adapted.after
    found.save(run.predictions("val"))
    write_errors(run, scored.samples, as_counted(found, spec), labels.classes)
    record = _record(adapted, settings, command)
    write_json(run.record, record)

    before = evaluate(scored, {"val": adapted.before}, protocol, parent.read_spec().thresholds())
    after = evaluate(scored, {"val": found}, protocol, spec.thresholds(), "out-of-fold")
    after = after.noting(*dict.fromkeys(notes), *_notes_on_labels(labels, run))
    adaptation = _adaptation(adapted, before, after, protocol)
    _write_report(run, record, after, adaptation)
    write_json(run.metrics, after.metrics.as_stored() | {"adaptation": adaptation})
    return notes


def _renewed_spec(adapted: Adapted, run: RunFolder, protocol: Protocol) -> ModelSpec:
    spec = msgspec.structs.replace(adapted.pipeline.spec, roles=adapted.pipeline.spec.roles | adapted.labels.roles)
    if spec.kind == "two_stage" and spec.arguments.get("renamed"):
        detector, classifier = (RunFolder(run.path / name).read_spec() for name in spec.members)
        return spec.with_thresholds(naming_thresholds(detector, classifier, spec.arguments["renamed"]))
    if spec.task == "detection":
        return spec.with_thresholds(_thresholds(adapted, protocol))
    if adapted.why_kept:
        return spec
    calibration = _temperature(adapted) if adapted.model else None
    return msgspec.structs.replace(spec, calibration=calibration, decision_weights=())


def _thresholds(adapted: Adapted, protocol: Protocol) -> Thresholds:
    """From the photos that were reviewed whole. A class with few cells there keeps the threshold that it had."""
    old, classes = adapted.pipeline.spec.thresholds(), adapted.labels.classes
    samples = [sample for sample in held_out(adapted.labels).samples if sample.confirmed is None]
    has_enough = class_counts(samples, len(classes)).sum(axis=0) >= CELLS_FOR_A_THRESHOLD
    if not has_enough.any():
        return old
    records = collect(samples, classes, adapted.after.only(sample.id for sample in samples), protocol)
    assert isinstance(records, DetectionRecords)
    pooled = records.best_threshold() or old.pooled
    if len(classes) == 1 or protocol.version == 1:
        return Thresholds(pooled)
    own = [(has_enough[k] and records.best_threshold(k)) or float(kept) for k, kept in enumerate(old.of(classes))]
    return Thresholds(pooled, dict(zip(classes, own, strict=True)))


def _temperature(adapted: Adapted) -> Calibration:
    """It changes no call. A few labels that were picked for review say nothing of how common each class is."""
    samples, count = held_out(adapted.labels).samples, len(adapted.labels.classes)
    probabilities = np.array([adapted.after.images[sample.id] for sample in samples])
    fitted = fit_calibration(probabilities, np.array([sample.label for sample in samples]), np.ones(count))
    return Calibration(fitted.power, (1.0,) * count)


def _write_weights(adapted: Adapted, run: RunFolder) -> None:
    """New weights get their ONNX graph at their first use, which spares this command its slowest step."""
    if adapted.model:
        return save_weights(adapted.model, run.weights)
    for file in (adapted.parent.weights, adapted.parent.graph, adapted.parent.precision_trial):
        if file.exists():
            copy_file(file, run.path / file.name)


def _write_reference(labels: Dataset, spec: ModelSpec, parent: RunFolder, run: RunFolder) -> list[str]:
    if spec.kind == "own_scale":  # a photo's nuclei may have any size
        return []
    try:
        reference_of_samples(labels.name, labels.samples, scale_of(spec.preprocessing)).save(run.reference)
    except TooFewNucleiError:
        if parent.reference.exists():
            copy_file(parent.reference, run.reference)
        return ["Too few nuclei for a new quality reference, so `predict` may still call this lab's photos foreign."]
    return []


def _notes_on_labels(labels: Dataset, run: RunFolder) -> list[str]:
    cells = class_counts(held_out(labels).samples, len(labels.classes)).sum(axis=0)
    notes = []
    if absent := [name for name, count in zip(labels.classes, cells, strict=True) if not count]:
        notes.append(f"No confirmed cell is {some(absent, 8)}, so nothing here shows how well it knows those.")
    if partly := len({sample.image_id for sample in labels.samples if sample.confirmed is not None}):
        notes.append(
            f"Only the confirmed cells count in {counted(partly, 'photo')} that nobody reviewed whole. Thresholds and "
            "error rates don't rest on those photos."
        )
    if not run.errors.exists():
        notes.append(
            "Its error rates are unknown, so only a review will settle a count. They take photos that were reviewed "
            "whole, for all of its classes."
        )
    return notes


def _record(adapted: Adapted, settings: AdaptSettings, command: str) -> RunRecord:
    earlier = adapted.parent.read_record().training
    training = msgspec.structs.replace(
        earlier,
        dataset=f"{earlier.dataset}, then {adapted.labels.name}" if not adapted.why_kept else earlier.dataset,
        command=f"{earlier.command} && {command}",
        settings=earlier.settings | {"adapted": settings.recipe() | {"to": adapted.labels.name}},
    )
    return Origin(command, settings, settings.protocol, training).record(held_out(adapted.labels))


def _adaptation(adapted: Adapted, before: Evaluation, after: Evaluation, protocol: Protocol) -> Adaptation:
    samples, metric = adapted.labels.samples, adapted.metric
    resampling, interval = Resampling(after.records["val"].samples, protocol.resamples), None
    if resampling.possible:
        old = before.records["val"].weighted(resampling.weights, resampling.group).overall
        new = after.records["val"].weighted(resampling.weights, resampling.group).overall
        gain = new[metric] - old[metric]
        reach = resampling.half_width(gain)
        interval = None if reach is None else (round(float(gain[0]) - reach, 4), round(float(gain[0]) + reach, 4))
    networks = [
        NetworkOutcome(_name_within(part, adapted), part.metric, *part.scores, part.why_kept, part.rehearsed)
        for part in adapted.networks()
    ]
    is_detection = after.metrics.task == "detection"
    cells = sum(len(confirmed_cells(sample)) for sample in samples) if is_detection else len(samples)
    return Adaptation(
        parent=adapted.parent.name,
        metric=metric,
        changed=not adapted.why_kept,
        folds=len(adapted.folds),
        images=len(samples),
        cells=cells,
        before=before.metrics.splits["val"].as_stored(),
        rare_classes=[adapted.labels.classes[k] for k in rare_classes(held_out(adapted.labels))],
        without_them=adapted.scores,
        gain_interval=interval,
        networks=networks,
    )


def _name_within(network: Adapted, whole: Adapted) -> str:
    name = network.pipeline.spec.name
    return f"{network.parent.path.relative_to(whole.parent.path).as_posix()} ({name})" if whole.members else name


def _write_report(run: RunFolder, record: RunRecord, after: Evaluation, adaptation: Adaptation) -> None:
    document, records = adaptation_document(after.metrics, adaptation), after.records["val"]
    document.galleries = mistakes(records)
    if isinstance(records, DetectionRecords):
        document.galleries["Whole images"], document.legend = example_pictures(records), LEGEND
    document.facts = {
        "Command": record.command,
        "Learnt from": record.training.dataset,
        "Pretrained on": str(record.training.pretraining),
        "Finished": record.finished,
    }
    write_text(run.report, document.html())
