"""What a result should say of the model behind it."""

from collections.abc import Sequence

from bench.core.model import ModelSpec
from bench.core.names import loose
from bench.core.roles import Roles
from bench.inference.pipelines.base import Pipeline
from bench.runs.folder import RunFolder
from bench.scoring.error_rates import ErrorRates

_BLASTS = {"blast", "blastcell", "myeloblast", "lymphoblast"}
_LEAST_RECALL, _LEAST_CELLS = 0.5, 5


def learnt_from(pipeline: Pipeline) -> str:
    sources = []
    for stage in pipeline.stages():
        training = stage.run.read_record().training
        synthetic = (
            ", which is synthetic: it says nothing about real cells" if stage.run.read_metrics().synthetic else ""
        )
        before = f" (after {training.pretraining.data})" if training.pretraining.source else ""
        also = f" and {training.also}" if training.also else ""
        sources.append(f"{training.dataset}{also}{before}{synthetic}")
    return f"The model learnt from {'; and from '.join(dict.fromkeys(sources))}."


def what_it_cannot_name(roles: Roles) -> str:
    """A differential looks normal where the abnormal cells have no class."""
    names = {loose(name).removesuffix("s") for name in roles.classes}
    if not roles.leukocytes or names & _BLASTS:
        return ""
    return " It cannot name blasts or other abnormal cells: each of those is counted as one of its own classes."


def stored_errors(spec: ModelSpec, runs: Sequence[RunFolder]) -> ErrorRates | None:
    """The model's mistakes in validation. Two stages that were never scored together have those of each in turn."""
    errors = runs[0].read_errors() if len(runs) == 1 else None
    if not errors and spec.kind == "two_stage" and (renamed := spec.arguments.get("renamed")):
        of_detector, of_classifier = map(RunFolder.read_errors, runs if len(runs) > 1 else runs[0].members())
        errors = of_detector and of_classifier and of_classifier.after(of_detector, renamed)
    return errors


def why_errors_may_differ(errors: ErrorRates | None, runs: Sequence[RunFolder], has_own_thresholds: bool) -> str:
    """Empty if there are none, or if they hold for any photos that pass the quality check."""
    if not errors:
        return ""
    if errors.from_other_labs:
        return "the model's mistakes were measured in other labs"
    if not has_own_thresholds:
        return "the model's mistakes were measured at another threshold"
    if not any(network.reference.exists() for run in runs for network in run.networks()):
        return "the model has no quality reference to check the preparation by"
    return ""


def weak_classes(runs: Sequence[RunFolder]) -> list[str]:
    """Those of which validation found under half."""
    weak = []
    for validation in filter(None, (run.read_metrics().val for run in runs)):
        for name, row in validation.breakdowns.get("class", {}).items():
            recall = row.get("recall", row.get("sensitivity"))
            if (row["cells"] or 0) >= _LEAST_CELLS and (recall or 0) < _LEAST_RECALL:
                weak.append(name)
    return weak
