"""A detector proposes cells, and a classifier confirms them (a cascade) or names them (a differential count)."""

from collections.abc import Sequence

import msgspec
import numpy as np

from bench.core.dataset import Sample
from bench.core.errors import UserError
from bench.core.geometry import squares_around
from bench.core.model import ModelSpec, TwoStageArguments
from bench.core.names import loose, positions_in
from bench.core.predictions import SCORE_DECIMALS, Detections, Prediction, Predictions, called
from bench.core.protocol import Thresholds
from bench.core.roles import Roles, class_named
from bench.data.crops import MARGIN
from bench.imaging.photo import Photo
from bench.inference.pipelines.base import Pipeline, SlidePart, Stage
from bench.runs.folder import RunFolder

_ONE_CELL_MARGIN = 0.78  # in PBC and its like, the cell spans 39% of its image
_FRAMED_MARGIN = 0.3  # room for a classifier that frames the cell itself
_PROPOSAL_SHARE = 0.5  # of the detector's threshold, where no validation chooses one


class TwoStage(Pipeline):
    def __init__(self, spec: ModelSpec, detector: Pipeline, classifier: Pipeline) -> None:
        super().__init__(spec)
        self.detector, self.classifier = detector, classifier
        try:
            self.arguments = msgspec.convert(spec.arguments, TwoStageArguments)
        except msgspec.ValidationError as error:
            raise UserError(f"The model.json of {spec.name} doesn't describe two stages: {error}.") from error

    def stages(self) -> list[Stage]:
        named = self.classifier.spec.classes if self.arguments.renamed else ()
        second = [Stage(stage.run, self.arguments.margin, named) for stage in self.classifier.stages()]
        return [*self.detector.stages(), *second]

    def predict(self, samples: Sequence[Sample]) -> Predictions:
        return self.examine_all(self.detector.predict(samples), samples)

    def examine_all(self, proposals: Predictions, samples: Sequence[Sample]) -> Predictions:
        images: dict[str, Prediction] = {
            sample.id: self._examine(proposals.images[sample.id], Photo(sample.image)) for sample in samples
        }
        return Predictions("detection", self.spec.classes, images)

    def find(self, photo: Photo, least_score: float = 0, part: SlidePart | None = None) -> Prediction:
        # Below this, not even a certain classifier would lift a proposal to the least score.
        weight = self.arguments.classifier_weight
        hopeless = least_score ** (1 / (1 - weight)) if weight < 1 else 0
        return self._examine(self.detector.find(photo, hopeless, part), photo, hopeless)

    def _examine(self, proposed: Prediction, photo: Photo, least_score: float = 0) -> Detections:
        assert isinstance(proposed, Detections)
        found = proposed.where(proposed.scores >= max(self.arguments.proposal_threshold, least_score))
        found, second = self._named(found, photo) if self.arguments.renamed else self._confirmed(found, photo)
        weight = self.arguments.classifier_weight
        scores = (found.scores ** (1 - weight) * second**weight).round(SCORE_DECIMALS)
        return found._replace(scores=scores, stages=np.column_stack([found.scores, second]))

    def _confirmed(self, found: Detections, photo: Photo) -> tuple[Detections, np.ndarray]:
        columns = positions_in(self.classifier.spec.classes, self.detector.spec.classes)[found.classes]
        return found, self._probabilities(found.xyxy, photo)[np.arange(len(columns)), columns]

    def _named(self, found: Detections, photo: Photo) -> tuple[Detections, np.ndarray]:
        """The classifier's classes come first among the pipeline's."""
        proposed_classes = self.detector.spec.classes
        is_renamed = np.isin(found.classes, positions_in(proposed_classes, self.arguments.renamed))
        named = self._probabilities(found.xyxy[is_renamed], photo)
        classes = positions_in(self.spec.classes, proposed_classes)[found.classes]
        second = np.ones(len(is_renamed))
        classes[is_renamed] = calls = called(named, self.classifier.spec.decision_weights)
        second[is_renamed] = named[np.arange(len(calls)), calls]
        probabilities = np.full((len(classes), named.shape[1]), np.nan)
        probabilities[is_renamed] = named
        return found._replace(classes=classes, probabilities=probabilities), second

    def _probabilities(self, boxes: np.ndarray, photo: Photo) -> np.ndarray:
        return self.classifier.classify(photo, squares_around(boxes, photo.size, self.arguments.margin))


