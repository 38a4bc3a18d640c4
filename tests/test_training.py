import base64
import csv
import gc
import os
import re
import signal
import subprocess
import sys
import time
import xml.etree.ElementTree
from functools import partial

import numpy as np
import pytest
import torch
from helpers import QUICK, load, read_json, sample, settings, write

from bench.config.paths import CONF
from bench.core.dataset import Boxes, Dataset
from bench.core.model import Limits, ModelSpec, Preprocessing
from bench.core.protocol import Protocol
from bench.inference.engines.torch_backend import load_model, read_weights
from bench.runs.folder import RunFolder
from bench.training.augment import Augmenter, mosaic
from bench.training.loader import Batches, BatchKey, BatchPlan, Epochs, growing_sides
from bench.training.metric import ScorerMetric
from bench.training.muon import Muon
from bench.training.optimise import lr_scale
from bench.training.sizing import Frames, choose_batch_size, choose_detector_size
from zoo.yolo import YoloV8


def weights(out):
    return (out / "model.safetensors").read_bytes()


def history(out):
    return list(csv.DictReader((out / "history.csv").read_text().splitlines()))


@pytest.fixture(scope="module", autouse=True)
def _no_garbage_of_other_tests():
    """Else a loader's thread may collect it, and Playwright's greenlets, for one, belong to the main thread."""
    gc.collect()


def test_a_detector_learns_and_leaves_a_whole_run(detector_run):
    metrics, record = read_json(detector_run / "metrics.json"), read_json(detector_run / "run.json")
    assert metrics["test"]["map50"] > 0.6  # an untrained one scores under 0.05
    assert list(metrics)[:3] == ["format", "val", "test"]
    assert (
        metrics["val"]["threshold"]
        == metrics["test"]["threshold"]
        == read_json(detector_run / "model.json")["threshold"]
    )
    assert (record["training"]["seed"], record["versions"]["torch"]) == (0, torch.__version__.split("+")[0])
    kept = history(detector_run)[record["training"]["best_epoch"] - 1]
    assert float(kept["val/map"]) == pytest.approx(metrics["val"]["map"], abs=1e-4)
    page = (detector_run / "report.html").read_text()
    assert page.count("data:image/svg") == 5
    assert "data:image/jpeg" in page
    assert not re.search(r'(src|href)="(?!data:)', page)


def test_stored_predictions_give_the_claimed_scores(bench, detector_run, smears, tmp_path):
    files = [
        f"{key}={detector_run}/predictions/{split}.json"
        for key, split in (("predictions", "test"), ("val_predictions", "val"))
    ]
    bench("score", *files, *smears, f"out={tmp_path}")
    assert read_json(tmp_path / "metrics.json")["test"] == read_json(detector_run / "metrics.json")["test"]


def test_the_seed_alone_decides_the_result(bench, smears, tmp_path):
    for name, extra in {"a": "trainer.workers=0", "b": "trainer.workers=2", "c": "seed=1"}.items():
        bench(*smears, *QUICK, "trainer.max_epochs=2", "augment=mosaic", extra, f"out={tmp_path / name}")
    assert weights(tmp_path / "a") == weights(tmp_path / "b") != weights(tmp_path / "c")


@pytest.mark.parametrize(
    ("stop", "model"),
    [
        (signal.SIGKILL, ["model=yolov8n"]),
        (signal.SIGINT, ["model=faster_rcnn", "model.backbone=mobilenetv3_small_050"]),
    ],
)
def test_a_stopped_run_resumes_to_the_same_weights(bench, smears, tmp_path, stop, model):
    keys, broken = [*smears, *QUICK, *model, "trainer.max_epochs=4", "augment=microscopy"], tmp_path / "broken"
    command = [sys.executable, "-m", "bench", *keys, f"out={broken}"]
    hear_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background shell has it ignored
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=hear_ctrl_c) as job:
        assert any(line.startswith("Epoch 2/") for line in job.stderr)
        time.sleep(0.1)
        job.send_signal(stop)
        printed = job.stderr.read()
    assert job.returncode
    assert "Traceback" not in printed
    assert stop == signal.SIGKILL or f"out={broken}" in printed
    assert not (broken / "metrics.json").exists()
    resumed = bench(*keys, "trainer.workers=1", f"out={broken}")
    assert "Resuming" in resumed
    assert "Epoch 1/" not in resumed
    bench(*keys, f"out={tmp_path / 'whole'}")
    assert weights(broken) == weights(tmp_path / "whole")
    assert [row["epoch"] for row in history(broken)] == list("1234")
    last, whole = (torch.load(RunFolder(tmp_path / name).last_checkpoint)["state_dict"] for name in ("broken", "whole"))
    torch.testing.assert_close(last, whole, rtol=0, atol=0)


