"""From settings and data to an untrained model and its `model.json`."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import torch

from bench.core.dataset import SPLITS, Dataset, Task, class_counts
from bench.core.errors import UserError, some
from bench.core.model import Limits, ModelSpec, Preprocessing, Pretraining
from bench.core.parallel import evenly
from bench.core.roles import Roles, roles_by_class
from bench.imaging.batching import Preprocessor
from bench.imaging.stain import fit_lamp, fit_target
from bench.inference.engines.torch_backend import read_weights
from bench.runs.folder import RunFolder
from bench.training import sizing
from bench.training.fine_tuning import kept_spec, parent_network
from bench.training.settings import TrainSettings
from zoo.base import Model
from zoo.registry import build, family_class

_MOST_PER_IMAGE, _MOST_PER_TILE, _MOST_PER_FIELD = 300, 30, 3000  # detections, unless the labels are denser
_COLOUR_SAMPLES = 100  # images from which the lamp and the stain are measured


class Geometry(NamedTuple):
    preprocessing: Preprocessing
    cell_sizes: np.ndarray | None = None  # each training cell's width and height, in the model's pixels
    most_detections: int = _MOST_PER_IMAGE
    notes: Sequence[str] = ()


def model_family(settings: TrainSettings) -> type[Model]:
    if not {"name", "family"} <= settings.model.keys():
        raise UserError(
            "A model's YAML file needs a `name` and a `family` (module.Class). If it has them under `model:`, its "
            "very first line must be `# @package _global_`."
        )
    return family_class(settings.model["family"], trust=True)  # the user's own command names it


def check_task(settings: TrainSettings, task: Task) -> None:
    model_task = model_family(settings).task
    if model_task != task:
        fixes = {
            "detection": "model=yolov8n, or classify its cells with dataset.crops=true",
            "classification": "model=resnet18",
        }
        model, dataset = settings.model["name"], settings.dataset.name
        raise UserError(f"model={model} is for {model_task}, but {dataset} is for {task}. Try {fixes[task]}.")
    settings.ranking_metric(task)


def check_trainable(dataset: Dataset, needed: Sequence[str] = SPLITS) -> list[str]:
    """Refuses splits that cannot give a result, and returns notes on classes that cannot be learnt."""
    counts = {name: class_counts(dataset.split(name), len(dataset.classes)).sum(0) for name in needed}
    if empty := [name for name, cells in counts.items() if not cells.any()]:
        raise UserError(f"The {empty[0]} split of {dataset.name} has no labelled cells. Check its label files.")
    if "val" in needed and not dataset.validation():
        raise UserError(f"Every validation image of {dataset.name} is a copy of a training or test image. Give others.")
    if dataset.task == "classification" and np.count_nonzero(counts["train"]) < 2:
        raise UserError(f"The training split of {dataset.name} has one class only. A classifier needs two or more.")
    unseen = [dataset.classes[k] for k in np.flatnonzero((counts["train"] == 0) & (counts["test"] > 0))]
    return [f"In the test set, but never in training: {some(unseen, 6)}."] if unseen else []


def choose_geometry(settings: TrainSettings, dataset: Dataset) -> Geometry:
    train, tile_mpp = dataset.split("train"), settings.dataset.resolution.tile_mpp
    if kept := kept_spec(settings, dataset):
        densest = max(len(sample.class_indices) for sample in train) if kept.kind == "whole_image" else 0
        return Geometry(kept.preprocessing, None, max(kept.limits.max_detections, 4 * densest))
    if dataset.task == "classification":
        are_leukocytes = bool(Roles(dataset.classes, dataset.roles).leukocytes)
        is_framed = are_leukocytes if settings.frame_cell is None else settings.frame_cell
        size = settings.image_size or sizing.classifier_size(is_framed, settings.centre_crop)
        return Geometry(Preprocessing(size, frames_cell=is_framed, centre_crop=settings.centre_crop))
    if settings.centre_crop < 1:
        raise UserError("centre_crop is for classifiers; a detector sees the whole image. Leave it out.")
    if settings.cell_size:
        if tile_mpp:
            raise UserError("cell_size and dataset.tile_mpp each set the scale. Give one of them.")
        sizes = sizing.usual_cell_sizes(dataset, settings.cell_size)
        preprocessing = Preprocessing(settings.image_size or sizing.FIELD_SIZE, cell_sizes=sizes)
        return Geometry(preprocessing, np.outer(np.outer(sizes, (0.5, 1, 2)), (1, 1)), _MOST_PER_FIELD)
    if tile_mpp:
        side = settings.image_size or sizing.TILE_SIZE
        cells = np.concatenate(
            [sizing.cell_sizes(sample) * (sample.image.mpp or tile_mpp) / tile_mpp for sample in train]
        )
        tiling = sizing.choose_tiling(train, cells, tile_mpp, settings.tiles.overlap, side)
        densest = int(min((side / np.median(cells)) ** 2, max(len(sample.boxes) for sample in train)))
        return Geometry(Preprocessing(side, tiling=tiling), cells, max(_MOST_PER_TILE, 4 * densest))
    frames = sizing.Frames.of(train)
    size, notes = sizing.choose_detector_size(dataset, frames, settings.image_size)
    densest = max(len(sample.boxes) for sample in (*train, *dataset.split("val")))
    preprocessing = Preprocessing(size, field_aspect=frames.aspect)
    return Geometry(preprocessing, frames.cell_shares(train) * size, max(_MOST_PER_IMAGE, 4 * densest), notes)


def make_model(settings: TrainSettings, dataset: Dataset, geometry: Geometry) -> tuple[Model, ModelSpec]:
    family = model_family(settings)
    arguments = {key: value for key, value in settings.model.items() if key not in ("name", "family")}
    arguments = family.sized_arguments(arguments, geometry.preprocessing.image_size)
    if geometry.cell_sizes is not None:
        arguments = family.complete_arguments(arguments, geometry.cell_sizes)
    kept = kept_spec(settings, dataset)
    if kept and not family.runs_its_arguments:  # with what the parent's data settled, such as its anchors
        arguments = kept.arguments | {key: value for key, value in arguments.items() if value is not None}
    torch.manual_seed(settings.seed)
    if parent := parent_network(settings, dataset) or settings.parent_run():
        model = build(family, len(dataset.classes), False, arguments)
        _start_from(parent, model, settings.model["name"])
    else:
        model = build(family, len(dataset.classes), _pretrained_weights(settings, dataset), arguments)
    preprocessing = msgspec.structs.replace(geometry.preprocessing, pad_to=model.pad_to, any_size=model.is_local)
    most_detections = geometry.most_detections
    if preprocessing.tiling and preprocessing.any_size:
        most_detections = max(most_detections, _MOST_PER_IMAGE)
    return model, ModelSpec(
        name=settings.model["name"],
        kind=preprocessing.kind,
        family=settings.model["family"],
        arguments=arguments,
        task=dataset.task,
        classes=dataset.classes,
        preprocessing=preprocessing if kept else _with_colour_correction(preprocessing, settings, dataset),
        limits=Limits(settings.protocol.score_floor, most_detections),
        pretraining=model.pretraining,
        roles=roles_by_class(dataset.classes, kept.roles if kept else {}) | dataset.roles,
    )


def _pretrained_weights(settings: TrainSettings, dataset: Dataset) -> bool | str:
    if settings.pretrained is None:
        return not dataset.synthetic
    if isinstance(settings.pretrained, bool):
        return settings.pretrained
    path = Path(settings.pretrained).expanduser()
    if not path.is_file():
        raise UserError(f"pretrained={path}: there is no such file or run. Give one, or pretrained=false.")
    return str(path)


def _with_colour_correction(preprocessing: Preprocessing, settings: TrainSettings, dataset: Dataset) -> Preprocessing:
    preprocessor = Preprocessor(preprocessing, dataset.task)
    refs = [sample.image for sample in evenly(dataset.split("train"), _COLOUR_SAMPLES)]
    preprocessor.fill(refs)
    pictures = (preprocessor.of_file(ref).pixels for ref in refs)
    if settings.normalise_stain:  # which corrects the lamp too
        return msgspec.structs.replace(preprocessing, stain=fit_target(pictures))
    resolution = settings.dataset.resolution
    is_tissue = bool(resolution.tile_mpp or resolution.hit_radius)  # a section leaves no bare slide to go by
    if settings.correct_lamp is False or (is_tissue and not settings.correct_lamp):
        return preprocessing
    return msgspec.structs.replace(preprocessing, lamp=fit_lamp(pictures))


def _start_from(run: RunFolder, model: Model, name: str) -> None:
    """Layers whose shape depends on the classes start afresh. The run's licence carries over."""
    earlier = run.read_record().training
    alike = [network for network in run.networks() if network.read_spec().task == model.task]
    if not alike or model.copy_matching(read_weights(alike[0].weights)) < 0.5:
        raise UserError(f"pretrained={run.path} holds a {earlier.model}, whose weights don't fit model={name}.")
    before = earlier.pretraining
    data = f"{before.data}, then {earlier.dataset}" if before.source else earlier.dataset
    model.pretraining = Pretraining(data, f"run {run.name}", before.licence)
