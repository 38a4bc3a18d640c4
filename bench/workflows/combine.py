"""`combine`: an ensemble or a two-stage pipeline of finished runs, as a run that stands on its own."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec

from bench.core.dataset import Dataset
from bench.core.errors import UserError, say
from bench.core.files import replacing, write_json
from bench.core.model import ModelSpec
from bench.core.names import positions_in
from bench.core.predictions import Predictions
from bench.core.protocol import Protocol
from bench.data.copies import Signatures, marked_as_leaked
from bench.inference.loading import Loader
from bench.inference.pipelines.ensemble import vote_on_all
from bench.inference.pipelines.two_stage import two_stage_spec
from bench.runs.folder import RunFolder, finished_runs
from bench.runs.labels import labels_of, source_of
from bench.runs.record import Training
from bench.runs.specs import ensemble_spec
from bench.scoring.error_rates import as_counted
from bench.scoring.metrics import Metrics
from bench.scoring.scorer import Evaluation, evaluate
from bench.workflows.publish import Origin, publish, write_errors

Members = Mapping[str, RunFolder]  # by the names of their folders in the new run


class CombineSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    runs: list[str] | str | None
    detector: str | None
    classifier: str | None
    leukocyte_class: str | None
    margin: Annotated[float, msgspec.Meta(ge=0, le=5)] | None
    data_root: str
    trust: bool
    protocol: Protocol
    out: str


class _UnscoredError(UserError):
    """There are no labelled images that the new run could fairly be scored on."""


def combine(settings: CombineSettings, command: str = "") -> Metrics:
    members, spec = _members_and_spec(settings)
    run = RunFolder(settings.out)
    if any(run.path.resolve().is_relative_to(member.path.resolve()) for member in members.values()):
        raise UserError(f"out={run.path} lies in one of the runs to combine. Choose another.")
    identity = {"members": [member.digest() for member in members.values()], "arguments": spec.arguments}
    with run.claim(identity | {"protocol": settings.protocol}, settings):
        if run.finished:
            say(f"{run.path} is already finished; nothing was changed.")
            return run.read_metrics()
        for name, member in members.items():
            copy_model(member, RunFolder(run.path / name))
        write_json(run.spec, spec)
        dataset, predictions, evaluation = _scored(run, members, settings)
        if evaluation.metrics.test:
            write_json(run.spec, spec.with_thresholds(evaluation.metrics.test.thresholds))
            write_errors(run, dataset.validation(), as_counted(predictions["val"], run.read_spec()), dataset.classes)
        trainings = {name: member.read_record().training for name, member in members.items()}
        recipe = {"kind": spec.kind, **spec.arguments, **{name: part.settings for name, part in trainings.items()}}
        training = combined_training(list(trainings.values()), spec.name, command, recipe, members=trainings)
        source = source_of(next(iter(members.values())), settings.data_root)
        publish(run, Origin(command, source, settings.protocol, training), dataset, predictions, evaluation)
        return evaluation.metrics


def combined_training(
    parts: Sequence[Training], name: str, command: str, recipe: dict[str, Any], **fields: Any
) -> Training:
    """It takes on the strictest of its parts' pretrained weights: those with a licence, AGPL before others."""
    starts = [part.pretraining for part in parts]
    pretraining = max(starts, key=lambda start: ("GPL" in str(start.licence), bool(start.source)))
    joined = {
        "model": name,
        "dataset": " and ".join(dict.fromkeys(part.dataset for part in parts)),
        "command": command,
        "pretraining": pretraining,
        "parameters": sum(part.parameters for part in parts),
        "seconds": round(sum(part.seconds for part in parts), 1),
        "settings": recipe,
    }
    return msgspec.structs.replace(parts[0], **joined | fields)


def _members_and_spec(settings: CombineSettings) -> tuple[Members, ModelSpec]:
    if settings.detector and settings.classifier and not settings.runs:
        detector = RunFolder.of_finished(settings.detector)
        classifier = RunFolder.of_finished(settings.classifier)
        spec = two_stage_spec(detector, classifier, settings.leukocyte_class, settings.margin)
        return dict(zip(spec.members, (detector, classifier), strict=True)), spec
    if not settings.runs or settings.detector or settings.classifier:
        raise UserError("`combine` needs either runs=[a,b,c], or both detector= and classifier=.")
    runs = finished_runs([settings.runs] if isinstance(settings.runs, str) else settings.runs)
    if len(runs) < 2:
        raise UserError("An ensemble needs at least two runs, as in runs=[a,b].")
    members = {f"member-{number}": run for number, run in enumerate(runs, start=1)}
    return members, ensemble_spec({name: run.read_spec() for name, run in members.items()})


def copy_file(source: Path, target: Path) -> None:
    with replacing(target) as partial:
        shutil.copyfile(source, partial)


def copy_model(source: RunFolder, target: RunFolder) -> None:
    for file in source.model_files():
        copy_file(file, target.path / file.name)
    for member in source.members():
        copy_model(member, RunFolder(target.path / member.path.name))


def _scored(
    run: RunFolder, members: Members, settings: CombineSettings
) -> tuple[Dataset, dict[str, Predictions], Evaluation]:
    spec, runs = run.read_spec(), list(members.values())
    try:
        dataset = _held_out_labels(run, runs, settings.data_root)
    except _UnscoredError as reason:
        of_members = [member.read_metrics() for member in runs]
        name = " and ".join(dict.fromkeys(metrics.dataset for metrics in of_members))
        synthetic = any(metrics.synthetic for metrics in of_members)
        notes = [f"Not scored: {reason} Score it with `test` on other labelled images."]
        unscored = Evaluation({}, Metrics(spec.task, name, synthetic, notes=notes))
        return Dataset(name, spec.task, spec.classes, ()), {}, unscored
    splits = ("val", "test")
    if spec.kind == "ensemble":  # its members' stored predictions are all that it takes
        stored = [member.read_predictions() for member in runs]
        predictions = {split: vote_on_all(spec, [found[split] for found in stored]) for split in splits}
    else:
        pipeline = Loader(settings.trust).load(run)
        predictions = {split: pipeline.predict(dataset.split(split)) for split in splits}
    evaluation = evaluate(dataset, predictions, settings.protocol)
    on_the_split = [note for note in runs[0].read_metrics().notes if note not in evaluation.metrics.notes]
    return dataset, predictions, evaluation.noting(*on_the_split)


def _held_out_labels(run: RunFolder, members: Sequence[RunFolder], data_root: str) -> Dataset:
    spec, held_out = run.read_spec(), [_held_out_fingerprints(member) for member in members]
    if None in held_out[0] or (spec.kind == "ensemble" and len(set(held_out)) > 1):
        raise _UnscoredError("its members share no validation and test images that none of them has learnt from.")
    try:
        dataset = labels_of(members[0], data_root)
        seen_in_test = Signatures(dataset.split("test")).known_to(run.read_seen())
    except UserError as error:
        raise _UnscoredError(str(error)) from error
    if (positions_in(dataset.classes, spec.classes) < 0).any():
        raise _UnscoredError(f"the labels of {dataset.name} don't have its classes.")
    if 2 * len(seen_in_test) > len({sample.image_id for sample in dataset.split("test")}):
        raise _UnscoredError("one of its members has learnt from most test images.")
    return marked_as_leaked(dataset, seen_in_test)


def _held_out_fingerprints(run: RunFolder) -> tuple[str | None, str | None]:
    fingerprints = run.read_record().fingerprints
    return fingerprints.get("val"), fingerprints.get("test")
