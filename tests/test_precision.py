"""bfloat16 is used only where it is native and does no harm, and a busy CPU gets fewer threads."""

import shutil

import numpy as np
import pytest
import timm
import torch
from helpers import QUICK, folder_of, read_json, settings, write

import bench as cellbench
from bench.imaging.photo import Photo
from bench.inference.engines.openvino_backend import cut_off_stem, has_bf16, keep_head_biases, openvino, source_digest
from bench.inference.loading import Loader
from bench.inference.precision import wants_bf16
from bench.runs.folder import RunFolder
from bench.runs.ready import READY
from bench.training import hardware
from bench.training.callbacks import History
from bench.training.core_sharing import threads_beside
from bench.training.cpu_kernels import SoundKernels


@pytest.mark.parametrize(("is_native", "expected"), [(True, "bf16-mixed"), (False, "32-true")])
def test_the_default_follows_the_cpu(monkeypatch, is_native, expected):
    monkeypatch.setattr(hardware, "cpu_has_bf16", lambda: is_native)
    assert hardware.precision_of(settings().trainer) == expected
    assert hardware.precision_of(settings("trainer.precision=32").trainer) == "32-true"


def test_a_run_resumes_on_another_kind_of_cpu(bench, smears, tmp_path, monkeypatch):
    keys, start = (
        [*smears, *QUICK, "trainer.max_epochs=2", "trainer.optimizer=muon", f"out={tmp_path}"],
        History.on_train_epoch_start,
    )

    def stop_in_the_second_epoch(history, trainer, learner):
        if trainer.current_epoch:
            raise KeyboardInterrupt
        start(history, trainer, learner)

    with monkeypatch.context() as patch:
        patch.setattr(History, "on_train_epoch_start", stop_in_the_second_epoch)
        patch.setattr(hardware, "cpu_has_bf16", lambda: True)
        bench(*keys, fails=True)
    monkeypatch.setattr(hardware, "cpu_has_bf16", lambda: False)
    assert "Resuming" in bench(*keys)
    assert read_json(tmp_path / "run.json")["training"]["precision"] == "32-true"


def test_steering_the_kernels_keeps_the_gradients():
    torch.manual_seed(0)
    block = timm.create_model("mobilenetv2_100").blocks[1][0].eval()
    features = torch.randn(2, 16, 20, 20)
    plain = torch.autograd.grad(block(features).square().sum(), block.conv_dw.weight)[0]
    with torch.autocast("cpu"), SoundKernels():
        loss = block(features).float().square().sum()
    steered = torch.autograd.grad(loss, block.conv_dw.weight)[0]
    assert torch.cosine_similarity(plain.flatten(), steered.flatten(), dim=0) > 0.999


def test_a_map_that_is_one_position_wide_gets_the_right_gradient():
    layer, features = torch.nn.Conv2d(64, 64, 3, stride=2, padding=1), torch.randn(2, 64, 2, 1)
    plain = torch.autograd.grad(layer(features).sum(), layer.weight)[0]
    with torch.autocast("cpu"), SoundKernels():
        loss = layer(features).sum()
    torch.testing.assert_close(torch.autograd.grad(loss, layer.weight)[0], plain)


def test_only_a_passed_trial_of_these_very_weights_allows_bf16(detector_run, tmp_path):
    run = RunFolder(shutil.copytree(detector_run, tmp_path / "run"))
    digest = source_digest(run.read_spec(), run.weights)
    run.precision_trial.unlink(missing_ok=True)
    assert [wants_bf16(choice, run, digest) for choice in ("auto", 32, "bf16")] == [False, False, True]
    for graph, passed in [(digest, True), (digest, False), ("other", True)]:
        write(
            run.precision_trial,
            {"format": 1, "graph": graph, "images": 9, "scores": {}, "counts": {}, "passed": passed},
        )
        assert wants_bf16("auto", run, digest) == (passed and graph == digest)
        assert not wants_bf16(32, run, digest)


@pytest.mark.skipif(not has_bf16(), reason="needs a CPU with bfloat16")
def test_boxes_are_decoded_in_32_bits(detector_run, smears):
    """In bfloat16, coordinates past 128 would all be whole numbers."""
    photos = sorted((folder_of(smears) / "images/test").iterdir())
    exact, quick = (
        cellbench.load(detector_run, precision=choice).predict(photos).to_dataframe() for choice in (32, "bf16")
    )
    nearest = np.abs(exact.x2.to_numpy()[:, None] - quick.x2.to_numpy()).min(axis=1)
    assert len(quick) == pytest.approx(len(exact), abs=3)
    assert (np.median(nearest) < 0.3, list(exact.score) != list(quick.score)) == (True, True)
    on_the_models_grid = quick.x2[quick.x2 > 310] * 160 / 384
    assert np.abs(on_the_models_grid - on_the_models_grid.round()).max() > 0.2


@pytest.mark.parametrize("shape", [(1, 128, 160, 3), (1, -1, -1, 3)])
def test_the_changes_for_bf16_leave_a_graph_the_same_in_32_bits(detector_run, shape):
    core, pixels = openvino.Core(), np.random.default_rng(0).integers(0, 256, (1, 128, 160, 3), np.uint8)

    def run(model, *inputs):
        return core.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(list(inputs)).to_tuple()

    model = core.read_model(RunFolder(detector_run).graph)
    model.reshape(list(shape))
    expected, operations = run(model, pixels)[1], len(model.get_ops())
    keep_head_biases(model)
    assert len(model.get_ops()) > operations
    stem = cut_off_stem(model)
    assert len(expected)
    assert run(model, pixels, *run(stem, pixels))[1] == pytest.approx(expected, abs=1e-5)


@pytest.mark.skipif(not has_bf16(), reason="needs a CPU with bfloat16")
def test_bf16_barely_moves_the_scores_of_a_real_detector(real_data):
    photos = sorted((real_data / "bccd").rglob("*.jpg"))[:6]
    detector = RunFolder(READY / "blood/detector")
    exact, quick = (Loader(engine="openvino", precision=choice).load(detector) for choice in (32, "bf16"))
    pictures = [Photo.of(photo).view(160) for photo in photos]
    gaps = [a.scores[:10] - b.scores[:10] for a, b in zip(exact.run(pictures), quick.run(pictures), strict=True)]
    assert 0 < np.abs(gaps).mean() < 0.002


def test_threads_give_way_to_other_programs_but_not_to_noise():
    assert [threads_beside(busy, 2, 2) for busy in (0, 0.3, 1, 2)] == [2, 2, 1, 1]
    assert [threads_beside(busy, 16, 8) for busy in (0, 8, 12)] == [8, 8, 4]
