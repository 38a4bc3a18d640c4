"""Several processes, sweeps, and faults."""

import errno
import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from helpers import QUICK, folder_of, read_csv, read_json, write
from PIL import Image
from spots import spotted, tissue
from test_slides import write_slide

from bench.cli.main import run
from bench.core.model import Targets
from bench.inference.engines.torch_backend import read_weights
from zoo.yolo import YoloV8


def test_two_processes_train_one_model_and_each_test_image_is_scored_once(bench, cells, tmp_path):
    keys = [*cells, "model=resnet18", *QUICK, "image_size=32", "batch_size=8", "trainer.max_epochs=2"]
    bench(*keys, "trainer.devices=2", f"out={tmp_path}")
    scored = [image["id"] for image in read_json(tmp_path / "predictions/test.json")["images"]]
    assert sorted(scored) == sorted(read_json(tmp_path / "split.json")["folds"][0]["test"])
    assert [row["epoch"] for row in read_csv(tmp_path / "history.csv")] == ["1", "2"]
    assert read_json(tmp_path / "run.json")["training"]["epochs"] == 2
    assert read_weights(tmp_path / "model.safetensors")["head.weight"].std() > 0.0011
    assert "cannot be shared" in bench(*keys, "trainer.devices=3", fails=True)


def test_a_training_step_compiles_with_no_graph_break():
    model, images = YoloV8(2, False), torch.rand(2, 3, 64, 64)
    targets = Targets(torch.tensor([[[5.0, 5, 40, 40]]] * 2), torch.ones(2, 1).long())
    torch.testing.assert_close(
        torch.compile(model.loss, fullgraph=True, backend="eager")(images, targets), model.loss(images, targets)
    )


def test_a_sweep_outlives_a_failed_job_skips_what_is_finished_and_ends_in_a_table(bench, cells, tmp_path):
    command = [
        "-m",
        *cells,
        "model=yolov8n,naive_bayes",
        "seed=0,1",
        "image_size=48",
        "deployable=false",
        f"out={tmp_path}",
    ]
    printed = bench(*command, fails=True)
    assert ("0 of 2" in printed, "±" in printed, printed.count("is for detection")) == (True, True, 2)
    rows = read_csv(tmp_path / "sweep.csv")
    assert [bool(row["error"]) for row in rows] == [True, True, False, False]
    assert float(rows[2]["accuracy"]) == read_json(tmp_path / "2/metrics.json")["test"]["accuracy"]
    assert bench(*command, fails=True).count("already finished") == 2


def test_a_cohort_of_slides_through_submitit(spot_run, tmp_path):
    slide = write_slide(tmp_path / "a.tiff", spotted(tissue((300, 300)), [(99, 99)]), 0.5)
    keys = [
        "slide",
        "-m",
        "hydra/launcher=submitit_local",
        f"run={spot_run}",
        "trust=true",
        f"source={slide},{write(tmp_path / 'b.svs', 'x')}",
    ]
    finished = subprocess.run(
        [sys.executable, "-m", "bench", *keys, "out=out"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (
        finished.returncode,
        "b.svs: OpenSlide cannot read it" in finished.stderr,
        "Traceback" in finished.stderr,
    ) == (1, True, False)
    assert [row["mitoses"] for row in read_csv(tmp_path / "out/sweep.csv")] == ["1", ""]


@pytest.fixture
def full_disk(monkeypatch, capsys):
    """Runs a command once for each file that it writes, with the disk filling up at that file."""

    def each_time(arguments, check):
        sync = os.fsync
        for room in range(100):
            left = iter(range(room))

            def limited(file, left=left):
                if next(left, None) is None:
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
                sync(file)

            with monkeypatch.context() as patch:
                patch.setattr(os, "fsync", limited)
                code = run([str(argument) for argument in arguments(room)])
            printed = "".join(capsys.readouterr())
            if code == 0:
                return room
            assert "No space left on device" in printed
            check(room)

    return each_time


def test_a_full_disk_never_leaves_a_run_that_looks_finished(bench, cells, full_disk, tmp_path):
    keys = [*cells, "model=naive_bayes", "image_size=32", "deployable=false"]

    def check(room):
        assert not (tmp_path / str(room) / "metrics.json").exists()
        if room % 7 == 0:
            bench(*keys, f"out={tmp_path / str(room)}")

    files = full_disk(lambda room: [*keys, f"out={tmp_path / str(room)}"], check)
    assert files > 10
    assert len({file.read_text() for file in tmp_path.glob("*/metrics.json")}) == 1


def test_a_full_disk_under_submit_loses_no_entry(bench, cells, svm_run, full_disk, tmp_path):
    bench("submit", f"run={svm_run}", "name=first", f"boards={tmp_path / 'start'}")

    def arguments(room):
        boards = shutil.copytree(tmp_path / "start", tmp_path / str(room) / "boards")
        return ["submit", f"run={svm_run}", "name=first", "replace=true", f"boards={boards}"]

    def check(room):
        assert "recomputed 1 row" in bench(
            "verify", f"boards={tmp_path / str(room) / 'boards'}", "write=true", f"data_root={folder_of(cells).parent}"
        )

    assert full_disk(arguments, check) > 3


def test_a_submit_that_was_killed_between_its_two_renames_keeps_the_old_entry(bench, cells, svm_run, tmp_path):
    bench("submit", f"run={svm_run}", "name=first", f"boards={tmp_path}")
    entry = tmp_path / "folders/entries/first"
    entry.rename(entry.with_name(".old-first"))
    assert "recomputed 1 row" in bench("verify", f"boards={tmp_path}", f"data_root={folder_of(cells).parent}")


@pytest.mark.parametrize("kind", ["pixels", "annotations"])
def test_input_past_a_limit_is_refused_under_a_memory_cap(detector_run, cells, tmp_path, kind):
    if kind == "pixels":
        Image.new("1", (20_000, 20_000)).save(tmp_path / "huge.png")
        keys = ["predict", f"run={detector_run}", f"source={tmp_path / 'huge.png'}"]
    else:
        with Path(tmp_path / "huge.json").open("wb") as file:
            file.truncate(3 * 2**30)
        keys = ["score", f"truth={tmp_path / 'huge.json'}", f"predictions={folder_of(cells)}"]
    finished = subprocess.run(
        [sys.executable, "-m", "bench", *keys, f"out={tmp_path / 'out'}"],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9,) * 2),
    )
    assert (
        finished.returncode,
        "the limit of" in finished.stdout + finished.stderr,
        "Traceback" in finished.stderr,
    ) == (1, True, False)