def test_runs_and_other_files_are_never_overwritten(bench, smears, tmp_path):
    keys = [*smears, *QUICK, f"out={tmp_path / 'run'}"]
    bench(*keys)
    before = {file: file.stat().st_mtime_ns for file in (tmp_path / "run").rglob("[!.]*.*")}
    assert "already finished" in bench(*keys)
    assert "seed was 0, is now 1" in bench(*keys, "seed=1", fails=True)
    assert "other settings" in bench(*keys, "dataset.class_map={non_plasma_cell:null}", fails=True)
    assert "holds a run" in bench(
        "score", f"predictions={tmp_path}/run/predictions/test.json", *smears, keys[-1], fails=True
    )
    assert before == {file: file.stat().st_mtime_ns for file in before}
    assert "holds other files" in bench(*keys, f"out={write(tmp_path / 'mine/report.html', 'mine').parent}", fails=True)
    with RunFolder(tmp_path / "busy").claim({}, {}):
        assert "in use" in bench(*keys, f"out={tmp_path / 'busy'}", fails=True)


def test_early_stopping_keeps_the_best_epoch_also_after_a_late_kill(bench, smears, tmp_path, monkeypatch):
    scores = iter([0.1, 0.5, 0.4, 0.3])
    monkeypatch.setattr(ScorerMetric, "compute", lambda _: {"map50": next(scores)})
    keys = [*smears, *QUICK, "trainer.max_epochs=7", "trainer.patience=2", f"out={tmp_path}"]
    for _ in range(2):
        bench(*keys)
        training = read_json(tmp_path / "run.json")["training"]
        assert (training["epochs"], training["best_epoch"]) == (4, 2)
        (tmp_path / "metrics.json").unlink()


def test_a_loss_that_is_not_finite_stops_the_run(bench, smears, tmp_path, monkeypatch):
    monkeypatch.setattr(YoloV8, "loss", lambda model, images, _: {"box": model(images).boxes.sum() * float("nan")})
    assert "box loss stopped being finite in epoch 1" in bench(*smears, *QUICK, f"out={tmp_path}", fails=True)
    assert not (tmp_path / "metrics.json").exists()


def test_the_schedule_warms_up_and_decays():
    trainer = settings("trainer.warmup=0.1").trainer
    assert [lr_scale(step, 100, trainer) for step in (0, 10, 55, 100)] == pytest.approx([0.1, 1, 0.505, 0.01])
    assert growing_sides(320, 0.5, 6) == [160, 192, 256, 288, 320, 320]


def test_the_rate_can_drop_in_steps():
    steps = settings("trainer.warmup=0", "trainer.lr_drops=[0.5,0.8]").trainer
    assert [lr_scale(step, 100, steps) for step in (0, 49, 50, 99)] == pytest.approx([1, 1, 0.1, 0.01])


def test_muon_takes_steps_of_even_strength_and_leaves_the_rest_to_adamw():
    torch.manual_seed(0)
    layer = torch.nn.Conv2d(16, 32, 3).to(memory_format=torch.channels_last)
    before, bias = layer.weight.detach().clone(), layer.bias.detach().clone()
    (layer(torch.randn(8, 16, 9, 9)).square() * torch.linspace(0.2, 1, 32)[:, None, None]).mean().backward()
    gradient = layer.weight.grad.clone()
    Muon(layer.parameters(), lr=0.01, weight_decay=0).step()
    step = (before - layer.weight.detach()).flatten(1)
    left, _, right = torch.linalg.svd(gradient.flatten(1), full_matrices=False)
    assert torch.cosine_similarity(step.flatten(), (left @ right).flatten(), dim=0) > 0.95
    assert (layer.bias - bias).abs().tolist() == pytest.approx([0.01] * 32, rel=1e-3)


@pytest.mark.parametrize("size", [0, 1e-20, 1e-13, 1e-8, 1e3])
def test_muon_takes_no_larger_step_from_a_faint_gradient(size):
    weight = torch.nn.Parameter(torch.zeros(32, 64))
    weight.grad = size * torch.randn(32, 1, generator=torch.Generator().manual_seed(0)).expand(32, 64).clone()
    optimizer = Muon([weight], lr=0.01)
    optimizer.iteration_type = torch.bfloat16
    optimizer.step()
    assert weight.abs().max() < 0.02