def two_stage_spec(
    detector: RunFolder, classifier: RunFolder, renamed_class: str | None = None, margin: float | None = None
) -> ModelSpec:
    """A classifier that knows the detector's classes and a background confirms. Any other names."""
    first, second = detector.read_spec(), classifier.read_spec()
    if (first.task, second.task) != ("detection", "classification"):
        raise UserError(f"Two stages need a detector and a classifier; {detector.path} and {classifier.path} are not.")
    renamed = _renamed_classes(first, second, renamed_class)
    margin = margin_of(classifier) if margin is None else margin
    if renamed:
        # A white cell counts once it is found, however unsure its name is.
        arguments = TwoStageArguments(0, margin, 0, renamed)
        thresholds = naming_thresholds(first, second, renamed)
        kept = [name for name in first.classes if name not in renamed and not _is_among(name, second.classes)]
        classes = (*second.classes, *kept)
    else:
        lowest, classes = float(first.thresholds().of(first.classes).min()), first.classes
        arguments = TwoStageArguments(_PROPOSAL_SHARE * lowest, margin, 0.5)
        thresholds = Thresholds(round((lowest * 0.5) ** 0.5, SCORE_DECIMALS))
    inherited = {Roles(first.classes, first.roles)[name] for name in renamed}
    known = Roles(second.classes, second.roles)
    # Whatever a white cell is named, it stays one, unless the name's role is known to be another.
    roles = dict.fromkeys(known.having(None), "white_cell") if renamed_class or inherited == {"white_cell"} else {}
    return msgspec.structs.replace(
        first,
        name=f"{first.name} and {second.name}",
        kind="two_stage",
        members=("detector", "classifier"),
        family="",
        arguments=msgspec.to_builtins(arguments),
        classes=classes,
        roles=first.roles | roles | second.roles,
    ).with_thresholds(thresholds)


def naming_thresholds(detector: ModelSpec, classifier: ModelSpec, renamed: Sequence[str]) -> Thresholds:
    """A cell that is given a name keeps the threshold of what it was found as."""
    found = detector.thresholds()
    if not found.by_class:
        return found
    kept = {name: threshold for name, threshold in found.by_class.items() if name not in renamed}
    return Thresholds(found.pooled, dict.fromkeys(classifier.classes, float(found.of(renamed).min())) | kept)


def named_classes(run: RunFolder) -> list[str]:
    """Those of a two-stage run's classes that its classifier gives."""
    spec = run.read_spec()
    if not (renamed := spec.arguments.get("renamed") if spec.kind == "two_stage" else None):
        return []
    is_new = positions_in(run.members()[0].read_spec().classes, spec.classes) < 0
    return [name for name, new in zip(spec.classes, is_new, strict=True) if new or name in renamed]


def _renamed_classes(first: ModelSpec, second: ModelSpec, given: str | None) -> tuple[str, ...]:
    if given:
        return (class_named(first.classes, given, "leukocyte_class"),)
    shared = tuple(name for name in first.classes if _is_among(name, second.classes))
    further = [name for name in second.classes if not _is_among(name, first.classes)]
    if shared == first.classes and further and set(further) <= set(Roles(second.classes, second.roles).having("other")):
        return ()
    white_cells = [name for name in Roles(first.classes, first.roles).having("white_cell") if name not in shared]
    if len(first.classes) == 1:
        return first.classes
    if len(white_cells) == 1 and further:
        return tuple(white_cells)
    if len(shared) > 1:
        return shared
    raise UserError(f"Which of {', '.join(first.classes)} should the classifier name? Say so with leukocyte_class=.")


def _is_among(name: str, classes: Sequence[str]) -> bool:
    return loose(name) in map(loose, classes)


def margin_of(classifier: RunFolder) -> float:
    """A cell is cut out as the classifier's training images framed theirs."""
    if classifier.read_spec().preprocessing.frames_cell:
        return _FRAMED_MARGIN
    return MARGIN if classifier.read_record().source["dataset"].get("crops") else _ONE_CELL_MARGIN
