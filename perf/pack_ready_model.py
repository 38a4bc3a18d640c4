"""Makes a ready model of a finished run, or of a detector and a classifier.

python perf/pack_ready_model.py <data root> zoo/ready/<name> <run> [<classifier's run>]

It keeps the card that is there. What it writes holds no image, label, prediction or local path.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from safetensors.torch import load_file, save_file

import bench
from bench.core.files import write_json
from bench.leaderboard.privacy import public, public_command
from bench.runs.folder import RunFolder
from bench.runs.labels import labels_of
from bench.workflows.deploy import make_deployable


def halved(run, folder, root):
    """A copy with its matrices in 16 bits. The trial of bfloat16 belongs to the weights, so it is made again."""
    copy = RunFolder(shutil.copytree(run, folder))
    weights = {name: tensor.half() if tensor.ndim > 1 else tensor for name, tensor in load_file(copy.weights).items()}
    save_file(weights, copy.weights)
    for note in make_deployable(copy, copy.read_spec(), labels_of(copy, root), copy.read_predictions()["val"]):
        print(note)
    return copy


def without_paths(record):
    """Of `run.json`, at any depth."""
    if not isinstance(record, dict):
        return public(record)
    cleaned = {key: without_paths(value) for key, value in record.items()}
    return cleaned | ({"command": public_command(record["command"])} if "command" in record else {})


def copy_model(source, target):
    target.path.mkdir(parents=True, exist_ok=True)
    for file in set(source.model_files()) - {source.graph, source.report}:
        shutil.copyfile(file, target.path / file.name)
    if errors := source.read_errors():
        write_json(target.errors, errors.for_other_labs(), indent=-1)
    write_json(target.record, without_paths(json.loads(source.record.read_text())))
    for member in source.members():
        copy_model(member, RunFolder(target.path / member.path.name))


def main(root, target, *runs):
    with tempfile.TemporaryDirectory() as scratch:
        stages = [
            halved(run, Path(scratch, name), root) for run, name in zip(runs, ("detector", "classifier"), strict=False)
        ]
        if len(stages) == 2:
            bench.combine(detector=stages[0].path, classifier=stages[1].path, data_root=root, out=Path(scratch, "both"))
            stages = [RunFolder(Path(scratch, "both"))]
        copy_model(stages[0], RunFolder(target))


if __name__ == "__main__":
    main(*sys.argv[1:])