def test_augmentation_changes_by_epoch_but_not_by_worker_count(smears):
    samples = load(*smears).split("train")
    batches = Batches(samples, Preprocessing(64), Augmenter(settings("augment=microscopy").augment), 0)

    def image_sums(epoch, workers):
        epochs = Epochs(batches, BatchPlan(samples, 4, 0, True), [64, 64], workers, False)
        epochs.epoch = epoch
        sums = [int(image.sum()) for images, _ in epochs for image in images]
        epochs.restart()  # else its workers would live on until a collection, in the middle of a later test
        return sums

    assert image_sums(0, 0) == image_sums(0, 2)
    assert len(set(image_sums(0, 0)) & set(image_sums(1, 2))) <= 2
    assert os.environ["NO_ALBUMENTATIONS_UPDATE"] == "1"


@pytest.mark.parametrize(
    "preset",
    sorted(
        file.stem
        for file in (CONF / "augment").glob("*.yaml")
        if file.stem not in ("cells", "cross_lab", "mitosis_paper")
    ),
)
def test_boxes_follow_their_cells_through_every_preset(preset):
    image = np.full((96, 128, 3), 230, np.uint8)
    image[30:60, 40:64] = 10
    augmenter, rng, picture = (
        Augmenter(settings(f"augment={preset}").augment),
        np.random.default_rng(0),
        (image, Boxes.of([[40, 30, 64, 60]], [1])),
    )
    for _ in range(20):
        pixels, boxes = augmenter(*(mosaic([picture] * 4, rng) if preset == "mosaic" else picture), rng)
        assert len(boxes) == 1 or preset == "mosaic"
        for (x1, y1, x2, y2), label in zip(boxes.xyxy.round().astype(int), boxes.classes, strict=True):
            assert (label, (pixels[y1:y2, x1:x2].mean(axis=2) < 100).mean() > 0.75) == (1, True)


def test_an_eyepiece_hides_the_cells_in_the_corners_and_their_labels():
    image, boxes = np.full((96, 128, 3), 230, np.uint8), Boxes.of([[0, 0, 12, 12], [50, 40, 70, 60]], [0, 1])
    image[:12, :12] = image[40:60, 50:70] = 90
    augmenter = Augmenter(settings("augment=none", "+augment.eyepiece=1").augment)
    for seed in range(5):
        pixels, kept = augmenter(image, boxes, np.random.default_rng(seed))
        assert kept.classes.tolist() == [1]
        assert np.count_nonzero(pixels[..., 0] != 230) == 20 * 20


def test_augmenting_at_a_higher_detail_gives_the_same_boxes(smears):
    samples, key = load(*smears).split("train"), BatchKey(0, [0, 1], 64, mosaic=False)
    plain, sharp = (
        Batches(samples, Preprocessing(64), Augmenter(settings(f"augment.detail={n}").augment), 0)[key] for n in (1, 2)
    )
    torch.testing.assert_close(sharp[1], plain[1])
    assert (sharp[0].float() - plain[0]).abs().mean() < 2  # resized in two steps, not one


def test_the_default_size_follows_the_cells():
    def size(cell, chosen=None):
        dataset = Dataset("t", "detection", ("a",), (sample(0, Boxes.of([[0, 0, cell, cell]], [0]), "train"),))
        return choose_detector_size(dataset, Frames(1, [1000]), chosen)

    assert (size(200), size(50), size(12)) == ((320, []), (736, []), (1024, []))
    assert [choose_batch_size(None, side) for side in (320, 640, 1280)] == [8, 8, 2]
    assert "about 4 px wide" in size(12, chosen=320)[1][0]


def test_a_sample_that_two_processes_took_is_scored_once():
    spec = ModelSpec(
        name="m", task="classification", classes=("a", "b"), preprocessing=Preprocessing(32), limits=Limits(0, 1)
    )
    first, second = (ScorerMetric([sample(at, 0) for at in range(3)], spec, Protocol(), "accuracy") for _ in range(2))
    for metric, names in ((first, "02"), (second, "10")):  # "0" pads the second's share
        metric.update({name: np.eye(2)[int(name == "0")] for name in names})
    first.merge_state(second)
    assert first.compute()["accuracy"] == pytest.approx(2 / 3)


def test_two_processes_learn_what_one_does(bench, smears, tmp_path):
    """Each sees half of every batch, so they agree only if gradients and BatchNorm's statistics are shared."""
    keys = [*smears, "dataset.crops=true", "model=timm", "model.backbone=test_resnet", *QUICK, "augment=none"]
    keys += ["batch_size=512", "trainer.max_epochs=2", "trainer.optimizer=sgd", "trainer.warmup=0", "trainer.ema=0"]
    keys += ["image_size=32", "trainer.accelerator=cpu", "trainer.validations=1", "trainer.precision=32-true"]
    bench(*keys, f"out={tmp_path / 'one'}")
    bench(*keys, "trainer.lr=0", f"out={tmp_path / 'still'}")
    command = [sys.executable, "-m", "bench", *keys, "trainer.devices=2", f"out={tmp_path / 'two'}"]
    subprocess.run(command, check=True, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}, timeout=400)
    one, two, still = (read_weights(tmp_path / name / "model.safetensors") for name in ("one", "two", "still"))

    def distance(first, second):
        return sum((first[name] - second[name]).norm() for name in first if name.endswith("weight"))

    assert distance(one, two) < 0.1 * distance(one, still)


