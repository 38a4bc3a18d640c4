"""No command replaces another result or a user's file, and the same command goes on after a kill."""

import resource
import shutil
import stat
import subprocess
import sys
from functools import partial

import pytest
import torch
from helpers import QUICK, folder_of, read_csv, read_json, write
from PIL import Image

from bench.core.files import private_cache


@pytest.fixture
def commands(detector_run, smears, tmp_path):
    """Each with a second form that has other input."""
    images, run = folder_of(smears) / "images", f"run={detector_run}"
    tables = [
        write(tmp_path / f"{n}.csv", f"slide,reader,Mitotic count (2 mm²)\na,A,{n}\na,B,2\nb,A,9\nb,B,20\n")
        for n in (1, 2)
    ]
    score = ["score", f"predictions={detector_run}/predictions/test.json", *smears]
    return {
        "predict": [["predict", run, f"source={images / split}", "labels=yolo"] for split in ("val", "train")],
        "qc": [["qc", f"references={detector_run}", f"source={images / split}"] for split in ("val", "train")],
        "score": [score, [*score, "threshold=0.9"]],
        "agreement": [["agreement", f"source={table}"] for table in tables],
    }


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize("name", ["predict", "qc", "score", "agreement"])
def test_every_command_holds_its_out_alike(bench, commands, tmp_path, name):
    (first, second), out = commands[name], tmp_path / "out"
    mine = write(tmp_path / "mine" / ("metrics.json" if name == "score" else "report.html"), "mine")
    assert str(mine.parent) in bench(*first, f"out={mine.parent}", fails=True)
    assert mine.read_text() == "mine"
    bench(*first, f"out={out}")
    bench(*first, f"out={out}")
    before = contents(out)
    assert str(out) in bench(*second, f"out={out}", fails=True)
    assert contents(out) == before


def test_a_stopped_predict_keeps_the_earlier_results_and_can_be_repeated(bench, commands, tmp_path, monkeypatch):
    command = [*commands["predict"][0], f"out={tmp_path / 'out'}"]
    bench(*command)
    before = (tmp_path / "out/counts.csv").read_bytes()

    def stop(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("bench.clinical.tally.find_copies", stop)
        bench(*command, fails=True)
    assert (tmp_path / "out/counts.csv").read_bytes() == before
    bench(*command)


def test_two_predicts_at_once_do_not_share_an_out(bench, commands, tmp_path, monkeypatch):
    first, second = ([*command, f"out={tmp_path / 'out'}"] for command in commands["predict"])
    refusals = []

    def meanwhile(photos):
        refusals.append(subprocess.run([sys.executable, "-m", "bench", *second], capture_output=True, text=True))
        return {}

    monkeypatch.setattr("bench.clinical.tally.find_copies", meanwhile)
    bench(*first)
    assert (refusals[0].returncode, "in use by another job" in refusals[0].stderr) == (1, True)
    assert len(read_csv(tmp_path / "out/counts.csv")) == 4


def test_a_patients_folder_as_out_loses_no_patient(bench, detector_run, smears, tmp_path):
    for patient, split in {"P1": "val", "P2": "train"}.items():
        shutil.copytree(folder_of(smears) / "images" / split, tmp_path / patient)
    for _ in range(2):
        bench("predict", f"run={detector_run}", f"source={tmp_path}", f"out={tmp_path / 'P2'}")
    patients = read_json(tmp_path / "P2/summary.json")["patients"]
    assert {name: row["photos"] for name, row in patients.items()} == {"P1": 4, "P2": 12}


def test_another_parent_of_the_same_name_is_another_run(bench, smears, tmp_path):
    for seed, parent in enumerate("ab"):
        bench(*smears, *QUICK, f"seed={seed}", f"out={tmp_path / parent / 'run'}")
    keys = [*smears, *QUICK, f"out={tmp_path / 'child'}"]
    bench(*keys, f"pretrained={tmp_path / 'a/run'}")
    assert "pretrained" in bench(*keys, f"pretrained={tmp_path / 'b/run'}", fails=True)


def test_a_failed_export_does_not_lose_a_training(bench, smears, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.onnx, "export", lambda *_, **__: [][0])
    assert "No model.onnx" in bench(*smears, *QUICK, "deployable=true", f"out={tmp_path}")
    assert read_json(tmp_path / "metrics.json")["test"]


def test_the_cache_is_private(detector_run):
    folder = private_cache("graphs")
    assert 0o700 in {stat.S_IMODE(path.stat().st_mode) for path in (folder, folder.parent)}


def test_one_huge_photo_loses_no_other_under_a_memory_cap(detector_run, smears, tmp_path):
    photos = shutil.copytree(folder_of(smears) / "images/val", tmp_path / "P1")
    Image.new("L", (15_000, 15_000), 220).save(photos / "huge.png", compress_level=1)
    command = [
        sys.executable,
        "-m",
        "bench",
        "predict",
        f"run={detector_run}",
        f"source={photos}",
        f"out={tmp_path / 'out'}",
    ]
    capped = partial(resource.setrlimit, resource.RLIMIT_DATA, (2 * 10**9,) * 2)
    assert "Traceback" not in subprocess.run(command, capture_output=True, text=True, preexec_fn=capped).stderr
    assert sum(not row["error"] for row in read_csv(tmp_path / "out/counts.csv")) >= 4
