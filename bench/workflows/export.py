"""`export`: a run's networks as ONNX."""

from pathlib import Path

import numpy as np

from bench.core.errors import UserError, counted
from bench.core.files import write_json
from bench.core.model import ModelSpec
from bench.core.parallel import evenly
from bench.data.loading import read_dataset
from bench.data.settings import DataRoot, DatasetSettings
from bench.imaging.photo import Photo
from bench.inference.export import export
from bench.inference.loading import stand_in_picture
from bench.runs.folder import RunFolder
from bench.runs.labels import labels_of
from bench.runs.results_folder import ResultsFolder
from bench.workflows.features import export_features

_CHECKED_IMAGES = 4


class ExportSettings(DataRoot, frozen=True, kw_only=True, forbid_unknown_fields=True):
    run: str
    dataset: DatasetSettings | None = None
    features: bool
    trust: bool
    out: str


def export_run(settings: ExportSettings) -> list[str]:
    """Returns a line on each graph."""
    run, out = RunFolder.of_finished(settings.run), Path(settings.out).expanduser()
    if settings.features or settings.dataset:
        dataset = read_dataset(settings.source(settings.dataset)) if settings.dataset else None
        return [export_features(run, dataset or labels_of(run, settings.data_root), out, settings.trust)]
    graphs = {_graph_name(network.path.relative_to(run.path)): network for network in run.networks()}
    if out.resolve() == run.path.resolve():
        return [f"{out / name}: {_export(network, run, settings, out / name)}" for name, network in graphs.items()]
    with ResultsFolder(out, "export", [*graphs, "pipeline.json"]).writing(run.digest()) as folder:
        lines = [f"{out / name}: {_export(network, run, settings, folder / name)}" for name, network in graphs.items()]
        if run.members():
            write_json(folder / "pipeline.json", _pipeline(run, run))
            lines.append(f"{out / 'pipeline.json'} says how they are joined.")
    return lines


def _graph_name(member: Path) -> str:
    return "model.onnx" if member.parts in ((), ("detector",)) else f"{'-'.join(member.parts)}.onnx"


def _pipeline(run: RunFolder, top: RunFolder) -> object:
    if not run.members():
        return _graph_name(run.path.relative_to(top.path))
    spec = run.read_spec()
    keys = ("format", "kind", "arguments", "classes", "threshold", "class_thresholds", "decision_weights")
    described = {key: getattr(spec, key) for key in keys}
    return described | {"members": [_pipeline(member, top) for member in run.members()]}


def _export(network: RunFolder, run: RunFolder, settings: ExportSettings, target: Path) -> str:
    spec = network.read_spec()
    pictures, whose = _pictures(run, spec, settings.data_root)
    gap, boxes = export(network, spec, settings.trust, target, pictures)
    compared = (
        f"{counted(boxes, 'confident box')} and their scores" if spec.task == "detection" else "the probabilities"
    )
    return f"on {whose}, {compared} agree with torch within {gap:.1g}."


def _pictures(run: RunFolder, spec: ModelSpec, data_root: str) -> tuple[list[np.ndarray], str]:
    try:
        images = [sample.image for sample in evenly(labels_of(run, data_root).split("val"), _CHECKED_IMAGES)]
        pictures = [Photo(image).crops([image.extent], spec.preprocessing.image_size)[0] for image in images]
    except UserError:
        pictures = []
    if not pictures:
        return [stand_in_picture(spec)], "a generated smear, as no validation images were found"
    return pictures, counted(len(pictures), "validation image")
