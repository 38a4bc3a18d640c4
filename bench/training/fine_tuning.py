"""`pretrained=<run>` with that run's model and classes: it goes on from there, and must not undo what the run knows."""

import msgspec

from bench.core.dataset import Dataset
from bench.core.files import typed
from bench.core.model import ModelSpec
from bench.core.names import loose, positions_in
from bench.data.class_map import in_classes_of
from bench.runs.folder import RunFolder
from bench.training.settings import TrainerSettings, TrainSettings


def parent_network(settings: TrainSettings, dataset: Dataset) -> RunFolder | None:
    """The parent's network, if it is of this model and has these classes."""
    parent = settings.parent_run()
    for network in parent.networks() if parent else []:
        spec = network.read_spec()
        has_the_classes = set(map(loose, spec.classes)) == set(map(loose, dataset.classes))
        if has_the_classes and (spec.family, spec.name) == (settings.model["family"], settings.model["name"]):
            return network
    return None


def in_parents_order(dataset: Dataset, settings: TrainSettings) -> Dataset:
    """Else each class would start from another's weights."""
    if not (network := parent_network(settings, dataset)):
        return dataset
    order = positions_in(dataset.classes, network.read_spec().classes)
    return in_classes_of(dataset, [dataset.classes[at] for at in order])


def made_gentle(settings: TrainSettings, dataset: Dataset) -> TrainSettings:
    """With the keys under `trainer.gentle` in force; or with none, where they don't apply."""
    gentle = settings.trainer.gentle if parent_network(settings, dataset) else None
    in_force = {key: value for key, value in (gentle or {}).items() if key != "keeps_preprocessing"}
    keys = msgspec.structs.asdict(settings.trainer) | in_force | {"gentle": gentle}
    return msgspec.structs.replace(settings, trainer=typed(keys, TrainerSettings))


def kept_spec(settings: TrainSettings, dataset: Dataset) -> ModelSpec | None:
    """The parent's, where the new run is to see images just as that does."""
    network = parent_network(settings, dataset)
    if not network or not (settings.trainer.gentle or {}).get("keeps_preprocessing"):
        return None
    spec = network.read_spec()
    tiling, tile_mpp = spec.preprocessing.tiling, settings.dataset.resolution.tile_mpp
    return spec if (tiling.mpp if tiling else None) == tile_mpp else None
