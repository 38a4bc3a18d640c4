"""The CUDA path: on a stand-in everywhere, and for real where there is a GPU."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from fake_gpu import CUDA, FakeGpu, placed
from helpers import QUICK, load, read_json, settings
from test_zoo import MODELS

from bench.core.errors import UserError
from bench.core.model import Targets
from bench.inference.engines.devices import usable_gpu
from bench.inference.engines.model_input import as_input
from bench.inference.engines.torch_backend import TorchBackend, channels_last, full_precision
from bench.training.hardware import device_of
from bench.training.preparation import choose_geometry, make_model, model_family
from zoo.base import FittedClassifier

OF_THE_ZOO = [name for name in MODELS if name not in ("mmdet", "rtmdet_tiny", "yolov8s", "yolov8m")]


def test_the_stand_in_catches_a_tensor_on_the_wrong_device():
    with FakeGpu():
        there = torch.ones(2, device="cuda")
        assert ((there * torch.tensor(2)).device, there.cpu().numpy().sum()) == (CUDA, 2)
        with pytest.raises(RuntimeError, match="two devices"):
            there + torch.ones(2)


@pytest.mark.parametrize("name", OF_THE_ZOO)
def test_no_model_leaves_a_tensor_on_the_wrong_device(smears, cells, name):
    detects = model_family(settings(f"model={name}")).task == "detection"
    data = smears if detects else cells
    chosen, dataset = settings(f"model={name}", *QUICK, *data), load(*data)
    model, spec = make_model(chosen, dataset, choose_geometry(chosen, dataset))
    pixels = np.random.default_rng(0).integers(0, 255, (6, 64, 64, 3), np.uint8)
    if isinstance(model, FittedClassifier):
        model.fit(model.features(as_input(torch.tensor(pixels), spec.preprocessing)).numpy(), np.arange(6) % 3)
    for tensor in (*channels_last(model).parameters(), *model.buffers()):
        placed(tensor)
    with FakeGpu():
        if not isinstance(model, FittedClassifier):
            labels = torch.ones(2, 1, dtype=torch.long, device=CUDA)
            boxes = torch.tensor([[[5.0, 5, 35, 35]]] * 2, device=CUDA)
            images = as_input(torch.from_numpy(pixels[:2]).to(CUDA), spec.preprocessing)
            terms = model.train().loss(images, Targets(boxes, labels) if detects else labels[:, 0])
            assert {term.device for term in terms.values()} == {CUDA}
        assert len(TorchBackend(model, spec, CUDA)(pixels[:2])) == 2


def test_predictions_are_never_in_tf32():
    convolutions, products = torch.backends.cudnn.conv, torch.backends.cuda.matmul
    before = convolutions.fp32_precision
    with full_precision(torch.device("cpu")):
        assert (convolutions.fp32_precision, products.fp32_precision) == ("ieee", "ieee")
    assert convolutions.fp32_precision == before == "tf32"


@pytest.mark.parametrize(("capability", "is_usable"), [((6, 1), False), ((7, 5), True), ((12, 0), True)])
def test_a_gpu_that_torch_has_no_kernels_for_is_named_with_the_fix(monkeypatch, capability, is_usable):
    answers = {"is_available": True, "get_device_capability": capability, "get_device_name": "GTX 1080"}
    for name, answer in (answers | {"get_arch_list": ["sm_75", "sm_90", "compute_90"]}).items():
        monkeypatch.setattr(torch.cuda, name, lambda answer=answer: answer)
    assert usable_gpu() == is_usable
    if not is_usable:
        with pytest.raises(UserError, match=r"no kernels for the GTX 1080.*pip install"):
            device_of(settings().trainer)


@pytest.fixture(scope="module")
def on_gpu():
    """Runs a command in a process that sees the machine's GPUs."""
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": os.environ["GPUS_FOR_TESTS"]}
    probe = [sys.executable, "-c", "import sys, torch; sys.exit(not torch.cuda.is_available())"]
    if subprocess.run(probe, env=environment).returncode:
        pytest.skip("needs a GPU")
    return lambda *keys: subprocess.run([sys.executable, "-m", "bench", *keys], env=environment, check=True)


@pytest.mark.parametrize("extra", ["trainer.cuda_graphs=false", "trainer.cuda_graphs=true", "model=fcos"])
def test_a_detector_learns_on_the_gpu_and_scores_the_same_on_the_cpu(on_gpu, bench, smears, tmp_path, extra):
    on_gpu(*smears, *QUICK, "image_size=160", "trainer.max_epochs=40", extra, f"out={tmp_path / 'run'}")
    bench("test", f"run={tmp_path / 'run'}", *smears, f"out={tmp_path / 'cpu'}")
    there, here = (read_json(tmp_path / name / "metrics.json")["test"]["map50"] for name in ("run", "cpu"))
    assert read_json(tmp_path / "run/run.json")["training"]["precision"] != "32-true"
    assert (there > 0.5, here) == (True, pytest.approx(there, abs=0.005))


def test_a_classifier_learns_on_the_gpu(on_gpu, smears, tmp_path):
    on_gpu(*smears, "dataset.crops=true", "model=resnet18", *QUICK, "trainer.max_epochs=15", f"out={tmp_path}")
    assert read_json(tmp_path / "metrics.json")["test"]["balanced_accuracy"] > 0.7
