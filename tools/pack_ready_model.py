"""Makes a finished run a ready model: python tools/pack_ready_model.py <run> <folder>

Its weights are stored in 16 bits, and no local path or prediction goes with it. Its card, README.md, is kept.
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import safetensors.torch

from bench.core.files import write_json
from bench.core.parallel import evenly
from bench.inference.export import export
from bench.inference.loading import Loader, stand_in_picture
from bench.leaderboard.privacy import public
from bench.runs.folder import RunFolder
from bench.runs.labels import labels_of
from bench.runs.ready import READY
from bench.workflows.precision_trial import try_bf16


def pack(source, target):
    target.path.mkdir(parents=True, exist_ok=True)
    for file in source.model_files():
        if file.name in ("run.json", "metrics.json"):
            write_json(target.path / file.name, without_local_paths(json.loads(file.read_text())), indent=-1)
        elif file.suffix == ".json":
            shutil.copyfile(file, target.path / file.name)
    for member in source.members():
        pack(member, RunFolder(target.path / member.path.name))
    if source.weights.exists():
        weights = safetensors.torch.load_file(source.weights)
        halved = {name: halve(tensor) for name, tensor in weights.items()}
        target.weights.write_bytes(safetensors.torch.save(halved))
        repeat_precision_trial(source, target)


def halve(tensor):
    """BatchNorm's statistics may not fit 16 bits, and are few."""
    return tensor.half() if tensor.is_floating_point() and tensor.ndim > 1 and tensor.numel() > 64 else tensor


def without_local_paths(stored):
    if not isinstance(stored, dict):
        return public(stored)
    return {key: "data" if key == "data_root" else without_local_paths(value) for key, value in stored.items()}


def repeat_precision_trial(source, target):
    """The stored one was of other weights."""
    if not source.split.exists():  # a member of a combined run, which was packed before it was combined
        return
    spec = target.read_spec()
    samples = evenly(labels_of(source, os.environ.get("BENCH_DATA", "data")).validation(), 200)
    export(target, spec, False, target.graph, [stand_in_picture(spec)])
    try_bf16(target, spec, samples, Loader().load(target).predict(samples))
    target.graph.unlink()


if __name__ == "__main__":
    pack(RunFolder.of_finished(sys.argv[1]), RunFolder(sys.argv[2]))