def test_wandb_gets_metrics_config_and_pictures_offline(bench, smears, tmp_path):
    bench(*smears, *QUICK, "logger=wandb", "logger.offline=true", f"out={tmp_path}")
    (folder,) = (tmp_path / "wandb").glob("offline-run-*")
    logged = next(folder.glob("*.wandb")).read_bytes()
    assert all(key in logged for key in (b"val/map50", b"test.map50", b"batch_size"))
    assert list(folder.rglob("examples*.png"))


def test_wandb_with_no_account_never_prompts(smears, tmp_path):
    # The address is a closed port of this machine, in case it tried to connect after all.
    clean = {key: value for key, value in os.environ.items() if key != "WANDB_API_KEY"}
    clean |= {"HOME": str(tmp_path), "WANDB_BASE_URL": "http://127.0.0.1:9"}
    leader, terminal = os.openpty()
    command = [sys.executable, "-m", "bench", *smears, *QUICK, "logger=wandb", f"out={tmp_path / 'run'}"]
    finished = subprocess.run(command, stdin=terminal, capture_output=True, text=True, env=clean, timeout=120)
    os.close(leader), os.close(terminal)
    assert finished.returncode == 1
    assert "logger.offline=true" in finished.stderr


def test_users_text_stays_text_in_the_report(bench, smears, tmp_path):
    bench(*smears, *QUICK, "dataset.classes=[<script>$x^$,b&c]", f"out={tmp_path}")
    page = (tmp_path / "report.html").read_text()
    assert "<script>" not in page
    assert "&lt;script&gt;$x^$" in page
    confusion = base64.b64decode(re.search(r"svg\+xml;base64,([^\"]+)", page)[1])
    assert "<script>$x^$" in xml.etree.ElementTree.fromstring(confusion).itertext()


def test_cross_validation_pools_its_folds_and_its_split_can_be_reused(bench, smears, tmp_path):
    keys = [*smears, *QUICK, "cv=2"]
    bench(*keys, f"out={tmp_path / 'a'}")
    pooled = read_json(tmp_path / "a/metrics.json")["test"]
    folds = [read_json(tmp_path / f"a/fold-{number}/metrics.json")["test"] for number in (1, 2)]
    assert (pooled["images"], pooled["groups"], list(pooled["per_domain"])) == (32, 16, ["lab A", "lab B"])
    tables = [np.array(each["confusion"]["true_by_predicted"]) for each in (pooled, *folds)]
    assert (tables[0] == tables[1] + tables[2]).all()
    (tmp_path / "a/metrics.json").unlink()
    assert bench(*keys, f"out={tmp_path / 'a'}").count("already finished") == 2
    bench(
        *keys,
        "seed=1",
        "dataset.split_seed=9",
        f"dataset.split_file={tmp_path / 'a/split.json'}",
        f"out={tmp_path / 'b'}",
    )
    assert "differ in seed only" in bench("compare", f"runs=[{tmp_path / 'a'},{tmp_path / 'b'}]")
    assert "cross-validation" in bench("submit", f"run={tmp_path / 'a'}", "name=cv", fails=True)


@pytest.mark.parametrize("model", [["model=yolov8n"], ["model=fcos", "model.backbone=test_resnet"]])
def test_frozen_stages_stop_learning_when_their_time_comes(bench, smears, tmp_path, model):
    keys = [*smears, *QUICK, *model, "trainer.ema=0", "trainer.freeze=2", "trainer.validations=1", "trainer.warmup=0"]
    keys += ["trainer.final_lr_scale=1"]
    bench(*keys, "trainer.freeze_after=1", f"out={tmp_path / 'one'}")
    bench(*keys, "trainer.max_epochs=2", "trainer.freeze_after=0.5", f"out={tmp_path / 'two'}")
    one, two = (read_weights(tmp_path / name / "model.safetensors") for name in ("one", "two"))
    is_same = [
        torch.equal(one[name], two[name])
        for name in load_model_of(tmp_path / "one").state_dict()
        if "backbone" in name and one[name].ndim == 4 and "normalise" not in name
    ]
    assert (is_same[0], is_same[-1], is_same == sorted(is_same, reverse=True)) == (True, False, True)


def load_model_of(folder):
    return load_model(RunFolder(folder), RunFolder(folder).read_spec(), trust=False)
